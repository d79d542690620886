"""The Shapiro–Wilk statistic, by Royston's (1992) approximations, without the slow import of scipy.stats."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import ndtr, ndtri

MOST_VALUES = 5000  # the range in which the p-value was validated
LAST_WEIGHTS = (
    (0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)


def shapiro_wilk(values: np.ndarray) -> tuple[float, float]:
    """W and its p-value, for at least three values that are not all equal."""
    n, ordered = len(values), np.sort(values)
    ordered = (ordered - ordered[n // 2]) / (ordered[-1] - ordered[0])
    ordered -= ordered.mean()
    w = min(float((_weights(n) @ ordered) ** 2 / (ordered @ ordered)), 1.0)
    if n == 3:
        return w, max(float(6 / np.pi * (np.arcsin(np.sqrt(w)) - np.pi / 3)), 0.0)
    shortfall = np.log(max(1 - w, 1e-300))
    if n <= 11:
        shortfall = -np.log(max(-2.273 + 0.459 * n - shortfall, 1e-300))
        mean = polyval(n, (0.5440, -0.39978, 0.025054, -0.0006714))
        log_sd = polyval(n, (1.3822, -0.77857, 0.062767, -0.0020322))
    else:
        mean = polyval(np.log(n), (-1.5861, -0.31082, -0.083751, 0.0038915))
        log_sd = polyval(np.log(n), (-0.4803, -0.082676, 0.0030302))
    return w, float(ndtr((mean - shortfall) / np.exp(log_sd)))


def _weights(n: int) -> np.ndarray:
    scores = ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    weights = scores / np.linalg.norm(scores)
    if n > 3:
        ends = 2 if n > 5 else 1
        outer = np.array([weights[-1 - k] + polyval(n**-0.5, LAST_WEIGHTS[k]) for k in range(ends)])
        weights *= np.sqrt((1 - 2 * outer @ outer) / (1 - 2 * weights[:ends] @ weights[:ends]))
        weights[:ends], weights[-ends:] = -outer, outer[::-1]
    return weights
