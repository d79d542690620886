"""Clustered covariances, against clubSandwich and sandwich."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import abline as ab
from tests.support import reference, run

R = reference("clusters")
DATA = pd.DataFrame(R["data"])
CALLS = {
    "lm": (ab.lm, "y ~ x + z + v", {}),
    "weighted": (ab.lm, "y ~ x + z + v", {"weights": "w"}),
    "wide": (ab.lm, "y ~ x + z + f", {}),
    "wide_weighted": (ab.lm, "y ~ x + z + f", {"weights": "w"}),
    "dummies": (ab.lm, "y ~ x + z + factor(g)", {}),
    "dummies_weighted": (ab.lm, "y ~ x + z + factor(g)", {"weights": "w"}),
    "logit": (ab.glm, "b ~ x + z + v", {}),
    "probit": (ab.glm, "b ~ x + z + v", {"link": "probit"}),
    "gamma": (ab.glm, "exp(y) ~ x + z + v", {"family": "gamma", "link": "log", "weights": "w"}),
    "poisson": (ab.glm, "k ~ x + z + f", {"family": "poisson"}),
    "poisson_dummies": (ab.glm, "k ~ x + z + factor(g)", {"family": "poisson"}),
    "iv": (ab.iv, "y ~ x + z + v | z2 + z + v", {}),
    "iv_weighted": (ab.iv, "y ~ x + z + v | z2 + z + v", {"weights": "w"}),
}
quiet = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


def fitted(name, **covariance):
    function, formula, options = CALLS[name]
    return function(formula, DATA, **options, **covariance)


@quiet
@pytest.mark.parametrize("rows", [1000, 37])
@pytest.mark.parametrize("name", CALLS)
def test_cr2_is_clubsandwichs_in_chunks_of_any_size(name, rows, chunk_rows):
    chunk_rows(rows)
    fit = fitted(name, cluster="g")
    table, joint = fit.tidy(), fit.test("x = 0", "z = 0")
    assert_allclose(table["std_error"][1:3], R[name]["se"], rtol=2e-6)
    assert_allclose(table["df"][1:3], R[name]["df"], rtol=2e-6)
    assert_allclose([joint.statistic, joint.df[1], joint.p_value], R[name]["joint"], rtol=2e-5)


@quiet
@pytest.mark.parametrize("name", ["lm", "wide", "logit", "iv"])
def test_hc1_and_two_ways_are_vcovcls(name):
    assert_allclose(fitted(name, cluster="g", vcov="HC1").se, R[name]["HC1"], rtol=1e-6)
    fit = fitted(name, cluster=["g", "h"])
    assert_allclose(fit.se, R[name]["two_way"], rtol=1e-6)
    assert fit.estimates.df == 5
    assert_allclose(fit.update(data=DATA).se, fit.se)


def test_many_small_clusters_follow_the_definition():
    random = np.random.default_rng(0)
    g = np.repeat(np.arange(400), 2)
    x, y = random.normal(size=(2, 800)) ** 3
    fit, design = ab.lm("y ~ x", {"x": x, "y": y, "g": g}, cluster="g"), np.column_stack([np.ones(800), x])
    rest, p = np.eye(800) - design @ np.linalg.pinv(design), []
    for rows in np.arange(800).reshape(-1, 2):
        values, vectors = np.linalg.eigh(rest[np.ix_(rows, rows)])
        p.append(np.linalg.pinv(design)[1, rows] @ (vectors / np.sqrt(values)) @ vectors.T @ rest[rows])
    omega = np.array(p) @ np.array(p).T
    assert_allclose(fit.se["x"], np.linalg.norm(np.array(p) @ y))
    assert_allclose(fit.tidy()["df"][1], np.trace(omega) ** 2 / np.square(omega).sum())


@pytest.mark.parametrize(
    "covariance", [{"cluster": "g"}, {"cluster": "g", "vcov": "HC1"}, {"cluster": ["h", "g"]}]
)
@pytest.mark.parametrize(
    ("function", "response", "options"),
    [
        (ab.lm, "y", {}),
        (ab.lm, "y", {"weights": "w"}),
        (ab.glm, "k", {"family": "poisson"}),
        (ab.glm, "k", {"family": "negative_binomial"}),
        (ab.robust, "y", {}),
        (ab.quantile, "y", {}),
        (ab.ordinal, "pmin(k, 3)", {}),
    ],
)
@quiet
def test_one_treated_cluster_has_no_standard_error(function, response, options, covariance):
    fit = function(f"{response} ~ x + t", DATA.assign(t=1.0 * (DATA.g == 13)), **options, **covariance)
    assert any("for t, which rests on cluster 13" in warning for warning in fit.warnings)
    assert np.isnan(fit.se["t"])
    assert np.isnan(fit.test("t = 0").p_value)
    assert fit.se["x"] > 0


@quiet
def test_a_mixed_model_of_balanced_groups_has_the_cr2_of_least_squares():
    random = np.random.default_rng(1)
    g = np.repeat(np.arange(7), 5)
    data = {"g": g, "x": random.normal(size=7)[g], "y": 2 * random.normal(size=7)[g] + random.normal(size=35)}
    plain = ab.lm("y ~ x", data, cluster="g").tidy()
    for fit in (
        ab.mixed("y ~ x + (1 | g)", data, cluster="g"),
        ab.gls("y ~ x", data, correlation="exchangeable", group="g", cluster="g"),
    ):
        for column in ("std_error", "df"):
            assert_allclose(fit.tidy()[column], plain[column], rtol=1e-6)


def test_an_interval_has_the_degrees_of_freedom_of_its_own_contrast():
    fit, new = fitted("lm", cluster="g"), {"x": [2.0], "z": [0.0], "v": [1.0]}
    test, band = fit.test("(Intercept) + 2*x + v = 0"), fit.interval(new)
    assert_allclose([band["lower"][0], band["upper"][0]], [test.conf_low, test.conf_high])
    variance, noise = test.estimate**2 / test.statistic, fit.glance()["sigma"] ** 2
    df = (variance + noise) ** 2 / (variance**2 / test.df[1] + noise**2 / 13)
    upper = test.estimate + stats.t.ppf(0.975, df) * np.sqrt(variance + noise)
    assert_allclose(fit.interval(new, "prediction")["upper"], upper)


@quiet
def test_the_command_takes_two_clusters_and_a_time(tmp_path):
    DATA.to_csv(path := tmp_path / "d.csv", index=False)
    for flags, options in [
        (["--cluster", "g,h"], {"cluster": ["g", "h"]}),
        (["--vcov", "HAC", "--time", "w"], {"vcov": "HAC", "time": "w"}),
    ]:
        found = json.loads(run("lm", "y ~ x + z + v", path, *flags, "--format", "json", "--no-check").stdout)
        assert_allclose([row["std_error"] for row in found["coefficients"]], fitted("lm", **options).se)


@pytest.mark.parametrize("name", ["lm", "iv"])
def test_the_summary_has_the_joint_tests_own_degrees_of_freedom(name):
    fit = fitted(name, cluster="g")
    assert f"on 3 and {fit.test('x', 'z', 'v').df[1]:.4g} DF" in str(fit)


@quiet
def test_two_ways_suit_a_fit_with_a_parameter_beyond_its_coefficients():
    data = DATA.assign(cell=DATA.g * 6 + DATA.h)
    fit = ab.censored("pmax(y, 0) ~ x + f", data, left=0)
    g, h, cell = (fit.with_vcov("HC0", cluster=name).vcov for name in ("g", "h", "cell"))
    values, vectors = np.linalg.eigh(g + h - cell)
    assert values[0] < 0
    want = vectors * np.maximum(values, 0) @ vectors.T
    assert_allclose(fit.with_vcov(cluster=["g", "h"]).vcov, want, atol=1e-9)


def test_what_cannot_be_clustered_is_refused():
    with pytest.raises(ab.AblineError, match="one or two"):
        fitted("lm", cluster=["g", "h", "f"])
    with pytest.raises(ab.AblineError, match="of one kind"):
        fitted("lm", cluster=["g", "h"], vcov="CR2")
    with pytest.raises(ab.AblineError, match="Give cluster="):
        fitted("lm", vcov="CR2")


@pytest.mark.parametrize("name", ["lm", "weighted", "logit", "gamma", "iv_weighted", "wide_weighted"])
def test_scattered_clusters_corrected_in_runs_give_the_same(name, monkeypatch):
    function, formula, options = CALLS[name]
    want = function(formula, DATA, cluster="g", **options).tidy()
    monkeypatch.setattr("abline.inference.cluster_sums.MANY", 2)
    monkeypatch.setattr("abline.inference.cr2.RUN", 3)
    found = function(formula, DATA.sample(frac=1, random_state=0), cluster="g", **options).tidy()
    for column in ("std_error", "df"):
        assert_allclose(found[column], want[column], rtol=1e-7)


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
def test_results_that_involve_one_treated_cluster_say_why_they_have_no_test():
    fit = ab.lm("y ~ x + law", DATA.assign(law=1.0 * (DATA.g == DATA.g[0])), cluster="g")
    assert np.isnan(fit.slopes()["df"]).tolist() == [False, True]
    assert "F-statistic: none" in str(fit)
    assert "rests on cluster" in " ".join(fit.test("law").notes)
