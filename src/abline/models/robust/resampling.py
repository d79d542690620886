"""The fast and robust bootstrap of an MM-estimate (Salibián-Barrera and Zamar, 2002).

A resample keeps each row's robustness weight and takes one step of weighted least squares, so outliers stay
outliers however often they are drawn. A linear correction then allows for the weights and the scale being
held fixed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import VISIBLE, Estimates
from abline.models.robust.rows import root_weights
from abline.numerics.losses import HALF_BREAKDOWN, Loss
from abline.numerics.solution import Basis
from abline.numerics.whitened import inverse_root, whitened


@dataclass(frozen=True, eq=False)
class FastBootstrap:
    """Steps are in scales, and in `basis`, which is orthonormal under the robustness weights.

    Attributes:
        initial: The S-estimate.
        correction: From a step with the weights fixed to the change in the estimate.
        of_scale: The change for each unit by which the S-estimate's shares exceed `share` a row.
    """

    estimates: Estimates
    initial: Estimates
    loss: Loss
    scale: float
    basis: Basis
    correction: np.ndarray
    of_scale: np.ndarray
    share: float

    def resample(self, sample: Sample) -> Estimates:
        """Only the values change. They are NaN for what the resample's rows do not determine."""
        gram, gradient, excess = sample.total(self._sums)
        root, positive = inverse_root(gram)
        step = self.correction @ root @ (gradient @ root * positive) + self.of_scale * excess
        values = self.estimates.values + self.scale * self.basis.root @ step
        if not positive.all():
            lost = np.linalg.norm(self.basis.root @ np.linalg.qr(root[:, ~positive]).Q, axis=1)
            values[lost > VISIBLE * np.linalg.norm(self.basis.root, axis=1)] = np.nan
        return replace(self.estimates, values=values)

    def _sums(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, float]:
        roots = root_weights(batch)
        u, initial = (
            (batch.target - own.times(batch.x)) * roots / self.scale for own in (self.estimates, self.initial)
        )
        block = whitened(batch.x, batch.target, roots, self.basis)
        excess = float(np.sum(HALF_BREAKDOWN.share(initial) - self.share))
        return block.gram(self.loss.weight(u)), block.sums(self.loss.psi(u)), excess
