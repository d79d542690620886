"""Losses for a response that is one of K outcomes, coded 0 to K − 1."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from abline.formula.design import MAIN
from abline.likelihood.links import Link, Logit
from abline.likelihood.loss import Loss

FAR = 1e30  # stands for an end at infinity, where it is multiplied by a density of zero


@dataclass(frozen=True)
class Categorical(Loss):
    """The deviance is −2 log P(Y = y), in K − 1 linear predictors."""

    outcomes: int

    @property
    def can_separate(self) -> bool:
        return True

    @property
    def stacked(self) -> bool:
        return True

    @property
    def intercepts(self) -> np.ndarray:
        """The matrix that turns the first few coefficients into those that are reported."""
        return np.zeros((0, 0))

    @abstractmethod
    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        """P(Y = k), (K, n), from η (K − 1, n)."""

    @abstractmethod
    def jacobian(self, eta: np.ndarray) -> np.ndarray:
        """∂P(Y = k)/∂η_j, (K, K − 1, n)."""

    @abstractmethod
    def constants(self, shares: np.ndarray) -> np.ndarray:
        """The η (K − 1,) at which the probabilities are these."""


class Multinomial(Categorical):
    """P(Y = k) = exp(η_k) / Σ_j exp(η_j), with η_0 = 0."""

    @property
    def parts(self) -> tuple[str | None, ...]:
        return (MAIN,) * (self.outcomes - 1)

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        odds = np.exp(_less_the_largest(eta))
        return odds / odds.sum(axis=0)

    def jacobian(self, eta: np.ndarray) -> np.ndarray:
        p = self.probabilities(eta)
        return p[:, None] * (np.eye(self.outcomes)[:, 1:, None] - p[1:])

    def constants(self, shares: np.ndarray) -> np.ndarray:
        return np.log(shares[1:] / shares[0])

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        logs = _less_the_largest(eta)
        return 2 * (np.log(np.exp(logs).sum(axis=0)) - logs[y, np.arange(len(y))])

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._derivatives(y, self.probabilities(eta)[1:])

    def expansion(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logs = _less_the_largest(eta)
        odds = np.exp(logs)
        total = odds.sum(axis=0)
        return 2 * (np.log(total) - logs[y, np.arange(len(y))]), *self._derivatives(y, odds[1:] / total)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self._indicators(y) - self.probabilities(eta)[1:]

    def pulls(self, y: np.ndarray) -> np.ndarray:
        """η_y − η_k for each outcome k."""
        unit = np.eye(self.outcomes)[:, 1:]
        return unit[y].T - unit[:, :, None]

    def _derivatives(self, y: np.ndarray, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hessian = -p[:, None] * p
        for k, own in enumerate(p):
            hessian[k, k] += own
        return self._indicators(y) - p, hessian

    def _indicators(self, y: np.ndarray) -> np.ndarray:
        return y == np.arange(1, self.outcomes)[:, None]


@dataclass(frozen=True)
class Cumulative(Categorical):
    """P(Y ≤ k) = F(θ_k − x'β), where F is the inverse of the link.

    The last linear predictor is the location x'β − θ_last, and the others are the constants θ_k − θ_last.
    """

    link: Link

    @property
    def parts(self) -> tuple[str | None, ...]:
        return (*[None] * (self.outcomes - 2), MAIN)

    @property
    def cuts(self) -> np.ndarray:
        """(K − 1, K − 1): θ_k − x'β is `cuts[k] @ η`."""
        cuts = np.eye(self.outcomes - 1)
        cuts[:, -1] = -1.0
        return cuts

    @property
    def intercepts(self) -> np.ndarray:
        return self.cuts

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        ends = self._ends(eta)
        return np.exp(self._log_between(ends[:-1], ends[1:]))

    def jacobian(self, eta: np.ndarray) -> np.ndarray:
        cumulative = self.link.slope(self.cuts @ eta)[:, None] * self.cuts[:, :, None]
        return np.diff(cumulative, axis=0, prepend=0.0, append=0.0)

    def constants(self, shares: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.cuts, self.link(np.cumsum(shares)[:-1]))

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return -2 * self._log_between(*self._own_ends(y, eta))

    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.expansion(y, eta)[1:]

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        lower, upper = self._densities(self._own_ends(y, eta))
        return self._along(y, -lower, upper)

    def expansion(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With the observed information, from the derivatives in a row's lower end a and upper end b."""
        ends = self._own_ends(y, eta)
        log_p = self._log_between(*ends)
        lower, upper = self._densities(ends, log_p)
        bend_a, bend_b = self.link.bend(np.clip(ends, -FAR, FAR))
        aa, ab, bb = lower * (lower + bend_a), -lower * upper, upper * (upper - bend_b)
        hessian = self._along(y, self._along(y, aa, ab), self._along(y, ab, bb))
        return -2 * log_p, self._along(y, -lower, upper), hessian

    def pulls(self, y: np.ndarray) -> np.ndarray:
        """The row's upper end, and minus its lower end."""
        zeros, has_lower, has_upper = np.zeros(len(y)), 1.0 * (y > 0), 1.0 * (y < self.outcomes - 1)
        return np.array([self._along(y, zeros, has_upper), self._along(y, -has_lower, zeros)])

    def _densities(self, ends: np.ndarray, log_p: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """f(a)/P and f(b)/P, which are zero for an end at infinity."""
        a, b = ends
        with np.errstate(all="ignore"):
            if isinstance(self.link, Logit):
                shared = 1 / np.expm1(b - a)
                return 1 / (1 + np.exp(-a)) + shared, 1 / (1 + np.exp(b)) + shared
            log_p = self._log_between(a, b) if log_p is None else log_p
            lower, upper = np.where(np.isinf(ends), 0, np.exp(self.link.log_slope(ends) - log_p))
        return lower, upper

    def _along(self, y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """lower × ∂a/∂η + upper × ∂b/∂η: (K − 1, ..., n). Each must be zero where its end is at infinity."""
        out = np.empty((self.outcomes - 1, *lower.shape), lower.dtype)
        for k in range(self.outcomes - 2):
            np.multiply(lower, y == k + 1, out=out[k])
            out[k] += upper * (y == k)
        out[-1] = -lower - upper
        return out

    def _ends(self, eta: np.ndarray) -> np.ndarray:
        """−∞, each θ_k − x'β, and ∞: (K + 1, n)."""
        ends = np.empty((self.outcomes + 1, eta.shape[1]), eta.dtype)
        ends[0], ends[1:-2], ends[-2], ends[-1] = -np.inf, eta[:-1] - eta[-1], -eta[-1], np.inf
        return ends

    def _own_ends(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        lower = y * len(y) + np.arange(len(y))
        return self._ends(eta).take([lower, lower + len(y)])

    def _log_between(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """log(F(upper) − F(lower)), taken in the nearer tail so that it keeps its digits."""
        with np.errstate(all="ignore"):
            if isinstance(self.link, Logit):  # F(b) − F(a) = F(b) (1 − F(a)) (1 − exp(a − b))
                gap = np.log(-np.expm1(lower - upper))
                return self.link.log_tails(upper)[0] + self.link.log_tails(lower)[1] + gap
            (below_a, above_a), (below_b, above_b) = self.link.log_tails(lower), self.link.log_tails(upper)
            left = below_b < above_a
            larger, smaller = np.where(left, below_b, above_a), np.where(left, below_a, above_b)
            return larger + np.log(-np.expm1(smaller - larger))


def _less_the_largest(eta: np.ndarray) -> np.ndarray:
    """η with the zero of the first outcome, shifted so that nothing overflows: (K, n)."""
    largest = np.maximum(eta.max(axis=0), 0.0)
    logs = np.empty((len(eta) + 1, eta.shape[1]), largest.dtype)
    logs[0] = -largest
    np.subtract(eta, largest, out=logs[1:])
    return logs
