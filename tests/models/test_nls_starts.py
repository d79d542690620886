import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab
from abline.models.nls.standard import CURVES

CASES = {formula: case for formula, case in reference("nls_mixed").items() if "~" in formula}


def test_every_curve_has_a_case():
    assert {formula.split()[2].partition("(")[0] for formula in CASES} == set(CURVES)


@pytest.mark.parametrize("formula", CASES)
def test_a_standard_curve_starts_itself(formula):
    case = CASES[formula]
    fit = ab.nls(formula, case["data"])
    assert list(fit.coef.keys()) == case["names"] and not fit.notes
    assert_close([fit.coef, fit.se], [case["coef"], case["se"]], rtol=1e-5)


def test_a_place_may_hold_a_number_or_an_expression():
    data = dataset("Puromycin")
    for short, long, start in (
        ("SSmicmen(conc, 200, K)", "200*conc/(K + conc)", {}),
        (
            "SSmicmen(K = K, conc, a + d*(state == 'treated'))",
            "(a + d*(state == 'treated'))*conc/(K + conc)",
            {"a": 1, "d": 1},
        ),
    ):
        want = ab.nls(f"rate ~ {long}", data, {"K": 0.1} | start)
        assert_close(ab.nls(f"rate ~ {short}", data, start).coef, want.coef, rtol=1e-6)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("SSmicmen(conc, Vm)", "takes input, Vm and K"),
        ("SSmicmen(conk, Vm, K)", "Did you mean 'conc'"),
        ("SSmicmen(conc, Vm, state)", "both a parameter and a column"),
    ],
)
def test_a_standard_curve_is_called_wrongly(right, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.nls(f"rate ~ {right}", dataset("Puromycin"))


@pytest.mark.parametrize(
    ("low", "high", "rate"), [(0, 10, -0.5), (0, 100, 0.03), (1950, 2020, 0.03), (0, 1e6, -2e-6)]
)
def test_an_exponential_converges_from_ones(low, high, rate):
    x = np.linspace(low, high, 40)
    data = {"x": x, "y": 500 * np.exp(rate * (x - low)) * (1 + 0.05 * np.sin(np.arange(40) ** 2))}
    want = ab.nls("y ~ a*exp(b*x)", data, {"a": 500 * np.exp(-rate * low), "b": rate})
    assert_close(ab.nls("y ~ a*exp(b*x)", data, {"a": 1, "b": 1}).coef, want.coef, rtol=1e-5)


def test_it_says_when_it_left_the_start():
    fit = ab.nls("rate ~ Vm*conc/(K + conc)", dataset("Puromycin"), {"Vm": 200, "K": -0.02})
    assert [remark.code for remark in fit.remarks] == ["restarted"] and fit.coef["K"] > 0


@pytest.mark.parametrize(
    ("right", "start"),
    [
        ("SSfol(Dose, Time, lKe, lKa, lCl)", None),
        ("Dose*c*(exp(-a*Time) - exp(-b*Time))", {"a": 0.1, "b": 2, "c": 2}),
    ],
)
def test_a_dose_is_not_the_axis(right, start):
    assert ab.nls(f"conc ~ {right}", dataset("Theoph"), start).chart("fit").panels[0].x.label == "Time"
