"""The elastic net's minimum for a quadratic loss, by coordinate descent (Friedman, Hastie and Tibshirani, 2010).

Descent is slow among correlated columns, so between rounds of it the nonzero coefficients take a Newton step.
Importing this imports Numba.
"""

import numpy as np

from abline.numerics.compiled import kernel

ROUNDS = 1000
DAMPING = 1e-12  # keeps the Newton step defined when the nonzero columns are dependent
ROUNDING = 1e-14


@kernel
def descend(
    hessian: np.ndarray, gradient: np.ndarray, b: np.ndarray, l1: float, l2: float, tolerance: float
) -> bool:
    """Minimise ½ d'Hd − g'd + l1 |b + d|₁ + ½ l2 |b + d|² over d, and say whether that converged.

    `b` becomes b + d, and `gradient` becomes g − Hd. It ends when no coordinate's slope exceeds `tolerance`.
    """
    for _ in range(ROUNDS):
        for _ in range(8 + np.count_nonzero(b) // 4):  # about the cost of one Newton step
            largest, size = 0.0, 0.0
            for j in range(len(b)):
                curvature = hessian[j, j] + l2
                pull = gradient[j] + hessian[j, j] * b[j]
                excess = abs(pull) - l1
                # A copy of a chosen column is on the threshold, and rounding must not bring it in.
                enters = curvature > 0 and excess > (0.0 if b[j] else tolerance)
                new = np.sign(pull) * excess / curvature if enters else 0.0
                largest, size = max(largest, abs(new - b[j]) * curvature), size + abs(new) * curvature
                _move(hessian, gradient, b, j, new)
            if largest <= tolerance + ROUNDING * size:
                return True
        while _newton_step(hessian, gradient, b, l1, l2):
            pass
    return False


@kernel
def _move(hessian: np.ndarray, gradient: np.ndarray, b: np.ndarray, j: int, new: float) -> None:
    change, b[j] = new - b[j], new
    if change:
        for k in range(len(b)):
            gradient[k] -= change * hessian[j, k]


@kernel
def _newton_step(hessian: np.ndarray, gradient: np.ndarray, b: np.ndarray, l1: float, l2: float) -> bool:
    """Go towards the minimum with the present signs. True if a coefficient reached zero on the way."""
    active = np.flatnonzero(b)
    size = len(active)
    lower, step = np.zeros((size, size)), np.zeros(size)
    for i, j in enumerate(active):  # Cholesky's factor by rows, with the forward substitution
        for k in range(i + 1):
            rest = hessian[j, active[k]]
            for m in range(k):
                rest -= lower[i, m] * lower[k, m]
            lower[i, k] = rest / lower[k, k] if k < i else np.sqrt(max(rest, 0) + l2 + DAMPING * hessian[j, j])
        step[i] = gradient[j] - l1 * np.sign(b[j]) - l2 * b[j]
        for k in range(i):
            step[i] -= lower[i, k] * step[k]
        step[i] /= lower[i, i]
    length, first = 1.0, -1
    for i in range(size - 1, -1, -1):
        step[i] /= lower[i, i]
        for k in range(i):
            step[k] -= lower[i, k] * step[i]
        if l1 > 0 and 0 < -b[active[i]] / step[i] < length:
            length, first = -b[active[i]] / step[i], i
    for i, j in enumerate(active):
        _move(hessian, gradient, b, j, 0.0 if i == first else b[j] + length * step[i])
    return first >= 0
