from functools import cache

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab

CASES = reference("linear")


@cache
def data_of(name):
    data = dataset(name)
    return data[data.region.isin(["Africa", "Asia", "Europe", "Oceania"])] if name == "UN" else data


@pytest.fixture(params=CASES)
def case(request, chunk_rows):
    want = CASES[request.param]
    data = data_of(want["data"])
    chunk_rows(len(data) // 3)
    return (
        ab.lm(want["formula"], data, weights=want.get("weights"), contrasts=want.get("contrasts")),
        data,
        want,
    )


def columns(table, *names):
    return [table[name] for name in names or table.columns]


def test_summary(case):
    fit, _, want = case
    tidy = fit.tidy(level=0.9)
    assert list(tidy["term"]) == want["names"]
    got, expected = np.ravel(columns(tidy)[1:]), np.ravel(want["tidy"])
    ends = -2 * len(tidy)
    assert_close(got[:ends], expected[:ends], atol=1e-300)
    # SciPy 1.15 has t quantiles to 11 digits, of which an end near zero keeps fewer.
    assert_close(got[ends:], expected[ends:], rtol=1e-7)
    assert_close([fit.glance()[name] for name in want["glance"]], list(want["glance"].values()))


@pytest.mark.parametrize("type", [1, 2, 3])
def test_anova(case, type):
    fit, _, want = case
    assert_close(
        columns(fit.anova(type), "df", "sum_sq", "p_value"), want["anova"][type - 1], rtol=1e-7, atol=1e-300
    )


def test_anova_follows_the_covariance(case):
    fit, _, want = case
    assert_close(fit.with_vcov("HC1").anova(2)["statistic"][:-1], want["robust_anova"], rtol=1e-7)


def test_intervals(case):
    fit, data, want = case
    new = data.iloc[want["new"]]
    assert_close(columns(fit.interval(new)), want["confidence"])
    assert_close(columns(fit.interval(new, "prediction", weights=want.get("weights"))), want["prediction"])


def test_hypotheses():
    for want in (case for case in CASES.values() if case["test"]):
        test = ab.lm(want["formula"], data_of(want["data"])).test(*np.atleast_1d(want["hypotheses"]).tolist())
        assert_close([test.statistic, test.p_value], want["test"])


def test_covariances(case):
    fit, _, want = case
    for kind, se in want["sandwich"].items():
        assert_close(fit.with_vcov(kind).se, se)
    assert_close(fit.with_vcov("HC1", cluster=want["cluster"]).se, want["clustered"])
    assert_close(fit.with_vcov("HAC", lags=3).se, want["newey_west"])
    assert_close(fit.with_vcov("HC3").with_vcov("classical").vcov, fit.vcov, rtol=0)


def test_deletion_statistics(case):
    fit, _, want = case
    assert_close([column[want["rows"]] for column in columns(fit.augment())], want["augment"], rtol=1e-7)
    assert_close(
        [column[want["rows"]] for column in columns(fit.dfbetas())], want["dfbetas"], rtol=1e-7, atol=1e-10
    )


def test_inflation_factors_and_classical_tests(case):
    fit, _, want = case
    if want["vif"]:
        assert_close(fit.vif()["gvif"], want["vif"])
    for name, values in (want["classical"] or {}).items():
        if name == "reset" and want["data"] == "warpbreaks":  # a mean for every cell leaves nothing to add
            with pytest.raises(ab.AblineError, match="add nothing"):
                ab.reset(fit)
            continue
        test = getattr(ab, name)(fit)
        assert_close(
            [test.statistic, test.p_value], [values[0], min(values[1] or 1, 1)], rtol=1e-5, atol=1e-12
        )


@pytest.mark.parametrize("size", reference("shapiro"))
def test_shapiro(size):
    test = ab.shapiro(dataset("SLID").age[: int(size)])
    assert_close([test.statistic, test.p_value], reference("shapiro")[size], rtol=1e-6)
