"""What every registered family promises. A member either behaves as for lm, or refuses with a reason."""

import io
import json
import pickle
import runpy
import warnings
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from support import assert_close, data_path, dataset, run

import abline as ab
from abline.models.registry import FAMILIES


@cache
def case_of(verb):
    case = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "cases" / f"{verb}.py")))
    case.verb, case.data = verb, dataset(case.DATA)
    case.fitted = case.fit(case.data)
    return case


@pytest.fixture(params=FAMILIES)
def case(request):
    return case_of(request.param)


def estimates_agree(fit, data):
    tidy = fit.tidy()
    assert {"term", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"} <= set(
        tidy.columns
    )
    assert list(tidy["term"]) == list(fit.coef.keys())
    assert_close(tidy["estimate"], fit.coef)


def covariance_agrees(fit, data):
    assert_close(np.sqrt(fit.vcov.diagonal()), fit.se)


def one_coefficient_is_tested_as_in_tidy(fit, data):
    row = next(row for row in fit.tidy().to_dict()[1:] if fit.se[row["term"]] > 0)
    assert_close(fit.test(f"{row['term']} = 0").statistic, row["statistic"] ** 2, rtol=1e-6)


def residuals_have_a_place_for_each_row(fit, data):
    assert len(fit.residuals) == len(fit.fitted) == len(data)


def predictions_of_the_data_are_the_fitted_values(fit, data):
    used = ~np.isnan(fit.fitted)
    assert_close(fit.predict(data)[used], fit.fitted[used], rtol=1e-7, atol=1e-9)


def intervals_hold_the_prediction(fit, data):
    narrow, wide = fit.interval(data[:5], level=0.5), fit.interval(data[:5])
    assert_close(wide["estimate"], fit.predict(data[:5]))
    assert np.all(
        (wide["lower"] < narrow["lower"])
        & (narrow["lower"] < wide["estimate"])
        & (wide["estimate"] < wide["upper"])
    )


def terms_are_tested(fit, data):
    table = fit.anova(type=2)
    assert {"term", "df", "statistic", "p_value"} <= set(table.columns) and 0 <= table["p_value"][0] <= 1


def a_sandwich_changes_only_the_errors(fit, data):
    robust = fit.with_vcov("HC1")
    assert_close(robust.coef, fit.coef, rtol=0)
    assert np.all(np.asarray(robust.se) > 0) and "HC1" in str(robust)


def leverages_are_shares(fit, data):
    leverage = fit.augment()["leverage"]
    assert len(leverage) == len(data) and 0 <= np.nanmin(leverage) <= np.nanmax(leverage) <= 1


def changes_have_a_column_a_coefficient(fit, data):
    assert fit.dfbetas().columns == list(fit.coef.keys())


def inflation_is_at_least_one(fit, data):
    assert np.all(fit.vif()["gvif"] > 1 - 1e-9)


def the_bootstrap_is_like_tidy(fit, data):
    table = fit.bootstrap(20)
    assert_close(table["estimate"], fit.coef)
    assert np.all(table["conf_low"] <= table["conf_high"])


def sensitivity_starts_from_the_fit(fit, data):
    table = fit.sensitivity()
    assert (table["fit"][0], table["estimate"][0]) == ("as given", fit.coef[0])


MEMBERS = {
    "tidy": estimates_agree,
    "vcov": covariance_agrees,
    "test": one_coefficient_is_tested_as_in_tidy,
    "residuals": residuals_have_a_place_for_each_row,
    "predict": predictions_of_the_data_are_the_fitted_values,
    "interval": intervals_hold_the_prediction,
    "anova": terms_are_tested,
    "with_vcov": a_sandwich_changes_only_the_errors,
    "augment": leverages_are_shares,
    "dfbetas": changes_have_a_column_a_coefficient,
    "vif": inflation_is_at_least_one,
    "bootstrap": the_bootstrap_is_like_tidy,
    "sensitivity": sensitivity_starts_from_the_fit,
}


@pytest.mark.parametrize("member", MEMBERS)
def test_member(case, member):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.AblineWarning)
        if member in case.REFUSES:
            with pytest.raises(ab.AblineError, match=case.verb):
                MEMBERS[member](case.fitted, case.data)
        else:
            MEMBERS[member](case.fitted, case.data)


def test_every_format(case):
    fit = case.fitted
    assert isinstance(fit, ab.Fit) and str(fit) == str(fit.summary())
    assert all(getattr(fit, f"to_{format}")() for format in ("html", "markdown", "latex", "csv"))
    assert {"coefficients", "fit", "notes"} <= set(json.loads(fit.to_json()))
    assert 0 < fit.glance()["nobs"] <= 2 * len(case.data)


def test_it_pickles(case):
    assert pickle.loads(pickle.dumps(case.fitted)).to_json() == case.fitted.to_json()


def test_neither_the_library_nor_the_chunks_matter_and_the_data_is_untouched(case, chunk_rows):
    chunk_rows(37)
    other = case.fit(pl.from_pandas(case.data))
    assert_close(other.estimates.values, case.fitted.estimates.values, rtol=1e-5, atol=1e-8)
    assert case.data.equals(dataset(case.DATA))


def test_rows_can_be_left_out(case):
    without, dropped = case.fitted.without([2, 5]), case.fit(case.data.drop(index=[2, 5]))
    assert without.glance()["nobs"] == dropped.glance()["nobs"] and "2 on request" in str(without)
    assert_close(without.estimates.values, dropped.estimates.values, rtol=1e-5, atol=1e-8)


def test_checks_plot_and_page(case):
    fit = case.fitted
    assert all(
        finding.message and finding.status in ("clear", "concern", "skipped") for finding in fit.check()
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.AblineWarning)
        for concern in fit.check().concerns:
            assert eval(concern.call or "fit", {"ab": ab, "fit": fit, "data": case.data}) is not None  # noqa: S307
    fit.plot().savefig(io.BytesIO(), dpi=10)
    assert fit.page().sections[0].title == "Verdict"


def test_the_verb_gives_the_same_fit(case):
    result = run(case.verb, *case.ARGUMENTS, data_path(case.DATA), "--format", "json")
    assert_close(
        [row["estimate"] for row in json.loads(result.stdout)["coefficients"]],
        case.fitted.estimates.values,
        rtol=1e-6,
    )
