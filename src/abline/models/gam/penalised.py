"""The coefficients that minimise the deviance plus a diagonal penalty."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abline.models.glm.families import Distribution
from abline.models.glm.response import Outcome

BLOCK_ROWS = 2048
MOST_STEPS, MOST_HALVINGS = 200, 40
SETTLED = 1e-7  # the largest change in a linear predictor, relative to 1 + its size


@dataclass(frozen=True)
class Optimum:
    """`gram` is X'WX, and `root @ root.T` is the inverse of that plus the diagonal `penalty`."""

    penalty: np.ndarray
    coefficients: np.ndarray
    gram: np.ndarray
    root: np.ndarray
    deviance: float
    converged: bool = True

    @property
    def objective(self) -> float:
        return self.deviance + float(self.penalty @ self.coefficients**2)

    @property
    def inverse(self) -> np.ndarray:
        return self.root @ self.root.T


@dataclass(frozen=True)
class Drift:
    """How X'WX changes as the coefficients move along some directions.

    Attributes:
        grams: Its derivative along each direction.
        pull: The gradient, in the coefficients, of log|X'WX + penalty|.
        bend: The trace of the inverse times its second derivative, along each pair of directions.
    """

    grams: list[np.ndarray]
    pull: np.ndarray
    bend: np.ndarray


class GaussianProblem:
    """After two passes over the rows, a solve needs only cross-products. `x` is columns × rows."""

    def __init__(self, x: np.ndarray, target: np.ndarray, weights: np.ndarray | None) -> None:
        self.rows, self.gram = len(target), gram(x, weights)
        prior = 1.0 if weights is None else weights
        # Sums of squares are taken about a close fit, so they keep their digits when R² is near 1.
        root = inverse_root(self.gram, np.full(len(x), 1e-10 * self.gram.diagonal().max(initial=0)))
        self.pilot = root @ (root.T @ (x @ (prior * target)))
        residuals = target - self.pilot @ x
        self.slope, self.rss = x @ (prior * residuals), float(residuals @ (prior * residuals))

    def solve(self, penalty: np.ndarray, near: Optimum | None = None) -> Optimum:
        root = inverse_root(self.gram, penalty)
        coefficients = root @ (root.T @ (self.gram @ self.pilot + self.slope))
        step = coefficients - self.pilot
        deviance = self.rss + float(step @ (self.gram @ step - 2 * self.slope))
        return Optimum(penalty, coefficients, self.gram, root, max(deviance, 0.0))

    def drift(self, optimum: Optimum, directions: np.ndarray) -> Drift | None:
        return None


class LikelihoodProblem:
    """A family with its canonical link, solved by Newton's method. `x` is columns × rows."""

    def __init__(
        self, x: np.ndarray, response: Outcome, offset: np.ndarray | float, family: Distribution
    ) -> None:
        self.x, self.response, self.offset, self.family, self.rows = x, response, offset, family, x.shape[1]
        start = family.link(family.start(response.y, response.prior))
        scores, weights = self._scoring(start)
        self.gram, self.first = gram(x, weights), x @ (weights * (start - offset) + scores)

    def solve(self, penalty: np.ndarray, near: Optimum | None = None) -> Optimum:
        """The first step reuses the weights of `near`, and so costs no pass."""
        products, right = self.gram, self.first
        if near is not None:
            products, right = near.gram, near.gram @ near.coefficients + near.penalty * near.coefficients
        root = inverse_root(products, penalty)
        coefficients = root @ (root.T @ right)
        eta = coefficients @ self.x + self.offset
        deviance = self._deviance(eta)
        if (
            near is not None
            and not deviance + penalty @ coefficients**2 <= near.deviance + penalty @ near.coefficients**2
        ):
            coefficients, deviance = near.coefficients, near.deviance
            eta = coefficients @ self.x + self.offset
        for _ in range(MOST_STEPS):
            scores, weights = self._scoring(eta)
            products = gram(self.x, weights)
            here = Optimum(penalty, coefficients, products, inverse_root(products, penalty), deviance)
            step = here.root @ (here.root.T @ (self.x @ scores - penalty * coefficients))
            change = step @ self.x
            if (np.abs(change) <= SETTLED * (1 + np.abs(eta))).all():
                return here
            for share in 0.5 ** np.arange(MOST_HALVINGS):
                coefficients = here.coefficients + share * step
                deviance = self._deviance(eta + share * change)
                if deviance + penalty @ coefficients**2 <= here.objective * (1 + 1e-10) + 1e-10:
                    break
            else:
                break
            eta = eta + share * change
        return replace(here, converged=False)

    def drift(self, optimum: Optimum, directions: np.ndarray) -> Drift | None:
        eta = optimum.coefficients @ self.x + self.offset
        weights, mean = self._scoring(eta)[1], self.family.link.inverse(eta)
        # Under a canonical link the weight is V(μ) = dμ/dη, and V is at most quadratic.
        slope = self.family.variance_slope(mean)
        curvature = np.diff(self.family.variance_slope(np.arange(2.0)))[0]
        first, second = weights * slope, weights * (slope**2 + curvature * self.family.variance(mean))
        changes, lengths = directions.T @ self.x, np.empty(self.rows)
        for rows in _blocks(self.rows):
            whitened = optimum.root.T @ self.x[:, rows]
            lengths[rows] = np.einsum("ij,ij->j", whitened, whitened)
        grams = [gram(self.x, first * change) for change in changes]
        return Drift(grams, self.x @ (lengths * first), gram(changes, lengths * second))

    def _scoring(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, weights = self.family.scoring(self.response.y, eta)
        return scores * self.response.prior, weights * self.response.prior

    def _deviance(self, eta: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            return float(np.sum(self.response.prior * self.family.deviance(self.response.y, eta)))


def gram(x: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """x diag(weights) x', for weights of either sign."""
    if weights is None:
        return x @ x.T
    total = np.zeros((len(x), len(x)))
    for rows in _blocks(len(weights)):
        total += (x[:, rows] * weights[rows]) @ x[:, rows].T
    return total


def inverse_root(products: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """A triangle R with R R' the inverse of `products` + diag(`penalty`)."""
    whole = products + np.diag(penalty)
    scales = 1 / np.sqrt(whole.diagonal())
    return scales[:, None] * np.triu(np.linalg.inv(np.linalg.cholesky(whole * np.outer(scales, scales)).T))


def _blocks(rows: int) -> list[slice]:
    return [slice(first, first + BLOCK_ROWS) for first in range(0, rows, BLOCK_ROWS)]
