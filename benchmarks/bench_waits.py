"""Work that people wait for: python benchmarks/bench_waits.py [the src folder of another version].

The other version's bootstrap is timed only once, since refitting every resample takes minutes.
"""

from bench_impute import table_with_factor
from bench_resistant import grouped_data
from harness import Case, beside_version, regression_data

import abline as ab


def impute():
    data = table_with_factor()
    ab.impute(data, m=2, iterations=1)
    return lambda: ab.impute(data).datasets


def with_levels(model):
    data = grouped_data()
    model("y ~ x1", data.head(500)).tidy()
    return lambda: model("y ~ .", data).tidy()


def bootstrap():
    return ab.robust("y ~ .", regression_data(1000, 3)).bootstrap


CASES = {
    "impute": Case("impute, 5,000 x 5 and 20 levels", impute, target=4),
    "quantile": Case("quantile, 20,000 rows and 200 levels", lambda: with_levels(ab.quantile), target=4),
    "robust": Case("robust, 20,000 rows and 200 levels", lambda: with_levels(ab.robust), target=4),
    "bootstrap": Case("The default MM bootstrap of 1,000 x 3", bootstrap, target=50, other_once=True),
}

if __name__ == "__main__":
    beside_version(CASES)
