"""Rows: passes over the rows of a source that a design can use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from abline.data.columns import Chunk, Labels
from abline.data.open import open_new
from abline.data.source import Source
from abline.formula.design import FREQUENCY, RESPONSE, WEIGHTS, Batch, Census, Design, RowError
from abline.formula.frequency import copies, gathered
from abline.formula.layout import Numeric
from abline.formula.values import Columns
from abline.numerics.cores import FEW_COLUMNS, sparing_cores
from abline.numerics.double_double import DoubleDouble, extended
from abline.numerics.threads import map_threads

T = TypeVar("T")
BATCH_CELLS = 1 << 22


class Tally(NamedTuple):
    """What a pass found. `result` means nothing if no row was used."""

    census: Census
    result: Any
    batches: tuple[Batch, ...]


@dataclass(frozen=True)
class Rows:
    """Passes over the rows of a source that a design can use.

    A task gets Batches, never empty ones, and must have no side effects, since it may run on a cluster.
    A row with a frequency comes that many times.

    Attributes:
        held: Batches that are read in place of the source.
        is_cache: Whether those are just the source's own rows, evaluated once.
        task_width: How many numbers a task makes of each row, beyond the model matrices.
    """

    design: Design
    source: Source
    _: KW_ONLY
    held: Sequence[Batch] | None = None
    is_cache: bool = False
    task_width: int = 0

    def map(self, task: Callable[[Batch], T], repeated: bool = True) -> Iterator[T]:
        """`task` of each batch, in row order. Unless `repeated`, a row comes once, with its `frequency`."""
        design, step = self.design, self._step

        def results(batch: Batch) -> Iterator[T]:
            return map(task, copies(batch, step) if repeated else [batch])

        if self.held is not None:
            for batch in self._held_batches():
                yield from results(batch)
            return
        with naming_rows(self.source):
            for found in self.source.map(
                lambda chunk: [r for b, _ in _batches(design, chunk, step) if len(b) for r in results(b)],
                design.columns,
            ):
                yield from found

    def reduce(self, task: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """The merged results of `task`. `merge(earlier, later)` must be associative."""
        step = self._step
        return self.reduce_distinct(lambda batch: reduce(merge, map(task, copies(batch, step))), merge)

    def gather(self, task: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """`reduce` for results that do not depend on the order of the rows. High frequencies cost little."""
        return self.reduce_distinct(partial(gathered, task, merge), merge)

    def total(self, task: Callable[[Batch], Any]) -> Any:
        """The sum over batches of a number, an array, or each of a tuple of them."""
        return self.gather(task, _added)

    def reduce_distinct(self, task: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """`reduce`, with each row once and its `frequency` in the batch."""
        if self.held is None:
            return self._survey(task, merge).result
        held = self._held_batches()
        if len(held) == 1 or self._width > FEW_COLUMNS:
            return reduce(merge, map(task, held))
        with sparing_cores(self._width):
            return reduce(merge, map_threads(task, held, len(held[0])))

    def per_row(self, task: Callable[[Batch], np.ndarray], size: int | None = None) -> np.ndarray:
        """`task`'s values, with an entry for each row of the table and NaN where a row is left out."""
        if size is None:
            size = self.source.count_rows()
        out = None
        for places, values in self.map(lambda batch: (batch.places, task(batch)), repeated=False):
            if out is None:
                self.source.require_room(int(np.prod(values.shape[1:])), "A result for each row")
                out = np.full((size, *values.shape[1:]), np.nan, order="F")
            out[slice(places.start, places.stop, places.step) if isinstance(places, range) else places] = (
                values
            )
        return np.full(size, np.nan) if out is None else out

    def in_batches(self, task_width: int) -> Self:
        """In batches small enough for tasks that make so many numbers of each row."""
        return replace(self, task_width=task_width)

    @property
    def _width(self) -> int:
        return sum(len(layout.names) for layout in self.design.layouts.values()) + self.task_width

    @cached_property
    def _step(self) -> int:
        """The rows of a batch. A wide model has fewer, so that memory does not grow with the width."""
        design = self.design
        dense = 1 + sum(layout.dense_width for layout in design.layouts.values()) + self.task_width
        # Sparse columns cost nothing until a task whitens them.
        return min(
            max(BATCH_CELLS // dense, 1024), max(4 * BATCH_CELLS // (1 + len(design.layout.names)), 16_384)
        )

    def _held_batches(self) -> Sequence[Batch]:
        held, step = self.held or (), self._step
        if not self.task_width or all(len(batch) <= step for batch in held):
            return held
        return [b.take(slice(first, first + step)) for b in held for first in range(0, len(b), step)]

    def _survey(
        self,
        task: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        count_levels: bool = False,
        hold: bool = False,
    ) -> Tally:
        design, step = self.design, self._step
        others = (RESPONSE, WEIGHTS, FREQUENCY, *design.offsets)
        numeric = [k for k in design.variables if isinstance(design.kinds.get(k), Numeric)]
        ranged = [key for key in numeric if key not in others] if count_levels else []

        def merged(a: Tally, b: Tally) -> Tally:
            if a.census.used and b.census.used:
                result = merge(a.result, b.result)
            else:
                result = a.result if a.census.used else b.result
            return Tally(a.census.merge(b.census), result, a.batches + b.batches)

        def one(batch: Batch, census: Census) -> Tally:
            if count_levels:
                factors = {
                    key: value.counts() for key, value in batch.values.items() if isinstance(value, Labels)
                }
                census = replace(census, level_counts=factors) if factors else census
            if not len(batch):
                return Tally(census, None, ())
            return Tally(census, task(batch), (batch,) if hold else ())

        def of_chunk(chunk: Chunk) -> Tally:
            return reduce(merged, (one(*pair) for pair in _batches(design, chunk, step, ranged)))

        with naming_rows(self.source):
            # The user's own functions need not be safe on threads.
            if self.source.in_memory and self._width <= FEW_COLUMNS and not design.scope.functions:
                return reduce(merged, self.source.map_together(of_chunk, design.columns))
            return self.source.reduce(of_chunk, merged, design.columns)


def new_rows(design: Design, data: Any) -> Rows:
    """Other data under a learned design, usually one from `design.for_prediction()`."""
    source = open_new(data)
    source.require(design.columns)
    return Rows(design, source)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    values = {key: _joined_values([batch.values[key] for batch in batches]) for key in batches[0].values}
    return Batch(batches[0].design, values, np.concatenate([batch.positions for batch in batches]))


@contextmanager
def naming_rows(source: Source) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        error.name = source.row_names([error.position])[0]
        raise


def _joined_values(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if isinstance(first, Labels):
        return replace(first, codes=np.concatenate([part.codes for part in parts]))
    if isinstance(first, Columns):
        return Columns(
            [_joined_values(arrays) for arrays in zip(*(part.arrays for part in parts), strict=True)],
            first.suffixes,
        )
    if isinstance(first, DoubleDouble):
        pairs = [extended(part) for part in parts]
        return DoubleDouble(
            np.concatenate([pair.high for pair in pairs]), np.concatenate([pair.low for pair in pairs])
        )
    return np.concatenate(parts)


def _batches(
    design: Design, chunk: Chunk, step: int, ranged: Sequence[str] = ()
) -> Iterator[tuple[Batch, Census]]:
    if chunk.size <= step:
        return iter([design.apply(chunk, ranged)])
    return (design.apply(chunk[first : first + step], ranged) for first in range(0, chunk.size, step))


def _added(a: Any, b: Any) -> Any:
    return tuple(x + y for x, y in zip(a, b, strict=True)) if isinstance(a, tuple) else a + b
