"""Against lme4 and lmerTest, on unbalanced data with shuffled rows and missing values."""

import numpy as np
import pytest
from support import assert_close, dataset, reference

import abline as ab

R = reference("mixed")
DATA = dataset("grouped")
USED = DATA.x.notna().to_numpy()
SLOPE, CROSSED = R["slope"]["formula"], R["crossed"]["formula"]
NEW = {
    "x": [0.5, -1, 2],
    "z": [0, 1, -1],
    "g": ["g05", "new", "g01"],
    "item": [3, 1, 99],
    "school": ["B"] * 3,
}


@pytest.mark.filterwarnings("ignore:Singular fit")
@pytest.mark.parametrize("name", [name for name, case in R.items() if "criteria" in case])
def test_fit(name):
    want = R[name]
    fit = ab.mixed(want["formula"], DATA, reml=want["reml"], weights="w" if want["weighted"] else None)
    table, parts, found = fit.tidy(), fit.variance_components(), fit.glance()
    estimate, se, df = np.reshape(want["coefficients"], (3, -1))
    assert_close([table["estimate"], table["std_error"]], [estimate, se], rtol=2e-6, atol=1e-7)
    assert_close(table["df"], df, rtol=1e-4)
    assert_close(np.sort(parts["sd"]), want["sd"], rtol=1e-5, atol=1e-6)
    correlations = np.concatenate([parts[name] for name in parts.columns[3:]])
    assert_close(np.sort(correlations[~np.isnan(correlations)]), want["corr"], rtol=0, atol=1e-5)
    assert_close(
        [found[key] for key in ("loglik", "aic", "bic", "df_residual")], want["criteria"], rtol=1e-10
    )
    assert found["singular"] == want["singular"]
    assert_close(fit.fitted[USED][:8], want["fitted"], rtol=0, atol=1e-5)
    if want["leverage"] and not want["weighted"]:
        assert_close(fit.augment()["leverage"][USED][:8], want["leverage"], rtol=1e-5)


@pytest.mark.parametrize(("formula", "key"), [(SLOPE, "slope_effects"), (CROSSED, "crossed_effects")])
def test_random_effects(formula, key):
    table = ab.mixed(formula, DATA).random_effects("g", se=True)
    assert table.columns == ["level", "(Intercept)", "x", "se_(Intercept)", "se_x"]
    assert table["level"].tolist() == R[key]["levels"]
    assert_close([table["(Intercept)"], table["x"]], R[key]["modes"], rtol=0, atol=1e-5)
    assert_close([table["se_(Intercept)"], table["se_x"]], R[key]["sd"], rtol=1e-5)


def test_nested_groups_are_named_from_the_inside_out():
    fit = ab.mixed(R["nested"]["formula"], DATA)
    assert fit.variance_components()["group"].tolist() == ["g:school", "school", "Residual"]
    assert fit.random_effects("school:g")["level"].tolist() == R["nested_levels"]


@pytest.mark.parametrize("type", [1, 2, 3])
def test_anova(type):
    table = ab.mixed("y ~ x + a * b + (1 | g)", DATA).anova(type)
    assert_close([table[name] for name in table.columns[1:]], R["anova"][type - 1], rtol=1e-5)


def test_joint_test():
    test = ab.mixed(SLOPE, DATA).test("x = 0", "aq = 0", "ar = 0")
    assert_close([test.statistic, test.df[1], test.p_value], R["joint"], rtol=1e-4)


def test_fits_are_compared_by_maximum_likelihood():
    table = ab.anova(ab.mixed("y ~ x + (1 | g)", DATA), ab.mixed(SLOPE, DATA))
    assert_close([table[name][1] for name in ("statistic", "df", "p_value")], R["ratio"], rtol=1e-6)


def test_random_tests():
    table = ab.mixed(CROSSED, DATA).random_tests()
    assert table["term"].tolist() == ["x in (x | g)", "(1 | item)", "(1 | school)"]
    assert_close([table["statistic"], table["df"]], R["dropping"], rtol=1e-7)


def test_prediction_for_known_and_new_groups():
    fit = ab.mixed(CROSSED, DATA)
    assert_close(fit.predict(NEW), R["known"], rtol=1e-6)
    assert_close(fit.predict({"x": NEW["x"], "z": NEW["z"]}, population=True), R["population"], rtol=1e-6)


@pytest.mark.parametrize("others", ["", " + (1 | item) + (1 | school)"])
def test_offsets_and_units_change_nothing(others):
    plain = ab.mixed(f"y ~ x + z + (x | g){others}", DATA)
    odd = DATA.assign(x=1.7e9 + 1000 * DATA.x, y=1e-9 * (DATA.y + 1e5), z=1e12 * DATA.z)
    fit = ab.mixed(plain.formula, odd)
    assert_close(np.asarray(fit.coef)[1:] * [1e12, 1e21], np.asarray(plain.coef)[1:], rtol=1e-7)
    for name in ("statistic", "df"):
        assert_close(fit.tidy()[name][1:], plain.tidy()[name][1:], rtol=1e-6)
    assert_close(fit.residuals * 1e9, plain.residuals, rtol=0, atol=1e-6)
