import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import assert_close, data_path, dataset, run

import abline as ab
from abline.likelihood import solve


def sample(rows=400, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows)).round(3)
    eta = 0.6 * x - 0.4 * z
    columns = {"x": x, "z": z, "g": random.integers(10, size=rows), "b": eta + random.logistic(size=rows) > 0}
    columns |= {"n": random.poisson(np.exp(1 + eta)), "size": np.exp(eta) * random.gamma(3, 1 / 3, rows)}
    return pd.DataFrame(columns | {"many": random.poisson(3 * columns["size"])})


def test_every_form_of_a_binary_response_agrees():
    data = sample().assign(word=lambda d: np.where(d.b, "yes", "no"), k=lambda d: d.b * 1)
    want = ab.glm("b ~ x", data)
    for response in ("word", "k", "cbind(k, 1 - k)", "factor(k)", "I(word == 'yes')"):
        assert_close(ab.glm(f"{response} ~ x", data).glance()["aic"], want.glance()["aic"])
        assert_close(ab.glm(f"{response} ~ x", data).coef, want.coef)


def test_rows_of_no_trials_or_no_weight_are_deleted():
    data = dataset("esoph")
    data.loc[:4, ["ncases", "ncontrols"]] = 0
    formula = "cbind(ncases, ncontrols) ~ alcgp"
    fit = ab.glm(formula, data, "quasibinomial", weights=np.arange(88) < 80)
    assert fit.glance() == pytest.approx(ab.glm(formula, data[5:80], "quasibinomial").glance(), nan_ok=True)
    assert "13 with zero weight" in str(fit)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("n ~ x", {}, r"between 0 and 1, but n is \d+ in row"),
        ("x ~ z", {"family": "poisson"}, "zero or more, but x is -0.132 in row 2"),
        ("n ~ x", {"family": "gamma"}, "positive, but n is 0"),
        ("factor(g) ~ x", {}, "10 levels"),
        ("factor(g) ~ x", {"family": "poisson"}, "needs numbers"),
        ("cbind(n, x) ~ z", {}, "Neither can be negative"),
        ("cbind(n, g) ~ z", {"family": "poisson"}, "2 columns"),
        ("b ~ x", {"family": "logistic"}, "family must be"),
        ("b ~ x", {"link": "sqrt"}, "For the binomial family, link must be"),
        ("n ~ x", {"family": "poisson", "theta": 2}, "theta belongs"),
        ("n ~ 0 + x", {"family": "poisson", "link": "identity"}, "No coefficients were found"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.glm(formula, sample(), **options)


@pytest.mark.parametrize(
    ("response", "family"), [("b", "binomial"), ("many", "negative_binomial"), ("size", "gamma")]
)
def test_offsets_units_aliases_and_chunks_cost_nothing(response, family, chunk_rows):
    data, link = sample(), "probit" if family == "binomial" else "log"
    want = ab.glm(f"{response} ~ x + z + factor(g)", data, family, link)
    chunk_rows(150)
    moved = data.assign(x=(data.x * 1000).round() + 1e12, z=data.z * 1e-30)
    with pytest.warns(ab.AblineWarning, match="Aliased"):
        fit = ab.glm(f"{response} ~ x + z + factor(g) + I(2 * z)", moved, family, link)
    assert_close(fit.tidy()["statistic"][1:], [*want.tidy()["statistic"][1:], np.nan], rtol=1e-6)
    assert_close(fit.interval(moved)["lower"], want.interval(data)["lower"], rtol=1e-6)
    assert_close(fit.anova()["deviance"][:3], want.anova()["deviance"][:3])


def test_a_quartic_in_the_year():
    data = sample().assign(year=lambda d: 2000 + d.g * 1.1)
    fit = ab.glm("n ~ year + I(year^2) + I(year^3) + I(year^4)", data, "poisson")
    want = ab.glm("n ~ poly(year, 4)", data, "poisson")
    assert_close(
        [*fit.fitted, fit.tidy()["p_value"][-1]], [*want.fitted, want.tidy()["p_value"][-1]], rtol=1e-7
    )


@pytest.mark.parametrize(("formula", "family"), [("b ~ x + z", "binomial"), ("n ~ x + factor(g)", "poisson")])
def test_a_start_from_a_pilot_changes_nothing(formula, family, monkeypatch):
    data = sample(15_000)
    want = ab.glm(formula, data, family)
    monkeypatch.setattr(solve, "PILOT_FROM", 1000)
    fit = ab.glm(formula, data, family)
    assert fit.glance()["iterations"] < want.glance()["iterations"]
    assert_close([fit.coef, fit.se], [want.coef, want.se], rtol=1e-7)


def test_a_fit_that_does_not_converge_says_so():
    with pytest.warns(ab.AblineWarning, match="did not converge in 1 iteration"):
        fit = ab.glm("b ~ x", sample(), max_iterations=1)
    assert not fit.glance()["converged"]
    assert np.isnan(np.asarray(fit.se)).all()
    assert fit.check().concerns[0].code == "convergence"
    with pytest.raises(ab.AblineError, match="did not converge"):
        fit.anova()
    with pytest.warns(ab.AblineWarning, match="did not converge"):
        ab.glm("y ~ g", {"y": [1, 2, 3, -1, -2, 0], "g": list("aaabbb")}, "gaussian", "log")


def test_an_optimum_on_the_edge_is_found():
    x, y = np.arange(8.0), np.array([0, 0, 0, 1, 0, 3, 5, 9])
    with pytest.warns(ab.AblineWarning, match="1 row on the edge"):
        fit = ab.glm("y ~ x", {"x": x, "y": y}, "poisson", "identity")
    assert_close(fit.coef, [0, y.sum() / x.sum()], atol=1e-8)
    assert np.isnan(np.asarray(fit.se)).all()


def test_halving_reaches_the_optimum_where_scoring_leaves_the_range():
    data = dataset("quine").assign(first=lambda d: d.Eth == "A", boy=lambda d: d.Sex == "M")
    fit = ab.glm("Days ~ first + boy", data, "negative_binomial", "identity")

    def loss(p):
        mean = p[0] + p[1] * data["first"] + p[2] * data.boy
        return -stats.nbinom.logpmf(data.Days, p[3], p[3] / (p[3] + mean)).sum()

    found = [*np.asarray(fit.coef), fit.glance()["theta"]]
    assert_close(loss(found), -fit.glance()["loglik"])
    assert_close(optimize.approx_fprime(found, loss, 1e-6), np.zeros(4), atol=1e-3)


def test_counts_without_excess_spread_have_infinite_theta():
    data = {"y": [3, 4, 3, 4, 6, 7, 6, 7], "x": [0, 0, 0, 0, 1, 1, 1, 1]}
    fit = ab.glm("y ~ x", data, "negative_binomial")
    assert fit.glance()["theta"] == np.inf
    assert_close(fit.se, ab.glm("y ~ x", data, "poisson").se)


def test_exact_fits_and_fractional_counts_warn():
    with pytest.warns(ab.AblineWarning, match="exactly"):
        assert ab.glm("y ~ x", {"x": [1, 2, 3, 4], "y": np.exp([1, 2, 3, 4])}, "gamma", "log").se["x"] == 0
    with pytest.warns(ab.AblineWarning, match="not whole numbers"):
        assert np.isnan(ab.glm("size ~ x", sample(), "poisson").glance()["aic"])
    assert not ab.glm("size ~ x", sample(), "poisson", vcov="HC0").warnings


def test_dfbetas_have_the_sign_of_a_refit_under_a_falling_link():
    fit = ab.glm("Volume ~ Girth", dataset("trees"), "gamma")
    assert np.sign(fit.dfbetas()["Girth"][30]) == np.sign(fit.coef["Girth"] - fit.without([30]).coef["Girth"])


def test_ratios():
    fit = ab.glm("n ~ x + z", sample(), "poisson")
    assert_close(fit.ratios(0.9)["conf_low"], np.exp(fit.tidy(0.9)["conf_low"][1:]))
    with pytest.raises(ab.AblineError, match="no ratios"):
        ab.glm("b ~ x", sample(), link="probit").ratios()


@pytest.mark.parametrize(
    ("response", "family"), [("n", "poisson"), ("many", "negative_binomial"), ("size", "gamma")]
)
def test_quantile_residuals_are_normal_and_prediction_intervals_cover(response, family):
    fit, new = ab.glm(f"{response} ~ x + z", sample(1000), family, "log"), sample(300, seed=1)
    assert stats.kstest(fit.residuals_of("quantile"), "norm").pvalue > 0.05
    found = fit.interval(new, "prediction", level=0.8)
    inside = (found["lower"] <= new[response]) & (new[response] <= found["upper"])
    strictly = (found["lower"] < new[response]) & (new[response] < found["upper"])
    assert strictly.mean() - 0.05 < 0.8 < inside.mean() + 0.05


def test_fits_of_other_families_are_not_nested():
    with pytest.raises(ab.AblineError, match="different families or links"):
        ab.anova(ab.glm("b ~ x", sample()), ab.glm("b ~ x + z", sample(), link="probit"))


def test_sound_models_raise_no_concern():
    for response, family, link in [("b", "binomial", None), ("n", "poisson", None), ("size", "gamma", "log")]:
        assert not ab.glm(f"{response} ~ x + z", sample(), family, link).check().concerns


@pytest.mark.parametrize("code", ["overdispersion", "nonlinearity", "outlier", "link"])
def test_each_fault_is_named_first_and_its_call_mends_it(code):
    data, family = sample(3000 if code == "link" else 400).drop(columns="size"), "poisson"
    random = np.random.default_rng(5)
    if code == "link":
        data["y"], family = random.random(3000) < -np.expm1(-np.exp(2 * data.x - 2 * data.z)), "binomial"
    else:
        curved = random.poisson(np.exp(2 + 0.5 * data.x - 0.4 * data.x**2))
        data["y"] = {
            "overdispersion": data.many,
            "nonlinearity": curved,
            "outlier": data.n + 90 * (data.index == 3),
        }[code]
    fit = ab.glm("y ~ x + z", data, family)
    concerns = fit.check().concerns
    assert [concern.code for concern in concerns] == [code]
    assert not eval(concerns[0].call, {"ab": ab, "fit": fit, "data": data}).check().concerns  # noqa: S307


def test_bootstrap_pickle_and_command():
    fit = ab.glm("b ~ x", sample(200))
    assert_close(fit.bootstrap(40)["std_error"], fit.se, rtol=0.35)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    result = run("glm", "breaks ~ wool", data_path("warpbreaks"), "--family", "poisson", "--format", "json")
    assert any("negative_binomial" in note for note in json.loads(result.stdout)["notes"])
