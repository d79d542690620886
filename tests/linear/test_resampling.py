"""The bootstrap of rare levels, of two kinds of cluster, and of many resamples at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import abline as ab
from abline.models.glm.fit import GlmFit


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
@pytest.mark.parametrize("rare", ["a", "c"])
def test_a_level_of_three_rows_keeps_the_size_of_its_test(rare):
    random, g = np.random.default_rng(0), [rare] * 3 + ["b"] * 40
    tables = [ab.lm("y ~ g", {"g": g, "y": y}).bootstrap(50) for y in random.normal(size=(60, 43))]
    assert np.mean([table["p_value"][1] < 0.05 for table in tables]) < 0.1
    assert all(np.isfinite(table["conf_low"]).all() for table in tables)


def test_two_kinds_of_cluster_are_both_drawn():
    random = np.random.default_rng(0)
    a, b = np.divmod(np.arange(900), 30)
    fit = ab.lm("y ~ 1", {"a": a, "b": b, "y": random.normal(size=30)[a] + random.normal(size=30)[b]})
    both = fit.with_vcov(cluster=["a", "b"])
    assert_allclose(both.bootstrap()["std_error"], both.se, rtol=0.07)
    assert fit.bootstrap(cluster="a")["std_error"][0] < 0.85 * both.se["(Intercept)"]


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(y > 1) ~ x + I(x > 1.2)", {}),
        ("I(y > 1) ~ x", {"link": "probit", "frequency": "k"}),
        ("k ~ x + offset(y / 9)", {"family": "poisson", "weights": "y"}),
        ("y ~ x", {"family": "gamma", "link": "log"}),
    ],
)
def test_resamples_solved_at_once_are_those_fitted_singly(formula, options, monkeypatch):
    random = np.random.default_rng(0)
    data = {"x": random.normal(size=40), "y": random.exponential(size=40), "k": random.poisson(2, 40)}
    fit = ab.glm(formula, data, **options)
    together = fit.bootstrap(30).draws.to_pandas()
    monkeypatch.setattr(GlmFit, "resample_solver", lambda fit, batch: None)
    assert_allclose(together, fit.bootstrap(30).draws.to_pandas(), atol=2e-6)
