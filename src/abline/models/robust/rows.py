"""A Sample's rows as whitened blocks, for estimators that pass over them many times."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.formula.rows import joined
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.numerics.quantiles import quantiles
from abline.numerics.solution import Basis, Solution
from abline.numerics.whitened import Block, evenly, in_cache, rotated, whitened
from abline.results.errors import AblineError
from abline.results.wording import count

HELD_CELLS = 1 << 26  # a larger table is read again for each pass
ROUNDING = 3e-14  # of a residual, relative to the response
FAR = 100  # in median deviations
ROUGH = 1e-6  # the basis needs only to be nearly orthonormal


@dataclass(frozen=True)
class Frame:
    """The coordinates: the response less `centre`, on the columns in `basis`.

    Residuals below `floor` are rounding error.
    """

    sample: Sample
    basis: Basis
    centre: float
    floor: float

    @classmethod
    def of(cls, sample: Sample, passes: Sample, tame: bool = False) -> Frame:
        """`passes` has the same rows, perhaps held. With `tame`, far-off rows do not shape the basis."""
        head = next(passes.map(lambda batch: batch.take(slice(None, None, len(batch) // 1000 + 1))))
        problem = _tamed(head) if tame else _columns
        if not head.x.width or not (basis := passes.least_squares(problem, 0, ROUGH).basis).rank:
            raise AblineError(f"The model {sample.design.formula} has no coefficient to estimate.")
        if sample.census.used <= basis.rank:
            raise AblineError(
                f"The fit needs more rows than coefficients, but has {count(sample.census.used, 'row')} for "
                f"{len(basis.root):,}. Remove terms, or use ridge."
            )
        centre = float(np.median(head.target)) if sample.design.layout.intercept else 0.0
        sizes = np.maximum(np.abs(head.y), np.abs(head.target)) * root_weights(head)
        return cls(sample, basis, centre, ROUNDING * _typical(sizes) or 1e-140)

    def block(self, batch: Batch, power: float = 0.5) -> Block:
        """The rows, each times its weight to this power."""
        scales = None if batch.weights is None else batch.weights**power
        return whitened(batch.x, batch.target - self.centre, scales, self.basis)

    def slopes(self, coordinates: np.ndarray) -> Any:
        """The coefficients of the columns less their origin."""
        return (self.basis.whitener @ coordinates[:, None])[:, 0]

    def estimates(self, coordinates: np.ndarray, basis: Basis, mixing: float | np.ndarray) -> Estimates:
        """The coefficients at these coordinates, with a covariance in `basis`."""
        centred, values = self.slopes(coordinates), self.basis.root @ coordinates
        centred[:1] += self.centre
        values[0] += self.centre
        names, df = self.sample.design.layout.names, self.sample.census.used - basis.rank
        return Estimates(names, np.where(basis.kept, values, np.nan), centred, basis, mixing, df)


@dataclass(frozen=True)
class WhitenedRows:
    """Call it with a task to get the task's result for each block."""

    frame: Frame
    passes: Sample
    held: Sequence[Block] | None

    @classmethod
    def of(cls, sample: Sample, tame: bool = False, held: Sample | None = None) -> WhitenedRows:
        small = sample.census.used * len(sample.design.layout.names) <= HELD_CELLS
        passes = (held or sample.cached()) if small else sample
        frame = Frame.of(sample, passes, tame)
        if frame.basis.precise:
            frame, passes = replace(frame, sample=sample.precisely()), sample.precisely()
        return cls._within(frame, passes, small)

    @classmethod
    def _within(cls, frame: Frame, passes: Sample, hold: bool) -> WhitenedRows:
        rows = cls(frame, passes, None)
        return replace(rows, held=list(rows(lambda block: block))) if hold else rows

    def turned(self, transform: np.ndarray) -> WhitenedRows:
        """The same rows, with their coordinates times `transform`."""
        frame = replace(self.frame, basis=rotated(self.frame.basis, transform))
        return self._within(frame, self.passes, self.held is not None)

    @property
    def floor(self) -> float:
        return self.frame.floor

    def __call__(self, task: Callable[[Block], Any]) -> Iterable[Any]:
        if self.held is not None:
            return map(task, self.held)
        frame = self.frame
        parts = self.passes.map(lambda batch: [task(block) for block in in_cache(frame.block(batch))])
        return (result for part in parts for result in part)

    def __len__(self) -> int:
        return self.passes.census.used

    def median_size(self, coordinates: np.ndarray) -> float:
        """The median absolute residual."""

        def sizes(block: Block) -> np.ndarray:
            return np.abs(block.y - block.times(coordinates))

        if self.held is None:
            return float(quantiles(lambda task: self(lambda block: task(sizes(block))), [0.5])[0])
        values, middle = np.concatenate(list(self(sizes))), len(self) // 2
        values.partition(middle)
        return float(values[middle] if len(self) % 2 else (values[middle] + values[:middle].max()) / 2)


def drawn(sample: Sample, most: int, also: Callable[[Batch], np.ndarray] | None = None) -> Batch:
    """For plots: an even sample of about `most` rows, and those that `also` marks."""
    share = most / sample.census.used

    def some(batch: Batch) -> Batch:
        return batch.take(evenly(batch.positions, np.maximum(share, also(batch)) if also else share))

    return joined(list(sample.map(some)))


def through(estimates: Estimates, solution: Solution) -> Estimates:
    """The coefficients of the rows that the fit passes through, solved precisely: 2 is 2 and 0 is 0."""
    if not solution.exact[0] or not np.array_equal(solution.basis.kept, estimates.basis.kept):
        return estimates
    centred = solution.centred.copy()
    centred[:1] += (estimates.basis.origin - solution.basis.origin)[None] @ centred
    values = np.where(solution.basis.kept, solution.coefficients[:, 0], np.nan)
    return replace(estimates, values=values, centred=centred[:, 0])


def root_weights(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else np.sqrt(batch.weights)


def _typical(sizes: np.ndarray) -> float:
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def _columns(batch: Batch) -> tuple[Matrix, np.ndarray | None]:
    return batch.x, batch.weights


def _tamed(head: Batch) -> Callable[[Batch], tuple[Matrix, np.ndarray]]:
    columns = [rounded(column) for column in head.x.dense]
    middles = [float(np.median(column)) for column in columns]
    reaches = [FAR * _typical(np.abs(c - m)) or np.inf for c, m in zip(columns, middles, strict=True)]

    def problem(batch: Batch) -> tuple[Matrix, np.ndarray]:
        distance = np.ones(len(batch))
        for column, middle, limit in zip(batch.x.dense, middles, reaches, strict=True):
            np.maximum(distance, np.abs(rounded(column) - middle) / limit, out=distance)
        return batch.x, np.square(root_weights(batch) / distance)

    return problem
