"""The negative binomial's θ, by maximum likelihood in turn with the coefficients."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from abline.likelihood.families import NegativeBinomial
from abline.likelihood.links import Link
from abline.likelihood.problem import Rows
from abline.likelihood.solve import Maximum

MOST_ROUNDS = 100
TOLERANCE = 1e-8  # on log θ, in standard errors
SERIES_FROM = 1e3  # where differences of digammas start to lose digits


def with_theta(maximum: Maximum, link: Link) -> tuple[Maximum, float]:
    """From the Poisson fit: the maximum at the best θ, and θ's standard error.

    θ is infinite if the counts vary no more than Poisson counts.
    """
    if not (maximum.point.converged and maximum.point.rows):
        return maximum, math.nan
    excess, squares = _total(maximum, link, lambda y, mean: (np.square(y - mean) - y, mean * mean))
    if not excess > 1e-10 * squares:
        return maximum, math.nan
    theta = squares / excess
    for turn in range(MOST_ROUNDS):
        best, information = _best_theta(maximum, link, theta)
        settled = turn and abs(math.log(best / theta)) * math.sqrt(information) <= TOLERANCE
        theta = best
        maximum = maximum.again(replace(maximum.problem, loss=NegativeBinomial(link, theta)))
        if settled or not maximum.point.converged:
            return maximum, theta / math.sqrt(information) if information else math.nan
    return replace(maximum, point=replace(maximum.point, converged=False)), math.nan


def _best_theta(maximum: Maximum, link: Link, theta: float) -> tuple[float, float]:
    """Newton's method on log θ within a bracket, and the information about log θ."""
    low, high, place = -math.inf, math.inf, math.log(theta)
    for _ in range(MOST_ROUNDS):
        theta = math.exp(place)
        score, slope = _total(maximum, link, lambda y, mean, theta=theta: theta_derivatives(y, mean, theta))
        score, information = theta * score, -theta * (theta * slope + score)
        low, high = (place, high) if score > 0 else (low, place)
        step = float(np.clip(score / information if information > 0 else math.copysign(2, score), -2, 2))
        if high - low < 1e-12 or (
            information > 0 and abs(step) * math.sqrt(information) <= 1e-5 > abs(step) / 10
        ):
            return math.exp(place + step * (high - low >= 1e-12)), max(information, 0.0)
        place = place + step if low < place + step < high else (low + high) / 2
    return theta, max(information, 0.0)


def theta_derivatives(y: np.ndarray, mean: np.ndarray, theta: float) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's log-likelihood in θ, arranged so that nothing cancels as θ grows."""
    excess = (y - mean) / (theta + mean)
    first, second = _gamma_remainders(theta + y)
    first_at_zero, second_at_zero = _gamma_remainders(np.array([theta]))
    score = first - first_at_zero + np.log1p(excess) - excess
    return score, second - second_at_zero + excess * excess / (theta + y)


def _gamma_remainders(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ψ(z) − log z and its derivative."""
    if z.min(initial=np.inf) >= SERIES_FROM:
        return -(1 + (1 - 0.1 / z**2) / (6 * z)) / (2 * z), (0.5 + (1 - 0.2 / z**2) / (6 * z)) / z**2
    distinct, back = np.unique(z, return_inverse=True)  # counts repeat, and the trigamma is slow
    return (special.psi(distinct) - np.log(distinct))[back], (special.zeta(2, distinct) - 1 / distinct)[back]


def _total(maximum: Maximum, link: Link, terms: Callable[..., tuple[np.ndarray, ...]]) -> tuple[float, ...]:
    centred, origin = maximum.point.centred, maximum.point.frame.origin

    def sums(rows: Rows) -> tuple[float, ...]:
        mean = link.inverse(rows.x.times(centred, origin) + rows.offset)
        return tuple(float(np.sum(rows.prior * term)) for term in terms(rows.y, mean))

    return maximum.problem.total(sums)
