"""Logistic regression with standard errors, against scikit-learn's fastest exact solver, which gives none."""

import numpy as np
from harness import alternating, regression_data, report
from sklearn.linear_model import LogisticRegression

import abline as ab


def main():
    data = regression_data(1_000_000, 20)
    x = data.drop(columns="y").to_numpy()
    random = np.random.default_rng(1)
    data["y"] = y = (x @ random.normal(size=20) * 0.3 + random.logistic(size=len(x)) > 0).astype(int)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky")
    ours, theirs = alternating(lambda: ab.glm("y ~ .", data).se, lambda: peer.fit(x, y))
    np.testing.assert_allclose(np.asarray(ab.glm("y ~ .", data).coef)[1:], peer.coef_[0], atol=1e-3)
    report("Logistic, 1,000,000 x 20", ours, "scikit-learn newton-cholesky", theirs, target=4)


if __name__ == "__main__":
    main()
