"""Links between a mean μ and a linear predictor η."""

import math
from typing import ClassVar

import numpy as np
from scipy import special


class Link:
    """`link(mean)` is η. The other methods are functions of η.

    Attributes:
        positive: Whether η must be above zero.
    """

    name: ClassVar[str]
    positive: ClassVar[bool] = False

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def slope(self, eta: np.ndarray) -> np.ndarray:
        """dμ/dη."""
        return np.exp(self.log_slope(eta))

    def bend(self, eta: np.ndarray) -> np.ndarray:
        """d²μ/dη² over dμ/dη."""
        raise NotImplementedError

    def log_slope(self, eta: np.ndarray) -> np.ndarray:
        return np.log(self.slope(eta))

    def log_tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log μ and log(1 − μ), which keep their digits where a probability rounds to 0 or 1."""
        mean = self.inverse(eta)
        return np.log(mean), np.log1p(-mean)


class Identity(Link):
    name = "identity"

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return np.zeros_like(eta)


class Log(Link):
    name = "log"

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)

    def log_slope(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def log_tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return eta, np.log(-np.expm1(eta))


class Power(Link):
    """μ = η ** exponent."""

    exponent: ClassVar[float]

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return mean ** (1 / self.exponent)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return eta**self.exponent

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return self.exponent * eta ** (self.exponent - 1)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return (self.exponent - 1) / eta


class Sqrt(Power):
    name, exponent, positive = "sqrt", 2.0, True


class Inverse(Power):
    name, exponent = "inverse", -1.0


class InverseSquare(Power):
    name, exponent, positive = "inverse_square", -0.5, True


class Logit(Link):
    name = "logit"

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return special.logit(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta)

    def slope(self, eta: np.ndarray) -> np.ndarray:
        odds = np.exp(-np.abs(eta))
        return odds / np.square(1 + odds)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return -np.tanh(eta / 2)

    def log_slope(self, eta: np.ndarray) -> np.ndarray:
        size = np.abs(eta)
        return -size - 2 * np.log1p(np.exp(-size))

    def log_tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shared = np.log1p(np.exp(-np.abs(eta)))
        return np.minimum(eta, 0) - shared, -np.maximum(eta, 0) - shared


class Probit(Link):
    name = "probit"

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return special.ndtri(mean)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return special.ndtr(eta)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return -eta

    def log_slope(self, eta: np.ndarray) -> np.ndarray:
        return -(eta * eta + math.log(2 * math.pi)) / 2

    def log_tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return special.log_ndtr(eta), special.log_ndtr(-eta)


class Cloglog(Link):
    name = "cloglog"

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return -np.expm1(-self._hazard(eta))

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return 1 - self._hazard(eta)

    def log_slope(self, eta: np.ndarray) -> np.ndarray:
        return np.minimum(eta, 30.0) - self._hazard(eta)

    def log_tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hazard = self._hazard(np.maximum(eta, -40.0))
        log_mean = np.where(hazard < 1, np.log(-np.expm1(-hazard)), np.log1p(-np.exp(-np.maximum(hazard, 1))))
        return np.where(eta < -40, eta, log_mean), -self._hazard(eta)

    @staticmethod
    def _hazard(eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, 30.0))  # by then 1 − μ is exp(−1e13)


class Cauchit(Link):
    name = "cauchit"

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return np.tan(np.pi * (mean - 0.5))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return np.arctan2(1.0, -eta) / np.pi

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return -2 * eta / (1 + eta * eta)

    def log_slope(self, eta: np.ndarray) -> np.ndarray:
        return -np.log1p(eta * eta) - math.log(math.pi)

    def log_tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.log(self.inverse(eta)), np.log(self.inverse(-eta))


LINKS: dict[str, Link] = {
    kind.name: kind()
    for kind in (Identity, Log, Sqrt, Inverse, InverseSquare, Logit, Probit, Cloglog, Cauchit)
}
