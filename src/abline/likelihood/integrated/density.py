"""Density: the rows' distribution given their linear predictors, with up to three derivatives."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from abline.likelihood.families import Binomial, Distribution, Gamma, NegativeBinomial
from abline.likelihood.loss import Outcome

STIRLING_FROM = 30.0
DIFFERENCE = 1e-5


@dataclass(frozen=True)
class Density:
    """A row's loss is half its weighted deviance over the dispersion. The rows are the last axis of η.

    Attributes:
        dispersion: The gamma's squared coefficient of variation at weight 1; else 1.
    """

    family: Distribution
    outcome: Outcome
    dispersion: float = 1.0

    @property
    def has_spread(self) -> bool:
        return isinstance(self.family, Gamma | NegativeBinomial)

    def with_spread(self, spread: float) -> Density:
        """With this multiple of μ² in the variance: the gamma's dispersion, or 1/θ."""
        if isinstance(self.family, NegativeBinomial):
            return replace(self, family=replace(self.family, theta=1 / spread if spread else math.inf))
        return replace(self, dispersion=spread)

    @cached_property
    def precision(self) -> np.ndarray | float:
        return self.outcome.prior / self.dispersion

    @cached_property
    def saturated(self) -> np.ndarray:
        """Each row's log-likelihood where its mean is its response, smooth in the spread however small."""
        family, (y, _, trials), prior = self.family, self.outcome, self.outcome.prior
        if isinstance(family, Gamma):
            shape = np.atleast_1d(self.precision)
            return np.log(shape / (2 * math.pi)) / 2 - _stirling(shape) - np.log(y)
        if isinstance(family, NegativeBinomial) and math.isfinite(theta := family.theta):
            poisson = special.xlogy(y, y) - y - special.gammaln(y + 1)
            excess = _stirling(y + theta) - _stirling(np.array([theta])) - np.log1p(y / theta) / 2
            return prior * (poisson + excess)
        return family.saturated(y, prior, 1.0, trials)

    def loss(self, eta: np.ndarray) -> np.ndarray:
        return self.family.deviance(self.outcome.y, eta) * (self.precision / 2)

    def score(self, eta: np.ndarray) -> np.ndarray:
        """−∂loss/∂η."""
        return self._weighed(self.family.scoring(self.outcome.y, eta)[0])

    def information(self, eta: np.ndarray) -> np.ndarray:
        """The expected curvature."""
        return self._weighed(self.family.scoring(self.outcome.y, eta)[1])

    def newton(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score and the curvature."""
        score, weight = self.family.scoring(self.outcome.y, eta)
        curvature = weight if self.family.canonical else self.family.curvature(self.outcome.y, eta)
        return self._weighed(score), self._weighed(curvature)

    def curvature_slope(self, eta: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """∂³loss/∂η³."""
        family, y = self.family, self.outcome.y
        if family.canonical:
            return curvature * family.link.bend(eta)
        bounded = family.link.name in ("identity", "sqrt") or (
            isinstance(family, Binomial) and family.link.name == "log"
        )
        step = DIFFERENCE * (np.abs(eta) if bounded else 1.0)
        return self._weighed((family.curvature(y, eta + step) - family.curvature(y, eta - step)) / (2 * step))

    def _weighed(self, values: np.ndarray) -> np.ndarray:
        return values if self.outcome.weights is None and self.dispersion == 1 else values * self.precision


def _stirling(z: np.ndarray) -> np.ndarray:
    """What Stirling's formula leaves of log Γ(z)."""
    small, r = np.minimum(z, STIRLING_FROM), 1 / np.maximum(z, STIRLING_FROM)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - math.log(2 * math.pi) / 2
    return np.where(
        z < STIRLING_FROM, direct, r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680)))
    )
