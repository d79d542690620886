"""A whole Box–Cox profile, with its optimum and interval, beside R's and beside refitting at each power."""

import numpy as np
from harness import best_time, r_time, regression_data, report

import abline as ab

ROWS, POWERS = 100_000, np.linspace(-2, 2, 41)


def main():
    for columns in (10, 40):
        data = regression_data(ROWS, columns)
        data["y"] = np.exp(data["y"] / data["y"].std())
        work = f"Box–Cox at {len(POWERS)} powers, {ROWS:,} × {columns}"
        ours = best_time(lambda data=data: ab.boxcox("y ~ .", data).profile(POWERS))
        report(
            work, ours, "MASS::boxcox", r_time("MASS::boxcox(y ~ ., data = d, plotit = FALSE)", data, runs=2)
        )
        one_fit = best_time(lambda data=data: ab.lm("y ~ .", data))
        report(work, ours, f"{len(POWERS)} × ab.lm", len(POWERS) * one_fit)


if __name__ == "__main__":
    main()
