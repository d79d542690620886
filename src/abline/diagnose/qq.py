"""Normal quantile plots."""

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from abline.results.chart import Band

MOST_POINTS, WHOLE_TAIL = 400, 50
COVERAGE = 0.95


def ranks_to_draw(size: int) -> np.ndarray:
    """Both tails whole, and enough of the middle to look continuous."""
    ranks = np.arange(size)
    if size <= MOST_POINTS + 2 * WHOLE_TAIL:
        return ranks
    edge = -ndtri(WHOLE_TAIL / size)
    middle = (size * ndtr(np.linspace(-edge, edge, MOST_POINTS))).astype(int)
    return np.unique(np.concatenate([ranks[:WHOLE_TAIL], middle, ranks[-WHOLE_TAIL:]]))


def normal_quantiles(ranks: np.ndarray, size: float) -> np.ndarray:
    """As R's `qqnorm`, for ranks from 0."""
    shift = 0.375 if size <= 10 else 0.5
    return ndtri((ranks + 1 - shift) / (size + 1 - 2 * shift))


def quartile_line(values: np.ndarray) -> tuple[float, float]:
    """The intercept and slope of the line through the quartiles."""
    lower, upper = np.quantile(values, [0.25, 0.75])
    return float((lower + upper) / 2), float((upper - lower) / (2 * ndtri(0.75)))


def envelope(ranks: np.ndarray, size: float, intercept: float, slope: float) -> Band:
    """Where each order statistic of a normal sample falls 95% of the time."""
    low, high = (
        ndtri(betaincinv(ranks + 1, size - ranks, p)) for p in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    )
    return Band(normal_quantiles(ranks, size), intercept + slope * low, intercept + slope * high, "muted")
