"""From a Problem to the supremum of its likelihood: the start, separation, and optima on an edge."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import joined
from abline.models.glm.cone import Undecided
from abline.models.glm.newton import Point, approach, climb, deviance_at
from abline.models.glm.problem import Problem, Rows, can_separate, edges
from abline.models.glm.response import outcome
from abline.models.glm.separation import Separation, find_separation
from abline.models.glm.theta import with_theta
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.results.errors import AblineError

ROUGH = 1e-5  # the relative error that a start may have
PILOT_FROM, PILOT_SHARE, PILOT_CELLS = 50_000, 24, 1 << 21
PILOT_STEPS = 6  # if it needs more, the pilot was a poor guide
CUSHIONS = 10.0 ** -np.arange(1, 11)
ON_EDGE = 1e-7


class Survey(NamedTuple):
    """Of the response and the prior weights."""

    weight: float
    total: float
    lightest: float
    low_offset: float
    high_offset: float

    @property
    def mean(self) -> float:
        return self.total / self.weight


@dataclass(frozen=True)
class Maximum:
    """
    Attributes:
        problem: With θ in its distribution, and without separated rows.
        frame: A basis of all the rows, which gives the model's rank and aliased columns.
        on_edge: How many rows have a fitted mean on the edge of its range.
    """

    problem: Problem
    point: Point
    frame: Basis
    survey: Survey
    separation: Separation | None = None
    on_edge: int = 0
    theta_se: float = math.nan


def maximise(problem: Problem, estimate_theta: bool = False) -> Maximum:
    survey, separable = _survey(problem), can_separate(problem.distribution)
    point, separation = _from_pilot(problem, survey), None
    if point is None:
        point = _started(problem, survey, until_collapse=separable)
        frame = point.frame
        if separable and not _overlaps(point, survey):
            problem, point, separation = _beyond_separation(problem, point, survey)
    else:
        frame = point.frame
    point, on_edge = _within_edges(problem, point, survey)
    theta_se = math.nan
    if estimate_theta and point.converged and point.rows:

        def refit(problem: Problem, point: Point) -> Point:
            nonlocal on_edge
            point, on_edge = _within_edges(problem, climb(problem, point), survey)
            return point

        problem, point, theta_se = with_theta(problem, point, refit)
    return Maximum(problem, point, frame, survey, separation, on_edge, theta_se)


def _survey(problem: Problem) -> Survey:
    def of_batch(batch: Batch) -> Survey:
        response, offset = outcome(batch), batch.offset
        weights = response.weights
        if weights is None:
            return Survey(len(batch), float(response.y.sum()), 1.0, np.min(offset), np.max(offset))
        return Survey(weights.sum(), weights @ response.y, weights.min(), np.min(offset), np.max(offset))

    def merged(a: Survey, b: Survey) -> Survey:
        return Survey(a[0] + b[0], a[1] + b[1], min(a[2], b[2]), min(a[3], b[3]), max(a[4], b[4]))

    return problem.sample.reduce(of_batch, merged)


def _from_pilot(problem: Problem, whole: Survey) -> Point | None:
    """Start a long table from the fit to a few of its rows, which saves the first half of the passes.

    If those rows have full rank and are not separated, neither is the table.
    """
    sample = problem.sample
    stride = max(PILOT_SHARE, sample.census.used * problem.width // PILOT_CELLS) | 1
    if sample.census.used < max(PILOT_FROM, 50 * stride * problem.width) or not problem.width:
        return None
    few = joined(list(sample.map(lambda batch: batch.take(np.flatnonzero(batch.positions % stride == 0)))))
    if not len(few):
        return None
    pilot = replace(problem, sample=sample.holding(few))
    survey, separable = _survey(pilot), can_separate(problem.distribution)
    try:
        point = _started(pilot, survey, until_collapse=separable)
    except AblineError:
        return None
    if point.frame.aliases or not point.converged or (separable and not _overlaps(point, survey)):
        return None
    point = approach(problem, point, survey.weight / whole.weight)
    brief = replace(problem, max_iterations=min(problem.max_iterations, PILOT_STEPS))
    point = climb(brief, replace(point, iterations=0))
    return point if point.converged else None


def _started(problem: Problem, survey: Survey, until_collapse: bool = False) -> Point:
    """Climb from one step of scoring at the responses or, if that leaves the range, from a constant mean."""
    if not problem.width:
        point = climb(problem, Point.at(Basis.of_root(np.zeros((0, 0))), np.zeros(0)))
        return _required(problem, point)
    distribution, reader = problem.distribution, problem.reader()

    def working(batch: Batch) -> tuple[Matrix, np.ndarray]:
        rows = reader(batch)
        eta = distribution.link(distribution.start(rows.y, rows.prior)) if len(rows.y) else rows.y
        scores, weights = distribution.scoring(rows.y, eta)
        return rows.x.beside(eta - rows.offset + scores / weights), weights * rows.prior

    solution = problem.sample.least_squares(working, tolerance=ROUGH)
    frame, place = solution.basis, solution.effects[:, 0].copy()
    if solution.sums.intercept:
        place[0] += solution.sums.origin[-1] * math.sqrt(solution.sums.weight)
    point = climb(problem, Point.at(frame, place), until_collapse)
    if math.isfinite(point.deviance):
        return point

    def constant(batch: Batch) -> np.ndarray:
        matrix, weights = working(batch)
        return matrix.transpose_times(weights, np.append(frame.origin, 0.0))[:-1]

    ones = rounded(frame.whitener.T @ problem.sample.total(constant)[:, None])[:, 0]
    level = distribution.link(distribution.start(np.array([survey.mean]), survey.weight))[0]
    for offset in (survey.low_offset, survey.high_offset):
        start = Point.at(frame, ones * (level - offset))
        if math.isfinite(deviance_at(problem, start)):
            return _required(problem, climb(problem, start, until_collapse))
    return _required(problem, point)


def _required(problem: Problem, point: Point) -> Point:
    if not math.isfinite(point.deviance):
        distribution = problem.distribution
        raise AblineError(
            f"No coefficients were found that keep every mean in the range of the {distribution.name} family "
            f"under the {distribution.link.name} link. Add an intercept, check the offset, or use another "
            "link."
        )
    return point


def _overlaps(point: Point, survey: Survey) -> bool:
    """Whether the fit itself proves that there is no separation.

    Along a separating direction, the information is at most a small multiple of the decrement times the
    largest squared margin, and the starting information is at least that square times the lightest weight.
    """
    floor = point.least_information * min(survey.lightest, 1.0)
    return point.converged and not point.collapsed and floor > 1e5 * point.decrement


def _beyond_separation(
    problem: Problem, point: Point, survey: Survey
) -> tuple[Problem, Point, Separation | None]:
    try:
        separation = find_separation(problem, point.frame) if point.frame.rank else None
    except Undecided:
        separation = None  # the climb will then say if it does not converge
    if separation is None:
        left = replace(problem, max_iterations=problem.max_iterations - point.iterations)
        return problem, point if point.converged else climb(left, point), None
    rest = replace(problem, dropped=separation.directions.moves)
    if separation.rows < problem.sample.census.used:
        return rest, _started(rest, survey), separation
    nothing = Point.at(Basis.of_root(np.zeros((problem.width, 0))), np.zeros(0))
    return rest, replace(nothing, deviance=0.0, pearson=0.0, converged=True), separation


def _within_edges(problem: Problem, point: Point, survey: Survey) -> tuple[Point, int]:
    """Halving stalls short of an optimum on the edge of the means' range, so follow a barrier's
    path there.
    """
    low, high = edges(problem.distribution)
    if (np.isinf(low) and np.isinf(high)) or not point.rows:
        return point, 0
    unit = 1.0 if np.isfinite(high) else survey.mean or 1.0
    if point.converged and not _on_edge(problem, point, unit):
        return point, 0
    point = _started(replace(problem, cushion=CUSHIONS[0] * unit), survey)
    for cushion in CUSHIONS[1:]:
        point = climb(replace(problem, cushion=cushion * unit), point)
    if on_edge := _on_edge(problem, point, unit):
        return replace(point, deviance=deviance_at(problem, point)), on_edge
    return climb(problem, point), 0


def _on_edge(problem: Problem, point: Point, unit: float) -> int:
    link, (low, high) = problem.distribution.link, edges(problem.distribution)
    centred, origin = point.centred, point.frame.origin

    def count(rows: Rows) -> int:
        mean = link.inverse(rows.x.times(centred, origin) + rows.offset)
        return int((np.minimum(mean - low, high - mean) < ON_EDGE * unit).sum())

    return problem.total(count)
