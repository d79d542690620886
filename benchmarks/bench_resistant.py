"""Robust, quantile and ridge fits beside R's. abline's times include the standard errors, and R's do not."""

import numpy as np
from harness import best_time, r_time, regression_data, report

import abline as ab


def grouped_data():
    data = regression_data(20_000, 1)
    levels = np.random.default_rng(0).integers(200, size=len(data))
    return data.assign(g=np.char.add("g", levels.astype(str)), y=data.y + np.sin(levels))


def main():
    data = regression_data(200_000, 10)
    ours = best_time(lambda: ab.quantile("y ~ .", data))
    theirs = r_time('rq(y ~ ., data = d, method = "pfn")', data, "library(quantreg)")
    report("Median regression, 200,000 x 10", ours, "rq(pfn)", theirs, target=2)

    ours = best_time(lambda: ab.robust("y ~ .", data, method="huber"))
    report("Huber, 200,000 x 10", ours, "rlm", r_time("rlm(y ~ ., d)", data, "library(MASS)"), target=2)

    ours = best_time(lambda: ab.robust("y ~ .", data))
    report("MM, 200,000 x 10", ours, "lmrob", r_time("lmrob(y ~ ., d)", data, "library(robustbase)", runs=1))

    grouped = grouped_data()
    ours = best_time(lambda: ab.quantile("y ~ .", grouped))
    theirs = r_time('rq(y ~ ., data = d, method = "fn")', grouped, "library(quantreg)", runs=1)
    report("Median regression, 20,000 rows and 200 levels", ours, "rq(fn)", theirs)

    ours = best_time(lambda: ab.robust("y ~ .", grouped))
    theirs = r_time('lmrob(y ~ ., d, init = "M-S")', grouped, "library(robustbase)", runs=1)
    report("MM, 20,000 rows and 200 levels", ours, "lmrob(M-S)", theirs)

    few = regression_data(1000, 3)
    ours = best_time(ab.robust("y ~ .", few).bootstrap)
    refits = "for (k in 1:100) lmrob(y ~ ., d[sample(1000, replace = TRUE), ])"
    theirs = 20 * r_time(refits, few, "library(robustbase)", runs=1)
    report("2,000 MM resamples of 1,000 x 3", ours, "lmrob, from 100 of them", theirs)

    ours = best_time(lambda: ab.ridge("y ~ .", data))
    theirs = r_time("lm.ridge(y ~ ., d, lambda = 10^seq(-3, 3, 0.25))", data, "library(MASS)", runs=1)
    report("Ridge by GCV, 200,000 x 10", ours, "lm.ridge", theirs)


if __name__ == "__main__":
    main()
