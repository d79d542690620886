"""The bootstrap of a logit against R's boot, and the default clustered covariance against HC1."""

import numpy as np
from harness import best_time, r_time, regression_data, report

import abline as ab


def main():
    random = np.random.default_rng(1)
    data = regression_data(1000, 4)
    data["y"] = (data["y"] + random.logistic(size=len(data)) > 0).astype(int)
    fit = ab.glm("y ~ .", data)
    call = (
        "boot(seq_along(y), function(all, i) glm.fit(x[i, ], y[i], family = binomial())$coefficients, 2000)"
    )
    setup = "library(boot); x <- model.matrix(y ~ ., d); y <- d$y"
    turns = [(best_time(fit.bootstrap, runs=1), r_time(call, data, setup, runs=1)) for _ in range(5)]
    ours, theirs = np.median(turns, axis=0)
    report("2,000 resamples of a logit, 1,000 x 4", ours, "boot", theirs, target=5)

    data = regression_data(1_000_000, 5)
    data["worker"] = np.arange(len(data)) // 10
    fit = ab.lm("y ~ . - worker", data)
    ours = best_time(lambda: fit.with_vcov(cluster="worker"))
    plain = best_time(lambda: fit.with_vcov("HC1", cluster="worker"))
    report("CR2, 1,000,000 x 5 in 100,000 clusters", ours, "its own HC1", plain)


if __name__ == "__main__":
    main()
