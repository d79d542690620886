"""The tobit model: normal errors, and a response that stops at a floor or a ceiling."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, cast

import numpy as np

from abline.formula.design import MAIN, Batch, RowError
from abline.formula.sample import Sample
from abline.inference.covariance import Vcov
from abline.likelihood.boundary import Supremum
from abline.likelihood.limited import Censored, Limited
from abline.models.limited.fit import LimitedFit
from abline.models.limited.model import LimitedModel, Tally, separation_remarks
from abline.models.limited.predictor import LimitedPredictor
from abline.models.limited.rows import Columns, Guess
from abline.models.model import Functions
from abline.results.errors import AblineError
from abline.results.remark import Remark

SMALLEST_SIGMA = 1e-9  # as a share of that of least squares


def censored(
    formula: str,
    data: Any,
    left: float | None = None,
    right: float | None = None,
    *,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
    max_iterations: int = 200,
) -> LimitedFit:
    """Fit a linear model with normal errors to a response that is recorded only between limits.

    The coefficients are slopes of the response as it would be without the limits. Predictions and effects are
    of the response as it is observed.

    Args:
        formula: An R formula, such as `hours ~ age + children`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        left: The floor, on the scale of the formula's left side. A value there stands for that or less.
        right: The ceiling. A value there stands for that or more.
        weights: A column, or an array, of weights that multiply the rows' log-likelihoods.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
        max_iterations: The most steps of Newton's method.
    """
    return CensoredModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class CensoredModel(LimitedModel):
    verb = "censored"
    kind = "Censored normal model"

    left: float | None = None
    right: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, limit in (("left", self.left), ("right", self.right)):
            if limit is not None and (
                isinstance(limit, bool) or not isinstance(limit, Real) or math.isnan(limit)
            ):
                raise AblineError(f"{name} must be one number, the same for every row, not {limit!r}.")
        low, high = self.limits.support
        if not low < high:
            raise AblineError(f"left must be below right, but they are {low:g} and {high:g}.")
        if math.isinf(low) and math.isinf(high):
            raise AblineError("Give a limit: left= for a floor, such as left=0, or right= for a ceiling.")

    @property
    def limits(self) -> Censored:
        return Censored(
            -math.inf if self.left is None else float(self.left),
            math.inf if self.right is None else float(self.right),
        )

    @property
    def variant(self) -> str:
        named = zip(("left", "right"), self.limits.support, strict=True)
        return ", ".join(f"{name} = {limit:.12g}" for name, limit in named if math.isfinite(limit))

    def sides(self, batch: Batch) -> np.ndarray:
        y, limits = batch.y, self.limits
        sides = limits.sides(y)
        if (beyond := (sides == 0) & ((y < limits.left) | (y > limits.right))).any():
            row, response = int(np.argmax(beyond)), batch.design.response
            where, limit, clip = "above the right", limits.right, "pmin"
            if y[row] < limits.left:
                where, limit, clip = "below the left", limits.left, "pmax"
            raise RowError(
                int(batch.positions[row]),
                f"The response {response} is {y[row]:.15g}, {where} limit of {limit:.15g},",
                f". Correct the limit or, to censor such values, write {clip}({response}, {limit:.15g}).",
            )
        return sides

    def loss(self, rows: Sample, tally: Tally) -> Limited:
        if not tally.inner_weight:
            raise AblineError(
                f"The response {rows.design.response} is at a limit in every usable row, so it has no scale. "
                "For two outcomes, use glm with family='binomial'."
            )
        if not (rss := _least_squares(rows, {}).rss):
            raise _exact(rows)
        return replace(self.limits, unit=math.sqrt(rss / tally.inner_weight))

    def guesses(self, rows: Sample, loss: Limited, tally: Tally, columns: Columns) -> list[Guess]:
        """Least squares, in coordinates whose unit is its σ."""
        line = _least_squares(rows, columns)
        sigma, basis = math.sqrt(line.rss / tally.inner_weight), line.basis
        scaled = replace(basis, root=basis.root * sigma, whitener=basis.whitener * sigma)
        return [Guess(scaled, line.place / sigma), Guess.of_constant(math.log(sigma), tally.inner_weight)]

    def reviewed(
        self, found: Supremum, predictor: LimitedPredictor, rows: Sample, tally: Tally
    ) -> list[Remark]:
        estimates, response = predictor.estimates, rows.design.response
        if found.point.values[-1] < math.log(SMALLEST_SIGMA * cast(Censored, predictor.loss).unit):
            raise _exact(rows)
        cause = f"the terms single out rows in which {response} is always at a limit"
        remarks = separation_remarks(estimates, range(len(estimates.names)), cause, "Merge rare levels.")
        if not tally.at_left + tally.at_right:
            text = (
                f"No value of {response} is at a limit ({self.variant}), so nothing is censored and the "
                "coefficients are those of lm. Check the limit, which is on the scale of the formula's left "
                "side."
            )
            remarks.append(Remark.warning("nothing_censored", text))
        return remarks


def _least_squares(rows: Sample, columns: Columns) -> Guess:
    return Guess.by_least_squares(rows, MAIN, columns, lambda y: (y, np.ones(len(y))))


def _exact(rows: Sample) -> AblineError:
    return AblineError(
        f"The model fits the values of {rows.design.response} between the limits exactly, so σ is zero and "
        "the likelihood has no maximum. Use fewer terms, or more rows that are not censored."
    )
