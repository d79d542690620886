"""Sample: a Design bound to a Source. Every model reads its rows through one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from abline.data.columns import Chunk, Labels
from abline.data.cores import FEW_COLUMNS, sparing_cores
from abline.data.open import open_new, open_source
from abline.data.source import Source
from abline.formula.design import Batch, Census, Design, RowError, UnseenLevel
from abline.formula.learn import Learner
from abline.formula.levels import require_usable_levels
from abline.formula.remarks import numbering_notes, spelling_warnings
from abline.formula.specification import Specification
from abline.formula.values import Columns
from abline.numerics.accumulator import Accumulator
from abline.numerics.double_double import DoubleDouble, extended
from abline.numerics.least_squares import TOLERANCE, Accumulate, least_squares
from abline.numerics.matrix import Matrix
from abline.numerics.precise_solve import OutOfRange
from abline.numerics.solution import Solution
from abline.numerics.threads import map_threads
from abline.results.errors import AblineError, warn
from abline.results.wording import count, listing

T = TypeVar("T")
BATCH_CELLS = 1 << 22

# A least-squares problem: a batch's matrix with the responses beside it, and its weights.
Problem = Callable[[Batch], tuple[Matrix, np.ndarray | None]]


def ordinary(batch: Batch) -> tuple[Matrix, np.ndarray | None]:
    return batch.x.beside(batch.target), batch.weights


@dataclass(frozen=True)
class Rows:
    """Passes over the rows of a source that a design can use.

    A task gets Batches, never empty ones, and must have no side effects, since it may run on a cluster.
    """

    design: Design
    source: Source
    held: Sequence[Batch] | None = field(default=None, kw_only=True)  # evaluated once, in place of the source

    def map(self, task: Callable[[Batch], T]) -> Iterator[T]:
        """`task` of each batch, in row order."""
        if self.held is not None:
            yield from map(task, self.held)
            return
        design = self.design
        with naming_rows(self.source):
            for results in self.source.map(
                lambda chunk: [task(b) for b, _ in _batches(design, chunk) if len(b)], design.columns
            ):
                yield from results

    def reduce(self, task: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """The merged results of `task`. `merge(earlier, later)` must be associative."""
        if self.held is None:
            return self._survey(task, merge, False)[1]
        width = sum(len(layout.names) for layout in self.design.layouts.values())
        if len(self.held) == 1 or width > FEW_COLUMNS:
            return reduce(merge, map(task, self.held))
        with sparing_cores(width):
            return reduce(merge, map_threads(task, self.held, len(self.held[0])))

    def total(self, task: Callable[[Batch], Any]) -> Any:
        """The sum over batches of a number, an array, or each of a tuple of them."""
        return self.reduce(task, _added)

    def per_row(self, task: Callable[[Batch], np.ndarray], size: int | None = None) -> np.ndarray:
        """`task`'s values, with an entry for each row of the table and NaN where a row is left out."""
        if size is None:
            size = self.source.count_rows()
        out = None
        for places, values in self.map(lambda batch: (batch.places, task(batch))):
            if out is None:
                self.source.require_room(int(np.prod(values.shape[1:])), "A result for each row")
                out = np.full((size, *values.shape[1:]), np.nan, order="F")
            out[slice(places.start, places.stop, places.step) if isinstance(places, range) else places] = (
                values
            )
        return np.full(size, np.nan) if out is None else out

    def _survey(
        self, task: Callable[[Batch], Any], merge: Callable[[Any, Any], Any], count_levels: bool
    ) -> tuple[Census, Any]:
        design = self.design

        def merged(a: tuple[Census, Any], b: tuple[Census, Any]) -> tuple[Census, Any]:
            return a[0].merge(b[0]), merge(a[1], b[1]) if a[0].used and b[0].used else a[1] if a[
                0
            ].used else b[1]

        def one(batch: Batch, census: Census) -> tuple[Census, Any]:
            if count_levels:
                factors = {
                    key: value.counts() for key, value in batch.values.items() if isinstance(value, Labels)
                }
                census = replace(census, level_counts=factors) if factors else census
            return census, task(batch) if len(batch) else None

        with naming_rows(self.source):
            return self.source.reduce(
                lambda chunk: reduce(merged, (one(*pair) for pair in _batches(design, chunk))),
                merged,
                design.columns,
            )


@dataclass(frozen=True)
class Sample(Rows):
    """The rows that a model is fitted to."""

    specification: Specification
    census: Census

    @classmethod
    def learn(cls, specification: Specification, data: Any) -> Sample:
        return cls.learn_while(specification, data, lambda batch: None, lambda a, b: None)[0]

    @classmethod
    def learn_while(
        cls, specification: Specification, data: Any, task: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> tuple[Sample, T]:
        """Learn, and `reduce` in the same pass that counts the rows."""
        learner = Learner(specification, open_source(data))
        source = learner.source
        for guessing in (True, False) if source.guess_levels else (False,):
            with suppress(*[UnseenLevel] * guessing):
                design = learner.design(guessing)
                census, result = Rows(design, source)._survey(task, merge, count_levels=True)
                break
        if not census.used:
            why = (
                f"all {count(census.total, 'row')} are left out, {census.causes()}"
                if census.total
                else "the data is empty"
            )
            raise AblineError(f"There are no usable rows: {why}.")
        kinds = dict(design.kinds)
        for key, counts in census.level_counts.items():
            factor = design.factor(key)
            if not counts.all():
                kinds[key] = factor = replace(
                    factor, levels=tuple(factor.levels[k] for k in np.flatnonzero(counts))
                )
            if key in learner.predictors:
                require_usable_levels(key, factor.levels, census.used)
        if kinds != design.kinds:
            design = learner.with_kinds(kinds)
            census, result = Rows(design, source)._survey(task, merge, count_levels=True)
        if warnings := [text for text in spelling_warnings(design) if text not in specification.warned]:
            warn(*warnings)
            specification = replace(specification, warned=(*specification.warned, *warnings))
        # Arrays now live in the source, where the user cannot change them.
        weights, extras, groups = (
            design.variables.get("(weights)"),
            specification.extras,
            specification.groups,
        )
        extras, groups = ({role: design.variables[role] for role in roles} for roles in (extras, groups))
        return cls(
            design, source, replace(specification, weights=weights, extras=extras, groups=groups), census
        ), result

    def relearn(self, **changes: Any) -> Sample:
        """The same data under a Specification with these changes."""
        return Sample.learn(replace(self.specification, **changes), self.source)

    def without(self, rows: Any) -> Sample:
        positions = self.source.positions_of(rows, self.census.total)
        return self.relearn(omit=tuple(sorted({*self.specification.omit, *positions.tolist()})))

    def per_row(self, task: Callable[[Batch], np.ndarray], size: int | None = None) -> np.ndarray:
        return super().per_row(task, self.census.total)

    def least_squares(
        self,
        problem: Problem = ordinary,
        responses: int = 1,
        tolerance: float = TOLERANCE,
        first: Accumulator | None = None,
    ) -> Solution:
        def passes(accumulate: Accumulate, precise: bool) -> Accumulator:
            rows = self.precisely() if precise else self
            return rows.reduce(lambda batch: accumulate(*problem(batch)), Accumulator.merge)

        try:
            return least_squares(passes, responses, tolerance, first)
        except OutOfRange as error:
            names = [*self.design.layout.names, self.design.response]
            raise AblineError(error.about(names[min(error.column, len(names) - 1)])) from None

    def precisely(self) -> Sample:
        """With derived columns in double-double."""
        if self.held is not None or self.design.precise:
            return self
        return replace(self, design=replace(self.design, precise=True))

    def cached(self) -> Sample:
        """For many passes: a table in memory is evaluated only once. Keep the original in the Fit."""
        if self.held is not None or not self.source.in_memory:
            return self
        return replace(self, held=list(self.map(lambda batch: batch)))

    def collect(self, purpose: str, copies: int = 3) -> Batch:
        """Every usable row at once, if there is room for `copies` of the model matrix."""
        self.source.require_room(copies * (len(self.design.layout.names) + 2), purpose)
        return joined(list(self.map(lambda batch: batch)))

    def holding(self, batch: Batch) -> Sample:
        """Some collected rows, such as a resample, under the same design."""
        return replace(self, held=[batch], census=Census(self.census.total, len(batch)))

    def notes(self) -> list[str]:
        design, census = self.design, self.census
        notes = [*self.source.notes, *census.notes(), *numbering_notes(design), *spelling_warnings(design)]
        if not census.missing:
            return notes
        used = set(design.columns_of(*(key for key in design.variables if key in design.kinds)))
        idle = [name for name in census.missing_by_column if name in design.columns and name not in used]
        if idle:
            notes.append(
                f"As in R, rows that lack {listing(idle)} are left out although the formula removes it. "
                "To keep them, name the predictors that you want instead."
            )
        return notes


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


def _batches(design: Design, chunk: Chunk) -> Iterator[tuple[Batch, Census]]:
    """A wide model takes a chunk in several batches, so that memory does not grow with the width."""
    step = max(BATCH_CELLS // (1 + sum(layout.dense_width for layout in design.layouts.values())), 1024)
    # Sparse columns cost nothing until a task whitens them.
    step = min(step, max(4 * BATCH_CELLS // (1 + len(design.layout.names)), 16_384))
    if chunk.size <= step:
        return iter([design.apply(chunk)])
    return (design.apply(chunk[first : first + step]) for first in range(0, chunk.size, step))


def _added(a: Any, b: Any) -> Any:
    return tuple(x + y for x, y in zip(a, b, strict=True)) if isinstance(a, tuple) else a + b
