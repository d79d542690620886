"""The numbers in each sentence are the model's own."""

import numpy as np
from support import dataset

import abline as ab
from abline.diagnose.plain_words import plain_words

MROZ, UN = dataset("Mroz"), dataset("UN")


def words(fit):
    return " ".join(plain_words(fit))


def test_a_curve_that_turns_is_given_no_slope():
    fit = ab.glm("lfp ~ lwg + I(lwg^2)", MROZ)
    text, turn = words(fit), fit.estimate("-lwg / (2 * I(lwg^2))").estimate
    assert "No one slope describes lwg" in text and "For each" not in text
    assert f"where lwg is about {turn:.1f}, then rises" in text


def test_the_step_suits_the_variable():
    fit = ab.glm("infantMortality ~ ppgdp", UN, family="quasipoisson")
    fall = -100 * np.expm1(10_000 * fit.coef["ppgdp"])
    assert f"rise of 10,000 in ppgdp, the model puts the mean of infantMortality {fall:.1f}% lower" in words(
        fit
    )


def test_logarithms_are_read_as_ratios():
    fit = ab.lm("log10(infantMortality) ~ log2(ppgdp)", UN)
    fall = 100 * (1 - 10 ** fit.coef["log2(ppgdp)"])
    assert (
        f"doubling of ppgdp, the model puts the geometric mean of infantMortality {fall:.1f}% lower"
        in words(fit)
    )


def test_a_probit_with_an_interaction_is_in_points_within_each_level():
    fit = ab.glm("lfp ~ age * wc", MROZ, link="probit")
    text, (no, yes) = words(fit), -100 * fit.slopes("age", by="wc")["estimate"]
    assert "the probability that lfp is yes" in text and "age:wc" not in text
    assert (
        f"it is {no:.3g} percentage points lower" in text and f"{-yes:.3g} percentage points higher" in text
    )
    assert "which could be chance) where wc is yes" in text


def test_a_quantile_is_not_called_a_mean():
    text = words(ab.quantile("foodexp ~ income", dataset("engel"), tau=0.9))
    assert "the 0.9 quantile of foodexp 68.6 higher" in text and "mean" not in text


def test_a_shrunken_fit_claims_nothing_about_chance():
    text = words(ab.ridge("mpg ~ wt + I(hp > 150)", dataset("mtcars")))
    assert (
        "Where I(hp > 150) is TRUE rather than FALSE" in text and "chance" not in text and "p =" not in text
    )


def test_the_logarithm_of_a_ratio_gives_elasticities_and_no_interaction():
    fit = ab.lm("log(mpg) ~ log(hp / wt) + log(disp / wt)", dataset("mtcars"))
    text, rise = words(fit), 100 * (1.1 ** -np.asarray(fit.coef)[1:].sum() - 1)
    assert f"10% more of wt, the model puts the geometric mean of mpg {abs(rise):.3g}% " in text
    assert "depend on" not in text and "average" not in text
    assert "depend on am" in words(fit.update(". ~ log(hp / wt) * am"))
    assert "depend on wt" in words(fit.update(". ~ log(hp + wt)"))


def test_a_slope_shrunk_to_zero_is_no_effect():
    assert "gives qsec no effect." in words(ab.lasso("mpg ~ wt + qsec", dataset("mtcars"), penalty=3))


def test_a_level_that_is_a_number_is_short():
    assert "where third is 1.3333." in words(
        ab.lm("mpg ~ wt * third", dataset("mtcars").eval("third = am + 1/3"))
    )


def test_absorbed_effects_are_named():
    assert "within the levels of cyl and gear" in words(ab.lm("mpg ~ wt | cyl + gear", dataset("mtcars")))


def test_a_response_of_zeros_and_ones_has_a_probability():
    assert "the probability that am is 1 " in words(ab.glm("am ~ wt", dataset("mtcars")))


def test_a_tree_names_what_it_splits_on():
    fit = ab.tree("mpg ~ wt + am", dataset("mtcars"), complexity=0.3)
    assert "into 2 groups. What its splits gain comes from wt (100%)." in words(fit)
    assert "no split" in words(fit.update(complexity=0.9))


def test_an_outcome_that_is_a_number_does_not_run_into_its_effect():
    text = words(ab.ordinal("rating ~ temp + contact", dataset("wine")))
    assert "the probability that rating is 4 higher by 22.2 percentage points" in text


def test_a_sharp_bend_is_given_no_slope():
    fit = ab.nls("rate ~ Vm * conc / (K + conc)", dataset("Puromycin"), start={"Vm": 200, "K": 0.1})
    text = words(fit)
    assert "No one slope describes conc" in text and "For each" not in text
    assert "rises to 153 where conc is about 0.24, then rises" in text
    assert abs(fit.predict({"conc": [0.24]})[0] - 153) < 1


def test_a_resistant_line_is_not_said_to_give_the_mean():
    assert "the typical value of dist" in words(ab.line("dist ~ speed", dataset("cars")))
