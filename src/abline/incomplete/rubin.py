"""Rubin's rules: the variance and the degrees of freedom of an average over imputations."""

from typing import Any

import numpy as np

LEAST_SHARE = 1e-4  # as mice, which keeps the degrees of freedom finite


def combine(values: np.ndarray, variances: np.ndarray, complete_df: Any) -> dict[str, np.ndarray]:
    """From imputations × quantities: `estimate variance df fmi`, with Barnard and Rubin's df."""
    m = len(values)
    between = (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    with np.errstate(invalid="ignore", divide="ignore"):
        share = np.where(total == 0, 0.0, between / total)
    df = barnard_rubin(share, m - 1, complete_df)
    fmi = share + (1 - share) * 2 / (df + 3)
    return {"estimate": values.mean(axis=0), "variance": total, "df": df, "fmi": fmi}


def barnard_rubin(share: Any, between_df: float, complete_df: Any) -> Any:
    """`share` is the part of the total variance that is due to the missing values."""
    share = np.clip(share, LEAST_SHARE, 1 - 1e-12)
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    return 1 / (share**2 / between_df + 1 / observed)


def joint_test(standard: np.ndarray, complete_df: float) -> tuple[float, float]:
    """Li, Raghunathan and Rubin's F and its denominator df, by Reiter's formula where that is defined.

    Args:
        standard: Imputations × contrasts, scaled so that their average covariance is the identity.
    """
    m, k = standard.shape
    increase = (1 + 1 / m) * float(standard.var(axis=0, ddof=1).mean())
    statistic, t = float(np.square(standard.mean(axis=0)).mean()) / (1 + increase), k * (m - 1)
    if k > 1 and t > 4:
        a = increase * t / (t - 2)
        adjusted = (complete_df + 1) / (complete_df + 3) * complete_df
        c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
        if c2 > 0:
            terms = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
            terms += 4 / (c1 * c2) + 16 * c1 / c2**3 + 8 / c2**2
            return statistic, 4 + 1 / (1 / c2 + a**2 * terms / (t - 4))
    return statistic, float(barnard_rubin(increase / (1 + increase), t * (1 + 1 / k) / 2, complete_df))
