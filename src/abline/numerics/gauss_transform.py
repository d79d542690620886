"""Sums of Gaussian kernels in linear time, to about ten digits (Greengard and Strain, 1991).

A target with few sources in reach sums them one by one. For the others, sources and targets are put in
boxes one bandwidth wide, and the kernel between two boxes is a Taylor series about their centres.
"""

from functools import cache

import numpy as np

REACH = 8.6  # bandwidths; the kernel there is below the rounding of its peak
TERMS = 18
BOXES = 9  # to either side
FEW_SOURCES = 48
FEW_PAIRS = 1 << 15
BLOCK_PAIRS = 1 << 19
TRUSTED = 1e-5  # a smaller share of the weight within reach has lost too many digits to the series


def gauss_sums(
    sources: np.ndarray, values: np.ndarray, targets: np.ndarray, bandwidth: float, others: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Σ values × exp(−d²/2) at each target, where d is the distance to a source in bandwidths.

    Args:
        sources: Distinct and increasing.
        values: Sums × sources. The first row holds the weights, which are positive.
        others: The targets are the sources, and each leaves itself out.

    Returns:
        The sums times exp(d₀²/2), so that they cannot underflow, and d₀, the least d of each target.
    """
    nearest = nearest_distance(sources, targets, others)
    start, stop = within_reach(sources, targets, nearest, REACH * bandwidth)
    sums, direct = np.empty((len(values), len(targets))), np.ones(len(targets), dtype=bool)
    crowded = np.flatnonzero((stop - start > FEW_SOURCES) & (nearest < REACH / 2 * bandwidth))
    if (stop - start)[crowded].sum() > FEW_PAIRS:
        found = _by_series(sources, values, targets[crowded], bandwidth)
        found -= values[:, crowded] if others else 0.0
        running = np.append(0.0, np.cumsum(values[0]))
        direct[crowded] = found[0] < TRUSTED * (running[stop[crowded]] - running[start[crowded]])
        sums[:, crowded] = found * np.exp(0.5 * (nearest[crowded] / bandwidth) ** 2)
    rest = np.flatnonzero(direct)
    blocks = np.cumsum((stop - start)[rest]) // BLOCK_PAIRS
    for rows in np.split(rest, np.flatnonzero(np.diff(blocks)) + 1) if rest.size else ():
        counts = stop[rows] - start[rows]
        firsts, own = np.cumsum(counts) - counts, np.repeat(rows, counts)
        source = np.arange(len(own)) + np.repeat(start[rows] - firsts, counts)
        kernel = relative_kernel(sources[source] - targets[own], nearest[own], bandwidth)
        if others:
            kernel[source == own] = 0.0
        sums[:, rows] = [np.add.reduceat(row[source] * kernel, firsts) for row in values]
    return sums, nearest / bandwidth


def nearest_distance(sources: np.ndarray, targets: np.ndarray, others: bool = False) -> np.ndarray:
    padded = np.concatenate([[-np.inf], sources, [np.inf]])
    if others:
        return np.minimum(targets - padded[:-2], padded[2:] - targets)
    place = np.searchsorted(sources, targets)
    return np.minimum(targets - padded[place], padded[place + 1] - targets)


def within_reach(
    sources: np.ndarray, targets: np.ndarray, nearest: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """The run of sources whose kernel, beside the nearest's, has not fallen as far as it does at `reach`."""
    radius = np.hypot(nearest, reach) * (1 + 1e-14)  # rounding must not lose the nearest itself
    return np.searchsorted(sources, targets - radius), np.searchsorted(sources, targets + radius, "right")


def relative_kernel(
    offsets: np.ndarray, nearest: np.ndarray | float, bandwidth: np.ndarray | float
) -> np.ndarray:
    """The kernel at these offsets over that at `nearest`, and at most 1."""
    distance = np.abs(offsets)
    with np.errstate(over="ignore"):
        exponent = np.minimum(nearest - distance, 0) / bandwidth * ((nearest + distance) / (2 * bandwidth))
    return np.exp(np.maximum(exponent, -700, out=exponent), out=exponent)  # underflow is slow


def _by_series(sources: np.ndarray, values: np.ndarray, targets: np.ndarray, bandwidth: float) -> np.ndarray:
    origin = targets[len(targets) // 2]
    boxes, offsets = _boxed((sources - origin) / bandwidth)
    firsts = np.flatnonzero(np.append(True, boxes[1:] > boxes[:-1]))
    boxes, powers, moments = boxes[firsts], values.copy(), np.empty((len(values), len(firsts), TERMS))
    for term in range(TERMS):
        moments[..., term] = np.add.reduceat(powers, firsts, axis=1)
        powers *= offsets
    target_boxes, offsets = _boxed((targets - origin) / bandwidth)
    wanted, box_of = np.unique(target_boxes, return_inverse=True)
    series = np.zeros((len(values), len(wanted), TERMS))
    for step, translation in enumerate(_translations(), start=-BOXES):
        place = np.minimum(np.searchsorted(boxes, wanted - step), len(boxes) - 1)
        present = boxes[place] == wanted - step
        series[:, present] += moments[:, place[present]] @ translation
    sums = np.zeros((len(values), len(targets)))
    for coefficients in series.transpose(2, 0, 1)[::-1]:
        sums *= offsets
        sums += coefficients.take(box_of, axis=1)
    return sums


def _boxed(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.rint(positions)
    return boxes, positions - boxes


@cache
def _translations() -> np.ndarray:
    """[step, i, j] is the coefficient of sⁱ tʲ in exp(−(step + t − s)²/2)."""
    steps = np.arange(-BOXES, BOXES + 1.0)
    derivatives = [np.exp(-(steps**2) / 2), -steps * np.exp(-(steps**2) / 2)]
    for order in range(1, 2 * TERMS - 2):
        derivatives.append(-steps * derivatives[-1] - order * derivatives[-2])
    orders = np.arange(TERMS)
    factorials = np.cumprod(np.maximum(orders, 1.0))
    scales = np.outer((-1.0) ** orders * factorials, factorials)
    return np.array(derivatives).T[:, orders[:, None] + orders] / scales
