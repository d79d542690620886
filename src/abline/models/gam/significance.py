"""Wood's (2013) test that a smooth term is zero, on a fractional number of degrees of freedom."""

import math

import numpy as np

from abline.numerics import tails

ANGLES, RADII = 256, 48


def smooth_test(
    values: np.ndarray, spread: np.ndarray, rank: float, df_residual: float
) -> tuple[float, float, float]:
    """The chi-squared statistic, its reference degrees of freedom, and the p-value.

    Args:
        values: The term's fitted values, in orthonormal coordinates.
        spread: A square root of their covariance.
        rank: The trace of 2F − F² over the term's coefficients.
        df_residual: Infinite if the dispersion is known.
    """
    if not np.isfinite(spread).all() or not spread.any():
        return math.nan, rank, math.nan
    vectors, sizes, _ = np.linalg.svd(spread, full_matrices=False)
    usable = int((sizes > 1e-7 * sizes[0]).sum())
    scores, rank = values @ vectors[:, :usable] / sizes[:usable], min(max(rank, 1.0), usable)
    whole, part = int(rank), rank % 1
    statistic = float(scores[:whole] @ scores[:whole])
    if not part:
        return statistic, rank, float(_tail(np.array(statistic), whole, df_residual))
    statistic += part * scores[whole] ** 2
    # The sign of the cross term is as arbitrary as an eigenvector's, so both count equally.
    cross = math.sqrt(2 * part * (1 - part)) * scores[whole - 1] * scores[whole]
    both = [_mixture_tail(statistic + sign * cross, whole, part, df_residual) for sign in (-1, 1)]
    return statistic, rank, sum(both) / 2


def _mixture_tail(statistic: float, whole: int, part: float, df_residual: float) -> float:
    """The upper tail of χ²(whole − 1) + a χ²(1) + b χ²(1), where a + b = 1 + part.

    That is χ²(whole + 1) times a factor that depends only on the direction of the normal vector, so the
    tail is a mean of ordinary tails, and keeps its digits however small it is.
    """
    from scipy.special import roots_jacobi

    larger = (1 + part + math.sqrt(1 - part**2)) / 2
    cosines = np.cos((np.arange(ANGLES) + 0.5) * math.pi / (2 * ANGLES)) ** 2
    in_plane = larger * cosines + (1 + part - larger) * (1 - cosines)
    nodes, weights = roots_jacobi(RADII, (whole - 3) / 2, 0) if whole > 1 else (np.ones(1), np.ones(1))
    factors = 1 + np.outer((nodes + 1) / 2, in_plane - 1)
    return float(weights @ _tail(statistic / factors, whole + 1, df_residual).mean(axis=1) / weights.sum())


def _tail(statistic: np.ndarray, df: int, df_residual: float) -> np.ndarray:
    if math.isinf(df_residual):
        return tails.chi_squared_tail(statistic, df)
    return tails.f_tail(statistic / df, df, df_residual)
