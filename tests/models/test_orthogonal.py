import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab

TREES, FORMULA = dataset("trees"), "Volume ~ Girth + Height"


def measured(rows, random):
    a, b = 2 * random.normal(size=(2, rows))
    errors = random.normal(size=(3, rows))
    return {"y": 1 + 2 * a - b + errors[0], "a": a + errors[1], "b": b + errors[2]}


def normal_of(columns):
    normal = np.linalg.svd(np.asarray(columns, dtype=float))[2][-1]
    return -normal[:-1] / normal[-1]


def test_the_plane_is_prcomps():
    several, one = reference("exploring")["orthogonal"]
    assert_close(ab.orthogonal(FORMULA, TREES).coef, several)
    assert_close(ab.orthogonal("Volume ~ Girth", TREES).coef, one)


def test_factors_are_exact_and_the_intercept_is_optional():
    data, names = TREES.assign(g=np.arange(31) % 9), ["Girth", "Height", "Volume"]
    within = data[names] - data.groupby("g")[names].transform("mean")
    fit = ab.orthogonal(f"{FORMULA} + factor(g)", data, vcov="HC1")
    assert_close(fit.coef[1:3], normal_of(within))
    assert_close(ab.orthogonal(f"{FORMULA} - 1", data).coef, normal_of(data[names]))


def test_offsets_cost_no_digits_and_weights_repeat_rows():
    fit, moved = (
        ab.orthogonal(FORMULA, TREES),
        ab.orthogonal(FORMULA, TREES.assign(Height=TREES["Height"] + 1e12)),
    )
    assert_close(moved.se[1:], fit.se[1:])
    assert_close(moved.fitted, fit.fitted)
    times = 1 + np.arange(31) % 3
    long = ab.orthogonal(FORMULA, TREES.loc[TREES.index.repeat(times)])
    assert_close(ab.orthogonal(FORMULA, TREES, weights=times).coef, long.coef)
    assert_close(ab.orthogonal(FORMULA, TREES, frequency=times).se, long.se)


def test_the_sandwich_is_the_infinitesimal_jackknife():
    steps = [ab.orthogonal(FORMULA, TREES, weights=1 + 1e-6 * row).coef for row in np.eye(31)]
    fit = ab.orthogonal(FORMULA, TREES, vcov="HC0")
    assert_close(fit.se, np.linalg.norm(np.array(steps) - np.asarray(fit.coef), axis=0) / 1e-6, rtol=1e-4)


def test_intervals_cover_the_true_slopes():
    random = np.random.default_rng(0)
    tables = [ab.orthogonal("y ~ a + b", measured(200, random)).tidy() for _ in range(500)]
    covered = np.mean([(t["conf_low"] < [1, 2, -1]) & (t["conf_high"] > [1, 2, -1]) for t in tables], axis=0)
    assert_close(covered, [0.95] * 3, atol=0.025)


def test_a_plane_that_may_be_vertical_warns_and_one_that_is_raises():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    with pytest.warns(ab.AblineWarning, match="vertical"):
        ab.orthogonal("y ~ x", {"x": x, "y": 5 * y})
    assert not ab.orthogonal("y ~ x", {"x": 5 * x, "y": y}).warnings
    with pytest.raises(ab.AblineError, match="vertical"):
        ab.orthogonal("y ~ x", {"x": [1, 1, -1, -1], "y": [5, -5, 5, -5]})


def test_exact_fits_and_aliases_warn():
    with pytest.warns(ab.AblineWarning, match="exactly"):
        assert_close(ab.orthogonal("y ~ x", {"x": [1, 2, 4], "y": [3, 5, 9]}).coef, [1, 2])
    with pytest.warns(ab.AblineWarning, match="Aliased"):
        fit = ab.orthogonal(f"{FORMULA} + twice", TREES.assign(twice=2 * TREES["Girth"]))
    assert_close(fit.coef, [*ab.orthogonal(FORMULA, TREES).coef, np.nan])


@pytest.mark.parametrize("right", ["1", "Girth * Height", "Girth + I(Girth^2)", "poly(Girth, 2)"])
def test_columns_without_errors_of_their_own_are_refused(right):
    with pytest.raises(ab.AblineError, match="numeric"):
        ab.orthogonal(f"Volume ~ {right}", TREES)
