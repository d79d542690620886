"""Five imputations of 50,000 × 10 with a fifth of the values missing, beside mice: five iterations each."""

import numpy as np
import pandas as pd
from harness import best_time, r_time, report

import abline as ab


def incomplete_table(rows=50_000, columns=10, share=0.2, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    values[random.random(values.shape) < share] = np.nan
    return pd.DataFrame(values, columns=[f"x{k + 1}" for k in range(columns)])


def table_with_factor():
    data, random = incomplete_table(5000, 5), np.random.default_rng(1)
    levels = pd.Series(random.integers(20, size=len(data))).map("g{}".format)
    return data.assign(g=levels.mask(random.random(len(data)) < 0.2))


def main():
    data = incomplete_table()
    ours = best_time(lambda: ab.impute(data, m=5, iterations=5).datasets)
    call = 'complete(mice(d, m = 5, maxit = 5, printFlag = FALSE), "all")'
    report("impute 50,000 x 10, m = 5", ours, "mice", r_time(call, data, "library(mice)", runs=1), target=5)

    data = table_with_factor()
    ours = best_time(lambda: ab.impute(data, m=5, iterations=5).datasets)
    setup = 'library(mice); d$g[d$g == ""] <- NA; d <- droplevels(d)'
    report("impute 5,000 x 5 and 20 levels, m = 5", ours, "mice", r_time(call, data, setup, runs=1))


if __name__ == "__main__":
    main()
