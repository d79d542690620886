"""What a robust fit says about itself and its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.deletion import deletion_statistics, scaled_changes
from abline.inference.retransform import Smearing
from abline.inference.working import Working
from abline.models import prediction
from abline.models.abilities import Deletion, Scores
from abline.models.fit import ResponseFit
from abline.models.record import Record, Statistics
from abline.models.robust.resampling import FastBootstrap
from abline.models.robust.rows import root_weights
from abline.numerics.losses import Loss
from abline.numerics.solution import Basis
from abline.results.errors import AblineError

REJECTED = 4.685  # in scales; the bisquare gives a row beyond this no weight


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RobustFit(ResponseFit, Scores, Deletion):
    """A robust fit. `scale` estimates the standard deviation of the errors that are not outliers."""

    method: str
    loss: Loss
    scale: float
    floor: float  # in an exact fit, smaller residuals are zero
    weighted_basis: Basis  # orthonormal under the robustness weights
    rejected: int
    r2: float | None
    small_sample_scale: float | None  # that of the standard errors, if it is not `scale`
    fast_bootstrap: FastBootstrap | None

    @cached_property
    def robustness_weights(self) -> np.ndarray:
        """How much each row counts, from 1 for a row on the fit to 0 for one that is ignored."""
        return self.sample.per_row(self.robustness_weight)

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

    def outliers(self) -> tuple[list[int], np.ndarray]:
        """The positions of the rows that are far from the fit, farthest first, and how many scales off."""

        def beyond(batch: Batch) -> np.ndarray:
            sizes = np.abs(self.standardised(batch))
            return np.array([batch.positions, sizes])[:, sizes > REJECTED]

        positions, sizes = np.hstack(list(self.sample.map(beyond, repeated=False)))
        order = np.argsort(-sizes, kind="stable")
        return positions[order].astype(int).tolist(), sizes[order]

    def seen_without(self, rows: list[int]) -> Self:
        """The same estimates, on the other rows only."""
        design = replace(self.sample.design, omit=tuple(sorted({*self.sample.design.omit, *rows})))
        return replace(self, sample=self.sample.under(design) if rows else self.sample)

    def on_original_scale(self, new: Source | None) -> np.ndarray:
        return prediction.undone(
            self._typical(), self.residual, prediction.predict(self, new)[None], np.ones(1)
        )

    def smearing(self) -> Smearing:
        return Smearing.of(self._typical(), self.residual)

    def _typical(self) -> Sample:
        """Smearing is over the rows that are not outliers."""
        return self.seen_without(self.outliers()[0]).sample if self.rejected else self.sample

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

    def statistics(self) -> Statistics:
        found = super().statistics() | {"sigma": self.scale}
        if self.r2 is not None:
            spent = (found["nobs"] - self.sample.design.layout.intercept) / found["df_residual"]
            found |= {"r2": self.r2, "adj_r2": 1 - (1 - self.r2) * spent}
        return found | {"outliers": self.rejected, "iterations": self.estimation.iterations}

    def resample(self, sample: Sample) -> Record:
        if self.fast_bootstrap is None:
            return super().resample(sample)
        return replace(
            self, estimation=replace(self.estimation, estimates=self.fast_bootstrap.resample(sample))
        )

    def require_within(self, larger: Self) -> None:
        if (self.method, self.loss) != (larger.method, larger.loss):
            raise AblineError("The fits use different robust methods, so they are not nested. Use one.")
        super().require_within(larger)

    def _reweighted(self, batch: Batch) -> Working:
        weights = self.robustness_weight(batch) * root_weights(batch) ** 2
        return Working(batch.x, weights, weights * self.residual(batch))
