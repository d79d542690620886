"""Causes that pass for others, and advice that would be worse than none."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, dataset

import abline as ab

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


@pytest.mark.parametrize("kind", [float, str])
@pytest.mark.parametrize(("wrong", "status"), [(0.01, "concern"), (0.08, "clear")])
def test_a_near_leak_in_a_logit(kind, wrong, status):
    r = np.random.default_rng(0)
    y = r.random(1000) < 0.3
    paid = y ^ (r.random(1000) < wrong)
    paid = paid * r.gamma(2, size=1000) if kind is float else np.where(paid, "no", "yes")
    found = ab.glm("y ~ x + paid", {"y": y, "x": r.normal(size=1000), "paid": paid}).check()["leak"]
    assert found.status == status and (status == "clear" or found.terms == ["paid"])


def test_a_rare_outcome_is_not_leaked_by_always_saying_no():
    r = np.random.default_rng(0)
    x, z = r.normal(size=(2, 5000))
    y = r.random(5000) < 1 / (1 + np.exp(6 - 2 * x))
    assert ab.glm("y ~ x + z", {"y": y, "x": x, "z": z}).check()["leak"].status == "clear"


def panel(by_year):
    r = np.random.default_rng(0)
    year, firm = np.tile(np.arange(20), 25), np.repeat(np.arange(25), 20)
    x = r.normal(size=500)
    y = x + by_year[year] + r.normal(size=500)
    return pd.DataFrame({"y": y, "x": x, "year": 2000 + year, "firm": firm})


@pytest.mark.parametrize(("effects", "term"), [("", "(1 | year)"), ("| firm", "factor(year)")])
def test_shocks_by_year_are_groups(effects, term):
    data = panel(np.random.default_rng(1).normal(size=20))
    first = ab.lm(f"y ~ x + year {effects}", data).check().concerns[0]
    assert first.code == "grouping" and term in first.call
    assert not first.apply().check().concerns


@pytest.mark.parametrize("cycles", [0.5, 1, 2])
def test_a_smooth_course_over_the_years_is_a_curve(cycles):
    data = panel(2 * np.sin(np.linspace(0, 2 * np.pi * cycles, 20)))
    assert ab.lm("y ~ x + year", data).check().concerns[0].code == "nonlinearity"


def test_a_response_measured_on_groups_names_them():
    r = np.random.default_rng(0)
    data = {"y": np.repeat(r.normal(size=40), 15), "x": r.normal(size=600)}
    first = ab.lm("y ~ x", data).check().concerns[0]
    assert first.call == 'fit.with_vcov(cluster="y")'
    assert first.apply().check()["autocorrelation"].status == "clear"


def test_a_count_that_is_mostly_zero_names_no_units():
    r = np.random.default_rng(0)
    visits, x = r.negative_binomial(0.3, 0.25, 2000), r.normal(size=2000)
    y = x + 2 * (visits > 0) + r.normal(size=30)[visits] + r.normal(size=2000)
    assert ab.lm("y ~ x", {"y": y, "x": x, "visits": visits}).check()["grouping"].status == "clear"


def test_a_nearly_constant_column_is_no_exposure():
    r = np.random.default_rng(0)
    x, east = r.normal(size=2000), r.uniform(165, 190, 2000)
    data = {"y": r.poisson(east * np.exp(0.2 * x - 1)), "x": x, "east": east}
    assert ab.glm("y ~ x", data, family="poisson").check()["exposure"].status == "clear"


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_rows_without_exposure_change_no_coefficient(unit):
    data = dataset("ShipAccidents").assign(service=lambda d: d.service * unit)
    formula = "incidents ~ type + construction + operation"
    mended = ab.glm(formula, data, family="poisson").check()["exposure"].apply()
    textbook = ab.glm(f"{formula} + offset(log(service))", data[data.service > 0], family="poisson")
    assert_close(mended.estimates.values, textbook.estimates.values, rtol=1e-3)


def test_curves_that_overlap_hide_no_outlier():
    found = ab.lm("demVote ~ year + south", dataset("presidentialElections")).check()["outlier"]
    assert abs(found.statistic) > 3


@pytest.mark.parametrize(("own_zeros", "status"), [(False, "concern"), (True, "clear")])
def test_a_hurdle_whose_theta_is_zero(own_zeros, status):
    r = np.random.default_rng(2)  # θ is at its boundary in about half of such samples
    x = r.normal(size=1500)
    y = r.negative_binomial(0.03, 0.03 / (0.03 + np.exp(0.5 * x)))
    if own_zeros:
        y = r.logseries(1 / (1 + np.exp(-2 - x))) * (r.random(1500) < 1 / (1 + np.exp(2 * x - 1)))
    fit = ab.hurdle("y ~ x", {"y": y, "x": x}, family="negative_binomial")
    found = fit.check()["boundary"]
    assert found.status == status and "θ is zero" in found.message
    assert status == "clear" or np.isfinite(found.apply().estimates.values).all()


def test_imputed_values_are_not_copies_to_delete():
    pooled = ab.impute(dataset("SLID"), m=2).fit(ab.lm, "log(wages) ~ education + age + sex")
    assert pooled.check()["duplicates"].status == "skipped"
