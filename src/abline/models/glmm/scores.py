"""The scores of a generalised mixed model's likelihood, for clusters of whole groups."""

from dataclasses import dataclass

import numpy as np

from abline.inference.working import Terms, Working
from abline.numerics.solution import Basis


@dataclass(frozen=True, kw_only=True)
class IntegratedScores(Working):
    """The working linear model gives the leverages, but its scores are not those of the likelihood.

    Attributes:
        exact: Each row's part of its cluster's score, with the variances profiled out: (rows, rank).
        turn: What makes the working model's information the identity, as the likelihood's is.
    """

    exact: np.ndarray
    turn: np.ndarray

    def terms(self, basis: Basis) -> Terms:
        """As two predictors: one has the derivative and no score, and the other the score alone."""
        linear, rows = super().terms(basis), len(self.exact)
        left = np.stack([linear.left[:, 0] @ self.turn, self.exact], axis=1)
        right = np.stack([linear.right[:, 0] @ self.turn, np.zeros_like(self.exact)], axis=1)
        return Terms(np.tile([0.0, 1.0], (rows, 1)), left, right)
