"""What the tests share: data sets, R's reference values, and the command line."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from abline.cli.main import cli

ROOT = Path(__file__).parent.parent


def data_path(name):
    folders = (ROOT / "examples/data", ROOT / "tests/data")
    return next(path for folder in folders if (path := folder / f"{name}.csv").exists())


def dataset(name):
    return pd.read_csv(data_path(name), keep_default_na=False, na_values=["NA", ""])


@cache
def reference(name):
    """The values that `tests/reference/<name>.R` wrote."""
    return json.loads((ROOT / f"tests/reference/{name}.json").read_text(encoding="utf-8"))


def assert_close(got, want, *, rtol=1e-8, atol=0.0):
    """R's null matches NaN."""
    got, want = (np.asarray(values, dtype=float) for values in (got, want))
    assert got.size == want.size, f"{got.size} values for {want.size}"
    np.testing.assert_allclose(got.ravel(), want.ravel(), rtol=rtol, atol=atol)


def run(*arguments, stdin=None):
    """Run the command in this process; the result has `exit_code`, `stdout` and `stderr`."""
    return CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)
