"""Regression rank-score tests, and the intervals that invert them (Koenker and Machado, 1999).

A test fits the quantile under its hypothesis, and asks how steeply the loss would fall if it were freed.
That slope is a sum of signs of residuals, whose variance is known without a density. The end of an interval
is where the slope is at its critical value, and so is the minimum of the loss tilted by that much.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from abline.inference.estimates import Estimates
from abline.inference.wald import wald_test
from abline.numerics import tails
from abline.numerics.interior_point import typical
from abline.numerics.quantile_simplex import Vertex, quantile_fit, tilted_fit
from abline.numerics.whitened import Dense
from abline.results.hypothesis_test import Test
from abline.results.table import Table

ROWS_BEYOND = 500  # with more rows than this on each side of the fit, Wald's intervals serve
MOST_COLUMNS, MOST_CELLS = 60, 250_000  # each coefficient takes three more fits
NUDGE = 1e-8


def suit(rows: int, rank: int, tau: float) -> bool:
    """Whether rank tests are the default."""
    return rows * min(tau, 1 - tau) <= ROWS_BEYOND and rank <= MOST_COLUMNS and rows * rank <= MOST_CELLS


@dataclass(frozen=True, eq=False)
class RankScores:
    """Contrasts are in the coordinates of `rows`, and their values are measured from the optimum's.

    Attributes:
        hessian: The cross-products under the rows' relative densities.
    """

    rows: Dense
    tau: float
    optimum: Vertex
    hessian: np.ndarray

    def statistic(self, contrasts: np.ndarray, shifts: np.ndarray, given: int = 0) -> float:
        """Chi-squared for the contrasts' being so far from their estimates, if the first `given` are."""
        if (np.abs(shifts) <= self.rounding(contrasts)).all():
            return 0.0
        axes, triangle = np.linalg.qr(contrasts.T, mode="complete")
        fixed, free = np.hsplit(axes, [len(contrasts)])
        # Under ties the slope jumps at the hypothesis itself; the interval includes it by the gentler side.
        point = self.optimum.coordinates + (1 - NUDGE) * fixed @ np.linalg.solve(
            triangle[: len(shifts)].T, shifts
        )
        under = Dense(free.T @ self.rows.z, self.rows.y - self.rows.times(point))
        scores = (
            quantile_fit(under, under.lengths(), self.tau).scores if free.size else self.tau - (under.y < 0)
        )
        tested = fixed[:, given:]
        tested = tested - free @ np.linalg.solve(free.T @ self.hessian @ free, free.T @ self.hessian @ tested)
        slopes = tested.T @ self.rows.sums(scores)
        return float(slopes @ np.linalg.solve(tested.T @ self._meat @ tested, slopes))

    def interval(self, contrast: np.ndarray, critical: float) -> np.ndarray:
        """The least and greatest shifts at which the statistic is within `critical` squared."""
        unit = contrast / np.linalg.norm(contrast)
        tested = np.linalg.solve(self.hessian, unit)
        tilt = unit * critical * math.sqrt(tested @ self._meat @ tested) / (unit @ tested)
        ends, lengths = np.array([-np.inf, np.inf]), self.rows.lengths()
        for place, side in enumerate((-1, 1)):
            if (end := tilted_fit(self.rows, lengths, self.tau, self.optimum, side * tilt)) is not None:
                ends[place] = contrast @ (end - self.optimum.coordinates)
        return np.where(np.abs(ends) <= self.rounding(contrast), 0.0, ends)

    def rounding(self, contrasts: np.ndarray) -> np.ndarray:
        """Shifts so small are rounding error, as between two fits through tied rows."""
        size = np.linalg.norm(self.optimum.coordinates) + typical(self.rows.y)
        return 1e-12 * size * np.linalg.norm(contrasts, axis=-1)

    @cached_property
    def _meat(self) -> np.ndarray:
        return self.tau * (1 - self.tau) * self.rows.z @ self.rows.z.T


@dataclass(frozen=True, eq=False, kw_only=True)
class RankEstimates(Estimates):
    """Under the model's own covariance, tests and their intervals are by rank scores.

    Attributes:
        root: Each coefficient as a contrast in the coordinates of `scores`.
    """

    scores: RankScores
    root: np.ndarray
    intervals: dict[float, np.ndarray] = field(default_factory=dict)  # those found so far, by level

    @classmethod
    def of(cls, estimates: Estimates, scores: RankScores, root: np.ndarray) -> RankEstimates:
        given: dict[str, Any] = {own.name: getattr(estimates, own.name) for own in fields(estimates)}
        return cls(**given, scores=scores, root=root)

    @property
    def covariance_notes(self) -> list[str]:
        return super().covariance_notes or [
            "Coefficients have rank-score tests and intervals; effects and predictions have Wald’s."
        ]

    def test(
        self, method: str, contrasts: np.ndarray, targets: np.ndarray | float = 0.0, given: int = 0
    ) -> Test:
        if self.covariance or len(contrasts) == given:
            return super().test(method, contrasts, targets, given)
        values = contrasts @ np.nan_to_num(self.values)
        statistic = self.scores.statistic(contrasts @ self.root, targets - values, given)
        return wald_test(method, statistic, len(contrasts) - given, self.denominator_df(contrasts))

    def interval(self, contrast: np.ndarray, level: float) -> tuple[float, float]:
        if self.covariance:
            return super().interval(contrast, level)
        value, critical = contrast @ np.nan_to_num(self.values), tails.critical(level, self.df)
        ends = value + self.scores.interval(contrast @ self.root, float(critical))
        low, high = np.where(np.abs(ends) <= self.scores.rounding(contrast @ self.root), 0.0, ends)
        return float(low), float(high)

    def tidy(self, level: float = 0.95) -> dict[str, np.ndarray]:
        columns = super().tidy(level)
        if self.covariance:
            return columns
        if level not in self.intervals:
            ends = np.full((len(self.names), 2), np.nan)
            ends[self.basis.kept] = [self.interval(row, level) for row in self.selecting(range(len(ends)))]
            self.intervals[level] = ends
        low, high = self.intervals[level].T.copy()
        p_value = tails.two_sided(self._statistics, self.df)
        return columns | {
            "statistic": self._statistics.copy(),
            "p_value": p_value,
            "conf_low": low,
            "conf_high": high,
        }

    def summary_table(self, title: str = "Coefficients", rows: Sequence[int] | None = None) -> Table:
        """With the intervals in place of t, which is not the estimate over its standard error."""
        table = super().summary_table(title, rows)
        if self.covariance:
            return table
        headers = {"term": "", "estimate": "Estimate", "std_error": "Std. Error"}
        headers |= {"conf_low": "2.5 %", "conf_high": "97.5 %", "p_value": "p-value"}
        tidy, shown = self.tidy(), slice(None) if rows is None else list(rows)
        columns = {name: tidy[name][shown] for name in headers}
        return Table(
            columns, title=f"{title}, with rank-score intervals and tests", headers=headers, stars=True
        )

    @cached_property
    def _statistics(self) -> np.ndarray:
        squares = np.full(len(self.names), np.nan)
        for k in np.flatnonzero(self.basis.kept):
            squares[k] = self.scores.statistic(self.root[[k]], -self.values[[k]])
        return np.sign(self.values) * np.sqrt(squares)
