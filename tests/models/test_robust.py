import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.models.robust import model, rows
from abline.models.robust.model import fit_robust

METHODS = ("mm", "huber", "bisquare")


def contaminated(size, width, seed=0, levels=0, shift=8.0):
    """Every slope is 2, and 30% of the rows are bad leverage points."""
    random, bad = np.random.default_rng(seed), int(0.3 * size)
    x = random.normal(size=(width, size))
    y, data = 2 * x.sum(axis=0) + random.normal(size=size), {}
    if levels:
        g = np.minimum(random.zipf(1.4, size), levels)
        y, data = y + 5 * random.normal(size=levels + 1)[g], {"g": g.astype(str)}
    x[:, :bad] += shift
    y[:bad] = random.normal(-100, 1, bad)
    return pd.DataFrame({"y": y} | {f"x{k}": column for k, column in enumerate(x)} | data)


@pytest.mark.parametrize("name", reference("robust"))
def test_agrees_with_r(name, monkeypatch):
    monkeypatch.setattr(model, "ROWS_A_COLUMN", 0)  # lmrob has no correction for small samples
    case = reference("robust")[name]
    fit = ab.robust(case["formula"], dataset(case["data"]), **case["options"])
    used = ~np.isnan(fit.fitted)
    assert_close(fit.coef, case["coef"], rtol=1e-7)
    assert_close(fit.se, case["se"], rtol=1e-7)
    assert_close(fit.glance()["sigma"], case["sigma"], rtol=1e-7)
    assert_close(fit.robustness_weights[used][:15], case["weights"], rtol=1e-6)
    if "hc0" in case:
        assert_close(fit.with_vcov("HC0").se, case["hc0"], rtol=1e-7)
    if "leverage" in case:
        assert_close(fit.augment()["leverage"][used][:15], case["leverage"], rtol=1e-6, atol=1e-12)
    if "r2" in case and len(case["options"]) == 1 and "offset" not in name:
        assert_close([fit.glance()["r2"], fit.glance()["adj_r2"]], [case["r2"], case["adj_r2"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "width", "levels", "shift"),
    [
        (100, 1, 0, 8),
        (300, 10, 0, 8),
        (500, 25, 0, 8),
        (5000, 3, 12, 8),
        (300, 3, 0, 1e12),
        (3000, 2, 80, 8),
    ],
)
def test_mm_survives_bad_leverage_points(size, width, levels, shift):
    fit = ab.robust("y ~ .", contaminated(size, width, levels=levels, shift=shift))
    assert_close(fit.coef.values()[1 : width + 1], [2] * width, atol=5 / size**0.5)
    accepted = np.mean(fit.robustness_weights[: int(0.3 * size)] > 0)
    assert accepted <= (0.1 if levels == 80 else 0)  # a rare level may have more bad rows than good


def test_the_small_sample_scale_is_koller_and_stahels():
    want = reference("robust_small")
    fit = ab.robust("prestige ~ education + log(income) + type", dataset("Prestige"))
    assert_close(fit.small_sample_scale, want["scale"], rtol=0.01)  # lmrob's τ has a second-order term
    assert "Small-sample scale" in str(fit) and "Small-sample" not in str(fit.with_vcov("HC1"))


def test_small_samples_meet_large_ones_smoothly():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(250, 10))).add_prefix("x")
    large, small = (ab.robust("x0 ~ .", data[:size]) for size in (250, 249))
    assert large.small_sample_scale is None and np.all(small.se.values() > large.se.values())
    assert_close(small.se, large.se, rtol=0.12)


def test_the_fast_bootstrap_is_close_to_refitting():
    fit = ab.robust("y ~ .", contaminated(300, 2)[60:], weights=1 + np.arange(240) % 2)
    fast, full = (
        own.bootstrap(20, cluster=np.arange(240) % 30).draws.to_pandas()
        for own in (fit, replace(fit, fast_bootstrap=None))
    )
    assert ((fast - full).std() < 0.15 * full.std()).all()


def test_a_resample_without_a_level_has_no_estimate_of_it():
    data = contaminated(100, 1)[30:].assign(g=["a"] * 34 + ["b"] * 33 + ["c"] * 3)
    fit = ab.robust("y ~ .", data)
    drawn = fit.resample(fit.sample.holding(fit.sample.collect("A test").take(slice(67))))
    assert list(np.isnan(drawn.estimates.values)) == [False, False, False, True]


def test_every_level_resists_its_own_outliers():
    random, g = np.random.default_rng(1), np.repeat(np.arange(40), 10)
    x = random.normal(size=400)
    y = x + g + random.normal(0, 0.5, 400) + 60 * (np.arange(400) % 10 < 3)
    fit = ab.robust("y ~ 0 + factor(g) + x", {"y": y, "x": x, "g": g})
    assert_close(fit.coef, [*range(40), 1], atol=0.8)


def test_rare_levels_of_a_long_table_are_found():
    data = contaminated(8000, 2).assign(g="common")
    data.loc[[0, 5000, 6000, 7000], "g"] = "rare"
    data.loc[data.g == "rare", "y"] += 50
    assert ab.robust("y ~ .", data).coef["grare"] == pytest.approx(50, abs=2)


def test_a_level_of_one_row_is_as_uncertain_as_a_row():
    data = dataset("cars").assign(g=["alone"] + ["rest"] * 49)
    fit = ab.robust("dist ~ speed + g", data)
    assert fit.se["grest"] > 0.8 * fit.scale
    assert "leverage 1" in fit.notes[0]


def test_a_level_whose_two_rows_disagree_is_reported():
    data = dataset("cars").assign(g=["pair"] * 2 + ["rest"] * 48)
    data.loc[0, "dist"] = 500
    assert "g = pair" in ab.robust("dist ~ speed + g", data).check()["outlier"].message
    with pytest.warns(ab.AblineWarning, match="do not settle"):
        ab.robust("dist ~ speed + g", data, "huber")


@pytest.mark.parametrize("method", METHODS)
def test_exact_fit_of_most_rows(method):
    x, z = np.random.default_rng(0).normal(size=(2, 40))
    y = 1 + 2 * x + np.append([9, -7, 5, -11], np.zeros(36))
    with pytest.warns(ab.AblineWarning, match="36 of 40 rows lie exactly"):
        fit = ab.robust("y ~ x + z", {"y": y, "x": x, "z": z}, method)
    assert_close(fit.coef, [1, 2, 0], rtol=1e-14)
    assert fit.scale == 0 and not fit.se.values().any() and not fit.residuals[4:].any()
    assert sorted(fit.check()["outlier"].rows) == [0, 1, 2, 3]


@pytest.mark.parametrize("method", METHODS)
def test_units_offsets_and_wild_values_cost_nothing(method):
    data = dataset("cars").astype(float)
    data.loc[10, "dist"] = 1e4
    plain = ab.robust("dist ~ speed", data, method)
    data.loc[10, "dist"] = 1e20
    moved = ab.robust("I(dist * 1e-12) ~ I(speed + 1.7e9)", data, method)
    assert_close([moved.coef[1], moved.se[1]], [plain.coef[1] * 1e-12, plain.se[1] * 1e-12], rtol=1e-7)


def test_ill_conditioned_columns():
    data = dataset("cars").assign(year=lambda d: d.speed + 2000)
    raw = ab.robust("dist ~ year + I(year^2) + I(year^3)", data)
    assert_close(raw.fitted, ab.robust("dist ~ poly(speed, 3)", data).fitted, rtol=1e-7)


def test_aliased_column():
    with pytest.warns(ab.AblineWarning, match="Aliased"):
        fit = ab.robust("dist ~ speed + I(2 * speed)", dataset("cars"))
    assert_close(fit.coef, [*ab.robust("dist ~ speed", dataset("cars")).coef, np.nan])


@pytest.mark.parametrize("method", METHODS)
def test_streaming_and_group_sums_change_nothing(method, chunk_rows, monkeypatch):
    data = contaminated(4200, 1, levels=10, shift=0)
    data = data.assign(w=1 + data.index % 3)
    sparse = ab.robust("y ~ x0 + g", data, method, weights="w")
    chunk_rows(2500)
    monkeypatch.setattr(rows, "HELD_CELLS", 0)
    streamed = ab.robust("y ~ x0 + g", data, method, weights="w")
    assert_close([streamed.coef, streamed.se], [sparse.coef, sparse.se], rtol=1e-6)


def test_held_rows_and_pickling():
    sample = ab.lm("weight ~ height", dataset("Davis")).sample
    fit = fit_robust(sample.holding(sample.collect("A test").take(slice(100))))
    assert_close(fit.coef, ab.robust("weight ~ height", dataset("Davis")[:100]).coef)
    assert repr(pickle.loads(pickle.dumps(fit_robust(sample)))) == repr(fit_robust(sample))


def test_no_fit_is_given_without_convergence(monkeypatch):
    monkeypatch.setattr("abline.numerics.m_estimation.descend.__defaults__", (1e-9, 1))
    with pytest.raises(ab.AblineError, match="did not converge"):
        ab.robust("dist ~ speed", dataset("cars"), "huber")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("dist ~ speed", {"method": "lts"}, "method must be"),
        ("dist ~ speed", {"tuning": 1}, "tuning must be"),
        ("dist ~ speed", {"seed": -1}, "seed must be"),
        ("dist ~ 0", {}, "no coefficient"),
        ("dist ~ speed", {"weights": [1, 0, 1] + [0] * 47}, "more rows than coefficients"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.robust(formula, dataset("cars"), **options)


def test_check_sends_a_dragged_m_estimate_to_mm():
    data = contaminated(150, 1)
    concern = ab.robust("y ~ x0", data, "huber").check().concerns[0]
    assert concern.code == "influence" and set(concern.rows) == set(range(45))
    mended = concern.apply()
    assert [finding.code for finding in mended.check().concerns] == ["outlier"]
    assert len(mended.chart("outliers").panels[0].marks[-1].x) == 45


def test_a_few_outliers_are_named_but_no_concern():
    diagnosis = ab.robust("weight ~ height * sex", dataset("Davis")).check()
    assert not diagnosis.concerns and diagnosis["outlier"].rows[0] == 11


def test_outliers_do_not_enter_the_smearing():
    data = dataset("trees")
    data.loc[3, "Volume"] *= 1000
    fit = ab.robust("log(Volume) ~ log(Girth) + log(Height)", data)
    assert_close(
        fit.predict(original_scale=True), np.exp(fit.fitted) * np.exp(np.delete(fit.residuals, 3)).mean()
    )


def test_command():
    assert "Huber" in run("robust", "dist ~ speed", data_path("cars"), "--method", "huber").stdout


def test_numba_is_not_imported():
    code = "import abline, sys; abline.robust('y ~ 1', {'y': [1, 2, 4, 9]}); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
