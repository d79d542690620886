import numpy as np
import pandas as pd
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.results.chart import Band, Segments

CASES = {name: case for name, case in reference("ridge").items() if name != "bayesian"}
SAVINGS = "sr ~ pop15 + pop75 + dpi + ddpi"


def random_data(size, width, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(size, width)) + random.normal(size=(size, 1))
    return pd.DataFrame(x).add_prefix("x").assign(y=x.mean(axis=1) + random.normal(size=size))


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_lm_ridge(name, chunk_rows):
    chunk_rows(20)
    case, data = CASES[name], dataset(CASES[name]["data"])
    assert_close(ab.ridge(name, data, 5).coef, case["coef"][1], rtol=1e-11)
    path = ab.ridge(name, data, [0.5, 5, 50]).path()
    assert_close(np.column_stack([path[column] for column in path.columns[3:]]), case["coef"], rtol=1e-11)
    assert_close(path["gcv"], case["gcv"], rtol=1e-11)
    best = ab.ridge(name, data)
    assert_close(best.penalty, case["best"], rtol=1e-5)
    assert_close(best.coef, case["best_coef"], rtol=1e-6)


def test_effective_coefficients_and_leverages_are_mgcvs():
    fit, want = ab.ridge(SAVINGS, dataset("LifeCycleSavings"), 5), reference("ridge")["bayesian"]
    assert_close([fit.edf, fit.glance()["sigma"]], [want["edf"], want["sigma"]])
    assert_close(fit.augment()["leverage"][:10], want["leverage"])


def test_nothing_shows_a_test_or_an_interval():
    fit = ab.ridge(SAVINGS, dataset("LifeCycleSavings"))
    tidy = fit.tidy()
    assert all(np.isnan(tidy[name]).all() for name in tidy.columns[2:]) and "biases" in tidy.notes[0]
    assert fit.summary().main_table().columns == ["term", "estimate"]
    assert not any(isinstance(mark, Segments) for mark in fit.chart("coefficients").panels[0].marks)
    assert all(
        np.isnan(mark.lower).all() for mark in fit.chart("effects").panels[0].marks if isinstance(mark, Band)
    )
    with pytest.raises(ab.AblineError, match="no standard errors or tests: shrinking biases"):
        fit.with_vcov(cluster="pop75")


def test_no_penalty_is_least_squares():
    data = dataset("LifeCycleSavings")
    ridge, lm = (ab.ridge(SAVINGS, data, 0, weights="pop75"), ab.lm(SAVINGS, data, weights="pop75"))
    assert_close(ridge.coef, lm.coef)
    assert_close(ridge.glance()["r2"], lm.glance()["r2"])


@pytest.mark.parametrize(("size", "width"), [(60, 4), (30, 20), (20, 60)])
@pytest.mark.parametrize("intercept", [1, 0])
def test_solves_the_weighted_normal_equations(size, width, intercept):
    data, weights = random_data(size, width), 1.0 + np.arange(size) % 4
    fit = ab.ridge(f"y ~ {intercept} + .", data, 30, weights=1000 * weights)
    weights /= weights.mean()
    x = np.column_stack([np.ones(size), data.drop(columns="y")])[:, 1 - intercept :]
    spread = np.average((x - intercept * np.average(x, 0, weights)) ** 2, 0, weights)
    inverse = np.linalg.inv(x.T * weights @ x + 30 * np.diag(spread))
    assert_close(fit.coef, inverse @ (x.T * weights) @ data.y)
    assert_close(fit.edf, np.trace(inverse @ (x.T * weights) @ x))


def test_gcv_does_not_interpolate_when_columns_outnumber_rows():
    data = random_data(1040, 100)
    fit = ab.ridge("y ~ .", data[:40])
    assert fit.edf < 20 and np.std(fit.predict(data[40:]) - data.y[40:]) < 1.15
    assert not fit.check().concerns
    with pytest.warns(ab.AblineWarning, match="almost through every row"):
        assert np.isnan(ab.ridge("y ~ .", data[:40], 1e-6).glance()["sigma"])


def test_the_default_always_leaves_a_degree_of_freedom():
    x = np.random.default_rng(0).normal(size=(30, 60))
    fit = ab.ridge("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=x @ x.T @ x @ x[0]))
    assert 1 <= fit.glance()["df_residual"] < 1.1 and "least penalty" in fit.notes[0]


def test_units_and_offsets_cost_nothing():
    data = dataset("trees")
    plain = ab.ridge("Volume ~ Girth + Height", data)
    moved = ab.ridge("I(Volume * 1e-20) ~ I(Girth * 1e15) + I(Height + 1.7e9)", data)
    assert_close(moved.penalty, plain.penalty)
    assert_close(moved.fitted * 1e20, plain.fitted)


@pytest.mark.parametrize("size", [31, 7])
def test_a_constant_column_is_aliased(size):
    data = dataset("trees")[:size].assign(same=0.1)
    with pytest.warns(ab.AblineWarning, match="same is constant"):
        fit = ab.ridge("Volume ~ same + Girth + Height", data, 2)
    assert_close(fit.fitted, ab.ridge("Volume ~ Girth + Height", data, 2).fitted)
    assert np.isnan(fit.coef["same"])


def test_high_frequencies_are_not_written_out():
    data = dataset("trees").assign(times=10**9)
    vast = ab.ridge("Volume ~ Girth + Height", data, 2e9, frequency="times")
    assert_close(vast.coef, ab.ridge("Volume ~ Girth + Height", data, 2).coef)


def test_useless_predictors_are_shrunk_away():
    fit = ab.ridge("y ~ x", {"y": [1, 2, 2, 1, 1, 2, 2, 1.01], "x": range(8)})
    assert fit.edf < 1.001 and "do not help" in fit.notes[0]


@pytest.mark.parametrize(
    ("formula", "penalty", "message"),
    [
        ("Volume ~ Girth", -1, "penalty must be"),
        ("Volume ~ Girth", "gcv", "penalty must be"),
        ("Volume ~ Girth", [], "penalty must have"),
        ("Volume ~ 1", 1, "no varying predictor"),
        ("Volume ~ Girth + I(2 * Girth)", 0, "not determined"),
    ],
)
def test_bad_input(formula, penalty, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.ridge(formula, dataset("trees"), penalty)


def test_path_chart_marks_the_least_gcv():
    fit = ab.ridge(SAVINGS, dataset("LifeCycleSavings"))
    curve, rule, _ = fit.chart().panels[1].marks
    assert curve.x[np.argmin(curve.y)] == rule.x == fit.penalty


def test_command():
    assert (
        "Penalty: 5," in run("ridge", "Volume ~ Girth + Height", data_path("trees"), "--penalty", "5").stdout
    )
