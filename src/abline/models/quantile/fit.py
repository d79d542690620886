"""The fit of one quantile."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from abline.data.source import Source
from abline.formula.design import RESPONSE, Batch
from abline.formula.sample import Sample
from abline.inference.covariance import HC, Covariance
from abline.inference.retransform import Smearing, inverse_of
from abline.inference.working import LEVERAGE_POWERS, Working
from abline.models.abilities import RowStatistics, Scores
from abline.models.fit import ResponseFit
from abline.models.quantile.density import Density, Quotient
from abline.models.record import Record, Statistics
from abline.numerics.solution import Basis
from abline.results.errors import AblineError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantileFit(ResponseFit, Scores, RowStatistics):
    """The fit of the quantile `tau`. Its deviance is the sum that it minimises."""

    tau: float
    density: Density
    design_basis: Basis  # orthonormal under the given weights alone
    floor: float  # smaller residuals are zero
    null_loss: float

    def residual(self, batch: Batch) -> np.ndarray:
        residual = super().residual(batch)
        return np.where(np.abs(residual) <= self.floor, 0.0, residual)

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        return self.residual(batch) * _weights(batch)

    def working(self, batch: Batch) -> Working:
        residual, weights = self.residual(batch), _weights(batch)
        if isinstance(self.density, Quotient):
            heights = self.density.at(weights * batch.x.times(self.density.gap, self.estimates.basis.origin))
        else:
            heights = self.density.at(weights * residual)
        return Working(batch.x, heights * weights**2, weights * (self.tau - (residual <= 0)))

    def below(self, batch: Batch) -> np.ndarray:
        """1 for a row below the fit and 0 above. A row on it counts for `tau`, and so for neither side."""
        residual = self.residual(batch)
        return np.where(residual == 0, self.tau, residual < 0)

    def leverage(self, batch: Batch) -> np.ndarray:
        """As in least squares."""
        return Working(batch.x, batch.weights, batch.y).leverage(self.design_basis)

    def row_statistics(self, batch: Batch) -> dict[str, np.ndarray]:
        return {"leverage": self.leverage(batch)}

    def on_original_scale(self, new: Source | None) -> np.ndarray:
        return self.smearing().inverse(self.predict(new))

    def smearing(self) -> Smearing:
        """Quantiles pass through a monotone transformation, and need no correction."""
        design = self.sample.design
        inverse = inverse_of(design.variables[RESPONSE], design.scope)
        low, high = inverse(np.nanquantile(self.sample.per_row(self.observed), [0, 1]))
        if low > high and self.tau != 0.5:
            raise AblineError(
                f"{design.response} reverses the order, so its {self.tau:g} quantile is the {1 - self.tau:g} "
                f"quantile on the original scale. Model -({design.response}) instead."
            )
        return Smearing(inverse)

    def statistics(self) -> Statistics:
        loss = self.estimation.deviance
        pseudo_r2 = max(1 - loss / self.null_loss, 0.0) if self.null_loss else math.nan
        return super().statistics() | {"tau": self.tau, "pseudo_r2": pseudo_r2, "deviance": loss}

    def require_suitable(self, covariance: Covariance) -> None:
        if isinstance(covariance, HC) and covariance.kind in LEVERAGE_POWERS:
            self.refuse(f"{covariance.name} standard errors", "its own already allow for unequal variances")

    def resample(self, sample: Sample) -> Record:
        return self.model.changed(None, {"density": False}).fit(sample)

    def require_within(self, larger: Self) -> None:
        if self.tau != larger.tau:
            raise AblineError(
                f"The fits are of different quantiles, {self.tau:g} and {larger.tau:g}, so they are not "
                "nested. To compare quantiles, give a list of tau and use its anova()."
            )
        super().require_within(larger)


def _weights(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else batch.weights
