"""The negative binomial's θ, by maximum likelihood in turn with the coefficients."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from abline.models.glm.families import NegativeBinomial
from abline.models.glm.newton import Point
from abline.models.glm.problem import Problem, Rows

MOST_ROUNDS = 100
TOLERANCE = 1e-8  # on log θ, in standard errors
SERIES_FROM = 1e3  # where differences of digammas start to lose digits


def with_theta(
    problem: Problem, point: Point, refit: Callable[[Problem, Point], Point]
) -> tuple[Problem, Point, float]:
    """From the Poisson fit: the problem at the best θ, its solution, and θ's standard error.

    θ is infinite if the counts vary no more than Poisson counts.
    """
    link = problem.distribution.link
    excess, squares = _total(problem, point, lambda y, mean: (np.square(y - mean) - y, mean * mean))
    if not excess > 1e-10 * squares:
        return problem, point, math.nan
    theta = squares / excess
    for _ in range(MOST_ROUNDS):
        best, information = _best_theta(problem, point, theta)
        settled = abs(math.log(best / theta)) * math.sqrt(information) <= TOLERANCE
        moved, theta = math.isfinite(getattr(problem.distribution, "theta", 0.0)), best
        problem = replace(problem, distribution=NegativeBinomial(link, theta))
        point = refit(problem, point)
        if (settled and moved) or not point.converged:
            return problem, point, theta / math.sqrt(information) if information else math.nan
    return problem, replace(point, converged=False), math.nan


def _best_theta(problem: Problem, point: Point, theta: float) -> tuple[float, float]:
    """Newton's method on log θ within a bracket, and the information about log θ."""
    low, high, place = -math.inf, math.inf, math.log(theta)
    for _ in range(MOST_ROUNDS):
        theta = math.exp(place)
        score, slope = _total(problem, point, lambda y, mean, theta=theta: _derivatives(y, mean, theta))
        score, information = theta * score, -theta * (theta * slope + score)
        low, high = (place, high) if score > 0 else (low, place)
        step = float(np.clip(score / information if information > 0 else math.copysign(2, score), -2, 2))
        if high - low < 1e-12 or (
            information > 0 and abs(step) * math.sqrt(information) <= 1e-5 > abs(step) / 10
        ):
            return math.exp(place + step * (high - low >= 1e-12)), max(information, 0.0)
        place = place + step if low < place + step < high else (low + high) / 2
    return theta, max(information, 0.0)


def _derivatives(y: np.ndarray, mean: np.ndarray, theta: float) -> tuple[np.ndarray, np.ndarray]:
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


def _total(problem: Problem, point: Point, terms: Callable[..., tuple[np.ndarray, ...]]) -> tuple[float, ...]:
    link, centred, origin = problem.distribution.link, point.centred, point.frame.origin

    def sums(rows: Rows) -> tuple[float, ...]:
        mean = link.inverse(rows.x.times(centred, origin) + rows.offset)
        return tuple(float(np.sum(rows.prior * term)) for term in terms(rows.y, mean))

    return problem.total(sums)
