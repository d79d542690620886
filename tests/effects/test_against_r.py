"""Means against emmeans, the delta method against car, and slopes against their definition in R."""

import numpy as np
import pytest
from scipy import stats
from support import assert_close, dataset, reference

import abline as ab
from abline.numerics.simultaneous import LargestT

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")
CASES = reference("effects")


def fit_of(case):
    return getattr(ab, case["verb"])(case["formula"], dataset(case["data"]), **case["options"] or {})


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("slopes")])
def test_slopes(name):
    case = CASES[name]
    table = fit_of(case).slopes(case["variables"])
    for column in ("estimate", "std_error"):
        assert_close(table[column], case[column], rtol=case["rtol"])


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("means")])
def test_means_and_their_comparisons(name):
    case = CASES[name]
    means, rtol = fit_of(case).means(case["variables"], case.get("by"), case["at"]), case["rtol"]
    for column in case.keys() & means.columns:
        assert_close(means[column], case[column], rtol=rtol)
    for adjust in case.keys() & {"tukey", "sidak", "holm", "dunnett"}:
        got, want = means.versus() if adjust == "dunnett" else means.pairs(adjust), case[adjust]
        random = adjust == "dunnett"  # so is R's integral
        assert_close(got["estimate"], want["estimate"], rtol=rtol, atol=1e-10)
        assert_close(got["std_error"], want["std_error"], rtol=rtol)
        assert_close(got["p_value"], want["p_value"], rtol=10 * rtol, atol=0.003 if random else 1e-6)
        assert (
            np.abs(got["conf_low"] - want["conf_low"]) < (0.02 if random else 2e-3) * got["std_error"]
        ).all()


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("pairs")])
def test_comparisons_are_on_the_scale_of_the_link(name):
    case = CASES[name]
    pairs = fit_of(case).means(case["variables"], case.get("by")).pairs()
    assert pairs.title.startswith("Differences" if "probit" in name else "Ratios")
    for column in ("estimate", "std_error"):
        assert_close(pairs[column], case[column], rtol=2e-3)


def test_an_expression_of_coefficients():
    fit = ab.lm("mpg ~ wt + I(wt^2) + hp", dataset("mtcars"))
    for square, intercept in (("`I(wt^2)`", "`(Intercept)`"), ("I(wt ^ 2)", "(Intercept)")):
        found = fit.estimate(f"-wt / (2 * {square}) + exp(hp)^2 * sqrt({intercept})")
        assert_close([found.estimate, found.std_error], list(CASES["delta"].values()))


@pytest.mark.parametrize(("means", "df"), [(2, 7), (3, 1), (5, 3.5), (40, 12), (200, 1000)])
def test_the_studentised_range(means, df):
    t = np.array([0.5, 2.5, 4.5])
    got = LargestT.of_pairs(means).p_values(t, np.full(3, df))
    assert_close(got, stats.studentized_range.sf(np.sqrt(2) * t, means, df), rtol=2e-5)


def test_the_largest_of_independent_normals_far_into_the_tail():
    z = np.array([0.7, 2.0, 3.0, 9.0])
    got = LargestT.of_correlation(np.eye(6)).p_values(z, np.full(4, np.inf))
    assert_close(got, -np.expm1(6 * np.log1p(-2 * stats.norm.sf(z))), rtol=2e-3)
