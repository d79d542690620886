"""Multinomial and ordinal regression with standard errors, against scikit-learn and R's clm."""

import numpy as np
from harness import best_time, r_time, regression_data, report
from sklearn.linear_model import LogisticRegression

import abline as ab


def main():
    data, random = regression_data(200_000, 10).drop(columns="y"), np.random.default_rng(1)
    x = data.to_numpy()
    y = (x @ random.normal(size=(10, 5)) * 0.3 + random.gumbel(size=(len(x), 5))).argmax(axis=1)
    chosen = data.assign(y=y)
    ours = best_time(lambda: ab.multinomial("y ~ .", chosen).se)
    peers = {
        solver: best_time(lambda solver=solver: LogisticRegression(C=np.inf, solver=solver).fit(x, y))
        for solver in ("lbfgs", "newton-cholesky")
    }
    solver = min(peers, key=peers.get)
    report("Multinomial, 200,000 x 10, 5 outcomes", ours, f"scikit-learn {solver}", peers[solver], target=1)

    latent = x @ random.normal(size=10) * 0.3 + random.logistic(size=len(x))
    rated = data.assign(y=np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]))
    ours = best_time(lambda: ab.ordinal("y ~ .", rated).se)
    theirs = r_time("clm(y ~ ., data = d)", rated, "library(ordinal); d$y <- factor(d$y)")
    report("Ordinal, 200,000 x 10, 5 outcomes", ours, "R's clm", theirs, target=10)


if __name__ == "__main__":
    main()
