import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from support import assert_close

import abline as ab
from abline.data.open import open_new
from abline.formula.rows import new_rows


def world(size=1000):
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, size))
    eta, g = x + z + x * z, np.where(x > 0, "b", "a")
    columns = {"y": eta + noise, "square": x**2 + noise, "by_g": (g == "b") * z + noise / 2}
    columns |= {"yes": 1 * (random.random(size) < expit(eta)), "count": random.poisson(np.exp(eta / 3))}
    columns["rank"] = pd.cut(eta + random.logistic(size=size), [-99, -1, 1, 99], labels=list("lmh"))
    return pd.DataFrame(
        columns | {"x": x, "z": z, "g": g, "positive": np.exp(x), "whole": np.rint(20 * x).astype(int)}
    )


def hidden(data, column):
    return data.assign(**{column: data[column].mask(np.random.default_rng(1).random(len(data)) < 0.4)})


@pytest.mark.parametrize(
    ("model", "formula", "column", "options"),
    [
        (ab.lm, "y ~ x * z", "x", {}),
        (ab.lm, "y ~ x * z", "y", {}),
        (ab.lm, "square ~ x + I(x^2)", "x", {}),
        (ab.lm, "y ~ log(positive) * z", "positive", {}),
        (ab.lm, "by_g ~ g * z", "g", {}),
        (ab.glm, "yes ~ x * z", "x", {"family": "binomial"}),
        (ab.glm, "count ~ x * z", "x", {"family": "poisson"}),
        (ab.ordinal, "rank ~ x * z", "x", {}),
        (ab.ordinal, "rank ~ x * z", "rank", {}),
    ],
)
def test_the_last_term_is_that_of_the_whole_table(model, formula, column, options):
    whole = model(formula, world(), **options)
    data = hidden(world()[whole.sample.design.columns], column)
    fit = ab.impute(data, m=4).fit(model, formula, **options)
    term = max(whole.coef.keys(), key=lambda name: (":" in name, "^" in name))
    assert abs(fit.coef[term] - whole.coef[term]) < 2 * fit.se[term]
    assert "drawn again" in fit.notes[-1]


def test_a_smooth_keeps_its_curve():
    fit = ab.impute(hidden(world(400)[["square", "x"]], "x"), m=3).fit(ab.gam, "square ~ s(x, k = 5)")
    assert_close(fit.predict({"x": [-1.5, 0, 1.5]}), [2.25, 0, 2.25], atol=0.3)


def test_a_new_formula_gets_new_tables_and_can_be_compared():
    filled = ab.impute(hidden(world(200)[["y", "x", "z"]], "x"), m=3)
    plain, crossed = (filled.fit(ab.lm, formula) for formula in ("y ~ x + z", "y ~ x * z"))
    assert_close(pickle.loads(pickle.dumps(plain)).update(". ~ . + x:z").coef, crossed.coef)
    assert_close(ab.anova(plain, crossed)["statistic"][1], crossed.test("x:z = 0").statistic)
    table = filled.sensitivity(ab.lm, "y ~ x * z", shifts=[0]).to_pandas().set_index(["term", "analysis"])
    assert_close(table.estimate["x:z"][["imputed", "x +0 SD"]], [crossed.coef["x:z"]] * 2)


def test_whole_numbers_and_the_users_tables_are_no_obstacle():
    data = pl.from_pandas(hidden(world(200)[["y", "whole", "z"]], "whole")).cast({"whole": pl.Int8})
    filled = ab.impute(data, m=3)
    before = filled.dataset(0)
    assert abs(filled.fit(ab.lm, "y ~ whole * z").coef["whole:z"] - 0.05) < 0.015
    assert filled.dataset(0).equals(before)


def test_a_term_that_is_undefined_beyond_the_data_takes_observed_values():
    data = hidden(world(200)[["y", "x"]].assign(x=lambda d: expit(3 * d.x)), "x")
    fit = ab.impute(data, m=3).fit(ab.lm, "y ~ log(x / (1 - x))")
    assert abs(fit.coef[1] - 1 / 3) < 0.15 and "drawn again" in fit.notes[-1]


def test_a_model_that_changes_the_table_is_warned_of():
    filled = ab.impute(hidden(world(200)[["y", "x", "z"]], "x"), m=2)
    with pytest.warns(ab.AblineWarning, match="could not be made to agree with x:z"):
        filled.fit(lambda formula, table: ab.lm(formula, table.assign(x=-table.x)), "y ~ x * z")


def extremes_missing():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 600))
    y = x + x**2 + noise
    return {"y": y, "x": np.where(random.random(600) < expit(3 * (y - 1) / 2 - 1), np.nan, x)}


def test_chains_run_on_to_reach_extreme_values_and_say_that_they_are_a_guess():
    with pytest.warns(ab.AblineWarning, match="beyond all that were observed"):
        fit = ab.impute(extremes_missing(), m=6).fit(ab.lm, "y ~ x + I(x^2)")
    assert abs(fit.coef[2] - 1) < 0.15


def test_chains_that_are_stopped_too_soon_say_so():
    with pytest.warns(ab.AblineWarning) as caught:
        ab.impute(extremes_missing(), m=20, iterations=4).fit(ab.lm, "y ~ x + I(x^2)")
    assert any("not converged after 4 iterations" in str(own.message) for own in caught)


def test_a_nonlinear_curve_is_warned_of():
    filled = ab.impute(hidden(world(200)[["y", "x"]], "x"), m=2)
    with pytest.warns(ab.AblineWarning, match="intervals may not cover"):
        filled.fit(ab.nls, "y ~ a * exp(k * x)", start={"a": 1, "k": 0.1})


def test_a_pooled_fit_warns_of_the_terms_that_it_now_has():
    plain = ab.pool(
        [ab.lm("y ~ x + z", own) for own in ab.impute(hidden(world(200)[["y", "x", "z"]], "x"), m=2).datasets]
    )
    with pytest.warns(ab.AblineWarning, match="agree with x:z"):
        crossed = plain.update(". ~ . + x:z")
    assert not plain.warnings and not crossed.update(". ~ . - x:z").warnings


@pytest.mark.filterwarnings("ignore:Unless the tables were imputed to agree")
@pytest.mark.parametrize("term", ["ns(x, 3)", "poly(x, 2)", "scale(x)"])
def test_pooled_coefficients_are_of_one_basis(term):
    tables = ab.impute(hidden(world(200)[["y", "x"]], "x"), m=3).datasets
    fit, new = ab.pool([ab.lm(f"y ~ {term}", table) for table in tables]), {"x": [-1.0, 0.3, 2.0]}
    first = fit.fits[0].predictor
    by_coefficients = first.predict(
        next(new_rows(first.needs, open_new(new)).map(lambda b: b)), fit.coef.values()
    )
    assert_close(by_coefficients, fit.predict(new))
