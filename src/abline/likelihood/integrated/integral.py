"""−log ∫ p(y | η + ZΛu) N(u; 0, I) du and its exact gradient, by Laplace's method or adaptive quadrature.

Both expand about the mode û, where the curvature is A = I + Λ'Z'WZΛ (Pinheiro and Bates, 1995). The gradient
follows û and A as they move with the parameters, which takes one more solve with A.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from abline.likelihood.integrated.density import Density
from abline.numerics.covariance.effects import Grouping, sums, times
from abline.numerics.covariance.penalised import Factorise, Penalised

MOST_STEPS, MOST_HALVINGS = 100, 40
# Lengths of a step in u, under A. The last leaves an error of its square.
SAFE, SETTLED = 0.05, 1e-9
NEGLIGIBLE_WEIGHT = 1e-200


@dataclass(frozen=True)
class Mode:
    """The likeliest effects u, and the rows' terms there. `z` is ZΛ, and `eta` includes the effects."""

    z: Sequence[Grouping]
    effects: Sequence[np.ndarray]
    eta: np.ndarray
    score: np.ndarray
    curvature: np.ndarray
    penalised: Penalised


@dataclass(frozen=True)
class Integral:
    """The negative log-likelihood, and its derivatives in each row's η, in its ZΛ, and along a change.

    All are by row. Summed over rows that share no group with any others, they are those of these rows' part.
    """

    value: float
    of_eta: np.ndarray
    of_z: Sequence[np.ndarray]
    of_change: np.ndarray | float


@dataclass(frozen=True)
class _Average:
    """What a rule gives while its nodes are held still, and how it responds to their moving.

    Attributes:
        score, moments: The posterior means of each row's score, and of that times its effects (k × rows).
        of_mode: The derivative in û.
        share: For each row, the derivative in A as a multiple of Laplace's.
    """

    value: float
    score: np.ndarray
    moments: Sequence[np.ndarray]
    of_change: np.ndarray | float
    of_mode: np.ndarray | float = 0.0
    share: np.ndarray | float = 1.0


def find_mode(
    density: Density,
    fixed: np.ndarray,
    z: Sequence[Grouping],
    factorise: Factorise,
    effects: Sequence[np.ndarray],
) -> Mode:
    """Newton's method from these effects. It raises LinAlgError if there is no smooth maximum."""

    def objective(eta: np.ndarray, effects: Sequence[np.ndarray]) -> float:
        return float(density.loss(eta).sum() + _squares(effects) / 2)

    eta, value, last = fixed + times(z, effects), None, np.inf
    for _ in range(MOST_STEPS):
        score, curvature = density.newton(eta)
        try:
            penalised, concave = factorise(z, curvature), True
        except np.linalg.LinAlgError:
            penalised, concave = factorise(z, density.information(eta)), False
        pulls = [total - own for total, own in zip(sums(z, score), effects, strict=True)]
        steps = penalised.solve(pulls)
        length = max(np.abs(step * pull).max() for step, pull in zip(steps, pulls, strict=True)) ** 0.5
        if concave and (length < SETTLED or last / 2 < length < 1e3 * SETTLED):
            return Mode(z, effects, eta, score, curvature, penalised)
        if not np.isfinite(length):
            break
        change, last = times(z, steps), length
        guarded = length > SAFE or not concave or np.abs(change).max() > 1
        value = (objective(eta, effects) if value is None else value) if guarded else None
        for halvings in range(MOST_HALVINGS):
            moved = [own + step / 2**halvings for own, step in zip(effects, steps, strict=True)]
            trial = eta + change / 2**halvings
            if value is None or (lower := objective(trial, moved)) <= value + 1e-12 * abs(value):
                eta, effects, value = trial, moved, None if value is None else lower
                break
        else:
            break
    raise np.linalg.LinAlgError("The random effects have no mode.")


def integrate(
    density: Density,
    mode: Mode,
    groupings: Sequence[Grouping],
    points: int,
    change: tuple[Density, Density] | None = None,
) -> Integral:
    """`groupings` is Z without Λ. `change` is two densities close on either side of this one."""
    z, curvature = mode.z, mode.curvature
    average = _laplace(density, mode, change) if points == 1 else _quadrature(density, mode, points, change)
    pulled = [average.share * part for part in mode.penalised.pulled(z)]
    variances = sum(np.einsum("ai,ai->i", part, own.columns) for part, own in zip(pulled, z, strict=True))
    tilt = density.curvature_slope(mode.eta, curvature) * variances / 2
    adjoint = mode.penalised.solve([total + average.of_mode for total in sums(z, tilt)])
    shift = times(z, adjoint)
    indirect = tilt - curvature * shift
    of_z = [
        (
            indirect * effects.take(plain.codes, axis=1)
            + mode.score * own.take(plain.codes, axis=1)
            + curvature * pull
            - moment
        )
        for plain, effects, own, pull, moment in zip(
            groupings, mode.effects, adjoint, pulled, average.moments, strict=True
        )
    ]
    of_change = average.of_change
    if change:
        scores, curvatures = np.subtract(change[1].newton(mode.eta), change[0].newton(mode.eta))
        of_change += curvatures * variances / 2 + scores * shift - (change[1].saturated - change[0].saturated)
    return Integral(average.value - density.saturated.sum(), indirect - average.score, of_z, of_change)


def _laplace(density: Density, mode: Mode, change: tuple[Density, Density] | None) -> _Average:
    value = density.loss(mode.eta).sum() + (_squares(mode.effects) + mode.penalised.log_determinant) / 2
    moments = [mode.score * own.take(z.codes, axis=1) for own, z in zip(mode.effects, mode.z, strict=True)]
    of_change = change[1].loss(mode.eta) - change[0].loss(mode.eta) if change else 0.0
    return _Average(float(value), mode.score, moments, of_change)


def _quadrature(
    density: Density, mode: Mode, points: int, change: tuple[Density, Density] | None
) -> _Average:
    """For one scalar effect. Each level's terms are scaled by their value at its mode, the greatest."""
    (z,), ((centre,),) = mode.z, mode.effects
    sd = np.sqrt(mode.penalised.posterior.blocks(0)[:, 0, 0])
    reach, plain = z.columns[0] * sd[z.codes], replace(z, columns=np.ones((1, 1)))

    def totals(values: np.ndarray) -> np.ndarray:
        """Rows → levels, for each of some nodes."""
        return plain.sums(values)[0]

    peak = totals(density.loss(mode.eta)[None])[0] + centre**2 / 2
    mass, changes, score, tilted = np.zeros(z.levels), np.zeros(z.levels), 0.0, 0.0
    first, second = np.zeros(z.levels), np.zeros(z.levels)
    for nodes, log_weights in _blocks(points, len(reach)):
        eta = mode.eta + nodes[:, None] * reach
        heights = peak - totals(density.loss(eta)) - np.square(centre + nodes[:, None] * sd) / 2
        weights = np.exp(heights + log_weights[:, None])
        dead = ~(weights > NEGLIGIBLE_WEIGHT)  # also where η is out of its range
        if dead.any():
            weights[dead] = 0.0
            eta = np.where(dead.take(z.codes, axis=1), mode.eta, eta)
        scores = density.score(eta) * weights.take(z.codes, axis=1)
        score, tilted = score + scores.sum(axis=0), tilted + nodes @ scores
        mass, first, second = mass + weights.sum(axis=0), first + nodes @ weights, second + nodes**2 @ weights
        if change:
            changes += (weights * totals(change[1].loss(eta) - change[0].loss(eta))).sum(axis=0)
    score, tilted, first, second = score / mass[z.codes], tilted / mass[z.codes], first / mass, second / mass
    of_mode = centre + sd * first - sums([z], score)[0][0]
    of_sd = centre * first + sd * second - sums([z], tilted)[0][0]
    return _Average(
        float((peak - np.log(mass * sd)).sum()),
        score,
        [(score * centre[z.codes] + tilted * sd[z.codes])[None]],
        (changes / mass)[z.codes] / np.bincount(z.codes)[z.codes] if change else 0.0,
        of_mode,
        (1 - sd * of_sd)[z.codes],
    )


def _blocks(points: int, rows: int) -> list[np.ndarray]:
    """The rule's nodes and log weights, a few at a time so that the work stays in the cache."""
    return np.array_split(_rule(points), min(points, points * rows // 50_000 + 1), axis=1)


@cache
def _rule(points: int) -> np.ndarray:
    """Gauss–Hermite nodes, and the logs of their weights over the normal density's shape."""
    from scipy.special import roots_hermitenorm

    nodes, weights = roots_hermitenorm(points)
    return np.array([nodes, np.log(weights / weights.sum()) + nodes**2 / 2])


def _squares(effects: Sequence[np.ndarray]) -> float:
    return float(sum(np.vdot(own, own) for own in effects))
