"""Resistant and geometric lines."""

import json
import pickle

import numpy as np
import pytest
from scipy import stats
from support import assert_close, data_path, dataset, run

import abline as ab
from abline.models.line import uncertainty
from abline.models.line.methods import METHODS


def noisy(rows, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return {"x": x, "y": 1 + 2 * x + noise}


@pytest.mark.parametrize("rows", [40, 1300])
def test_medians_of_slopes_agree_with_scipy(rows, monkeypatch):
    monkeypatch.setattr(uncertainty, "RESAMPLES", 79)
    data = noisy(rows)
    fit, want = ab.line("y ~ x", data), stats.theilslopes(data["y"], data["x"], 0.9, "joint")
    tidy = fit.tidy(0.9)
    assert_close([*fit.coef, tidy["conf_low"][1], tidy["conf_high"][1]], [want[k] for k in (1, 0, 2, 3)])
    assert_close(tidy["p_value"][1], ab.cor_test(data["x"], data["y"], "kendall").p_value)
    assert_close(ab.line("y ~ x", data, "siegel").coef, stats.siegelslopes(data["y"], data["x"])[::-1])


def test_lines_through_medians():
    data = {"x": [7, 1, 2, 3, 4, 5, 6], "y": [20, 1, 3, 2, 9, 6, 8]}
    assert_close(ab.line("y ~ x", data, "brown_mood").coef, [-1, 1.5])
    assert_close(ab.line("y ~ x", data, "three_group").coef, [22 / 3 - 2.4 * 4, 2.4])


def test_geometric_lines():
    cars = dataset("cars")
    fit, want = ab.line("dist ~ speed", cars, "ols"), ab.lm("dist ~ speed", cars)
    assert_close([fit.coef, fit.se, fit.tidy()["conf_low"]], [want.coef, want.se, want.tidy()["conf_low"]])
    assert_close(fit.interval(kind="prediction")["upper"], want.interval(kind="prediction")["upper"])
    a, b = ab.lm("speed ~ dist", cars).coef
    assert_close(ab.line("dist ~ speed", cars, "reverse").coef, [-a / b, 1 / b])
    for x, y in (("speed", "dist"), ("dist", "speed")):
        axis = np.linalg.eigh(cars[[x, y]].cov())[1][:, -1]
        assert_close(ab.line(f"{y} ~ {x}", cars, "orthogonal").coef[1], axis[1] / axis[0])


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_in_x_costs_nothing(method):
    cars = dataset("cars")
    plain, moved = (ab.line("dist ~ speed", cars.assign(speed=cars.speed + by), method) for by in (0, 1e12))
    assert_close(moved.coef[1], plain.coef[1], rtol=1e-13)
    assert_close(
        moved.fitted, plain.fitted, atol=1e-3 if method in ("ols", "reverse", "orthogonal") else 1e-12
    )


@pytest.mark.parametrize(("method", "rows"), [("siegel", 300), ("three_group", 1000), ("reverse", 6000)])
def test_standard_errors_match_the_spread_over_samples(method, rows, monkeypatch):
    monkeypatch.setattr(uncertainty, "RESAMPLES", 79)
    lines = [METHODS[method].fit(**noisy(rows, seed)) for seed in range(100)]
    spread = np.std([[line.intercept, line.slope] for line in lines], axis=0)
    errors = [ab.line("y ~ x", noisy(rows, seed), method).se.values() for seed in range(10)]
    assert_close(np.mean(errors, axis=0), spread, rtol=0.2)


def test_the_seed_moves_only_the_intervals():
    first, again, other = (ab.line("y ~ x", noisy(20), "orthogonal", seed=seed) for seed in (1, 1, 2))
    assert list(first.se) == list(again.se) != list(other.se)
    assert list(first.coef) == list(pickle.loads(pickle.dumps(other)).coef)


def test_four_points_cannot_bound_the_slope():
    tidy = ab.line("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}).tidy()
    assert (tidy["conf_low"][1], tidy["conf_high"][1]) == (-np.inf, np.inf)


def test_offsets_transformations_and_missing_rows():
    air = dataset("airquality")
    fit, plain = ab.line("log(Ozone) ~ Temp + offset(Temp)", air), ab.line("log(Ozone) ~ Temp", air)
    assert_close(fit.coef[1], plain.coef[1] - 1)
    assert_close(fit.predict(air), plain.predict(air))
    assert np.isnan(fit.residuals).sum() == 37 and "37 of 153 rows left out" in fit.notes[0]


@pytest.mark.parametrize(
    ("formula", "data", "method", "cause"),
    [
        ("y ~ x", {"x": [2, 2, 2], "y": [1, 2, 3]}, "theil_sen", "x is constant"),
        ("y ~ x", {"x": [1, 2, None], "y": [1, 2, 3]}, "siegel", "at least 3 complete pairs"),
        ("y ~ x", {"x": [1, 2, 3], "y": [1, 2]}, "ols", "differ in length"),
        ("y ~ x", {"x": [1, 1, 1, 1, 1, 2], "y": range(6)}, "brown_mood", "same median"),
        ("y ~ x", {"x": [-1, 0, 1], "y": [5, 0, 5]}, "reverse", "vertical"),
        ("y ~ x", {"x": [-1, 0, 1], "y": [5, 0, 5]}, "orthogonal", "vertical"),
        ("y ~ x + I(x^2)", noisy(9), "ols", "one predictor"),
        ("y ~ 0 + x", noisy(9), "ols", "intercept"),
        ("y ~ x", noisy(9), "sen", "theil_sen"),
    ],
)
def test_bad_input_names_the_cause(formula, data, method, cause):
    with pytest.raises(ab.AblineError, match=cause):
        ab.line(formula, data, method)


def test_doubtful_lines_warn():
    with pytest.warns(ab.AblineWarning, match="may be vertical"):
        ab.line("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3, 9, 1, 8, 4]}, "reverse")
    with pytest.warns(ab.AblineWarning, match="constant"):
        table = ab.lines("y ~ x", {"x": range(6), "y": [4] * 6})
    assert_close(table["slope"], [0, 0, 0, 0, 0, np.nan, 0])


def test_an_outlier_is_a_concern_only_if_the_line_follows_it():
    data = noisy(60)
    data["y"][7] += 40
    resistant, fragile = (
        ab.line("y ~ x", data, method).check()["outlier"] for method in ("theil_sen", "ols")
    )
    assert (resistant.status, fragile.status, list(resistant.rows)) == ("clear", "concern", [7])


def test_all_lines_and_their_plots():
    table = ab.lines("weight ~ height", dataset("Davis"))
    assert table.columns == ["method", "intercept", "slope"]
    assert len(table.plot().axes[0].get_legend().get_texts()) == 7
    assert [len(table.plot(kind).axes) for kind in ("groups", "distances")] == [2, 3]
    for panel, slope in zip(table.chart("distances").panels, table["slope"][4:], strict=True):
        gaps = panel.marks[0]
        run, rise = gaps.x1 - gaps.x0, gaps.y1 - gaps.y0
        kind = panel.title.split()[-2]
        square = {"vertical": run, "horizontal": rise, "perpendicular": run + slope * rise}[kind]
        assert_close(square, np.zeros(200), atol=1e-9)


def test_the_command(monkeypatch):
    monkeypatch.setattr(uncertainty, "RESAMPLES", 79)
    rows = json.loads(
        run("lines", "dist ~ speed", data_path("cars"), "--intervals", "--format", "json").stdout
    )
    assert [row["method"] for row in rows] == list(METHODS)
    assert all(row["conf_low"] < row["slope"] < row["conf_high"] for row in rows)
