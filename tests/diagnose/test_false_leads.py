"""Tables on which a plausible finding would be the wrong one."""

import numpy as np
import pandas as pd
import pytest
from diagnose.test_following import followed
from scipy.special import expit
from support import assert_close, dataset

import abline as ab

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


def first(fit):
    return fit.check().concerns[0]


@pytest.fixture
def r():
    return np.random.default_rng(0)


def test_ties_from_rounding_are_not_copies(r):
    x = r.exponential(4, 1000).round()
    data = {"x": x, "y": r.poisson(np.exp(2.7 + 0.12 * x))}
    assert ab.lm("y ~ x", data).check()["duplicates"].status == "clear"
    walks = 100 + np.random.default_rng(3).normal(size=(2, 300)).cumsum(1).round()
    assert first(ab.lm("y ~ x", {"y": walks[0], "x": walks[1]})).code == "non_stationary"


def test_the_number_of_a_row_is_no_exposure(r):
    index = np.arange(1, 301)
    data = pd.DataFrame({"y": r.poisson(index / 30), "x": r.normal(size=300), "size": index})
    assert ab.glm("y ~ x", data, family="poisson").check()["exposure"].status == "clear"
    measured = data.assign(size=index * 1.5)
    assert ab.glm("y ~ x", measured, family="poisson").check()["exposure"].status == "concern"


def test_counts_that_tail_off_are_no_score(r):
    y = r.permutation(np.repeat(np.arange(10), [4141, 782, 174, 30, 24, 9, 12, 12, 5, 1]))
    assert "negative_binomial" in first(ab.lm("y ~ x", {"y": y, "x": r.normal(size=len(y))})).call


def test_large_counts_reach_poisson(r):
    x, z = r.normal(size=(2, 300))
    data = {"y": r.poisson(np.exp(4 + 0.4 * x + 0.4 * z)), "x": x, "z": z}
    assert 'family="poisson"' in first(ab.lm("y ~ x + z", data)).call


def test_a_few_groups_are_not_a_curve_in_their_trait(r):
    g = r.integers(0, 6, 200)
    y = np.array([1, -1, 1.5, -1, 0.5, -1])[g] + r.normal(size=200)
    data = {"y": y, "x": np.array([0.13, 0.52, 1.21, 1.74, 2.38, 3.16])[g], "lab": [f"l{k}" for k in g]}
    assert first(ab.lm("y ~ x", data)).terms == ["lab"]


def test_groups_with_gaps_get_a_mend_that_loses_no_row():
    data = dataset("sleepstudy")
    data.loc[::17, "Subject"] = np.nan
    assert first(ab.lm("Reaction ~ Days", data)).apply().glance()["nobs"] == len(data)


@pytest.mark.parametrize("response", ["yes", "score", "count", "share", "shifted"])
def test_absorbed_effects_outlive_every_mend(r, response):
    firm, year, x = r.integers(0, 40, 600), r.integers(0, 15, 600), r.normal(size=600)
    e = 0.5 * x + r.normal(size=40)[firm] + r.normal(size=600)
    responses = {
        "yes": 1 + (e > 0),
        "score": 1 + np.digitize(e, [-2, -1, -0.5, 0.5]),
        "count": r.poisson(np.exp(e / 2)),
        "share": expit(2 * e),
        "shifted": e - year,
    }
    data = pd.DataFrame({"y": responses[response], "x": x + year / 5, "firm": firm})
    data["wave"] = [f"w{k}" for k in year]
    steps, last = followed(ab.lm("y ~ x | firm", data), data)
    assert steps and steps[0].call and "firm" in last.formula.split("|")[1]


def test_categories_take_the_place_of_a_square(r):
    x = np.tile(np.arange(1, 7), 30)
    data = {
        "y": np.array([0, 2, -1, 3, 0, 2.5])[x - 1] + r.normal(size=180),
        "x": x,
        "g": np.arange(180) // 6,
    }
    assert "I(x^2)" not in first(ab.mixed("y ~ x + I(x^2) + (1 | g)", data)).apply().formula


def test_a_response_that_wanders_alone(r):
    data = {"y": r.normal(size=400).cumsum(), "x": r.normal(size=400), "month": np.arange(400)}
    for formula in ("y ~ x", "y ~ month"):
        found = first(ab.lm(formula, data))
        assert "random_walk" in found.call and ", y wanders," in found.message


def test_a_robust_fit_is_offered_logarithms():
    assert "log(brain) ~ log(body)" in first(ab.robust("brain ~ body", dataset("Animals"))).call


def test_percentages_get_a_logit_whose_effects_are_in_points(r):
    x = r.normal(size=300)
    mean = expit(1 + 1.2 * x)
    data = {"y": 100 * r.beta(8 * mean, 8 * (1 - mean)).clip(max=0.9999) - r.uniform(0, 0.01, 300), "x": x}
    mended = first(ab.lm("y ~ x", data)).apply()
    assert mended.options()["family"] == "quasibinomial"
    for column in ("estimate", "std_error"):
        assert_close(mended.slopes(original_scale=True)[column], 100 * mended.slopes()[column], rtol=1e-6)
    assert_close(mended.predict(original_scale=True), 100 * mended.fitted)


def test_a_short_table_of_proportions_loses_no_row():
    x = np.linspace(-7, 8, 25)
    assert first(ab.lm("y ~ x", {"y": expit(1.5 * x).round(2), "x": x})).code == "response"


def test_a_name_that_needs_backticks_changes_no_finding(r):
    x = r.integers(1, 7, 300)
    y = np.array([0, 2, -1, 3, 0, 2.5])[x - 1] + r.normal(size=300)
    assert "factor(`the x`)" in first(ab.lm("y ~ `the x`", {"y": y, "the x": x})).call
    data = dataset("Orthodont").rename(columns={"Sex": "the sex"})
    fit = ab.mixed("distance ~ age + `the sex` + (age | Subject)", data)
    assert first(fit).apply().options()["variance"] == "the sex"


def test_advice_in_words_stays_when_its_call_would_lose_a_trait(r):
    g = np.repeat(np.arange(60), 5)
    level, trait = r.normal(size=(2, 60))[:, g]
    x = level + r.normal(size=300)
    data = {"y": x - 2 * level + trait + r.normal(size=300), "x": x, "trait": trait, "g": g}
    found = ab.mixed("y ~ x + trait + (1 | g)", data).check()["between_within"]
    assert "each group's mean of x" in found.advice and not found.call


def test_labelled_doses_are_a_curve(r):
    dose = np.repeat([0.5, 1, 2, 4, 8, 16], 15)
    data = {"y": 3 * np.log(dose) + r.normal(size=90), "dose": dose, "arm": [f"d{k}" for k in dose]}
    assert "log(dose)" in first(ab.lm("y ~ dose", data)).call


def test_a_shared_trend_is_no_relation(r):
    year = np.arange(1920, 2020)
    y, x = 0.08 * (year - 1920) + r.normal(size=(2, 100))
    assert first(ab.lm("y ~ x", {"y": y, "x": x, "year": year})).apply().formula == "y ~ x + year"
    assert not ab.lm("y ~ x", {"y": x + r.normal(size=100), "x": x, "year": year}).check().concerns


def test_overdispersed_counts_are_not_sent_to_the_identity_link():
    fit = ab.glm("art ~ fem + kid5 + ment", dataset("bioChemists"), family="poisson")
    assert first(fit).call == 'fit.update(family="negative_binomial")'


def test_a_split_plot_is_found_when_its_blocks_are_numbered():
    oats = pd.DataFrame(dataset("oats"))
    oats["Block"] = oats.groupby(oats.pop("B"))["Y"].transform("mean").rank(method="dense")
    assert first(ab.lm("Y ~ Block + N * V", oats)).terms == ["Block:V"]


def test_errors_that_carry_over_within_clusters_are_not_denied():
    fit = ab.lm("log(violent) ~ law | state + year", dataset("Guns"), cluster="state")
    assert "within a cluster" in fit.check()["autocorrelation"].message


def test_a_power_far_from_one_is_no_exposure():
    r = np.random.default_rng(0)
    x, size = r.normal(size=300), np.exp(r.normal(0, 0.2, 300))
    y = r.poisson(size**1.55 * r.gamma(2, 1.5, 300))
    fit = ab.glm("y ~ x", {"y": y, "x": x, "size": size}, family="poisson")
    assert fit.check()["exposure"].status == "clear"
