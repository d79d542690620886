"""Many resamples of a fit at once, as weights on its rows."""

from collections.abc import Callable

import numpy as np

from abline.inference.estimates import Estimates
from abline.numerics.matrix import Matrix

MOST_COLUMNS, MOST_CONDITION, MOST_STEPS = 60, 1e6, 15
MOST_PRODUCTS = 1 << 22  # of pairs of columns in all the rows

# For how often each row counts, (resamples, rows), the coefficients; NaN where a resample needs a full fit.
Solver = Callable[[np.ndarray], np.ndarray]
# The rows' scores and weights when their linear predictors have moved by so much.
Scoring = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | float]]


def newton_solver(estimates: Estimates, matrix: Matrix, scoring: Scoring, tolerance: float) -> Solver | None:
    """Newton's steps from the estimates, until one is below `tolerance`; with infinity, just one.

    In the fit's orthonormal coordinates a resample is well conditioned, unless it has lost a column.
    """
    basis, rank = estimates.basis, estimates.basis.rank
    if not 0 < rank <= MOST_COLUMNS or basis.precise:
        return None
    z = basis.whiten(matrix)
    products = (z[:, :, None] * z[:, None]).reshape(len(z), -1) if z.size * rank <= MOST_PRODUCTS else None
    at_estimates = scoring(np.zeros(len(z)))

    def information(weights: np.ndarray) -> np.ndarray:
        if products is None:
            return np.array([z.T * row @ z for row in weights])
        return (weights @ products).reshape(-1, rank, rank)

    def solve(times: np.ndarray) -> np.ndarray:
        found, active = np.full((len(times), rank), np.nan), np.arange(len(times))
        moves, times, (scores, weights) = np.zeros_like(found), times.astype(float), at_estimates
        with np.errstate(all="ignore"):
            for _ in range(MOST_STEPS):
                values, vectors = np.linalg.eigh(np.nan_to_num(information(times * weights), posinf=0.0))
                gradients = ((times * scores) @ z)[:, None] @ vectors
                steps = (gradients / values[:, None] @ vectors.mT)[:, 0]
                moves, sizes = moves + steps, np.linalg.norm(steps, axis=1)
                sound = np.isfinite(sizes) & (values[:, 0] * MOST_CONDITION > np.maximum(values[:, -1], 1.0))
                done, going = sound & (sizes < tolerance), sound & (sizes >= tolerance)
                found[active[done]] = moves[done]
                if not going.any():
                    break
                active, moves, times = active[going], moves[going], times[going]
                scores, weights = scoring(moves @ z.T)
        return estimates.values + found @ basis.root.T

    return solve
