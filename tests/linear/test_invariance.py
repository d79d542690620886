import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close

import abline as ab
from abline.data import memory, source

FORMULA = "y ~ poly(a, 2) + b * g + factor(k) + ok"
SEEDS = st.integers(0, 2**32 - 1)


def made(seed, rows=120):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(rows, 3)), columns=["y", "a", "b"])
    data["g"] = random.permutation(np.resize(["p", "Q", "r"], rows))
    data["k"], data["ok"] = random.permutation(np.arange(rows) % 10), random.random(rows) > 0.5
    data["w"] = random.choice([0, 0.5, 1, 1, 3, 3, 7], rows)
    data.loc[random.integers(rows, size=4), "b"] = np.nan
    return data


def numbers(fit):
    return np.concatenate([fit.coef, fit.se, list(fit.glance().values()), fit.anova(3)["sum_sq"]])


@given(SEEDS, st.integers(7, 130))
def test_row_order_and_chunk_size(seed, size):
    data = made(seed)
    want = numbers(ab.lm(FORMULA, data, weights="w"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "CHUNK_ROWS", size)
        shuffled = data.sort_values("g") if seed % 2 else data.sample(frac=1, random_state=seed)
        assert_close(numbers(ab.lm(FORMULA, shuffled, weights="w")), want, rtol=1e-9, atol=1e-11)


@given(SEEDS, st.integers(-60, 60), st.integers(0, 33))
def test_units_and_offset(seed, unit, offset):
    data = made(seed).assign(a=lambda d: (d.a * 64).round() / 64)  # so that the offset is added exactly
    formula = "y ~ a + I(a^2) + b" if offset < 25 else "y ~ a * g + b"
    fit, moved = (
        ab.lm(formula, data),
        ab.lm(formula, data.assign(a=data.a + 2.0**offset, b=data.b * 10.0**unit)),
    )
    assert_close(moved.fitted, fit.fitted, atol=1e-10)
    assert_close(moved.anova()["sum_sq"], fit.anova()["sum_sq"], rtol=1e-9, atol=1e-11)
    assert_close(
        [moved.coef["b"], moved.se["b"]], np.array([fit.coef["b"], fit.se["b"]]) / 10.0**unit, rtol=1e-9
    )


@given(SEEDS)
def test_zero_weights_are_deleted_rows(seed):
    data = made(seed)
    assert_close(
        *(numbers(ab.lm(FORMULA, d, weights="w")) for d in (data, data[data.w > 0])), rtol=1e-9, atol=1e-11
    )


LIBRARIES = {
    "nullable": lambda d, _: d.convert_dtypes(),
    "arrow-backed": lambda d, _: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d, _: d.astype(object),
    "polars": lambda d, _: pl.from_pandas(d),
    "polars categorical": lambda d, _: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "lazy": lambda d, _: pl.from_pandas(d).lazy(),
    "arrow": lambda d, _: pa.Table.from_pandas(d),
    "lists": lambda d, _: d.to_dict("list"),
    "arrays": lambda d, _: {name: d[name].to_numpy() for name in d},
    "csv": lambda d, folder: d.to_csv(folder / "d.csv", index=False) or folder / "d.csv",
    "parquet": lambda d, folder: d.to_parquet(folder / "d.parquet") or str(folder / "d.parquet"),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_dataframe_library(library, tmp_path):
    data = made(1)
    fit, other = ab.lm(FORMULA, data), ab.lm(FORMULA, LIBRARIES[library](data, tmp_path))
    assert list(other.coef.keys()) == list(fit.coef.keys())
    assert_close(numbers(other), numbers(fit), rtol=1e-11)
    assert_close(other.residuals, fit.residuals, atol=1e-12)


DAYS = [datetime.date(2020, 1, day) for day in (1, 3, 4, 9)]
MOMENTS = [datetime.datetime(2020, 1, 1, 0, 0, second) for second in (1, 3, 4, 9)]


@pytest.mark.parametrize(
    ("values", "first"),
    [(DAYS, 18262), (MOMENTS, 18262 * 86400 + 1), ([Decimal(v) for v in ("1.0", "3.0", "4.0", "9.0")], 1)],
)
@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_datetimes_and_decimals(values, first, table):
    y = [1.0, 2, 4, 3]
    want = ab.lm("y ~ x", {"y": y, "x": first + np.array([0, 2, 3, 8])})
    assert_close(ab.lm("y ~ x", table({"y": y, "x": values})).coef, want.coef, rtol=1e-13)


def test_a_declared_order_is_kept_and_unused_levels_go():
    y, g = [1.0, 2, 4, 3, np.nan], ["lo", "hi", "lo", "hi", "lost"]
    order = ["none", "lost", "lo", "hi"]
    for data in (
        pd.DataFrame({"y": y, "g": pd.Categorical(g, order)}),
        pl.DataFrame({"y": y, "g": pl.Series(g, dtype=pl.Enum(order))}),
    ):
        assert list(ab.lm("y ~ g", data).coef.keys()) == ["(Intercept)", "ghi"]


def test_long_identifiers_do_not_collide():
    ids = np.array([2**60, 2**60 + 1] * 3)
    assert len(ab.lm("y ~ factor(id)", {"y": [1.0, 2, 2, 4, 1, 3], "id": ids}).coef) == 2


def test_a_fit_outlives_changes_to_a_small_table():
    data = made(2)
    fit, want = ab.lm(FORMULA, data), ab.lm(FORMULA, data).residuals
    data.loc[:, "y"] = 0.0
    assert_close(fit.residuals, want, rtol=0)


def test_a_change_to_a_large_table_is_noticed(monkeypatch):
    monkeypatch.setattr(memory, "COPY_UP_TO_CELLS", 0)
    data = {"y": np.sin(np.arange(9000.0)), "x": np.arange(9000.0)}
    fit = ab.lm("y ~ x", data)
    data["y"][[3, 4]] = data["y"][[4, 3]]
    with pytest.raises(ab.AblineError, match="'y' was changed"):
        fit.augment()
    assert "Coefficients" in str(fit)


def test_a_pickle_holds_only_the_columns_used():
    stored = pickle.dumps(ab.lm(FORMULA, made(3).assign(secret="classified")))
    assert b"classified" not in stored
    assert_close(numbers(pickle.loads(stored)), numbers(ab.lm(FORMULA, made(3))), rtol=1e-13)
