"""Separation: rows that the model can fit perfectly, by sending some coefficients to infinity.

Linear programmes find those rows (Albert and Anderson, 1984; Konis, 2007). The likelihood then has its
supremum at the fit to the other rows, which determines the coefficients that it can estimate (Geyer, 2009).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.likelihood.cone import TIE, Cone, Constraints, Directions, Undecided
from abline.likelihood.newton import ILL_CONDITIONED
from abline.likelihood.problem import Problem
from abline.numerics.double_double import DoubleDouble, extended, rounded
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Alias, Basis


@dataclass(frozen=True)
class Separation:
    """
    Attributes:
        directions: Between them they move every separated margin, and no other.
        rows: How many rows have such a margin.
        axes: They span the directions in which the other rows say nothing.
        shifts: How each axis changes the coefficients, exactly zero for those that stay finite.
        rays: Outermost directions in which the likelihood rises, as combinations of the axes.
    """

    directions: Directions
    rows: int
    axes: Directions
    shifts: np.ndarray
    rays: np.ndarray | None = None

    @property
    def unidentified(self) -> np.ndarray:
        return np.count_nonzero(self.shifts, axis=1) > 0

    def with_rays(self, problem: Problem) -> Separation:
        """Only a reported fit needs them, and they cost up to two programmes for each coefficient."""
        constraints = Constraints.of(replace(problem, dropped=None))
        try:
            return replace(self, rays=Cone(constraints, self.axes).rays(self._targets))
        except Undecided:  # the coefficients are then NaN rather than infinite
            return self

    def among(self, columns: Sequence[int], width: int) -> Separation:
        """The same in a wider model, of which these are the columns that were searched."""

        def widened(values: Any) -> Any:
            out: Any = np.zeros((width, *values.shape[1:]))
            out = extended(out) if isinstance(values, DoubleDouble) else out
            out[list(columns)] = values
            return out

        directions, axes = (
            Directions(widened(d.columns), widened(d.origin)) for d in (self.directions, self.axes)
        )
        return replace(self, directions=directions, axes=axes, shifts=widened(self.shifts))

    def coefficients(self, finite: np.ndarray) -> np.ndarray:
        """Infinite where every way to the supremum takes a coefficient so, NaN where they differ."""
        values = finite.copy()
        values[self.unidentified] = np.nan if self.rays is None else _limits(self._targets @ self.rays)
        return values

    def predictor(self, x: Matrix, finite: np.ndarray) -> np.ndarray:
        """The same for linear predictors."""
        eta = finite.copy()
        for rows in x.blocks(len(self.shifts)):
            coordinates = self.axes.margins(x[rows])
            moved = np.flatnonzero(coordinates.any(axis=1))
            # The directions, each infinitely faster than the next, are one way to the supremum.
            margins = self.directions.margins(x[rows])[moved]
            ways = margins[np.arange(len(moved)), (margins != 0).argmax(axis=1), None]
            eta[rows][moved] = _limits(
                ways if self.rays is None else np.hstack([ways, coordinates[moved] @ self.rays])
            )
        return eta

    @property
    def _targets(self) -> np.ndarray:
        shifts = self.shifts[self.unidentified]
        return shifts / np.abs(shifts).max(axis=1, keepdims=True)


def find_separation(problem: Problem) -> Separation | None:
    """The one detector, for any loss. Penalised columns cannot go to infinity, and are not searched."""
    free = problem.unpenalised()
    try:
        found = _separation_in(Constraints.of(free))
    except Undecided:  # Newton's method will then say if it does not converge
        return None
    if found is None or problem.penalty is None:
        return found
    return found.among(free.columns or (), problem.width)


def _separation_in(problem: Constraints) -> Separation | None:
    frame = _basis(problem)
    if not frame.rank:
        return None
    axes, exact = _scaled_columns(problem, frame), False
    known = {alias.column for alias in frame.aliases}
    shifts = rounded(axes.columns).copy()
    shifts[0] -= axes.origin @ shifts
    while (spanning := Cone(problem, axes).spanning()).size:
        directions = axes.combined(spanning)
        rows, rest = _remainder(problem, directions)
        if rest is None:
            return Separation(directions, rows, axes, shifts)
        # The programme has a tolerance, so its answer is tried again within the other rows' exact null space.
        aliases = [alias for alias in rest.aliases if alias.column not in known]
        if not aliases:
            return None
        if exact and len(aliases) >= axes.columns.shape[1]:
            return Separation(directions, rows, axes, shifts)
        (axes, shifts), exact = _null_space(problem, rest, aliases), True
    return None


def _basis(problem: Constraints) -> Basis:
    reader = problem.reader()
    return problem.sample.least_squares(lambda batch: (reader(batch).x, None), responses=0).basis


def _remainder(problem: Constraints, directions: Directions) -> tuple[int, Basis | None]:
    """How many rows the directions move, and a basis of the margins that they leave, if there are any."""
    rest, moved = replace(problem, dropped=directions.moves), replace(problem, sample=None).moved  # type: ignore[arg-type]
    rows = problem.sample.total(lambda batch: int(moved(directions, batch).sum()))
    return rows, _basis(rest) if rest.total(lambda own: len(own.y)) else None


def _scaled_columns(problem: Constraints, frame: Basis) -> Directions:
    """The columns themselves keep the programme sparse, unless they are too nearly dependent."""
    if frame.precise or frame.condition > ILL_CONDITIONED * np.sqrt(frame.rank):
        axes = Directions(frame.whitener, frame.origin)
    else:
        axes = Directions(np.eye(len(frame.root))[:, frame.kept], frame.origin)
    return axes.combined(np.diag(1 / _sizes(problem, axes)))


def _null_space(problem: Constraints, rest: Basis, aliases: list[Alias]) -> tuple[Directions, np.ndarray]:
    columns = np.column_stack([alias.direction for alias in aliases])
    columns /= _sizes(problem, Directions(columns, rest.origin))
    shifts = columns.copy()
    shifts[0] -= rest.origin @ columns
    involved = np.zeros(shifts.shape, dtype=bool)
    for place, alias in enumerate(aliases):
        involved[[alias.column, *alias.parents], place] = True
    return Directions(columns, rest.origin), np.where(involved, shifts, 0.0)


def _sizes(problem: Constraints, axes: Directions) -> np.ndarray:
    """The root mean square of the rows along each axis."""
    if isinstance(axes.columns, np.ndarray) and (np.count_nonzero(axes.columns, axis=0) == 1).all():
        squares = problem.total(lambda rows: rows.x.cross_products(None, axes.origin).diagonal())
        squares = squares @ np.square(axes.columns)
    else:
        squares = problem.total(
            lambda rows: sum(
                np.square(rows.x[some].times(axes.columns, axes.origin)).sum(axis=0)
                for some in rows.x.blocks(axes.columns.shape[1])
            )
        )
    return np.sqrt(squares / problem.sample.census.used)


def _limits(along_rays: np.ndarray) -> np.ndarray:
    rises, falls = (along_rays > TIE).any(axis=1), (along_rays < -TIE).any(axis=1)
    return np.where(rises == falls, np.nan, np.where(rises, np.inf, -np.inf))
