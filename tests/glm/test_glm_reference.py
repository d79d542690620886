"""Every family, link and option against R."""

from functools import cache

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab
from abline.numerics.tails import critical

CASES = {name: case for name, case in reference("glm").items() if "formula" in case}
every_case = pytest.mark.parametrize("name", CASES)
RTOL = 2e-6  # R's scoring stops on the deviance, which leaves half the digits under some links


@cache
def table_of(name):
    data = dataset(name)
    if name == "esoph":
        data["total"] = data.ncases + data.ncontrols
    return data.assign(w=1 + (data.index + 1) % 3, id=(data.index + 1) % 12)


def fit_of(case, formula=None):
    data = table_of(case["data"])
    return ab.glm(formula or case["formula"], data, case["family"], case["link"], weights=case.get("weights"))


@cache
def fitted(name):
    return fit_of(CASES[name]), CASES[name]


@every_case
def test_summary(name):
    fit, want = fitted(name)
    assert_close(fit.coef, want["coef"], rtol=RTOL)
    assert_close(fit.se, want["se"], rtol=RTOL)
    assert_close(fit.tidy()["p_value"], want["p"], rtol=1e-3)
    glance = fit.glance()
    for key in {"deviance", "null_deviance", "dispersion", "aic", "theta"} & want.keys():
        assert_close(glance[key], want[key], rtol=RTOL)
    if "theta" in want:
        assert_close(glance["theta_se"], want["theta_se"], rtol=1e-3)
    assert "Residual deviance" in str(fit)


@every_case
def test_predictions_and_their_intervals(name):
    fit, want = fitted(name)
    found = fit.interval(table_of(want["data"]).iloc[want["rows"]])
    assert_close(found["estimate"], want["fitted"], rtol=RTOL)
    reach = critical(0.95, fit.estimates.df) * np.array(want["eta_se"])
    ends = np.sort([fit.predictor.link.inverse(want["eta"] + side * reach) for side in (-1, 1)], axis=0)
    assert_close([found["lower"], found["upper"]], ends, rtol=10 * RTOL)


@every_case
def test_residuals_and_deletion(name):
    fit, want = fitted(name)
    rows, table = want["rows"], fit.augment()
    columns = ["fitted", "leverage", "std_residual", "cooks_d", "dffits"]
    # R studentizes a negative binomial as if it had a dispersion to estimate.
    for column in columns + ["student_residual"] * (want["family"] != "negative_binomial"):
        assert_close(table[column][rows], want[column], rtol=1e-4)
    for kind in ("deviance", "pearson"):
        assert_close(fit.residuals_of(kind)[rows], want[f"{kind}_residual"], rtol=1e-4)
    changes = fit.dfbetas()
    sign = -1 if want["link"].startswith("inverse") else 1  # R's are reversed where the mean falls with η
    assert_close([sign * changes[term][rows[0]] for term in changes], want["dfbetas"], rtol=1e-4, atol=1e-8)


@every_case
def test_robust_covariances(name):
    fit, want = fitted(name)
    for key, options in {"HC1": {}, "HC3": {}, "HAC": {"lags": 2}}.items():
        assert_close(fit.with_vcov(key, **options).se, want[key], rtol=10 * RTOL)
    assert_close(fit.with_vcov("HC0", cluster="id").se, want["cluster"], rtol=10 * RTOL)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "anova" in case])
def test_analysis_of_deviance(name):
    fit, want = fitted(name)
    table = fit.anova()
    assert table["term"][-1] == "Residuals"
    assert_close(table["deviance"], np.append(want["anova"], want["deviance"]), rtol=RTOL)
    assert_close(table["p_value"][:-1], want["anova_p"], rtol=1e-4)
    for type in (2, 3):
        if f"type{type}_p" in want:
            assert_close(fit.anova(type)["p_value"][:-1], want[f"type{type}_p"], rtol=1e-4)


@pytest.mark.parametrize("case", reference("glm")["nested"], ids=lambda case: case["family"])
def test_nested_fits(case):
    assert_close(ab.anova(fit_of(case, case["smaller"]), fit_of(case))["p_value"][1], case["p"], rtol=1e-5)


def test_fixed_theta():
    fit, want = (
        ab.glm("Days ~ Eth + Age", dataset("quine"), "negative_binomial", theta=2),
        reference("glm")["fixed_theta"],
    )
    assert_close(np.column_stack([fit.coef, fit.se]), want["table"], rtol=RTOL)
    assert_close(fit.glance()["aic"], want["aic"])
