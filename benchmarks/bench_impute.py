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


def main():
    data = incomplete_table()
    ours = best_time(lambda: ab.impute(data, m=5, iterations=5).datasets)
    call = 'complete(mice(d, m = 5, maxit = 5, printFlag = FALSE), "all")'
    report("impute 50,000 x 10, m = 5", ours, "mice", r_time(call, data, "library(mice)", runs=1), target=5)


if __name__ == "__main__":
    main()
