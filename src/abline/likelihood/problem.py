"""What the solver minimises: Σ prior × deviance(y, Xβ + offset) + Σ penalty × β²."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from abline.formula.design import MAIN, Batch
from abline.formula.sample import Sample
from abline.likelihood.loss import Loss, Outcome
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import chosen
from abline.numerics.stack import Stack


class Rows(NamedTuple):
    """`prior` and `offset` are numbers, or arrays whose last axis is the rows."""

    x: Any  # a Matrix for one linear predictor, and a Stack for several
    y: np.ndarray
    prior: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0

    def responses(self, some: slice | np.ndarray) -> Rows:
        """Some of the responses; `x` stays whole."""
        prior, offset = (p[..., some] if isinstance(p, np.ndarray) else p for p in (self.prior, self.offset))
        return Rows(self.x, self.y[some], prior, offset)

    def take(self, some: np.ndarray) -> Rows:
        return self.responses(some)._replace(x=self.x[some])


@dataclass(frozen=True, kw_only=True)
class Objective(ABC):
    """All that Newton's method needs.

    Attributes:
        penalty: (p,), on the square of each coefficient.
        ridge: A further penalty on every coordinate, as a share of the information at the start.
        rough: If it is above zero, a step that promises less gain than this is the last.
    """

    loss: Loss
    penalty: np.ndarray | None = None
    ridge: float = 0.0
    max_iterations: int = 100
    rough: float = 0.0

    @abstractmethod
    def total(self, task: Callable[[Rows], Any]) -> Any:
        """The sum of `task` over the batches, some of which may be empty."""


@dataclass(frozen=True, kw_only=True)
class Arrays(Objective):
    """Rows that are all at hand."""

    rows: Rows

    def total(self, task: Callable[[Rows], Any]) -> Any:
        with np.errstate(all="ignore"):
            return task(self.rows)


def model_matrix(batch: Batch) -> Matrix:
    return batch.x


def matrices(loss: Loss, batch: Batch, main: Matrix) -> Matrix | Stack:
    """The model matrix of each of the loss's linear predictors."""
    if not loss.stacked:
        return main
    made: dict[str | None, Matrix] = {MAIN: main, None: Matrix.of(np.ones((len(batch), 1)), intercept=True)}
    made |= {part: batch.matrix(part) for part in loss.parts if part is not None and part != MAIN}
    return Stack([made[part] for part in loss.parts])


def offsets(loss: Loss, batch: Batch) -> np.ndarray | float:
    """The formula's offsets, which go with its own model matrix."""
    if not loss.stacked or not batch.design.offsets:
        return batch.offset
    return np.outer([part == MAIN for part in loss.parts], batch.offset)


@dataclass(frozen=True, kw_only=True)
class Problem(Objective):
    """Some rows and columns of a Sample, read again for each pass.

    Attributes:
        outcome, matrix: How a batch gives the responses and the main model matrix.
        columns: Those of the main model matrix that count; all by default.
        dropped: Marks the rows of a matrix that do not count.
        constants: (m,): where to start a loss that is no exponential family. The default is zero.
        margin: Moves responses off an edge that the link could cross, which acts as a log barrier.
    """

    sample: Sample
    outcome: Callable[[Batch], Outcome]
    matrix: Callable[[Batch], Matrix] = model_matrix
    columns: Sequence[int] | None = None
    dropped: Callable[[Matrix], np.ndarray] | None = None
    constants: np.ndarray | None = None
    margin: float = 0.0

    @property
    def width(self) -> int:
        """How many columns the main model matrix has."""
        if self.columns is not None:
            return len(self.columns)
        return len(self.sample.design.layout.names if self.penalty is None else self.penalty)

    def unpenalised(self) -> Problem:
        """The columns that no penalty reaches. Only they can be aliased, or go to infinity."""
        if self.penalty is None:
            return self
        return replace(self, columns=np.flatnonzero(self.penalty == 0).tolist(), penalty=None)

    def all_rows(self, batch: Batch) -> Rows:
        response, x = self.outcome(batch), self.matrix(batch)
        low, high = self.loss.edges
        y = np.clip(response.y, low + self.margin, high - self.margin) if self.margin else response.y
        x = x if self.columns is None else chosen(x, self.columns)
        return Rows(matrices(self.loss, batch, x), y, response.prior, offsets(self.loss, batch))

    def rows(self, batch: Batch) -> Rows:
        rows = self.all_rows(batch)
        if self.dropped and (dropped := self.dropped(rows.x)).any():
            return rows.take(np.flatnonzero(~dropped))
        return rows

    def total(self, task: Callable[[Rows], Any]) -> Any:
        reader = self.reader()

        def quietly(batch: Batch) -> Any:
            with np.errstate(all="ignore"):
                return task(reader(batch))

        with np.errstate(all="ignore"):
            return self.sample.total(quietly)

    def reader(self) -> Callable[[Batch], Rows]:
        """`rows` without the Sample, which a task must not carry to a cluster's workers."""
        return replace(self, sample=None).rows  # type: ignore[arg-type]
