"""Losses for a response that piles up at zero or at a limit: hurdles, zero inflation and censoring."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, expit, log_expit, log_ndtr, ndtr

from abline.formula.design import MAIN
from abline.likelihood.kernels import Derivatives, Kernel, exp
from abline.likelihood.loss import Loss

ZERO = "(zero)"  # the model matrix of the zero part

# A density can exceed 1, but the solver needs a positive deviance. With the units taken out, this is enough.
HEADROOM = 40.0


class Limited(Loss):
    """η has the main linear predictor, then any zero part, then any `ancillary` parameter's logarithm."""

    @property
    def stacked(self) -> bool:
        return True

    @property
    def convex(self) -> bool:
        return False

    @property
    @abstractmethod
    def ancillary(self) -> str:
        """The name of its shape or scale, if it has one."""

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The least and the greatest response."""

    @property
    @abstractmethod
    def discrete(self) -> bool: ...

    @abstractmethod
    def log_likelihood(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """With every constant."""

    @abstractmethod
    def mean(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """E(Y), (n,), and its derivatives in η, (m, n)."""

    @abstractmethod
    def above(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """P(Y > y), for y in the support."""

    @abstractmethod
    def tails(self, y: np.ndarray, eta: np.ndarray, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities below and above y. `uniform` divides that of y itself between them."""

    @abstractmethod
    def components(self, eta: np.ndarray) -> dict[str, np.ndarray]:
        """What the mean is made of, by name."""


@dataclass(frozen=True)
class TwoPart(Limited):
    """A logit for the zeros, and a `kernel` with a log link."""

    kernel: Kernel

    @property
    def parts(self) -> tuple[str | None, ...]:
        return (MAIN, ZERO, None) if self.kernel.shape else (MAIN, ZERO)

    @property
    def ancillary(self) -> str:
        return self.kernel.shape

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    @property
    def discrete(self) -> bool:
        return self.kernel.discrete

    @abstractmethod
    def factor(self, eta: np.ndarray) -> np.ndarray:
        """The probability of any positive value over the kernel's."""

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        constant = 0.0 if self.discrete else HEADROOM - np.log(np.where(y > 0, y, 1.0))
        return 2 * (constant - self.log_likelihood(y, eta))

    def above(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.factor(eta) * self.kernel.above(y, eta[::2])

    def tails(self, y: np.ndarray, eta: np.ndarray, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        above, before = self.above(y, eta), np.maximum(y - 1, 0) if self.discrete else y
        reached = np.where(y > 0, self.above(before, eta), 1.0)  # P(Y ≥ y)
        above = uniform * above + (1 - uniform) * reached
        return 1 - above, above


class Hurdle(TwoPart):
    """P(Y > 0) = logit⁻¹(η₁), and a positive value comes from the kernel truncated at zero."""

    def factor(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta[1]) / -np.expm1(self.kernel.log_zero(eta[::2]))

    def log_likelihood(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(y)
        found, own = log_expit(np.where(y > 0, eta[1], -eta[1])), eta[::2, rows]
        found[rows] += self.kernel.log_density(y[rows], own) - np.log(-np.expm1(self.kernel.log_zero(own)))
        return found

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, scores, information = np.flatnonzero(y), np.zeros(eta.shape), np.zeros((len(eta), *eta.shape))
        own = eta[::2, rows]
        first, second = self.kernel.derivatives(y[rows], own)
        zero_first, zero_second = self.kernel.zero_derivatives(own)
        odds = self._odds_of_zero(own)
        lost = odds * zero_first
        scores[::2, rows] = first + lost
        information[::2, ::2, rows] = -second - odds * zero_second - lost[:, None] * (zero_first + lost)
        cleared, stopped = expit(eta[1]), expit(-eta[1])
        scores[1], information[1, 1] = np.where(y > 0, stopped, -cleared), cleared * stopped
        return scores, information

    def mean(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, slopes = self.factor(eta) * exp(eta[0]), np.empty(eta.shape)
        slopes[::2] = self._odds_of_zero(eta[::2]) * self.kernel.zero_derivatives(eta[::2])[0]
        slopes[0] += 1
        slopes[1] = expit(-eta[1])
        return mean, mean * slopes

    def components(self, eta: np.ndarray) -> dict[str, np.ndarray]:
        positive = exp(eta[0]) / -np.expm1(self.kernel.log_zero(eta[::2]))
        return {"p_zero": expit(-eta[1]), "mean_if_positive": positive}

    def _odds_of_zero(self, own: np.ndarray) -> np.ndarray:
        """Under the kernel."""
        log_zero = self.kernel.log_zero(own)
        return np.exp(log_zero) / -np.expm1(log_zero)


class ZeroInflated(TwoPart):
    """A row is an excess zero with probability logit⁻¹(η₁). Otherwise it comes from the kernel."""

    def factor(self, eta: np.ndarray) -> np.ndarray:
        return expit(-eta[1])

    def log_likelihood(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        rows, zeros, found = np.flatnonzero(y), np.flatnonzero(y == 0), log_expit(-eta[1])
        found[rows] += self.kernel.log_density(y[rows], eta[::2, rows])
        counted = found[zeros] + self.kernel.log_zero(eta[::2, zeros])
        found[zeros] = np.logaddexp(log_expit(eta[1, zeros]), counted)
        return found

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, scores, information = np.flatnonzero(y), np.zeros(eta.shape), np.zeros((len(eta), *eta.shape))
        first, second = self.kernel.derivatives(y[rows], eta[::2, rows])
        scores[::2, rows], information[::2, ::2, rows] = first, -second
        share = expit(eta[1])
        scores[1], information[1, 1] = -share, share * expit(-eta[1])
        zeros = np.flatnonzero(y == 0)
        first, second = self._of_zeros(eta[:, zeros])
        scores[:, zeros] += first
        information[:, :, zeros] -= second
        return scores, information

    def mean(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, slopes = self.factor(eta) * exp(eta[0]), np.zeros(eta.shape)
        slopes[0], slopes[1] = mean, -mean * expit(eta[1])
        return mean, slopes

    def components(self, eta: np.ndarray) -> dict[str, np.ndarray]:
        excess = expit(eta[1])
        zero = excess + self.factor(eta) * np.exp(self.kernel.log_zero(eta[::2]))
        return {"p_zero": zero, "p_excess_zero": excess, "count_mean": exp(eta[0])}

    def _of_zeros(self, eta: np.ndarray) -> Derivatives:
        """Of log(exp(η₁) + f(0)): the two sources' own, mixed by their posterior probabilities."""
        log_odds = eta[1] - self.kernel.log_zero(eta[::2])
        excess, counted = expit(log_odds), expit(-log_odds)
        own_first, own_second = self.kernel.zero_derivatives(eta[::2])
        first, difference = np.empty(eta.shape), np.ones(eta.shape)
        first[::2], first[1], difference[::2] = counted * own_first, excess, -own_first
        second = (excess * counted * difference)[:, None] * difference
        second[::2, ::2] += counted * own_second
        return first, second


@dataclass(frozen=True)
class Censored(Limited):
    """A normal variable, of mean η₀ and standard deviation exp(η₁), that is recorded between two limits.

    Attributes:
        unit: A rough standard deviation, which only moves the deviance by a constant.
    """

    left: float = -math.inf
    right: float = math.inf
    unit: float = 1.0

    @property
    def parts(self) -> tuple[str | None, ...]:
        return (MAIN, None)

    @property
    def ancillary(self) -> str:
        return "sigma"

    @property
    def support(self) -> tuple[float, float]:
        return self.left, self.right

    @property
    def discrete(self) -> bool:
        return False

    def sides(self, y: np.ndarray) -> np.ndarray:
        """−1 at the left limit, 1 at the right, and 0 between. A limit may be a rounding or two off."""
        at_left, at_right = (np.isclose(y, limit, rtol=1e-14, atol=0) for limit in self.support)
        return at_right.astype(float) - at_left

    def log_likelihood(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        z, sides = (y - eta[0]) / exp(eta[1]), self.sides(y)
        found, rows = -(z * z + math.log(2 * math.pi)) / 2 - eta[1], np.flatnonzero(sides)
        found[rows] = log_ndtr(-sides[rows] * z[rows])
        return found

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        constant = np.where(self.sides(y) == 0, HEADROOM - math.log(self.unit), 0.0)
        return 2 * (constant - self.log_likelihood(y, eta))

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From minus the first and second derivatives of each row's term in z = (y − μ)/σ."""
        sigma, sides = exp(eta[1]), self.sides(y)
        z, rows = (y - eta[0]) / sigma, np.flatnonzero(sides)
        first, second = z.copy(), np.ones(len(y))
        first[rows] = sides[rows] * math.sqrt(2 / math.pi) / erfcx(sides[rows] * z[rows] / math.sqrt(2))
        second[rows] = np.clip(first[rows] * (first[rows] - z[rows]), 0, 1)
        across = second * z + first
        information = [[second / sigma**2, across / sigma], [across / sigma, across * z]]
        return np.array([first / sigma, first * z - (sides == 0)]), np.array(information)

    def mean(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sigma = exp(eta[1])
        a, b = ((limit - eta[0]) / sigma for limit in self.support)
        mean = np.clip(eta[0], *self.support) + sigma * (_overshoot(a) - _overshoot(b))
        inside = np.where(a > 0, ndtr(-a) - ndtr(-b), ndtr(b) - ndtr(a))
        return mean, np.array([inside, sigma * (_density(a) - _density(b))])

    def above(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.where(y < self.right, ndtr((eta[0] - y) / exp(eta[1])), 0.0)

    def tails(self, y: np.ndarray, eta: np.ndarray, uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z, sides = (y - eta[0]) / exp(eta[1]), self.sides(y)
        below, above = ndtr(z), ndtr(-z)
        moved = np.select([sides < 0, sides > 0], [(uniform - 1) * below, uniform * above])
        return below + moved, above - moved

    def components(self, eta: np.ndarray) -> dict[str, np.ndarray]:
        a, b = ((limit - eta[0]) / exp(eta[1]) for limit in self.support)
        return {"latent_mean": eta[0], "p_left": ndtr(a), "p_right": ndtr(-b)}


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _overshoot(z: np.ndarray) -> np.ndarray:
    """E max(Z − |z|, 0) for a standard normal Z."""
    size = np.minimum(np.abs(z), 40.0)
    return _density(size) - size * ndtr(-size)
