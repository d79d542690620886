"""Advice never deletes an outcome of the response, and never removes a predictor."""

import numpy as np
import pandas as pd
import pytest

import abline as ab

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


def visitors(n, rate):
    random = np.random.default_rng(0)
    bought = (random.random(n) < rate).astype(int)
    columns = {"arm": random.choice(["A", "B"], n), "age": random.normal(40, 9, n), "bought": bought}
    return pd.DataFrame(columns).assign(
        spent=bought * random.lognormal(3, 0.5, n),
        items=bought * random.integers(1, 4, n),
        price=np.where(bought, 100, 20),
        stars=np.where(bought, 1, random.choice([9, 10], n)),
        shop=random.integers(0, 30, n),
    )


@pytest.mark.parametrize("response", ["bought", "spent", "items", "price", "stars"])
@pytest.mark.parametrize(("n", "rate"), [(300, 0.03), (4000, 0.0325), (30_000, 0.002)])
def test_buyers_are_not_outliers(response, n, rate):
    diagnosis = ab.lm(f"{response} ~ arm + age", visitors(n, rate)).check()
    assert diagnosis["outlier"].status == "clear" and not diagnosis["outlier"].rows
    assert diagnosis.concerns and not any("without" in finding.call for finding in diagnosis)


@pytest.mark.parametrize(
    ("verb", "more"), [("ridge", ""), ("gls", ""), ("gam", ""), ("glm", ""), ("mixed", "+ (1 | shop)")]
)
def test_nor_in_other_families(verb, more):
    fit = getattr(ab, verb)(
        f"bought ~ arm + age {more}",
        visitors(1500, 0.03),
        **({"family": "gaussian"} if verb == "glm" else {}),
    )
    assert not any(finding.rows for finding in fit.check().concerns)


def test_a_yes_or_no_response_is_sent_to_a_logistic_model():
    assert 'family="binomial"' in ab.lm("bought ~ arm", visitors(4000, 0.0325)).check().concerns[0].call


@pytest.mark.parametrize(("rows", "value"), [([5], 55), ([5, 50, 90, 120], 999)])
def test_errors_in_a_response_of_few_values_are_still_found(rows, value):
    data = visitors(300, 0).assign(score=np.random.default_rng(1).integers(1, 6, 300))
    data.loc[rows, "score"] = value
    assert sorted(ab.lm("score ~ age", data).check().concerns[0].rows) == rows


@pytest.mark.parametrize("first_year", [0, 1])  # the treatment is aliased with the states, or nearly
def test_the_treatment_of_a_panel_stays(first_year):
    state, year = np.divmod(np.arange(600), 30)
    treated = ((state < 10) & (year >= first_year)).astype(int)
    data = {"state": state, "treated": treated, "y": np.random.default_rng(0).normal(size=600)}
    fit = ab.lm("y ~ factor(state) + treated", data)
    finding = fit.check()["collinearity"]
    assert finding.status == "concern" and "treated" in finding.terms
    assert finding.call in ("fit.vif()", "fit.summary()")


def test_a_predictor_that_separates_stays():
    fit = ab.glm("y ~ x", {"x": np.repeat([0, 1], 20), "y": [0, 1] * 10 + [1] * 20}, family="binomial")
    assert fit.check()["separation"].call == "fit.anova(2)"
    assert fit.anova(2)["p_value"][0] < 0.001
