"""A nonlinear fit."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from abline.formula.design import Batch
from abline.models.abilities import LeastSquares
from abline.models.fit import ResponseFit
from abline.models.nesting import require_same_data
from abline.models.nls.curve import Curve
from abline.models.nls.profile import Search, profile_end
from abline.models.predictor import Predictor
from abline.models.record import Record, Statistics
from abline.numerics import tails
from abline.numerics.matrix import Matrix
from abline.numerics.nonlinear import minimise
from abline.results.errors import AblineError, require_fraction, warn
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import listing

if TYPE_CHECKING:
    from abline.models.nls.mixed_fit import NonlinearMixedFit


@dataclass(frozen=True, eq=False, kw_only=True)
class CurvePredictor(Predictor):
    """μ = f(x, β), for the formula's f."""

    curve: Curve

    def matrix(self, batch: Batch, beta: np.ndarray | None = None) -> Matrix:
        return Matrix.of(self.curve.jacobian(batch, self.estimates.values if beta is None else beta))

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return self.curve.values(batch, self.estimates.values if beta is None else beta)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NonlinearFit(ResponseFit, LeastSquares):
    """Its tests, intervals and leverages are those of the linear model that is tangent to it."""

    search: Search

    def profile(self, level: float = 0.95) -> Table:
        """Intervals from the profile of the sum of squares: `term estimate conf_low conf_high`.

        They follow the model's curvature, where those of `tidy` are symmetric. An end that the data do not
        limit is infinite.
        """
        require_fraction("level", level)
        if not self.dispersion > 0:
            self.refuse("profile", "it passes through every row")
        problem = self.search.problem(self.sample.collect("A profile"))
        best, critical = self.estimates.values, tails.critical(level, self.estimation.df_residual)
        size = math.sqrt(self.estimation.deviance + self.dispersion * critical**2)
        steps = np.linalg.norm(self.estimates.basis.root, axis=1)
        with np.errstate(divide="ignore"):
            steps = np.where(steps > 0, steps, 1 / np.linalg.norm(problem.jacobian(best), axis=0))
        steps *= math.sqrt(self.dispersion) * critical / 2
        ends = np.array(
            [
                [profile_end(problem, best, k, side * step, size) for k, step in enumerate(steps)]
                for side in (-1, 1)
            ]
        )
        notes = [f"{100 * level:g}% profile intervals, for independent errors of equal variance."]
        if (lost := np.isnan(ends).any(axis=0)).any():
            names = listing(np.array(self.estimates.names)[lost])
            notes.append(f"The model cannot be fitted all the way to an end for {names}, so that is NaN.")
            warn(notes[-1])
        columns = {"term": self.estimates.names, "estimate": best.copy()}
        return Table(columns | {"conf_low": ends[0], "conf_high": ends[1]}, notes=notes)

    def statistics(self) -> Statistics:
        rss, rows = self.estimation.deviance, self.sample.census.used
        sigmas = {"sigma": math.sqrt(self.dispersion), "sigma_ml": math.sqrt(rss / rows)}
        return super().statistics() | sigmas | {"deviance": rss}

    @property
    def comparison_df(self) -> float:
        return self.sample.census.used - len(self.estimates.names)

    def require_within(self, larger: Self) -> None:
        require_curve_within(self, larger)
        require_no_worse(self, larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.covariance.robust:
            self.refuse("F test under another covariance", "use fit.test for a Wald test")
        return super().test_against(smaller, largest)


def require_curve_within(
    smaller: "NonlinearFit | NonlinearMixedFit", larger: "NonlinearFit | NonlinearMixedFit"
) -> None:
    """The larger model must be able to reproduce the smaller one's curve."""
    require_same_data(smaller, larger)
    rows, others = (fit.sample.collect("Comparing fits") for fit in (smaller, larger))
    values = smaller.estimates.values
    problem = larger.search.problem(others, smaller.search.curve.values(rows, values))
    near = 1e-4 * smaller.search.problem(rows).size(values) + 100 * problem.floor
    if not any(minimise(problem, at).size <= near for at in (larger.estimates.values, larger.search.start)):
        raise AblineError(
            f"The models are not nested: no values were found at which {larger.formula} becomes "
            f"{smaller.formula}. Compare them by AIC, or with ab.compare."
        )


def require_no_worse(smaller: Record, larger: Record) -> None:
    before, after = (fit.estimation.criteria()["loglik"] for fit in (smaller, larger))
    if after < before - 1e-4 - 1e-8 * smaller.sample.census.used:
        raise AblineError(
            f"{larger.formula} fits worse than its special case, so it is at a local minimum. Fit it "
            "again from the smaller model's estimates."
        )
