"""A Sample's rows as whitened blocks, for estimators that pass over them many times."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.numerics.quantiles import quantiles
from abline.numerics.solution import Basis
from abline.numerics.whitened import Block, whitened
from abline.results.errors import AblineError
from abline.results.wording import count

HELD_CELLS = 1 << 26  # a larger table is read again for each pass
ROUNDING = 3e-14  # of a residual, relative to the response
FAR = 100  # in median deviations
ROUGH = 1e-6  # the basis needs only to be nearly orthonormal


@dataclass(frozen=True)
class Frame:
    """The coordinates: the response less `centre`, on the columns in `basis`."""

    basis: Basis
    centre: float

    def blocks(self, batch: Batch) -> Iterator[Block]:
        return whitened(batch.x, batch.target - self.centre, batch.weights, self.basis)


@dataclass(frozen=True)
class WhitenedRows:
    """Call it with a task to get the task's result for each block. Residuals below `floor` are rounding."""

    sample: Sample
    frame: Frame
    floor: float
    held: Sequence[Block] | None

    @classmethod
    def of(cls, sample: Sample, tame: bool = False) -> WhitenedRows:
        """With `tame`, the basis suits the bulk of the rows however far off a few others lie."""
        passes = sample.cached()
        head = next(passes.map(lambda batch: batch.take(slice(None, None, len(batch) // 1000 + 1))))
        basis = passes.least_squares(_tamed(head) if tame else _columns, 0, ROUGH).basis
        if not basis.rank:
            raise AblineError(f"The model {sample.design.formula} has no coefficient to estimate.")
        if sample.census.used <= basis.rank:
            raise AblineError(
                f"The fit needs more rows than coefficients, but has {count(sample.census.used, 'row')} for "
                f"{len(basis.root):,}. Remove terms, or use ridge."
            )
        if basis.precise:
            sample = passes = sample.precisely()
        frame = Frame(basis, float(np.median(head.target)) if sample.design.layout.intercept else 0.0)
        sizes = np.maximum(np.abs(head.y), np.abs(head.target)) * root_weights(head)
        floor = ROUNDING * _typical(sizes) or 1e-140
        if sample.census.used * sample.design.layout.dense_width > HELD_CELLS:
            return cls(sample, frame, floor, None)
        parts = passes.map(lambda batch: list(frame.blocks(batch)))
        return cls(sample, frame, floor, [block for part in parts for block in part])

    def __call__(self, task: Callable[[Block], Any]) -> Iterable[Any]:
        if self.held is not None:
            return map(task, self.held)
        frame = self.frame
        parts = self.sample.map(lambda batch: [task(block) for block in frame.blocks(batch)])
        return (result for part in parts for result in part)

    def __len__(self) -> int:
        return self.sample.census.used

    def median_size(self, coordinates: np.ndarray) -> float:
        """The median absolute residual."""

        def sizes(block: Block) -> np.ndarray:
            return np.abs(block.y - block.times(coordinates))

        if self.held is None:
            return float(quantiles(lambda task: self(lambda block: task(sizes(block))), [0.5])[0])
        values, middle = np.concatenate(list(self(sizes))), len(self) // 2
        values.partition(middle)
        return float(values[middle] if len(self) % 2 else (values[middle] + values[:middle].max()) / 2)

    def estimates(self, coordinates: np.ndarray, basis: Basis, mixing: float | np.ndarray) -> Estimates:
        """The coefficients at these coordinates, with a covariance in `basis`."""
        own = self.frame.basis
        centred, values = (own.whitener @ coordinates[:, None])[:, 0], own.root @ coordinates
        centred[:1] += self.frame.centre
        values[0] += self.frame.centre
        names, df = self.sample.design.layout.names, len(self) - own.rank
        return Estimates(names, np.where(own.kept, values, np.nan), centred, basis, mixing, df)

    def through(self, estimates: Estimates, on_fit: Callable[[Batch], np.ndarray]) -> Estimates:
        """The coefficients again from rows that the fit passes through, so that 2 is 2 and 0 is 0."""
        solution = self.sample.least_squares(
            lambda batch: (batch.x.beside(batch.target), on_fit(batch) * 1.0)
        )
        if not solution.exact[0] or not np.array_equal(solution.basis.kept, estimates.basis.kept):
            return estimates
        centred = solution.centred[:, 0].copy()
        centred[:1] += (estimates.basis.origin - solution.basis.origin)[None] @ solution.centred[:, :1][:, 0]
        values = np.where(solution.basis.kept, solution.coefficients[:, 0], np.nan)
        return replace(estimates, values=values, centred=centred)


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
        for column, middle, reach in zip(batch.x.dense, middles, reaches, strict=True):
            np.maximum(distance, np.abs(rounded(column) - middle) / reach, out=distance)
        return batch.x, np.square(root_weights(batch) / distance)

    return problem
