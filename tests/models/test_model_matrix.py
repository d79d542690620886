import numpy as np
import pytest
from support import assert_close, dataset

import abline as ab

PRESTIGE = dataset("Prestige")


@pytest.mark.parametrize(
    ("verb", "formula"), [("lm", "prestige ~ type * log(income)"), ("gam", "prestige ~ type + s(income)")]
)
def test_it_times_the_coefficients_is_the_fit(verb, formula):
    fit = getattr(ab, verb)(formula, PRESTIGE, weights="education")
    matrix = fit.model_matrix().to_pandas()
    assert list(matrix) == list(fit.coef.keys()) and matrix.isna().all(axis=1).sum() == 4
    assert_close(matrix.to_numpy() @ np.asarray(fit.coef), fit.fitted)


def test_outcomes_share_the_formulas_columns():
    matrix = ab.multinomial("type ~ women", PRESTIGE.dropna()).model_matrix()
    assert matrix.columns == ["(Intercept)", "women"]


def test_absorbed_effects_leave_the_columns_as_they_were():
    data = PRESTIGE.dropna()
    assert_close(ab.lm("prestige ~ women | type", data).model_matrix()["women"], data.women)


def test_a_model_without_terms_refuses():
    with pytest.raises(ab.AblineError, match="no model matrix"):
        ab.nls("prestige ~ a * income^b", PRESTIGE, start={"a": 1, "b": 0.4}).model_matrix()
