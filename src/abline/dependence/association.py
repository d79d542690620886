"""Correlations with their tests and intervals, for one pair of variables or for all pairs at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from abline.dependence import coefficients
from abline.dependence import null_distributions as null
from abline.dependence.ranks import Ranks

Method: TypeAlias = Literal["pearson", "spearman", "kendall"]
Alternative: TypeAlias = Literal["two_sided", "greater", "less"]
TITLES = {"pearson": "Pearson's correlation", "spearman": "Spearman's rho", "kendall": "Kendall's tau"}


@dataclass(frozen=True, eq=False)
class Association:
    """Matrices with an entry for each pair of variables.

    Attributes:
        n: The rows behind each coefficient, or what they are worth.
        statistic: Student's t on `df` degrees of freedom, which are infinite for Kendall's z.
        exact: Whether the test uses the distribution over permutations, as R's does with few untied rows.
    """

    method: str
    r: np.ndarray
    n: np.ndarray
    statistic: np.ndarray
    df: np.ndarray
    exact: np.ndarray

    @classmethod
    def of_t(cls, method: str, r: np.ndarray, n: np.ndarray, exact: np.ndarray | bool = False) -> Association:
        return cls(method, r, n, null.t_statistic(r, n - 2), n - 2, exact & np.isfinite(r) & (n > 2))

    def p_values(self, alternative: str = "two_sided") -> np.ndarray:
        sign = {"two_sided": np.sign(self.r), "greater": 1.0, "less": -1.0}[alternative]
        tail = special.stdtr(self.df, -sign * self.statistic)
        exact_tail = null.kendall_tail if self.method == "kendall" else null.spearman_tail
        for rows in np.unique(self.n[self.exact]):
            own = self.exact & (self.n == rows)
            tail[own] = exact_tail((sign * self.r)[own], int(rows))
        return np.minimum(2 * tail, 1.0) if alternative == "two_sided" else tail


def associate(values: np.ndarray, method: str) -> Association:
    """From rows × variables with NaN for missing. A pair with under three rows has no coefficient."""
    n = coefficients.pair_counts(values)
    if method == "pearson":
        return Association.of_t(method, np.where(n > 2, coefficients.pearson(values), np.nan), n)
    ranks = Ranks.of(values)
    pairs, triples = ranks.tie_sums()
    untied = (pairs + pairs.T) == 0
    if method == "spearman":
        r = np.where(n > 2, coefficients.spearman(ranks), np.nan)
        return Association.of_t(method, r, n, untied & (n < null.SPEARMAN_SERIES_BELOW))
    tau, score = coefficients.kendall(ranks, n, pairs)
    tau[n < 3] = np.nan
    # Kendall's variance with ties, in a form that cannot cancel: each factor counts what is not tied.
    all_pairs = np.where(np.isnan(tau), np.nan, n * (n - 1.0))
    all_triples = all_pairs * (n - 2)
    variance = (all_triples - triples) * (all_triples - triples.T) / (9 * all_triples)
    variance += (all_pairs - pairs) * (all_pairs - pairs.T) / (2 * all_pairs)
    exact = untied & (n < null.KENDALL_EXACT_BELOW) & np.isfinite(tau)
    return Association(method, tau, n, score / np.sqrt(variance), np.full(n.shape, np.inf), exact)


def fisher_interval(r: np.ndarray, n: np.ndarray, method: str, level: float) -> tuple[np.ndarray, np.ndarray]:
    """By Fisher's z, with Bonett and Wright's (2000) variances for the rank correlations."""
    spread, lost = {"pearson": (1.0, 3), "spearman": (1 + r**2 / 2, 3), "kendall": (0.437, 4)}[method]
    reach = special.ndtri((1 + level) / 2) * np.sqrt(spread / np.where(n > lost, n - lost, np.nan))
    with np.errstate(divide="ignore"):
        return np.tanh(np.arctanh(r) - reach), np.tanh(np.arctanh(r) + reach)
