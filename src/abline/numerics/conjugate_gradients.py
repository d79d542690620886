"""Conjugate gradients for several right sides at once, given up as soon as they prove slow."""

from collections.abc import Callable

import numpy as np

LEAST_RATE = 0.4  # the factor by which residuals must fall in an iteration, on average
GRACE = 2  # iterations


def quickly_solved(
    times: Callable[[np.ndarray], np.ndarray], right: np.ndarray, diagonal: np.ndarray, errors: np.ndarray
) -> np.ndarray | None:
    """Solve A x = `right`, (m, columns), where A is semi-definite and `diagonal` preconditions it.

    `errors` are the residuals' lengths, in the preconditioner's metric, at which each column is solved.
    """
    found, residual = np.zeros_like(right), right.copy()
    direction = residual / diagonal[:, None]
    squares = np.einsum("ij,ij->j", residual, direction)
    ceiling = squares / LEAST_RATE ** (2 * GRACE)
    while (active := squares > errors**2).any():
        if (squares > ceiling)[active].any():
            return None
        moved = times(direction)
        curvature = np.einsum("ij,ij->j", direction, moved)
        if not (curvature[active] > 0).all():
            return None
        length = np.divide(squares, curvature, out=np.zeros_like(squares), where=active)
        found += length * direction
        residual -= length * moved
        scaled, before = residual / diagonal[:, None], squares
        squares = np.einsum("ij,ij->j", residual, scaled)
        direction = scaled + direction * np.divide(squares, before, out=np.zeros_like(squares), where=active)
        ceiling *= LEAST_RATE**2
    return found
