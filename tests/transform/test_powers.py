from fractions import Fraction

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab

R = reference("transform")
AIR = ["Ozone", "Solar.R", "Wind", "Temp"]


@pytest.mark.parametrize(
    ("case", "name", "columns", "family"),
    [
        ("joint", "airquality", AIR, "boxcox"),
        ("joint_yeo_johnson", "Prestige", ["women", "income"], "yeo_johnson"),
    ],
)
def test_joint_powers_match_r(case, name, columns, family):
    found = ab.power_transform(dataset(name), columns, family)
    assert_close(found.power, R[case]["power"], atol=1e-3)  # R's optimiser stops early
    assert_close(found.se, R[case]["se"], rtol=1e-3)
    assert_close(found.tests["statistic"], R[case]["statistic"], atol=1e-4)


def test_one_column_agrees_with_boxcox():
    cars = dataset("cars")
    assert_close(ab.power_transform(cars, ["dist"]).power, ab.boxcox("dist ~ 1", cars).power, atol=1e-7)


def test_joint_powers_ignore_units_and_give_terms_that_run():
    air = dataset("airquality")
    found, scaled = ab.power_transform(air, AIR), ab.power_transform(air[AIR] * [1e-100, 1, 1e100, 7])
    assert_close([scaled.power, scaled.se], [found.power, found.se], atol=1e-6)
    assert found.terms == ["I(Ozone^(1/3))", "Solar.R", "sqrt(Wind)", "I(Temp^2)"]
    assert len(ab.lm("Day ~ " + " + ".join(found.terms), air).coef) == 5
    assert "42 of 153 rows left out" in repr(found)
    assert len(found.chart().panels) == 8


def test_joint_refusals():
    cars = dataset("cars")
    with pytest.raises(ab.AblineError, match="dist and metres"):
        ab.power_transform(cars.assign(metres=0.3048 * cars["dist"]))
    with pytest.raises(ab.AblineError, match="women is zero.*yeo_johnson"):
        ab.power_transform(dataset("Prestige"), ["income", "women"])
    with pytest.raises(ab.AblineError, match="at least 4 complete rows"):
        ab.power_transform(cars[:3])


def test_the_scan_matches_r():
    found = ab.shapiro_scan(dataset("airquality")["Ozone"])
    assert_close([found.power, found.statistic], [R["scan"]["power"], R["scan"]["statistic"]], atol=1e-6)
    assert_close(found.scan([0, 0.5, 1])["p_value"], R["scan"]["p_value"], rtol=1e-6)
    assert_close(found.scan(found.accepted)["p_value"], [0.05, 0.05], rtol=1e-6)
    assert found.simple == Fraction(1, 3)
    assert "37 missing values" in repr(found)
    assert found.chart().panels[0].y.label == "Shapiro's p"


def test_the_scan_of_values_that_no_power_mends():
    random = np.random.default_rng(0)
    found = ab.shapiro_scan(np.append(random.normal(-9, 1, 100), random.normal(9, 1, 100)), "yeo_johnson")
    assert found.accepted is None
    assert "No power" in repr(found)
    assert found.chart().panels[0].y.label == "Shapiro's W"
    assert len(found.chart("before_after").panels) == 2


def test_the_scan_warns_beyond_the_range_of_the_test():
    with pytest.warns(ab.AblineWarning, match="5,000"):
        assert abs(ab.shapiro_scan(np.random.default_rng(0).lognormal(size=6000)).power) < 0.03
