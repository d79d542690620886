"""The tests that any family gets from its estimates, their covariance and its deviance."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from abline.inference.anova import TITLES, comparisons, sum_codings
from abline.inference.wald import wald_test
from abline.models.estimation import Estimation
from abline.models.model import Member
from abline.models.record import Record
from abline.results.errors import AblineError, require_choice
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import listing

DOUBTS = ("weak_instruments", "single_cluster", "few_clusters")  # the remarks that a Wald test repeats


def linear_hypotheses(fit: Record, given: Sequence[str | Sequence[str]]) -> Test:
    texts = [
        text for item in given for text in (item if isinstance(item, list | tuple) else [cast(str, item)])
    ]
    if not texts:
        raise AblineError("Give at least one hypothesis, such as 'x = 0'.")
    estimates, contrasts, targets = fit.estimates.hypotheses(texts)
    names, involved = np.array(estimates.names), contrasts.any(axis=0)
    if (separated := involved & estimates.separated).any():
        raise AblineError(
            f"Separation leaves {listing(names[separated])} without a finite estimate, so there is no Wald "
            "test. Use anova(), or ab.anova on nested fits."
        )
    if (aliased := involved & np.isnan(estimates.values)).any():
        raise AblineError(f"{listing(names[aliased])} is aliased, so it has no estimate to test.")
    if np.linalg.matrix_rank(contrasts / np.abs(contrasts).max(axis=1, keepdims=True)) < len(contrasts):
        raise AblineError(
            "The hypotheses repeat or contradict each other: one follows from the rest. Remove it."
        )
    test, notes = estimates.test(f"Test of {listing(texts)}", contrasts, targets), _notes(fit)
    if np.isnan(test.statistic):
        notes.append(
            "The covariance of these contrasts is singular, unknown or too uncertain, so there is no test."
        )
    if len(contrasts) > 1:
        return replace(test, notes=notes)
    value = float(contrasts[0] @ np.where(np.isnan(estimates.values), 0.0, estimates.values))
    low, high = estimates.interval(contrasts[0], 0.95)
    return replace(test, estimate=value, conf_low=low, conf_high=high, notes=notes)


def codings_for_anova(fit: Record, type: int) -> dict[str, str] | None:
    """Check that the fit has this analysis, and return the contrasts to refit it with, if any."""
    require_choice("type", type, (1, 2, 3))
    layout = fit.term_layout("analysis of variance")
    if type == 3 and (aliases := fit.estimates.basis.aliases):
        aliased = listing(fit.estimates.names[alias.column] for alias in aliases)
        raise AblineError(f"Type III tests are not defined with aliased columns ({aliased}). Use type=2.")
    codings = sum_codings(layout) if type == 3 else None
    if codings is not None:
        fit.require(Member.RECODING)
    return codings


def term_tests(fit: Record, type: int) -> list[Test]:
    """A Wald test for each term, given that the terms which `type` leaves out are zero."""
    estimates, tests = fit.estimates, []
    _require_finite(fit, "Wald tests of terms")
    for term, _, outside in comparisons(fit.sample.design.layout, type):
        assumed, tested = (estimates.selecting(estimates.of_columns(own)) for own in (outside, term.columns))
        tests.append(estimates.test(term.label, np.vstack([assumed, tested]), given=len(assumed)))
    return tests


def wald_anova(fit: Record, type: int) -> Table:
    tests = term_tests(fit, type)
    degrees = [test.df if isinstance(test.df, tuple) else (test.df, np.inf) for test in tests]
    columns: dict[str, list] = {"term": [test.method for test in tests], "df": [df for df, _ in degrees]}
    if not fit.estimates.uses_z:
        columns["df_residual"] = [df for _, df in degrees]
    columns |= {"statistic": [test.statistic for test in tests], "p_value": [test.p_value for test in tests]}
    title = f"Wald {'chi-squared' if fit.estimates.uses_z else 'F'} tests ({TITLES[type]})"
    return Table(columns, title=title, stars=True, notes=_notes(fit))


def deviance_test(gain: float, df: float, largest: Estimation) -> Test:
    """Of a fall in deviance: chi-squared if the dispersion is known, else F with the `largest` fit's."""
    dispersion, df_dispersion = largest.dispersion, float(np.min(largest.estimates.df))
    gain = max(gain, 0.0) if df else math.nan
    scaled = gain / dispersion if dispersion else math.inf if gain > 0 else math.nan
    method = "Likelihood-ratio test" if math.isinf(df_dispersion) else "F test"
    return wald_test(method, scaled, df, df_dispersion)


def likelihood_ratio(larger: Record, smaller: Record, df: float) -> Test:
    after, before = (fit.estimation.criteria()["loglik"] for fit in (larger, smaller))
    return wald_test(
        "Likelihood-ratio test", max(2 * (after - before), 0.0) if df else math.nan, df, math.inf
    )


def against(larger: Record, smaller: Record, largest: Record, df: float) -> Test:
    """The test of a fit against a special case of it that has `df` fewer parameters."""
    by = "wald" if larger.covariance.robust else larger.estimation.compared_by
    if by == "deviance":
        return deviance_test(smaller.estimation.deviance - larger.estimation.deviance, df, largest.estimation)
    if by == "likelihood":
        return likelihood_ratio(larger, smaller, df)
    _require_finite(larger, "Wald test")
    own, names = larger.estimates, set(smaller.estimates.names)
    if not names <= set(own.names) or larger.sample.design.offsets != smaller.sample.design.offsets:
        raise AblineError(
            f"Fits from {larger.verb} are compared by testing the larger one's extra coefficients, so it "
            "must have the smaller one's coefficients and offsets under the same names. Use test() for "
            "other restrictions."
        )
    extra = own.selecting([place for place, name in enumerate(own.names) if name not in names])
    return replace(own.test("Wald test", extra), notes=_notes(larger))


def _notes(fit: Record) -> list[str]:
    """Which covariance a Wald test uses, and what casts doubt on it."""
    doubts = [remark.text for remark in fit.remarks if remark.code in DOUBTS]
    return [*fit.estimates.covariance_notes, *doubts]


def _require_finite(fit: Record, what: str) -> None:
    if fit.estimates.limits is not None:
        fit.refuse(f"{what} under separation", "use with_vcov('classical') for likelihood ratios")
