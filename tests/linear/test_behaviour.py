"""Where abline departs from R, and what R has no value for."""

import numpy as np
import pytest
from support import assert_close, dataset

import abline as ab
from abline.inference import retransform

DAVIS, CARS, TREES = dataset("Davis"), dataset("mtcars"), dataset("trees")


def test_rows_left_out_are_counted_by_cause_and_keep_their_places():
    fit = ab.lm("repwt ~ height", DAVIS, weights=np.arange(200) >= 3)
    assert "20 of 200 rows left out: 17 with missing values (repwt in 17) and 3 with zero weight" in " ".join(
        str(fit).split()
    )
    assert list(np.isnan(fit.residuals)) == list(DAVIS.repwt.isna() | (DAVIS.index < 3))


@pytest.mark.parametrize("formula", ["mpg ~ wt + hp", "mpg ~ 0 + wt"])
def test_predictive_r2_is_that_of_leaving_each_row_out(formula):
    y = CARS.mpg.to_numpy()
    errors = [y[k] - ab.lm(formula, CARS.drop(index=k)).predict(CARS.iloc[[k]])[0] for k in range(32)]
    spread = [y[k] - np.delete(y, k).mean() for k in range(32)]
    assert_close(
        ab.lm(formula, CARS).glance()["pred_r2"], 1 - np.dot(errors, errors) / np.dot(spread, spread)
    )


def test_an_offset_is_subtracted_and_comes_back_in_predictions():
    fit, moved = ab.lm("mpg ~ wt + offset(qsec)", CARS), ab.lm("I(mpg - qsec) ~ wt", CARS)
    assert_close(list(fit.glance().values()), list(moved.glance().values()))
    assert_close(fit.predict(CARS), moved.predict(CARS) + CARS.qsec)


def test_an_empty_cell_is_not_predicted():
    with pytest.warns(ab.AblineWarning, match="Aliased"):
        fit = ab.lm("mpg ~ factor(cyl) * factor(gear)", CARS)
    with pytest.warns(ab.AblineWarning, match="1 prediction is NaN"):
        predicted = fit.predict({"cyl": [8, 8], "gear": [4, 5]})
    assert_close(predicted, [np.nan, CARS.query("cyl == 8 and gear == 5").mpg.mean()])
    additive = ab.lm("mpg ~ factor(cyl) + factor(gear)", CARS)
    assert_close(fit.anova(2)["sum_sq"][:2], additive.anova(2)["sum_sq"][:2])
    assert list(fit.anova(2)["df"]) == [2, 2, 3, 24]
    with pytest.raises(ab.AblineError, match="Type III"):
        fit.anova(3)


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 + 0.1])
def test_a_constant_response_gives_no_rounding_noise(value):
    with pytest.warns(ab.AblineWarning, match="y is constant"):
        fit = ab.lm("y ~ x", {"y": [value] * 7, "x": np.sqrt(np.arange(7))})
    assert list(fit.coef) == [value, 0]
    assert np.isnan([fit.glance()[name] for name in ("r2", "adj_r2", "pred_r2", "statistic")]).all()
    assert np.isnan(fit.tidy()["p_value"][1])


def test_an_exact_fit_says_so():
    x = np.arange(10) / 7
    with pytest.warns(ab.AblineWarning, match="exactly"):
        fit = ab.lm("y ~ x + z", {"y": 0.3 * x, "x": x, "z": np.cos(x * 9)})
    assert_close(fit.coef, [0, 0.3, 0], rtol=1e-14)
    assert not np.any(fit.se) and not fit.residuals.any()


def test_a_fit_without_residual_degrees_of_freedom():
    with pytest.warns(ab.AblineWarning, match="nothing is left"):
        fit = ab.lm("y ~ x", {"y": [1, 4], "x": [0, 1]})
    assert list(fit.coef) == [1, 3]
    assert all(np.isnan(fit.se))
    assert "NaN" in str(fit)


def test_a_model_without_coefficients():
    assert_close(ab.lm("mpg ~ 0 + offset(wt)", CARS).glance()["deviance"], ((CARS.mpg - CARS.wt) ** 2).sum())


def test_leverage_one_leaves_only_its_own_coefficient_undefined():
    data = CARS.assign(lone=CARS.index == 4)
    with pytest.warns(ab.AblineWarning, match="Row 5 has leverage 1.*loneTRUE"):
        fit = ab.lm("mpg ~ wt + lone", data, vcov="HC3")
    assert_close(fit.se, [*ab.lm("mpg ~ wt", CARS.drop(index=4), vcov="HC3").se, np.nan])
    assert np.isnan(fit.test("loneTRUE").p_value)


def test_clusters_set_the_degrees_of_freedom_and_limit_joint_tests():
    with pytest.warns(ab.AblineWarning, match="only 3 clusters"):
        fit = ab.lm("mpg ~ wt + hp + qsec", CARS, vcov="HC1", cluster="cyl")
    assert fit.test("wt").df == (1, 2)
    assert np.isnan(fit.glance()["statistic"])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("repwt ~ height", "repwt ~ height + repht", "183 and .* 181"),
        ("weight ~ height", "log(weight) ~ height + sex", "different responses"),
        ("weight ~ log(height)", "weight ~ height + sex", "not nested"),
        ("weight ~ offset(height)", "weight ~ sex", "not nested"),
    ],
)
def test_unfair_comparisons_are_refused(first, second, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.anova(ab.lm(first, DAVIS), ab.lm(second, DAVIS))


def test_nesting_is_a_matter_of_span_not_of_names():
    line, fixed, curve = (
        ab.lm(f"weight ~ {right}", DAVIS) for right in ("height", "offset(height)", "ns(height, 3)")
    )
    table = ab.anova(fixed, line, curve)
    assert list(table["df"][1:]) == [1, 2]
    assert_close(ab.anova(line, fixed)["p_value"][1], line.test("height = 1").p_value)


@pytest.mark.parametrize("text", ["wt = 2*hp", "wt - 2 hp", "(wt + hp)/3 = hp", "-hp*2 == -wt"])
def test_spellings_of_a_hypothesis(text):
    assert_close(
        ab.lm("mpg ~ wt + hp", CARS).test(text).statistic,
        ab.lm("mpg ~ I(hp + 2*wt) + wt", CARS).tidy()["statistic"][2] ** 2,
    )


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["wgt = 0"], "Did you mean 'wt'"),
        (["wt*hp = 0"], "not linear"),
        (["wt", "2*wt = 1"], "contradict"),
        (["1 = 2"], "needs a coefficient"),
    ],
)
def test_bad_hypotheses(texts, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.lm("mpg ~ wt + hp", CARS).test(*texts)


@pytest.mark.parametrize(
    ("left", "undo"),
    [
        ("log(Volume + 1)", lambda z: np.exp(z) - 1),
        ("log10(Volume)", lambda z: 10**z),
        ("sqrt(Volume)", np.square),
        ("I(Volume^(1/3))", lambda z: z**3),
        ("-100/Volume", lambda z: -100 / z),
        ("Volume^-0.5", lambda z: z**-2.0),
    ],
)
def test_smearing(left, undo):
    fit = ab.lm(f"{left} ~ log(Girth)", TREES)
    assert_close(
        fit.predict(TREES[:9], original_scale=True), undo(fit.fitted[:9, None] + fit.residuals).mean(axis=1)
    )


def test_smearing_of_many_rows_agrees_with_the_definition(monkeypatch):
    monkeypatch.setattr(retransform, "EXACT_UP_TO", 0)
    x, e = np.random.default_rng(0).normal(size=(2, 5000))
    fit = ab.lm("log(y) ~ x", {"y": np.exp(x + e), "x": x})
    assert_close(
        fit.predict(original_scale=True), np.exp(fit.fitted) * np.exp(fit.residuals).mean(), rtol=1e-5
    )


def test_smearing_across_a_pole_warns():
    with pytest.warns(ab.AblineWarning, match="unreliable"):
        ab.lm("1/Volume ~ Girth", TREES).predict({"Girth": [21]}, original_scale=True)


def test_the_bootstrap_is_repeatable_and_near_the_sandwich():
    fit = ab.lm("weight ~ height", DAVIS.drop(index=11))
    table = fit.bootstrap(500)
    assert_close(table["std_error"], fit.with_vcov("HC0").se, rtol=0.1)
    assert_close(table["conf_low"], fit.with_vcov("HC0").tidy()["conf_low"], rtol=0.05)
    assert_close(fit.bootstrap(50)["conf_low"], fit.bootstrap(50)["conf_low"], rtol=0)


def test_bca_agrees_with_scipy_on_a_skewed_mean():
    from scipy import stats

    y = np.random.default_rng(1).lognormal(size=25)
    table, want = (
        ab.lm("y ~ 1", {"y": y}).bootstrap(4000),
        stats.bootstrap([y], np.mean, n_resamples=50_000, rng=0),
    )
    assert_close([table["conf_low"], table["conf_high"]], want.confidence_interval, rtol=0.03)


def test_a_clustered_fit_resamples_its_clusters():
    fit = ab.lm("Reaction ~ 1", dataset("sleepstudy"), cluster="Subject")
    assert_close(fit.bootstrap(500)["std_error"], fit.se, rtol=0.12)


def test_fits_side_by_side_are_joined_by_term():
    table = ab.table(ab.lm("mpg ~ hp", CARS), ab.lm("mpg ~ wt + hp", CARS), names=["a", "b"])
    rows = {row["term"]: row for row in table.to_dict()}
    assert [rows["hp"]["a"], rows["hp"]["b"], rows["wt"]["a"], rows["Rows"]["b"]] == [
        "-0.0682***",
        "-0.0318**",
        "",
        "32",
    ]


def test_type_3_without_an_intercept_does_not_depend_on_the_coding():
    formula = "mpg ~ 0 + factor(cyl) + factor(gear)"
    summed = ab.lm(formula, CARS, contrasts={"factor(gear)": "sum"})
    assert_close(ab.lm(formula, CARS).anova(3)["sum_sq"], summed.anova(3)["sum_sq"])


@pytest.mark.parametrize("left", ["sqrt(y)", "I(y^0.5)"])
def test_a_root_of_counts_is_doubtful_only_where_the_predicted_root_is_negative(left):
    x = np.linspace(0, 3, 100)
    fit = ab.lm(f"{left} ~ x", {"x": x, "y": np.random.default_rng(0).poisson(0.5 + x**2)})
    root = fit.predict({"x": [0.1]})
    assert root[0] + fit.residuals.min() < 0 < root[0]
    assert_close(fit.predict({"x": [0.1]}, original_scale=True), root**2 + np.mean(fit.residuals**2))
    with pytest.warns(ab.AblineWarning, match="For 1 prediction"):
        fit.predict({"x": [0.1, -2]}, original_scale=True)


def test_clusters_that_are_a_factor_of_the_model_are_named_with_the_coefficients_they_spoil():
    random = np.random.default_rng(0)
    data = {"x": random.normal(size=120), "y": random.normal(size=120), "g": np.arange(120) % 12}
    with pytest.warns(ab.AblineWarning, match=r"for \(Intercept\), factor\(g\)1, .* and 4 more, which"):
        fit = ab.lm("y ~ x + factor(g)", data, cluster="g")
    with pytest.warns(ab.AblineWarning, match="one cluster is essential"):
        assert list(np.isfinite(fit.bootstrap(30)["std_error"])) == [False, True, *[False] * 11]


@pytest.mark.parametrize("rows", [40, 300])
def test_the_bootstrap_gives_no_interval_for_a_level_of_one_row(rows):
    random = np.random.default_rng(0)
    data = {"y": random.normal(size=rows), "g": ["c", *np.resize(["a", "b"], rows - 1)]}
    with pytest.warns(ab.AblineWarning, match="variance of gc, for which one row"):
        assert list(np.isnan(ab.lm("y ~ g", data).bootstrap(100)["conf_low"])) == [False, False, True]


def test_resamples_solved_directly_are_those_of_refitting(monkeypatch):
    fit = ab.lm("mpg ~ I(hp + 1e6) + factor(cyl) + offset(qsec)", CARS, weights="wt")
    direct = fit.bootstrap(60)
    monkeypatch.setattr(type(fit), "least_squares", False)
    for column, values in fit.bootstrap(60).to_pandas().drop(columns="term").items():
        assert_close(direct[column], values)


@pytest.mark.filterwarnings("ignore:With 1 row")
def test_the_bootstrap_refuses_a_fit_with_nothing_to_resample():
    with pytest.raises(ab.AblineError, match="no coefficients"):
        ab.lm("mpg ~ 0", CARS).bootstrap()
    with pytest.raises(ab.AblineError, match="two rows"):
        ab.lm("mpg ~ 0 + wt", CARS[:2]).without([0]).bootstrap()


@pytest.mark.parametrize("units", [("D", "s"), ("s", "D")])
def test_dates_and_datetimes_stand_for_each_other_in_new_data(units):
    days = np.datetime64("2020-01-01") + np.arange(30)
    fit = ab.lm("y ~ poly(t, 2)", {"t": days.astype(f"M8[{units[0]}]"), "y": np.sin(np.arange(30) / 9)})
    assert_close(fit.predict({"t": days.astype(f"M8[{units[1]}]")}), fit.fitted)


def test_formulas_that_differ_only_by_true_and_one_are_kept_apart():
    data = {"y": [1.0, 2, 4, 3], "x": [0, 1, 2, 3]}
    for yes, no in (("1", "0"), ("TRUE", "FALSE")):
        term = f"ifelse(x > 1, {yes}, {no})"
        assert ab.lm(f"y ~ {term}", data).tidy()["term"][1].startswith(term)
