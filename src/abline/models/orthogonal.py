"""Orthogonal regression: the plane with the least sum of squared perpendicular distances."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.formula.design import Batch, Design
from abline.formula.sample import Sample
from abline.inference.covariance import Vcov
from abline.inference.estimates import Estimates
from abline.inference.working import Working
from abline.models.abilities import Scores
from abline.models.estimation import Estimation
from abline.models.fit import ResponseFit
from abline.models.model import Functions, Member, Model
from abline.models.predictor import Predictor
from abline.models.record import Statistics
from abline.models.remarks import basis_warnings, exact_fit
from abline.models.summary import residual_error, weighted_residuals
from abline.numerics import tails
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.numerics.total_least_squares import total_least_squares
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count, listing, number


def orthogonal(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> "OrthogonalFit":
    """Fit by total least squares, for numeric predictors that have errors as large as the response's.

    Args:
        formula: Such as `y ~ a + b`. Factors are taken to be exact, and shift the plane.
        data: A table, a dict of columns, or a path.
        weights: A column, or an array, of weights inversely proportional to the variance of a row's errors.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance. `classical` assumes normal errors.
        cluster: A column, or an array, that groups dependent rows.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name.
        functions: Your own functions for the formula, by name.
    """
    return OrthogonalModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class OrthogonalModel(Model["OrthogonalFit"]):
    verb = "orthogonal"
    kind = "Orthogonal regression"

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {
            Member.PREDICTION_INTERVALS: "it relates true values. To predict from measured ones, use lm",
            Member.ORIGINAL_SCALE: "its residuals hold the predictors' errors too. To predict, use lm",
            Member.INFLATION: "those are of least squares. Use lm for them",
            Member.SENSITIVITY: "the other fits in it take the predictors to be exact",
        }

    def fit(self, sample: Sample, start: "OrthogonalFit | None" = None) -> "OrthogonalFit":
        design, names, noisy = sample.design, sample.design.layout.names, _measured(sample.design)
        solution = sample.least_squares()
        noisy &= solution.basis.kept
        if not noisy.any():
            raise AblineError(
                f"Orthogonal regression needs a numeric predictor that varies, but {self.text} has none."
            )
        df = sample.census.used - solution.basis.rank
        if df < 1:
            raise AblineError(
                f"Orthogonal regression needs more rows than its {solution.basis.rank} coefficients, but has "
                f"{count(sample.census.used, 'row')}."
            )
        plane = total_least_squares(solution, noisy)
        if plane is None:
            raise AblineError(
                f"The nearest plane is vertical or not unique, so it gives no value of {design.response}. "
                "Put the variables on one scale, or use lm."
            )
        measured = listing([design.response, *np.array(names)[noisy]])
        text = f"This assumes independent errors of one size in {measured}, so it changes with their units."
        remarks = [Remark.note("units", text), *basis_warnings(names, solution.basis)]
        if solution.exact[0]:
            constant = not solution.effects[design.layout.intercept :].any()
            remarks.append(exact_fit(design.response, constant))
        elif df * plane.tilt < tails.critical(0.95, df) ** 2:
            text = (
                "The data cannot tell this plane from a vertical one, so neither the signs nor the sizes of "
                "the slopes are known, and the standard errors do not hold."
            )
            remarks.append(Remark.warning("vertical", text))
        values, variance = np.where(solution.basis.kept, plane.coefficients, np.nan), plane.rss / df
        estimates = Estimates(
            names, values, plane.centred, plane.basis, math.sqrt(variance) * plane.spread, df
        )
        estimation = Estimation(
            estimates,
            df,
            tuple(remarks),
            dispersion=variance,
            deviance=plane.squared_distances,
            exact=bool(solution.exact[0]),
        )
        return OrthogonalFit(
            model=self,
            sample=sample.precisely() if solution.basis.precise else sample,
            estimation=estimation,
            predictor=Predictor(design, estimates, estimand="true value"),
            noisy=noisy,
            ordinary_basis=solution.basis,
        )


def _measured(design: Design) -> np.ndarray:
    """Which columns of the model matrix are measurements, and not indicators."""
    layout = design.layout
    noisy, seen = np.zeros(len(layout.names), dtype=bool), []
    for term in layout.terms:
        if set(term.variables) - layout.factors.keys():
            columns = design.columns_of(*term.variables)
            if len(term.variables) > 1 or len(term.columns) > 1 or columns in seen:
                raise AblineError(
                    "Orthogonal regression takes each numeric column to have an error of its own, which is "
                    f"not so of {term.label}. Use a sum of different variables and factors."
                )
            noisy[term.columns] = True
            seen.append(columns)
    return noisy


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrthogonalFit(ResponseFit, Scores):
    """Its residuals are vertical, and its deviance is the sum of squared perpendicular distances."""

    noisy: np.ndarray
    ordinary_basis: Basis

    def span(self) -> tuple[Callable[[Batch], Matrix], Basis]:
        return self.predictor.matrix, self.ordinary_basis

    def working(self, batch: Batch) -> Working:
        """A row's score is its residual times its foot on the plane (Fuller, 1987, section 2.3)."""
        x, residual = batch.x, self.residual(batch)
        slopes = np.where(self.noisy, self.estimates.values, 0.0)
        moves = slopes / (1 + slopes @ slopes)
        feet = [rounded(column) + moves[k] * residual for k, column in zip(x.dense_at, x.dense, strict=True)]
        return Working.of_residuals(replace(x, dense=feet), batch.weights, residual)

    def statistics(self) -> Statistics:
        own = self.estimation
        errors = {"sigma": math.sqrt(own.dispersion), "error_sd": math.sqrt(own.deviance / own.df_residual)}
        return super().statistics() | errors | {"deviance": own.deviance}


def blocks(fit: OrthogonalFit) -> list[Block]:
    found = fit.statistics()
    lines = [
        residual_error(found["sigma"], found["df_residual"]),
        f"Standard deviation of each variable's error: {number(found['error_sd'])}",
    ]
    return [*weighted_residuals(fit), fit.estimates.summary_table(), Text("\n".join(lines))]
