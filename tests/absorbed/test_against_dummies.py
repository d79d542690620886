"""Every result of a fit with absorbed effects is that of the fit with their dummies."""

import numpy as np
import pytest
from absorbed.panels import both, panel, quietly
from support import assert_close

import abline as ab
from abline.numerics import dummies

DATA = panel()
EFFECTS = ["worker", "worker + firm + year", "firm + team:year"]
MODELS = {
    "lm": (ab.lm, "y ~ x + g + offset(u)", {}),
    "weighted": (ab.lm, "y ~ x * u", {"weights": "w"}),
    "frequency": (ab.lm, "y ~ x + u", {"frequency": "times", "weights": "w"}),
    "iv": (ab.iv, "y ~ x + u | z + z2 + u", {"weights": "w"}),
    "poisson": (ab.glm, "n ~ x + g + offset(u)", {"family": "poisson"}),
    "quasipoisson": (ab.glm, "n ~ x + u", {"family": "quasipoisson", "frequency": "times"}),
    "negative binomial": (ab.glm, "n ~ x + u", {"family": "negative_binomial"}),
    "probit": (ab.glm, "cbind(wins, 9 - wins) ~ x + u", {"link": "probit"}),
    "gamma": (ab.glm, "positive ~ x + u", {"family": "gamma", "weights": "w"}),
}


def fits(name, effects, **more):
    verb, formula, options = MODELS[name]
    informs = DATA.groupby(["team", "year"]).n.transform(lambda n: len(n) > 1 and n.any()).astype(bool)
    return both(verb, formula, effects, DATA[informs], **options, **more)


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("name", MODELS)
def test_estimates_statistics_and_rows(name, effects):
    fit, full, own = fits(name, effects)
    for column in ("estimate", "std_error", "p_value"):
        assert_close(fit.tidy()[column], full.tidy()[column][own], rtol=1e-5)
    ours, theirs = fit.glance(), full.glance()
    for key in theirs.keys() - {"statistic", "df", "p_value", "iterations"}:
        assert ours[key] == pytest.approx(theirs[key], rel=1e-6, nan_ok=True), key
    rows, expected = fit.augment(), full.augment()
    for column in expected.columns:
        assert_close(rows[column], expected[column], rtol=1e-5, atol=1e-7)
    assert_close(fit.dfbetas()["x"], full.dfbetas()["x"], rtol=1e-5, atol=1e-7)
    new = DATA.iloc[:2].assign(x=[3.0, -1.0])
    for column in ("estimate", "lower"):
        assert_close(fit.interval(new)[column], quietly(full.interval, new)[column], rtol=1e-6)


@pytest.mark.parametrize("name", ["lm", "frequency", "iv", "poisson"])
@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC3"])
def test_robust_errors(name, vcov):
    fit, full, own = fits(name, "worker + firm", vcov=vcov)
    assert_close(fit.se, np.asarray(full.se)[own], rtol=1e-6)


@pytest.mark.parametrize("cluster", ["worker", "team", "g"])
@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("name", ["lm", "frequency", "iv", "poisson"])
def test_cr2(name, effects, cluster):
    fit, full, own = fits(name, effects, cluster=cluster)
    for column in ("std_error", "df"):
        assert_close(fit.tidy()[column][0], full.tidy()[column][own[0]], rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC1"}, {"cluster": "team"}])
def test_tests_of_instruments(options):
    fit, full, _ = fits("iv", "worker + year", **options)
    for column in ("statistic", "p_value"):
        assert_close(fit.diagnostics()[column], full.diagnostics()[column], rtol=1e-6)
    assert_close(fit.anderson_rubin()["lower"], full.anderson_rubin()["lower"], rtol=1e-6)


@pytest.mark.parametrize("name", ["lm", "poisson", "gamma"])
def test_terms_and_nested_fits(name):
    fit, full, _ = fits(name, "worker + year")
    assert_close(fit.anova(2)["statistic"][:2], full.anova(2)["statistic"][2:4], rtol=1e-6)
    smaller, written, _ = fits(name, "worker")
    pooled = fit.update(absorb=None)
    assert_close(
        ab.anova(pooled, smaller, fit)["statistic"], ab.anova(pooled, written, full)["statistic"], rtol=1e-6
    )
    with pytest.raises(ab.AblineError, match="not nested"):
        ab.anova(fit.update(absorb="firm"), fit)


@pytest.mark.parametrize("name", ["weighted", "poisson", "probit"])
def test_average_effects(name):
    fit, full, _ = fits(name, "worker + year")
    for column in ("estimate", "std_error"):
        assert_close(fit.slopes("x", by="g")[column], full.slopes("x", by="g")[column], rtol=1e-5)
    robust = [quietly(own.with_vcov, "HC0").slopes("x")["std_error"] for own in (fit, full)]
    assert_close(*robust, rtol=0.02 if name == "probit" else 1e-5)


@pytest.mark.parametrize("name", ["lm", "poisson"])
def test_adjusted_means(name):
    fit, full, _ = fits(name, "worker + year")
    assert_close(fit.means("g")["estimate"], full.means("g")["estimate"], rtol=1e-5)
    for column in ("estimate", "std_error"):
        assert_close(fit.means("g").pairs()[column], full.means("g").pairs()[column], rtol=1e-5)


def test_the_effects_themselves():
    fit, full, _ = fits("poisson", "worker + firm")
    assert list(fit.fixed_effects("firm")["level"]) == [f"f{k}" for k in range(7)]
    assert_close(fit.fixed_effects("firm")["estimate"], [0, *np.asarray(full.coef)[30:36]], rtol=1e-6)
    workers = full.coef["(Intercept)"] + np.append(0, np.asarray(full.coef)[1:30])
    assert_close(fit.fixed_effects("worker")["estimate"], workers, rtol=1e-6)


@pytest.mark.parametrize("name", ["frequency", "iv", "probit"])
def test_the_iterative_solver(name, monkeypatch):
    monkeypatch.setattr(dummies, "DIRECT_LEVELS", 0)
    fit, full, own = fits(name, "worker + firm + year")
    assert_close([fit.coef, fit.se], np.array([full.coef, full.se])[:, own], rtol=1e-7)
    assert_close(fit.fitted, full.fitted, rtol=1e-6)
