"""How a batch gives the model matrices and offsets of each part, and where the search starts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from abline.formula.design import MAIN, Batch
from abline.formula.sample import Sample
from abline.likelihood.limited import ZERO
from abline.likelihood.loss import Loss, Outcome
from abline.likelihood.newton import Point
from abline.likelihood.problem import Problem, Rows
from abline.likelihood.solve import ROUGH
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import chosen
from abline.numerics.solution import Basis
from abline.numerics.stack import Stack

ZERO_OFFSET = "(zero offset)"

Columns = Mapping[str | None, Sequence[int]]  # by part, where not all count


def outcome(batch: Batch) -> Outcome:
    return Outcome(batch.y, batch.weights)


def matrix_of(batch: Batch, part: str | None, columns: Columns | None = None) -> Matrix:
    if part is None:
        return Matrix.of(np.ones((len(batch), 1)), intercept=True)
    x = batch.x if part == MAIN else batch.matrix(part)
    return chosen(x, columns[part]) if columns and part in columns else x


def offset_of(batch: Batch, part: str | None) -> np.ndarray | float:
    if part == ZERO and ZERO_OFFSET in batch.values:
        return batch[ZERO_OFFSET]
    return batch.offset if part == MAIN else 0.0


def stack_of(loss: Loss, batch: Batch, columns: Columns | None = None) -> tuple[Stack, np.ndarray | float]:
    """The matrices, and the offsets: (m, rows), or 0."""
    stack = Stack([matrix_of(batch, part, columns) for part in loss.parts])
    if not batch.design.offsets and ZERO_OFFSET not in batch.values:
        return stack, 0.0
    return stack, np.array([np.broadcast_to(offset_of(batch, part), len(batch)) for part in loss.parts])


@dataclass(frozen=True, kw_only=True)
class PartsProblem(Problem):
    """Any part may have an offset, and may be held to some of its columns."""

    outcome: Callable[[Batch], Outcome] = outcome
    within: Columns = field(default_factory=dict)

    def all_rows(self, batch: Batch) -> Rows:
        response, (stack, offsets) = self.outcome(batch), stack_of(self.loss, batch, self.within)
        return Rows(stack, response.y, response.prior, offsets)


@dataclass(frozen=True)
class Guess:
    """A start for one linear predictor, in the coordinates of its basis."""

    basis: Basis
    place: np.ndarray
    rss: float = math.nan

    @classmethod
    def of_constant(cls, value: float, weight: float) -> "Guess":
        return cls(Basis.of_root(np.array([[weight**-0.5]])), np.array([value * weight**0.5]))

    @classmethod
    def by_least_squares(
        cls,
        sample: Sample,
        part: str,
        columns: Columns,
        working: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    ) -> "Guess":
        """`working` gives rough values of η, and their weights, from the responses. This settles the rank."""

        def regression(batch: Batch) -> tuple[Matrix, np.ndarray]:
            eta, weights = working(batch.y)
            x = matrix_of(batch, part, columns)
            return x.beside(eta - offset_of(batch, part)), weights * outcome(batch).prior

        solution = sample.least_squares(regression, tolerance=ROUGH)
        place = solution.effects[:, 0].copy()
        if solution.sums.intercept:
            place[0] += solution.sums.origin[-1] * math.sqrt(solution.sums.weight)
        return cls(solution.basis, place, 0.0 if solution.exact[0] else solution.rss)


def point_of(guesses: Sequence[Guess]) -> Point:
    ends = np.cumsum([len(guess.basis.root) for guess in guesses])
    frame = Basis.side_by_side([guess.basis for guess in guesses], np.split(np.arange(ends[-1]), ends[:-1]))
    return Point.at(frame, np.concatenate([guess.place for guess in guesses]))
