import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from support import assert_close, data_path, dataset

import abline as ab


def errors(table):
    return dict(zip(table["model"], table["rmse"], strict=True))


def test_leaving_one_out_gives_press():
    cars = dataset("cars")
    rows = ab.lm("dist ~ speed", cars).augment()
    deleted = rows["residual"] / (1 - rows["leverage"])
    found, rmse = ab.compare(["dist ~ speed"], cars, folds=50), np.sqrt(np.mean(deleted**2))
    assert found.columns == ["model", "rmse", "mae", "std_error"]
    want = [rmse, np.abs(deleted).mean(), np.std(deleted**2, ddof=1) / np.sqrt(50) / (2 * rmse)]
    assert_close([found[name][0] for name in found.columns[1:]], want)


def test_knots_and_smearing_are_learned_inside_the_fold():
    trees, formula = dataset("trees"), "log(Volume) ~ ns(Girth, df = 3)"
    held_out = [ab.lm(formula, trees.drop(row)).predict(trees.loc[[row]], True)[0] for row in trees.index]
    found = ab.compare({"text": formula, "fit": ab.lm(formula, trees)}, trees, folds=31)
    assert_close(found["rmse"], [np.sqrt(np.mean((held_out - trees["Volume"]) ** 2))] * 2)


@pytest.mark.parametrize("method", ["cv", "bootstrap"])
def test_every_way_to_give_one_model_scores_the_same(method):
    data, formula = dataset("Prestige"), "log(income) ~ education + type"
    models = {
        "formula": formula,
        "fit": ab.lm(formula, data),
        "function": lambda train: ab.lm(formula, train),
        "predictor": lambda train: lambda new: ab.lm(formula, train).predict(new, original_scale=True),
        "pair": (formula, LinearRegression()),
    }
    found = ab.compare(models, data, method, folds=4, repeats=2 if method == "cv" else 15)
    assert_close(found["rmse"], [found["rmse"][0]] * 5)
    assert "4 of 102 rows left out for all" in repr(found)


@pytest.mark.parametrize("method", ["cv", "bootstrap"])
def test_a_model_that_memorises_gains_nothing(method):
    y, x = np.random.default_rng(0).normal(size=(2, 200))
    models = {"mean": "y ~ 1", "line": "y ~ x", "nearest": KNeighborsRegressor(1)}
    found = ab.compare(models, {"y": y, "x": x}, method, repeats=2 if method == "cv" else 20)
    assert errors(found)["nearest"] > 1.25 * errors(found)["mean"]
    assert "nearest took y ~ x" in repr(found)


@pytest.mark.parametrize("kind", [dict, pl.DataFrame, pl.LazyFrame, pa.table])
def test_a_function_gets_the_users_kind_of_table_and_never_the_held_out_response(kind):
    seen = []

    def model(train):
        def predict(new):
            seen.append((type(new), ab.describe(new)["variable"].tolist()))
            assert not set(np.asarray(new["x"])) & set(np.asarray(train["x"])) or len(train["x"]) == 20
            return np.zeros(len(new["x"]))

        return predict

    data = kind({"y": np.full(20, 2.0), "x": np.arange(20.0)})
    assert ab.compare({"zero": model}, data, formula="y ~ 1", folds=2)["rmse"] == [2]
    assert seen == [(pl.DataFrame if kind is pl.LazyFrame else type(data), ["x"])] * 3


def test_all_models_use_the_rows_that_all_can():
    air = dataset("airquality")
    both = ab.compare(["Ozone ~ Temp", "Ozone ~ Solar.R"], data_path("airquality"))
    alone = ab.compare(["Ozone ~ Temp"], air.dropna())
    assert_close(errors(both)["Ozone ~ Temp"], alone["rmse"])


@pytest.mark.parametrize("method", ["cv", "bootstrap"])
def test_a_level_with_one_row_stays_in_training(method):
    cars = dataset("cars").assign(g=["rare"] + ["usual"] * 49)
    found = ab.compare(["dist ~ speed", "dist ~ speed + g"], cars, method)
    text = " ".join(found.notes)
    assert np.isfinite(found["rmse"]).all()
    assert "49 rows scored" in text
    assert "level of g" in text


def test_a_row_that_one_model_cannot_predict_is_scored_for_none():
    cars = dataset("cars").assign(spike=[1.0] + [0.0] * 49)
    with pytest.warns(ab.AblineWarning, match="warned in 1 of 10 splits: .*aliased"):
        found = ab.compare(["dist ~ speed", "dist ~ speed + spike"], cars)
    assert "49 rows scored" in found.notes[0]


def test_groups_are_held_out_together():
    sleep = dataset("sleepstudy")
    models = {
        "nearest": ("Reaction ~ Days + I(100*Subject)", KNeighborsRegressor(2)),
        "line": "Reaction ~ Days",
    }
    assert ab.compare(models, sleep)["model"][0] == "nearest"
    assert ab.compare(models, sleep, groups="Subject")["model"][0] == "line"
    with pytest.raises(ab.AblineError, match=r"No held-out row.*factor\(Subject\)"):
        ab.compare(["Reaction ~ factor(Subject)"], sleep, groups="Subject")


def test_weights_given_as_an_array_follow_their_rows():
    cars = dataset("cars").assign(w=np.linspace(1, 9, 50))
    fits = {"array": ab.lm("dist ~ speed", cars, weights=cars["w"].to_numpy())}
    found = errors(
        ab.compare(fits | {"name": ab.lm("dist ~ speed", cars, weights="w"), "none": "dist ~ speed"}, cars)
    )
    assert found["array"] == found["name"] != found["none"]


def test_probabilities_of_a_two_level_response():
    mroz = dataset("Mroz")
    models = {
        "glm": ab.glm("lfp ~ k5 + age", mroz, family="binomial"),
        "sk": LogisticRegression(C=1e9, tol=1e-9),
    }
    found = ab.compare(models, mroz, folds=3)
    assert_close(found["rmse"][0], found["rmse"][1], rtol=1e-5)
    assert 0.4 < found["rmse"][0] < 0.5


def test_estimators_are_repeatable_and_left_unfitted():
    cars, forest, svm = dataset("mcycle"), RandomForestRegressor(3), SVR(C=100, gamma=0.02)
    first, second = (
        ab.compare({"line": "accel ~ times", "f": forest, "svm": svm}, cars, folds=3) for _ in "ab"
    )
    assert errors(first) == errors(second)
    assert first["model"][-1] == "line"
    assert forest.random_state is None
    assert not hasattr(svm, "support_")
    assert (
        errors(first)["line"] != errors(ab.compare({"line": "accel ~ times"}, cars, folds=3, seed=1))["line"]
    )


def test_heavy_tails_are_pointed_out():
    cars = dataset("cars")
    cars.loc[7, "dist"] = 5000
    with pytest.warns(ab.AblineWarning, match="fragile"):
        found = ab.compare(["dist ~ speed", "log(dist) ~ speed"], cars)
    assert len(pickle.loads(pickle.dumps(found)).plot().axes) == 1


@pytest.mark.parametrize(
    ("models", "words"),
    [
        ({"a": "dist ~ 1", "b": "speed ~ 1"}, "different things"),
        ({"a": "dist ~ sped"}, "'a' failed.*Did you mean 'speed'"),
        ({"a": SVR()}, "formula="),
        ({"a": 3}, "'a' is int"),
        ({"a": "I(dist / mean(dist)) ~ speed"}, "cannot undo"),
        ({"a": lambda train: ab.lm("dist ~ speed", dataset("cars"))}, "whole table, held-out rows included"),
        ({"a": "dist ~ 1", "b": lambda train: lambda new: [0]}, "1 predictions for 50 rows"),
        ({"a": lambda train: ab.ace("log(dist) ~ speed", train)}, "cannot undo log"),
        ({}, "by name"),
    ],
)
def test_refusals_name_the_cause(models, words):
    with pytest.raises(ab.AblineError, match=words):
        ab.compare(models, dataset("cars"))
