"""A fit of several outcomes, and its predictions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from abline.formula.design import Batch
from abline.inference.estimates import Estimates
from abline.inference.working import StackedWorking
from abline.likelihood.categories import Categorical, Cumulative
from abline.likelihood.problem import matrices, model_matrix, offsets
from abline.likelihood.quantiles import normal_scores
from abline.likelihood.solve import Maximum, solve
from abline.models import nesting
from abline.models.maximum_likelihood import LikelihoodFit, StackedDeletion, ratio_table, scores_at
from abline.models.predictor import Predictor
from abline.models.record import Statistics
from abline.numerics import tails
from abline.numerics.matrix import Matrix
from abline.numerics.scatter import scatter
from abline.numerics.solution import Basis
from abline.numerics.stack import Stack
from abline.results.errors import AblineError
from abline.results.table import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryPredictor(Predictor):
    """The probability of each outcome. Its `link` is the scale on which their intervals are symmetric."""

    loss: Categorical

    def stack(self, batch: Batch) -> Stack:
        return cast(Stack, matrices(self.loss, batch, batch.x))

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        """η: (K − 1, rows)."""
        stack = self.stack(batch)
        eta = self.estimates.times(stack) + offsets(self.loss, batch)
        return eta if beta is None else eta + stack.times(_undone(self.loss.intercepts, self.departure(beta)))

    def predict(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return self.loss.probabilities(self.linear(batch, beta)).T

    def pullback(self, batch: Batch, weights: np.ndarray, beta: np.ndarray | None = None) -> np.ndarray:
        slopes = np.einsum("nk,kjn->jn", weights, self.loss.jacobian(self.linear(batch, beta)))
        return _undone(self.loss.intercepts.T, self.stack(batch).transpose_times(slopes))

    def estimable(self, batch: Batch) -> np.ndarray:
        return self.estimates.basis.estimable(self.stack(batch))

    def interval(
        self, batch: Batch, estimates: Estimates, level: float, weight: np.ndarray | float | None = None
    ) -> np.ndarray:
        """By the delta method on each probability's logit, which keeps the ends between 0 and 1."""
        stack, eta, basis = self.stack(batch), self.linear(batch), estimates.basis
        p, se = self.loss.probabilities(eta), np.empty((len(self.outcomes), len(batch)))
        df = np.empty_like(se)
        for rows in stack.blocks(3 * basis.rank):
            gradients = np.einsum("kjn,jnr->knr", self.loss.jacobian(eta[:, rows]), basis.whiten(stack[rows]))
            se[:, rows] = [np.linalg.norm(estimates.mixed(own), axis=1) for own in gradients]
            for outcome, own in enumerate(gradients):
                df[outcome, rows] = estimates.df_of(own)
        others = (1 - np.eye(len(p))) @ p  # 1 − p, with its digits
        with np.errstate(divide="ignore", invalid="ignore"):
            logits, half_widths = (
                np.log(p / others),
                tails.critical(level, df) * se / (p * others),
            )
            return np.hstack([self.bounds(*own) for own in zip(logits, half_widths, strict=True)])


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentPredictor(CategoryPredictor):
    """An ordinal model's location x'β, measured from its last threshold."""

    def predict(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return self.linear(batch, beta)[-1:].T

    def pullback(self, batch: Batch, weights: np.ndarray, beta: np.ndarray | None = None) -> np.ndarray:
        slopes = np.vstack([np.zeros((self.loss.outcomes - 2, len(batch))), weights.T])
        return _undone(self.loss.intercepts.T, self.stack(batch).transpose_times(slopes))


def _undone(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The vector with its first entries divided by the matrix."""
    return np.append(np.linalg.solve(matrix, vector[: len(matrix)]), vector[len(matrix) :])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CategoryFit(LikelihoodFit, StackedDeletion):
    """`fitted` and `predict` have a column for each of `outcomes`, and `residuals` are indicators less those.

    Attributes:
        totals: The weight of each outcome.
    """

    predictor: CategoryPredictor
    totals: np.ndarray

    @property
    def outcomes(self) -> tuple[str, ...]:
        """In the order of the columns of `predict`."""
        return self.predictor.outcomes

    def classify(self, new: object = None) -> np.ndarray:
        """The likeliest outcome of each row; None where there is no prediction."""
        p = self.predict(new)
        return np.array([*self.outcomes, None], dtype=object)[
            np.where(np.isnan(p).any(axis=1), -1, p.argmax(axis=1))
        ]

    def ratios(self, level: float = 0.95) -> Table:
        """Odds ratios: of each outcome against the first or, if ordered, of a higher against a lower."""
        loss = self.predictor.loss
        if not isinstance(loss, Cumulative):
            return ratio_table(self, f"Odds ratios, of each outcome against {self.outcomes[0]}", level)
        if loss.link.name != "logit":
            self.refuse("ratios under this link", "they need the logit link")
        return ratio_table(self, "Odds ratios, of a higher outcome against a lower", level)

    def statistics(self) -> Statistics:
        own, null = self.estimation, self._null_deviance
        overall = self.overall_test(null)
        return super().statistics() | {
            "outcomes": len(self.outcomes),
            "deviance": own.deviance,
            "null_deviance": null,
            "pseudo_r2": 1 - own.deviance / null,
            "statistic": overall.statistic,
            "df": self.maximum.frame.rank - len(self.intercepts()),
            "p_value": overall.p_value,
            "iterations": own.iterations,
            "converged": own.converged,
        }

    def mean(self, batch: Batch) -> np.ndarray:
        return self.predictor.predict(batch)

    def observed(self, batch: Batch) -> np.ndarray:
        """Each row's outcome, from 0."""
        return self.maximum.problem.outcome(batch).y

    def residual(self, batch: Batch) -> np.ndarray:
        return np.eye(len(self.outcomes))[self.observed(batch)] - self.mean(batch)

    @property
    def unit_residuals(self) -> bool:
        return True

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Dunn and Smyth's quantile residuals, with the outcomes in their order."""
        p, y, uniform = self.mean(batch), self.observed(batch)[:, None], scatter(batch.serials)[:, None]
        below = np.clip(y + uniform - np.arange(len(self.outcomes)), 0, 1)  # how much of each outcome
        return normal_scores((p * below).sum(axis=1), (p * (1 - below)).sum(axis=1))

    def span(self) -> tuple[Callable[[Batch], Matrix], Basis]:
        return model_matrix, self.sample.least_squares(lambda batch: (batch.x, batch.weights), 0).basis

    def working(self, batch: Batch) -> StackedWorking:
        return stacked_working(self.maximum, batch)

    def require_within(self, larger: Self) -> None:
        if self.outcomes != larger.outcomes or self.predictor.loss != larger.predictor.loss:
            raise AblineError(
                "The fits have different outcomes or links, so they are not nested. Compare them by AIC."
            )
        nesting.require_nested(self, larger)

    @cached_property
    def _null_deviance(self) -> float:
        """Of the intercepts, if there are any, and the offset."""
        design, totals = self.sample.design, self.totals
        if design.offsets:
            point = solve(replace(self.maximum.problem, columns=[0], dropped=None, ridge=0.0)).point
            return point.deviance if point.converged else math.nan
        shares = totals / totals.sum() if design.layout.intercept else 1 / len(totals)
        return float(-2 * np.sum(totals * np.log(shares)))


def stacked_working(maximum: Maximum, batch: Batch) -> StackedWorking:
    rows, scores, weights = scores_at(maximum, batch)
    return StackedWorking(rows.x, weights, scores)
