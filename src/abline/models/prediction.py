"""Predictions and their intervals, for any family."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.formula.layout import Numeric
from abline.formula.learn import as_expressions
from abline.formula.sample import Rows, new_rows
from abline.formula.syntax import Name
from abline.inference.retransform import inverse_of, monotone_inverse_of, smeared
from abline.models.family import Family
from abline.numerics import tails
from abline.results.errors import AblineError, warn
from abline.results.table import Table
from abline.results.wording import count

FIRST_STEP = 1e-6  # of the way to an interval's end, to see which way the inverse moves


def predict(fit: Family, new: Any, original_scale: bool) -> np.ndarray:
    values = for_each_row(fit, new, lambda batch: fit.mean(batch)[:, None], 1)[:, 0]
    return undone(fit, values[None], np.ones(1)) if original_scale else values


def undone(fit: Family, mixture: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Means on the original scale. Each prediction is a column of `mixture`, in these shares."""
    response, values = fit.sample.design.formula.response, mixture.ravel()
    if response is None or isinstance(response, Name):
        return shares @ mixture
    inverse = inverse_of(response, fit.sample.design.scope)
    means = smeared(inverse, values, fit.sample, fit.residual)
    # A monotone inverse keeps the mean between its values at the extreme residuals; a pole does not.
    ends = np.array(list(fit.sample.map(lambda batch: np.percentile(fit.residual(batch), [0, 100]))))
    monotone = monotone_inverse_of(response, fit.sample.design.scope)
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


def interval(fit: Family, new: Any, kind: str, level: float, weights: Any) -> Table:
    rows, notes = _rows(fit, new), []
    if (
        kind == "prediction"
        and weights is None
        and new is not None
        and WEIGHTS in fit.sample.design.variables
    ):
        notes.append(
            "The fit is weighted, and these intervals are for new rows of weight 1. Give weights= for others."
        )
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
        noise: Any = 0.0
        if kind == "prediction":
            weight = weights if isinstance(weights, Real) else 1.0 if batch.weights is None else batch.weights
            noise = fit.noise_variance(batch) / weight
        variance, df = fit.interval_variance(batch, noise)
        return fit.bounds(fit.linear_predictor(batch), tails.critical(level, df) * np.sqrt(variance))

    estimate, lower, upper = for_each_row(fit, rows, bounds, 3).T
    return Table({"estimate": estimate, "lower": lower, "upper": upper}, notes=notes)


def undone_interval(fit: Family, table: Table) -> Table:
    """Quantiles pass through a monotone inverse. An end past its pole, as zero is for 1/y, is infinite."""
    response, scope = fit.sample.design.formula.response, fit.sample.design.scope
    if response is None or isinstance(response, Name):
        return table
    inverse_of(response, scope)  # raises if there is none
    inverse, centre = monotone_inverse_of(response, scope), table["estimate"]
    estimate, ends = inverse(centre), np.array([table["lower"], table["upper"]])
    with np.errstate(invalid="ignore"):
        heading = np.sign(inverse(centre + FIRST_STEP * (ends - centre)) - estimate)
        past = (np.abs(heading) == 1) & ~(heading * (inverse(ends) - estimate) >= 0)
        lower, upper = np.sort(np.where(past, heading * np.inf, inverse(ends)), axis=0)
    note = f"{response.text} is undone. With symmetric errors, estimate is the median, and not the mean."
    return Table({"estimate": estimate, "lower": lower, "upper": upper}, notes=[*table.notes, note])


def _rows(fit: Family, new: Any) -> Rows:
    if isinstance(new, Rows):
        return new
    return fit.sample if new is None else new_rows(fit.prediction_design(), new)


def for_each_row(fit: Family, new: Any, task: Any, width: int) -> np.ndarray:
    """`task`'s rows × `width` values, with NaN where a row is left out or not estimable."""
    rows, basis = _rows(fit, new), fit.estimates.basis
    if not basis.aliases:
        values = rows.per_row(task)
        return values if values.ndim == 2 else np.tile(values[:, None], width)
    values = rows.per_row(lambda batch: np.column_stack([task(batch), basis.estimable(fit.gradient(batch))]))
    values = values if values.ndim == 2 else np.tile(values[:, None], width + 1)
    if (beyond := values[:, -1] == 0).any():
        values[beyond] = np.nan
        warn(
            f"{count(int(beyond.sum()), 'prediction is', 'predictions are')} NaN: the fit has aliased "
            "columns, and these rows do not obey the dependence that held among them, so nothing in the "
            "data determines them."
        )
    return values[:, :-1]
