"""RowResults: what is known of each row of a GLS fit only with the help of the other rows of its group."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.formula.design import Batch
from abline.models.correlated.coordinates import Coordinates
from abline.numerics.covariance.errors import Errors


@dataclass(frozen=True)
class RowResults:
    """For the usable rows, in the order of the data.

    Attributes:
        gain, carried: The normalised residual is `gain` × the row's residual + `carried`.
        precision: The diagonal of V⁻¹.
        solved: V⁻¹ times X, in the basis's coordinates, and then times the residuals; transposed.
    """

    positions: np.ndarray
    gain: np.ndarray
    carried: np.ndarray
    precision: np.ndarray
    solved: np.ndarray

    @classmethod
    def of(cls, coordinates: Coordinates, errors: Errors, order: np.ndarray, sigma: float) -> RowResults:
        batch, correlation = coordinates.batch, errors.correlation
        roots = np.ones(len(batch)) if batch.weights is None else np.sqrt(batch.weights)[order]
        scaled = errors.profile.whitener.T @ coordinates.columns.take(order, axis=1) / errors.scales
        scaled[-1] *= sigma * errors.profile.df**0.5
        whitened, (own, precision), factors = (
            correlation.whiten(scaled),
            correlation.diagonals(),
            roots / errors.scales,
        )
        parts = (
            own * factors,
            whitened[-1] - own * scaled[-1],
            precision * factors**2,
            correlation.unwind(whitened) * factors,
        )
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return cls(batch.positions, *(part.take(back, axis=-1) for part in parts))

    @property
    def room(self) -> np.ndarray:
        """One less the leverage."""
        return 1 - np.einsum("ci,ci->i", self.solved[:-1], self.solved[:-1]) / self.precision

    def places(self, batch: Batch) -> np.ndarray:
        return np.searchsorted(self.positions, batch.positions)
