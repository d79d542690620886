"""A nonlinear fit."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from abline.formula.design import Batch
from abline.formula.syntax import Formula
from abline.inference.wald import wald_test
from abline.inference.working import Working
from abline.models import testing
from abline.models.fit import Fit
from abline.models.nls.model import Model, profile_end
from abline.models.remarks import residual_summary
from abline.numerics import tails
from abline.numerics.matrix import Matrix
from abline.numerics.nonlinear import minimise
from abline.results.document import Block, Text
from abline.results.errors import AblineError, require_fraction, warn
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import count, listing, number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NonlinearFit(Fit):
    """Its tests, intervals and leverages are those of the linear model that is tangent to it."""

    verb: ClassVar[str] = "nls"
    kind: ClassVar[str] = "Nonlinear model"

    model: Model
    rss: float
    log_weights: float

    @property
    def formula(self) -> str:
        return str(Formula(self.sample.design.formula.response, self.model.curve.expression))

    @property
    def df_residual(self) -> int:
        return self.sample.census.used - self.estimates.basis.rank

    @property
    def dispersion(self) -> float:
        return self.rss / self.df_residual if self.df_residual else math.nan

    def profile(self, level: float = 0.95) -> Table:
        """Intervals from the profile of the sum of squares: `term estimate conf_low conf_high`.

        They follow the model's curvature, where those of `tidy` are symmetric. An end that the data do not
        limit is infinite.
        """
        require_fraction("level", level)
        if not self.dispersion > 0:
            self.refuse("profile", "it passes through every row")
        problem = self.model.problem(self.sample.collect("A profile"))
        best, critical = self.estimates.values, tails.critical(level, self.df_residual)
        size = math.sqrt(self.rss + self.dispersion * critical**2)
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

    def options(self) -> dict[str, Any]:
        options = {"start": self.model.start, "lower": self.model.lower, "upper": self.model.upper}
        return {
            option: {n: float(v) for n, v in zip(self.estimates.names, values, strict=True) if np.isfinite(v)}
            for option, values in options.items()
            if np.isfinite(values).any()
        }

    def plain_words(self) -> list[str]:
        tidy = self.estimates.tidy()
        return [
            f"{name} is estimated at {number(value)} (95% interval {number(low)} to {number(high)})."
            for name, value, low, high in zip(
                *(tidy[column] for column in ("term", "estimate", "conf_low", "conf_high")), strict=True
            )
        ]

    def linear_predictor(self, batch: Batch) -> np.ndarray:
        return self.model.curve.values(batch, self.estimates.values)

    def gradient(self, batch: Batch) -> Matrix:
        return Matrix.of(self.model.curve.jacobian(batch, self.estimates.values))

    def residual(self, batch: Batch) -> np.ndarray:
        return super().residual(batch) if self.rss else np.zeros(len(batch))

    def working(self, batch: Batch) -> Working:
        scores = self.residual(batch) * (1.0 if batch.weights is None else batch.weights)
        return Working(self.gradient(batch), batch.weights, scores)

    def statistics(self) -> dict[str, Any]:
        rows, counted = self.sample.census.used, self.estimates.basis.rank + 1
        loglik = math.inf
        if self.rss:
            loglik = (self.log_weights - rows * (math.log(2 * math.pi * self.rss / rows) + 1)) / 2
        return super().statistics() | {
            "sigma": math.sqrt(self.dispersion),
            "sigma_ml": math.sqrt(self.rss / rows),
            "loglik": loglik,
            "aic": 2 * counted - 2 * loglik,
            "bic": math.log(rows) * counted - 2 * loglik,
            "deviance": self.rss,
        }

    def blocks_before(self) -> list[Block]:
        return residual_summary(self.sample, self.normalised_residual)

    def coefficient_blocks(self) -> list[Block]:
        return [self.estimates.summary_table("Parameters")]

    def blocks_after(self) -> list[Block]:
        sigma, df = number(math.sqrt(self.dispersion)), count(self.df_residual, "degree")
        return [Text(f"Residual standard error: {sigma} on {df} of freedom")]

    def term_layout(self, purpose: str) -> NoReturn:
        self.refuse(purpose, "it has parameters, not terms. Use fit.test, or ab.anova on nested fits")

    def comparison_df(self) -> float:
        return self.sample.census.used - len(self.estimates.names)

    def require_within(self, larger: Self) -> None:
        """The larger model must be able to reproduce this one's fitted values."""
        testing.require_same_data(self, larger)
        purpose = "Comparing fits"
        problem = larger.model.problem(
            larger.sample.collect(purpose), self.mean(self.sample.collect(purpose))
        )
        starts = (larger.estimates.values, larger.model.start)
        if not any(minimise(problem, at).size <= 1e-4 * self.rss**0.5 + 100 * problem.floor for at in starts):
            raise AblineError(
                f"The models are not nested: no values were found at which {larger.formula} becomes "
                f"{self.formula}. Compare them by AIC, or with ab.compare."
            )
        if larger.rss > self.rss * (1 + 1e-8):
            raise AblineError(
                f"{larger.formula} fits worse than its special case, so it is at a local minimum. Fit it "
                "again from the smaller model's estimates."
            )

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.choice:
            self.refuse("F test under another covariance", "use fit.test for a Wald test")
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = np.float64(max(smaller.rss - self.rss, 0.0)) / largest.dispersion
        df = len(self.estimates.names) - len(smaller.estimates.names)
        return wald_test("F test", float(gain), df, largest.df_residual)
