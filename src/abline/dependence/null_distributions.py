"""The distributions of rank correlations between independent variables without ties."""

import math
from functools import cache
from itertools import combinations

import numpy as np
from scipy import special

SPEARMAN_EXACT_UP_TO, SPEARMAN_SERIES_BELOW, KENDALL_EXACT_BELOW = 9, 1290, 50


def t_statistic(r: np.ndarray, df: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(df > 0, r * np.sqrt(df / ((1 - r) * (1 + r))), np.nan)


def kendall_tail(tau: np.ndarray, n: int) -> np.ndarray:
    """The exact P(T ≥ tau)."""
    return _inversion_cdf(n)[np.rint((1 - tau) * n * (n - 1) / 4).astype(int)]


def spearman_tail(rho: np.ndarray, n: int) -> np.ndarray:
    """P(R ≥ rho): exact for few rows, and else by Best and Roberts's Edgeworth series (AS 89)."""
    squares = np.rint((1 - rho) * (n**3 - n) / 6)
    if n <= SPEARMAN_EXACT_UP_TO:
        return _squared_difference_cdf(n)[squares.astype(int)]
    x, b = (1 - 6 * (squares + 1) / (n**3 - n)) * math.sqrt(n - 1), 1 / n
    terms = [
        0.2274 + b * (0.2531 + 0.1745 * b),
        -0.0758 + b * (0.1033 + 0.3932 * b),
        -b * (0.0879 + 0.0151 * b),
        b * (0.0072 - 0.0831 * b),
        0.0131 * b * b,
        -4.6e-4 * b * b,
    ]
    series = special.ndtr(-x) + x * b * np.polyval(terms[::-1], x * x) * np.exp(-x * x / 2)
    # Far out the series turns negative, where R reports zero. No ordering is rarer than 1 in n!.
    tail = np.where(series > 0, series, special.stdtr(n - 2, -t_statistic(rho, np.asarray(n - 2))))
    return np.clip(tail, math.exp(-math.lgamma(n + 1)), 1.0)


@cache
def _inversion_cdf(n: int) -> np.ndarray:
    """The k-th value of a random permutation adds 0 to k − 1 inversions, each as likely."""
    chances = np.ones(1)
    for k in range(2, n + 1):
        chances = np.convolve(chances, np.full(k, 1 / k))
    return np.minimum(np.cumsum(chances), 1.0)


@cache
def _squared_difference_cdf(n: int) -> np.ndarray:
    """Counts the permutations by Σ d², building on the sets of ranks that the first places take."""
    counts = {frozenset[int](): np.eye(1, (n**3 - n) // 3 + 1)[0]}
    for place in range(n):
        counts = {
            taken: np.sum([np.roll(counts[taken - {rank}], (rank - place) ** 2) for rank in taken], axis=0)
            for taken in map(frozenset, combinations(range(n), place + 1))
        }
    return np.cumsum(counts[frozenset(range(n))]) / math.factorial(n)
