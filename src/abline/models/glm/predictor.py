"""The predictions of a generalised model, and their intervals on the scale of the response."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from abline.formula.design import Batch
from abline.inference.estimates import Estimates
from abline.likelihood.families import Binomial, Distribution, Gaussian
from abline.likelihood.links import Power
from abline.likelihood.quantiles import NODES, predictive_quantile
from abline.likelihood.separation import Separation
from abline.models.predictor import Predictor
from abline.numerics import tails
from abline.results.wording import count

BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmPredictor(Predictor):
    family: Distribution
    separation: Separation | None

    @property
    def weights_are_precisions(self) -> bool:
        return self.family.free_dispersion

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        eta = super().linear(batch, beta)
        return self.separation.predictor(self.matrix(batch), eta) if self.separation else eta

    def bounds(self, eta: np.ndarray, half_width: np.ndarray) -> np.ndarray:
        has_pole = isinstance(self.link, Power) and not isinstance(self.family, Gaussian)
        half_width = np.where(np.isfinite(eta) & ~(has_pole & (eta <= 0)), half_width, np.nan)
        with np.errstate(invalid="ignore"):
            ends = [self._mean_near(eta, side * half_width) for side in (-1, 1)]
        return np.column_stack([self.link.inverse(eta), np.minimum(*ends), np.maximum(*ends)])

    def interval(
        self, batch: Batch, estimates: Estimates, level: float, weight: np.ndarray | float | None = None
    ) -> np.ndarray:
        """For a new row: quantiles of the family's distribution, averaged over the uncertainty of η."""
        family = self.family
        if weight is None or family.quadratic:
            return super().interval(batch, estimates, level, weight)
        eta, (variance, df) = self.linear(batch), self.variance(batch, estimates)
        # An estimated dispersion widens the interval as Student's t does.
        critical, spread = tails.critical(level, df), np.sqrt(variance)
        share = np.full(len(batch), ndtr(-critical) if family.free_dispersion else (1 - level) / 2)
        with np.errstate(all="ignore"):
            size = np.full(len(batch), np.divide(weight if family.free_dispersion else 1.0, self.dispersion))
            mean = self.link.inverse(eta)
            if isinstance(family, Gaussian):
                half_width = critical * np.sqrt(1 / size + np.square(spread * self.link.slope(eta)))
                return np.column_stack([mean, mean - half_width, mean + half_width])
            found = np.column_stack([mean, np.full((len(batch), 2), np.nan)])
            usable = np.flatnonzero(np.isfinite(mean + spread + size) & (mean > 0))
            for first in range(0, len(usable), BLOCK_ROWS):
                rows = usable[first : first + BLOCK_ROWS]
                means = np.clip(self._mean_near(eta[rows, None], spread[rows, None] * NODES), 1e-300, 1e300)
                for side, tail in enumerate((share[rows], 1 - share[rows]), start=1):
                    found[rows, side] = predictive_quantile(family, means, size[rows, None], tail)
        return found

    def warnings(self, predictions: np.ndarray) -> list[str]:
        low, high = self._range
        if not (stray := int(((predictions < low) | (predictions > high)).sum())):
            return []
        return [
            f"{count(stray, 'prediction is', 'predictions are')} outside the range of the {self.family.name} "
            f"family, which the {self.link.name} link does not enforce."
        ]

    @property
    def _range(self) -> tuple[float, float]:
        return -np.inf if isinstance(self.family, Gaussian) else 0.0, 1.0 if isinstance(
            self.family, Binomial
        ) else np.inf

    def _mean_near(self, centre: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The mean at `centre` + `shift`, which stops at a pole of the link and at the edges of the range."""
        eta = centre + shift
        if isinstance(self.link, Power):
            eta = np.where(eta * centre <= 0, np.copysign(0.0, centre), eta)
        return np.clip(self.link.inverse(eta), *self._range)
