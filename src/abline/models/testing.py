"""The tests that any family gets from its estimates and their covariance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.inference.anova import TITLES, comparisons, sum_codings
from abline.inference.hypotheses import read_hypotheses
from abline.inference.wald import selecting, wald_statistic, wald_test
from abline.models.family import Family
from abline.numerics import tails
from abline.results.errors import AblineError, require_choice
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import listing


def linear_hypotheses(fit: Family, given: Sequence[Any]) -> Test:
    texts = [text for item in given for text in (item if isinstance(item, list | tuple) else [item])]
    if not texts:
        raise AblineError("Give at least one hypothesis, such as 'x = 0'.")
    estimates = fit.estimates
    contrasts, targets = read_hypotheses(texts, estimates.names)
    if (aliased := contrasts.any(axis=0) & np.isnan(estimates.values)).any():
        raise AblineError(
            f"{listing(np.array(estimates.names)[aliased])} is aliased, so it has no estimate to test."
        )
    if np.linalg.matrix_rank(contrasts / np.abs(contrasts).max(axis=1, keepdims=True)) < len(contrasts):
        raise AblineError(
            "The hypotheses repeat or contradict each other: one follows from the rest. Remove it."
        )
    df = fit.denominator_df(contrasts)
    test = wald_test(
        f"Test of {listing(texts)}", wald_statistic(estimates, contrasts, targets), len(contrasts), df
    )
    notes = estimates.covariance_notes
    if np.isnan(test.statistic):
        notes.append("The covariance of these contrasts is singular or unknown, so there is no test.")
    if len(contrasts) > 1:
        return replace(test, notes=notes)
    value = float(contrasts[0] @ np.where(np.isnan(estimates.values), 0.0, estimates.values))
    reach = float(
        tails.critical(0.95, df) * np.linalg.norm(estimates.mixed(contrasts @ estimates.basis.root))
    )
    return replace(test, estimate=value, conf_low=value - reach, conf_high=value + reach, notes=notes)


def codings_for_anova(fit: Family, type: int) -> dict[str, str] | None:
    """Check that the fit has this analysis, and return the contrasts to refit it with, if any."""
    require_choice("type", type, (1, 2, 3))
    layout = fit.term_layout("analysis of variance")
    if type == 3 and (aliases := fit.estimates.basis.aliases):
        aliased = listing(fit.estimates.names[alias.column] for alias in aliases)
        raise AblineError(f"Type III tests are not defined with aliased columns ({aliased}). Use type=2.")
    return sum_codings(layout) if type == 3 else None


def term_tests(fit: Family, type: int) -> list[Test]:
    """A Wald test for each term, given that the terms which `type` leaves out are zero."""
    tests = []
    for term, _, outside in comparisons(fit.sample.design.layout, type):
        assumed, tested = selecting(fit.estimates, outside), selecting(fit.estimates, term.columns)
        statistic = wald_statistic(fit.estimates, np.vstack([assumed, tested]), given=len(assumed))
        tests.append(wald_test(term.label, statistic, len(tested), fit.denominator_df(tested)))
    return tests


def wald_anova(fit: Family, type: int) -> Table:
    tests = term_tests(fit, type)
    degrees = [test.df if isinstance(test.df, tuple) else (test.df, np.inf) for test in tests]
    columns: dict[str, Any] = {"term": [test.method for test in tests], "df": [df for df, _ in degrees]}
    if not fit.estimates.uses_z:
        columns["df_residual"] = [df for _, df in degrees]
    columns |= {"statistic": [test.statistic for test in tests], "p_value": [test.p_value for test in tests]}
    title = f"Wald {'chi-squared' if fit.estimates.uses_z else 'F'} tests ({TITLES[type]})"
    return Table(columns, title=title, stars=True, notes=fit.estimates.covariance_notes)


def wald_against(larger: Family, smaller: Family) -> Test:
    """The Wald test, in the larger fit, that its mean lies in the span of the smaller's columns."""
    own, names = larger.estimates, set(smaller.estimates.names)
    if not names <= set(own.names) or larger.sample.design.offsets != smaller.sample.design.offsets:
        raise AblineError(
            f"Fits from {larger.verb} are compared by testing the larger one's extra coefficients, so it "
            "must have the smaller one's coefficients and offsets under the same names. Use test() for "
            "other restrictions."
        )
    contrasts = selecting(own, [place for place, name in enumerate(own.names) if name not in names])
    return wald_test(
        "Wald test", wald_statistic(own, contrasts), len(contrasts), larger.denominator_df(contrasts)
    )


def require_same_data(a: Family, b: Family) -> None:
    rows = a.sample.census.used, b.sample.census.used
    mend = "Remove the rows that lack any variable of either model, and fit both again."
    if rows[0] != rows[1]:
        raise AblineError(
            f"The fits use different rows: {a.formula} has {rows[0]:,} and {b.formula} has {rows[1]:,}. "
            f"{mend}"
        )
    mine, theirs = (
        _in_order(fit, lambda batch, fit=fit: [batch.positions, fit.observed(batch), _weights(batch)])
        for fit in (a, b)
    )
    same_table = a.sample.census.total == b.sample.census.total
    if same_table and not np.array_equal(mine[0], theirs[0]):
        raise AblineError(f"The fits use different rows, though each has {rows[0]:,}. {mend}")
    if not np.allclose(mine[1], theirs[1], rtol=1e-12, atol=0):
        responses = a.sample.design.response, b.sample.design.response
        if responses[0] == responses[1]:
            raise AblineError(
                f"The fits use different rows: their values of the response {responses[0]} differ."
            )
        raise AblineError(
            f"The fits have different responses, {listing(responses)}. ab.compare can compare those."
        )
    if not np.allclose(mine[2], theirs[2], rtol=1e-12, atol=0):
        raise AblineError("The fits have different weights, so they cannot be compared by a test.")


def require_nested(smaller: Family, larger: Family) -> None:
    """A random mean that the smaller model allows must be one that the larger allows too."""
    require_same_data(smaller, larger)
    basis = smaller.estimates.basis
    direction = basis.whitener @ np.random.default_rng(0).uniform(1, 2, (basis.rank, 1))
    mean, offset = _in_order(
        smaller, lambda batch: [smaller.gradient(batch).times(direction, basis.origin)[:, 0], batch.offset]
    )
    positions, other_offset = _in_order(larger, lambda batch: [batch.positions, batch.offset])
    for part in (mean, offset - other_offset):
        if not part.any():
            continue
        solution = larger.sample.least_squares(
            lambda batch, part=part: (
                larger.gradient(batch).beside(part[np.searchsorted(positions, batch.positions)]),
                None,
            )  # type: ignore[misc]
        )
        if solution.rss > 1e-14 * (part @ part):
            raise AblineError(
                f"The models are not nested: {smaller.formula} is not a special case of {larger.formula}. "
                "Compare them by AIC, or with ab.compare."
            )


def _weights(batch: Batch) -> Any:
    return 1.0 if batch.weights is None else batch.weights


def _in_order(fit: Family, columns: Any) -> np.ndarray:
    """Some values for each usable row: columns × rows."""
    fit.sample.source.require_room(8, "Comparing fits")
    return np.hstack(
        list(fit.sample.map(lambda batch: np.array([np.broadcast_to(c, len(batch)) for c in columns(batch)])))
    )
