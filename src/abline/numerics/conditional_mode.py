"""The modes of a Gaussian kernel estimate of the density of y given x (Einbeck and Tutz, 2006)."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from abline.numerics.gauss_transform import nearest_distance, relative_kernel, within_reach

REACH = 5  # bandwidths
STEPS = 8  # lattice points to a bandwidth, in both directions
VALLEY = 0.6  # two peaks are one branch unless the density between falls below this share of the lower
LEAST_SHARE, LEAST_ROWS = 0.1, 2.5  # what a second branch must hold
WIDENING = 2  # the y bandwidth that suits a density leaves its peaks too noisy
SEARCH_ROWS, HELD_OUT_ROWS, CANDIDATES = 1_500, 500, 9

# Sharing a row between two bins adds a variance of 1/6 of a bin, which the kernel gives back.
_KERNEL = np.exp(-0.5 * np.arange(-REACH * STEPS, REACH * STEPS + 1) ** 2 / (STEPS**2 - 1 / 6))
_KERNEL /= _KERNEL.sum()


class Mode(NamedTuple):
    y: float
    density: float
    share: float  # of the conditional probability


@dataclass(frozen=True)
class ConditionalMode:
    """`x` is sorted."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    bandwidth: float
    y_bandwidth: float
    _highest: dict[float, float] = field(default_factory=dict, repr=False)  # or each chunk would repeat them

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The highest mode, found on a lattice and interpolated, though never from one branch to another."""
        origin, step = self.x[len(self.x) // 2], self.bandwidth / STEPS
        position = (x - origin) / step
        below = np.floor(position)
        lattice, index = np.unique([below, below + 1], return_inverse=True)
        fresh = [point for point in lattice.tolist() if point not in self._highest]
        found = self.branches(origin + step * np.array(fresh))
        self._highest.update((point, modes[0].y) for point, modes in zip(fresh, found, strict=True))
        highest = np.array([self._highest[point] for point in lattice.tolist()])
        (left, right), share = highest[index.reshape(2, -1)], position - below
        share = np.where(np.abs(right - left) < self.y_bandwidth, share, np.rint(share))
        return left + share * (right - left)

    def branches(self, x: np.ndarray) -> list[list[Mode]]:
        """For each x the distinct modes, the highest first."""
        nearest = nearest_distance(self.x, x)
        starts, stops = within_reach(self.x, x, nearest, REACH * self.bandwidth)
        found = []
        for at, least, rows in zip(x, nearest, map(slice, starts, stops), strict=True):
            weights = self.weights[rows] * relative_kernel(self.x[rows] - at, least, self.bandwidth)
            found.append(_modes(self.y[rows], weights / weights.sum(), self.y_bandwidth))
        return found

    def traced(self, x: np.ndarray) -> np.ndarray:
        """The x and y of a path along each branch, with NaN between paths. It stops at gaps in the data."""
        finished: list[list[tuple[float, float]]] = []
        growing: list[list[tuple[float, float]]] = []
        supported = nearest_distance(self.x, x) <= 2 * self.bandwidth
        for at, near, modes in zip(x, supported, self.branches(x), strict=True):
            continued = []
            for mode in modes if near else ():
                gaps = [abs(path[-1][1] - mode.y) for path in growing]
                joins = gaps and min(gaps) < self.y_bandwidth
                continued.append(growing.pop(int(np.argmin(gaps))) if joins else [])
                continued[-1].append((at, mode.y))
            finished, growing = finished + growing, continued
        return np.array([point for path in finished + growing for point in (*path, (np.nan, np.nan))]).T


def _modes(y: np.ndarray, weights: np.ndarray, bandwidth: float) -> list[Mode]:
    origin, step = y[np.argmax(weights)], bandwidth / STEPS
    position = (y - origin) / step
    below = np.floor(position)
    occupied, index = np.unique(below, return_inverse=True)
    # Gaps that no kernel spans are closed up, so that an outlier costs no more than any other row.
    gaps = np.minimum(np.diff(occupied, prepend=-np.inf), len(_KERNEL) + 2)
    places = np.cumsum(gaps).astype(np.intp)
    size, upper = places[-1] + len(_KERNEL), weights * (position - below)
    binned = np.bincount(places[index], weights - upper, size) + np.bincount(places[index] + 1, upper, size)
    density = np.convolve(binned, _KERNEL, "same")
    rows, modes = 1 / (weights @ weights), list[Mode]()
    for peak, share in _hills(density):
        if not modes or share >= max(LEAST_SHARE, LEAST_ROWS / rows):
            before, top, after = np.log(density[peak - 1 : peak + 2]).tolist()
            bend = 2 * top - before - after
            shift = (after - before) / (2 * bend) if bend > 0 else 0.0
            near = np.abs(places - peak).argmin()
            at = origin + step * (occupied[near] + (peak - places[near]) + shift)
            modes.append(Mode(at, density[peak] / step, share))
    return modes


def _hills(density: np.ndarray) -> list[tuple[int, float]]:
    """The peak and the mass of each hill that a deep valley parts from the next, the highest first."""
    inner = density[1:-1]
    tops = (inner > density[:-2]) & (inner >= density[2:]) & (inner > 1e-3 * density.max())
    first, *others = (np.flatnonzero(tops) + 1).tolist()
    peaks, starts = [first], [0]
    for peak in others:
        while peaks:
            floor = peaks[-1] + int(density[peaks[-1] : peak].argmin())
            if density[floor] < VALLEY * min(density[peaks[-1]], density[peak]):
                break
            peak, floor = max(peaks.pop(), peak, key=density.__getitem__), starts.pop()
        peaks.append(peak)
        starts.append(floor)
    hills = zip(peaks, np.add.reduceat(density, starts).tolist(), strict=True)
    return sorted(hills, key=lambda hill: -density[hill[0]])


def likeliest_bandwidths(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    given: tuple[float | None, float | None],
    random: np.random.Generator,
) -> tuple[float, float]:
    """The bandwidths not `given`, by the likelihood of each row's y given its x and the other rows.

    A long table is judged by a sample, and the result narrowed at the rate n^(−1/6).
    """
    rows = random.permutation(len(x))[:SEARCH_ROWS]
    shrink = (len(rows) / len(x)) ** (1 / 6)
    limits = np.log(
        [_limits(v) if h is None else (h / shrink,) * 2 for v, h in zip((x, y), given, strict=True)]
    )
    # An outlier would choose the bandwidth alone if its density could fall without limit.
    floor = 0.1 / len(rows) / math.exp(limits[1, 1] if given[1] is None else math.log(_limits(y)[1]))
    low, high = limits.T
    for _ in range(3):
        grids = np.linspace(low, high, CANDIDATES).T
        scores = _log_likelihoods(x[rows], y[rows], weights[rows], np.exp(grids), floor)
        best = grids[[0, 1], np.unravel_index(np.argmax(scores), scores.shape)]
        step = (high - low) / (CANDIDATES - 1)
        low, high = np.maximum(best - step, limits[:, 0]), np.minimum(best + step, limits[:, 1])
    across, up = (np.exp(best) * shrink).tolist()
    floors = np.exp(limits[:, 0]).tolist()
    return given[0] or max(across, floors[0]), given[1] or WIDENING * max(up, floors[1])


def _limits(values: np.ndarray) -> tuple[float, float]:
    """Below half the typical gap, rounded values would each be a mode of their own."""
    distinct = np.unique(values)
    if len(distinct) == 1:
        return 1.0, 1.0
    gap, spread = float(np.median(np.diff(distinct))), float(np.ptp(np.quantile(distinct, [0.1, 0.9])))
    return min(max(0.5 * gap, spread / 2000), spread / 2), spread


def _log_likelihoods(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, grids: np.ndarray, floor: float
) -> np.ndarray:
    """Bandwidths of x × bandwidths of y, summed over the first rows."""
    scores = np.zeros((CANDIDATES, CANDIDATES))
    held = np.arange(min(len(x), HELD_OUT_ROWS))
    for rows in np.array_split(held, math.ceil(len(held) / 16)):
        across, up = np.abs(x[rows, None] - x), np.abs(y[rows, None] - y)
        across[np.arange(len(rows)), rows] = np.inf
        nearest = across.min(axis=1)[:, None, None]
        shares = weights * relative_kernel(across[:, None], nearest, grids[0, :, None])
        kernels = relative_kernel(up[:, None], 0.0, grids[1, :, None])
        density = shares @ kernels.transpose(0, 2, 1) / shares.sum(axis=2, keepdims=True)
        scores += np.tensordot(weights[rows], np.log(density / (grids[1] * math.sqrt(math.tau)) + floor), 1)
    return scores
