"""Linear programmes over the directions in which no row is fitted worse, for any number of rows.

Each row is a constraint. Only a working set of them is held: a pass over the data checks a solution, and adds
the rows that it violates most.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.likelihood.problem import Problem, Rows
from abline.numerics.double_double import Extended, rounded
from abline.numerics.matrix import Matrix
from abline.numerics.scatter import scatter
from abline.numerics.stack import Stack

TIE = 1e-9  # a smaller margin, with columns and direction of unit size, is zero
MOST_ROUNDS = 200
FEW_AXES, AT_ONCE = 40, 16
BOUND = 1e4  # bounds a programme whose working set does not yet
SOLVER_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Undecided(Exception):
    """Rounding error keeps the programme from an answer."""


@dataclass(frozen=True)
class Directions:
    """Columns of coefficients for x − `origin`."""

    columns: Extended
    origin: np.ndarray

    def margins(self, x: Matrix) -> np.ndarray:
        margins = x.times(self.columns, self.origin)
        return np.where(np.abs(margins) > TIE, margins, 0.0)

    def moves(self, x: Matrix) -> np.ndarray:
        """Which rows' linear predictors they change."""
        moved = np.zeros(x.rows, dtype=bool)
        for rows in x.blocks(self.columns.shape[1]):
            moved[rows] = self.margins(x[rows]).any(axis=1)
        return moved

    def combined(self, weights: np.ndarray) -> "Directions":
        return Directions(self.columns @ weights, self.origin)


@dataclass(frozen=True, kw_only=True)
class Constraints(Problem):
    """A row for each margin of the loss. Its `y` is the pull: 1 or −1 if it may rise or fall, else 0."""

    @classmethod
    def of(cls, problem: Problem) -> "Constraints":
        several = len(problem.loss.parts)
        sample = (
            problem.sample.in_batches(several * several * problem.width) if several > 1 else problem.sample
        )
        return replace(cls(**vars(problem)), sample=sample)

    def all_rows(self, batch: Batch) -> Rows:
        return self._with_owners(batch)[0]

    def moved(self, directions: Directions, batch: Batch) -> np.ndarray:
        """Which rows of the data have a margin that the directions move."""
        rows, owners = self._with_owners(batch)
        return np.bincount(owners, directions.moves(rows.x), len(batch)) > 0

    def _with_owners(self, batch: Batch) -> tuple[Rows, np.ndarray]:
        rows = super().all_rows(batch)
        pulls = self.loss.pulls(rows.y)
        if not isinstance(rows.x, Stack):
            return Rows(rows.x, pulls), np.arange(len(batch))
        margins, owners = np.nonzero(pulls.any(axis=1))
        blocks = [
            pulls[margins, k, owners, None] * x.to_array()[owners] for k, x in enumerate(rows.x.matrices)
        ]
        return Rows(Matrix.of(np.hstack(blocks)), np.ones(len(owners))), owners


class Cone:
    """The combinations of `axes` that move no row against its pull, nor any row that has none."""

    def __init__(self, problem: Constraints, axes: Directions) -> None:
        self.problem, self.axes, self.size = problem, axes, axes.columns.shape[1]
        self.held = np.zeros((0, self.size))

    def spanning(self) -> np.ndarray:
        """Directions, as columns, that between them move every row that the cone can move.

        Each is free to ignore the rows that earlier ones move, since a multiple of those makes up for it.
        """
        found = np.zeros((self.size, 0))
        while found.shape[1] <= self.size:
            moved = self.axes.combined(found).moves if found.size else None
            problem = replace(self.problem, dropped=moved)
            self.held = self.held[~(np.abs(self.held @ found) > TIE).any(axis=1)]
            aim = self._pull(problem)
            best = self._checked(problem, partial(self._along, aim), 1) if aim.any() else None
            if best is None or not self._moves_any(problem, best):
                return found
            found = np.hstack([found, best])
        raise Undecided

    def rays(self, targets: np.ndarray) -> np.ndarray:
        """Directions of a pointed cone that show every sign that each row of `targets` takes in it.

        With few axes, they are the edges at which each is least and greatest.
        """
        self.held = self._distinct(
            self._worst(self.problem, np.hstack([np.eye(self.size), -np.eye(self.size)]))[0]
        )
        if len(self.held) == self.size and np.linalg.matrix_rank(self.held) == self.size:
            rays = _unit(np.linalg.inv(self.held))  # as for levels that have one outcome
            if not self._worst(self.problem, rays)[1].any():
                return rays
        inside = self._pull(self.problem)
        costs = self._distinct(np.vstack([targets, -targets]))
        if self.size <= FEW_AXES:
            return self._checked(self.problem, lambda k: self._solved(costs[k], BOUND, inside), len(costs))
        found = []
        while len(costs):  # a direction found for one cost makes many others negative too
            some, costs = costs[:AT_ONCE], costs[AT_ONCE:]
            found.append(self._checked(self.problem, partial(self._lowering, some, inside), len(some)))
            costs = costs[(costs @ found[-1] >= -TIE).all(axis=1)]
        rays = np.hstack(found)
        return rays[:, rays.any(axis=0)]

    def _lowering(self, costs: np.ndarray, inside: np.ndarray, k: int) -> np.ndarray:
        """A direction in which cost k is negative, or zero if there is none.

        By Farkas' lemma, it is the residual of the cost from its nonnegative fit to the constraints. That is
        much quicker than a programme, but can be lost in rounding error where the cone is thin.
        """
        from scipy.optimize import nnls

        with suppress(RuntimeError):  # too many iterations
            direction = nnls(self.held.T, costs[k])[0] @ self.held - costs[k]
            if (size := np.abs(direction).max()) <= TIE:
                return np.zeros(self.size)
            if (self.held @ direction >= -TIE * size).all():
                return direction
        return self._solved(costs[k], BOUND, inside)

    def _checked(self, problem: Constraints, solve: Callable[[int], np.ndarray], count: int) -> np.ndarray:
        """Solve `count` programmes, and again with more constraints until every row allows them."""
        solutions, open_ = np.zeros((self.size, count)), np.arange(count)
        for _ in range(MOST_ROUNDS):
            solutions[:, open_] = _unit(np.column_stack([solve(k) for k in open_.tolist()]))
            rows, violated = self._worst(problem, solutions[:, open_])
            if not violated.any():
                return solutions
            before, open_ = len(self.held), open_[violated]
            self.held = self._distinct(np.vstack([self.held, rows]))
            if len(self.held) == before:
                break
        raise Undecided

    def _along(self, aim: np.ndarray, _: int) -> np.ndarray:
        return self._solved(-aim, 1.0)

    def _solved(self, cost: np.ndarray, bound: float, section: np.ndarray | None = None) -> np.ndarray:
        from scipy.optimize import linprog

        plane = {} if section is None else {"A_eq": section[None], "b_eq": [1.0]}
        result = linprog(
            cost,
            -self.held,
            np.zeros(len(self.held)),
            bounds=(-bound, bound),
            method="highs-ds",
            options=SOLVER_OPTIONS,
            **plane,
        )
        if result.status:
            raise Undecided
        return result.x if np.abs(result.x).max() > TIE else np.zeros(self.size)

    def _pull(self, problem: Constraints) -> np.ndarray:
        """The sum of the constraints, which is positive along any direction of the cone that moves a row."""
        axes = self.axes
        total = problem.total(lambda rows: rows.x.transpose_times(rows.y, axes.origin))
        pull = rounded(axes.columns.T @ total[:, None])[:, 0]
        return pull / np.abs(pull).max() if np.abs(pull).max() > TIE else np.zeros(self.size)

    def _moves_any(self, problem: Constraints, direction: np.ndarray) -> bool:
        moves = self.axes.combined(direction).moves
        return bool(direction.any() and problem.total(lambda rows: int(moves(rows.x).sum())))

    def _worst(self, problem: Constraints, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Constraints that the directions violate, and which directions violate any."""
        axes, trials, most = self.axes, self.axes.combined(directions), 3 * self.size + 100
        reader = problem.reader()

        def of_batch(batch: Batch) -> tuple[Any, ...]:
            rows = reader(batch)
            pull, harm, sides = rows.y, np.zeros(len(rows.y)), np.zeros(len(rows.y))
            violated = np.zeros(directions.shape[1], dtype=bool)
            for some in rows.x.blocks(directions.shape[1]):
                margins = trials.margins(rows.x[some])
                against = np.where(pull[some, None] == 0, np.abs(margins), -pull[some, None] * margins)
                worst = np.arange(len(margins)), against.argmax(axis=1)
                harm[some], sides[some] = against[worst], -np.sign(margins[worst])
                violated |= (against > 0).any(axis=0)
            # Some chance in the order keeps one large level from filling the list.
            keys = harm / scatter(range(len(harm)))
            picked = np.flatnonzero(harm > 0)
            picked = picked[np.argsort(-keys[picked])[: 8 * most]]
            return *best(keys[picked], axes.margins(rows.x[picked]) * sides[picked, None]), violated

        def best(keys: np.ndarray, constraints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            order = np.argsort(-keys)
            order = order[_first_of_each(constraints[order])[:most]]
            return keys[order], constraints[order]

        def merged(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
            return *best(np.append(a[0], b[0]), np.vstack([a[1], b[1]])), a[2] | b[2]

        return problem.sample.gather(of_batch, merged)[1:]

    @staticmethod
    def _distinct(rows: np.ndarray) -> np.ndarray:
        return rows[_first_of_each(rows)]


def _first_of_each(rows: np.ndarray) -> np.ndarray:
    """Where each direction first appears among the rows."""
    seen = {row.tobytes(): place for place, row in reversed(list(enumerate(_unit(rows.T).T.round(13) + 0.0)))}
    return np.array(sorted(seen.values()), dtype=np.intp)


def _unit(columns: np.ndarray) -> np.ndarray:
    sizes = np.abs(columns).max(axis=0, initial=0)
    return columns / np.where(sizes > 0, sizes, 1.0)
