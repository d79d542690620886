"""Hurdle, zero-inflated and censored regression with standard errors, against R's pscl and AER."""

import numpy as np
from harness import best_time, r_time, regression_data, report

import abline as ab


def main():
    data, random = regression_data(100_000, 5), np.random.default_rng(1)
    counts = random.negative_binomial(2, 2 / (2 + np.exp(1 + 0.2 * data.y)))
    counted = data.assign(y=counts * (random.logistic(size=len(data)) < 1 + data.x1))
    for verb, peer in (("hurdle", "hurdle"), ("zero_inflated", "zeroinfl")):
        ours = best_time(lambda verb=verb: getattr(ab, verb)("y ~ .", counted, "negative_binomial").se)
        theirs = r_time(f"pscl::{peer}(y ~ ., data = d, dist = 'negbin')", counted, runs=1)
        report(f"Negative binomial {verb}, 100,000 x 5", ours, f"R's {peer}", theirs)

    floored = data.assign(y=data.y.clip(lower=0))
    ours = best_time(lambda: ab.censored("y ~ .", floored, left=0).se)
    theirs = r_time("tobit(y ~ x1 + x2 + x3 + x4 + x5, data = d)", floored, "library(AER)")
    report("Censored, 100,000 x 5", ours, "R's tobit", theirs)


if __name__ == "__main__":
    main()
