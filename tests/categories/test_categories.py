"""Ordinal and multinomial models: R's values, separation, and bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab

R = reference("categories")
WINE, HOUSING, WOMEN = dataset("wine"), dataset("housing"), dataset("Womenlf")
MROZ = dataset("Mroz").assign(kids=lambda data: data.k618.clip(upper=4))
ORDER = ["Low", "Medium", "High"]


def agrees(fit, want, data, rtol):
    assert list(fit.coef.keys()) == want["names"]
    assert_close(fit.coef, want["coef"], rtol=rtol)
    assert_close(fit.se, want["se"], rtol=rtol)
    assert_close([fit.glance()["loglik"], fit.glance()["aic"]], [want["loglik"], want["aic"]])
    assert_close(fit.predict(data.iloc[[0, 39]]), want["p"], rtol=rtol)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(
    ("name", "formula", "data"),
    [("wine", "rating ~ temp + contact", WINE), ("Mroz", "kids ~ age + inc + wc + offset(lwg/5)", MROZ)],
)
def test_ordinal_is_clm(name, formula, data, link):
    fit, want = ab.ordinal(formula, data, link), R[f"{name} {link}"]
    agrees(fit, want, data, rtol=1e-6)
    table = fit.interval(data.iloc[[0, 39]])
    assert list(table["outcome"]) == list(fit.outcomes) * 2
    assert_close([table["lower"], table["upper"]], [want["lower"], want["upper"]], rtol=1e-5)
    assert_close(fit.anova(2)["statistic"][:-1], want["drop"], rtol=1e-6)


def test_multinomial_is_multinom():
    agrees(ab.multinomial("partic ~ hincome + children + region", WOMEN), R["Womenlf"], WOMEN, rtol=2e-4)


def test_the_test_of_proportional_odds_is_nominal_test():
    table = ab.ordinal(
        "Sat ~ Infl + Type + Cont", HOUSING, levels=ORDER, frequency="Freq"
    ).proportional_odds()
    assert_close(
        [table["statistic"], table["df"]], [R["nominal"]["statistic"], R["nominal"]["df"]], rtol=1e-6
    )


def test_the_sandwich_is_that_of_polr():
    fit = ab.ordinal("kids ~ age + wc", MROZ, vcov="HC0")
    assert_close([fit.se["age"], fit.se["wcyes"]], R["sandwich"], rtol=1e-3)


@pytest.mark.parametrize("vcov", ["classical", "HC0", "HC1", "HC2", "HC3", "HAC"])
def test_two_outcomes_are_a_logit(vcov):
    logit = ab.glm("lfp ~ k5 + age", MROZ, vcov=vcov)
    unordered = ab.multinomial("lfp ~ k5 + age", MROZ, vcov=vcov)
    ordered = ab.ordinal("lfp ~ k5 + age", MROZ, levels=["no", "yes"], vcov=vcov)
    assert_close([unordered.coef, unordered.se], [logit.coef, logit.se])
    assert_close([np.asarray(ordered.coef) * [-1, 1, 1], ordered.se], [logit.coef, logit.se])
    assert_close(unordered.augment()["leverage"], logit.augment()["leverage"], rtol=1e-7)


@pytest.mark.parametrize("model", [ab.ordinal, ab.multinomial])
def test_one_step_is_near_the_fit_without_a_row(model):
    fit = model("kids ~ age + wc", MROZ)
    changes = fit.dfbetas().to_pandas().to_numpy()
    row = int(np.argmax(fit.augment()["cooks_d"]))
    exact = (np.asarray(fit.coef) - np.asarray(fit.without([row]).coef)) / np.asarray(fit.se)
    assert_close(changes[row], exact, atol=0.1 * np.abs(exact).max())


@pytest.mark.parametrize("model", [ab.ordinal, ab.multinomial])
def test_a_vast_offset_in_a_predictor_costs_nothing(model):
    plain, shifted = model("kids ~ age", MROZ), model("kids ~ I(age + 1.7e9)", MROZ)
    assert_close([shifted.coef[-1], shifted.se[-1]], [plain.coef[-1], plain.se[-1]], rtol=1e-6)
    assert_close(shifted.fitted, plain.fitted, rtol=1e-6)


@pytest.mark.parametrize("model", [ab.ordinal, ab.multinomial])
def test_an_aliased_column_is_named(model):
    with pytest.warns(ab.AblineWarning, match="twice is a multiple of"):
        fit = model("kids ~ age + twice + wc", MROZ.assign(twice=2 * MROZ.age))
    values = np.asarray(fit.coef)
    assert_close(values[~np.isnan(values)], model("kids ~ age + wc", MROZ).coef)


def test_an_empty_cell_makes_one_coefficient_infinite():
    data = WOMEN[(WOMEN.partic != "parttime") | (WOMEN.region != "Quebec")]
    with pytest.warns(
        ab.AblineWarning, match="quasi-complete separation: region .* parttime:regionQuebec is inf"
    ):
        fit = ab.multinomial("partic ~ region", data)
    assert fit.coef["parttime:regionQuebec"] == -np.inf and np.isnan(fit.se["parttime:regionQuebec"])
    counts = (
        pd.crosstab(data.region, data.partic).loc[["Atlantic", "Quebec"], ["fulltime", "not.work"]].to_numpy()
    )
    assert_close(fit.coef["not.work:regionQuebec"], np.log(counts) @ [-1, 1] @ [-1, 1], rtol=1e-7)
    assert_close(fit.se["not.work:regionQuebec"], np.sqrt((1 / counts).sum()), rtol=1e-7)
    assert fit.check().concerns[0].code == "separation" and fit.anova(2)["p_value"][0] < 0.05


def test_a_level_with_only_the_highest_outcome_informs_nothing_else():
    data = WINE.assign(best=(WINE.rating == 5) & (WINE.judge < 5))
    with pytest.warns(ab.AblineWarning, match="separation: best"):
        fit = ab.ordinal("rating ~ temp + best", data)
    rest = ab.ordinal("rating ~ temp", data[~data.best])
    assert fit.coef["bestTRUE"] == np.inf
    assert_close([np.asarray(fit.coef)[:-1], np.asarray(fit.se)[:-1]], [rest.coef, rest.se], rtol=1e-6)


@pytest.mark.parametrize("model", [ab.ordinal, ab.multinomial])
def test_complete_separation(model):
    with pytest.warns(ab.AblineWarning, match="is complete separation: x"):
        fit = model("y ~ x", {"x": np.arange(30.0), "y": np.arange(30) // 10})
    assert not any(np.isfinite(fit.coef)) and all(np.isnan(fit.se))
    assert list(fit.classify({"x": [3, 15, 27, np.nan]})) == ["0", "1", "2", None]


def test_an_order_may_be_declared():
    want = ab.ordinal("Sat ~ Infl", HOUSING, levels=ORDER, frequency="Freq").coef
    declared = HOUSING.assign(Sat=pd.Categorical(HOUSING.Sat, ORDER, ordered=True))
    for data in (declared, pl.from_pandas(HOUSING).cast({"Sat": pl.Enum(ORDER)})):
        assert_close(ab.ordinal("Sat ~ Infl", data, frequency="Freq").coef, want)
    result = run(
        "ordinal", "Sat ~ Infl", data_path("housing"), "--levels", ",".join(ORDER), "--frequency", "Freq"
    )
    assert "Low|Medium" in result.stdout


def test_levels_choose_the_reference_and_may_list_more():
    fit = ab.multinomial("partic ~ hincome", WOMEN, ["not.work", "retired", "parttime", "fulltime"])
    assert fit.outcomes == ("not.work", "parttime", "fulltime") and "No usable row has 'retired'" in str(fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ab.ordinal("Sat ~ Infl", HOUSING), "no order. Give levels"),
        (lambda: ab.ordinal("Sat ~ Infl", HOUSING.astype({"Sat": "category"})), "no order. Give levels"),
        (lambda: ab.ordinal("Sat ~ Infl", HOUSING, levels=ORDER[:2]), "'High', which levels does not list"),
        (lambda: ab.ordinal("Sat ~ Infl", HOUSING, levels="Low"), "must be a list"),
        (lambda: ab.ordinal("Sat ~ Infl", HOUSING, levels=set(ORDER)), "in order"),
        (lambda: ab.multinomial("cbind(k5, k618) ~ age", MROZ), "one column of outcomes"),
        (lambda: ab.ordinal("rating ~ temp", WINE).anova(ab.ordinal("rating ~ 1", WINE)), r"OrdinalFit\.$"),
        (lambda: ab.ordinal("rating ~ temp", WINE).update(". ~ . - tmep"), "no term tmep to remove"),
        (lambda: ab.ordinal("rating ~ temp", WINE, levels=[1, 2, 2.0]), "twice"),
        (lambda: ab.ordinal("rating ~ 0 + temp", WINE), "thresholds take the place"),
        (lambda: ab.ordinal("rating ~ temp", WINE[WINE.rating == 3]), "only one outcome"),
        (lambda: ab.multinomial("Sat ~ Infl", HOUSING[HOUSING.Sat == "Low"]), "only one outcome"),
        (lambda: ab.multinomial("inc ~ age", MROZ), "limit of 100 outcomes"),
        (lambda: ab.multinomial("kids ~ offset(age)", MROZ), "offset"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ab.AblineError, match=message):
        call()


def world(seed, rows=1500):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    return x, z, random.logistic(size=rows)


def test_check_finds_a_curve_and_its_advice_mends_it():
    x, z, noise = world(0)
    data = {"x": x, "z": z, "y": np.digitize(x + z * z + noise, [0, 1, 2.5])}
    for model in (ab.ordinal, ab.multinomial):
        (concern,) = model("y ~ x + z", data).check().concerns
        assert concern.terms == ("z",) and not concern.apply().check().concerns


def test_check_finds_odds_that_are_not_proportional():
    x, z, noise = world(1)
    data = {"x": x, "g": z > 0, "y": np.digitize(x + noise * np.where(z > 0, 2.5, 1), [-1, 1])}
    for vcov in ("classical", "HC0"):
        concern = ab.ordinal("y ~ x + g", data, vcov=vcov).check()["proportional_odds"]
        assert concern.status == "concern" and concern.terms == ["g"]
        assert concern.apply().verb == "multinomial"


@pytest.mark.parametrize("model", [ab.ordinal, ab.multinomial])
def test_a_stream_gives_the_same(model, chunk_rows, monkeypatch, tmp_path):
    want = model("pmin(k618, 4) ~ age + wc", MROZ, cluster="age")
    chunk_rows(100)
    MROZ.to_parquet(path := tmp_path / "Mroz.parquet")
    monkeypatch.setattr("abline.data.stored.SMALL_CELLS", 0)
    fit = model("pmin(k618, 4) ~ age + wc", path, cluster="age")
    assert not fit.sample.source.in_memory
    assert_close([fit.coef, fit.se], [want.coef, want.se])


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (ab.multinomial, "y ~ x + g", {}),
        (ab.ordinal, "y ~ x + g", {}),
        (ab.ordinal, "y ~ x + g + offset(w)", {"link": "probit", "weights": "w"}),
        (ab.ordinal, "y ~ x + g", {"link": "cloglog"}),
    ],
)
def test_a_pilot_changes_nothing(model, formula, options, monkeypatch):
    random, n = np.random.default_rng(3), 12_000
    data = {"x": random.normal(size=n), "g": random.choice(list("abc"), n), "w": random.uniform(0.5, 2, n)}
    data["y"] = np.digitize(data["x"] + random.logistic(size=n), [-1, 0, 1.5])
    plain = model(formula, data, **options)
    monkeypatch.setattr("abline.likelihood.solve.PILOT_FROM", 0)
    quick = model(formula, data, **options)
    assert quick.glance()["iterations"] <= 2 < plain.glance()["iterations"]
    assert_close(quick.coef, plain.coef)
    assert_close(quick.se, plain.se, rtol=1e-6)


def test_the_terms_that_are_said_to_separate_are_enough_to():
    """Every separating direction needs x, and also one of z and w."""
    x, z, noise = world(5, 60)
    data = {"y": 1 * (x + z > 0), "x": x, "z": z, "w": z + noise / 1000}
    with pytest.warns(ab.AblineWarning, match="x, z and w together predict"):
        fit = ab.glm("y ~ x + z + w", data)
    assert fit.coef["x"] == np.inf
    with pytest.warns(ab.AblineWarning, match="separation: x predicts"):
        ab.glm("y ~ x + z", data | {"y": 1 * (x > 0)})


def test_a_dot_leaves_out_the_frequencies():
    fit = ab.multinomial("Sat ~ .", HOUSING[["Sat", "Infl", "Freq"]], frequency="Freq")
    assert_close(fit.coef, ab.multinomial("Sat ~ Infl", HOUSING, frequency="Freq").coef)


def test_update_removes_an_offset():
    fit = ab.ordinal("kids ~ age + inc + offset(k5)", MROZ)
    assert fit.update(". ~ . - offset(k5)").formula == "kids ~ age + inc"
    assert fit.update(". ~ . - offset(k5) - inc").formula == "kids ~ age"
    with pytest.raises(ab.AblineError, match=r"no offset\(age\) to remove"):
        fit.update(". ~ . - offset(age)")
