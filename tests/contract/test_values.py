"""The values that every family gives for every kind of response, each against an independent route to it."""

import inspect
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import assert_close

import abline as ab
from abline.likelihood.categories import Cumulative, Multinomial
from abline.likelihood.families import FAMILIES as DISTRIBUTIONS
from abline.likelihood.families import NegativeBinomial
from abline.likelihood.links import LINKS
from abline.models.model import Member
from abline.models.registry import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


@cache
def world(rows):
    """Every model below is a little wrong for it, so that a sandwich differs from the model's own errors."""
    random = np.random.default_rng(0)
    x, z, noise = random.uniform(-1, 1, (3, rows))
    group = np.arange(rows) % (rows // 6)
    eta = 0.8 * x + 0.5 * z + 0.4 * random.normal(size=rows // 6)[group]
    y = 2 + eta + random.normal(size=rows) * (0.4 + x * x) + noise
    columns = {
        "x": x,
        "z": z,
        "w": x + z / 2 + noise / 2,
        "g": group,
        "y": y,
        "v": eta + random.normal(size=rows),
    }
    columns |= {"u": eta + random.normal(size=rows), "yes": y > 2, "trials": 6}
    columns |= {"wins": random.binomial(6, 1 / (1 + np.exp(-eta))), "amount": random.gamma(3, np.exp(eta))}
    columns |= {
        "count": random.negative_binomial(2, 2 / (2 + np.exp(1 + eta))),
        "score": np.digitize(y, [1, 2, 3]),
    }
    return pd.DataFrame(columns | {"times": random.integers(4, size=rows)})


# The verb, its first argument, and its options. A new family or kind of response gets a line.
KINDS = {
    "lm": ("lm", "y ~ x + ns(z, df = 2)", {}),
    "logit": ("glm", "yes ~ x + z", {}),
    "probit of counts": ("glm", "cbind(wins, trials - wins) ~ x + z", {"link": "probit"}),
    "poisson": ("glm", "count ~ x + z", {"family": "poisson"}),
    "quasipoisson": ("glm", "count ~ x + offset(z)", {"family": "quasipoisson"}),
    "negative binomial": ("glm", "count ~ x + z", {"family": "negative_binomial"}),
    "gamma": ("glm", "amount ~ x + z", {"family": "gamma"}),
    "ordinal": ("ordinal", "score ~ x + z", {}),
    "ordinal cloglog": ("ordinal", "score ~ x + offset(z/2)", {"link": "cloglog"}),
    "multinomial": ("multinomial", "score ~ x + z", {}),
    "hurdle": ("hurdle", "count ~ x + offset(z)", {"family": "negative_binomial", "zero": "~ x + z"}),
    "gamma hurdle": ("hurdle", "amount * yes ~ x + z", {"family": "gamma"}),
    "zero inflated": ("zero_inflated", "count ~ x + z", {"zero": "~ x + offset(-z/2)"}),
    "censored": ("censored", "pmin(pmax(y, 1), 3) ~ x + z", {"left": 1, "right": 3}),
    "iv": ("iv", "y ~ w | x + z", {}),
    "quantile": ("quantile", "y ~ x + z", {"tau": 0.4}),
    "robust": ("robust", "y ~ x + z", {"method": "huber"}),
    "ridge": ("ridge", "y ~ x + z", {"penalty": 2.0}),
    "lasso": ("lasso", "y ~ x + z", {"penalty": 0.05}),
    "poisson lasso": ("lasso", "count ~ x + z", {"family": "poisson", "penalty": 0.05}),
    "nls": ("nls", "y ~ a + exp(b * x)", {"start": {"a": 1, "b": 1}}),
    "gls": ("gls", "y ~ x + z", {"correlation": "exchangeable", "group": "g"}),
    "mixed": ("mixed", "y ~ x + z + (1 | g)", {}),
    "system": ("system", "a: y ~ x + z; b: v ~ x", {}),
    "sem": ("sem", "f =~ y + v + u; f ~ x", {}),
    "line": ("line", "y ~ x", {"method": "ols"}),
    "orthogonal": ("orthogonal", "y ~ x + z", {}),
    "tree": ("tree", "y ~ x + z", {"complexity": 0.02}),
    "smooth": ("smooth", "y ~ x", {}),
    "gam": ("gam", "y ~ z + s(x, k = 5)", {}),
    "poisson gam": ("gam", "count ~ z + s(x, k = 5)", {"family": "poisson"}),
}
WITH_COEFFICIENTS = [kind for kind in KINDS if kind not in ("smooth", "tree")]
WITH_SANDWICH = [
    kind for kind in WITH_COEFFICIENTS if KINDS[kind][0] not in ("sem", "line", "ridge", "lasso")
]
# The estimate is a smooth function of the frequencies, and its bread is the observed information.
EXACT_SANDWICH = [
    "lm",
    "logit",
    "poisson",
    "quasipoisson",
    "gamma",
    "ordinal",
    "ordinal cloglog",
    "multinomial",
    "hurdle",
    "gamma hurdle",
    "zero inflated",
    "censored",
]


def fit_of(kind, data, **more):
    verb, formula, options = KINDS[kind]
    return getattr(ab, verb)(formula, data, **options | more)


def numbers(fit):
    found = {name: value for name, value in fit.glance().items() if not isinstance(value, str)}
    found.pop("iterations", None)
    return [*fit.estimates.values, *fit.estimates.se, *found.values()]


def test_every_family_is_here():
    assert {verb for verb, _, _ in KINDS.values()} == set(FAMILIES)


@pytest.mark.parametrize("kind", KINDS)
def test_no_family_overrides_the_facade(kind):
    facade = {name for name in vars(ab.Fit) if not name.startswith("_")}
    own = type(fit_of(kind, world(120)))
    assert [name for name in facade if inspect.getattr_static(own, name) is not vars(ab.Fit)[name]] == []


LOSSES = [kind(LINKS[link]) for kind in DISTRIBUTIONS.values() for link in kind.links]
LOSSES += [NegativeBinomial(LINKS[link], 1.7) for link in NegativeBinomial.links]
LOSSES += [Multinomial(k) for k in (2, 4)]
LOSSES += [Cumulative(k, LINKS[link]) for k in (2, 4) for link in ("logit", "probit", "cloglog")]


@pytest.mark.parametrize(
    "loss", LOSSES, ids=lambda loss: f"{type(loss).__name__} {getattr(getattr(loss, 'link', 0), 'name', '')}"
)
def test_a_loss_has_the_derivatives_of_its_deviance(loss):
    random, m, h = np.random.default_rng(0), len(loss.parts), 1e-5
    if loss.stacked:
        y = np.arange(12) % loss.outcomes
        eta = loss.constants(np.full(loss.outcomes, 1 / loss.outcomes))[:, None] + random.uniform(
            -0.2, 0.2, (m, 12)
        )
    else:
        y, eta = random.uniform(0.1, 0.9, 12), loss.link(random.uniform(0.2, 0.8, 12))
    scores, hessian = loss.scoring(y, eta)[0].reshape(m, -1), loss.curvature(y, eta).reshape(m, m, -1)
    for k, step in enumerate(h * np.eye(m)[:, :, None] if loss.stacked else [h]):
        assert_close(
            (loss.deviance(y, eta - step) - loss.deviance(y, eta + step)) / (4 * h),
            scores[k],
            rtol=1e-6,
            atol=1e-8,
        )
        change = (loss.scoring(y, eta - step)[0] - loss.scoring(y, eta + step)[0]) / (2 * h)
        assert_close(change, hessian[k], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("kind", [kind for kind in WITH_COEFFICIENTS if kind != "sem"])
def test_a_predictor_takes_other_coefficients_and_has_their_gradient(kind):
    data = world(120)
    fit, random = fit_of(kind, data), np.random.default_rng(1)
    predictor, batch = fit.predictor, fit.sample.collect("A test")
    assert_close(predictor.predict(batch, np.asarray(fit.coef)), fit.fitted)
    beta = np.asarray(fit.coef) + 0.2 * np.nan_to_num(fit.estimates.se, nan=0.1) * random.normal(
        size=len(fit.coef)
    )
    weights = random.normal(size=predictor.predict(batch).shape)

    def total(at):
        return np.sum(weights * predictor.predict(batch, at))

    differences = [(total(beta + step) - total(beta - step)) / 2e-6 for step in 1e-6 * np.eye(len(beta))]
    assert_close(predictor.pullback(batch, weights, beta), differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", ["logit", "gamma", "ordinal", "multinomial", "iv", "quantile", "nls"])
def test_at_another_fits_coefficients_it_gives_that_fits_predictions(kind):
    fit, other = fit_of(kind, world(120)), fit_of(kind, world(600))
    assert_close(
        fit.predictor.predict(fit.sample.collect("A test"), np.asarray(other.coef)), other.predict(world(120))
    )


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("sem", "smooth")])
def test_a_predictor_holds_no_rows(kind):
    data = world(120)
    few, many = (len(pickle.dumps(fit_of(kind, rows).predictor)) for rows in (data, pd.concat([data] * 20)))
    assert many < few + 2000


@pytest.mark.parametrize("kind", WITH_SANDWICH)
def test_the_sandwich_is_near_the_bootstrap(kind):
    grouped = kind in ("gls", "mixed")
    fit = fit_of(kind, world(600), **({"cluster": "g"} if grouped else {"vcov": "HC0"}))
    table, shown = fit.bootstrap(200), len(fit.reported())
    assert_close(
        np.asarray(fit.se)[:shown],
        table["std_error"][:shown],
        rtol=0.25 if kind in ("quantile", "nls") else 0.15,
    )
    assert_close(table.draws.to_pandas().std(), table["std_error"])


@pytest.mark.parametrize("kind", EXACT_SANDWICH)
def test_the_sandwich_is_the_infinitesimal_jackknife(kind):
    """The covariance is Σ d d', where d is the estimate's derivative in the frequency of one cluster."""
    data = world(120).assign(g=np.arange(120) % 12)
    change = {"formula": "y ~ x + z"} if kind == "lm" else {}  # knots would move with the frequencies
    fit = fit_of(kind, data).update(**change, vcov="HC0", cluster="g")

    def at(g, step):
        return np.asarray(fit.update(frequency=10_000 + step * (data.g == g), vcov="classical").coef)

    derivatives = np.array([(at(g, 1) - at(g, -1)) * 10_000 / 2 for g in range(12)])
    assert_close(fit.vcov, derivatives.T @ derivatives * 12 / 11, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ("y ~ x + z", "gaussian", None),
        ("amount ~ x + z", "gaussian", "log"),
        ("yes ~ x + z", "binomial", "probit"),
        ("cbind(wins, trials - wins) ~ x + z", "quasibinomial", None),
        ("count ~ x + offset(z)", "poisson", None),
        ("count ~ x + z", "quasipoisson", "sqrt"),
        ("count ~ x + z", "negative_binomial", None),
        ("amount ~ x + z", "gamma", "log"),
        ("amount ~ x + z", "inverse_gaussian", "log"),
    ],
)
def test_a_gam_without_smooths_is_the_glm(formula, family, link):
    data = world(120)
    gam, glm = (model(formula, data, family, link) for model in (ab.gam, ab.glm))
    kind = "confidence" if Member.PREDICTION_INTERVALS in glm.model.lacks else "prediction"
    for member in (
        lambda fit: fit.tidy(),
        lambda fit: fit.with_vcov("HC3").tidy(),
        lambda fit: fit.augment(),
        lambda fit: fit.anova(2),
        lambda fit: fit.interval(data[:5], kind),
        lambda fit: fit.check().main_table(),
    ):
        ours, theirs = (member(fit).to_pandas().drop(columns="advice", errors="ignore") for fit in (gam, glm))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-7)
    assert_close([gam.glance()["aic"], *gam.residuals_of()], [glm.glance()["aic"], *glm.residuals_of()])


@pytest.mark.parametrize("kind", KINDS)
def test_frequency_is_repetition(kind):
    data = world(120)
    fit, want = fit_of(kind, data, frequency="times"), fit_of(kind, data.loc[data.index.repeat(data.times)])
    assert_close(numbers(fit), numbers(want), rtol=1e-6, atol=1e-9)
    assert fit.glance()["nobs"] == data.times.sum() and "with zero frequency" in str(fit)
    if fit.predictor:
        assert_close(np.repeat(fit.fitted, data.times, axis=0), want.fitted, rtol=1e-6, atol=1e-9)
    if Member.BOOTSTRAP not in fit.model.lacks and kind in WITH_COEFFICIENTS:
        assert_close(
            fit.bootstrap(20).draws.to_pandas(), want.bootstrap(20).draws.to_pandas(), rtol=1e-4, atol=1e-6
        )
    if kind in WITH_SANDWICH:
        choices = [{"cluster": "g"}, *([] if kind in ("gls", "mixed") else [{"vcov": "HC1"}, {"lags": 2}])]
        for choice in choices + ([] if kind in ("gls", "mixed", "quantile") else [{"vcov": "HC3"}]):
            assert_close(fit.with_vcov(**choice).se, want.with_vcov(**choice).se, rtol=1e-6)
    found, wanted = fit.check(), want.check()
    assert all(len(set(finding.rows)) == len(finding.rows) for finding in found)
    for code in {"collinearity", "calibration", "overdispersion", "proportional_odds"} & {
        f.code for f in found
    }:
        assert_close(found[code].statistic, wanted[code].statistic, rtol=1e-5)
    assert fit.page().sections


@pytest.mark.parametrize("kind", ["logit", "negative binomial", "ordinal", "multinomial", "iv", "system"])
def test_high_frequencies_are_not_written_out(kind):
    data, huge = world(120), 10**9
    fit = fit_of(kind, data, frequency="times", vcov="HC0")
    vast = fit.update(frequency=data.times * huge)
    assert_close(
        [vast.coef, np.asarray(vast.se) * huge**0.5],
        [fit.coef, fit.se],
        rtol=2e-3 if kind == "system" else 1e-6,
    )
    assert vast.glance()["nobs"] == data.times.sum() * huge and len(vast.fitted) == len(data)
    assert str(vast) and list(vast.check())


@pytest.mark.parametrize(
    ("value", "message"),
    [(-1, "cannot be negative, but times is -1 in row 3"), (0.5, "whole numbers.* 0.5 in row 3")],
)
@pytest.mark.parametrize("kind", ["lm", "multinomial", "sem", "line"])
def test_a_frequency_is_a_count(kind, value, message):
    data = world(120).astype({"times": float})
    data.loc[2, "times"] = value
    with pytest.raises(ab.AblineError, match=message):
        fit_of(kind, data, frequency="times")


@pytest.mark.parametrize("kind", KINDS)
def test_update_is_the_same_call(kind):
    data = world(120)
    fit = fit_of(kind, data).without([3, 7])
    assert_close(numbers(fit.update()), numbers(fit), rtol=1e-5, atol=1e-8)
    other = data.assign(x=data.x * 0.9)
    want = fit_of(kind, other.drop(index=[3, 7]), frequency="times")
    assert_close(numbers(fit.update(data=other, frequency="times")), numbers(want), rtol=1e-5, atol=1e-8)
    with pytest.raises(ab.AblineError, match="leaves out 2 rows"):
        fit.update(data=data.sample(frac=1, random_state=0).reset_index(drop=True))
    with pytest.raises(ab.AblineError, match="no option 'frequencies'. Did you mean 'frequency'"):
        fit.update(frequencies="times")


@pytest.mark.parametrize(
    ("kind", "formula", "want"),
    [
        ("logit", ". ~ . - z + I(x^2)", "yes ~ x + I(x^2)"),
        ("logit", "~ (.)^2", "yes ~ x + z + x:z"),
        ("quantile", "abs(.) ~ . * w - 1", "abs(y) ~ 0 + x + z + w + x:w + z:w"),
        ("quasipoisson", ". ~ . + w", "count ~ x + w + offset(z)"),
        ("mixed", ". ~ . - (1 | g) - z + (x | g)", "y ~ x + (x | g)"),
        ("gam", ". ~ . - z + s(z)", "y ~ s(x, k = 5) + s(z)"),
        ("iv", ". ~ . + u | . + u", "y ~ w + u | x + z + u"),
        ("nls", ". ~ . - z", "y ~ (a + exp(b * x)) - z"),
        ("system", "b: . ~ . + z", "a: y ~ x + z; b: v ~ x + z"),
    ],
)
def test_a_dot_stands_for_what_was_there(kind, formula, want):
    assert fit_of(kind, world(120)).update(formula).formula == want


def test_update_keeps_the_covariance_and_arrays():
    data = world(120)
    fit = ab.lm("y ~ x", data, weights=data.amount, cluster=data.g)
    assert_close(fit.update(". ~ . + z").se, ab.lm("y ~ x + z", data, weights="amount", cluster="g").se)
    assert_close(fit.update(weights=None, cluster=None).se, ab.lm("y ~ x", data).se)
    with pytest.raises(ab.AblineError, match="weights and cluster came as an array"):
        fit.update(data=data[::-1])
