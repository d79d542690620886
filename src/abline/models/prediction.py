"""Predictions and their intervals, for any family."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, cast

import numpy as np

from abline.data.source import Source
from abline.formula.design import WEIGHTS, Batch, Design
from abline.formula.layout import Numeric
from abline.formula.learn import as_expressions
from abline.formula.ranges import far_outside
from abline.formula.rows import Rows, new_rows
from abline.formula.sample import Sample
from abline.formula.syntax import Call, Name
from abline.inference.retransform import Smearing, inverse_of, monotone_inverse_of, smeared, undone_end
from abline.models.model import Member
from abline.models.predictor import Predictor
from abline.models.record import Record
from abline.numerics import tails
from abline.results.errors import AblineError, warn
from abline.results.table import Table
from abline.results.wording import count, listing, number

if TYPE_CHECKING:
    from abline.models.abilities import Response
    from abline.models.fit import Fit


@dataclass(frozen=True)
class IntervalRequest:
    """The arguments of `Fit.interval`."""

    new: Source | None
    kind: str
    level: float
    weights: object = None
    original_scale: bool = False
    population: bool = False


def predictor_of(fit: Record) -> Predictor:
    fit.require(Member.PREDICTIONS)
    return fit.predictor or fit.refuse(Member.PREDICTIONS.value)


def predict(fit: Record, new: Source | None) -> np.ndarray:
    """(rows,), or (rows, outcomes) if there are several."""
    predictor = predictor_of(fit)
    values = for_each_row(fit, rows_of(fit, new), predictor.predict, len(predictor.outcomes) or 1)
    warn(*predictor.warnings(values))
    return values if predictor.outcomes else values[:, 0]


def rows_of(fit: Record, new: Source | None) -> Rows:
    return fit.sample if new is None else new_rows(predictor_of(fit).needs, new)


RELABELLING = ("factor", "as.factor", "ordered", "as.ordered", "relevel", "droplevels")


def is_transformed(design: Design) -> bool:
    """`factor(y)` is not: its outcomes are the values of y."""
    response = design.formula.response
    while isinstance(response, Call) and response.function in RELABELLING and response.children:
        response = response.children[0]
    return not isinstance(response, Name | None)


def change_of_unit(fit: Fit) -> Callable[[np.ndarray], np.ndarray] | None:
    """What undoes a response such as `I(y / 100)`, for a model that cannot smear. A mean needs no more."""
    design = fit.sample.design
    if (
        Member.ORIGINAL_SCALE not in fit.model.lacks
        or predictor_of(fit).outcomes
        or not design.formula.response
    ):
        return None
    try:
        inverse = inverse_of(design.formula.response, design.scope)
    except AblineError:
        return None
    steps = np.diff(inverse(np.arange(-2.0, 4.0)))
    return inverse if np.allclose(steps, steps[0], rtol=1e-12, atol=0) else None


def undone(
    sample: Sample, residual: Callable[[Batch], np.ndarray], mixture: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Means on the original scale. Each prediction is a column of `mixture`, in these shares."""
    response, values = sample.design.formula.response, mixture.ravel()
    if response is None or isinstance(response, Name):
        return shares @ mixture
    inverse = inverse_of(response, sample.design.scope)
    means = smeared(inverse, values, sample, residual)
    # A monotone inverse keeps the mean between its values at the extreme residuals; a pole does not.
    ends = np.array(list(sample.map(lambda batch: np.percentile(residual(batch), [0, 100]), repeated=False)))
    monotone = monotone_inverse_of(response, sample.design.scope)
    low, middle, high = (monotone(values + error) for error in (ends.min(), 0.0, ends.max()))
    with np.errstate(invalid="ignore", over="ignore"):
        unstable = np.isfinite(values) & ~(np.isfinite(means) & ((low - middle) * (middle - high) >= 0))
    unstable = unstable.reshape(mixture.shape).any(axis=0)
    # Squaring a root plus its residual gives the right mean, so long as the predicted root is not negative.
    centre = shares @ mixture
    unstable |= ~np.isclose(monotone(centre), inverse(centre), rtol=1e-12, atol=0, equal_nan=True)
    if unstable.any():
        warn(
            f"For {count(int(unstable.sum()), 'prediction')}, adding the residuals leaves the range in which "
            f"{response.text} can be undone, so the mean on the original scale is unreliable."
        )
    return shares @ means.reshape(mixture.shape)


def interval(fit: Record, request: IntervalRequest) -> Table:
    """On the scale of the formula's left side."""
    fit.require(Member.INTERVALS)
    predictor, estimates, level, weights = predictor_of(fit), fit.estimates, request.level, request.weights
    rows, notes, new_row = rows_of(fit, request.new), [], request.kind == "prediction"
    if new_row:
        fit.require(Member.PREDICTION_INTERVALS)
        if weights is not None and not predictor.weights_are_precisions:
            raise AblineError(
                "The weights of new rows mean nothing here: only a family with a dispersion takes them."
            )
        weighted = predictor.weights_are_precisions and WEIGHTS in fit.sample.design.variables
        if weighted and weights is None and request.new is not None:
            notes = [
                "The fit is weighted, and these intervals are for new rows of weight 1. Give weights= for "
                "others."
            ]
            warn(*notes)
    if isinstance(weights, Real) and not float(weights) > 0:
        raise AblineError(f"weights must be positive, not {weights}.")
    if weights is not None and not isinstance(weights, Real):
        source, role = as_expressions(rows.source, {WEIGHTS: weights})
        kinds = {**rows.design.kinds, WEIGHTS: Numeric([""], [()])}
        rows = new_rows(
            replace(rows.design, variables={**rows.design.variables, **role}, kinds=kinds), source
        )

    def bounds(batch: Batch) -> np.ndarray:
        weight = (
            float(weights) if isinstance(weights, Real) else 1.0 if batch.weights is None else batch.weights
        )
        return predictor.interval(batch, estimates, level, weight if new_row else None)

    outcomes = predictor.outcomes
    values = for_each_row(fit, rows, bounds, 3 * (len(outcomes) or 1))
    return interval_table(values, outcomes, rows.source, [*notes, *predictor.interval_notes])


def interval_table(
    values: np.ndarray,
    outcomes: Sequence[str],
    source: Source,
    notes: Sequence[str],
    heading: str = "outcome",
) -> Table:
    """From (rows, 3 × outcomes): for each row in turn, a line for each outcome."""
    columns = dict(zip(("estimate", "lower", "upper"), values.reshape(-1, 3).T, strict=True))
    table = Table(columns, notes=notes, index=source.index())
    if not outcomes:
        return table
    index = table.index_at(np.repeat(np.arange(len(values)), len(outcomes)))
    return Table({heading: np.tile(outcomes, len(values))} | columns, notes=notes, index=index)


def undone_interval(fit: Fit, table: Table, request: IntervalRequest, part: Fit) -> Table:
    """About what `predict` gives on the original scale. `part` is the fit whose residuals are smeared."""
    response, scope = fit.sample.design.formula.response, fit.sample.design.scope
    if response is None or not is_transformed(fit.sample.design):
        return table
    inverse_of(response, scope)  # raises if there is none
    inverse, centre, ends = (
        monotone_inverse_of(response, scope),
        table["estimate"],
        [table["lower"], table["upper"]],
    )
    if change_of_unit(fit):
        estimate, note = inverse(centre), "estimate is the mean."
    elif Member.ORIGINAL_SCALE in fit.model.lacks:
        estimate, note = inverse(centre), "With symmetric errors, estimate is the median, and not the mean."
    else:
        estimate = fit.predict(request.new, True, population=request.population)
        note = f"estimate is the {predictor_of(part).estimand}, as from predict."
        if request.kind == "confidence":
            part = replace(part, predictor=predictor_of(part).targeting(request.population, new_row=False))
            smearing = replace(cast("Response", part).smearing(), inverse=inverse)
            centre, ends = _widened(smearing, centre, ends, estimate, request.level)

            def inverse(values: np.ndarray) -> np.ndarray:
                return smearing.means_and_slopes(values)[0]

    lower, upper = np.sort([undone_end(inverse, centre, end) for end in ends], axis=0)
    notes = [*table.notes, f"{response.text} is undone. {note}"]
    return Table({"estimate": estimate, "lower": lower, "upper": upper}, notes=notes, index=table.index)


def _widened(
    smearing: Smearing, centre: np.ndarray, ends: list[np.ndarray], estimate: np.ndarray, level: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """For the error of the smearing itself, and moved to a mean that also averages over random effects."""
    means, slopes = smearing.means_and_slopes(centre)
    below, above = (
        np.hypot(end - centre, tails.critical(level, np.inf) * smearing.shift_error) for end in ends
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        centre = centre + np.clip(np.nan_to_num((estimate - means) / slopes), -below, above)
    return centre, [centre - below, centre + above]


def for_each_row(fit: Record, rows: Rows, task: Callable[[Batch], np.ndarray], width: int) -> np.ndarray:
    """`task`'s rows × `width` values, with NaN where a row is left out or not estimable."""
    predictor, aliased = predictor_of(fit), bool(fit.estimates.basis.aliases)
    absorbed, ranges = fit.sample.design.absorbed, {} if rows is fit.sample else predictor.design.ranges

    def with_checks(batch: Batch) -> np.ndarray:
        estimable = predictor.estimable(batch) if aliased or absorbed else np.ones(len(batch))
        return np.column_stack([task(batch), estimable, far_outside(ranges, batch.values, len(batch))])

    values = rows.per_row(with_checks)
    values = values if values.ndim == 2 else np.tile(values[:, None], width + 2)
    if (beyond := values[:, -2] == 0).any():
        values[beyond] = np.nan
        why = "the fit has aliased columns, and these rows do not obey the dependence that held among them"
        if absorbed:
            levels = "their absorbed levels have no rows in the fit, or are not linked by any"
            why = f"{levels}, or else {why}" if aliased else levels
        warn(
            f"{count(int(beyond.sum()), 'prediction is', 'predictions are')} NaN: {why}, so nothing in the "
            "data determines them."
        )
    if (far := values[:, -1] >= 0).any():
        keys = [list(ranges)[int(place)] for place in np.unique(values[far, -1])]
        warn(extrapolation(predictor.design, keys, count(int(far.sum()), "new row is", "new rows are")))
    return values[:, :-2]


def extrapolation(design: Design, keys: Sequence[str], subject: str) -> str:
    """The warning that something is far outside the range of these variables."""

    def described(key: str) -> str:
        (low, high), *others = design.ranges[key]
        text = design.variables[key].text
        timed = any(name in design.scope.units for name in design.columns_of(key))
        return text if others or timed else f"{text} (fitted from {number(low)} to {number(high)})"

    return (
        f"{subject} far outside the fitted rows in {listing(map(described, keys))}. Nothing in the data "
        "shows that the model holds there, and no interval allows for that."
    )
