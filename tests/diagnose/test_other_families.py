"""What the checks advise for fits that are not from lm."""

import numpy as np
import pytest
from support import assert_close

import abline as ab

random = np.random.default_rng(3)
GROUP = np.repeat(np.arange(40), 6)
X, Z, NOISE = random.uniform(1, 5, (3, len(GROUP)))
DATA = {"g": GROUP, "x": X, "z": Z, "y": (X - 3) ** 2 + Z + random.normal(size=40)[GROUP] + NOISE / 2}
UNGROUPED = {"x": X, "z": Z, "y": (X - 3) ** 2 + Z + NOISE / 2}


@pytest.mark.parametrize(
    "model",
    [
        lambda: ab.mixed("y ~ x + z + (1 | g)", DATA),
        lambda: ab.gls("y ~ x + z", DATA, correlation="exchangeable", group="g"),
        lambda: ab.robust("y ~ x + z", UNGROUPED),
        lambda: ab.ridge("y ~ x + z", UNGROUPED),
    ],
)
def test_the_call_for_a_missing_curve_mends_it(model):
    fit = model()
    mended = fit.check()["nonlinearity"].apply()
    assert mended.verb == fit.verb and "I(x^2)" in mended.formula
    assert mended.check()["nonlinearity"].status == "clear"


def test_a_mixed_model_keeps_its_groups_in_all_advice():
    y = np.where(np.arange(len(X)) == 7, 50, Z + NOISE)
    data = DATA | {"y": y, "twin": Z + random.normal(0, 0.01, len(Z))}
    diagnosis = ab.mixed("y ~ z + twin + (1 | g)", data).check()
    assert diagnosis["outlier"].rows == [7] and "ab.robust" not in diagnosis["outlier"].advice
    assert diagnosis["collinearity"].call == "fit.vif()"


def test_the_robust_fit_beside_a_clustered_one_is_clustered():
    table = ab.lm("y ~ z", DATA, cluster="g").sensitivity()
    assert_close(table["std_error"][table["fit"] == "robust"], ab.robust("y ~ z", DATA, cluster="g").se)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_units_of_a_predictor_do_not_hide_a_curve(unit):
    assert ab.lm("y ~ x + z", UNGROUPED | {"x": X * unit}).check()["nonlinearity"].terms == ["x"]
