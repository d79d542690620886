"""What a generalised mixed model says when the data or the call are awkward."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, data_path, dataset, run

import abline as ab

BACTERIA, TICKS = dataset("bacteria"), dataset("grouseticks")
EVEN = pd.DataFrame({"y": [2, 3, 4, 3] * 10, "x": [0, 1, 2, 3] * 10, "g": np.repeat(np.arange(10), 4)})


def counts(mean, seed=0):
    random = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(30), 8), random.normal(size=240)
    return pd.DataFrame(
        {"g": g, "x": x, "y": random.poisson(np.exp(mean(x) + random.normal(size=30)[g] / 2))}
    )


def test_on_the_boundary_it_is_the_glm():
    with pytest.warns(ab.AblineWarning, match="variance of .* is zero"):
        fit = ab.mixed("y ~ x + (1 | g)", EVEN, family="negative_binomial")
    plain, found = ab.glm("y ~ x", EVEN, family="poisson"), fit.glance()
    assert_close([fit.coef, fit.se], [plain.coef, plain.se], rtol=1e-4)
    assert_close([found["loglik"], found["aic"] - 4], [plain.glance()["loglik"], plain.glance()["aic"]])
    assert found["theta"] == np.inf
    assert fit.check()["singular"].call == 'ab.glm("y ~ x", data, family="negative_binomial")'
    table = fit.variance_intervals()
    assert (table["conf_low"][0], table["conf_high"][1]) == (0, np.inf)
    assert 0 < table["conf_high"][0] < 1 < table["conf_low"][1] < np.inf


def test_separated_rows_leave_the_fit_to_the_rest():
    data = BACTERIA.assign(sure=(BACTERIA.y == "y") & (BACTERIA.index % 9 == 0))
    with pytest.warns(ab.AblineWarning, match="separation: sure predicts"):
        fit = ab.mixed("y ~ week + sure + (1 | ID)", data, family="binomial")
    rest = ab.mixed("y ~ week + (1 | ID)", data[~data.sure], family="binomial")
    assert_close(fit.coef, [*np.asarray(rest.coef), np.inf], rtol=1e-3)
    assert_close(fit.se, [*np.asarray(rest.se), np.nan], rtol=1e-3)
    assert (fit.fitted[data.sure] == 1).all()
    assert fit.check().concerns[0].code == "separation"
    gain = fit.loglik - fit.update(". ~ . - sure").loglik
    assert_close(fit.anova()["statistic"][1], 2 * gain, atol=1e-2)


def test_separation_within_groups_is_named():
    g, x = np.repeat(np.arange(12), 6), np.tile(np.arange(6), 12)
    with pytest.warns(ab.AblineWarning, match="did not converge.*separation within groups"):
        fit = ab.mixed("y ~ x + (1 | g)", {"y": x > g % 5, "x": x, "g": g}, family="binomial")
    assert np.isnan(fit.tidy()["std_error"]).all()
    assert fit.check().concerns[0].code == "convergence"


def test_aliased_columns_are_nan():
    with pytest.warns(ab.AblineWarning, match="Aliased"):
        fit = ab.mixed("y ~ week + I(2 * week) + (1 | ID)", BACTERIA, family="binomial")
    plain = ab.mixed("y ~ week + (1 | ID)", BACTERIA, family="binomial")
    assert_close(fit.se, [*np.asarray(plain.se), np.nan], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | g)", {"family": "binomial"}, "between 0 and 1"),
        ("y / 7 ~ x + (1 | g)", {"family": "binomial"}, "whole numbers of successes"),
        ("y / 7 ~ x + (1 | g)", {"family": "poisson"}, "not whole numbers"),
        ("y - 2 ~ x + (1 | g)", {"family": "gamma"}, "positive"),
        ("I(g > 4) ~ x + (1 | g)", {"family": "binomial"}, "never varies within a level of g"),
        ("I(x > 1) ~ x + (1 | g)", {"family": "binomial"}, "complete separation"),
        ("I(y > 2) ~ 1 + (1 | g:x)", {"family": "binomial"}, "a level for each"),
        ("y ~ factor(g) + (1 | g)", {"family": "poisson"}, "already fit each level"),
        ("y ~ (x | g)", {"family": "poisson", "quadrature": 5}, "single scalar effect"),
        ("y ~ (1 | g)", {"family": "poisson", "quadrature": 0}, "quadrature"),
        ("y ~ (1 | g)", {"family": "poisson", "variance": "x"}, "for a gaussian"),
        ("y ~ (1 | g)", {"family": "quasipoisson"}, "negative_binomial"),
        ("y ~ (1 | g)", {"family": "binomial", "link": "cauchit"}, "several modes"),
        ("y ~ (1 | g)", {"link": "log"}, "identity link"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.mixed(formula, EVEN, **options)


def test_comparisons_use_one_approximation_and_nested_families():
    one = ab.mixed("TICKS ~ factor(YEAR) + (1 | BROOD)", TICKS, family="poisson")
    two, wider = one.update(". ~ . + (1 | LOCATION)"), one.update(family="negative_binomial")
    gain = 2 * (two.loglik - one.update(quadrature=1).loglik)
    assert_close(ab.anova(one, two)["statistic"][1], gain, rtol=1e-6)
    assert_close(two.random_tests()["statistic"][1], gain, rtol=1e-6)
    assert_close(ab.anova(one, wider)["statistic"][1], 2 * (wider.loglik - one.loglik))
    assert_close(
        one.random_tests()["loglik"], ab.glm("TICKS ~ factor(YEAR)", TICKS, "poisson").glance()["loglik"]
    )
    with pytest.raises(ab.AblineError, match="different families"):
        ab.anova(one.update(family="gaussian"), two)
    assert 'family="negative_binomial"' in one.check()["overdispersion"].call


def test_checks_find_a_curve_and_a_wild_count_and_nothing_else():
    def concerns(data):
        return ab.mixed("y ~ x + (1 | g)", data, family="poisson").check().concerns

    sound = counts(lambda x: 1 + x / 2)
    assert not concerns(sound)
    assert "I(x^2)" in concerns(counts(lambda x: 2 - x * x / 3))[0].call
    sound.loc[7, "y"] += 30
    assert [list(own.rows) for own in concerns(sound) if own.code == "outlier"] == [[7]]


def test_prediction_intervals_of_new_groups_are_wider():
    data = counts(lambda x: 2 + x / 2)
    fit = ab.mixed("y ~ x + (1 | g)", data, family="poisson")
    own, new = (fit.interval(data, "prediction", 0.9, population=wide) for wide in (False, True))
    for table in (own, new):
        assert 0.88 < ((table["lower"] <= data.y) & (data.y <= table["upper"])).mean() < 0.98
    assert np.mean(new["upper"] - new["lower"]) > 1.4 * np.mean(own["upper"] - own["lower"])


def test_verb():
    result = run("mixed", "y ~ week + (1 | ID)", data_path("bacteria"), "--family", "binomial")
    assert "Odds ratios" in result.stdout
