"""The copula of a mixture of bivariate normal distributions."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from abline.dependence.copulas.base import Copula
from abline.dependence.copulas.elliptical import Gaussian, correlated_normals
from abline.dependence.copulas.margin import Margin, bisect
from abline.results.errors import AblineError
from abline.results.named import Named


@dataclass(frozen=True, repr=False, eq=False)
class GaussianMixture(Copula):
    """Dependence with several regimes, which need not be monotone.

    Args:
        weights: The share of each of k components; they sum to 1.
        means: k × 2.
        covs: k × 2 × 2, each positive definite.
    """

    family: ClassVar[str] = "gaussian_mixture"
    weights: Any
    means: Any
    covs: Any

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        for name, shape in (("weights", ()), ("means", (2,)), ("covs", (2, 2))):
            object.__setattr__(self, name, _array(getattr(self, name), name, (np.size(self.weights), *shape)))
        if (self.weights <= 0).any() or abs(self.weights.sum() - 1) > 1e-6:
            raise AblineError("weights must be positive and sum to 1.")
        object.__setattr__(self, "weights", self.weights / self.weights.sum())
        for place, ((a, b), (c, d)) in enumerate(self.covs, start=1):
            if min(a, d) <= 0 or b * c >= a * d or abs(b - c) > 1e-9 * np.sqrt(a * d):
                raise AblineError(f"Covariance {place} must be symmetric and positive definite.")

    @property
    def _deviations(self) -> np.ndarray:
        return np.sqrt(self.covs.diagonal(axis1=1, axis2=2))

    @property
    def _correlations(self) -> np.ndarray:
        return self.covs[:, 0, 1] / self._deviations.prod(axis=1)

    @property
    def params(self) -> Named:
        parts = ("weight", "mean_x", "mean_y", "sd_x", "sd_y", "rho")
        values = np.column_stack([self.weights, self.means, self._deviations, self._correlations])
        return Named([f"{part}_{k + 1}" for k in range(len(values)) for part in parts], values.ravel())

    def standardised(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Components × values."""
        return (values - self.means[:, axis, None]) / self._deviations[:, axis, None]

    def quantiles(self, margin: Margin, axis: int) -> np.ndarray:
        """They lie between the components' own quantiles. The upper half is found from the upper tail."""
        ends = self.means[:, axis, None] + self._deviations[:, axis, None] * margin.scores
        side = np.where(margin.p < 0.5, 1.0, -1.0)

        def tail(values: np.ndarray) -> np.ndarray:
            return side * (self.weights @ special.ndtr(side * self.standardised(values, axis)))

        return bisect(tail, side * np.minimum(margin.p, margin.q), ends.min(axis=0), ends.max(axis=0))

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        x, y = (self.standardised(self.quantiles(margin, axis), axis) for axis, margin in enumerate((u, v)))
        return self.weights @ [_normal_cdf(*parts) for parts in zip(x, y, self._correlations, strict=True)]

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        return self.log_density_at(self.quantiles(u, 0), self.quantiles(v, 1))

    def log_density_at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """At quantiles of the mixture's margins."""
        x, y, rho = self.standardised(first, 0), self.standardised(second, 1), self._correlations[:, None]
        weight, (log_x, log_y) = np.log(self.weights)[:, None], np.log(self._deviations).T[:, :, None]
        own_x, own_y = weight - log_x - x * x / 2, weight - log_y - y * y / 2
        joint = own_y - log_x - (np.square(x - rho * y) / (1 - rho**2) + np.log1p(-(rho**2))) / 2
        return np.logaddexp.reduce(joint) - np.logaddexp.reduce(own_x) - np.logaddexp.reduce(own_y)

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        own = random.choice(len(self.weights), n, p=self.weights)
        x, y = self.means[own].T + self._deviations[own].T * correlated_normals(
            n, self._correlations[own], random
        )
        u, v = (self.weights @ special.ndtr(self.standardised(values, k)) for k, values in enumerate((x, y)))
        return u, v

    @property
    def tau(self) -> float:
        """The difference of two draws is a mixture of normals too, whose quadrants say if they agree."""
        chance = 0.0
        for a, b in np.ndindex(len(self.weights), len(self.weights)):
            cov = self.covs[a] + self.covs[b]
            deviations = np.sqrt(cov.diagonal())
            x, y = ((self.means[a] - self.means[b]) / deviations)[:, None]
            chance += self.weights[a] * self.weights[b] * _normal_cdf(x, y, cov[0, 1] / deviations.prod())[0]
        return float(4 * chance - 1)


def _normal_cdf(x: np.ndarray, y: np.ndarray, rho: float) -> np.ndarray:
    return Gaussian(rho).cumulative(*(Margin.of_scores(np.clip(z, -37, 37)) for z in (x, y)))


def _array(given: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape != shape or not np.isfinite(values).all():
        raise AblineError(f"{name} must be finite numbers of shape {shape}, with one entry a component.")
    return values
