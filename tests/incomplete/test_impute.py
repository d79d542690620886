import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import softmax
from support import assert_close, data_path, dataset, reference

import abline as ab
from abline.incomplete.donors import draw_levels, nearest_donors
from abline.incomplete.draws import draw_logistic

R = reference("missing")
METHODS = ["pmm", "flexible", "tree", "em", "mean", "median", "interpolate"]


def hide(values, gaps):
    return np.where(gaps, np.nan, values) if values.dtype.kind == "f" else np.where(gaps, None, values)


def every_type(rows=120):
    random = np.random.default_rng(0)
    x, whole = random.normal(size=rows), random.integers(0, 50, (5, rows))
    frame = pd.DataFrame(
        {
            "x": x,
            "small": (x + random.normal(size=rows)).astype("float32"),
            "n": pd.array(whole[0], "Int16"),
            "ok": pd.array(x + random.normal(size=rows) > 0, "boolean"),
            "text": random.choice(["a", "b", "c"], rows),
            "grade": pd.Categorical(random.choice(list("lmh"), rows), list("lmhx"), ordered=True),
            "when": pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(whole[1], "D"),
            "day": [datetime.date(2020, 1, 1) + datetime.timedelta(int(k)) for k in whole[2]],
            "price": [Decimal(int(k)) / 4 for k in whole[3]],
        },
        index=whole[4],
    )
    return frame.mask(random.random(frame.shape) < 0.1, None).astype(frame.dtypes)


@pytest.mark.filterwarnings("ignore:Filling with the")
@pytest.mark.parametrize("method", METHODS)
def test_observed_values_types_and_order_never_change(method):
    frame = every_type()
    before, table = frame.copy(), pa.Table.from_pandas(frame, preserve_index=False)
    filled = ab.impute(frame, method, m=2, iterations=2).datasets[-1]
    pd.testing.assert_frame_equal(frame, before)
    assert (filled.dtypes == frame.dtypes).all() and filled.index.equals(frame.index)
    assert not filled.isna().any().any()
    assert all((filled[c].array[seen] == frame[c].array[seen]).all() for c, seen in frame.notna().items())
    arrow = ab.impute(table, method, m=1, iterations=1).datasets[0]
    assert arrow.schema == table.schema and not any(column.null_count for column in arrow.columns)
    polars = ab.impute(pl.DataFrame(table).lazy(), method, m=1, iterations=1).datasets[0]
    assert polars.schema == pl.DataFrame(table).schema and polars.null_count().sum_horizontal().item() == 0


def test_dicts_and_paths():
    data = {"x": [1, None, 3, 4], "y": np.array([1.0, 2, np.nan, 5], "float32"), "g": ("a", "a", None, "b")}
    filled = ab.impute(data, "interpolate").datasets[0]
    assert filled["x"] == [1, 2, 3, 4] and filled["g"] == ("a", "a", "a", "b") and data["x"][1] is None
    assert filled["y"].dtype == np.float32 and filled["y"][2] == 3.5
    assert (
        ab.impute(data_path("airquality"), m=1).datasets[0].schema == ab.read(data_path("airquality")).schema
    )


def test_it_is_repeatable_and_pickles():
    data = dataset("airquality")
    first, again, other = (ab.impute(data, m=2, seed=seed) for seed in (0, 0, 1))
    assert first.datasets[1].equals(pickle.loads(pickle.dumps(again)).datasets[1])
    assert not first.datasets[1].equals(other.datasets[1]) and not first.datasets[0].equals(first.datasets[1])


@pytest.mark.parametrize(
    ("name", "formula", "m"),
    [
        ("airquality", "Ozone ~ Solar.R + Wind + Temp", 100),
        ("SLID", "log(wages) ~ education + age + sex + language", 30),
    ],
)
def test_agrees_with_mice_within_monte_carlo_error(name, formula, m):
    ours, theirs = ab.impute(dataset(name), m=m).fit(ab.lm, formula).tidy(), R[f"mice_{name.lower()}"]
    error = ours["std_error"] * np.sqrt(ours["fmi"] * 1.5 / m)
    assert (np.abs(ours["estimate"] - theirs["estimate"]) < 3.5 * error).all()
    # In SLID a few donors serve all the old, and their weights add a variance that mice leaves out.
    ratios = ours["std_error"] / theirs["std_error"]
    assert ratios.min() > 0.85 and ratios.max() < (1.7 if name == "SLID" else 1.1)


def test_donors_are_among_the_nearest_and_ties_share():
    random = np.random.default_rng(0)
    pool, wanted = random.normal(size=200), 2 * random.normal(size=300)
    ranks = np.abs(wanted[:, None] - pool).argsort(axis=1).argsort(axis=1)
    assert set(ranks[np.arange(300), nearest_donors(pool, wanted, 5, random)]) == {0, 1, 2, 3, 4}
    tied = nearest_donors(np.repeat([0.0, 1.0], 100), np.full(2000, 0.9), 5, random)
    assert tied.min() >= 100 and len(set(tied)) > 80


def test_intervals_cover_when_complete_cases_are_biased():
    random, covered, estimates = np.random.default_rng(0), [], []
    for seed in range(120):
        x, e = random.normal(size=(2, 200))
        data = {"y": x + e, "x": hide(x, random.random(200) < 1 / (1 + np.exp(1 - x - e)))}
        slope = ab.impute(data, m=6, seed=seed).fit(ab.lm, "y ~ x").tidy().to_dict()[1]
        covered.append(slope["conf_low"] < 1 < slope["conf_high"])
        estimates.append(slope["estimate"])
    assert np.mean(covered) > 0.87 and abs(np.mean(estimates) - 1) < 0.03


@pytest.mark.parametrize(
    ("levels", "ordered", "model"),
    [(2, False, "logistic"), (4, False, "multinomial"), (4, True, "matching"), (120, False, "discriminant")],
)
def test_factors_keep_their_relation_to_other_columns(levels, ordered, model):
    random = np.random.default_rng(0)
    codes = random.integers(levels, size=3000)
    y = 2 * codes / (levels - 1) + random.normal(size=3000)
    gaps = random.random(3000) < 0.1 + 0.4 * (y > 1)
    g = pd.Categorical.from_codes(np.where(gaps, -1, codes), range(levels), ordered)
    found = ab.impute(pd.DataFrame({"y": y, "g": g}), m=5)
    filled = np.array([table["g"].cat.codes[gaps] for table in found.datasets])
    assert found.main_table()["model"].tolist() == [model]
    assert abs(filled.mean() - codes[gaps].mean()) < 0.04 * (levels - 1)
    assert abs(np.corrcoef(filled[0], y[gaps])[0, 1] - np.corrcoef(codes[gaps], y[gaps])[0, 1]) < 0.1


def test_separation_still_fills_the_right_label():
    x = np.random.default_rng(0).normal(size=300)
    filled = ab.impute(
        {"x": x, "g": hide(np.where(x > 0, "up", "down"), np.arange(300) % 5 == 0)}, m=5
    ).datasets
    assert np.mean([(table["g"] == "up")[::5] == (x > 0)[::5] for table in filled]) > 0.93


@pytest.mark.parametrize("incomplete", ["x", "y"])
def test_flexible_keeps_a_curve_that_matching_flattens(incomplete):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 1000)
    data = {"x": x, "y": x**2 + 0.3 * random.normal(size=1000)}
    data[incomplete] = hide(data[incomplete], random.random(1000) < 0.4)
    with pytest.warns(ab.AblineWarning, match="may not cover"):
        straight, bent = (
            ab.pool([ab.lm("y ~ I(x^2)", table) for table in ab.impute(data, method, m=5).datasets])
            for method in ("pmm", "flexible")
        )
    assert straight.coef[1] < 0.9 and abs(bent.coef[1] - 1) < 0.05


def test_slow_chains_run_longer_or_warn():
    random = np.random.default_rng(0)
    values = random.normal(size=1500) + 0.15 * random.normal(size=(2, 1500))
    draw = random.random(1500)
    data = {"a": hide(values[0], draw < 0.47), "b": hide(values[1], draw > 0.53)}
    with pytest.warns(ab.AblineWarning, match="still drifting"):
        ab.impute(data, m=5, iterations=5)
    found = ab.impute(data, m=5)
    assert found.filling.chains.iterations > 10
    assert abs(found.fit(ab.lm, "a ~ b").glance()["r2"] - np.corrcoef(values)[0, 1] ** 2) < 0.03


def test_collinear_and_identifier_columns_are_set_aside():
    random = np.random.default_rng(0)
    z, e, b = random.normal(size=(3, 600))
    a, gaps = z + 0.5 * e, random.random((2, 600)) < [[0.3], [0.4]]
    data = {
        "id": np.arange(600),
        "name": [f"p{k}" for k in range(600)],
        "year": np.arange(600) + 1400,
        "z": z,
    }
    found = ab.impute(data | {"b": b, "a": hide(a, gaps[0]), "total": hide(a + b, gaps[1])}, m=5)
    notes, filled = " ".join(found.notes), found.datasets[0]
    assert "id and name" in notes and "year" not in notes and "total is determined by b and a" in notes
    assert np.median(np.abs(filled["a"] - a)[gaps[0] & ~gaps[1]]) < 0.02
    assert abs(found.fit(ab.lm, "a ~ z").coef["z"] - 1) < 0.06
    with pytest.warns(ab.AblineWarning, match="did not use id"):
        found.fit(ab.lm, "a ~ z + id")


def test_what_cannot_be_imputed_well_is_named():
    x, y, z = np.random.default_rng(0).normal(size=(3, 60))
    half = np.arange(60) < 30
    with pytest.warns(ab.AblineWarning, match="Every value of void"):
        assert not np.isnan(
            ab.impute({"x": hide(x, half), "void": np.full(60, np.nan)}, m=2).datasets[0]["x"]
        ).any()
    with pytest.warns(ab.AblineWarning, match="No row has x with y"):
        ab.impute({"x": hide(x, half), "y": hide(y, ~half), "z": z}, m=2)
    wide = {f"v{k}": column for k, column in enumerate(np.random.default_rng(1).normal(size=(30, 12)))}
    with pytest.warns(ab.AblineWarning, match="too many columns for the rows that have v0"):
        ab.impute(wide | {"v0": hide(wide["v0"], np.arange(12) < 2)}, m=2)


def test_single_fills_warn_and_em_is_the_regression():
    data = dataset("airquality")[["Ozone", "Wind", "Temp"]]
    with pytest.warns(ab.AblineWarning, match="halve a slope"):
        assert_close(ab.impute(data, "mean").datasets[0]["Ozone"][4], data["Ozone"].mean())
    found, gaps = ab.impute(data, "em"), data["Ozone"].isna()
    assert_close(
        found.datasets[0]["Ozone"][gaps], ab.lm("Ozone ~ Wind + Temp", data).predict(data[gaps]), atol=1e-6
    )
    with pytest.warns(ab.AblineWarning, match="standard errors are too small"):
        assert "too small" in str(found.fit(ab.lm, "Ozone ~ Wind").with_vcov("HC1").warnings)


def test_validate_ranks_by_the_whole_distribution():
    random = np.random.default_rng(0)
    x, e = random.normal(size=(2, 400))
    data = {"x": x, "y": hide(x + 0.5 * e, e > 1.5), "g": hide(np.where(x > e, "a", "b"), x > 1.5)}
    table = ab.impute(data, m=2).validate(["mean", "em", "pmm"], repeats=2)
    assert table["method"].tolist() == ["pmm", "em", "mean"]
    assert abs(table["spread"][0] - 1) < 0.15 and table["rmse"][1] < 0.6 < table["rmse"][2]
    assert table["misclassified"][0] < table["misclassified"][2] and table.plot().axes


def test_sensitivity_shifts_only_the_imputed_values():
    random = np.random.default_rng(0)
    y = hide(random.normal(size=400), np.arange(400) < 160)
    data = {"y": y, "g": hide(random.random(400) < 0.5, np.arange(400) >= 200), "x": random.normal(size=400)}
    found = ab.impute(data, m=5, iterations=3)
    table = found.sensitivity(ab.lm, "y ~ 1", shifts=[-0.5, 0.5])
    assert table["analysis"].tolist() == ["complete cases", "imputed", "y -0.5 SD", "y +0.5 SD"]
    assert_close(
        table["estimate"][2:] - table["estimate"][1], np.array([-0.2, 0.2]) * np.nanstd(y), rtol=0.05
    )
    assert table["nobs"].tolist() == [240, 400, 400, 400] and table.plot().axes
    shares = found.sensitivity(ab.lm, "ifelse(g, 1, 0) ~ 1", shifts=[1])["estimate"]
    assert abs(shares[2] - shares[1] - 0.5 * 0.23) < 0.03


def test_the_report_has_every_plot(tmp_path):
    found = ab.impute(dataset("airquality"), "flexible", m=2, iterations=3)
    page = found.report(tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Imputed values should", "one imputation", "Straight lines"))


@pytest.mark.parametrize("options", [{"method": "knn"}, {"m": 0}, {"iterations": 0}, {"columns": ["Ozon"]}])
def test_bad_options(options):
    with pytest.raises(ab.AblineError):
        ab.impute(dataset("airquality"), **options)


def test_a_logit_reaches_the_same_mode_with_an_earlier_curvature():
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(3000), random.normal(size=(3000, 2))])
    scores = x @ random.normal(size=(3, 12))
    before, after = (draw_levels(scores, random) for _ in range(2))
    assert_close(np.bincount(after) / 3000, softmax(scores, axis=1).mean(axis=0), atol=0.02)
    fresh = draw_logistic(x, after, random)[0]
    warm = draw_logistic(x, after, random, draw_logistic(x, before, random)[0])[0]
    assert np.abs(fresh.factor @ (warm.coefficients - fresh.coefficients).T.ravel()).max() < 0.2
