"""Work that people wait for: python benchmarks/bench_waits.py [the src folder of another version].

The other version's bootstrap is timed only once, since refitting every resample takes minutes.
"""

import io
import tempfile
from pathlib import Path

from bench_impute import table_with_factor
from bench_resistant import grouped_data
from bench_streaming import FORMULA, table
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


def drawing():
    """A fit, once Matplotlib and its fonts are loaded."""
    fit = ab.lm("y ~ .", regression_data(500, 5))
    fit.plot().savefig(io.BytesIO())
    return fit


def report():
    fit, folder = drawing(), tempfile.TemporaryDirectory()
    return lambda: fit.report(Path(folder.name) / "report.html")


def pairs():
    drawing()
    data = regression_data(500, 19)
    return lambda: ab.pairs(data, list(data)).plot().savefig(io.BytesIO())


def files():
    folder = tempfile.TemporaryDirectory()
    for seed in range(1000):
        table(100, seed).write_csv(Path(folder.name) / f"part{seed}.csv")
    ab.lm(FORMULA, Path(folder.name) / "part0.csv")
    return lambda: ab.lm(FORMULA, Path(folder.name) / "part*.csv")


CASES = {
    "impute": Case("impute, 5,000 x 5 and 20 levels", impute, target=4),
    "quantile": Case("quantile, 20,000 rows and 200 levels", lambda: with_levels(ab.quantile), target=4),
    "robust": Case("robust, 20,000 rows and 200 levels", lambda: with_levels(ab.robust), target=4),
    "bootstrap": Case("The default MM bootstrap of 1,000 x 3", bootstrap, target=50, other_once=True),
    "report": Case("A report of 500 x 5", report, target=4),
    "pairs": Case("pairs of 500 x 20", pairs, target=4),
    "files": Case("lm from 1,000 CSV files of 100 rows", files, target=4),
}

if __name__ == "__main__":
    beside_version(CASES)
