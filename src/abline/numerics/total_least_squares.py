"""Total least squares, from the ordinary solution.

With M = X'WX, and J marking the columns that have errors, β = (M − λJ)⁻¹ X'Wy. λ is the least sum of squared
perpendicular distances. Its inverse is a largest eigenvalue of inverse cross-products, which the ordinary
solution has to full accuracy, so that no second pass is needed and no digits are lost.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from abline.numerics.double_double import Extended, rounded
from abline.numerics.solution import Basis, Solution

VERTICAL = 1e-12


@dataclass(frozen=True, eq=False)
class Plane:
    """
    Attributes:
        basis: Orthonormal under M − λJ, the derivative of the estimating equations.
        squared_distances: λ.
        rss: The sum of squared vertical residuals, λ (1 + β'Jβ).
        spread: In that basis, a root of the cross-products of the rows' feet on the plane.
        tilt: Times the degrees of freedom, Anderson's (1963) χ² on 1 DF that the plane is vertical.
    """

    coefficients: np.ndarray
    centred: Extended
    basis: Basis
    squared_distances: float
    rss: float
    spread: np.ndarray
    tilt: float


def total_least_squares(solution: Solution, noisy: np.ndarray) -> Plane | None:
    """`noisy` marks the columns with errors as large as the response's. None if the plane is vertical."""
    basis, ordinary, rank = solution.basis, solution.coefficients[:, 0], solution.basis.rank
    if solution.exact[0]:
        return Plane(ordinary, solution.centred[:, 0], basis, 0.0, 0.0, np.eye(rank), math.inf)
    root, size = basis.root[noisy], math.sqrt(solution.rss)
    inverse_root = np.block([[root, -ordinary[noisy, None] / size], [np.zeros(rank), 1 / size]])
    _, singular, directions = np.linalg.svd(inverse_root, full_matrices=False)
    least, normal = singular[0] ** -2, directions[0]
    weakest, widths, _ = np.linalg.svd(root, full_matrices=False)
    crowding = least * widths[0] ** 2  # λ over the predictors' least eigenvalue
    if crowding > 1 - VERTICAL:
        return None
    step = -size * normal[:-1] / normal[-1]
    coefficients = ordinary + basis.root @ step
    values, vectors = np.linalg.eigh(np.eye(rank) - least * root.T @ root)
    turn = vectors / np.sqrt(values)
    slopes, turned = coefficients[noisy], root @ turn
    stretch = 1 + slopes @ slopes
    feet = np.diag(1 / values) - least / stretch * np.outer(slopes @ turned, slopes @ turned)
    return Plane(
        coefficients,
        solution.centred[:, 0] + rounded(basis.whitener) @ step,
        replace(basis, root=basis.root @ turn, whitener=basis.whitener @ turn),
        least,
        least * stretch,
        np.linalg.cholesky(feet),
        crowding + least * (weakest[:, 0] @ ordinary[noisy] / size) ** 2 + 1 / crowding - 2,
    )
