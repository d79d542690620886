"""The methods for large crossed designs, on one that is small enough to solve exactly."""

from functools import cache

import numpy as np
import pytest
from support import assert_close

import abline as ab
from abline.models.mixed import linear
from abline.numerics.covariance import several_factors

FORMULA = "y ~ x + (1 | a) + (x | b) + (1 | c)"


@cache
def exact():
    random = np.random.default_rng(0)
    a, b, c = (random.integers(levels, size=3000) for levels in (400, 60, 6))
    x, effects = random.normal(size=3000), random.normal(size=(4, 400))
    y = x + effects[0, a] + effects[1, b] + effects[2, b] * x / 2 + effects[3, c] + random.normal(size=3000)
    return ab.mixed(FORMULA, {"y": y, "x": x, "a": a, "b": b, "c": c})


@pytest.mark.parametrize(("most", "error", "of_rows"), [(10**9, 1e-5, 2e-3), (0, 6e-3, 0.1)])
def test_iterative_fits_agree_with_the_exact_one(most, error, of_rows, monkeypatch):
    want = exact()
    monkeypatch.setattr(linear, "ITERATE_ABOVE", 0)
    monkeypatch.setattr(several_factors, "MOST_DENSE", most)
    fit = want.update()
    assert_close(fit.variance_components()["sd"], want.variance_components()["sd"], rtol=error)
    assert_close([fit.coef, fit.se], [want.coef, want.se], rtol=error)
    assert_close(fit.tidy()["df"], want.tidy()["df"], rtol=0.01)
    assert_close(fit.augment()["leverage"], want.augment()["leverage"], rtol=of_rows)
    assert_close(*(own.random_effects("b", se=True)["se_x"] for own in (fit, want)), rtol=of_rows)
    errors = [remark.values["error"] for remark in fit.remarks if remark.code == "simulated"]
    assert len(errors) == (most == 0)
    assert_close(fit.loglik, want.loglik, atol=1e-5 + 4 * sum(errors))
