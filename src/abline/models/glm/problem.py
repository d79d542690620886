"""Problem: a likelihood to maximise, on some rows and columns of a Sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.models.glm.families import Binomial, Distribution, Poisson
from abline.models.glm.response import outcome
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import chosen


class Rows(NamedTuple):
    x: Matrix
    y: np.ndarray
    prior: Any
    offset: Any
    positions: range | np.ndarray

    def take(self, some: slice) -> "Rows":
        """Some of the responses; `x` stays whole."""
        prior, offset = (part[some] if np.ndim(part) else part for part in (self.prior, self.offset))
        return Rows(self.x, self.y[some], prior, offset, self.positions[some])


@dataclass(frozen=True)
class Problem:
    """
    Attributes:
        columns: The columns of the model matrix; all by default.
        dropped: Marks the rows of a matrix that do not count.
        cushion: Moves responses off an edge that the link could cross, which acts as a log barrier.
    """

    sample: Sample
    distribution: Distribution
    max_iterations: int = 100
    columns: tuple[int, ...] | None = None
    dropped: Callable[[Matrix], np.ndarray] | None = None
    cushion: float = 0.0

    @property
    def width(self) -> int:
        return len(self.sample.design.layout.names if self.columns is None else self.columns)

    def rows(self, batch: Batch) -> Rows:
        if self.dropped and (dropped := self.dropped(self._matrix(batch))).any():
            batch = batch.take(np.flatnonzero(~dropped))
        response = outcome(batch)
        y = response.y
        if self.cushion:
            low, high = edges(self.distribution)
            y = np.clip(y, low + self.cushion, high - self.cushion)
        return Rows(self._matrix(batch), y, response.prior, batch.offset, batch.places)

    def total(self, task: Callable[[Rows], Any]) -> Any:
        """The sum of `task` over the batches, some of which may be empty."""
        reader = self.reader()

        def quietly(batch: Batch) -> Any:
            with np.errstate(all="ignore"):
                return task(reader(batch))

        with np.errstate(all="ignore"):
            return self.sample.total(quietly)

    def reader(self) -> Callable[[Batch], Rows]:
        """`rows` without the Sample, which a task must not carry to a cluster's workers."""
        return replace(self, sample=None).rows  # type: ignore[arg-type]

    def _matrix(self, batch: Batch) -> Matrix:
        return batch.x if self.columns is None else chosen(batch.x, self.columns)


def edges(distribution: Distribution) -> tuple[float, float]:
    """The limits of the mean that a response can lie on and a finite η can reach; infinite where none."""
    link = distribution.link.name
    low = isinstance(distribution, Binomial | Poisson) and link in ("identity", "sqrt")
    high = isinstance(distribution, Binomial) and link in ("identity", "log")
    return 0.0 if low else -np.inf, 1.0 if high else np.inf


def can_separate(distribution: Distribution) -> bool:
    return isinstance(distribution, Binomial | Poisson) and edges(distribution)[0] == -np.inf


def pulls(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """−1 or 1 where a row is fitted ever better as η goes to that infinity, and 0 elsewhere."""
    rises = isinstance(distribution, Binomial) and np.isinf(edges(distribution)[1])
    return ((y == 1) & rises).astype(float) - (y == 0)
