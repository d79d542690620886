"""Tests of two variables, the tail tau and the precision of a correlation."""

import math

import numpy as np
import pandas as pd
import pytest
from support import assert_close, dataset, reference

import abline as ab

CASES = [name for name in reference("dependence") if name.startswith("test")]


@pytest.mark.filterwarnings("ignore:With ties among only")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_as_in_r(name, method):
    case = reference("dependence")[name]
    for side in ("two.sided", "greater", "less"):
        test = ab.cor_test(case["x"], case["y"], method, alternative=side.replace(".", "_"))
        want = case[f"{method} {side}"]
        got = [test.estimate, test.statistic, test.p_value, test.conf_low, test.conf_high]
        assert_close(got[: len(want)], want, rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize("method", ["spearman", "kendall"])
@pytest.mark.parametrize("n", [6, 10, 12])
def test_perfect_order_is_one_of_all_orders(method, n):
    p_value = ab.cor_test(range(n), range(n), method).p_value
    assert 1.999 / math.factorial(n) < p_value < 0.003


def test_offsets_and_units_cost_nothing():
    x, y = dataset("cars").to_numpy(float).T
    assert_close(ab.cor_test(x + 1e15, y * 1e-200).estimate, np.corrcoef(x, y)[0, 1], rtol=1e-14)


def test_missing_pairs_are_counted():
    air = dataset("airquality")
    test = ab.cor_test(air.Ozone, air.Wind, "spearman")
    assert test.n == 116
    assert "37 of 153 pairs left out" in str(test)
    assert test.plot().axes[0].get_xlabel() == "Rank of Ozone"


@pytest.mark.parametrize("function", [ab.cor_test, ab.tail_tau, ab.copula])
@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([1, 2, 3, 4], [5, 5, 5, 5], "y is constant"),
        ([1, 2, 3, 4], [1, 2, 3], "differ in length"),
        ([1, 2, None], [1, 2, 3], "at least 3 complete pairs"),
        ([], [], "at least 3 complete pairs"),
        ([1, 2, np.inf], [1, 2, 3], "infinite in row 3"),
        (["a", "b", "c"], [1, 2, 3], "must be numeric"),
        ("height", "weight", "must be a vector"),
        (pd.Series([1, 2, 4]), pd.Series([1, 2, 4], index=[2, 1, 0]), "different indexes"),
    ],
)
def test_bad_pairs_name_the_cause(function, x, y, cause):
    with pytest.raises(ab.AblineError, match=cause):
        function(x, y)


@pytest.mark.parametrize("groups", [2, 3, 5])
def test_tail_tau_as_defined(groups):
    x, y = dataset("cars").to_numpy(float).T
    low, high = np.quantile(x, [1 / groups, 1 - 1 / groups])
    assert_close(ab.tail_tau(x, y, groups), np.sign(y[x >= high, None] - y[x <= low]).mean())


def test_tail_tau_warns_when_the_tails_overlap():
    with pytest.warns(ab.AblineWarning, match="both tails"):
        ab.tail_tau([0] * 9 + [1], range(10))


def test_precision_is_the_interval_of_the_test():
    test = ab.cor_test(*dataset("cars").to_numpy().T)
    table = ab.cor_precision([test.estimate, 0.0], [50, 500])
    assert len(table) == 4
    assert_close([table["below"][0], table["conf_high"][0]], [test.estimate - test.conf_low, test.conf_high])
    assert len(table.plot().axes) == 2
    for r, n, cause in ((1.2, 10, "between -1 and 1"), (0.5, 3, "at least 4")):
        with pytest.raises(ab.AblineError, match=cause):
            ab.cor_precision(r, n)


@pytest.mark.parametrize("groups", range(2, 12))
def test_tail_tau_keeps_the_rows_that_lie_on_its_quantiles(groups):
    for size in range(1, 30):
        x = np.arange(size * groups + 1.0)
        y = np.sin(x)
        want = np.sign(y[-size - 1 :, None] - y[: size + 1]).mean()
        assert ab.tail_tau(x, y, groups) == pytest.approx(want, abs=1e-14)
