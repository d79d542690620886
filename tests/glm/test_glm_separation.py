import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from support import assert_close

import abline as ab
from abline.likelihood import cone

pytestmark = pytest.mark.filterwarnings("ignore:There is .*separation")


def sample(rows=120, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    return pd.DataFrame(
        {"x": x, "z": z, "g": np.resize(list("abc"), rows), "y": x + random.logistic(size=rows) > 0}
    )


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_a_level_of_one_outcome_leaves_the_fit_to_the_others(link):
    data = sample()
    data.loc[data.g == "c", "y"] = True
    with pytest.warns(
        ab.AblineWarning, match="quasi-complete separation: g predicts y perfectly in 40 of 120"
    ):
        fit = ab.glm("y ~ x + g", data, link=link)
    want = ab.glm("y ~ x + g", data[data.g != "c"], link=link)
    assert_close(
        [fit.coef, fit.se], [[*np.asarray(want.coef), np.inf], [*np.asarray(want.se), np.nan]], rtol=1e-6
    )
    assert_close(fit.with_vcov("HC3").se, [*np.asarray(want.with_vcov("HC3").se), np.nan], rtol=1e-6)
    assert_close(fit.glance()["deviance"], want.glance()["deviance"])
    assert (fit.fitted[data.g == "c"] == 1).all()
    assert_close(fit.interval(data[:3])["upper"], [*want.interval(data[:2])["upper"], np.nan], rtol=1e-6)
    assert_close(fit.test("x = 1").p_value, want.test("x = 1").p_value, rtol=1e-5)
    assert_close(
        fit.anova()["deviance"][1],
        ab.glm("y ~ x", data, link=link).glance()["deviance"] - want.glance()["deviance"],
    )
    with pytest.raises(ab.AblineError, match="gc without a finite estimate"):
        fit.test("gc = 0")


def test_complete_separation_by_a_combination():
    data = sample().assign(y=lambda d: d.x - d.z > 1)
    with pytest.warns(ab.AblineWarning, match="complete separation: x and z together"):
        fit = ab.glm("y ~ x + z + g", data)
    assert_close(fit.coef, [-np.inf, np.inf, -np.inf, np.nan, np.nan])
    assert_close(fit.predict(data), data.y)
    assert fit.check().concerns[0].terms == ["x", "z"]


@pytest.mark.filterwarnings("ignore:.*far outside the fitted rows")
def test_a_prediction_in_the_gap_is_undetermined():
    fit = ab.glm("y ~ x", {"x": np.array([1, 2, 3, 4]) + 1e9, "y": [0, 0, 1, 1]})
    assert_close(fit.predict({"x": np.array([0, 2, 2.5, 3, 9]) + 1e9}), [0, 0, np.nan, 1, 1])


def test_ties_at_the_threshold_keep_their_own_mean():
    fit = ab.glm("y ~ x", {"x": [0.1, 0.2, 0.3, 0.1 + 0.2, 0.3, 0.4], "y": [0, 0, 0, 1, 1, 1]})
    assert_close([*np.asarray(fit.coef), *fit.fitted], [-np.inf, np.inf, 0, 0, 2 / 3, 2 / 3, 2 / 3, 1])


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial"])
def test_a_reference_level_of_zero_counts(family):
    data = sample()
    data["y"] = np.random.default_rng(1).negative_binomial(2, 0.3, 120) * (data.g != "a")
    fit, want = ab.glm("y ~ x + g", data, family), ab.glm("y ~ x + g", data[data.g != "a"], family)
    assert_close(
        [*np.asarray(fit.coef), fit.se["x"]],
        [-np.inf, want.coef["x"], np.inf, np.inf, want.se["x"]],
        rtol=1e-6,
    )


def test_a_constant_response():
    with pytest.warns(ab.AblineWarning, match="same outcome in every row"):
        assert ab.glm("y ~ x", sample().assign(y=True)).coef["(Intercept)"] == np.inf


def test_extreme_rows_and_slight_overlap_are_not_separation():
    data = sample()
    far = ab.glm("y ~ x", pd.concat([data, pd.DataFrame({"x": [1e8], "y": [True]})]))
    assert_close(far.coef, ab.glm("y ~ x", data).coef, rtol=1e-6)
    slight = ab.glm("y ~ x", {"x": [-2, -1, 0, 1e-10, 1, 2], "y": [0, 0, 1, 0, 1, 1]})
    assert np.isfinite(np.asarray(slight.se)).all()


@pytest.mark.parametrize("seed", range(8))
def test_the_rows_are_those_of_one_large_programme(seed, chunk_rows):
    chunk_rows(16)
    random = np.random.default_rng(seed)
    x, g = random.integers(-2, 3, 40), np.arange(40) % 9
    y = 2 * x + random.normal(0, 2, 9)[g] + random.logistic(size=40) > 0
    signed = np.column_stack([x, g[:, None] == np.arange(9)]) * np.where(y, 1, -1)[:, None]
    bounds = [(None, None)] * 10 + [(0, 1)] * 40
    moved = linprog(
        np.repeat([0, -1], [10, 40]), np.hstack([-signed, np.eye(40)]), np.zeros(40), bounds=bounds
    ).x[10:]
    fit = ab.glm("y ~ x + factor(g)", {"x": x, "g": g, "y": y})
    assert list(fit.residuals == 0) == list(moved > 0.5)


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_many_separated_columns_have_the_limits_that_programmes_give(whole_numbers, monkeypatch):
    random = np.random.default_rng(1)
    x = random.integers(0, 2, (200, 15)) if whole_numbers else random.normal(size=(200, 15))
    data = pd.DataFrame(x).add_prefix("x").assign(y=x @ random.integers(-2, 3, 15) > 0.5)
    expected = ab.glm("y ~ .", data).tidy()["estimate"]
    monkeypatch.setattr(cone, "FEW_AXES", 0)
    assert np.isposinf(expected).any() and np.isneginf(expected).any() and np.isnan(expected).any()
    np.testing.assert_array_equal(ab.glm("y ~ .", data).tidy()["estimate"], expected)


def test_every_plot_and_the_report_survive():
    data = sample()
    data.loc[data.g == "c", "y"] = False
    fit = ab.glm("y ~ x + g", data)
    assert "separation" in fit.page().sections[0].content[0].text
    assert np.isfinite(fit.augment()["cooks_d"]).all()
