"""Newton's method with step-halving, one pass over the rows for each step.

The rank is settled once, by least squares at the starting weights. The steps are then taken in that solve's
orthonormal coordinates, so offsets and units cost nothing and no column drops out as the weights change.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from abline.models.glm.problem import Problem, Rows
from abline.models.glm.sweep import Sums, quick_sweep, sweep
from abline.numerics.double_double import Extended, rounded
from abline.numerics.solution import Basis

TOLERANCE = 1e-14  # on the squared length of a step, in standard errors
MANY_ROWS = 1000  # with more it widens, since a standard error then changes the weights less
STALLED = 1e-8  # a step this short that does not shrink is rounding error
ROUNDING = 1e-29  # the squared relative error of a linear predictor
ILL_CONDITIONED = 1e3  # beyond this, rows are whitened before their cross-products are taken
COLLAPSED = 1e-6  # the share of the starting information left in some direction
MOST_HALVINGS = 50


@dataclass(frozen=True)
class Point:
    """Coefficients, and what a pass found there.

    Attributes:
        frame: The basis at the starting weights.
        place: The coefficients in its coordinates.
        rotation: From the coordinates that are orthonormal under Fisher's weights here to the frame's.
        whitening: Whether cross-products of the columns themselves would lose too many digits.
        noise: The deviance that rounding alone would give.
        decrement: The fall in deviance that the last step promised.
    """

    frame: Basis
    place: np.ndarray
    rotation: np.ndarray
    whitening: bool
    deviance: float = math.inf
    pearson: float = math.nan
    rows: int = 0
    noise: float = 0.0
    decrement: float = math.inf
    iterations: int = 0
    converged: bool = False

    @classmethod
    def at(cls, frame: Basis, place: np.ndarray, whitening: bool = False) -> Point:
        return cls(frame, place, np.eye(frame.rank), whitening or frame.precise)

    @property
    def centred(self) -> Extended:
        return (self.frame.whitener @ self.place[:, None])[:, 0] if self.place.size else self.values

    @property
    def values(self) -> np.ndarray:
        return self.frame.root @ self.place

    @property
    def basis(self) -> Basis:
        frame = self.frame
        return replace(frame, root=frame.root @ self.rotation, whitener=frame.whitener @ self.rotation)

    @property
    def least_information(self) -> float:
        """A lower bound on the information in any direction, as a share of that at the start."""
        return 1 / max(float(np.square(self.rotation).sum(axis=1).max(initial=0)) * len(self.place), 1e-300)

    @property
    def collapsed(self) -> bool:
        return bool(np.square(self.rotation).sum(axis=1).max(initial=0) > 1 / COLLAPSED)


def climb(problem: Problem, point: Point, until_collapse: bool = False) -> Point:
    """Iterate from `point`, whose deviance is returned as infinite if its means are out of range."""
    point = replace(point, converged=False, decrement=math.inf, deviance=math.inf)
    sums, limit = _sums(problem, point), point.iterations + problem.max_iterations
    while sums.sound:
        previous = point.decrement
        measured, step = _measured(point, sums)
        if measured.whitening and not point.whitening:
            point = measured
            sums = _sums(problem, point)
            continue
        point = measured
        if step is None:
            break
        if _settled(point, step, previous):
            return replace(point, place=point.place + step, converged=True)
        if point.iterations >= limit or (until_collapse and point.collapsed):
            break
        if (better := _descended(problem, point, step)) is None:
            break
        point, sums = better
    return point


def approach(problem: Problem, point: Point, share: float) -> Point:
    """Three cheap steps from the fit to a `share` of the weight. Only the second takes the information.

    Nothing checks them: `climb` must follow.
    """
    if point.whitening or not problem.distribution.canonical:
        return point
    whitener, root = rounded(point.frame.whitener), math.sqrt(share) * point.rotation
    for informed, precision in ((False, np.float32), (True, np.float32), (False, np.float64)):
        gradient, information = quick_sweep(
            problem, rounded(point.centred), point.frame.origin, informed, precision
        )
        if informed and np.isfinite(information).all():
            fresh = _inverse_root(whitener.T @ information @ whitener)
            root = root if fresh is None else fresh
        if np.isfinite(gradient).all():
            point = replace(point, place=point.place + root @ (gradient @ whitener @ root))
    return point


def deviance_at(problem: Problem, point: Point) -> float:
    distribution, centred, origin = problem.distribution, point.centred, point.frame.origin

    def deviance(rows: Rows) -> float:
        eta = rows.x.times(centred, origin) + rows.offset
        return float(np.sum(rows.prior * distribution.deviance(rows.y, eta)))

    return problem.total(deviance)


def _settled(point: Point, step: np.ndarray, previous: float) -> bool:
    scale = point.deviance / max(point.rows, 1)
    tolerance = TOLERANCE * max(scale, point.deviance / MANY_ROWS)
    # Coefficients that run off to infinity gain ever less, but their steps stay as long.
    steady = step @ step <= 1e-12 * (point.place @ point.place) + 1e-10 * scale + point.noise
    stalled = previous / 2 <= point.decrement <= STALLED * scale + 1e6 * point.noise
    return bool(steady and (stalled or point.decrement <= tolerance + point.noise))


def _descended(problem: Problem, point: Point, step: np.ndarray) -> tuple[Point, Sums] | None:
    """The longest of the step and its halves that lowers the deviance, as far as rounding lets one tell."""
    ceiling = (
        point.deviance + 1e-11 * point.deviance + math.sqrt(point.noise * (point.deviance + point.noise))
    )
    ceiling += STALLED * point.deviance / max(point.rows, 1)
    for halvings in range(MOST_HALVINGS):
        trial = replace(point, place=point.place + step / 2**halvings, iterations=point.iterations + 1)
        if halvings and not deviance_at(problem, trial) <= ceiling:
            continue
        sums = _sums(problem, trial)
        if sums.sound and sums.deviance <= ceiling:
            return trial, sums
    return None


def _measured(point: Point, sums: Sums) -> tuple[Point, np.ndarray | None]:
    """The point with what the pass found, and Newton's step; Fisher's if the deviance is not convex here."""
    found = replace(
        point,
        deviance=max(sums.deviance, 0.0),
        pearson=sums.pearson,
        rows=sums.rows,
        noise=ROUNDING * sums.size,
    )
    gradient, fisher, observed = sums.gradient, sums.fisher, sums.observed
    if not point.whitening:
        whitener = rounded(point.frame.whitener) @ point.rotation
        gradient, fisher = gradient @ whitener, whitener.T @ fisher @ whitener
        observed = whitener.T @ observed @ whitener if np.ndim(observed) else observed
    if (turn := _inverse_root(fisher)) is None:
        return replace(found, whitening=True), None
    whitening = point.whitening or (
        (sums.fisher.diagonal() @ np.square(whitener @ turn)).max(initial=0) > ILL_CONDITIONED**2
    )
    newton = _inverse_root(observed) if np.ndim(observed) else None
    root = turn if newton is None else newton
    decrement = float(max(np.square(gradient @ either).sum() for either in (root, turn)))
    found = replace(found, rotation=point.rotation @ turn, whitening=bool(whitening), decrement=decrement)
    return found, point.rotation @ (root @ (gradient @ root))


def _inverse_root(information: np.ndarray) -> np.ndarray | None:
    try:
        root = np.linalg.inv(np.linalg.cholesky(information).T)
    except np.linalg.LinAlgError:
        return None
    return root if np.abs(root).max(initial=0) < 1e100 else None


def _sums(problem: Problem, point: Point) -> Sums:
    return sweep(
        problem, point.centred, point.frame.origin, point.basis.whitener if point.whitening else None
    )
