import numpy as np
import pytest
from scipy import special, stats
from support import assert_close, dataset

import abline as ab

HERDS = "cbind(incidence, size - incidence) ~ period + (1 | herd)"


def counts(groups=25, size=6):
    random = np.random.default_rng(1)
    g, x = np.repeat(np.arange(groups), size), random.normal(size=groups * size)
    mean = np.exp(1 + 0.4 * x + random.normal(0, 0.6, groups)[g] + random.normal(0, 0.3, groups)[g] * x)
    return {"y": random.poisson(mean * random.gamma(3, 1 / 3, len(g))), "x": x, "g": g}


def test_it_is_the_sandwich_of_the_groups_likelihoods():
    data = counts()
    fit = ab.mixed("y ~ x + (1 | g)", data, family="negative_binomial", vcov="HC0", cluster="g")
    nodes, shares = special.roots_hermitenorm(120)

    def logliks(at):
        mean = np.exp(at[0] + at[1] * data["x"] + at[2] * nodes[:, None])
        rows = stats.nbinom.logpmf(data["y"], at[3], at[3] / (at[3] + mean))
        return np.log(shares @ np.exp(rows.reshape(len(nodes), 25, 6).sum(axis=2)))

    def slopes(function, at):
        return np.array([function(at + step) - function(at - step) for step in 1e-4 * np.eye(4)]) / 2e-4

    at = np.array([*fit.coef.values(), fit.variance_components()["sd"][0], fit.glance()["theta"]])
    moves = np.linalg.solve(slopes(lambda own: slopes(logliks, own).sum(axis=1), at), slopes(logliks, at))
    assert_close(list(fit.se.values()), np.linalg.norm(moves, axis=1)[:2] * (25 / 24) ** 0.5, rtol=1e-3)


def test_with_slopes_it_is_near_the_models_own():
    data = counts(30, 5)
    fit = ab.mixed("y ~ x + (x | g)", data, family="poisson")
    robust, hc0 = fit.with_vcov(cluster="g"), fit.with_vcov("HC0", cluster="g")
    assert_close(robust.se, hc0.se, rtol=0.05)
    assert_close(hc0.se, fit.se, rtol=0.2)
    assert all(15 < df <= 29 for df in robust.tidy()["df"])


def test_frequencies_are_repeated_rows():
    data = dataset("cbpp").sample(frac=1, random_state=0).assign(times=np.arange(56) % 2 + 1)
    fit = ab.mixed(HERDS, data, family="binomial", frequency="times", cluster="herd")
    want = ab.mixed(HERDS, data.loc[data.index.repeat(data.times)], family="binomial", cluster="herd")
    assert_close(*([*own.se.values(), *own.slopes()["std_error"]] for own in (fit, want)), rtol=1e-4)


def test_clusters_must_hold_whole_groups():
    with pytest.raises(ab.AblineError, match="split groups of herd"):
        ab.mixed(HERDS, dataset("cbpp"), family="binomial", cluster="period")


def test_nested_fits_are_compared_under_the_clusters():
    fit = ab.mixed(HERDS, dataset("cbpp"), family="binomial", cluster="herd")
    assert_close(ab.anova(fit.update(". ~ . - period"), fit)["p_value"][-1], fit.anova()["p_value"][0])
