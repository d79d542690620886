import numpy as np
import polars as pl
import pytest
from support import assert_close

import abline as ab
from abline.data import read, source, stored
from abline.data.files import delimited

FORMULA = "y ~ bs(x, df = 4) + scale(z) + g"


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(read, "SMALL_BYTES", 0)
    monkeypatch.setattr(stored, "SMALL_CELLS", 0)
    monkeypatch.setattr(delimited, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(source, "CHUNK_ROWS", 125)


@pytest.fixture(scope="session")
def table():
    """It drifts, has gaps and an outlier, and its reference level appears only at the end."""
    random, rows = np.random.default_rng(1), 900
    x, z = np.sort(random.gamma(2, size=rows)), 1e6 + random.normal(size=rows)
    g = np.where(np.arange(rows) < 850, random.choice(["b", "C", "d"], rows), "a")
    y = x + (z - 1e6) ** 2 + (g == "C") + random.normal(size=rows) * (1 + x / 2)
    y[400], z[::97] = 60, np.nan
    columns = {"y": y, "x": x, "z": z, "g": g, "site": np.arange(rows) % 31, "w": random.uniform(1, 2, rows)}
    return pl.DataFrame(columns).fill_nan(None)


@pytest.fixture(scope="session")
def agrees(table):
    """Assert that some data gives all that the table gives in memory, and return its fit."""

    def results(data):
        fit = ab.lm(FORMULA, data, weights="w")
        findings = list(fit.check())
        numbers = [
            fit.coef,
            fit.se,
            fit.residuals,
            fit.anova(type=2)["sum_sq"],
            fit.test("gb = gd").statistic,
            fit.with_vcov("HC3").se,
            fit.with_vcov(cluster="site").se,
            fit.with_vcov("HAC", lags=3).se,
            [np.nan if finding.statistic is None else finding.statistic for finding in findings],
        ]
        words = [list(fit.coef.keys()), [(f.code, f.status, list(f.rows), f.message) for f in findings]]
        return numbers, words, fit

    numbers, words, _ = results(table)

    def check(data):
        found = results(data)
        assert found[1] == words
        for got, want in zip(found[0], numbers, strict=True):
            assert_close(got, want, rtol=1e-9, atol=1e-11)
        return found[2]

    return check
