"""Distributions of the response, each with its link: `distribution("poisson", "log")`.

Methods work row by row, for a prior weight of 1 unless they take weights. They take the linear predictor η
rather than the mean, which keeps the digits of a probability near 1. Where η gives a mean outside the
distribution's range the deviance is not finite; call them under `np.errstate(all="ignore")` if that can be.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from scipy import special

from abline.likelihood.links import LINKS, Link
from abline.likelihood.loss import Loss
from abline.results.errors import require_choice

FamilyName: TypeAlias = Literal[
    "binomial",
    "poisson",
    "gamma",
    "gaussian",
    "inverse_gaussian",
    "quasibinomial",
    "quasipoisson",
    "negative_binomial",
]
LinkName: TypeAlias = Literal[
    "logit", "probit", "cloglog", "cauchit", "log", "identity", "sqrt", "inverse", "inverse_square"
]


@dataclass(frozen=True)
class Distribution(Loss):
    """An exponential family and its link.

    Attributes:
        links: The links that it takes, the default first.
        canonical_link: The link under which the observed information is the expected.
        free_dispersion: Whether the dispersion is estimated, so that tests are t and F.
        has_likelihood: False for the quasi families.
        discrete: Whether the likelihood needs whole numbers.
        support: What the response must be, in words.
    """

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    canonical_link: ClassVar[str] = ""
    free_dispersion: ClassVar[bool] = True
    has_likelihood: ClassVar[bool] = True
    discrete: ClassVar[bool] = False
    support: ClassVar[str] = "positive"

    link: Link

    @property
    def canonical(self) -> bool:
        return self.link.name == self.canonical_link

    @property
    def scoring_is_newton(self) -> bool:
        return self.canonical

    def allows(self, y: np.ndarray) -> np.ndarray:
        """Which responses are in range."""
        return y > 0

    def start(self, y: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """Means near the responses and strictly inside the range, from which to iterate."""
        return y

    def variance(self, mean: np.ndarray) -> np.ndarray:
        """V(μ): the variance at weight 1 and dispersion 1."""
        raise NotImplementedError

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        """dV/dμ."""
        raise NotImplementedError

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The unit deviance."""
        deviance = self._deviance(y, self.link.inverse(eta))
        return np.where(eta > 0, deviance, np.nan) if self.link.positive else deviance

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score −½ d(deviance)/dη, and Fisher's weight. Their ratio is the working residual."""
        mean = self.link.inverse(eta)
        slope = mean if self.link.name == "log" else self.link.slope(eta)
        ratio = slope / self.variance(mean)
        return (y - mean) * ratio, slope * ratio

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Newton's weight ½ d²(deviance)/dη², which may be negative."""
        score, weight = self.scoring(y, eta)
        mean = self.link.inverse(eta)
        drift = self.link.slope(eta) * self.variance_slope(mean) / self.variance(mean)
        return weight - score * (self.link.bend(eta) - drift)

    def saturated(
        self, y: np.ndarray, weights: np.ndarray | float, dispersion: float, trials: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's weighted log-likelihood, as R counts it, where the mean is the response."""
        raise NotImplementedError

    def _deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Gaussian(Distribution):
    name, links, canonical_link, support = "gaussian", ("identity", "log", "inverse"), "identity", "a number"

    def allows(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), dtype=bool)

    @property
    def quadratic(self) -> bool:
        return self.canonical

    def start(self, y: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        if self.canonical:
            return y
        usable = y > 0 if self.link.name == "log" else y != 0
        return np.where(usable, y, np.abs(y).mean() / 10 or 1.0)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return np.ones_like(mean)

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return np.zeros_like(mean)

    def saturated(
        self, y: np.ndarray, weights: np.ndarray | float, dispersion: float, trials: np.ndarray | None = None
    ) -> np.ndarray:
        return np.zeros_like(y) - np.log(2 * math.pi * dispersion / weights) / 2

    def _deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.square(y - mean)


class Gamma(Distribution):
    name, links, canonical_link = "gamma", ("inverse", "log", "identity", "sqrt"), "inverse"

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * mean

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return 2 * mean

    def saturated(
        self, y: np.ndarray, weights: np.ndarray | float, dispersion: float, trials: np.ndarray | None = None
    ) -> np.ndarray:
        shape = 1 / dispersion
        return weights * (shape * (math.log(shape) - 1) - math.lgamma(shape) - np.log(y))

    def _deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * ((y - mean) / mean - _log_ratio(y, mean))


class InverseGaussian(Distribution):
    name, canonical_link = "inverse_gaussian", "inverse_square"
    links = ("inverse_square", "inverse", "log", "identity")

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean**3

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return 3 * mean * mean

    def saturated(
        self, y: np.ndarray, weights: np.ndarray | float, dispersion: float, trials: np.ndarray | None = None
    ) -> np.ndarray:
        return -weights * (math.log(2 * math.pi * dispersion) + 3 * np.log(y)) / 2

    def _deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.where(mean > 0, np.square(y / mean - 1) / y, np.nan)


class Poisson(Distribution):
    name, links, canonical_link = "poisson", ("log", "identity", "sqrt"), "log"
    free_dispersion, discrete, support = False, True, "zero or more"

    def allows(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    @property
    def edges(self) -> tuple[float, float]:
        return -np.inf if self.link.name == "log" else 0.0, np.inf

    @property
    def can_separate(self) -> bool:
        return self.link.name == "log"

    def pulls(self, y: np.ndarray) -> np.ndarray:
        return -1.0 * (y == 0)

    def start(self, y: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        return y + 0.1

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return np.ones_like(mean)

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.link.name != "log":
            return super().scoring(y, eta)
        mean = self.link.inverse(eta)
        damping = self._damping(mean)
        return (y - mean) * damping, mean * damping

    def saturated(
        self, y: np.ndarray, weights: np.ndarray | float, dispersion: float, trials: np.ndarray | None = None
    ) -> np.ndarray:
        if not self.has_likelihood:
            return np.full(len(y), np.nan)
        return weights * (special.xlogy(y, y) - y - special.gammaln(y + 1))

    def _damping(self, mean: np.ndarray) -> Any:
        """μ / V(μ), which stays finite where the mean underflows."""
        return 1.0

    def _deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.where(mean >= 0, 2 * (_times(y, _log_ratio(y, mean)) - (y - mean)), np.nan)


class QuasiPoisson(Poisson):
    name, free_dispersion, has_likelihood, discrete = "quasipoisson", True, False, False


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """The variance is μ + μ²/θ. An infinite θ gives the Poisson."""

    name, canonical_link = "negative_binomial", ""

    theta: float = math.inf

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 + mean / self.theta)

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return 1 + 2 * mean / self.theta

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if self.link.name != "log":
            return super().curvature(y, eta)
        mean = self.link.inverse(eta)
        return (1 + y / self.theta) * mean * self._damping(mean) ** 2

    def saturated(
        self, y: np.ndarray, weights: np.ndarray | float, dispersion: float, trials: np.ndarray | None = None
    ) -> np.ndarray:
        theta = self.theta
        if math.isinf(theta):
            return super().saturated(y, weights, dispersion)
        ways = -special.betaln(theta, y + 1) - np.log(theta + y)
        return weights * (ways - theta * np.log1p(y / theta) + special.xlogy(y, y / (y + theta)))

    def _damping(self, mean: np.ndarray) -> Any:
        return 1 / (1 + mean / self.theta)

    def _deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if math.isinf(self.theta):
            return super()._deviance(y, mean)
        spread = (y + self.theta) * np.log1p((y - mean) / (mean + self.theta))
        return np.where(mean >= 0, 2 * (_times(y, _log_ratio(y, mean)) - spread), np.nan)


class Binomial(Distribution):
    """The response is a proportion, and the weight includes the number of trials."""

    name, canonical_link = "binomial", "logit"
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    free_dispersion, discrete, support = False, True, "between 0 and 1"

    def allows(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    @property
    def edges(self) -> tuple[float, float]:
        link = self.link.name
        return 0.0 if link == "identity" else -np.inf, 1.0 if link in ("identity", "log") else np.inf

    @property
    def can_separate(self) -> bool:
        return self.link.name != "identity"

    def pulls(self, y: np.ndarray) -> np.ndarray:
        return np.where(y == 0, -1.0, (y == 1) & np.isinf(self.edges[1]))

    def start(self, y: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        return (weights * y + 0.5) / (weights + 1)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return 1 - 2 * mean

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if self.canonical:
            return _logit_deviance(y, eta, np.exp(-np.abs(eta)))
        success, failure = self.link.log_tails(eta)
        loss = np.where(np.isnan(success + failure), np.nan, -_times(y, success) - _times(1 - y, failure))
        return 2 * (loss - _entropy(y))

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.canonical:
            return _logit_scoring(y, eta, np.exp(-np.abs(eta)))
        up, down = self._hazards(eta)
        return y * up - (1 - y) * down, up * down

    def expansion(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not self.canonical:
            return super().expansion(y, eta)
        odds = np.exp(-np.abs(eta))
        return _logit_deviance(y, eta, odds), *_logit_scoring(y, eta, odds)

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        (up, down), bend = self._hazards(eta), self.link.bend(eta)
        return y * up * (up - bend) + (1 - y) * down * (down + bend)

    def saturated(
        self, y: np.ndarray, weights: np.ndarray | float, dispersion: float, trials: np.ndarray | None = None
    ) -> np.ndarray:
        """Without `trials`, the weights are the numbers of trials."""
        if not self.has_likelihood:
            return np.full(len(y), np.nan)
        if not np.any(entropy := _entropy(y)):
            return np.zeros(len(y))
        size = weights if trials is None else trials
        ways = -special.betaln(size * y + 1, size * (1 - y) + 1) - np.log1p(size)
        return weights * (ways / size - entropy)

    def _hazards(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """dμ/dη over μ and over 1 − μ."""
        slope, (success, failure) = self.link.log_slope(eta), self.link.log_tails(eta)
        return np.exp(slope - success), np.exp(slope - failure)


class QuasiBinomial(Binomial):
    name, free_dispersion, has_likelihood, discrete = "quasibinomial", True, False, False


FAMILIES: dict[str, type[Distribution]] = {
    kind.name: kind
    for kind in (
        Binomial,
        Poisson,
        Gamma,
        Gaussian,
        InverseGaussian,
        QuasiBinomial,
        QuasiPoisson,
        NegativeBinomial,
    )
}


def distribution(family: str, link: str | None = None) -> Distribution:
    """A family by name, with its default link unless another is named."""
    family = "gamma" if family == "Gamma" else family  # as R spells it
    require_choice("family", family, list(FAMILIES))
    kind = FAMILIES[family]
    if link is not None:
        require_choice(f"For the {family} family, link", link, kind.links)
    return kind(LINKS[link or kind.links[0]])


def _log_ratio(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """log(y / mean), accurate where the two are close."""
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = (y - mean) / mean
        return np.where(excess > -0.5, np.log1p(excess), np.log(y / mean))


def _times(factor: np.ndarray, logarithm: np.ndarray) -> np.ndarray:
    """The product, in which zero beats infinity."""
    return factor * np.where(factor == 0, 0.0, logarithm)


def _entropy(y: np.ndarray) -> Any:
    return special.entr(y) + special.entr(1 - y) if y @ (1 - y) else 0.0


def _logit_deviance(y: np.ndarray, eta: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """`odds` are those of the less likely outcome, exp(−|η|)."""
    return 2 * (np.log1p(odds) + eta * ((eta > 0) - y) - _entropy(y))


def _logit_scoring(y: np.ndarray, eta: np.ndarray, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    larger = 1 / (1 + odds)
    smaller = odds * larger
    return (y - ~np.signbit(eta)) + np.copysign(smaller, eta), smaller * larger


def ratio_name(family: Distribution) -> str:
    """What a coefficient is the logarithm of a ratio of, if anything."""
    if isinstance(family, Binomial):
        return {"logit": "odds", "log": "risk", "cloglog": "hazard"}.get(family.link.name, "")
    if family.link.name != "log":
        return ""
    return "rate" if isinstance(family, Poisson) else "mean"
