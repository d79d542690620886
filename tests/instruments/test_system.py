import json
import pickle

import numpy as np
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab

CASES = {name: case for name, case in reference("instruments").items() if "equations" in case}
MARKET = {"demand": "Q ~ P + D", "supply": "Q ~ P + F + A"}
TEXT = "demand: Q ~ P + D; supply: Q ~ P + F + A"
EXOGENOUS = "~ D + F + A"


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
@pytest.mark.parametrize("name", CASES)
def test_against_systemfit(name):
    want = CASES[name]
    data = dataset(want["data"])
    data = data.assign(id=(data.index + 1) % 12)
    fit = ab.system(want["equations"], data, want["method"], want.get("instruments"), iterate=want["iterate"])
    tidy, glance = fit.tidy(), fit.glance()
    assert list(tidy["term"]) == want["names"]
    columns = [tidy[key] for key in ("estimate", "std_error", "statistic", "p_value")]
    assert_close(np.column_stack(columns), want["table"], rtol=1e-6, atol=1e-15)
    assert_close([glance[f"{name}_r2"] for name in want["equations"]], want["r2"], rtol=1e-7)
    assert_close(fit.residual_covariance, want["residual_covariance"], rtol=1e-7)
    assert_close([fit.fitted[:2], fit.predict(data.iloc[:2])], [want["fitted"]] * 2)
    if "loglik" in want:
        assert_close(glance["loglik"], want["loglik"])
    if "test" in want:
        test = fit.test(want["hypothesis"])
        assert_close([test.statistic, test.p_value], want["test"], rtol=1e-6)
    if "cluster" in want:
        assert_close(fit.with_vcov("HC0", cluster="id").se, want["cluster"], rtol=1e-6)


@pytest.mark.parametrize("vcov", ["classical", "HC0", "HC1", "HC3", "HAC"])
def test_equations_fitted_apart_are_the_single_fits(vcov):
    lags = 2 if vcov == "HAC" else None
    data = dataset("Kmenta").assign(w=lambda d: 1 + d.A % 3)
    fit = ab.system(MARKET, data, "2sls", EXOGENOUS, weights="w", vcov=vcov, lags=lags).equation("supply")
    want = ab.iv("Q ~ P + F + A | D + F + A", data, weights="w", vcov=vcov, lags=lags)
    assert_close([fit.coef, fit.se], [want.coef, want.se])
    assert_close(fit.interval(data)["lower"], want.interval(data)["lower"])
    assert_close(fit.augment()["cooks_d"], want.augment()["cooks_d"])


def test_a_test_across_equations_allows_for_their_correlation():
    data = dataset("trees")
    fit = ab.system(["Volume ~ Height", "Girth ~ Height"], data, "ols")
    want = ab.lm("I(Volume - Girth) ~ Height", data).tidy()["statistic"][1] ** 2
    assert_close(fit.test("eq1_Height = eq2_Height").statistic, want)
    correlation = np.corrcoef(fit.residuals.T)[0, 1]
    assert_close(fit.independence().statistic, 31 * correlation**2)


@pytest.mark.parametrize(("method", "instruments"), [("sur", None), ("3sls", EXOGENOUS)])
def test_offsets_units_aliases_and_chunks(method, instruments, chunk_rows):
    data = dataset("Kmenta")
    want = ab.system(MARKET, data, method, instruments)
    chunk_rows(7)
    moved = data.assign(S=data.Q * 1e-15, A=data.A + 1e12, R=data.Q + data.F)
    equations = {"demand": "R ~ P + D + I(2 * D) + offset(F)", "supply": "S ~ P + F + A"}
    with pytest.warns(ab.AblineWarning, match=r"In demand: Aliased: I\(2 \* D\)"):
        fit = ab.system(equations, moved, method, instruments)
    assert_close(np.delete(fit.tidy()["statistic"], [3, 4]), np.delete(want.tidy()["statistic"], 3))
    assert_close(fit.residuals * [1, 1e15], want.residuals, rtol=1e-7)


def test_a_row_that_one_equation_lacks_is_left_out_of_all():
    data = dataset("Kmenta")
    data.loc[3, "F"] = np.nan
    fit = ab.system(TEXT, data)
    assert "1 of 20 rows left out" in str(fit)
    assert np.isnan(fit.residuals[3]).all()
    assert_close(fit.coef, ab.system(MARKET, dataset("Kmenta")).without([3]).coef)


def test_tests_of_terms_and_of_nested_systems():
    data = dataset("Kmenta")
    small, large = ab.system(MARKET | {"supply": "Q ~ P + F"}, data), ab.system(MARKET, data)
    assert_close(ab.anova(small, large)["p_value"][1], large.tidy()["p_value"][-1])
    assert_close(large.anova(3)["p_value"], np.delete(large.tidy()["p_value"], [0, 3]))
    with pytest.raises(ab.AblineError, match="not nested"):
        ab.anova(ab.system(MARKET | {"demand": "Q ~ A"}, data), large)


def test_checks_name_the_equation_and_their_calls_run():
    data = dataset("Kmenta")
    with pytest.warns(ab.AblineWarning, match="In (demand|supply): The instruments are weak"):
        fit = ab.system({"demand": "Q ~ P + D", "supply": "Q ~ P + A"}, data, instruments="~ D + A")
    finding = fit.check()["weak_instruments"]
    assert (finding.status, finding.terms) == ("concern", ["demand_P", "supply_P"])
    with pytest.warns(ab.AblineWarning):
        assert len(eval(finding.call, {"ab": ab, "data": data})) == 2  # noqa: S307


def test_feedback_without_instruments_warns():
    with pytest.warns(ab.AblineWarning, match="P is explained by one equation and used by another"):
        ab.system("Q ~ P + D; P ~ F", dataset("Kmenta"))


@pytest.mark.parametrize(
    ("equations", "options", "message"),
    [
        ("Q ~ P", {}, "two equations"),
        ("a: Q ~ P; a: Q ~ F", {}, "Two equations are named a"),
        ("Q ~ .; P ~ F", {}, "dot"),
        ("Q ~ Q + D; P ~ F", {}, "also a predictor"),
        (TEXT, {"method": "3sls"}, "needs instruments"),
        (TEXT, {"method": "sur", "instruments": EXOGENOUS}, "takes no instruments"),
        (TEXT, {"method": "fiml"}, "method must be"),
        (TEXT, {"instruments": "~ F + A"}, "In supply: There are too few instruments"),
        (TEXT, {"instruments": "~ Q + F"}, "cannot be an instrument"),
        ("Q ~ D; I(1 - Q) ~ D; P ~ F", {}, "eq1 and eq2 are linearly dependent"),
        ("Q ~ D; I(2 * F) ~ F", {}, "eq2 holds exactly"),
    ],
)
def test_refusals(equations, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.system(equations, dataset("Kmenta"), **options)


def test_bootstrap_charts_pickle_and_command():
    fit = ab.system(MARKET, dataset("Kmenta"), instruments=EXOGENOUS)
    assert_close(fit.bootstrap(20)["std_error"], fit.se, rtol=1.0)
    assert len(fit.chart().panels) == 2 * len(fit.chart(equation="demand").panels) == 8
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    result = run("system", TEXT, data_path("Kmenta"), "--instruments", EXOGENOUS, "--format", "json")
    assert_close([row["estimate"] for row in json.loads(result.stdout)["coefficients"]], fit.coef)
