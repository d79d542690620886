"""Robust, quantile and ridge fits beside R's. abline's times include the standard errors, and R's do not."""

from harness import best_time, r_time, regression_data, report

import abline as ab


def main():
    data = regression_data(200_000, 10)
    ours = best_time(lambda: ab.quantile("y ~ .", data))
    theirs = r_time('rq(y ~ ., data = d, method = "pfn")', data, "library(quantreg)")
    report("Median regression, 200,000 x 10", ours, "rq(pfn)", theirs, target=2)

    ours = best_time(lambda: ab.robust("y ~ .", data, method="huber"))
    report("Huber, 200,000 x 10", ours, "rlm", r_time("rlm(y ~ ., d)", data, "library(MASS)"), target=2)

    ours = best_time(lambda: ab.robust("y ~ .", data))
    report("MM, 200,000 x 10", ours, "lmrob", r_time("lmrob(y ~ ., d)", data, "library(robustbase)", runs=1))

    ours = best_time(lambda: ab.ridge("y ~ .", data))
    theirs = r_time("lm.ridge(y ~ ., d, lambda = 10^seq(-3, 3, 0.25))", data, "library(MASS)", runs=1)
    report("Ridge by GCV, 200,000 x 10", ours, "lm.ridge", theirs)


if __name__ == "__main__":
    main()
