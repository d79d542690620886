"""The ways to draw a straight line through points."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from abline.numerics.slopes import median_slope, repeated_median_slope
from abline.results.errors import AblineError

MethodName: TypeAlias = Literal[
    "theil_sen", "siegel", "brown_mood", "three_group", "ols", "reverse", "orthogonal"
]
UNCORRELATED = 1e-14


class Straight(NamedTuple):
    """A line through a point among the data, so that an offset in x costs no digits."""

    x: float
    y: float
    slope: float

    def at(self, x: np.ndarray | float) -> np.ndarray:
        return self.y + self.slope * (np.asarray(x) - self.x)

    @property
    def intercept(self) -> float:
        return self.y - self.slope * self.x


class Moments(NamedTuple):
    """The means, the roots of the sums of squares about them, and the correlation."""

    x: float
    y: float
    x_spread: float
    y_spread: float
    r: float

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray) -> "Moments":
        (x_mean, x_spread, u), (y_mean, y_spread, v) = _standardised(x), _standardised(y)
        return cls(x_mean, y_mean, x_spread, y_spread, min(max(float(u @ v), -1.0), 1.0))


def _standardised(values: np.ndarray) -> tuple[float, float, np.ndarray]:
    low, span = values.min(), np.ptp(values)
    if not span:
        return float(low), 0.0, np.zeros(len(values))
    unit = (values - low) / span
    mean = unit.mean()
    unit -= mean
    length = math.sqrt(unit @ unit)
    return float(low + span * mean), float(span * length), unit / length


def with_median_level(x: np.ndarray, y: np.ndarray, slope: float) -> Straight:
    """The line of this slope whose intercept is the median of y − slope·x."""
    centre = float(np.partition(x, len(x) // 2)[len(x) // 2])
    return Straight(centre, float(np.median(y - slope * (x - centre))), slope)


def theil_sen(x: np.ndarray, y: np.ndarray) -> Straight:
    return with_median_level(x, y, median_slope(x, y))


def siegel(x: np.ndarray, y: np.ndarray) -> Straight:
    return with_median_level(x, y, repeated_median_slope(x, y))


def groups(x: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of the outer halves, or of the three thirds, in stable order of x."""
    order, size = np.argsort(x, kind="stable"), len(x) // 2 if count == 2 else round(len(x) / 3)
    return [order[:size], *([order[size:-size]] * (count - 2)), order[-size:]]


def median_points(x: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Rows of median x and of median y, with a column a group."""
    return np.array([[np.median(x[rows]), np.median(y[rows])] for rows in groups(x, count)]).T


def _through_medians(x: np.ndarray, y: np.ndarray, count: int) -> Straight:
    across, up = median_points(x, y, count)
    if across[0] == across[-1]:
        raise AblineError(
            "so many rows share one value of the predictor that the outer groups have the same median. "
            "Use theil_sen"
        )
    slope = (up[-1] - up[0]) / (across[-1] - across[0])
    return Straight(across[0], float(np.mean(up - slope * (across - across[0]))), float(slope))


def brown_mood(x: np.ndarray, y: np.ndarray) -> Straight:
    return _through_medians(x, y, 2)


def three_group(x: np.ndarray, y: np.ndarray) -> Straight:
    return _through_medians(x, y, 3)


def ols(found: Moments) -> Straight:
    return Straight(found.x, found.y, found.r * found.y_spread / found.x_spread)


def reverse(found: Moments) -> Straight:
    if not found.y_spread:
        raise AblineError("the response is constant, so nothing can be regressed on it. Use ols")
    if abs(found.r) < UNCORRELATED:
        raise AblineError("the variables are uncorrelated, so it is vertical. Use ols")
    return Straight(found.x, found.y, found.y_spread / found.x_spread / found.r)


def orthogonal(found: Moments) -> Straight:
    if not found.y_spread:
        return Straight(found.x, found.y, 0.0)
    excess = (found.y_spread / found.x_spread - found.x_spread / found.y_spread) / 2
    if excess > -UNCORRELATED and abs(found.r) < UNCORRELATED:
        raise AblineError(
            "the variables are uncorrelated, so the principal axis is vertical or has no direction. Use ols"
        )
    # Two forms of one root of a quadratic, each free of cancellation on its own side.
    size = math.hypot(excess, found.r) + abs(excess)
    return Straight(found.x, found.y, size / found.r if excess > 0 else found.r / size)


GEOMETRIC = {"ols": ols, "reverse": reverse, "orthogonal": orthogonal}  # the others resist outliers


def _from_moments(method: str) -> Callable[[np.ndarray, np.ndarray], Straight]:
    return lambda x, y: GEOMETRIC[method](Moments.of(x, y))


@dataclass(frozen=True)
class Method:
    """`most_resampled` is how many rows, or groups of rows, the bootstrap draws from a longer table."""

    title: str
    meaning: str
    fit: Callable[[np.ndarray, np.ndarray], Straight]
    most_resampled: int = 5000


METHODS = {
    "theil_sen": Method("Theil–Sen", "the median of the slopes between all pairs of points", theil_sen, 200),
    "siegel": Method(
        "Repeated median", "the median over the points of each one's median slope to the others", siegel, 200
    ),
    "brown_mood": Method(
        "Brown–Mood", "that between the median points of the left and right halves", brown_mood
    ),
    "three_group": Method("Three-group", "that between the median points of the outer thirds", three_group),
    "ols": Method("Least-squares", "that with the least squared vertical distances", _from_moments("ols")),
    "reverse": Method(
        "Reverse", "that with the least squared horizontal distances", _from_moments("reverse")
    ),
    "orthogonal": Method(
        "Orthogonal", "that with the least squared perpendicular distances", _from_moments("orthogonal")
    ),
}
