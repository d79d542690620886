"""The distribution of the largest of several |t|, for Tukey's and Dunnett's comparisons.

For normal statistics, the chance that any passes w is that of one alone times a factor between 1 and their
number. The factor is smooth, so it is tabulated once, and then averaged over the estimated scale.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from abline.numerics import tails

FARTHEST = 14.0
SCALES = 161
MOST_DRAWS, LEAST_DRAWS = 16, 11  # powers of two


@dataclass(frozen=True)
class LargestT:
    log_factor: CubicSpline
    size: int

    @classmethod
    def of_pairs(cls, means: int) -> LargestT:
        """Among all the differences of so many independent means: the studentised range over √2."""
        w, (z, step) = np.linspace(0, FARTHEST, 561), np.linspace(-9, 20, 581, retstep=True)
        below = special.ndtr(z)
        with np.errstate(divide="ignore"):
            within = np.log1p(-np.minimum(special.ndtr(z - np.sqrt(2) * w[:, None]) / below, 1))
        largest = means * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * below ** (means - 1)
        tail = -np.expm1((means - 1) * within) @ largest * step
        return cls(CubicSpline(w, np.log(tail / (2 * special.ndtr(-w)))), means * (means - 1) // 2)

    @classmethod
    def of_correlation(cls, correlation: np.ndarray) -> LargestT:
        """By the importance sampling of Owen, Maximov and Chertkov (2019), on fixed quasi-random points.

        Given that one statistic passes w, the factor is their number times the mean of 1 / (how many do).
        """
        from scipy.stats import qmc

        k = len(correlation)
        draws = int(np.clip(20 - np.log2(k), LEAST_DRAWS, MOST_DRAWS))
        points = np.clip(qmc.Sobol(k + 2, seed=0).random_base2(draws), 1e-12, 1 - 1e-12)
        values, vectors = np.linalg.eigh(correlation)
        free = special.ndtri(points[:, 2:]) @ (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1].T
        rows, chosen = np.arange(len(points)), (points[:, 0] * k).astype(int)
        rest = free - correlation[chosen] * free[rows, chosen, None]
        w, factors = FARTHEST * np.linspace(0, 1, 41) ** 1.5, []
        for bound in w:
            beyond = -special.ndtri(points[:, 1] * special.ndtr(-bound))
            passing = (np.abs(rest + correlation[chosen] * beyond[:, None]) >= bound).sum(axis=1)
            factors.append(k * np.mean(1 / np.maximum(passing, 1)))
        return cls(CubicSpline(w, np.log(factors)), k)

    def p_values(self, statistics: np.ndarray, df: np.ndarray) -> np.ndarray:
        """P(the largest |t| > each statistic)."""
        t, nu = np.minimum(np.abs(statistics), 1e100)[:, None], np.minimum(df, 1e10)[:, None]
        width = 9 / np.sqrt(2 * nu)
        logs = -np.log1p(t**2 / nu) / 2 + width - (2 * width + 20 / nu) * np.linspace(0, 1, SCALES)
        w = t * np.exp(logs)
        weights = nu * (logs - np.expm1(2 * logs) / 2) + special.log_ndtr(-w)
        weights = np.exp(weights - weights.max(axis=1, keepdims=True))
        factors = np.clip(np.exp(self.log_factor(np.minimum(w, FARTHEST))), 1, self.size)
        factor = (weights * factors).sum(axis=1) / weights.sum(axis=1)
        return np.minimum(factor * tails.two_sided(statistics, df), 1.0)

    def critical(self, level: float, df: np.ndarray) -> np.ndarray:
        """The half-width, in standard errors, of intervals that all cover with this chance."""
        distinct, back = np.unique(np.round(df, 8), return_inverse=True)
        low, high = (tails.critical(1 - (1 - level) / size, distinct) for size in (1, self.size))
        for _ in range(32):
            middle = (low + high) / 2
            short = self.p_values(middle, distinct) > 1 - level
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return ((low + high) / 2)[back]
