"""The distributions that two-part models are built from, in log μ and, if they have one, a log shape."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from abline.likelihood import families
from abline.likelihood.links import LINKS
from abline.likelihood.theta import theta_derivatives

LOG = LINKS["log"]
FARTHEST = 300.0  # of a logarithm; beyond it the square of a mean would leave the range of floats

Derivatives = tuple[np.ndarray, np.ndarray]  # of a log-likelihood: the first (m, n), and the second (m, m, n)


class Kernel(ABC):
    """η is (1, n), or (2, n) with the logarithm of the `shape`, which in a fit is the same in every row."""

    name: ClassVar[str]
    shape: ClassVar[str] = ""
    discrete: ClassVar[bool] = True

    @abstractmethod
    def log_density(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """For y > 0."""

    @abstractmethod
    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        """For y > 0."""

    @abstractmethod
    def log_zero(self, eta: np.ndarray) -> np.ndarray:
        """log P(Y = 0)."""

    @abstractmethod
    def zero_derivatives(self, eta: np.ndarray) -> Derivatives: ...

    @abstractmethod
    def above(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """P(Y > y), for y ≥ 0."""


class Poisson(Kernel):
    name = "poisson"

    def log_density(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return _poisson_peak(y) - families.Poisson(LOG).deviance(y, _bounded(eta[0])) / 2

    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        mean = exp(eta[0])
        return (y - mean)[None], -mean[None, None]

    def log_zero(self, eta: np.ndarray) -> np.ndarray:
        return -exp(eta[0])

    def zero_derivatives(self, eta: np.ndarray) -> Derivatives:
        return self.derivatives(np.zeros(eta.shape[1]), eta)

    def above(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return special.gammainc(y + 1, exp(eta[0]))


class NegativeBinomial(Kernel):
    """The variance is μ + μ²/θ. Nothing cancels as θ goes to zero or infinity, where fits often end."""

    name, shape = "negative_binomial", "theta"

    def log_density(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean, theta = exp(eta[0]), _shape(eta)
        peak = _poisson_peak(y) + _stirling(y + theta) - _stirling(theta) - np.log1p(y / theta) / 2
        excess = y - mean
        return (
            peak
            - y * np.log1p(excess / mean * theta / (y + theta))
            + theta * np.log1p(excess / (mean + theta))
        )

    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        mean, theta = exp(eta[0]), _shape(eta)
        share, rest = mean / (theta + mean), theta / (theta + mean)
        score, (first, second) = (y - mean) * rest, theta_derivatives(y, mean, theta)
        hessian = [
            [-(y + theta) * share * rest, score * share],
            [score * share, theta * (first + theta * second)],
        ]
        return np.array([score, theta * first]), np.array(hessian)

    def log_zero(self, eta: np.ndarray) -> np.ndarray:
        mean, theta = exp(eta)
        return -theta * np.log1p(mean / theta)

    def zero_derivatives(self, eta: np.ndarray) -> Derivatives:
        mean, theta = exp(eta)
        share, rest = mean / (theta + mean), theta / (theta + mean)
        fall = theta * share
        first = self.log_zero(eta) + fall
        hessian = [[-fall * rest, -fall * share], [-fall * share, first + fall * share]]
        return np.array([-fall, first]), np.array(hessian)

    def above(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean, theta = exp(eta)
        return np.where(
            mean < theta,
            special.betainc(y + 1, theta, mean / (theta + mean)),
            special.betaincc(theta, y + 1, theta / (theta + mean)),
        )


class Gamma(Kernel):
    """The variance is μ²/shape."""

    name, shape, discrete = "gamma", "shape", False

    def log_density(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        shape = _shape(eta)
        peak = math.log(shape / (2 * math.pi)) / 2 - _stirling(shape) - np.log(y)
        return peak - shape * families.Gamma(LOG).deviance(y, eta[0]) / 2

    def derivatives(self, y: np.ndarray, eta: np.ndarray) -> Derivatives:
        shape, ratio = _shape(eta), y / np.exp(eta[0])
        score = shape * (ratio - 1)
        first = shape * (math.log(shape) - special.psi(shape) - families.Gamma(LOG).deviance(y, eta[0]) / 2)
        second = first + shape * (1 - shape * special.zeta(2, shape))
        return np.array([score, first]), np.array([[-shape * ratio, score], [score, second]])

    def log_zero(self, eta: np.ndarray) -> np.ndarray:
        return np.full(eta.shape[1], -np.inf)

    def zero_derivatives(self, eta: np.ndarray) -> Derivatives:
        return np.zeros(eta.shape), np.zeros((2, *eta.shape))

    def above(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean, shape = exp(eta)
        return special.gammaincc(shape, shape * y / mean)


KERNELS: dict[str, Kernel] = {kind.name: kind() for kind in (Poisson, NegativeBinomial, Gamma)}


def exp(eta: np.ndarray) -> np.ndarray:
    return np.exp(_bounded(eta))


def _bounded(eta: np.ndarray) -> np.ndarray:
    return np.clip(eta, -FARTHEST, FARTHEST)


def _shape(eta: np.ndarray) -> float:
    return float(exp(eta[1, 0])) if eta.size else 1.0


def _poisson_peak(y: np.ndarray) -> np.ndarray:
    """log P(Y = y) where the mean is y."""
    return -np.log(2 * math.pi * y) / 2 - _stirling(y)


def _stirling(z: np.ndarray | float) -> np.ndarray:
    """log Γ(z) less Stirling's approximation."""
    small, inverse = np.minimum(z, 30.0), 1 / np.maximum(z, 30.0)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - math.log(2 * math.pi) / 2
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    return np.where(small < 30, direct, series)
