"""From a Problem to the supremum of its likelihood: the start, separation, and optima on an edge."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from operator import add
from typing import NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.formula.rows import joined
from abline.inference.estimates import Estimates
from abline.likelihood.families import Distribution
from abline.likelihood.newton import Point, approach, deviance_at, newton
from abline.likelihood.problem import Problem, Rows
from abline.likelihood.separation import Separation, find_separation
from abline.numerics.cores import sparing_cores
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import chosen
from abline.numerics.solution import Basis
from abline.numerics.stack import Stack
from abline.results.errors import AblineError

ROUGH = 1e-5  # the relative error that a start may have
PILOT_FROM, PILOT_SHARE, PILOT_CELLS = 50_000, 24, 1 << 21
WARM_STEPS = 7  # if it needs more, the start was a poor guide
MARGINS = 10.0 ** -np.arange(1, 11)
ON_EDGE = 1e-7
VANISHING_RIDGE = 1e-11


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

    def merge(self, other: Survey) -> Survey:
        return Survey(
            self.weight + other.weight,
            self.total + other.total,
            min(self.lightest, other.lightest),
            min(self.low_offset, other.low_offset),
            max(self.high_offset, other.high_offset),
        )


@dataclass(frozen=True)
class Maximum:
    """
    Attributes:
        problem: As it was solved: without separated rows, or with the ridge that stands in for that.
        frame: A basis of all the rows, which gives the model's rank and aliased columns.
        on_edge: How many rows have a fitted mean on the edge of its range.
    """

    problem: Problem
    point: Point
    frame: Basis
    survey: Survey
    separation: Separation | None = None
    on_edge: int = 0

    @property
    def regular(self) -> bool:
        """Whether it is a stationary point, as standard errors assume."""
        return self.point.converged and not self.on_edge

    def again(self, problem: Problem) -> Maximum:
        """The maximum under another penalty or a nearby loss, found from this one."""
        point = newton(problem, self.point, same_loss=problem.loss == self.problem.loss and not self.on_edge)
        point, on_edge = _within_edges(problem, point, self.survey)
        return replace(self, problem=problem, point=point, on_edge=on_edge)

    def released(self) -> Maximum:
        """Without the rows that were cached for the search."""
        return replace(self, problem=replace(self.problem, sample=self.problem.sample.released()))

    def with_limits(self) -> Maximum:
        """With what it takes to say which way each separated coefficient goes. A resample needs none."""
        if self.separation is None or self.problem.sample.is_drawn:
            return self
        return replace(self, separation=self.separation.with_rays(self.problem))

    def recombined(self, matrix: np.ndarray) -> Maximum:
        """With its first few coefficients reported as `matrix` times them."""

        def mapped(rows: np.ndarray) -> np.ndarray:
            first, sizes = matrix @ rows[: len(matrix)], np.abs(matrix) @ np.abs(rows[: len(matrix)])
            return np.vstack([np.where(np.abs(first) > 1e-12 * sizes, first, 0.0), rows[len(matrix) :]])

        point, separation = self.point, self.separation
        point = replace(point, frame=replace(point.frame, root=mapped(point.frame.root)))
        return replace(
            self, point=point, separation=separation and replace(separation, shifts=mapped(separation.shifts))
        )

    def estimates(self, names: tuple[str, ...], dispersion: float = 1.0, df: float = math.inf) -> Estimates:
        """With the covariance dispersion × (X'WX + penalty)⁻¹. Only the model's own aliases count as such."""
        point, separation = self.point, self.separation
        basis = replace(point.basis, aliases=self.frame.aliases)
        values = np.where(basis.kept, point.values, np.nan)
        spread = math.sqrt(point.deviance / self.problem.sample.census.used)
        values[np.abs(values) < 1e-15 * np.linalg.norm(basis.root, axis=1) * spread] = 0.0
        sigma = math.sqrt(dispersion) if self.regular else math.nan
        estimates = Estimates(names, values, point.centred, basis, sigma, df)
        if separation is None:
            return estimates
        lost = separation.unidentified
        limits = separation.coefficients(values)
        return replace(estimates, values=np.where(lost, np.nan, values), unknown=lost, limits=limits)


def solve(problem: Problem, start: Point | None = None) -> Maximum:
    """Minimise the penalised deviance, or find the directions in which it has no minimum.

    Args:
        start: The solution of a like problem with the same columns. It is used if it soon leads to a maximum.
    """
    survey, separation = _survey(problem), None
    point = _from_start(problem, survey, start) if start else _from_pilot(problem, survey)
    if point is None:
        point = _started(problem, survey, until_collapse=problem.loss.can_separate)
    frame = point.frame
    if problem.loss.can_separate and not _overlaps(point, survey):
        separation = find_separation(problem)
        problem, point = _beyond(separation, problem, point, survey)
    point, on_edge = _within_edges(problem, point, survey)
    return Maximum(problem, point, frame, survey, separation, on_edge)


def _survey(problem: Problem) -> Survey:
    outcome = problem.outcome

    def of_batch(batch: Batch) -> Survey:
        (y, weights, _), offsets = outcome(batch), (np.min(batch.offset), np.max(batch.offset))
        if weights is None:
            return Survey(len(batch), float(y.sum()), 1.0, *offsets)
        return Survey(weights.sum(), float(weights @ y), weights.min(), *offsets)

    return problem.sample.gather(of_batch, Survey.merge)


def _from_start(problem: Problem, survey: Survey, start: Point) -> Point | None:
    """The maximum, if a few steps reach it and show that the rank is full and nothing is separated."""
    if start.frame.aliases or start.frame.precise or start.collapsed:
        return None
    brief = replace(problem, max_iterations=min(problem.max_iterations, WARM_STEPS))
    point = newton(brief, replace(start, iterations=0), until_collapse=True)
    return point if _overlaps(point, survey) else None


def _from_pilot(problem: Problem, whole: Survey) -> Point | None:
    """Start a long table from the fit to a few of its rows, which saves the first half of the passes."""
    sample, width = problem.sample, problem.width
    stride = max(PILOT_SHARE, sample.census.used * width // PILOT_CELLS) | 1
    short = sample.census.used < max(PILOT_FROM, 50 * stride * width)
    if short or not width or sample.census.repeats or problem.penalty is not None:
        return None
    few = joined(sample.reduce(lambda batch: [batch.every(stride)], add))
    with sparing_cores(width):
        return _from_few(problem, whole, few) if len(few) else None


def _from_few(problem: Problem, whole: Survey, few: Batch) -> Point | None:
    pilot = replace(problem, sample=problem.sample.holding(few))

    survey, separable = _survey(pilot), problem.loss.can_separate
    try:
        point = _started(pilot, survey, until_collapse=separable)
    except AblineError:
        return None
    if point.frame.aliases or not point.converged or (separable and not _overlaps(point, survey)):
        return None
    point = approach(problem, point, survey.weight / whole.weight)
    brief = replace(problem, max_iterations=min(problem.max_iterations, WARM_STEPS))
    point = newton(brief, replace(point, iterations=0))
    return point if point.converged else None


def _started(problem: Problem, survey: Survey, until_collapse: bool = False) -> Point:
    """Settle the rank by least squares, and iterate in its orthonormal coordinates."""
    if isinstance(problem.loss, Distribution):
        return _from_responses(problem, problem.loss, survey, until_collapse)
    return newton(problem, _at_constants(problem), until_collapse)


def _at_constants(problem: Problem) -> Point:
    """Each linear predictor at its constant, if it has an intercept."""
    parts, constants, reader = problem.loss.parts, problem.constants, problem.reader()

    def basis_of(k: int) -> Basis:
        def columns(batch: Batch) -> tuple[Matrix, np.ndarray | None]:
            rows = reader(batch)
            x = rows.x.matrices[k] if isinstance(rows.x, Stack) else rows.x
            return x, rows.prior if isinstance(rows.prior, np.ndarray) else None

        return problem.sample.least_squares(columns, 0, ROUGH).basis

    by_part = {part: basis_of(parts.index(part)) for part in dict.fromkeys(parts)}
    bases, places = [by_part[part] for part in parts], []
    for k, (part, basis) in enumerate(zip(parts, bases, strict=True)):
        places.append(np.zeros(basis.rank))
        if constants is not None and (part is None or problem.sample.design.layouts[part].intercept):
            places[-1][0] = constants[k] / basis.root[0, 0]
    ends = np.cumsum([len(basis.root) for basis in bases])
    return Point.at(
        Basis.side_by_side(bases, np.split(np.arange(ends[-1]), ends[:-1])), np.concatenate(places)
    )


def _from_responses(problem: Problem, family: Distribution, survey: Survey, until_collapse: bool) -> Point:
    """Start from one step of scoring at the responses or, if that leaves the range, from a constant mean."""
    reader, penalised = problem.reader(), np.zeros(problem.width, bool)
    if problem.penalty is not None:
        penalised = problem.penalty > 0
    free = np.flatnonzero(~penalised)

    def at(basis: Basis, place: np.ndarray) -> Point:
        if penalised.any():  # each of those columns is a coordinate by itself
            own = Basis.of_root(np.eye(penalised.sum()))
            basis = Basis.side_by_side([basis, own], [free, np.flatnonzero(penalised)])
        return Point.at(basis, np.pad(place, (0, penalised.sum())))

    def working(batch: Batch) -> tuple[Matrix, np.ndarray]:
        rows = reader(batch)
        eta = family.link(family.start(rows.y, rows.prior)) if len(rows.y) else rows.y
        scores, weights = family.scoring(rows.y, eta)
        return chosen(rows.x, free.tolist()).beside(
            eta - rows.offset + scores / weights
        ), weights * rows.prior

    if not free.size:
        return _required(family, newton(problem, at(Basis.of_root(np.zeros((0, 0))), np.zeros(0))))
    solution = problem.sample.least_squares(working, tolerance=ROUGH)
    basis, place = solution.basis, solution.effects[:, 0].copy()
    if solution.sums.intercept:
        place[0] += solution.sums.origin[-1] * math.sqrt(solution.sums.weight)
    point = newton(problem, at(basis, place), until_collapse)
    if math.isfinite(point.deviance):
        return point

    def constant(batch: Batch) -> np.ndarray:
        matrix, weights = working(batch)
        return matrix.transpose_times(weights, np.append(basis.origin, 0.0))[:-1]

    ones = rounded(basis.whitener.T @ problem.sample.total(constant)[:, None])[:, 0]
    level = family.link(family.start(np.array([survey.mean]), survey.weight))[0]
    for offset in (survey.low_offset, survey.high_offset):
        start = at(basis, ones * (level - offset))
        if math.isfinite(deviance_at(problem, start)):
            return _required(family, newton(problem, start, until_collapse))
    return _required(family, point)


def _required(family: Distribution, point: Point) -> Point:
    if not math.isfinite(point.deviance):
        raise AblineError(
            f"No coefficients were found that keep every mean in the range of the {family.name} family "
            f"under the {family.link.name} link. Add an intercept, check the offset, or use another link."
        )
    return point


def _overlaps(point: Point, survey: Survey) -> bool:
    """Whether the fit itself proves that there is no separation.

    Along a separating direction, the information is at most a small multiple of the decrement times the
    largest squared margin, and the starting information is at least that square times the lightest weight.
    """
    floor = point.least_information * min(survey.lightest, 1.0)
    return point.converged and not point.collapsed and floor > 1e5 * point.decrement


def _beyond(
    separation: Separation | None, problem: Problem, point: Point, survey: Survey
) -> tuple[Problem, Point]:
    """Go on to the supremum from where Newton's method stopped."""
    if separation is None:
        left = replace(problem, max_iterations=problem.max_iterations - point.iterations)
        return problem, point if point.converged else newton(left, point)
    if problem.loss.stacked:
        # A row may have some outcomes ruled out and still inform the rest, so it cannot be dropped.
        rest = replace(problem, ridge=VANISHING_RIDGE)
        return rest, newton(rest, _at_constants(rest))
    rest = replace(problem, dropped=separation.directions.moves)
    if separation.rows < problem.sample.census.used:
        return rest, _started(rest, survey)
    nothing = Point.at(Basis.of_root(np.zeros((problem.width, 0))), np.zeros(0))
    return rest, replace(nothing, deviance=0.0, pearson=0.0, converged=True)


def _within_edges(problem: Problem, point: Point, survey: Survey) -> tuple[Point, int]:
    """Halving stalls short of an optimum on the edge of the means' range, so follow a barrier there."""
    family, (low, high) = problem.loss, problem.loss.edges
    if not isinstance(family, Distribution) or (np.isinf(low) and np.isinf(high)) or not point.rows:
        return point, 0
    unit = 1.0 if np.isfinite(high) else survey.mean or 1.0

    def on_edge(point: Point) -> int:
        centred, origin = point.centred, point.frame.origin

        def count(rows: Rows) -> int:
            mean = family.link.inverse(rows.x.times(centred, origin) + rows.offset)
            return int((np.minimum(mean - low, high - mean) < ON_EDGE * unit).sum())

        return problem.total(count)

    if point.converged and not on_edge(point):
        return point, 0
    point = _started(replace(problem, margin=MARGINS[0] * unit), survey)
    for margin in MARGINS[1:]:
        point = newton(replace(problem, margin=margin * unit), point)
    if rows := on_edge(point):
        return replace(point, deviance=deviance_at(problem, point)), rows
    return newton(problem, point), 0
