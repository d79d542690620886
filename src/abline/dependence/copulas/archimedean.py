"""The one-parameter Archimedean families, arranged so that no power overflows and no difference cancels."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from abline.dependence.copulas.base import Copula, require_parameter
from abline.dependence.copulas.margin import Margin, bisect

NEGATIVE = "For negative dependence, use .rotated(90)"
NEARLY_INDEPENDENT = 1e-20  # stands in for a parameter of zero, at which the formulas are 0/0


def _rest(exponent: np.ndarray | float) -> np.ndarray:
    """1 − exp(−exponent)."""
    return -np.expm1(-exponent)


def _log_rest(exponent: np.ndarray | float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(_rest(exponent))


@dataclass(frozen=True, repr=False)
class Clayton(Copula):
    """Dependence in the lower tail. `theta` is at least 0, which is independence."""

    family: ClassVar[str] = "clayton"
    theta: float

    def __post_init__(self) -> None:
        require_parameter(self, "theta", lambda theta: theta >= 0, f"at least 0. {NEGATIVE}")

    def _parts(self, u: Margin, v: Margin) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """θ, the lesser and greater logarithms, and log(u⁻ᶿ + v⁻ᶿ − 1) less that of its largest term."""
        theta, low, high = (
            self.theta or NEARLY_INDEPENDENT,
            np.minimum(u.log, v.log),
            np.maximum(u.log, v.log),
        )
        return theta, low, high, np.log1p(np.exp(theta * (low - high)) * _rest(-theta * high))

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        theta, low, _, extra = self._parts(u, v)
        return np.exp(low - extra / theta)

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        theta, low, high, extra = self._parts(u, v)
        return math.log1p(theta) - high + theta * (low - high) - (2 + 1 / theta) * extra

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        theta, (x, w) = self.theta or NEARLY_INDEPENDENT, random.standard_exponential((2, n))
        w *= theta / (1 + theta)
        return np.exp(-x), np.exp(-np.logaddexp(0, theta * x + w + _log_rest(w)) / theta)

    @property
    def tau(self) -> float:
        return self.theta / (self.theta + 2)

    def corners(self) -> tuple[float, float, float]:
        return 2 ** (-1 / self.theta) if self.theta else 0.0, 0.0, 0.0


@dataclass(frozen=True, repr=False)
class UpperTailed(Copula):
    theta: float

    def __post_init__(self) -> None:
        require_parameter(self, "theta", lambda theta: theta >= 1, f"at least 1. {NEGATIVE}")

    def corners(self) -> tuple[float, float, float]:
        return 0.0, 2 - 2 ** (1 / self.theta), 0.0


@dataclass(frozen=True, repr=False)
class Gumbel(UpperTailed):
    """Dependence in the upper tail. `theta` is at least 1, which is independence."""

    family: ClassVar[str] = "gumbel"

    def _parts(self, u: Margin, v: Margin) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The greater and lesser of −log u and −log v, and the logarithm of their θ-norm over the greater."""
        far, near = -np.minimum(u.log, v.log), -np.maximum(u.log, v.log)
        return far, near, np.log1p((near / far) ** self.theta) / self.theta

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        far, _, extra = self._parts(u, v)
        return np.exp(-far * np.exp(extra))

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        (far, near, extra), excess = self._parts(u, v), self.theta - 1
        powers = excess * np.log(near / far) - (2 * excess + 1) * extra
        return near - far * np.expm1(extra) + powers + np.log(np.exp(extra) + excess / far)

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """−log C(U, V) is a mixture of two gammas, split at a uniform share (Genest and Rivest, 1993)."""
        depth, share = random.standard_gamma(1 + (random.random(n) < 1 / self.theta)), random.random(n)
        return np.exp(-depth * share ** (1 / self.theta)), np.exp(-depth * (1 - share) ** (1 / self.theta))

    @property
    def tau(self) -> float:
        return 1 - 1 / self.theta


@dataclass(frozen=True, repr=False)
class Joe(UpperTailed):
    """Dependence that lies in the upper tail more than Gumbel's does. `theta` is at least 1."""

    family: ClassVar[str] = "joe"

    def _log_sum(self, u: Margin, v: Margin) -> np.ndarray:
        """log(a + b − ab), where a is (1 − u)ᶿ and b is (1 − v)ᶿ."""
        a, b = -self.theta * u.flipped.log, -self.theta * v.flipped.log
        near, product = np.minimum(a, b), _rest(a) * _rest(b)
        small = np.log1p(np.exp(-np.abs(a - b)) * _rest(near)) - near
        return np.where(product < 0.5, np.log1p(-np.minimum(product, 0.5)), small)

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        return _rest(-self._log_sum(u, v) / self.theta)

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        total, excess = self._log_sum(u, v), self.theta - 1
        powers = (1 / self.theta - 2) * total + excess * (u.flipped.log + v.flipped.log)
        return powers + (np.log(excess + np.exp(total)) if excess else total)

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        u, chance = Margin.of(random.random(n)), random.random(n)

        def conditional(values: np.ndarray) -> np.ndarray:
            v = Margin.of(values)
            power = (1 - self.theta) * (self._log_sum(u, v) / self.theta - u.flipped.log)
            return np.exp(power) * _rest(-self.theta * v.flipped.log)

        return u.p, bisect(conditional, chance, np.zeros(n), np.ones(n))

    @property
    def tau(self) -> float:
        step = 2 / self.theta - 1
        if abs(step) < 1e-5:
            return float(1 - (1 + step) * special.polygamma(1, 2 + step / 2))
        return float(1 - (1 + step) * (special.digamma(2 + step) - special.digamma(2)) / step)


@dataclass(frozen=True, repr=False)
class Frank(Copula):
    """Symmetric dependence that fades in the tails. `theta` has its sign, and 0 is independence."""

    family: ClassVar[str] = "frank"
    theta: float

    def __post_init__(self) -> None:
        require_parameter(self, "theta", math.isfinite, "a finite number")

    @property
    def _size(self) -> float:
        return abs(self.theta) or NEARLY_INDEPENDENT

    def _denominator(self, u: Margin, v: Margin) -> np.ndarray:
        """(1 − e⁻ᶿ) − (1 − e⁻ᶿᵘ)(1 − e⁻ᶿᵛ) over its largest exponential, as a sum of positive terms."""
        apart = np.exp(-self._size * np.abs(u.p - v.p))
        return _rest(self._size * np.maximum(u.p, v.p)) + apart * _rest(self._size * np.minimum(u.q, v.q))

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        size = self._size
        if self.theta < 0:
            logs = _log_rest(size * u.p) + _log_rest(size * v.p) - _log_rest(size)
            return np.logaddexp(0, size * (u.p - v.q) + logs) / size
        share = _rest(size * u.p) / _rest(size) * _rest(size * v.p)
        strong = np.minimum(u.p, v.p) - np.log(self._denominator(u, v) / _rest(size)) / size
        return np.where(share < 0.5, -np.log1p(-np.minimum(share, 0.5)) / size, strong)

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        size, v = self._size, v.flipped if self.theta < 0 else v
        return np.log(size * _rest(size) / self._denominator(u, v) ** 2) - size * np.abs(u.p - v.p)

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        size, u, log_odds = self._size, random.random(n), random.logistic(size=n)
        logs = log_odds + size * u
        v = np.logaddexp(0, logs + _log_rest(size) - np.logaddexp(0, logs - size)) / size
        return u, 1 - v if self.theta < 0 else v

    @property
    def tau(self) -> float:
        size = abs(self.theta)
        if size < 0.1:
            return self.theta * (1 / 9 - size**2 / 900 + size**4 / 52920)
        debye = math.pi**2 / 6 + size * _log_rest(size) - special.spence(_rest(size))
        return math.copysign(1 - 4 / size * (1 - debye / size), self.theta)
