"""Minimising a deviance of a few parameters, given its gradient.

BFGS does the walking. A point counts as the minimum only if a fresh Hessian there promises no further gain
and shows no way down from a saddle. Parameters should be on scales on which a step of 1 is large.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from abline.numerics.bfgs import updated_inverse

# Gains in deviance that a Newton step promises. A gain of g is a distance of √g standard errors.
AIM, CONVERGED, CONVERGED_IN_NOISE = 1e-14, 1e-11, 1e-6
MOST_ROUNDS, MOST_STALLS, MOST_STEPS, MOST_TRIALS = 30, 3, 25, 12
LONGEST_STEP = 2.0
DIFFERENCE = 3e-4
FLAT = 1e-10  # curvature, relative to the greatest, that differences cannot tell from none

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
# Gives new coordinates about a point: their objective, and the point in them.
Recentre = Callable[[np.ndarray], tuple[Objective, np.ndarray]]
# A cheap stand-in for the Hessian, from the point that was last evaluated and its gradient.
Guess = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Effort:
    """The gain at which BFGS stops, that which counts as none, and how the Hessian is differenced."""

    aim: float = AIM
    converged: float = CONVERGED
    difference: float = DIFFERENCE
    central: bool = True


THOROUGH = Effort()


@dataclass(frozen=True)
class Minimum:
    """`point` and `hessian` are in the last coordinates that `recentre` gave."""

    point: np.ndarray
    value: float
    hessian: np.ndarray
    converged: bool


@dataclass(frozen=True)
class _Place:
    point: np.ndarray
    value: float
    gradient: np.ndarray

    @classmethod
    def at(cls, objective: Objective, point: np.ndarray) -> "_Place":
        try:
            with np.errstate(all="ignore"):
                value, gradient = objective(point)
        except np.linalg.LinAlgError:
            value, gradient = math.inf, np.full(len(point), np.nan)
        return cls(point, value if np.isfinite(value + gradient.sum()) else math.inf, gradient)


def minimise(
    recentre: Recentre, start: np.ndarray, effort: Effort = THOROUGH, guess: Guess | None = None
) -> Minimum:
    point, previous, stalls = start, math.inf, 0
    for turn in range(MOST_ROUNDS):
        objective, point = recentre(point)
        here = _Place.at(objective, point)
        if guess and not turn:
            hessian = _guessed(guess, here)
        else:
            hessian = _hessian(objective, here, effort.difference, effort.central and turn > 0)
        if not np.isfinite(here.value + hessian.sum()):
            break
        curvatures, axes = np.linalg.eigh(hessian)
        inverse = positive_inverse(curvatures, axes)
        stalls += turn > 1 and previous - here.value < CONVERGED_IN_NOISE
        gain = here.gradient @ inverse @ here.gradient / 2
        previous = here.value
        if turn and gain < (CONVERGED_IN_NOISE if stalls else effort.converged):
            lower = _escape(objective, here, axes[:, curvatures < 0])
            if lower is None:
                return Minimum(point, here.value, hessian, True)
            here = lower
        elif stalls > MOST_STALLS:
            break
        point = _bfgs(objective, here, inverse, effort.aim).point
    return Minimum(point, previous, hessian, False)


def approach(recentre: Recentre, start: np.ndarray, guess: Guess, aim: float) -> np.ndarray:
    """A point from which BFGS expects no more gain than `aim`, with no check that it is a minimum."""
    objective, point = recentre(start)
    here = _Place.at(objective, point)
    hessian = _guessed(guess, here)
    if not np.isfinite(hessian).all():
        return point
    return _bfgs(objective, here, positive_inverse(*np.linalg.eigh(hessian)), aim).point


def positive_inverse(curvatures: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Of the Hessian with its curvatures made positive."""
    return axes / np.maximum(np.abs(curvatures), FLAT * np.abs(curvatures).max(initial=1.0)) @ axes.T


def _guessed(guess: Guess, here: _Place) -> np.ndarray:
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        if math.isfinite(here.value):
            return guess(here.point, here.gradient)
    return np.full((len(here.point),) * 2, np.nan)


def _hessian(objective: Objective, here: _Place, difference: float, central: bool) -> np.ndarray:
    size = len(here.point)
    rows = np.empty((size, size))
    for row, step in zip(rows, difference * np.eye(size), strict=True):
        behind = _Place.at(objective, here.point - step) if central else here
        row[:] = _Place.at(objective, here.point + step).gradient - behind.gradient
    return (rows + rows.T) / (2 * difference * (1 + central))


def _escape(objective: Objective, here: _Place, downhill: np.ndarray) -> _Place | None:
    """A lower place along the most negative curvature, if that is more than rounding."""
    for axis in downhill.T[:1]:
        for length in 0.25 ** np.arange(5):
            there = _Place.at(objective, here.point + length * axis)
            if there.value < here.value - _noise(here.value):
                return there
    return None


def _bfgs(objective: Objective, here: _Place, inverse: np.ndarray, aim: float) -> _Place:
    for _ in range(MOST_STEPS + len(here.point)):
        direction = -inverse @ here.gradient
        if -here.gradient @ direction < 2 * aim:
            break
        there = _step(objective, here, direction * min(1.0, LONGEST_STEP / np.abs(direction).max()))
        if there is None or (there.point == here.point).all():
            break
        moved, change = there.point - here.point, there.gradient - here.gradient
        if (updated := updated_inverse(inverse, moved, change)) is not None:
            inverse = updated
        else:  # concave along the step, so the next may be longer
            inverse = inverse + 2 * np.outer(moved, moved) / -(here.gradient @ moved)
        here = there
    return here


def _step(objective: Objective, here: _Place, step: np.ndarray) -> _Place | None:
    """Backtrack. Near the minimum rounding hides the gain, and the slope decides (Hager and Zhang, 2005)."""
    for _ in range(MOST_TRIALS):
        there = _Place.at(objective, here.point + step)
        slope, rise = here.gradient @ step, there.value - here.value
        if -slope > _noise(here.value):
            if rise <= 1e-4 * slope:
                return there
            step = step * np.clip(slope / (2 * (slope - rise)), 0.1, 0.5)
        elif rise <= CONVERGED_IN_NOISE + _noise(here.value) and there.gradient @ step < -0.9 * slope:
            return there
        else:
            step = step / 4
    return None


def _noise(value: float) -> float:
    return 1e-8 + 1e-13 * abs(value)
