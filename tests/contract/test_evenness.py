"""Arguments and members that mean the same in every part."""

import pickle

import numpy as np
import pytest
from support import assert_close, data_path, dataset, run

import abline as ab

CARS = dataset("cars")
NEW = {"speed": [5.0, 24.0]}


@pytest.mark.parametrize(
    "model",
    [
        ab.lm,
        ab.robust,
        ab.gls,
        ab.gam,
        ab.smooth,
        lambda formula, data: ab.system({"a": formula, "b": "log(speed) ~ 1"}, data),
    ],
)
def test_an_interval_goes_back_to_the_original_scale(model):
    fit = model("log(dist) ~ speed", CARS)
    plain, undone = (fit.interval(NEW, "prediction", original_scale=choice) for choice in (False, True))
    assert_close(undone["estimate"], fit.predict(NEW, original_scale=True))
    for name in ("lower", "upper"):
        assert_close(undone[name], np.exp(plain[name]))


def test_a_reciprocal_swaps_the_ends_and_its_pole_is_infinite():
    fit = ab.lm("I(1/dist) ~ 1", CARS)
    plain, undone = fit.interval(NEW, "prediction"), fit.interval(NEW, "prediction", original_scale=True)
    assert plain["lower"][0] < 0 and undone["upper"][0] == np.inf
    assert_close(undone["lower"], 1 / plain["upper"])


def test_a_root_stops_at_zero():
    table = ab.lm("sqrt(dist) ~ speed", CARS).interval({"speed": [0]}, "prediction", original_scale=True)
    assert table["lower"][0] == 0 < table["estimate"][0] < table["upper"][0]


def test_one_row_of_a_pandas_table_is_new_data():
    fit = ab.lm("dist ~ speed", CARS)
    assert_close(fit.predict(CARS.iloc[7]), fit.fitted[7:8])


@pytest.mark.parametrize(
    "result", [ab.lm("dist ~ speed", CARS), ab.describe(CARS), ab.lm("dist ~ speed", CARS).check()]
)
def test_a_result_is_a_frame_with_the_rows_of_its_csv(result):
    assert len(result.to_pandas()) == len(result.to_polars()) == len(result.main_table()) > 1


def test_a_path_has_its_fits_members_side_by_side():
    path = ab.quantile("dist ~ speed", CARS, [0.3, 0.7])
    assert path.se["speed"][1] == path[0.7].se["speed"]
    assert_close(path.fitted + path.residuals, np.column_stack([CARS["dist"]] * 2))
    assert path.without([0]).glance()["nobs"].tolist() == [49, 49]
    assert str(pickle.loads(pickle.dumps(path)).summary()) == str(path)
    with pytest.raises(ab.AblineError, match=r"path\[0.3\].check"):
        path.check()


def test_ace_says_why_it_has_no_coefficients():
    found = ab.ace("dist ~ speed", CARS)
    assert_close(found.fitted + found.residuals, CARS["dist"])
    assert not hasattr(found, "coef")
    with pytest.raises(ab.AblineError, match="finds shapes"):
        found.anova()


@pytest.mark.parametrize("call", [ab.ace, ab.avas, ab.advise, ab.line, ab.lines, ab.smooth, ab.robust])
def test_a_seed_is_a_whole_number(call):
    with pytest.raises(ab.AblineError, match="seed must be"):
        call("dist ~ speed", CARS, seed=0.5)


@pytest.mark.parametrize("call", [ab.cor, ab.cov, ab.describe, ab.impute, ab.missing, ab.pairs])
def test_columns_are_names(call):
    with pytest.raises(ab.AblineError, match="columns must be a name"):
        call(CARS, columns=2)


def test_fits_without_r2_are_tabled_with_their_likelihood():
    assert "Log likelihood" in ab.table(ab.glm("dist ~ speed", CARS, "poisson"))["term"]
    assert "Log likelihood" not in ab.table(ab.lm("dist ~ speed", CARS))["term"]


def test_a_kind_of_plot_needs_a_file():
    assert "needs --plot" in run("lm", "dist ~ speed", data_path("cars"), "--plot-kind", "fit").stderr
