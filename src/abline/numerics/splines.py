"""B-spline and natural-spline bases, in the parametrisation of R's splines package."""

from typing import Any

import numpy as np


def b_spline(
    x: np.ndarray, knots: np.ndarray, boundary: np.ndarray, degree: int, intercept: bool
) -> np.ndarray:
    """Rows × functions. Beyond the boundary the outer polynomials continue."""
    return _basis(knots, boundary, degree)(x)[:, int(not intercept) :]


def natural_spline(x: np.ndarray, knots: np.ndarray, boundary: np.ndarray, intercept: bool) -> np.ndarray:
    """Rows × functions: the cubic splines that are straight at and beyond the boundary."""
    basis, first = _basis(knots, boundary, 3), int(not intercept)
    rotation, _ = np.linalg.qr(basis(boundary, nu=2)[:, first:].T, mode="complete")
    inside = np.clip(x, *boundary)
    values = basis(inside)
    if (beyond := np.abs(x - inside) > 0).any():
        values[beyond] += (x - inside)[beyond, None] * basis(inside[beyond], nu=1)
    return values[:, first:] @ rotation[:, 2:]


def _basis(knots: np.ndarray, boundary: np.ndarray, degree: int) -> Any:
    from scipy.interpolate import BSpline

    every = np.sort(np.concatenate([np.repeat(boundary, degree + 1), knots]))
    return BSpline(every, np.eye(len(every) - degree - 1), degree)
