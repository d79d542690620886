"""Linear models and their checks, with coefficients and standard errors, from a pandas frame."""

import compileall
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import alternating, best_time, r_time, regression_data, report
from sklearn.linear_model import LinearRegression

import abline as ab

DAVIS = Path(__file__).parent.parent / "examples/data/Davis.csv"


def tall():
    data = regression_data(2_000_000, 20)
    x, y = data.drop(columns="y"), data["y"]
    ours, theirs = alternating(lambda: ab.lm("y ~ .", data).se, lambda: LinearRegression().fit(x, y))
    report("2,000,000 x 20", ours, "scikit-learn", theirs, 8)
    tracemalloc.start()
    ab.lm("y ~ .", data)
    print(
        f"  extra memory: {tracemalloc.get_traced_memory()[1] / data.memory_usage().sum():.1%} of the data "
        "(target 25%)"
    )
    tracemalloc.stop()
    tenth = data[:200_000].copy()
    print(
        f"  ten times the rows: {ours / best_time(lambda: ab.lm('y ~ .', tenth).se, runs=7):.1f} times the "
        "time"
    )
    hard = data.assign(x1=data.x2 + 1e-7 * data.x1)
    print(
        "  in double-double, with two columns 1e-7 apart: "
        f"{best_time(lambda: ab.lm('y ~ .', hard).se, runs=1):.3g} s"
    )


def factor():
    data = regression_data(1_000_000, 10)
    level = np.random.default_rng(1).integers(100, size=len(data))
    right = " + ".join(data.columns[1:])
    data = data.assign(y=data.y + np.sin(level), g=np.char.add("g", level.astype(str)))
    theirs = r_time(f"se(feols(y ~ {right} | g, d))", data, "library(fixest); setFixest_nthreads(2)")
    for kind in ("category", "str"):
        typed = data.astype({"g": kind})
        ours = best_time(lambda typed=typed: ab.lm(f"y ~ {right} + g", typed).se, runs=7)
        report(f"1,000,000 x 10 and 100 levels as {kind}", ours, "fixest", theirs, 3)


def small():
    data, formula = regression_data(200, 3), "y ~ x1 + x2 + x3"
    ours, theirs = (
        alternating(
            lambda: [ab.lm(formula, data).se for _ in range(100)],
            lambda: [smf.ols(formula, data).fit().bse for _ in range(100)],
        )
        / 100
    )
    report("200 x 3", ours, "statsmodels", theirs, 10)


def cold():
    compileall.compile_dir(Path(ab.__file__).parent, quiet=1)  # as pip does, unless the install is editable

    def run(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    script = (
        "import pandas as pd, statsmodels.formula.api as smf;"
        f"print(smf.ols('weight ~ height * sex', pd.read_csv({str(DAVIS)!r})).fit().summary())"
    )
    ours, theirs = alternating(run("-m", "abline", "lm", "weight ~ height * sex", DAVIS), run("-c", script))
    report("The command with its checks, cold", ours, "statsmodels", theirs, 2)


def checked():
    data, random = regression_data(1_000_000, 10), np.random.default_rng(1)
    formula, x = "y ~ " + " + ".join(data.columns[1:]), sm.add_constant(data.drop(columns="y"))
    for k in range(5):
        codes = random.integers(50, size=len(data))
        data[f"number{k}"], data[f"whole{k}"] = random.normal(size=len(data)), random.permutation(codes)
        data[f"text{k}"] = np.char.add("s", codes.astype(str))
        data[f"factor{k}"] = (
            data[f"text{k}"].sample(frac=1, random_state=k, ignore_index=True).astype("category")
        )
    ours, theirs = alternating(lambda: ab.lm(formula, data).check(), lambda: sm.OLS(data.y, x).fit().bse)
    report("Fit and check 1,000,000 x 10, with 20 unused columns", ours, "statsmodels' fit alone", theirs, 1)


if __name__ == "__main__":
    for case in (tall, factor, small, cold, checked):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            case()
