import json
import pickle

import numpy as np
import pytest
from scipy import stats
from support import assert_close, data_path, dataset, run

import abline as ab
from abline.transform.advise import advice, search

pytestmark = pytest.mark.filterwarnings("ignore:.*leave out the outlying")


def made(truth, rows=200, seed=1):
    random = np.random.default_rng(seed)
    (a, b), g = random.uniform(1, 5, (2, rows)), random.choice(list("pqr"), rows)
    return {"y": truth(a, b, g, random.normal(size=rows)), "a": a, "b": b, "g": g}


@pytest.mark.parametrize(
    ("truth", "want"),
    [
        (lambda a, b, g, e: 9 + a + b + e, "y ~ a + b + g"),
        (lambda a, b, g, e: a + b, "y ~ a + b + g"),
        (lambda a, b, g, e: a**2 * np.exp(b + e / 5), "log(y) ~ log(a) + b + g"),
        (lambda a, b, g, e: (a + b + e / 3) ** 2, "sqrt(y) ~ a + b + g"),
        (lambda a, b, g, e: 1 / (a - b + e / 3), "1/y ~ a + b + g"),
        (lambda a, b, g, e: -np.exp(a + e / 3), "log(-y) ~ a + b + g"),
        (lambda a, b, g, e: (a - 3) ** 2 + b + e / 2, "y ~ poly(a, 2) + b + g"),
        (lambda a, b, g, e: 2 * np.sin(3 * a) + b + e, "y ~ ns(a, df = 6) + b + g"),
        (lambda a, b, g, e: a * (g == "q") + b + e / 2, "y ~ a * g + b"),
        (lambda a, b, g, e: a * (b + 2 * (g == "q")) + e, "y ~ a * (b + g)"),
    ],
)
def test_the_true_formula_is_recommended_and_runs(truth, want):
    data = made(truth)
    found = ab.advise("y ~ a + b + g", data)
    assert found.formula == want
    assert bool(found.changes) == (want != found.given)


def test_sound_models_are_left_alone():
    formulas = [
        ab.advise("y ~ .", made(lambda a, b, g, e: 9 + a + e, 60, seed)).formula for seed in range(12)
    ]
    assert formulas.count("y ~ .") >= 10


def test_the_gain_is_the_likelihood_of_each_row_under_a_fit_to_the_others():
    cars = dataset("cars").assign(w=np.linspace(1, 2, 50))

    def loglik(formula, values, slopes):
        total = 0.0
        for row in cars.index:
            fit = ab.lm(formula, cars.drop(row), weights="w")
            ends, df = fit.interval(cars.loc[[row]], "prediction", weights="w"), fit.df_residual
            spread = (ends["upper"] - ends["estimate"]) / stats.t.ppf(0.975, df)
            total += stats.t.logpdf(values[row], df, ends["estimate"], spread)[0] + np.log(slopes[row])
        return total

    y, found = cars["dist"], ab.advise("dist ~ speed", cars, weights="w")
    gain = loglik("sqrt(dist) ~ speed", y**0.5, 0.5 / y**0.5) - loglik("dist ~ speed", y, y**0)
    assert found.formula == "sqrt(dist) ~ speed"
    assert_close(found.candidates["gain"][0], gain, rtol=1e-7)
    weighted = ab.lm(found.formula, cars, weights="w")
    assert_close(found.fit().coef, weighted.coef)
    assert_close(found.candidates["rmse"][0], ab.compare({"best": weighted}, cars)["rmse"])


def test_a_needless_transformation_is_undone_and_a_sound_one_kept():
    assert ab.advise("log(y) ~ log(a)", made(lambda a, b, g, e: 4 * a + e / 2)).formula == "y ~ a"
    assert ab.advise("log10(y) ~ a", made(lambda a, b, g, e: np.exp(a + e / 2))).formula == "log10(y) ~ a"


def test_one_wild_row_does_not_decide():
    data = made(lambda a, b, g, e: 9 + a + e, rows=80, seed=2)
    data["y"][6] *= 10
    with pytest.warns(ab.AblineWarning, match="outlying row 7. .* would make 1/y"):
        assert ab.advise("y ~ a", data).formula == "y ~ a"


def test_outliers_are_judged_on_the_scale_that_is_chosen():
    data = made(lambda a, b, g, e: 1 / (a - b + e / 3), rows=80)
    data["y"][[3, 40]] = 0.011, -0.017
    with pytest.warns(ab.AblineWarning, match=r"outlying rows 4 and 41\. "):
        assert ab.advise("y ~ a + b", data).formula == "1/y ~ a + b"


def test_units_and_offsets_change_nothing():
    data = made(lambda a, b, g, e: np.exp((a * b + e) / 4))
    plain, odd = (
        ab.advise("y ~ a + b", d)
        for d in (data, {"y": data["y"] * 1e-40, "a": data["a"] * 1e3 + 1.7e9, "b": data["b"]})
    )
    assert plain.formula == odd.formula == "log(y) ~ a * b"
    assert_close(odd.evidence["gain"][0], plain.evidence["gain"][0], rtol=1e-6)


def test_odd_names_offsets_and_a_missing_intercept_survive():
    data = made(lambda a, b, g, e: b + 9 * np.log(a) + e / 3)
    data = {"net yield": data["y"], "dose (g)": data["a"], "b": data["b"]}
    found = ab.advise("`net yield` ~ 0 + `dose (g)` + offset(b)", data)
    assert found.formula == "`net yield` ~ 0 + log(`dose (g)`) + offset(b)"
    assert "offset fixes the scale" in repr(found)


def test_a_ratio_on_the_left_is_transformed_whole():
    assert ab.advise("I(y/b) ~ a", made(lambda a, b, g, e: b * np.exp(a + e / 3))).formula == "log(y/b) ~ a"


def test_zeros_and_a_level_with_one_row():
    data = made(lambda a, b, g, e: np.random.default_rng(0).poisson(np.exp(a - 2)))
    data["g"][0] = "z"
    found = ab.advise("y ~ a + g", data)
    assert found.formula.split(" ~")[0] in ("sqrt(y)", "log1p(y)")
    assert np.isfinite(found.candidates["gain"]).all()
    assert "poisson" in repr(found)


def test_a_sample_is_searched_but_the_advice_suits_every_row(monkeypatch):
    monkeypatch.setattr(advice, "SEARCH_ROWS", 100)
    data = made(lambda a, b, g, e: 9 * np.log(a) + e / 5, rows=3000)
    data["a"][5] = 0.0
    found = ab.advise("y ~ a", data)
    assert "random 100 of the 3,000" in repr(found)
    assert found.changes
    assert found.fit().glance()["nobs"] == 3000


def test_an_interaction_is_found_among_too_many_to_try(monkeypatch):
    monkeypatch.setattr(search, "MOST_PAIRS", 8)
    x = np.random.default_rng(0).normal(size=(7, 150))
    data = {f"x{k}": x[k] for k in range(6)} | {"y": x[2] * x[4] + x[6] / 2}
    assert ab.advise("y ~ .", data).formula == "y ~ x0 + x1 + x2 * x4 + x3 + x5"


def test_refusals_name_the_cause():
    with pytest.raises(ab.AblineError, match="glm"):
        ab.advise("am ~ wt", dataset("mtcars"))
    with pytest.raises(ab.AblineError, match="too few"):
        ab.advise("mpg ~ wt + hp", dataset("mtcars")[:7])


def test_plots_pickling_and_the_command():
    found = pickle.loads(pickle.dumps(ab.advise("infantMortality ~ ppgdp", dataset("UN"))))
    assert found.formula in found.chart().panels[0].marks[1].texts
    assert len(found.chart("before_after").panels) == 4
    content = json.loads(run("advise", "infantMortality ~ ppgdp", data_path("UN"), "--format", "json").stdout)
    assert content["formula"] == found.formula == "log(infantMortality) ~ log(ppgdp)"
    assert content["candidates"][0]["rmse"] < content["candidates"][-1]["rmse"]
