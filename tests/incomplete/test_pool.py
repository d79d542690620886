import pickle
from functools import cache

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab

R = reference("missing")
LARGE = "mpg ~ wt + hp + factor(cyl)"


@cache
def tables():
    cars, row = dataset("mtcars"), np.arange(1, 33)
    return [
        cars.assign(wt=cars["wt"] + 0.2 * np.sin(row * (k + 1)), hp=cars["hp"] + 9 * np.cos(row * (k + 2)))
        for k in range(6)
    ]


def pooled(formula=LARGE, model=ab.lm, **options):
    return ab.pool(model(formula, table, **options) for table in tables())


def test_rubins_rules_match_mice():
    for fit, want in (
        (pooled(), R["pooled_lm"]),
        (pooled("carb ~ wt + hp", ab.glm, family="poisson"), R["pooled_glm"]),
    ):
        for column in ("estimate", "std_error", "df", "fmi"):
            assert_close(fit.tidy()[column], want[column], rtol=1e-6)
    assert_close(pooled().glance()["r2"], R["pooled_lm"]["r2"])


def test_joint_tests_match_d1():
    fit = pooled()
    test = fit.test("wt = 0", "hp = 0")
    assert_close([test.statistic, *test.df, test.p_value], R["d1_slopes"])
    for type in (1, 2, 3):
        row = fit.anova(type).to_dict()[2]
        assert_close([row[name] for name in ("statistic", "df", "df_residual", "p_value")], R["d1_factor"])
    assert_close(ab.anova(pooled("mpg ~ wt + hp"), fit)["p_value"][1], R["d1_factor"][3])


def test_one_hypothesis_is_the_t_test():
    fit = pooled()
    test, row = fit.test("wt = 0"), fit.tidy().to_dict()[1]
    assert_close([test.p_value, test.conf_low], [row["p_value"], row["conf_low"]])


def test_a_prediction_at_the_origin_is_the_intercept():
    fit, origin = pooled("carb ~ wt + hp", ab.glm, family="poisson"), {"wt": 0, "hp": 0}
    row, interval = fit.tidy().to_dict()[0], fit.interval(origin).to_dict()[0]
    assert_close(
        list(interval.values()), np.exp([row[name] for name in ("estimate", "conf_low", "conf_high")])
    )
    assert_close(fit.predict(origin), interval["estimate"])


@pytest.mark.filterwarnings("ignore:Unless the tables were imputed to agree")
def test_predictions_use_each_fits_own_basis():
    new = {"wt": [2.0, 4.0, np.nan]}
    orthogonal, raw = pooled("mpg ~ poly(wt, 2)"), pooled("mpg ~ wt + I(wt^2)")
    for kind in ("confidence", "prediction"):
        assert_close(orthogonal.interval(new, kind)["upper"], raw.interval(new, kind)["upper"])
    assert_close(raw.fitted + raw.residuals, tables()[0]["mpg"])


def test_it_is_a_fit(tmp_path):
    fit = pickle.loads(pickle.dumps(pooled()))
    assert "pooled over 6 imputations" in str(fit) and "fmi" in str(fit)
    assert_close(fit.with_vcov("HC3").se, pooled(vcov="HC3").se)
    assert fit.without([0]).glance()["nobs"] == 31 and len(fit.check()) == 14 and len(fit.vif()) == 3
    assert "fmi" in fit.report(tmp_path / "r.html").read_text(encoding="utf-8")
    for member in (fit.augment, fit.bootstrap, fit.sensitivity):
        with pytest.raises(ab.AblineError, match="has no"):
            member()


@pytest.mark.filterwarnings("ignore:Unless the tables were imputed to agree")
def test_aliased_columns_stay_aliased():
    with pytest.warns(ab.AblineWarning, match="multiple of wt"):
        fit = pooled("mpg ~ wt + I(2 * wt) + hp")
    assert_close(fit.se[["wt", "hp"]], pooled("mpg ~ wt + hp").se[["wt", "hp"]])
    assert np.isnan(fit.coef[2]) and fit.anova(2)["df"].tolist() == [1, 0, 1]


def test_unlike_fits_are_refused():
    first, second = tables()[:2]
    cases = {
        "at least two": [ab.lm(LARGE, first)],
        "different models": [ab.lm(LARGE, first), ab.lm("mpg ~ wt", second)],
        r"same coefficients.*\(cyl\)8": [ab.lm(LARGE, first), ab.lm(LARGE, second[second["cyl"] < 8])],
    }
    for words, fits in cases.items():
        with pytest.raises(ab.AblineError, match=words):
            ab.pool(fits)
