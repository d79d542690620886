"""Lowess, ACE and GAMs beside R, and the kernel smoothers' growth with the rows.

Name some of `lowess ace gam kernel` to run only those.
"""

import sys

import numpy as np
import pandas as pd
from harness import best_time, r_time, report

import abline as ab

ROWS = 100_000
CUBIC = 's(x1, bs = "cr") + s(x2, bs = "cr") + s(x3, bs = "cr")'


def curves(rows):
    random = np.random.default_rng(0)
    x1, x2, x3 = random.uniform(size=(3, rows))
    signal = np.sin(6 * x1) + 2 * x2**2 + x3 - 1
    y = signal + random.normal(size=rows) / 2
    responses = {"y": y, "skewed": np.exp(y), "count": random.poisson(np.exp(signal))}
    responses["hit"] = (random.logistic(size=rows) < signal).astype(int)
    return pd.DataFrame({"x1": x1, "x2": x2, "x3": x3, **responses})


def lowess(data):
    ours = best_time(lambda: ab.smooth("y ~ x1", data).fitted)
    report("lowess, 100,000 rows", ours, "R", r_time("lowess(d$x1, d$y)", data), target=1)


def ace(data):
    setup = 'library(acepack); x <- as.matrix(d[c("x1", "x2", "x3")])'
    ours = best_time(lambda: ab.ace("skewed ~ x1 + x2 + x3", data))
    theirs = r_time("ace(x, d$skewed)", data, setup)
    report("ACE with its cross-validated R², 100,000 x 3", ours, "acepack without", theirs, target=1)


def gam(data):
    for family, response in (("gaussian", "y"), ("binomial", "hit"), ("poisson", "count")):
        formula = f"{response} ~ s(x1) + s(x2) + s(x3)"
        ours = best_time(lambda formula=formula, family=family: ab.gam(formula, data, family))
        call = f'gam({response} ~ {CUBIC}, {family}, d, method = "REML")'
        report(f"{family} GAM, 100,000 x 3", ours, "mgcv", r_time(call, data, "library(mgcv)", runs=1), 3)


def kernel(data):
    for method in ("kernel", "mode"):
        tenth, whole = (
            best_time(lambda rows=rows, method=method: ab.smooth("y ~ x1", rows, method).fitted, runs=1)
            for rows in (data[: ROWS // 10], data)
        )
        print(f"{method}, cross-validated: 10,000 rows {tenth:.3g} s, 100,000 rows {whole:.3g} s", flush=True)


if __name__ == "__main__":
    data = curves(ROWS)
    for part in (lowess, ace, gam, kernel):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(data)
