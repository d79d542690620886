import numpy as np
import pandas as pd
import pytest
from support import assert_close, reference

import abline as ab
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification

CASES = dict(reference("formulas"))
DATA = pd.DataFrame(CASES.pop("data")).astype({"o": pd.CategoricalDtype(["S", "M", "L"], ordered=True)})
PROBE = np.sin(np.arange(1, len(DATA) + 1))


def sample_of(formula, data=DATA):
    return Sample.learn(Specification(parse_formula(formula)), data).announced()


@pytest.mark.parametrize("formula", CASES)
def test_columns_and_names_are_those_of_r(formula, chunk_rows):
    chunk_rows(17)
    sample = sample_of(formula)
    assert list(sample.design.layout.names) == CASES[formula]["names"]
    for rows in (sample, sample.precisely()):
        sums = rows.total(lambda batch: PROBE[batch.positions] @ batch.x.to_array())
        assert_close(sums, CASES[formula]["sums"], rtol=1e-9, atol=1e-9)


def test_there_are_some_hundreds_of_cases():
    assert len(CASES) > 300


@pytest.mark.parametrize(
    "term", ["poly(a, 3)", "bs(a, df = 5)", "ns(a, 3)", "scale(a)", "I(a - mean(a))", "factor(k)", "g"]
)
def test_what_was_learned_is_replayed_on_new_rows(term):
    fit = ab.lm(f"y ~ {term}", DATA)
    assert_close(fit.predict(DATA.iloc[[7]]), fit.fitted[7], rtol=1e-12)


def test_a_natural_spline_is_straight_beyond_the_data():
    with pytest.warns(ab.AblineWarning, match="far outside"):
        beyond = ab.lm("y ~ ns(a, 3)", DATA).predict({"a": [20, 30, 40]})
    assert_close(beyond[0] + beyond[2], 2 * beyond[1], rtol=1e-12)


def test_other_spellings():
    assert (
        sample_of("y ~ C(k) + I(a**2)").design.layout.names
        == sample_of("y ~ factor(k) + I(a^2)").design.layout.names
    )


def test_text_sorts_as_in_english():
    levels = ["<5", ">5", "10", "2", "a b", "a_b", "a-b", "ab", "Ab", "é", "f", "Z"]
    with pytest.warns(ab.AblineWarning, match="'ab' and 'Ab'"):
        sample = sample_of("y ~ 0 + g", {"y": np.arange(24.0), "g": levels[::-1] * 2})
    assert sample.design.layout.names == tuple(f"g{level}" for level in levels)


def test_columns_that_would_share_a_name_are_told_apart():
    assert sample_of("y ~ g + gcherry", DATA.assign(gcherry=DATA.a)).design.layout.names[-2:] == (
        "gcherry",
        "gcherry.1",
    )


def test_own_functions_get_arrays_and_cannot_change_the_data():
    def doubled(x):
        x *= 2
        return x

    data = {"y": DATA.y.to_numpy(), "a": DATA.a.to_numpy().copy()}
    fit = ab.lm("y ~ f(a)", data, functions={"f": doubled})
    assert_close(fit.coef, ab.lm("y ~ I(2*a)", DATA).coef)
    assert_close(data["a"], DATA.a, rtol=0)


def test_a_function_of_other_rows_is_refused():
    with pytest.raises(ab.AblineError, match="depends on other rows"):
        ab.lm("y ~ centred(a)", DATA, functions={"centred": lambda x: x - x.mean()})


def test_a_fault_in_the_branch_not_taken_is_no_fault():
    assert ab.lm("y ~ ifelse(b > 0, log(b), 0)", DATA).glance()["nobs"] == len(DATA)


def test_thousands_of_terms():
    random = np.random.default_rng(0)
    data = {f"x{k}": random.normal(size=3) for k in range(3000)}
    assert len(sample_of("x0 ~ " + " + ".join(list(data)[1:]), data).design.layout.names) == 3000


def test_a_row_beyond_the_breaks_is_counted_as_left_out():
    fit = ab.lm("y ~ cut(k, c(1, 2, 4))", DATA)
    assert fit.glance()["nobs"] == (DATA["k"] > 1).sum()
    assert f"{(DATA['k'] == 1).sum()} of {len(DATA)} rows left out" in str(fit)


@pytest.mark.parametrize(
    "left", ["qlogis(a/10)", "atanh(a/10)", "bcPower(a, 0.3)", "bcPower(a, 0)", "scale(a)"]
)
def test_an_exact_fit_goes_back_to_the_original_scale(left):
    data = DATA.assign(z=ab.lm(f"{left} ~ 1", DATA).residuals)
    with pytest.warns(ab.AblineWarning):
        fit = ab.lm(f"{left} ~ z", data)
    assert_close(fit.predict(data, original_scale=True), DATA["a"], rtol=1e-9)
