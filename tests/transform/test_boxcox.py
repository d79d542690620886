import json
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.transform import boxcox as module
from abline.transform.boxcox import simple_power_for
from abline.transform.powers import simplest

R = reference("transform")


def skewed(undo, rows=200, seed=0):
    x, noise = (
        np.random.default_rng(seed).uniform(1, 4, rows),
        np.random.default_rng(seed + 1).normal(size=rows),
    )
    return {"y": undo(x + 0.15 * noise), "x": x}


@pytest.mark.parametrize("case", R["boxcox"], ids=lambda case: case["formula"])
def test_power_interval_and_tests_match_r(case, chunk_rows):
    chunk_rows(37)
    found = ab.boxcox(case["formula"], dataset(case["data"]))
    assert_close([found.power, *found.interval], [case["power"], *case["interval"]], atol=1e-6)
    assert_close(found.tests["statistic"], case["statistic"], atol=1e-8)


def test_weighted_likelihood_matches_r():
    cars = dataset("cars")
    found = ab.boxcox("dist ~ speed", cars, weights=1 / cars["speed"])
    assert_close(found.power, R["weighted"]["power"], atol=1e-6)
    assert_close(found.profile([0, 0.5, 1])["loglik"], R["weighted"]["loglik"])
    assert_close(found.fit().coef, ab.lm("sqrt(dist) ~ speed", cars, weights=1 / cars["speed"]).coef)


@pytest.mark.parametrize("left", R["yeo_johnson"])
def test_yeo_johnson_matches_r_and_its_formula_has_that_likelihood(left):
    cars, want = dataset("cars"), R["yeo_johnson"][left]
    cars["y"] = cars.eval(left)
    found = ab.boxcox("y ~ speed", cars, family="yeo_johnson")
    assert_close(found.power, want["power"], atol=1e-4)
    assert_close(found.tests["statistic"], want["statistic"], atol=1e-5)
    for power in (0, 0.5, 2, 2.5):
        fit, shape = found.fit(power), ab.lm(f"yjPower(y, {power}) ~ speed", cars)
        assert_close(fit.glance()["r2"], shape.glance()["r2"])
        jacobian = (power - 1) * (np.sign(cars["y"]) * np.log1p(np.abs(cars["y"]))).sum()
        assert_close(found.profile([power])["loglik"], shape.glance()["loglik"] + jacobian)


@pytest.mark.filterwarnings("ignore:.*exactly")
@pytest.mark.parametrize("power", [-1, 0, 0.5, 2, 3])
def test_yeo_johnson_in_a_formula_matches_r_and_is_undone(power):
    y, z = np.array([-4, -0.5, 0, 0.25, 7]), np.array(R["yj_values"])[:, [-1, 0, 0.5, 2, 3].index(power)]
    fit = ab.lm(f"yjPower(y, {power}) ~ z", {"y": y, "z": z})
    assert_close(fit.coef, [0, 1], atol=1e-12)
    assert_close(fit.predict(original_scale=True), y, atol=1e-10)


@pytest.mark.parametrize("unit", [1e-280, 1e-9, 1e9, 1e280])
def test_units_change_nothing(unit):
    data = skewed(np.square)
    plain, scaled = ab.boxcox("y ~ x", data), ab.boxcox("y ~ x", data | {"y": data["y"] * unit})
    assert_close([scaled.power, *scaled.interval], [plain.power, *plain.interval], atol=1e-8)
    assert_close(scaled.fit().predict(original_scale=True), plain.fit().predict(original_scale=True) * unit)


def test_yeo_johnson_of_huge_values_of_both_signs():
    y = np.random.default_rng(0).lognormal(size=90) - 1
    gaps = [1 - ab.boxcox("y ~ 1", {"y": y * 10.0**digits}, "yeo_johnson").power for digits in (100, 250)]
    assert_close(gaps[0] * 100, gaps[1] * 250, rtol=0.01)  # the power then only rescales one sign


def test_an_optimum_far_from_any_grid_is_found():
    """About a large value, a power acts as an exponential does."""
    data = skewed(lambda z: 1e9 + np.log(z))
    with pytest.warns(ab.AblineWarning, match="extreme"):
        found = ab.boxcox("y ~ x", data)
    assert found.interval[0] < 1e9 < found.interval[1] < 1.3e9
    assert found.fit().glance()["r2"] > 0.95


@pytest.mark.parametrize(
    ("undo", "left"),
    [(np.exp, "log(y)"), (np.square, "sqrt(y)"), (np.reciprocal, "1/y"), (np.sqrt, "y^2"),
     (lambda z: z**3, "y^(1/3)"), (lambda z: z**-2, "1/sqrt(y)"), (np.positive, "y")],
)  # fmt: skip
def test_the_simple_power_is_written_as_a_person_would_and_undone(undo, left):
    data = skewed(undo)
    found, plain = ab.boxcox("y ~ x", data), ab.lm("y ~ x", data)
    assert found.formula == found.fit().formula == f"{left} ~ x"
    assert_close(found.fit().predict({"x": 2.5}, original_scale=True), undo(2.5), rtol=0.04)
    assert simple_power_for(plain, plain.sample.collect("")) == (
        None if left == "y" else (found.simple, left)
    )


def test_advice_for_many_rows_is_still_simple():
    fit = ab.lm("y ~ x", skewed(lambda z: (1 + z / 100) ** 100, rows=25_000))
    assert simple_power_for(fit, fit.sample.collect("").take(slice(20_000))) == (0, "log(y)")


def test_there_is_no_advice_for_a_response_that_is_not_positive():
    fit = ab.lm("y ~ x", skewed(lambda z: np.exp(z) - 10))
    assert simple_power_for(fit, fit.sample.collect("")) is None


def test_advice_needs_no_heavy_import():
    code = (
        "import sys, abline as ab; from abline.transform.boxcox import simple_power_for as find\n"
        "fit = ab.lm('y ~ 1', {'y': [1.0, 2, 3, 5, 9, 20, 70, 400]}); print(find(fit, "
        "fit.sample.collect('')))\n"
        "print({'numba', 'scipy.stats', 'scipy.optimize'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert out.split("\n")[:2] == ["(Fraction(0, 1), 'log(y)')", "set()"]


@given(st.floats(-5, 5), st.floats(1e-3, 4), st.floats(0, 1))
def test_simplest_agrees_with_trying_every_denominator(low, width, share):
    high, near = low + width, low + share * width
    found = simplest(low, high, near)
    for bottom in range(1, 1002):
        tops = range(int(low * bottom) - 1, int(high * bottom) + 2)
        if inside := [Fraction(top, bottom) for top in tops if low <= Fraction(top, bottom) <= high]:
            break
    assert found in inside
    assert abs(found - near) <= min(abs(other - near) for other in inside) + 1e-12


def test_a_whole_profile_takes_one_factorisation(monkeypatch):
    calls, solve = [], module.solve_matrix
    monkeypatch.setattr(module, "solve_matrix", lambda *a, **k: calls.append(1) or solve(*a, **k))
    assert len(ab.boxcox("y ~ x", skewed(np.exp)).profile()) > 50
    assert calls == [1]


def test_aliased_and_offset_columns_change_nothing():
    data = skewed(np.exp)
    found = ab.boxcox("y ~ t + I(2*t)", {"y": data["y"], "t": 1.7e9 + 1e3 * data["x"]})
    assert_close(found.power, ab.boxcox("y ~ x", data).power, atol=1e-7)


def test_an_exact_fit_is_said_to_be():
    x = np.linspace(1, 3, 12)
    with pytest.warns(ab.AblineWarning, match="exactly"):
        assert ab.boxcox("y ~ x", {"y": x**3, "x": x}).simple == Fraction(1, 3)


@pytest.mark.parametrize(
    ("formula", "y", "words"),
    [
        ("y ~ x", [3, 1, 0, 5, -2], r"2 rows \(0 in row 3\).*yeo_johnson"),
        ("y ~ x", [1, 2, 1, 2, 2], "three distinct"),
        ("y ~ I(x == 5)", [1, 2, 3, 4, 1000], "no best power"),
        ("y ~ 0 + x", [3, 1, 4, 5, 2], "intercept"),
        ("y ~ offset(x)", [3, 1, 4, 5, 2], "offset"),
        ("y ~ poly(x, 3)", [3, 1, 4, 5, 2], "at least 6 rows"),
    ],
)
def test_refusals_name_the_cause(formula, y, words):
    with pytest.raises(ab.AblineError, match=words):
        ab.boxcox(formula, {"y": y, "x": [1, 2, 3, 4, 5]})


def test_plots_and_pickling():
    found = pickle.loads(pickle.dumps(ab.boxcox("Volume ~ Girth", dataset("trees"))))
    band = found.chart().panels[0].marks[0]
    assert_close(band.x[[0, -1]], found.interval)
    assert "sqrt(Volume)" in found.plot("before_after").axes[2].get_xlabel()


def test_the_command():
    content = json.loads(run("boxcox", "Ozone ~ Wind", data_path("airquality"), "--format", "json").stdout)
    assert content["power"] == ab.boxcox("Ozone ~ Wind", dataset("airquality")).power
    assert "37 of 153 rows left out" in content["notes"][0]
    refused = run("boxcox", "women ~ income", data_path("Prestige"))
    assert refused.exit_code == 2
    assert "Yeo–Johnson" in refused.stderr
