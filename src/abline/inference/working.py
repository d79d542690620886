"""Working: the weighted least-squares problem that a fit solves, exactly or to first order."""

from dataclasses import dataclass

import numpy as np

from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis

UNIT_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class Working:
    """Row i adds `scores[i]` × x to the estimating equations and `weights[i]` × x x' to their derivative.

    The fit's basis must be orthonormal under these weights. In least squares, the score is weight × residual.
    """

    matrix: Matrix
    weights: np.ndarray | None
    scores: np.ndarray

    def leverage(self, basis: Basis) -> np.ndarray:
        leverage = basis.squared_lengths(self.matrix) * (1.0 if self.weights is None else self.weights)
        return np.where(leverage > UNIT_LEVERAGE, 1.0, leverage)

    def pearson(self) -> np.ndarray:
        """Residuals on the scale on which all have one variance."""
        if self.weights is None:
            return self.scores
        return self.scores / np.sqrt(np.where(self.weights > 0, self.weights, np.nan))

    def whitened_scores(self, basis: Basis) -> np.ndarray:
        return basis.whiten(self.matrix) * self.scores[:, None]
