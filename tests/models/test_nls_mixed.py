import io
import pickle
from functools import cache

import numpy as np
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.models.nls.laplace import Grouped

R = reference("nls_mixed")
GROWTH, DOSE = "circumference ~ SSlogis(age, Asym, xmid, scal)", "conc ~ SSfol(Dose, Time, lKe, lKa, lCl)"


@cache
def orange():
    return ab.nls(GROWTH, dataset("Orange"), random="Asym | Tree")


@cache
def theoph():
    return ab.nls(DOSE, dataset("Theoph"), random="lKa + lCl || Subject")


def test_one_random_parameter_as_nlmer():
    fit, want = orange(), R["orange"]
    got = [*fit.coef.values(), *fit.se.values(), fit.glance()["loglik"], *fit.variance_components()["sd"]]
    assert_close(got, [*want["coef"], *want["se"], want["loglik"], *want["sd"]], rtol=1e-4)
    assert_close(fit.random_effects("Tree")["Asym"], want["effects"], rtol=1e-4)


def test_two_are_near_nlme_and_no_worse():
    fit, want = theoph(), R["theoph"]
    assert 0 < fit.glance()["loglik"] - want["loglik"] < 0.1
    assert np.abs((np.asarray(fit.coef) - want["coef"]) / want["se"]).max() < 0.25
    assert_close([*fit.se.values(), *fit.variance_components()["sd"]], [*want["se"], *want["sd"]], rtol=0.03)


def test_a_line_is_the_linear_mixed_model():
    data = dataset("sleepstudy").assign(w=lambda own: 1 + own.Days % 3)
    fit = ab.nls("Reaction ~ a + b*Days", data, {"a": 1, "b": 1}, random="a + b | Subject", weights="w")
    want = ab.mixed("Reaction ~ Days + (Days | Subject)", data, reml=False, weights="w")
    new = {"Days": [2, 7], "Subject": [308, 1]}
    for member in (
        lambda own: [*own.coef.values(), *own.se.values(), own.glance()["bic"]],
        lambda own: [own.variance_components()[name] for name in ("sd", "corr")],
        lambda own: own.fitted,
        lambda own: own.augment().to_pandas()[["leverage", "cooks_d"]],
        lambda own: own.with_vcov("HC0", cluster="Subject").se,
        lambda own: own.with_vcov(cluster="Subject").tidy().to_pandas()[["std_error", "df"]],
        lambda own: own.interval(new, "prediction", weights=1).to_pandas(),
        lambda own: own.variance_intervals().to_pandas()[["estimate", "conf_low", "conf_high"]],
    ):
        assert_close(member(fit), member(want), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("groups", [5, 18])
def test_intervals_of_balanced_lines_are_those_of_the_groups_own_slopes(groups):
    data = dataset("sleepstudy").head(10 * groups)
    fit = ab.nls("Reaction ~ a + b*Days", data, {"a": 1, "b": 1}, random="a + b | Subject")
    slopes = [np.polyfit(own.Days, own.Reaction, 1)[0] for _, own in data.groupby("Subject")]
    got, want = fit.tidy(), ab.lm("b ~ 1", {"b": slopes}).tidy()
    assert_close(*(own["conf_high"][-1] - own["conf_low"][-1] for own in (got, want)), rtol=2e-3)


def test_variance_intervals_of_uncorrelated_effects():
    data = dataset("sleepstudy")
    got = ab.nls(
        "Reaction ~ a + b*Days", data, {"a": 1, "b": 1}, random="a + b || Subject"
    ).variance_intervals()
    want = ab.mixed("Reaction ~ Days + (Days || Subject)", data, reml=False).variance_intervals()
    assert list(got["term"]) == ["sd of a", "sd of b", "sd"]
    assert_close(*([own["conf_low"], own["conf_high"]] for own in (got, want)), rtol=1e-3)


def test_the_gradient_is_that_of_the_deviance():
    fit, h = theoph(), 1e-4
    batch = fit.sample.collect("A test")
    problem = Grouped(fit.search.curve, batch, fit.effects.groups.numbers(batch), [1, 2], np.full(2, 0.1))
    at = np.array([-2.4, 0.3, -3.1, 0.8, 0.1, 0.05, 0.3])

    def modes(place):
        return problem.at(place[:3], place[3:].reshape(2, 2))

    differences = [
        (modes(at + step).deviance - modes(at - step).deviance) / (2 * h) for step in h * np.eye(7)
    ]
    assert_close(np.append(*modes(at).gradient), differences, rtol=1e-3, atol=1e-3)


def test_the_population_is_the_mean_of_the_groups_curves():
    fit, new = theoph(), {"Dose": [4.0], "Time": [1.0]}
    sds, random = fit.variance_components()["sd"], np.random.default_rng(0)

    def curve(out, into, clearance):
        return 4 * out * into / clearance * (np.exp(-out) - np.exp(-into)) / (into - out)

    draws = np.asarray(fit.coef) + random.normal(size=(400_000, 3)) * [0, *sds[:2]]
    assert_close(fit.predict(new, population=True), curve(*np.exp(draws.T)).mean(), rtol=2e-3)
    assert_close(fit.predict(new | {"Subject": [99]}), fit.predict(new, population=True))
    assert_close(fit.typical(new), curve(*np.exp(np.asarray(fit.coef))))


def test_rows_in_any_order_and_frequencies():
    data = dataset("Orange").sample(frac=1, random_state=0).assign(times=np.arange(35) % 3)
    fit = orange().update(data=data, frequency="times")
    want = orange().update(data=data.loc[data.index.repeat(data.times)].sort_index())
    assert_close([fit.coef, fit.se], [want.coef, want.se], rtol=1e-5)


def test_fits_are_compared_by_likelihood():
    pooled, one = (theoph().update(random=random) for random in (None, "lKa | Subject"))
    table, logliks = (
        ab.anova(pooled, one, theoph()),
        [own.glance()["loglik"] for own in (pooled, one, theoph())],
    )
    assert_close([table["statistic"][1:], table["df"][1:]], [2 * np.diff(logliks), [1, 1]])
    with pytest.raises(ab.AblineError, match="not nested"):
        ab.anova(theoph().update(random="lKe | Subject"), theoph())


def test_groups_that_do_not_differ_give_the_pooled_fit():
    one = dataset("Orange").query("Tree == 1")
    data = one.loc[one.index.repeat(4)].assign(Tree=np.arange(28) % 4)
    with pytest.warns(ab.AblineWarning, match="variance of Asym between the levels of Tree is zero"):
        fit = orange().update(data=data)
    assert_close(fit.coef, ab.nls(GROWTH, data).coef, rtol=1e-5)
    assert fit.check()["singular"].call == "fit.update(random=None)"


def test_it_is_a_full_citizen():
    fit = orange()
    assert pickle.loads(pickle.dumps(fit)).to_json() == fit.to_json() and fit.page().sections
    assert_close(fit.bootstrap(20)["std_error"][0], fit.se["Asym"], rtol=0.5)
    assert fit.slopes()["estimate"][0] > 0
    for kind in ("curves", "caterpillar"):
        fit.plot(kind).savefig(io.BytesIO(), dpi=10)
    assert "192.1" in run("nls", GROWTH, data_path("Orange"), "--random", "Asym | Tree").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"random": "Asim | Tree"}, "no parameter of the curve. Did you mean 'Asym'"),
        ({"random": "1 | Tree"}, "Name the parameters"),
        ({"random": "Asym"}, "one grouping"),
        ({"random": "Asym | Tree/age"}, "one level of groups"),
        ({"random": "Asym | Tre"}, "Did you mean 'Tree'"),
        ({"random": "Asym | Tree:age"}, "need more rows"),
        ({"lower": {"Asym": 0}}, "no bounds"),
        ({"vcov": "HC1"}, "rows are correlated"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ab.AblineError, match=message):
        orange().update(**options)
