"""What a robust fit says about itself and its rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.inference.deletion import deletion_statistics, scaled_changes
from abline.inference.working import Working
from abline.models.fit import Fit
from abline.models.remarks import residual_summary
from abline.models.robust.rows import root_weights
from abline.numerics.losses import Loss
from abline.numerics.solution import Basis
from abline.results.document import Block, Text
from abline.results.wording import count, number

REJECTED = 4.685  # in scales; the bisquare gives a row beyond this no weight
NAMES = {"mm": "MM-estimate", "huber": "Huber M-estimate", "bisquare": "bisquare M-estimate"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RobustFit(Fit):
    """A robust fit. `scale` estimates the standard deviation of the errors that are not outliers."""

    verb: ClassVar[str] = "robust"
    kind: ClassVar[str] = "Robust linear model"

    method: str
    loss: Loss
    given: Mapping[str, Any]
    scale: float
    floor: float  # in an exact fit, smaller residuals are zero
    weighted_basis: Basis  # orthonormal under the robustness weights
    iterations: int
    rejected: int

    @property
    def title(self) -> str:
        return f"{self.kind} ({NAMES[self.method]}): {self.formula}"

    @cached_property
    def robustness_weights(self) -> np.ndarray:
        """How much each row counts, from 1 for a row on the fit to 0 for one that is ignored."""
        return self.sample.per_row(self.robustness_weight)

    @property
    def dispersion(self) -> float:
        return self.scale**2

    def options(self) -> dict[str, Any]:
        return ({} if self.method == "mm" else {"method": self.method}) | dict(self.given)

    def residual(self, batch: Batch) -> np.ndarray:
        residual = super().residual(batch)
        if self.scale:
            return residual
        return np.where(np.abs(residual) * root_weights(batch) <= self.floor, 0.0, residual)

    def standardised(self, batch: Batch) -> np.ndarray:
        """Residuals in scales; infinite for a row off an exact fit."""
        residual = self.normalised_residual(batch)
        return residual / self.scale if self.scale else np.where(residual, np.copysign(np.inf, residual), 0.0)

    def robustness_weight(self, batch: Batch) -> np.ndarray:
        return self.loss.weight(self.standardised(batch))

    def working(self, batch: Batch) -> Working:
        u, roots = self.standardised(batch), root_weights(batch)
        return Working(batch.x, self.loss.curvature(u) * roots**2, self.scale * self.loss.psi(u) * roots)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        """Those of least squares with the final weights, but with residuals that the weights do not hide."""
        found = deletion_statistics(self._reweighted(batch), self.weighted_basis, self.dispersion, np.inf)
        weight, room = self.robustness_weight(batch), 1 - found["leverage"]
        standard = self.standardised(batch) / np.sqrt(np.where(room > 0, room, np.nan))
        found |= {name: np.where(weight > 0, found[name], 0.0) for name in ("cooks_d", "dffits")}
        return found | {"std_residual": standard, "student_residual": standard, "weight": weight}

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return scaled_changes(self._reweighted(batch), self.weighted_basis, self.dispersion, np.inf)

    def statistics(self) -> dict[str, Any]:
        own = {"sigma": self.scale, "outliers": self.rejected, "iterations": self.iterations}
        return super().statistics() | own

    def blocks_before(self) -> list[Block]:
        title = "Weighted residuals" if WEIGHTS in self.sample.design.variables else "Residuals"
        return residual_summary(self.sample, self.normalised_residual, title)

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        lines = [
            f"Robust residual standard error: {number(self.scale)} on "
            f"{count(found['df_residual'], 'degree')} of freedom"
        ]
        return [Text("\n".join(lines))]

    def _reweighted(self, batch: Batch) -> Working:
        weights = self.robustness_weight(batch) * root_weights(batch) ** 2
        return Working(batch.x, weights, weights * self.residual(batch))
