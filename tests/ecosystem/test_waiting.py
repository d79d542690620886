"""Long work says so on a terminal, and nowhere else."""

import io
import sys
import threading
import time

import numpy as np
import pytest

import abline as ab
from abline.numerics.compiled import kernel
from abline.results import waiting


class Terminal(io.StringIO):
    def isatty(self):
        return True


def slow(x):
    time.sleep(0.05)
    return x


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(waiting, "PATIENCE", 0.01)
    monkeypatch.setattr(waiting, "TICK", 0.005)


@pytest.mark.parametrize("screen", [Terminal, io.StringIO])
def test_a_slow_fit_shows_a_line_and_erases_it(screen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen())
    threads = threading.active_count()
    ab.lm("y ~ slow(x)", {"x": [1, 2, 3], "y": [1, 3, 2]}, functions={"slow": slow})
    written = sys.stderr.getvalue()
    assert (written.startswith("Fitting: 0 s") and written.endswith(waiting.ERASE)) or (
        screen is io.StringIO and not written
    )
    assert threading.active_count() == threads


def test_compiling_is_named(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    scope = {"__name__": "abline.example"}
    exec("def total(x):\n    return x.sum()", scope)  # noqa: S102
    assert kernel(scope["total"])(np.ones(3)) == 3
    assert "Compiling" in sys.stderr.getvalue()


class SlowTable(dict):
    def items(self):
        return slow(super().items())


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
@pytest.mark.parametrize("name", ["cor", "cov", "describe", "impute", "missing", "outliers", "pairs", "pca"])
def test_work_on_a_table_shows_a_line(name, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    columns = np.random.default_rng(0).normal(size=(3, 40))
    columns[0, 0] = np.nan
    getattr(ab, name)(SlowTable(zip("abc", columns, strict=True)))
    assert f": 0 s{waiting.ERASE}" in sys.stderr.getvalue()


def test_fits_to_imputations_are_one_wait(monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    filled = ab.impute({"x": x, "y": np.where(x > 1, np.nan, y)}, m=2)
    monkeypatch.setattr(sys, "stderr", Terminal())
    filled.fit(lambda *arguments: slow(ab.lm(*arguments)), "y ~ x")
    assert "Fitting each imputation" in sys.stderr.getvalue()
