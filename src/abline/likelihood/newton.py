"""Newton's method with step-halving, one pass over the rows for each step.

The rank is settled once, by least squares at the starting weights. The steps are then taken in that solve's
orthonormal coordinates, so offsets and units cost nothing and no column drops out as the weights change.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from abline.likelihood.problem import Objective, Rows
from abline.likelihood.sweep import Sums, quick_sweep, sweep
from abline.numerics.double_double import Extended, rounded
from abline.numerics.line_search import step_halving
from abline.numerics.solution import Basis

TOLERANCE = 1e-14  # on the squared length of a step, in standard errors
MANY_ROWS = 1000  # with more it widens, since a standard error then changes the weights less
STALLED = 1e-8  # a step this short that does not shrink is rounding error
ROUNDING = 1e-29  # the squared relative error of a linear predictor
ILL_CONDITIONED = 1e3  # beyond this, rows are whitened before their cross-products are taken
COLLAPSED = 1e-6  # the share of the starting information left in some direction

CANCELLING = 1e-4  # a quadratic's value below this share of the one measured has lost too many digits


class Pass(NamedTuple):
    """The sums that a pass found, and where. They are in the point's coordinates if it was `whitening`."""

    point: Point
    sums: Sums

    def in_frame(self, products: np.ndarray) -> np.ndarray:
        """One of the sums' matrices, in the frame's coordinates."""
        point = self.point
        back = np.linalg.inv(point.rotation) if point.whitening else rounded(point.frame.whitener)
        return back.T @ products @ back


@dataclass(frozen=True)
class Point:
    """Coefficients, and what a pass found there.

    Attributes:
        frame: The basis at the starting weights.
        place: The coefficients in its coordinates.
        rotation: From the coordinates that are orthonormal under the penalised information to the frame's.
        whitening: Whether cross-products of the columns themselves would lose too many digits.
        noise: The deviance that rounding alone would give.
        decrement: The fall in deviance that the last step promised.
        last: The latest pass.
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
    last: Pass | None = None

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


def penalty_on(problem: Objective, frame: Basis) -> np.ndarray:
    """The penalty on each of the frame's coordinates. A penalised column is a coordinate by itself."""
    on_columns = np.zeros(frame.rank) if problem.penalty is None else problem.penalty @ np.square(frame.root)
    return on_columns + problem.ridge


def newton(problem: Objective, point: Point, until_collapse: bool = False, same_loss: bool = False) -> Point:
    """Iterate from `point`, whose deviance is returned as infinite if its means are out of range.

    With `same_loss`, only the penalty has changed since the point was found, so its last pass still holds.
    """
    penalty, limit = penalty_on(problem, point.frame), point.iterations + problem.max_iterations
    if same_loss and point.last:
        sums, point = point.last.sums, replace(point.last.point, iterations=point.iterations, last=point.last)
    else:
        point, sums = _evaluated(problem, replace(point, last=None))
    point = replace(point, converged=False, decrement=math.inf, deviance=math.inf)
    while sums.sound:
        previous = point.decrement
        measured, step = _measured(point, sums, penalty, problem.loss.convex)
        if measured.whitening and not point.whitening:
            point, sums = _evaluated(problem, measured)
            continue
        point = measured
        if step is None:
            break
        if point.decrement < problem.rough or _settled(point, step, previous):
            place = point.place + step
            released = penalty @ (point.place**2 - place**2)  # the step trades the penalty for deviance
            deviance = max(point.deviance + released - point.decrement, 0.0) if released else point.deviance
            return replace(point, place=place, deviance=deviance, converged=True)
        if point.iterations >= limit or (until_collapse and point.collapsed):
            break
        if (better := _descended(problem, point, step, penalty)) is None:
            break
        point, sums = better
    return point


def approach(problem: Objective, point: Point, share: float) -> Point:
    """A few cheap steps from the fit to a `share` of the weight. Only one takes the information.

    Nothing checks them: `newton` must follow.
    """
    if point.whitening or not problem.loss.scoring_is_newton:
        return point
    whitener, root = rounded(point.frame.whitener), math.sqrt(share) * point.rotation
    steps = [(False, np.float32), (True, np.float32), (False, np.float64)]
    if problem.loss.stacked:  # one more gradient saves a full pass, which here costs several times as much
        steps.insert(0, steps[0])
    for informed, precision in steps:
        gradient, information = quick_sweep(
            problem, rounded(point.centred), point.frame.origin, informed, precision
        )
        if informed and np.isfinite(information).all():
            fresh = inverse_root(whitener.T @ information @ whitener)
            root = root if fresh is None else fresh
        if np.isfinite(gradient).all():
            point = replace(point, place=point.place + root @ (gradient @ whitener @ root))
    return point


def deviance_at(problem: Objective, point: Point) -> float:
    loss, centred, origin = problem.loss, point.centred, point.frame.origin

    def deviance(rows: Rows) -> float:
        eta = rows.x.times(centred, origin) + rows.offset
        return float(np.sum(rows.prior * loss.deviance(rows.y, eta)))

    return problem.total(deviance)


def _settled(point: Point, step: np.ndarray, previous: float) -> bool:
    scale = point.deviance / max(point.rows, 1)
    tolerance = TOLERANCE * max(scale, point.deviance / MANY_ROWS)
    # Coefficients that run off to infinity gain ever less, but their steps stay as long.
    steady = step @ step <= 1e-12 * (point.place @ point.place) + 1e-10 * scale + point.noise
    stalled = previous / 2 <= point.decrement <= STALLED * scale + 1e6 * point.noise
    return bool(steady and (stalled or point.decrement <= tolerance + point.noise))


def _descended(
    problem: Objective, point: Point, step: np.ndarray, penalty: np.ndarray
) -> tuple[Point, Sums] | None:
    """The longest of the step and its halves that lowers the objective, as far as rounding lets one tell."""
    value = point.deviance + penalty @ point.place**2
    ceiling = value + 1e-11 * value + math.sqrt(point.noise * (value + point.noise))
    ceiling += STALLED * value / max(point.rows, 1)

    def attempt(length: float) -> tuple[Point, Sums] | None:
        trial = replace(point, place=point.place + length * step, iterations=point.iterations + 1)
        highest = ceiling - penalty @ trial.place**2
        if length < 1 and not deviance_at(problem, trial) <= highest:
            return None
        trial, sums = _evaluated(problem, trial)
        return (trial, sums) if sums.sound and sums.deviance <= highest else None

    return step_halving(attempt)


def _evaluated(problem: Objective, point: Point) -> tuple[Point, Sums]:
    """The sums at a point. The search for a penalty takes those of a quadratic loss from its last pass."""
    last = point.last
    if last and problem.loss.quadratic and problem.penalty is not None and not point.whitening:
        sums = last.sums.moved(rounded(point.frame.whitener) @ (point.place - last.point.place))
        if sums.deviance > CANCELLING * last.sums.deviance:
            return point, sums
    sums = sweep(
        problem, point.centred, point.frame.origin, point.basis.whitener if point.whitening else None
    )
    return replace(point, last=Pass(replace(point, last=None), sums)), sums


def _measured(point: Point, sums: Sums, penalty: np.ndarray, convex: bool) -> tuple[Point, np.ndarray | None]:
    """The point with what the pass found, and Newton's step; Fisher's if the deviance is not convex here."""
    found = replace(
        point,
        deviance=max(sums.deviance, 0.0),
        pearson=sums.pearson,
        rows=sums.rows,
        noise=ROUNDING * sums.size,
    )
    gradient, fisher = sums.gradient, sums.fisher
    observed = sums.observed if isinstance(sums.observed, np.ndarray) else None
    if not point.whitening:
        whitener = rounded(point.frame.whitener) @ point.rotation
        gradient, fisher = gradient @ whitener, whitener.T @ fisher @ whitener
        observed = None if observed is None else whitener.T @ observed @ whitener
    if penalty.any():
        penalised = point.rotation.T * penalty
        gradient, fisher = gradient - penalised @ point.place, fisher + penalised @ point.rotation
        observed = None if observed is None else observed + penalised @ point.rotation
    if (turn := inverse_root(fisher)) is None:
        if convex:
            return replace(found, whitening=True), None
        return replace(found, decrement=math.inf), point.rotation @ _downhill(fisher, gradient)
    whitening = point.whitening or (
        (sums.fisher.diagonal() @ np.square(whitener @ turn)).max(initial=0) > ILL_CONDITIONED**2
    )
    exact = None if observed is None else inverse_root(observed)
    root = turn if exact is None else exact
    decrement = float(max(np.square(gradient @ either).sum() for either in (root, turn)))
    found = replace(found, rotation=point.rotation @ turn, whitening=bool(whitening), decrement=decrement)
    return found, point.rotation @ (root @ (gradient @ root))


def _downhill(hessian: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Newton's step with each curvature taken at its size, so that it leads away from a saddle."""
    curvatures, axes = np.linalg.eigh(hessian)
    sizes = np.abs(curvatures)
    return axes @ (gradient @ axes / np.maximum(sizes, 1e-15 * sizes.max() + 1e-300))


def inverse_root(information: np.ndarray) -> np.ndarray | None:
    """The upper triangle R with R R' the inverse; None unless the matrix is positive definite."""
    try:
        root = np.linalg.inv(np.linalg.cholesky(information).T)
    except np.linalg.LinAlgError:
        return None
    return root if np.abs(root).max(initial=0) < 1e100 else None
