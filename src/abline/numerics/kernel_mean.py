"""The Nadaraya–Watson estimate with a Gaussian kernel, and its bandwidth by cross-validation."""

import math
from dataclasses import dataclass

import numpy as np

from abline.numerics.gauss_transform import gauss_sums

FINE_SEARCH_ROWS = 5_000  # with more, the criterion is smooth enough for a coarser first scan
HALVINGS = 7


@dataclass(frozen=True)
class KernelMean:
    """Rows with the same x are pooled: `values` has their weights, and their weighted y − `centre`."""

    x: np.ndarray
    values: np.ndarray
    centre: float
    bandwidth: float

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, weights: np.ndarray, bandwidth: float | None) -> "KernelMean":
        """Without a bandwidth, the one that predicts each row best from the others is taken."""
        distinct, group = np.unique(x, return_inverse=True)
        centre = float(np.median(y))
        own = np.array([weights, weights * (y - centre)])
        values = np.array([np.bincount(group, row) for row in own])
        if bandwidth is None:
            bandwidth = _LeaveOneOut(distinct, values, group, own).best_bandwidth()
        return cls(distinct, values, centre, bandwidth)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        (weight, total), _ = gauss_sums(self.x, self.values, x, self.bandwidth)
        return self.centre + total / weight

    def leverage(self, x: np.ndarray) -> np.ndarray:
        """The share of a fitted row of weight 1 in its own fitted value."""
        return 1 / self._weight(x, self.bandwidth)

    def variances(self, x: np.ndarray) -> np.ndarray:
        """For errors of variance 1 / weight. The square of the kernel is a narrower kernel."""
        return self._weight(x, self.bandwidth / math.sqrt(2)) * self.leverage(x) ** 2

    def _weight(self, x: np.ndarray, bandwidth: float) -> np.ndarray:
        return gauss_sums(self.x, self.values[:1], x, bandwidth)[0][0]


class _LeaveOneOut:
    def __init__(self, x: np.ndarray, values: np.ndarray, group: np.ndarray, own: np.ndarray) -> None:
        self.x, self.values, self.group, self.weights = x, values, group, own[0]
        self.tied = np.flatnonzero(np.bincount(group)[group] > 1)
        self.companions = values[:, group[self.tied]] - own[:, self.tied]
        self.y = own[1] / own[0]
        self.scale = np.abs(self.y).max() or 1.0

    def error(self, log_bandwidth: float) -> float:
        sums, nearest = gauss_sums(self.x, self.values, self.x, math.exp(log_bandwidth), others=True)
        sums = sums.take(self.group, axis=1)
        fade = np.exp(-0.5 * np.minimum(nearest[self.group[self.tied]], 35) ** 2)
        sums[:, self.tied] = sums[:, self.tied] * fade + self.companions
        return float(self.weights @ np.square((self.y - sums[1] / sums[0]) / self.scale))

    def best_bandwidth(self) -> float:
        """A scan from the range of x down to below its typical gap, since there may be several minima."""
        widest, narrowest = math.log(self.x[-1] - self.x[0]), math.log(np.median(np.diff(self.x)) / 4)
        step = math.log(1.5 if len(self.x) <= FINE_SEARCH_ROWS else 3)
        errors = {place: self.error(place) for place in np.arange(widest, narrowest, -step).tolist()}
        for _ in range(HALVINGS):
            best, step = min(errors, key=errors.__getitem__), step / 2
            for place in (best + step, best - step):
                if narrowest <= place <= widest:
                    errors[place] = self.error(place)
                    if errors[place] < errors[best]:
                        break
        return math.exp(min(errors, key=errors.__getitem__))
