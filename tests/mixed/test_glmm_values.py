"""Generalised mixed models against R, and against integrals found directly."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import assert_close, dataset, reference

import abline as ab
from abline.formula.rows import new_rows
from abline.likelihood.integrated.search import Search
from abline.models.glmm.start import prepare
from abline.numerics.covariance import cholesky

R = reference("glmm")
HERDS = "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
GRID = np.linspace(-9, 9, 1801)
SHARES = stats.norm.pdf(GRID) / stats.norm.pdf(GRID).sum()


@pytest.mark.parametrize("name", R["fits"])
def test_fits_match_r(name):
    want = R["fits"][name]
    fit = ab.mixed(want["formula"], dataset(want["data"]), **want["options"])
    assert_close((np.asarray(fit.coef) - want["coef"]) / want["se"], np.zeros(len(fit.coef)), atol=2e-3)
    assert_close(fit.se, want["se"], rtol=1e-3)
    assert_close(np.sort(fit.variance_components()["sd"]), want["sd"], rtol=1e-3)
    assert_close(fit.glance()["loglik"], want["loglik"], atol=2e-3)


def test_variance_intervals_match_lme4():
    linear = ab.mixed("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"), reml=False)
    table = linear.variance_intervals()
    ends = np.column_stack([table["conf_low"], table["conf_high"]])
    assert_close(ends[[0, 2, 1, 3]], R["linear_intervals"], rtol=1e-3)
    table = ab.mixed(HERDS, dataset("cbpp"), family="binomial", quadrature=1).variance_intervals()
    assert_close([table["conf_low"], table["conf_high"]], R["binomial_intervals"], rtol=2e-3)


@pytest.mark.parametrize(
    ("family", "link", "data", "formula", "group"),
    [
        ("negative_binomial", "log", "grouseticks", "TICKS ~ HEIGHT", "LOCATION"),
        ("gamma", "log", "sleepstudy", "Reaction ~ Days", "Subject"),
        ("gamma", "inverse", "sleepstudy", "Reaction ~ Days", "Subject"),
    ],
)
def test_likelihood_is_the_integral(family, link, data, formula, group):
    data = dataset(data)
    fit = ab.mixed(f"{formula} + (1 | {group})", data, family=family, link=link)
    y, x = (data[name].to_numpy()[:, None] for name in formula.split(" ~ "))
    eta = np.asarray(fit.coef) @ [1, 0] + np.asarray(fit.coef)[1] * x + fit.variance_components()["sd"] * GRID
    mean, found = np.exp(eta) if link == "log" else 1 / np.maximum(eta, 1e-9), fit.glance()
    if family == "gamma":
        rows = stats.gamma.logpdf(y, 1 / found["dispersion"], scale=mean * found["dispersion"])
    else:
        rows = stats.nbinom.logpmf(y, found["theta"], found["theta"] / (found["theta"] + mean))
    groups = pd.DataFrame(rows).groupby(data[group]).sum().to_numpy()
    assert_close(found["loglik"], special.logsumexp(groups, b=SHARES, axis=1).sum(), atol=2e-3)


@pytest.mark.parametrize(
    ("terms", "family", "points"),
    [
        ("(0 + x | g)", "negative_binomial", 2),
        ("(x | g)", "poisson", 1),
        ("(x | g) + (1 | h)", "negative_binomial", 1),
    ],
)
@pytest.mark.filterwarnings("ignore:Singular")
def test_gradient_is_that_of_the_value(terms, family, points, monkeypatch):
    monkeypatch.setattr(cholesky, "ALL_DENSE", 0)
    random = np.random.default_rng(0)
    data = {"x": random.normal(size=150), "g": np.arange(150) % 30, "h": random.integers(5, size=150)}
    data["y"] = random.poisson(np.exp(random.normal(size=30)[data["g"]] * (1 + data["x"] / 2)))
    fit = ab.mixed(f"y ~ x + {terms}", data, family=family)
    start = prepare(fit.model, fit.sample)
    search = Search(start.problem, start.parameters)
    search.points, point = points, search.point + 0.1
    steps = 1e-4 * np.eye(len(point))
    differences = [search.objective(point + own)[0] - search.objective(point - own)[0] for own in steps]
    assert_close(search.objective(point)[1], np.array(differences) / 2e-4, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize(("link", "inverse"), [("logit", special.expit), ("probit", special.ndtr)])
def test_population_means_average_over_the_effects(link, inverse):
    fit = ab.mixed("y ~ week + (1 | ID)", dataset("bacteria"), family="binomial", link=link)
    beta, sd, new = np.asarray(fit.coef), fit.variance_components()["sd"][0], {"week": [0, 11]}
    want = inverse((beta[0] + beta[1] * np.array(new["week"]))[:, None] + sd * GRID) @ SHARES
    assert_close(fit.predict(new, population=True), want)
    assert_close(fit.predict(new | {"ID": ["new", "new"]}), want)
    own = beta[0] + fit.random_effects()["(Intercept)"][0]
    assert_close(fit.predict({"week": [0], "ID": ["X01"]}), inverse(own))

    predictor, weights = fit.predictor.targeting(population=True, new_row=False), np.array([[2.0], [-1.0]])
    batch = next(new_rows(predictor.needs, new).map(lambda batch: batch))
    moved = [
        predictor.predict(batch, beta + e) - predictor.predict(batch, beta - e) for e in 1e-6 * np.eye(2)
    ]
    assert_close(predictor.pullback(batch, weights), np.sum(moved * weights, axis=(1, 2)) / 2e-6, rtol=1e-6)


def test_few_groups_get_the_interval_of_a_t_test_on_their_means():
    """Large counts make each group's log mean all but known."""
    random = np.random.default_rng(0)
    g = np.repeat(np.arange(6), 5)
    data = pd.DataFrame({"g": g, "t": g % 2, "y": random.poisson(np.exp(12 + random.normal(size=6)[g]))})
    fit, means = ab.mixed("y ~ t + (1 | g)", data, family="poisson"), data.groupby("g").mean()
    for end in ("conf_low", "conf_high"):
        assert_close(fit.tidy()[end], ab.lm("log(y) ~ t", means).tidy()[end], rtol=1e-3)


def test_counts_of_trials_are_single_trials():
    herds = dataset("cbpp")
    rows = herds.loc[herds.index.repeat(herds["size"])]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows.incidence)
    single = ab.mixed("y ~ factor(period) + (1 | herd)", rows, family="binomial")
    shares = ab.mixed(
        "incidence/size ~ factor(period) + (1 | herd)", herds, family="binomial", weights="size"
    )
    for fit in (shares, ab.mixed(HERDS, herds, family="binomial")):
        assert_close([fit.coef, fit.se], [single.coef, single.se], rtol=1e-4)


def test_units_and_offsets_do_not_matter():
    sleep, formula = dataset("sleepstudy"), "Reaction ~ Days + (Days | Subject)"
    plain = ab.mixed(formula, sleep, family="gamma")
    odd = sleep.assign(Days=1.7e9 + 86400 * sleep.Days, Reaction=sleep.Reaction * 1e-9)
    fit = ab.mixed(formula, odd, family="gamma", weights=np.full(180, 50.0))
    assert_close(fit.tidy()["statistic"][1], plain.tidy()["statistic"][1], rtol=1e-4)
    assert_close(fit.fitted, plain.fitted * 1e-9, rtol=1e-6)
