"""The medians of pairwise slopes: from the definition for few points, and by a search for many."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

DIRECT_UP_TO = 1000  # points; listing their slopes is quicker than loading compiled code


def slope_counts(x: np.ndarray) -> np.ndarray:
    """For each of the sorted x, how many others differ from it."""
    runs = np.diff(np.flatnonzero(np.concatenate([[True], x[1:] != x[:-1], [True]])))
    return np.repeat(len(x) - runs, runs)


def ranked_slopes(x: np.ndarray, y: np.ndarray, ranks: Sequence[int]) -> np.ndarray:
    """Among the slopes of pairs with unequal x, those at these ascending ranks, from 0."""
    if len(x) <= DIRECT_UP_TO:
        first, second = _pairs(len(x))
        slopes = _divided(y[first] - y[second], x[first] - x[second])
        slopes.sort()
        return slopes[list(ranks)]
    from abline.numerics.slope_search import PairSearch

    x, y, exponent = _prepared(x, y)
    return np.ldexp(PairSearch(x, y, slope_counts(x)).select(np.array(ranks)), exponent)


def median_slope(x: np.ndarray, y: np.ndarray) -> float:
    """The Theil–Sen slope."""
    return float(ranked_slopes(x, y, _middle(int(slope_counts(np.sort(x)).sum()) // 2)).mean())


def repeated_median_slope(x: np.ndarray, y: np.ndarray) -> float:
    """Siegel's slope: the median over the points of each one's median slope."""
    if len(x) <= DIRECT_UP_TO:
        runs, rows = x[:, None] - x, np.arange(len(x))
        counts, slopes = np.count_nonzero(runs, axis=1), _divided(y[:, None] - y, runs)
        slopes.sort()
        return float(np.median((slopes[rows, (counts - 1) // 2] + slopes[rows, counts // 2]) / 2))
    from abline.numerics.slope_search import MedianSearch

    x, y, exponent = _prepared(x, y)
    middle = MedianSearch(x, y, slope_counts(x)).select(np.array(_middle(len(x))))
    return float(np.ldexp(middle.mean(), exponent))


def _middle(count: int) -> list[int]:
    return [(count - 1) // 2, count // 2]


@lru_cache(maxsize=1)
def _pairs(size: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size, 1)


def _divided(rises: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """The slopes, in place of the rises. Where there is none it is infinity, which sorts last."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        rises /= runs
    rises[runs == 0] = np.inf
    return rises


def _prepared(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Sorted, and scaled by powers of two, which is exact. Last comes the power that restores a slope."""
    order = np.argsort(x)
    gaps = np.diff(x[order])
    if not gaps.all():
        order = np.argsort(y)
        order = order[np.argsort(x[order], kind="stable")]
    across, up, closest = (math.frexp(v)[1] for v in (np.abs(x).max(), np.abs(y).max(), gaps[gaps > 0].min()))
    up -= 900 + closest - across  # no slope exceeds 2⁹⁰², which leaves the most room below a wild outlier
    return np.ldexp(x[order], -across), np.ldexp(y[order], -up), up - across
