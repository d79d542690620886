"""The distribution of a response about its mean: quantile residuals, and quantiles for new rows."""

import math
from typing import Any

import numpy as np
from scipy import special

from abline.likelihood.families import (
    Binomial,
    Distribution,
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
)

SMALLEST_TAIL = 1e-300
NODES = np.linspace(-5, 5, 41)  # standard errors of the linear predictor


def tails(distribution: Distribution, y: Any, mean: Any, size: Any) -> tuple[np.ndarray, np.ndarray]:
    """P(Y ≤ y) and P(Y > y). `size` is the trials of a binomial count, else weight over dispersion."""
    if isinstance(distribution, Gaussian):
        z = (y - mean) * np.sqrt(size)
        return special.ndtr(z), special.ndtr(-z)
    if isinstance(distribution, Gamma):
        return special.gammainc(size, size * y / mean), special.gammaincc(size, size * y / mean)
    if isinstance(distribution, InverseGaussian):
        root = np.sqrt(size / y)
        mirrored = np.exp(2 * size / mean + special.log_ndtr(-root * (y / mean + 1)))
        z = root * (y / mean - 1)
        return special.ndtr(z) + mirrored, np.maximum(special.ndtr(-z) - mirrored, 0)
    some = np.maximum(y, 0) + 1
    if isinstance(distribution, Binomial):
        left = np.maximum(size - y, 1)
        below = np.where(y < size, special.betainc(left, some, 1 - mean), 1.0)
        above = np.where(y < size, special.betainc(some, left, mean), 0.0)
    elif isinstance(distribution, NegativeBinomial) and math.isfinite(theta := distribution.theta):
        below = special.betainc(theta, some, theta / (theta + mean))
        above = special.betainc(some, theta, mean / (theta + mean))
    else:
        below, above = special.gammaincc(some, mean), special.gammainc(some, mean)
    return np.where(y < 0, 0.0, below), np.where(y < 0, 1.0, above)


def quantile_residuals(
    distribution: Distribution, y: np.ndarray, mean: np.ndarray, size: Any, uniform: np.ndarray
) -> np.ndarray:
    """Dunn and Smyth's (1996): standard normal if the model is right. `uniform` spreads a count's step."""
    if isinstance(distribution, Gaussian):
        return (y - mean) * np.sqrt(size)
    below, above = tails(distribution, y, mean, size)
    if distribution.discrete:
        before, beyond = tails(distribution, y - 1, mean, size)
        below, above = uniform * below + (1 - uniform) * before, uniform * above + (1 - uniform) * beyond
    return normal_scores(below, above)


def normal_scores(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The normal quantile with these tails, taken from the smaller."""
    return np.sign(above - below) * special.ndtri(np.maximum(np.minimum(below, above), SMALLEST_TAIL))


def predictive_quantile(distribution: Distribution, means: np.ndarray, size: Any, share: Any) -> np.ndarray:
    """For each row of `means`, taken at `NODES`, a quantile of the normal mixture over them, by bisection."""
    mixture = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()

    def reached(y: np.ndarray) -> np.ndarray:
        return tails(distribution, y[:, None], means, size)[0] @ mixture >= share

    if distribution.discrete:
        low, high = np.full(len(means), -1.0), np.ceil(means[:, len(NODES) // 2]) + 1
        while (short := ~reached(high) & (high < 2.0**52)).any():
            high[short] *= 4
        high = np.minimum(high, 2.0**52)
        while (high - low > 1).any():
            middle = np.ceil((low + high) / 2)
            low, high = np.where(enough := reached(middle), low, middle), np.where(enough, middle, high)
        return np.where(high < 2.0**52, high, np.inf)
    centre = means[:, len(NODES) // 2]
    low, high = np.full(len(means), -100.0), np.full(len(means), 100.0)  # on the scale of log(y / centre)
    for _ in range(36):
        middle = (low + high) / 2
        enough = reached(centre * np.exp(middle))
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(high < 100, centre * np.exp(high), np.inf)
