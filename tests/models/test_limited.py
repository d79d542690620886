from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import assert_close, dataset, reference

import abline as ab
from abline.likelihood.kernels import KERNELS
from abline.likelihood.limited import Censored, Hurdle, ZeroInflated
from abline.models.limited.charts import bars_of

R, NB = reference("limited"), "negative_binomial"
PAPERS = dataset("bioChemists").assign(w=1 + np.arange(1, 916) % 3, lab=np.arange(1, 916) % 40)
AFFAIRS = dataset("Affairs").assign(w=1 + np.arange(1, 602) % 3)


@cache
def world():
    random, n = np.random.default_rng(1), 300
    x, kept = random.normal(size=n), random.random(n) > 0.3
    columns = {"x": x, "g": np.array(list("abc"))[np.arange(n) % 3], "latent": 1 + x + random.normal(size=n)}
    columns |= {"count": random.poisson(np.exp(0.7 + 0.4 * x)) * kept, "few": random.binomial(4, 0.5, n)}
    columns |= {"skewed": random.zipf(2.1, n) * kept, "amount": random.gamma(2, np.exp(x)) * kept}
    return pd.DataFrame(columns | {"bent": random.poisson(np.exp(2 - x * x / 2)) * kept})


@pytest.mark.parametrize("family", ["poisson", "negbin"])
@pytest.mark.parametrize("verb", ["hurdle", "zero_inflated"])
def test_counts_as_pscl(verb, family):
    formula, zero = (
        "art ~ fem + kid5 + log1p(ment) + offset(log(phd))",
        "~ log1p(ment) + offset(kid5/4)",
    )
    fit = getattr(ab, verb)(formula, PAPERS, family.replace("negbin", NB), zero, weights="w")
    want, found = R[f"{verb} {family}"], fit.glance()
    rtol = 1e-2 if (verb, family) == ("zero_inflated", "negbin") else 1e-4  # where pscl stops short
    assert_close([fit.coef, fit.se], [want["coef"], want["se"]], rtol=rtol)
    assert_close([found["loglik"], found["aic"]], [want["loglik"], want["aic"]], rtol=1e-7)
    assert found["loglik"] >= want["loglik"] - 1e-9
    got = [fit.predict(PAPERS[:6]), fit.components(PAPERS[:6])["p_zero"]]
    assert_close(got, [want["fitted"], want["p_zero"]], rtol=rtol)
    assert_close(found.get("theta", 0), want["theta"] or 0, rtol=rtol)


def test_sandwiches_tests_and_the_rootogram_as_pscl():
    fit, want = ab.zero_inflated("art ~ fem + kid5", PAPERS, zero="~ kid5"), R["sandwich"]
    got = [fit.with_vcov("HC0").se, fit.with_vcov("HC0", cluster="lab").se]
    assert_close(got, [want["hc0"], want["cluster"]], rtol=1e-4)
    got = [fit.anova(2)["statistic"][-1], ab.anova(fit.update(zero="~ 1"), fit)["statistic"][1]]
    assert_close(got, [want["ratio"]] * 2, rtol=1e-5)
    assert_close(bars_of(fit).expected[:5], want["frequencies"], rtol=1e-5)
    assert_close(bars_of(fit).observed[:5], np.bincount(PAPERS.art)[:5])
    with pytest.raises(ab.AblineError, match="zero part"):
        ab.anova(fit, fit.update(zero="~ ment + mar"))


def test_amounts_as_glmmtmb():
    fit, want = ab.hurdle("affairs ~ rating + gender", AFFAIRS, "gamma", "~ rating"), R["gamma"]
    assert_close([fit.coef, fit.se], [want["coef"], want["se"]], rtol=1e-3)
    got = [fit.glance()["loglik"], fit.glance()["shape"], *fit.fitted[:6]]
    assert_close(got, [want["loglik"], want["shape"], *want["fitted"]], rtol=1e-4)


def test_two_limits_as_tobit():
    fit = ab.censored("affairs ~ age + rating + offset(yearsmarried/2)", AFFAIRS, 0, 12, weights="w")
    want, names = R["censored"], ("loglik", "sigma", "sigma_se")
    assert_close([fit.coef, fit.se], [want["coef"], want["se"]], rtol=1e-6)
    assert_close([fit.glance()[name] for name in names], [want[name] for name in names], rtol=1e-6)
    bars = bars_of(fit.update(weights=None))
    assert_close([*bars.observed[[0, -1]], bars.expected.sum()], [451, 38, 601])


def test_effects_allow_for_the_error_in_sigma():
    fit, (mean, se) = ab.censored("affairs ~ rating", AFFAIRS, left=0), R["effects"]["mean"]
    slope = fit.slopes(at={"rating": 2})
    assert_close([slope["estimate"], slope["std_error"]], R["effects"]["slope"], rtol=1e-5)
    want = mean * np.exp(stats.norm.ppf([0.5, 0.025, 0.975]) * se / mean)
    assert_close(fit.interval({"rating": [2]}).to_pandas(), want, rtol=1e-5)


LOSSES = [kind(KERNELS[name]) for kind in (Hurdle, ZeroInflated) for name in ("poisson", NB)]


@pytest.mark.parametrize(
    "loss", [*LOSSES, Hurdle(KERNELS["gamma"]), Censored(0.0, 3.0)], ids=lambda loss: type(loss).__name__
)
def test_a_loss_has_the_derivatives_of_its_deviance_and_its_mean(loss):
    y, m, h = np.arange(12.0) % 4, len(loss.parts), 1e-5
    eta = np.random.default_rng(0).normal(size=(m, 12))
    if loss.ancillary:
        eta[-1] = 0.4
    (scores, hessian), slopes = loss.scoring(y, eta), loss.mean(eta)[1]
    for k, step in enumerate(h * np.eye(m)[:, :, None]):
        for function, want in (
            (lambda at: -loss.deviance(y, at) / 2, scores[k]),
            (lambda at: -loss.scoring(y, at)[0], hessian[k]),
            (lambda at: loss.mean(at)[0], slopes[k]),
        ):
            assert_close((function(eta + step) - function(eta - step)) / (2 * h), want, rtol=1e-6, atol=1e-8)


def test_a_prediction_interval_has_the_quantiles_of_a_new_row():
    new, many = {"x": [2.0]}, np.full(300, 10**6)
    fit = ab.hurdle("amount ~ x", world(), "gamma", frequency=many)
    parts, shape = fit.components(new), fit.glance()["shape"]
    upper = stats.gamma.isf(0.025 / (1 - parts["p_zero"]), shape, scale=parts["mean_if_positive"] / shape)
    assert_close(fit.interval(new, "prediction").to_pandas()[["lower", "upper"]], [0, *upper], rtol=1e-6)
    fit = ab.censored("pmin(latent, 4) ~ x", world(), right=4, frequency=many)
    lower = stats.norm.ppf(0.025, fit.components(new)["latent_mean"], fit.glance()["sigma"])
    assert_close(fit.interval(new, "prediction").to_pandas()[["lower", "upper"]], [*lower, 4], rtol=1e-6)


def test_with_nothing_censored_it_is_lm():
    with pytest.warns(ab.AblineWarning, match="nothing is censored"):
        fit = ab.censored("latent ~ x", world(), left=-100)
    want = ab.lm("latent ~ x", world())
    assert_close([*fit.coef.values(), fit.glance()["bic"]], [*want.coef.values(), want.glance()["bic"]])


def test_without_excess_zeros_it_is_glm():
    with pytest.warns(ab.AblineWarning, match="no excess of zeros"):
        fit = ab.zero_inflated("few ~ x", world(), zero="~ 1")
    want = ab.glm("few ~ x", world(), "poisson")
    assert_close([fit.coef, fit.se], [[*want.coef.values(), -np.inf], [*want.se.values(), np.nan]], rtol=1e-6)
    assert_close(fit.glance()["loglik"], want.glance()["loglik"])
    assert fit.check()["boundary"].call.startswith("ab.glm")


def test_theta_at_infinity_is_the_poisson():
    with pytest.warns(ab.AblineWarning, match="θ is infinite"):
        fit = ab.hurdle("few ~ x", world(), NB)
    want = ab.hurdle("few ~ x", world())
    assert_close([fit.coef, fit.se], [want.coef, want.se], rtol=1e-6)
    assert fit.glance()["theta"] == np.inf


def test_theta_at_zero_is_the_logarithmic_series():
    with pytest.warns(ab.AblineWarning, match="θ is zero"):
        fit = ab.hurdle("skewed ~ 1", world(), NB)
    assert fit.coef[0] == -np.inf and fit.glance()["theta"] == 0
    assert_close(fit.fitted[0], world().skewed.mean(), rtol=1e-6)


@pytest.mark.parametrize(
    ("verb", "response", "options"),
    [
        ("hurdle", "count", {}),
        ("zero_inflated", "count", {}),
        ("zero_inflated", "skewed", {"family": NB}),
        ("censored", "pmax(latent, 0)", {"left": 0}),
    ],
)
def test_a_level_that_is_always_zero(verb, response, options):
    data, model = world(), getattr(ab, verb)
    with pytest.warns(ab.AblineWarning) as caught:
        fit = model(f"{response} * (g != 'b') ~ x + g", data, **options)
        rest = model(f"{response} ~ x + g", data[data.g != "b"], **options) if response != "skewed" else None
    assert "separation" in str([str(own.message) for own in caught]) and fit.glance()["converged"]
    assert_close(fit.predict(data[data.g == "b"]), np.zeros(100), atol=1e-6)
    if rest:
        kept = list(rest.coef.keys())
        assert_close(
            [[fit.coef[k] for k in kept], [fit.se[k] for k in kept]], [rest.coef, rest.se], rtol=1e-5
        )


def test_units_do_not_matter():
    fit = ab.censored("pmax(latent, 0) ~ x", world(), left=0)
    for unit in (1e-9, 1e9):
        other = ab.censored(f"pmax(latent, 0) * {unit} ~ I(x + 1e6)", world(), left=0)
        assert_close([other.coef[1] / unit, other.se[1] / unit], [fit.coef[1], fit.se[1]], rtol=1e-7)
    vast, limit = ab.hurdle("round(amount * 1e9) ~ x", world(), NB), ab.hurdle("amount ~ x", world(), "gamma")
    assert_close([vast.coef[1], vast.glance()["theta"]], [limit.coef[1], limit.glance()["shape"]], rtol=1e-6)


def test_a_fit_that_stops_early_says_so():
    with pytest.warns(ab.AblineWarning, match="did not converge"):
        assert np.isnan(ab.hurdle("count ~ x", world(), max_iterations=1).vcov).all()


@pytest.mark.parametrize(
    ("verb", "formula", "options", "codes"),
    [
        ("zero_inflated", "count ~ x", {}, set()),
        ("censored", "pmax(latent, 0) ~ x", {"left": 0}, set()),
        ("hurdle", "round(3 * amount) ~ x", {}, {"overdispersion"}),
        ("zero_inflated", "bent ~ x", {"zero": "~ 1"}, {"nonlinearity"}),
        ("censored", "amount ~ x", {"left": 0}, {"non_normality"}),
    ],
)
def test_checks(verb, formula, options, codes):
    found = {concern.code for concern in getattr(ab, verb)(formula, world(), **options).check().concerns}
    assert found >= codes and bool(found) == bool(codes)


@pytest.mark.parametrize(
    ("verb", "formula", "options", "message"),
    [
        ("hurdle", "count + 1 ~ x", {}, "has no zeros"),
        ("hurdle", "0 * count ~ x", {}, "zero in every usable row"),
        ("hurdle", "count > 0 ~ x", {}, "only 0 or 1"),
        ("hurdle", "latent ~ x", {"family": "gamma"}, "zero or more, but latent is -.* in row"),
        ("hurdle", "9.99 * (count > 0) ~ x", {"family": "gamma"}, "exactly"),
        ("hurdle", "count ~ x | g", {}, "zero='~ g'"),
        ("hurdle", "count ~ x", {"zero": "count ~ x"}, "no left side"),
        ("zero_inflated", "amount ~ x", {}, "whole numbers.*family='gamma'"),
        ("zero_inflated", "count ~ x", {"family": "gamma"}, "use hurdle"),
        ("censored", "latent ~ x", {}, "Give a limit"),
        ("censored", "latent ~ x", {"left": 0}, r"below the left limit of 0, in row.*pmax\(latent, 0\)"),
        ("censored", "latent ~ x", {"left": 1, "right": 1}, "left must be below right"),
        ("censored", "count > 0 ~ x", {"left": 0, "right": 1}, "at a limit in every"),
        ("censored", "pmax(x, 0) ~ x", {"left": 0}, "σ is zero"),
    ],
)
def test_bad_input(verb, formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        getattr(ab, verb)(formula, world(), **options)


def test_the_higher_of_two_peaks_of_zero_inflation_is_found():
    random = np.random.default_rng(4)
    x = random.exponential(size=400)
    y = random.negative_binomial(0.3, 1 / 3, 400) * (random.random(400) > special.expit(2 - 15 * x))

    def loss(at):
        excess, theta = special.expit(at[2] + at[3] * x), np.exp(at[4])
        counts = stats.nbinom.pmf(y, theta, theta / (theta + np.exp(at[0] + at[1] * x)))
        return -np.log(excess * (y == 0) + (1 - excess) * counts).sum()

    want = optimize.minimize(loss, [np.log(0.6), 0, 2, -15, np.log(0.3)])
    assert_close(ab.zero_inflated("y ~ x", {"y": y, "x": x}, NB).glance()["loglik"], -want.fun, rtol=1e-6)
