"""Ridge regression for every penalty at once, from one singular value decomposition."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

EPSILON = float(np.finfo(float).eps)
GRID = 400


@dataclass(frozen=True)
class Spectrum:
    """A regression of centred values on centred, scaled columns, along their principal axes.

    Attributes:
        axes: Columns × axes, orthogonal and square.
        values: The singular values, zero along axes in which the columns do not vary.
        effects: The response's coordinates.
        unexplained: The sum of squares that no column reaches.
        room: The degrees of freedom that generalised cross-validation starts from.
    """

    axes: np.ndarray
    values: np.ndarray
    effects: np.ndarray
    unexplained: float
    room: int

    @classmethod
    def of(
        cls, matrix: np.ndarray, response: np.ndarray, unexplained: float, rows: int, intercept: bool
    ) -> Spectrum:
        """From the rows, or any rotation of them such as a triangular factor."""
        left, found, right = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
        rank = min(int((found > 4 * EPSILON * max(matrix.shape) * found[0]).sum()), rows - intercept)
        values, effects = np.zeros((2, matrix.shape[1]))
        values[:rank], effects[:rank] = found[:rank], response @ left[:, :rank]
        # As in MASS, the intercept is not counted. But then a fit through every row would score zero.
        if saturated := rank + intercept == rows:
            unexplained = 0.0
        elif rank < len(matrix):
            unexplained += float(np.square(response - left[:, :rank] @ effects[:rank]).sum())
        return cls(right.T, values, effects, unexplained, rows - (intercept and saturated))

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    def slopes(self, penalties: np.ndarray) -> np.ndarray:
        """Penalties × columns."""
        return (self.values * self.effects / (self.values**2 + penalties[:, None])) @ self.axes.T

    def df(self, penalties: np.ndarray) -> np.ndarray:
        return (self.values**2 / (self.values**2 + penalties[:, None])).sum(axis=1)

    def rss(self, penalties: np.ndarray) -> np.ndarray:
        return self.unexplained + np.square(self._shed(penalties)) @ np.square(self.effects[: self.rank])

    def gcv(self, penalties: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.rss(penalties) / np.square(self.room - self.rank + self._shed(penalties).sum(axis=1))

    def span(self, margin: float, count: int) -> np.ndarray:
        """Penalties from hardly any shrinkage, 1 / `margin` along the weakest axis, to nearly all."""
        return np.geomspace(self.values[self.rank - 1] ** 2 / margin, self.values[0] ** 2 * margin, count)

    def best_penalty(self) -> tuple[float, int]:
        """The least GCV, which may have several local minima; and −1 or 1 if it is at an end of the range."""
        from scipy.optimize import brentq

        grid = self.span(1e6, GRID)
        if self.room > self.rank:  # the less noise, the smaller the best penalty
            grid = np.append(grid[0] * np.geomspace(1e-10, 0.5, 40), grid)
        elif self.rank > 1:  # with columns enough to fit every row, leave the error a degree of freedom
            grid = grid[self._shed(grid).sum(axis=1) >= 1]
        best = int(np.argmin(self.gcv(grid)))
        if best in (0, len(grid) - 1):
            return float(grid[best]), 1 if best else -1
        low, high = np.log(grid[[best - 1, best + 1]])
        if self._gcv_slope(low) * self._gcv_slope(high) >= 0:
            return float(grid[best]), 0
        return float(np.exp(brentq(self._gcv_slope, low, high, xtol=1e-13))), 0

    def _shed(self, penalties: np.ndarray) -> np.ndarray:
        """The share of each effect that the penalty takes away."""
        return penalties[:, None] / (self.values[: self.rank] ** 2 + penalties[:, None])

    def _gcv_slope(self, log_penalty: float) -> float:
        """A positive multiple of the derivative."""
        penalty = np.exp([log_penalty])
        shed = self._shed(penalty)[0]
        growth = shed * (1 - shed)
        gain = (shed * growth) @ np.square(self.effects[: self.rank]) / self.rss(penalty)[0]
        return float(gain - growth.sum() / (self.room - self.rank + shed.sum()))
