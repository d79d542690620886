"""What effects do with awkward formulas, weights, streams and mistakes."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from support import assert_close, data_path, dataset, run

import abline as ab
from abline.results.chart import Line, Points

CARS, MROZ, BREAKS, TREES = map(dataset, ("mtcars", "Mroz", "warpbreaks", "trees"))
TIDY = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def numbers(table, names=("estimate", "std_error")):
    return np.array([table[name] for name in names])


@pytest.mark.parametrize(
    "fit",
    [
        lambda: ab.lm("mpg ~ wt + am + factor(cyl)", CARS, vcov="HC3"),
        lambda: ab.lm("lwg ~ inc + wc", MROZ, cluster="age"),
        lambda: ab.mixed("distance ~ age + Sex + (age | Subject)", dataset("Orthodont")),
        lambda: ab.impute(dataset("airquality"), m=3).fit(ab.lm, "Ozone ~ Wind + Solar.R"),
    ],
)
def test_in_an_additive_model_slopes_and_expressions_are_the_coefficients(fit):
    fit = fit()
    tidy, slopes = fit.tidy(), fit.slopes()
    names = [*TIDY, *{"df"} & set(tidy.columns)]
    assert_close(numbers(slopes, names), numbers(tidy, names)[:, 1:], rtol=1e-6)
    found = fit.estimate(tidy["term"][1])
    assert_close([getattr(found, name) for name in names], numbers(tidy, names)[:, 1], rtol=1e-6)


def test_a_large_offset_costs_no_digits():
    t = np.arange(50.0)
    y = np.sin(t) + t**2 / 100
    near, far = (ab.lm("y ~ t + I(t^2)", {"t": t + shift, "y": y}).slopes() for shift in (0, 2000))
    assert_close(numbers(far), numbers(near), rtol=1e-6)


def test_a_logarithm_of_values_that_span_many_orders():
    x = np.geomspace(1e-6, 1e6, 40)
    fit = ab.lm("y ~ log(x)", {"x": x, "y": np.log(x) + np.sin(np.arange(40))})
    assert_close(fit.slopes()["estimate"], fit.coef["log(x)"] * np.mean(1 / x), rtol=1e-5)


def test_rows_on_a_jump_do_not_spoil_a_slope():
    fit = ab.lm("lwg ~ age + I(age * (age >= 40)) + I(age >= 40)", MROZ)
    table, (_, slope, further, _) = fit.slopes(), np.asarray(fit.coef)
    assert_close(table["estimate"], slope + further * np.mean(MROZ.age >= 40), rtol=1e-6)
    assert "jumps" in table.notes[0]


@pytest.mark.parametrize("term", ["I(hp > 150)", "ifelse(hp > 150, 1, 0)", "cut(hp, c(0, 150, 400))"])
def test_a_number_that_acts_in_steps_is_a_factor(term):
    fit = ab.lm(f"mpg ~ {term}", CARS)
    assert_close(numbers(fit.slopes()), numbers(fit.tidy())[:, 1:])
    assert term in fit.slopes().notes[0]


def test_the_first_level_is_that_of_the_model():
    table = ab.lm("breaks ~ relevel(tension, ref = 'M')", BREAKS).slopes()
    assert table["contrast"].tolist() == ["H - M", "L - M"]


@pytest.mark.parametrize("formula", ["mpg ~ sqrt(I(carb - 1))", "mpg ~ carb + twice"])
def test_a_slope_that_does_not_exist_is_nan(formula):
    with pytest.warns(ab.AblineWarning) as caught:
        table = ab.lm(formula, CARS.assign(twice=2 * CARS.carb)).slopes("carb")
    assert np.isnan(table["estimate"]).all() and "effects of carb are NaN" in str(caught[-1].message)


def test_a_separated_factor_has_no_standard_error():
    with pytest.warns(ab.AblineWarning, match="separation"):
        fit = ab.glm("lfp ~ age + sure", MROZ.assign(sure=(MROZ.lfp == "yes") & (MROZ.age > 50)))
    assert np.isnan(fit.slopes()["std_error"]).tolist() == [False, True]


def test_frequencies_weights_and_trials_count_as_rows():
    cells = MROZ.assign(yes=MROZ.lfp == "yes").groupby(["k618", "wc"]).yes.agg(["sum", "size"]).reset_index()
    rows = MROZ.groupby(["lfp", "k618", "wc"]).size().rename("n").reset_index()
    whole = ab.glm("lfp ~ k618 * wc", MROZ)
    for fit in (
        ab.glm("cbind(sum, size - sum) ~ k618 * wc", cells),
        ab.glm("I(sum / size) ~ k618 * wc", cells, weights="size"),
        ab.glm("lfp ~ k618 * wc", rows, frequency="n"),
    ):
        assert_close(numbers(fit.slopes()), numbers(whole.slopes()), rtol=1e-6)
        assert_close(numbers(fit.means("wc")), numbers(whole.means("wc")), rtol=1e-6)


def test_a_file_in_chunks_gives_what_a_frame_does(chunk_rows):
    formula = "log(wages) ~ poly(age, 2) * sex + language"
    whole = ab.lm(formula, dataset("SLID").dropna(subset=["wages", "language"]))
    want = whole.slopes(by="sex", original_scale=True), whole.means("language")
    chunk_rows(700)
    fit = ab.lm(formula, data_path("SLID"))
    assert_close(numbers(fit.slopes(by="sex", original_scale=True)), numbers(want[0]), rtol=1e-4)
    assert_close(numbers(fit.means("language")), numbers(want[1]))


def test_by_splits_the_rows_and_at_sets_them():
    fit = ab.lm("mpg ~ wt * hp", CARS.assign(g=CARS.am.where(CARS.cyl != 6)))
    _, wt, _, both = np.asarray(fit.coef)
    by = fit.slopes("wt", by="g")
    assert_close(by["estimate"], wt + both * CARS[CARS.cyl != 6].groupby("am").hp.mean())
    assert by.notes == ("Rows that lack g are left out: 7.",)
    assert_close(fit.slopes("wt", at={"hp": [100, 200]})["estimate"], wt + both * np.array([100, 200]))


def test_dates_are_set_as_text_and_their_slope_is_per_day():
    fit = ab.lm(
        "y ~ day",
        {"day": pd.date_range("2020-01-01", periods=9).date, "y": 2 * np.arange(9) + np.arange(9) % 2},
    )
    assert_close(fit.slopes()["estimate"], 2)
    assert_close(fit.means("day", at={"day": ["2020-01-02", "2020-01-05"]}).pairs()["estimate"], -6)


def test_many_additive_factors_need_no_large_grid():
    random = np.random.default_rng(0)
    data = pd.DataFrame({f"g{k}": random.integers(7 + k, size=900).astype(str) for k in range(9)})
    data["y"] = random.normal(size=900)
    fit = ab.lm("y ~ .", data, contrasts=dict.fromkeys(data.columns[:-1], "sum"))
    assert_close(fit.means("g0")["estimate"].mean(), fit.coef["(Intercept)"])


def test_absorbed_effects_give_the_comparisons_of_dummies():
    absorbed, dummies = (ab.lm(f"mpg ~ wt * factor(am) {end}", CARS) for end in ("| cyl", "+ factor(cyl)"))
    assert_close(numbers(absorbed.slopes()), numbers(dummies.slopes(["wt", "am"])), rtol=1e-7)
    assert_close(numbers(absorbed.means("am")), numbers(dummies.means("am")), rtol=1e-6)
    assert_close(numbers(absorbed.means("am").pairs()), numbers(dummies.means("am").pairs()))


def test_a_count_model_with_random_effects_has_the_errors_of_its_intervals():
    fit = ab.mixed("Days ~ Sex + (1 | Age:Eth)", dataset("quine"), family="poisson")
    means, table = fit.means("Sex"), fit.interval({"Sex": ["F", "M"]}, population=True)
    assert_close(numbers(means, ["estimate", "conf_high"]), numbers(table, ["estimate", "upper"]), rtol=1e-3)


def test_shrunken_effects_have_no_intervals():
    fit = ab.ridge("mpg ~ wt + factor(cyl)", CARS)
    assert_close(fit.slopes()["estimate"], np.asarray(fit.coef)[1:])
    assert np.isnan(fit.slopes()["conf_low"]).all() and np.isnan(fit.means("cyl").pairs()["p_value"]).all()
    assert fit.estimate("2 * wt").estimate == 2 * fit.coef["wt"] and np.isnan(fit.estimate("wt").std_error)


def test_a_pooled_logit_has_odds_ratios():
    fit = ab.impute(MROZ.assign(age=MROZ.age.where(MROZ.index % 5 > 0)), m=2).fit(ab.glm, "lfp ~ age + wc")
    assert_close(fit.ratios()["conf_low"], np.exp(fit.tidy()["conf_low"][1:]))
    assert_close(fit.means("wc").versus("no")["conf_low"], fit.ratios()["conf_low"][1])
    assert "Odds ratios" in str(fit)


@pytest.mark.parametrize("left", ["log(Volume)", "sqrt(Volume)", "I(Volume^-0.2)"])
def test_the_original_scale_is_that_of_predict(left):
    fit = ab.lm(f"{left} ~ Girth", TREES)
    low, high = (fit.predict(TREES.assign(Girth=TREES.Girth + h), True).mean() for h in (-1e-4, 1e-4))
    assert_close(fit.slopes(original_scale=True)["estimate"], (high - low) / 2e-4, rtol=1e-6)
    table = fit.interval(original_scale=True)
    assert_close(table["estimate"], fit.predict(original_scale=True))
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()


def test_an_interval_on_the_original_scale_covers_the_mean():
    random, x, covered = np.random.default_rng(0), np.linspace(-1, 1, 400), 0
    for _ in range(200):
        fit = ab.lm("log(y) ~ x", {"x": x, "y": np.exp(x + random.normal(size=400))})
        table = fit.interval({"x": [0]}, original_scale=True)
        covered += table["lower"][0] < np.exp(0.5) < table["upper"][0]
    assert 182 <= covered <= 197


def test_far_outside_the_fitted_rows_is_a_warning():
    fit = ab.lm("Volume ~ Girth + log(Height)", TREES)
    fit.predict({"Girth": [30], "Height": [100]})
    with pytest.warns(ab.AblineWarning, match=r"1 new row is far .* Girth \(fitted from 8.3 to 20.6\)"):
        fit.predict({"Girth": [10, 40], "Height": [70, 70]})
    with pytest.warns(ab.AblineWarning, match=r"log\(Height\)"):
        fit.interval({"Girth": [10], "Height": [24]})
    with pytest.warns(ab.AblineWarning, match="at= is far outside"):
        fit.means("Girth", at={"Girth": 99})


def test_a_ratio_whose_divisor_may_be_zero_is_a_warning():
    with pytest.warns(ab.AblineWarning, match="divisor drat cannot be told from zero"):
        ab.lm("mpg ~ wt + drat", CARS).estimate("wt / drat")


def test_effect_plots_draw_the_adjusted_means():
    fit = ab.glm("lfp ~ age + wc + hc", MROZ)
    age, wc, _ = fit.chart("effects").panels
    (line,), (points,) = ([m for m in p.marks if isinstance(m, Line | Points)] for p in (age, wc))
    assert_close(points.y, fit.means("wc")["estimate"])
    assert_close(line.y, fit.means("age", at={"age": line.x})["estimate"])


def test_each_result_plots_pickles_and_stands_in_a_table():
    fit = ab.glm("breaks ~ wool * tension", BREAKS, family="poisson")
    means = fit.means("tension", by="wool")
    for result in (fit.slopes(), means, means.pairs(), fit.estimate("exp(woolB)")):
        assert pickle.loads(pickle.dumps(result)).plot().axes
    assert "tension = L" in str(ab.table(means)) and "H / L" in str(ab.table(means.pairs()))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.slopes("agee"), "no predictor 'agee'.*Did you mean 'age'"),
        (lambda fit: fit.slopes("log(age)"), "not a term"),
        (lambda fit: fit.slopes(by="lwg"), "500 levels, but lwg"),
        (lambda fit: fit.slopes(by="nope"), "no column 'nope'"),
        (lambda fit: fit.slopes(at={"wc": "maybe"}), "wc has no level 'maybe'"),
        (lambda fit: fit.slopes(at={"age": "old"}), "age is a number"),
        (lambda fit: fit.slopes(at={"age": -1}), r"log\(age\) is not a finite number, where age = -1"),
        (lambda fit: fit.slopes(at={"age": None}), "missing"),
        (lambda fit: fit.slopes(at=40), "at must map"),
        (lambda fit: fit.slopes(level=95), "level must be"),
        (lambda fit: fit.means("hc"), "no predictor 'hc'"),
        (lambda fit: fit.means("wc", by="wc"), "both"),
        (lambda fit: fit.means("age", "k5", {"age": range(30, 130), "k5": range(99)}), "9,900 means"),
        (lambda fit: fit.means("age").pairs(), "one mean of age"),
        (lambda fit: fit.means("wc").versus("ye"), "no level 'ye'. Did you mean 'yes'"),
        (lambda fit: fit.means("wc").pairs("scheffe"), "adjust must be"),
        (lambda fit: fit.estimate("k5 / wcyse"), "no coefficient .*wcyse.*Did you mean 'wcyes'"),
        (lambda fit: fit.estimate("open(k5)"), "neither a coefficient nor a known function"),
        (lambda fit: fit.estimate("k5 > 0"), "not arithmetic"),
        (lambda fit: fit.estimate("2 + 2"), "no coefficient"),
    ],
)
def test_a_mistake_is_named(ask, message):
    with pytest.raises(ab.AblineError, match=message):
        ask(ab.glm("lfp ~ log(age) + wc + k5", MROZ))


def test_the_command_line():
    def ask(*options):
        return run("glm", "lfp ~ age * wc", data_path("Mroz"), "--format", "json", *options)

    fit = ab.glm("lfp ~ age * wc", MROZ)
    for options, want in [
        ("--slopes --of wc --at age=35,50", fit.slopes("wc", at={"age": [35, 50]})),
        ("--means wc --versus no", fit.means("wc").versus("no")),
    ]:
        assert_close([row["estimate"] for row in json.loads(ask(*options.split()).stdout)], want["estimate"])
    assert_close(json.loads(ask("--estimate", "exp(age)").stdout)["estimate"], np.exp(fit.coef["age"]))
    assert ask("--pairs").exit_code == 2 and "--pairs needs --means" in ask("--pairs").stderr


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
def test_a_difference_can_be_estimable_where_the_means_are_not():
    fit = ab.lm("mpg ~ factor(cyl) * factor(gear) + factor(am)", CARS)  # no car has 8 cylinders and 4 gears
    means = fit.means("am")
    assert np.isnan(numbers(means, ("estimate", "std_error", "conf_low"))).all()
    assert_close(numbers(means.versus())[:, 0], [fit.coef["factor(am)1"], fit.se["factor(am)1"]])
    assert "are NaN" not in str(means.versus())
    pairs = fit.means("cyl").pairs()
    assert np.isnan(pairs["estimate"]).tolist() == [False, True, True] and "2 comparisons are NaN" in str(
        pairs
    )


def test_titles_say_what_is_estimated():
    means = ab.lm("log(breaks) ~ wool * tension", BREAKS).means("wool")
    assert "geometric mean of breaks" in means.title and "geometric mean of breaks" in means.pairs().title
    assert "The model lets the differences depend on tension: by= and at= show how." in means.pairs().notes
    assert ab.glm("lfp ~ wc", MROZ).means("wc").pairs().title == "Ratios of the odds that lfp is yes"
    assert "true value of mpg" in ab.orthogonal("mpg ~ wt", CARS).slopes().title


def test_effects_do_not_claim_the_rank_tests_of_the_coefficients():
    fit = ab.quantile("inc ~ age", MROZ)
    assert "rank" in str(fit) and "rank" not in f"{fit.slopes()} {fit.means('age')} {fit.estimate('age')}"


def test_a_mean_over_random_effects_says_so_where_it_differs():
    data = MROZ.assign(g=MROZ.age // 3)
    assert "random effects" in str(ab.mixed("lfp ~ wc + (1 | g)", data, family="binomial").means("wc"))
    assert "random effects" not in str(ab.mixed("inc ~ wc + (1 | g)", data).means("wc"))


def test_a_repeated_at_keeps_every_value():
    given = ("lm", "mpg ~ wt * hp", data_path("mtcars"), "--slopes", "--at")
    assert run(*given, "hp=100", "--at", "hp=200").stdout == run(*given, "hp=100,200").stdout


@pytest.mark.parametrize("dtype", [float, np.float32, int])
@pytest.mark.parametrize(("last", "high"), [(1.0, 900), (np.nan, 4)])
def test_the_range_is_that_of_the_fitted_rows(dtype, last, high):
    fit = ab.lm("y ~ x + abs(x - 3)", {"x": np.array([1, 2, 3, 4, 900], dtype), "y": [1, 3, 2, 5, last]})
    with pytest.warns(ab.AblineWarning, match=rf"in x \(fitted from 1 to {high}"):
        fit.predict({"x": [1e4]})


def test_a_table_has_the_rows_of_effects_and_the_spread_of_groups():
    fit = ab.mixed("breaks ~ wool + (1 | tension)", BREAKS)
    table = ab.table(fit, fit.slopes(), fit.means("wool").pairs(), fit.estimate("2 * woolB"))
    rows = table.tidy().to_pandas().drop_duplicates("term").set_index("term")
    assert rows.loc["Rows"].tolist()[1:4] == [54, 54, 54]
    assert_close(rows.loc["SD of (Intercept) by tension", "(1)"], fit.variance_components()["sd"][0])
    assert_close(rows.loc["2 * woolB", "(4)"], 2 * fit.coef["woolB"])
    with pytest.raises(ab.AblineError, match="no standard error"):
        ab.table(fit.test("woolB = 0"))
    assert "rank" in " ".join(ab.table(ab.quantile("inc ~ age", MROZ)).notes)


def test_a_response_made_a_factor_is_on_its_original_scale():
    fit = ab.multinomial("factor(gear) ~ mpg", dataset("mtcars"))
    assert_close(fit.slopes(original_scale=True)["estimate"], fit.slopes()["estimate"])
    assert_close(fit.predict(original_scale=True), fit.predict())
    assert_close(fit.interval(original_scale=True)["lower"], fit.interval()["lower"])


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
def test_an_empty_cell_spoils_the_same_comparisons_with_absorbed_effects():
    data = dataset("quine").assign(school=lambda d: np.arange(len(d)) % 5)
    absorbed = ab.lm("Days ~ Age * Lrn + Sex", data, absorb="school")
    full = ab.lm("Days ~ Age * Lrn + Sex + factor(school)", data)
    for name in ("Sex", "Age"):
        for column in ("estimate", "std_error"):
            assert_close(absorbed.means(name).pairs()[column], full.means(name).pairs()[column])
    assert np.isfinite(absorbed.means("Sex").pairs()["estimate"]).all()
    assert any("empty cell" in note for note in absorbed.means("Age").pairs().notes)


def test_degrees_of_freedom_without_bound_are_infinite():
    random = np.random.default_rng(0)
    data = {"x": np.tile([0, 1], 200), "id": np.repeat(np.arange(20), 20)}
    data["y"] = np.repeat(random.poisson(np.exp(1 + random.normal(size=20))[data["id"][::2]]), 2)
    fit = ab.mixed("y ~ x + (1 | id)", data, family="poisson")
    assert np.isinf(fit.tidy()["df"][1]) and "1000000" not in str(fit)
    assert_close(fit.test("x = 0").p_value, 1, atol=1e-4)
    assert np.isfinite(fit.means("x").pairs()["conf_low"]).all()
    assert np.isfinite(fit.interval()["lower"]).all() and np.isfinite(fit.anova()["p_value"]).all()
