import warnings

import numpy as np
import pytest
from support import assert_close, dataset

import abline as ab

CODES = {
    "outlier",
    "influence",
    "nonlinearity",
    "heteroscedasticity",
    "non_normality",
    "collinearity",
    "autocorrelation",
    "missing_rows",
}


def codes(formula, data, **options):
    return [concern.code for concern in ab.lm(formula, data, **options).check().concerns]


def sound(seed, rows=200):
    random = np.random.default_rng(seed)
    x, z, e = random.uniform(1, 5, rows), random.normal(size=rows), random.normal(size=rows)
    return {"y": 10 + x + z + e, "x": x, "z": z}, e


def planted(fault, seed):
    data, e = sound(seed)
    x, y = data["x"], data["y"]
    if fault == "outlier":
        y[17] += 11
    elif fault == "nonlinearity":
        y += 0.7 * (x - 3) ** 2
    elif fault == "heteroscedasticity":
        y += e * (np.exp((x - 3) / 2) - 1)
    elif fault == "non_normality":
        y += np.random.default_rng(seed + 99).exponential(size=200) - e
    elif fault == "autocorrelation":
        y += np.convolve(e, 0.6 ** np.arange(20))[:200] - e
    elif fault == "collinearity":
        data["z"] = x + 0.1 * data["z"]
        data["y"] = 10 + x + data["z"] + e
    elif fault == "influence":
        x[5], y[5] = 200, 210 + data["z"][5]
    else:
        x[::5] = np.nan
    return data


def test_davis_leads_with_the_swapped_row():
    first = ab.lm("weight ~ height", dataset("Davis")).check().concerns[0]
    assert (first.code, list(first.rows)) == ("outlier", [11])
    for words in ("Row 12 (weight = 166, height = 57)", "look swapped", "from 0.238 to 1.15"):
        assert words in first.message


def test_anscombes_quartet():
    found = [codes(f"y{k} ~ x{k}", dataset("anscombe")) for k in (1, 2, 3, 4)]
    assert found == [[], ["nonlinearity"], ["outlier"], ["influence"]]


def test_sound_models_seldom_raise_an_alarm():
    alarms = [bool(codes("y ~ x + z", sound(seed, rows)[0])) for rows in (20, 60, 400) for seed in range(50)]
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("fault", sorted(CODES))
def test_a_fault_is_named_first_and_its_call_runs(fault):
    assert sum(codes("y ~ x + z", planted(fault, seed))[:1] == [fault] for seed in range(10)) >= 9
    data = planted(fault, 0)
    fit = ab.lm("y ~ x + z", data)
    diagnosis = fit.check()
    finding = diagnosis[fault]
    assert {other.code for other in diagnosis} >= CODES
    assert finding.method and finding.threshold and finding.advice.endswith(finding.call)
    mended = eval(finding.call, {"ab": ab, "fit": fit, "data": data})  # noqa: S307
    if fault not in ("non_normality", "missing_rows", "collinearity"):  # those are lived with, not removed
        assert mended.check()[fault].status == "clear"


@pytest.mark.parametrize("count", [3, 10, 30])
@pytest.mark.parametrize("seed", range(3))
def test_outliers_that_mask_each_other(count, seed):
    data, e = sound(seed, 150)
    data["x"][:count], data["y"][:count] = 12 + 0.1 * data["z"][:count], 9 + 0.3 * e[:count]
    concerns = ab.lm("y ~ x + z", data).check().concerns
    assert [concern.code for concern in concerns] == ["outlier"]
    assert sorted(concerns[0].rows) == list(range(count))


@pytest.mark.parametrize(
    ("change", "words"), [(lambda y: 100 * y, "decimal point"), (lambda y: -999, "code for a missing value")]
)
def test_slips_are_recognised(change, words):
    data, _ = sound(1)
    data["y"][3] = change(data["y"][3])
    (concern,) = ab.lm("y ~ x + z", data).check().concerns
    assert words in concern.message


@pytest.mark.parametrize("column", ["y", "x"])
@pytest.mark.parametrize("fault", [None, "nonlinearity"])
def test_sorted_rows_are_not_autocorrelated(column, fault):
    data = planted(fault, 2) if fault else sound(2)[0]
    order = np.argsort(data[column])
    diagnosis = ab.lm("y ~ x + z", {name: values[order] for name, values in data.items()}).check()
    assert diagnosis["autocorrelation"].status == ("skipped" if column == "y" else "clear")


def test_a_series_in_time_is_told_from_a_curve_on_a_grid():
    t, e = np.arange(200.0), sound(3)[1]
    assert codes("y ~ t", {"t": t, "y": t + np.convolve(e, 0.6 ** np.arange(20))[:200]}) == [
        "autocorrelation"
    ]
    for curve in (3 * np.sin(t / 15), (t / 30) ** 2, 8 * (t > 120)):
        found = codes("y ~ t", {"t": t, "y": curve + e})
        assert found[0] == "nonlinearity" and "autocorrelation" not in found


def test_one_wrong_scale_is_one_concern_that_names_the_transformation():
    (concern,) = ab.lm("infantMortality ~ ppgdp", dataset("UN")).check().concerns
    assert concern.call == 'fit.update("log(infantMortality) ~ log(ppgdp)")'


def test_powers_and_interactions_are_not_collinearity():
    assert "collinearity" not in codes("y ~ x * z + I(x^2) + I(x^3)", sound(4)[0])


def test_weights_that_mend_the_spread_are_respected():
    data = planted("heteroscedasticity", 5)
    assert codes("y ~ x + z", data, weights=np.exp(3 - data["x"])) == []


def test_a_long_table_is_searched_whole_and_trifles_are_let_be(chunk_rows):
    data, e = sound(6, 60_000)
    data["y"] += 0.03 * (data["x"] - 3) ** 2 + e * 0.03 * data["x"]
    assert codes("y ~ x + z", data) == []
    data["y"][41_234] += 50
    whole = ab.lm("y ~ x + z", data).check()
    chunk_rows(1111)
    chunked = ab.lm("y ~ x + z", data).check()
    assert [list(concern.rows) for concern in whole.concerns] == [[41_234]]
    assert_close([f.statistic for f in chunked], [f.statistic for f in whole], rtol=1e-9)


def test_a_check_that_cannot_run_says_why():
    diagnosis = ab.lm("y ~ x", {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4]}).check()
    assert diagnosis["outlier"].status == "skipped"
    assert "too few rows" in str(diagnosis)


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ 1",
        "mpg ~ 0",
        "am ~ wt",
        "cyl ~ factor(gear)",
        "mpg ~ .",
        "mpg ~ factor(carb)",
        "mpg ~ wt + I(2*wt)",
        "mpg ~ 0 + wt + offset(qsec)",
        "mpg ~ poly(wt, 9)",
        "I(2*wt) ~ wt",
    ],
)
def test_awkward_models_are_checked_without_a_crash(formula):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.AblineWarning)
        fit = ab.lm(formula, data := dataset("mtcars"))
        diagnosis = fit.check()
        assert len(diagnosis) == 14 and fit.page().sections
        for concern in diagnosis.concerns:
            assert eval(concern.call, {"ab": ab, "fit": fit, "data": data}) is not None  # noqa: S307


def test_sensitivity_says_which_conclusions_change():
    fit = ab.lm("weight ~ height", dataset("Davis"))
    table = fit.sensitivity()
    slopes = {row["fit"]: row for row in table.to_dict() if row["term"] == "height"}
    assert list(slopes) == ["as given", "HC3", "robust", "without flagged rows"]
    assert_close(slopes["without flagged rows"]["estimate"], fit.without([11]).coef["height"])
    assert "height is no longer significant (HC3)" in table.notes[0]


@pytest.mark.parametrize("wild", [[1e12], [9.97e36], [1e30, 1e12]])
def test_a_vast_outlier_hides_nothing_and_is_measured_truly(wild):
    data = planted("nonlinearity", 0)
    data["y"][: len(wild)] = wild
    found = ab.lm("y ~ x + z", data).check()
    assert [concern.code for concern in found.concerns] == ["outlier", "nonlinearity"]
    assert list(found["outlier"].rows) == list(range(len(wild)))
    assert 0.5 < found["outlier"].statistic / wild[0] < 2


@pytest.mark.parametrize(
    "options", [{"vcov": "HC3"}, {"lags": 2}, {"cluster": "g"}, {"cluster": np.arange(200) % 20}]
)
def test_a_mending_formula_keeps_the_covariance(options):
    data = planted("nonlinearity", 0) | {"g": np.arange(200) % 20}
    fit = ab.lm("y ~ x + z", data, **options)
    mended = eval(fit.check()["nonlinearity"].call, {"ab": ab, "fit": fit, "data": data})  # noqa: S307
    assert mended.formula != fit.formula
    assert_close(mended.se, ab.lm(mended.formula, data, **options).se)


def test_a_binary_response_is_first_sent_to_a_logistic_model():
    data, _ = sound(0)
    first = ab.lm("I(y > 14.5) ~ x + z", data).check().concerns[0]
    assert 'family="binomial"' in first.call


def test_influence_behind_an_outlier_says_so_and_its_call_leaves_out_both():
    data = planted("outlier", 0)
    data["y"][3] += 400 - data["x"][3]
    data["x"][3] = 400
    fit = ab.lm("y ~ x + z", data)
    assert "influence" in fit.check() and "influenza" not in fit.check()
    found = fit.check()["influence"]
    assert found.message.startswith("Once the outliers are left out, row 4")
    assert found.call == "fit.without([17]).without([3])"
