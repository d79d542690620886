import warnings

import numpy as np
import pandas as pd
import pytest
from support import assert_close

import abline as ab

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RANDOM.uniform(1, 5, 90), "z": RANDOM.normal(size=90), "site": np.arange(90) // 10})
DATA["y"] = 5 + DATA.x + DATA.site / 3 + RANDOM.normal(size=90)
DATA["sex"] = ["male", "Male", "female"] * 30
DATA["dose"] = np.tile([4, 6, 8], 30)
MODELS = {
    "lm": lambda: ab.lm("y ~ x + sex", DATA),
    "glm": lambda: ab.glm("y ~ x + sex", DATA, family="gamma"),
    "robust": lambda: ab.robust("y ~ x + sex", DATA),
    "quantile": lambda: ab.quantile("y ~ x + sex", DATA),
    "ridge": lambda: ab.ridge("y ~ x + sex", DATA),
    "gls": lambda: ab.gls("y ~ x", DATA, variance="sex"),
    "gam": lambda: ab.gam("y ~ s(x) + sex", DATA),
    "iv": lambda: ab.iv("y ~ x + sex | I(x + z/9) + sex", DATA),
    "mixed": lambda: ab.mixed("y ~ x + sex + (1 | site)", DATA),
    "groups": lambda: ab.mixed("y ~ x + (1 | site) + (1 | sex)", DATA),
    "nls": lambda: ab.nls("y ~ a*x + b*(sex == 'male')", DATA, start={"a": 1, "b": 0}),
    "system": lambda: ab.system({"a": "y ~ x + sex", "b": "z ~ sex"}, DATA),
    "sem": lambda: ab.sem("y ~ x + sex", DATA[DATA.sex != "female"]),
    "boxcox": lambda: ab.boxcox("y ~ x + sex", DATA),
    "ace": lambda: ab.ace("y ~ x + sex", DATA),
    "compared": lambda: ab.lm("y ~ I(sex == 'male')", DATA),
    "listed": lambda: ab.lm("y ~ ifelse(sex %in% c('male', 'other'), x, 0)", DATA),
}


@pytest.mark.parametrize("model", MODELS)
def test_levels_spelt_two_ways_are_named_once_and_printed(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        text = " ".join(str(MODELS[model]()).split())
    (raised,) = [w for w in caught if "'male' and 'Male'" in str(w.message)]
    assert (raised.category, raised.filename) == (ab.AblineWarning, __file__)
    assert str(raised.message) in text


@pytest.mark.parametrize(
    "twin", ["New York ", " New York", "NEW YORK", "New\xa0York", "New  York", "New York\u200b"]
)
def test_padding_of_any_kind(twin):
    with pytest.warns(ab.AblineWarning, match="levels of sex differ only by case or spaces"):
        ab.lm("y ~ sex", DATA.assign(sex=["New York", twin, "York"] * 30))


def test_what_follows_a_fit_does_not_repeat_the_warning():
    with pytest.warns(ab.AblineWarning):
        fit = ab.lm("y ~ x * sex", DATA)
    assert len(fit.anova(3)) == 4
    assert "'Male'" in str(fit.without([0]))


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("tolower(trimws(sex))", 2),
        ("I(sex %in% c('male', 'Male'))", 2),
        ("I(sex == 'male' | sex == 'Male')", 2),
        ("I(sex == 'female')", 2),
        ("factor(sex, levels = c('female', 'male', 'Male'))", 3),
    ],
)
def test_a_formula_that_settles_the_spellings_gets_no_warning(right, columns):
    assert len(ab.lm(f"y ~ {right}", DATA).coef) == columns


def test_the_numbers_given_to_levels_are_printed():
    assert "4 = 1, 6 = 2 and 8 = 3" in str(ab.lm("y ~ as.numeric(factor(dose))", DATA))


def test_numbers_held_as_text_keep_their_values():
    assert_close(ab.lm("y ~ as.numeric(dose)", DATA.astype({"dose": str})).coef, ab.lm("y ~ dose", DATA).coef)


def test_a_number_that_is_no_place_names_its_level():
    assert list(ab.lm("y ~ relevel(factor(dose), ref = 6)", DATA).coef.keys())[1].endswith(")4")


@pytest.mark.parametrize(
    "right",
    [
        "as.numeric(factor(dose))",
        "factor(dose, labels = c('a', 'b', 'c'))",
        "interaction(dose, x > 3)",
        "I(as.ordered(dose) > '4')",
    ],
)
def test_learned_levels_are_replayed_and_a_new_one_is_refused(right):
    fit = ab.lm(f"y ~ {right}", DATA)
    assert_close(fit.predict(DATA.iloc[[5]]), fit.fitted[5], rtol=1e-12)
    with pytest.raises(ab.AblineError, match="not seen"):
        fit.predict({"dose": [5], "x": [1]})
