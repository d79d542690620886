"""The profile likelihood of a power, from one factorisation of the design.

`check` uses it, so it does without scipy.optimize, whose import takes longer than the whole search.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.transform.powers import Powers

SCAN = np.array([-40, -8, -3, -1.5, -0.7, -0.3, 0, 0.3, 0.7, 1.5, 3, 8, 40])  # in steps of the family
ROUNDING = 1e-28  # a smaller share of the sum of squares is not left over, but rounding error
MOST_ITERATIONS = 200


class Projection:
    """Takes any response to its weighted residuals on one design. `basis` is that design's."""

    def __init__(self, matrix: Matrix, weights: np.ndarray | None, basis: Basis) -> None:
        self.matrix, self.basis, self.rank = matrix, basis, basis.rank
        self.roots = np.ones(matrix.rows) if weights is None else np.sqrt(weights)
        # Factors with many levels stay as group sums; other designs are quicker as orthonormal columns.
        self.columns = None
        if basis.precise or not matrix.sparse:
            self.columns = basis.whiten(matrix)
            self.columns *= self.roots[:, None]

    @classmethod
    def on_mean(cls, rows: int) -> Projection:
        ones = Matrix.of(np.ones((rows, 1)), intercept=True)
        return cls(ones, None, Basis.of_root(np.array([[rows**-0.5]])))

    def residuals(self, response: np.ndarray) -> np.ndarray:
        scaled = response * self.roots
        if self.columns is not None:
            return scaled - self.columns @ (scaled @ self.columns)
        whitener, origin = np.asarray(self.basis.whitener), self.basis.origin
        coordinates = self.matrix.transpose_times(scaled * self.roots, origin) @ whitener
        return scaled - self.roots * self.matrix.times(whitener @ coordinates, origin)

    @property
    def has_constant(self) -> bool:
        return self.matrix.intercept or bool(
            np.linalg.norm(self.residuals(np.ones(self.matrix.rows))) < 1e-8 * np.linalg.norm(self.roots)
        )


@dataclass(frozen=True)
class Profile:
    """The design must span a constant, which absorbs the shift in `powers`."""

    powers: Powers
    projection: Projection

    def loglik(self, power: float) -> float:
        """Of y itself, with the coefficients and the variance at their best for this power."""
        values = self.powers.values(power)
        size = max(values.max(), -values.min())
        residuals, rows = self.projection.residuals(values / size), len(values)
        rss = max(float(residuals @ residuals), ROUNDING * self._weight)
        variance = math.log(2 * math.pi * rss / rows) + 2 * math.log(size)
        return self._log_roots - rows * (variance + 1) / 2 + self.powers.log_jacobian(power)

    def is_exact(self, power: float) -> bool:
        values = self.powers.values(power)
        spread = np.linalg.norm((values - values.mean()) * self.projection.roots)
        return bool(np.linalg.norm(self.projection.residuals(values)) < 1e-9 * spread)

    @cached_property
    def best(self) -> float:
        """The power of greatest likelihood, or one of the family's limits if it rises all the way there."""
        return summit(self.loglik, self.powers)

    @property
    def runs_off(self) -> bool:
        """Whether it rises to a limit, or until the model fits exactly a few rows that dwarf the rest."""
        if self.best in self.powers.limits:
            return True
        if not self.is_exact(self.best):
            return False
        values = self.powers.values(self.best)[np.unique(self.powers.y, return_index=True)[1]]
        return bool(np.median(np.diff(values)) < 1e-12 * np.ptp(values))

    @cached_property
    def top(self) -> float:
        return self.loglik(self.best)

    def interval(self, drop: float) -> tuple[float, float]:
        """The powers about the best whose log-likelihood is within `drop` of its. An end may be infinite."""
        low, high = (self._end(limit, drop) for limit in self.powers.limits)
        return -math.inf if low is None else low, math.inf if high is None else high

    def _end(self, limit: float, drop: float) -> float | None:
        def excess(power: float) -> float:  # by its root, the fall is nearly linear
            return math.sqrt(max(self.top - self.loglik(power), 0)) - math.sqrt(drop)

        reach = math.copysign(self.powers.step * math.sqrt(2 * drop / len(self.powers.y)), limit - self.best)
        inner = self.best, -math.sqrt(drop)
        while inner[0] != limit:
            power = self.best + reach if abs(reach) < abs(limit - self.best) else limit
            outer = power, excess(power)
            if outer[1] >= 0:
                return crossing(excess, inner, outer, 1e-9 * abs(reach))
            inner, reach = outer, 2 * reach
        return None

    @cached_property
    def _weight(self) -> float:
        return float(self.projection.roots @ self.projection.roots)

    @cached_property
    def _log_roots(self) -> float:
        return float(np.log(self.projection.roots).sum())


def summit(height: Callable[[float], float], powers: Powers) -> float:
    """The highest point of a smooth function of the power: a scan of all that float64 allows, refined."""
    (low, high), step = powers.limits, powers.step
    scan = np.unique(np.clip([low, *(1 - powers.side + step * SCAN), high], low, high)).tolist()
    place, nudge = int(np.argmax([height(power) for power in scan])), 1e-5 * step

    def slope(power: float) -> float:
        return height(power + nudge) - height(power - nudge)

    near = scan[place], slope(scan[place])
    beyond = place + (1 if near[1] > 0 else -1)
    if not 0 <= beyond < len(scan):
        return near[0]
    far, level = (scan[beyond], slope(scan[beyond])), height(near[0])
    # If the far point lies past a trough too, close in until the slope there has turned.
    while near[1] * far[1] > 0 and abs(far[0] - near[0]) > nudge:
        middle = (near[0] + far[0]) / 2
        point = middle, slope(middle)
        near, far = (point, far) if point[1] * near[1] > 0 and height(middle) > level else (near, point)
    return crossing(slope, near, far, 1e-9 * step) if near[1] * far[1] < 0 else near[0]


def crossing(
    function: Callable[[float], float], a: tuple[float, float], b: tuple[float, float], tolerance: float
) -> float:
    """The zero between two (point, value) pairs of opposite sign, by the Illinois rule of false position."""
    (kept, at_kept), (last, at_last) = a, b
    for _ in range(MOST_ITERATIONS):
        if not at_last or abs(last - kept) <= tolerance:
            break
        move = at_last * (kept - last) / (at_last - at_kept)
        # A move of at least half the tolerance steps over a zero that near, which ends the search.
        point = last + math.copysign(max(abs(move), tolerance / 2), kept - last)
        value = function(point)
        kept, at_kept = (last, at_last) if value * at_last < 0 else (kept, at_kept / 2)
        last, at_last = point, value
    return last
