import numpy as np
import pytest
from scipy.special import expit
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.formula.parser import parse_expression
from abline.models.nls.curve import DERIVATIVES, Curve

CASES = {name: case for name, case in reference("nls").items() if name != "further"}
FURTHER = reference("nls")["further"]
MENTEN, START = "rate ~ Vm*conc/(K + conc)", {"Vm": 200, "K": 0.1}


@pytest.fixture(scope="module")
def menten():
    return ab.nls(MENTEN, dataset("Puromycin"), START)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_r(name, chunk_rows):
    chunk_rows(16)
    case = CASES[name]
    fit = ab.nls(case["formula"], dataset(case["data"]), **case["options"])
    assert_close(
        [fit.coef, fit.se, fit.with_vcov("HC0").se], [case[k] for k in ("coef", "se", "hc0")], rtol=2e-6
    )
    assert_close(
        [fit.glance()[k] for k in ("sigma", "aic", "bic")], [case[k] for k in ("sigma", "aic", "bic")]
    )
    assert_close(fit.predict(dataset(case["data"])[:3]), fit.fitted[:3])


def test_intervals_by_the_delta_method_and_the_profile(menten):
    (estimate, se), critical = np.array(FURTHER["delta"]), 2.07961384472768
    assert_close(menten.interval({"conc": [0.05, 0.8]})["upper"], estimate + critical * se, rtol=1e-6)
    wide = menten.interval({"conc": [0.05, 0.8]}, kind="prediction")
    assert_close(wide["lower"], estimate - critical * np.sqrt(se**2 + menten.dispersion), rtol=1e-6)
    profile = menten.profile()
    assert_close(np.column_stack([profile["conf_low"], profile["conf_high"]]), FURTHER["profile"], rtol=3e-4)


def test_a_profile_may_be_unbounded():
    data = {"rate": [1.2, 1.8, 3.1, 3.6, 4.9, 5.3], "conc": [1, 2, 3, 4, 5, 6]}
    fit = ab.nls(MENTEN, data, {"Vm": 20, "K": 20})
    assert list(fit.profile()["conf_high"]) == [np.inf, np.inf]
    assert fit.check()["collinearity"].call == "fit.profile()"


def test_nested_fits(menten):
    data = dataset("Puromycin")
    larger = ab.nls("rate ~ (Vm + d*(state == 'treated'))*conc/(K + conc)", data, START | {"d": 1})
    table = ab.anova(menten, larger)
    assert_close([table["statistic"][1], table["p_value"][1]], FURTHER["anova"])
    with pytest.raises(ab.AblineError, match="not nested"):
        ab.anova(menten, ab.nls("rate ~ a + b*conc + c*conc^2", data, dict.fromkeys("abc", 1)))


def test_bounds(menten):
    with pytest.warns(ab.AblineWarning, match="At a bound"):
        fit = ab.nls(MENTEN, dataset("Puromycin"), START, lower={"K": 0.08})
    assert_close(fit.coef, FURTHER["bounded"])
    assert np.isnan(fit.se["K"]) and fit.profile()["conf_low"][1] == 0.08
    assert_close(
        ab.nls(MENTEN, dataset("Puromycin"), START, lower={"K": 0}, upper={"Vm": 200}).coef, menten.coef
    )


@pytest.mark.parametrize(
    "expression",
    [
        *(f"{function}(a*conc/b)" for function in DERIVATIVES),
        "conc^a/b - a^conc + (-b)^2",
        "log(conc, base = a) + b %% conc + floor(a)",
        "pmin(a*conc, 0.3, b/9) + pmax(conc - a, 0)",
        "ifelse(no = a*b, conc > 0.1, b*log(conc - 0.1)) + (conc > a)*b",
    ],
)
def test_derivatives(expression, menten):
    curve, at = Curve(parse_expression(expression), ("a", "b")), np.array([0.7, 2.345])
    batch = menten.sample.collect("A test")
    differences = [
        (curve.values(batch, at + h) - curve.values(batch, at - h)) / 2e-6 for h in 1e-6 * np.eye(2)
    ]
    assert_close(curve.jacobian(batch, at).T, differences, rtol=1e-6, atol=1e-8)


def test_a_dose_of_zero_and_a_function_of_the_users():
    dose = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30.0], 3)
    data = {"dose": dose, "y": 100 / (1 + (dose / 2) ** 1.5) + np.random.default_rng(0).normal(size=21)}
    start = {"top": 90, "half": 1, "hill": 1}
    power = ab.nls("y ~ top/(1 + (dose/half)^hill)", data, start)
    logged = ab.nls("y ~ top/(1 + exp(hill*(log(dose) - log(half))))", data, start)
    own = ab.nls("y ~ top*f(hill*log(half/(dose + 1e-30)))", data, start, functions={"f": expit})
    assert_close([logged.coef, logged.se, own.coef, own.se], [power.coef, power.se] * 2, rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_units_and_a_poor_start_cost_nothing(unit, menten):
    data = dataset("Puromycin").assign(rate=lambda d: d.rate * unit, conc=lambda d: d.conc / unit)
    fit = ab.nls(MENTEN, data, {"Vm": unit, "K": 1 / unit})
    assert_close(np.array([fit.coef, fit.se]) * [1 / unit, unit], [menten.coef, menten.se])


def test_exact_fit():
    x = np.arange(10.0)
    with pytest.warns(ab.AblineWarning, match="fits exactly"):
        fit = ab.nls("y ~ a*exp(-k*x) + c", {"y": 3 * np.exp(-0.4 * x), "x": x}, {"a": 1, "k": 1, "c": 1})
    assert_close(fit.coef, [3, 0.4, 0], rtol=1e-12, atol=1e-13)


def test_a_minimum_at_a_corner():
    x = np.arange(11.0)
    y = np.minimum(x, 5) + 0.8 * (x == 5) + 0.01 * np.sin(7 * x)
    with pytest.warns(ab.AblineWarning, match="corner"):
        fit = ab.nls("y ~ a + b*pmin(x, k)", {"y": y, "x": x}, {"a": 0, "b": 1, "k": 3.5})
    assert_close(fit.coef, [*ab.lm("y ~ pmin(x, 5)", {"y": y, "x": x}).coef, 5], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (MENTEN, {"start": {"Vm": 200}}, "no start value for K"),
        (MENTEN, {}, "no start value for Vm and K"),
        ("rate ~ Vm*conk", {"start": {"Vm": 1}}, "Did you mean 'conc'"),
        (MENTEN, {"start": START | {"z": 1}}, "start has 'z'"),
        (MENTEN, {"start": START | {"conc": 1}}, "both a parameter and a column"),
        (MENTEN, {"start": [200, 0.1]}, "start must map"),
        (MENTEN, {"start": START | {"K": np.nan}}, "start value of K"),
        ("rate ~ a*log(-conc)", {"start": {"a": 1}}, "undefined or vast in row 1"),
        (MENTEN, {"start": START, "lower": {"K": 1}}, "outside"),
        (MENTEN, {"start": START, "upper": {"k": 1}}, "no parameter"),
        ("rate ~ conc", {}, "no parameters"),
        ("rate ~ a*state", {"start": {"a": 1}}, "needs numbers"),
        ("rate ~ mean(a*conc)", {"start": {"a": 1}}, "cannot take a parameter"),
        ("rate ~ a*b*conc + c", {"start": dict.fromkeys("abc", 1)}, "a and b cannot be told apart"),
        ("conc^2 ~ Vm*conc/(K + conc)", {"start": START, "lower": {"K": 0}}, "did not converge"),
        ("-rate ~ exp(a)", {"start": {"a": 1}}, "did not converge"),
    ],
)
def test_bad_input_and_failure_to_converge(formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.nls(formula, dataset("Puromycin"), **options)


def test_check_sees_a_wrong_curve():
    x = np.linspace(0, 5, 100) ** 1.5
    data = {"y": np.exp(-x) + 0.3 + np.random.default_rng(0).normal(0, 0.02, 100), "x": x}
    assert ab.nls("y ~ a*exp(-k*x)", data, {"a": 1, "k": 1}).check().concerns[0].code == "nonlinearity"
    assert not ab.nls("y ~ a*exp(-k*x) + c", data, {"a": 1, "k": 1, "c": 0}).check().concerns


def test_command():
    assert "190.8" in run("nls", MENTEN, data_path("Puromycin"), "--start", "Vm=200,K=0.1").stdout
