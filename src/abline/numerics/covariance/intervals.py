"""Profile likelihood intervals for any functions of a few parameters.

Each end is the extreme of the function over the points whose deviance is within χ² of the least. That is one
constrained search, which needs no parametrisation by the function, and stops of itself at a boundary.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from abline.numerics.covariance.descent import Objective

DIFFERENCE = 1e-4
FAR = 12.0  # the parameters are in effect logarithms, so this is as good as infinite
SLACK = 1e-4


@dataclass(frozen=True)
class Landscape:
    """A deviance, and the point at which it is least.

    Attributes:
        quadratic: Whether only its gradient can be had, so that its curvature must stand in for it.
    """

    objective: Objective
    centre: np.ndarray
    quadratic: bool = False


class Region:
    """The likely points, in coordinates in which they are about the unit ball."""

    def __init__(self, landscape: Landscape, level: float) -> None:
        self.landscape, self.rise = landscape, float(ndtri((1 + level) / 2)) ** 2
        objective, centre = landscape.objective, landscape.centre
        self.least, gradient = objective(centre)
        rows = np.array([objective(centre + own)[1] - gradient for own in DIFFERENCE * np.eye(len(centre))])
        self.hessian = (rows + rows.T) / (2 * DIFFERENCE)
        curvatures, axes = np.linalg.eigh(self.hessian)
        self.axes = axes * np.sqrt(2 * self.rise / np.maximum(curvatures, 2 * self.rise))
        self.latest: tuple[bytes, tuple[float, np.ndarray]] | None = None

    def extreme(self, function: Callable[[np.ndarray], float], sign: int) -> float:
        """The least (−1) or greatest (1) value of a smooth function. NaN if the search fails."""
        size = len(self.axes)

        def value(at: np.ndarray) -> float:
            return -sign * function(self.landscape.centre + self.axes @ at)

        def slope(at: np.ndarray) -> np.ndarray:
            return np.array([value(at + own) - value(at - own) for own in 1e-6 * np.eye(size)]) / 2e-6

        # At a boundary the slope is zero, so it is taken a little way off.
        nudges = np.random.default_rng(0).uniform(0.5, 1.0, (3, size)) * [[0.05], [-0.2], [0.5]] / size**0.5
        for nudge in nudges:
            first = slope(nudge)
            if not (scale := float(np.linalg.norm(first))) > 0:
                continue
            start = nudge - 0.5 * first / scale
            start = start if value(start) < value(nudge) else nudge
            scale = max(scale, float(np.linalg.norm(slope(start))))
            found = minimize(
                lambda at, scale=scale: value(at) / scale,
                start,
                jac=lambda at, scale=scale: slope(at) / scale,
                method="SLSQP",
                bounds=[(-reach, reach) for reach in FAR / np.linalg.norm(self.axes, axis=0)],
                constraints={
                    "type": "ineq",
                    "fun": lambda at: self._room(at)[0],
                    "jac": lambda at: self._room(at)[1],
                },
                options={"ftol": 1e-10, "maxiter": 200},
            )
            if found.status in (0, 8) and self._room(found.x)[0] > -SLACK:
                return -sign * min(value(found.x), value(np.zeros(size)))
        return np.nan

    def _room(self, at: np.ndarray) -> tuple[float, np.ndarray]:
        """The share of the allowed rise in deviance that is left, and its gradient."""
        if self.latest is None or self.latest[0] != at.tobytes():
            move = self.axes @ at
            if self.landscape.quadratic:
                rise, gradient = move @ self.hessian @ move / 2, self.hessian @ move
            else:
                try:
                    with np.errstate(all="ignore"):
                        value, gradient = self.landscape.objective(self.landscape.centre + move)
                except np.linalg.LinAlgError:
                    value, gradient = np.nan, move
                rise = value - self.least
                if not np.isfinite(rise + gradient.sum()):
                    rise, gradient = 1e6 * (1 + move @ move), 2e6 * move
            self.latest = at.tobytes(), (1 - rise / self.rise, -gradient @ self.axes / self.rise)
        return self.latest[1]
