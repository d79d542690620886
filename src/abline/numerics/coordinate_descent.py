"""The elastic net's minimum for a quadratic loss, by coordinate descent (Friedman and others, 2010).

Descent is slow among correlated columns, so between rounds of it the nonzero coefficients take a Newton step.
Importing this imports Numba.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from abline.numerics.compiled import kernel
from abline.numerics.cores import factorising

ROUNDS = 1000
DAMPING = 1e-12  # keeps the Newton step defined when the nonzero columns are dependent
ROUNDING = 1e-14


def descend(
    hessian: np.ndarray, gradient: np.ndarray, b: np.ndarray, l1: float, l2: float, tolerance: float
) -> bool:
    """Minimise ½ d'Hd − g'd + l1 |b + d|₁ + ½ l2 |b + d|² over d, and say whether that converged.

    `b` becomes b + d, and `gradient` becomes g − Hd. It ends when no coordinate's slope exceeds `tolerance`.
    """
    for _ in range(ROUNDS):
        sweeps = 8 + np.count_nonzero(b) // 4  # about the cost of one Newton step
        if _sweeps(hessian, gradient, b, l1, l2, tolerance, int(sweeps)):
            return True
        while _newton_step(hessian, gradient, b, l1, l2):
            pass
    return False


@kernel
def _sweeps(
    hessian: np.ndarray,
    gradient: np.ndarray,
    b: np.ndarray,
    l1: float,
    l2: float,
    tolerance: float,
    most: int,
) -> bool:
    for _ in range(most):
        largest = size = 0.0
        for j in range(len(b)):
            curvature, pull = hessian[j, j] + l2, gradient[j] + hessian[j, j] * b[j]
            excess, new = abs(pull) - l1, 0.0
            # A copy of a chosen column is on the threshold, and rounding must not bring it in.
            if curvature > 0 and excess > (0.0 if b[j] else tolerance):
                new = (excess if pull > 0 else -excess) / curvature
            change, b[j] = new - b[j], new
            if change:
                for k in range(len(b)):
                    gradient[k] -= change * hessian[j, k]
            largest, size = max(largest, abs(change) * curvature), size + abs(new) * curvature
        if largest <= tolerance + ROUNDING * size:
            return True
    return False


def _newton_step(hessian: np.ndarray, gradient: np.ndarray, b: np.ndarray, l1: float, l2: float) -> bool:
    """Go towards the minimum with the present signs. True if a coefficient reached zero on the way."""
    if not (active := np.flatnonzero(b)).size:
        return False
    old, rows = b[active], hessian[active]
    curvature = rows[:, active]
    curvature.flat[:: len(active) + 1] += l2 + DAMPING * curvature.diagonal()
    with factorising(len(active)):
        _, step, failed = dposv(curvature, gradient[active] - l1 * np.sign(old) - l2 * old)
    if failed:
        return False
    crossing = np.flatnonzero(old * (old + step) < 0) if l1 else active[:0]
    if crossing.size:
        first = crossing[np.argmin(-old[crossing] / step[crossing])]
        step *= -old[first] / step[first]
        step[first] = -old[first]
    b[active] += step
    gradient -= step @ rows
    return bool(crossing.size)
