"""Cleveland's (1979) robust locally weighted regression, with the conventions of R's `lowess`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

NEAR, FAR = 0.001, 0.999  # shares of the cut-off within which a weight is 1, and beyond which it is 0
LEAST_SPREAD = 0.001  # of the range of x; a narrower neighbourhood gets a constant in place of a line
MOST_KEPT_WEIGHTS = 1 << 23


@dataclass(frozen=True)
class Polyline:
    """Straight between its points, and continued beyond the ends with `slopes`."""

    x: np.ndarray
    y: np.ndarray
    slopes: tuple[float, float] = (0.0, 0.0)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = np.interp(x, self.x, self.y)
        if any(self.slopes):
            values += self.slopes[0] * np.minimum(x - self.x[0], 0)
            values += self.slopes[1] * np.maximum(x - self.x[-1], 0)
        return values


@dataclass(frozen=True)
class Neighbourhoods:
    """The rows of sorted `x` at which lines are fitted, and for each the distance that its weights reach."""

    x: np.ndarray
    anchors: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, span: float, delta: float) -> "Neighbourhoods":
        size = max(2, min(len(x), int(span * len(x) + 1e-7)))
        anchors = _anchors(x, delta)
        at = x[anchors]
        # A run of `size` rows moves right for as long as the row gained is nearer than the row lost.
        first = np.searchsorted((x[: len(x) - size] - x[0]) + (x[size:] - x[0]), 2 * (at - x[0]))
        return cls(x, anchors, np.maximum(at - x[first], x[first + size - 1] - at))

    @cached_property
    def bounds(self) -> np.ndarray:
        """For each anchor: where its rows start, where those of weight 1 start and stop, and the stop."""
        at, x = self.x[self.anchors], self.x
        starts = [np.searchsorted(x, at - share * self.radii) for share in (FAR, NEAR)]
        stops = [np.searchsorted(x, at + share * self.radii, "right") for share in (NEAR, FAR)]
        return np.column_stack([*starts, *stops])

    @property
    def work(self) -> int:
        """How many weights one pass needs."""
        return int((self.bounds[:, 3] - self.bounds[:, 0]).sum())

    def tricubes(self) -> Iterator[tuple[slice, np.ndarray]]:
        rows = zip(self.x[self.anchors].tolist(), self.radii.tolist(), self.bounds.tolist(), strict=True)
        for at, radius, (start, near_start, near_stop, stop) in rows:
            distance = self.x[start:stop] - at
            np.abs(distance, out=distance)
            distance /= radius or 1.0
            weights = distance * distance
            distance *= weights
            np.subtract(1.0, distance, out=distance)
            np.multiply(distance, distance, out=weights)
            weights *= distance
            weights[near_start - start : near_stop - start] = 1.0
            yield slice(start, stop), weights


def lowess(
    near: Neighbourhoods, y: np.ndarray, weights: np.ndarray | None = None, iterations: int = 3
) -> Polyline:
    """The smooth of `y`, given in the order of `near.x`, after so many rounds of discounting outliers."""
    x, centre = near.x, y[len(y) // 2]
    unit, width = _unit_scaled(x)
    prior = np.ones(len(x)) if weights is None else weights / weights.mean()
    columns = np.array([np.ones(len(x)), unit, unit * unit, y - centre, unit * (y - centre)]) * prior
    kept = list(near.tricubes()) if iterations and near.work <= MOST_KEPT_WEIGHTS else None
    discounted = columns
    for left in range(iterations, -1, -1):
        sums = _local_sums(kept or near.tricubes(), discounted)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, square, level, product = sums[1:] / sums[0]
            slope = (product - mean * level) * _inverse_variance(mean, square)
        level = np.where(sums[0] > 0, centre + level + slope * (unit[near.anchors] - mean), y[near.anchors])
        low, high = np.nan_to_num(slope[[0, -1]]) / width
        curve = Polyline(x[near.anchors], level, (low, high))
        if not left or (shares := outlier_shares((y - curve(x)) * np.sqrt(prior))) is None:
            break
        discounted = columns * np.where(shares <= NEAR, 1.0, np.square(1 - shares**2) * (shares <= FAR))
    return curve


def outlier_shares(residuals: np.ndarray) -> np.ndarray | None:
    """Each size as a share, at most 1, of six times the median; None if most residuals are zero."""
    sizes = np.abs(residuals)
    cut = 6 * np.median(sizes)
    return np.minimum(sizes, cut) / cut if cut > 1e-7 * sizes.mean() else None


@dataclass(frozen=True)
class Precision:
    """What the smoother, without its discounting, does to independent errors of variance 1 / weight."""

    leverage: Polyline  # a row's share in its own fitted value, for a weight of 1
    variance: Polyline
    curvature: tuple[float, float]  # the variances of the end slopes, by which `variance` grows outside

    @classmethod
    def of(cls, near: Neighbourhoods, weights: np.ndarray) -> "Precision":
        unit, width = _unit_scaled(near.x)
        columns, at = np.array([weights, weights * unit, weights * unit * unit]), unit[near.anchors]
        both = np.array([[columns[:, rows] @ w, columns[:, rows] @ (w * w)] for rows, w in near.tricubes()])
        total = both[:, 0, 0]
        (_, mean, square), (flat, first, second) = both[:, 0].T / total, both[:, 1].T / total**2
        inverse = _inverse_variance(mean, square)
        # The variance of the local slope, and its covariance with the local mean.
        tilt, shared = (
            inverse**2 * (second - mean * (2 * first - mean * flat)),
            inverse * (first - mean * flat),
        )
        gap, x = at - mean, near.x[near.anchors]
        growth = 2 * (shared + gap * tilt) / width
        variance = Polyline(x, flat + gap * (2 * shared + gap * tilt), (growth[0], growth[-1]))
        ends = tilt[0] / width / width, tilt[-1] / width / width
        return cls(Polyline(x, (1 + gap**2 * inverse) / total), variance, ends)

    def variances(self, x: np.ndarray) -> np.ndarray:
        below, above = np.minimum(x - self.variance.x[0], 0), np.maximum(x - self.variance.x[-1], 0)
        return self.variance(x) + self.curvature[0] * below**2 + self.curvature[1] * above**2


def _anchors(x: np.ndarray, delta: float) -> np.ndarray:
    """From each anchor, the last row within `delta` or, if there is none, the next distinct one."""
    if not delta:
        return np.flatnonzero(np.append(True, x[1:] > x[:-1]))
    anchors = [0]
    while (at := x[anchors[-1]]) < x[-1]:
        anchors.append(max(int(x.searchsorted(at + delta, "right")) - 1, int(x.searchsorted(at, "right"))))
    return np.array(anchors)


def _unit_scaled(x: np.ndarray) -> tuple[np.ndarray, float]:
    """On this scale, sums about one origin keep ten digits of any spread above LEAST_SPREAD."""
    width = float(x[-1] - x[0]) or 1.0
    return (x - x[len(x) // 2]) / width, width


def _local_sums(tricubes: Iterable[tuple[slice, np.ndarray]], columns: np.ndarray) -> np.ndarray:
    return np.array([columns[:, rows] @ weights for rows, weights in tricubes]).T


def _inverse_variance(mean: np.ndarray, square: np.ndarray) -> np.ndarray:
    variance = square - mean * mean
    return 1 / np.where(variance > LEAST_SPREAD**2, variance, np.inf)
