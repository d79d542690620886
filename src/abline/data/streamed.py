"""Stored tables as Sources: loaded if they are small, else read again for every pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from abline.data import source
from abline.data.columns import Chunk, Column, Labels
from abline.data.convert import physical_codes, to_column
from abline.data.fingerprint import Fingerprint, Watch
from abline.data.forking import require_polars
from abline.data.inputs import remember
from abline.data.memory import MemorySource
from abline.data.progress import progress
from abline.data.room import require_memory
from abline.data.source import ROW_NAMES, Source
from abline.data.stored import Stored
from abline.numerics.cores import sparing_cores

T = TypeVar("T")
UNMET = -2


def source_of(table: Stored) -> Source:
    if not table.small:
        return StreamedSource(table)

    def fetch(name: str) -> Column:
        require_polars("Reading a file")
        series = table.whole([name])[0]
        notes[:] = table.notes
        return _column(series, table)

    labels = table.whole([ROW_NAMES])[0] if ROW_NAMES in table.names else None
    notes = list(table.notes)
    return MemorySource(_variables(table), table.rows or 0, fetch, labels, notes)


class StreamedSource(Source):
    """Holds no rows. It is pickled as the paths or the query, and what has been learned about them."""

    guess_levels = True

    def __init__(self, table: Stored) -> None:
        self.table, self.names = table, _variables(table)
        mend = "Sort it, give its joins and groupings maintain_order, or write it to Parquet"
        self._watch = None if table.files else Watch(table.name, mend)

    def __repr__(self) -> str:
        return f"<{self.table.name}, streamed: {len(self.names):,} columns>"

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return self.table.notes

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return self._pass(names, in_order=True)

    def map(self, task: Callable[[Chunk], T], names: Sequence[str]) -> Iterator[T]:
        with closing(self._pass(names, in_order=True)) as chunks:
            yield from map(task, chunks)

    def reduce(self, task: Callable[[Chunk], T], merge: Callable[[T, T], T], names: Sequence[str]) -> T:
        with sparing_cores(len(names)), closing(self._pass(names, in_order=False)) as chunks:
            return functools.reduce(merge, map(task, chunks))

    def head(self, names: Sequence[str]) -> Chunk:
        self.require(names)
        self._require_readable()
        names = list(dict.fromkeys(names))
        series, rows, _ = self.table.first(names)
        return Chunk(
            {name: _column(each, self.table) for name, each in zip(names, series, strict=True)}, 0, rows
        )[:256]

    def count_rows(self) -> int:
        if self.table.rows is None:
            self.table.rows = super().count_rows()
        return self.table.rows

    def index(self) -> Any:
        if ROW_NAMES not in self.table.names:
            return super().index()
        self._require_readable()
        return self.table.whole([ROW_NAMES])[0].to_numpy()

    def row_labels(self, positions: Sequence[int]) -> list[str] | None:
        if ROW_NAMES not in self.table.names or not len(positions):
            return None
        wanted, found, start = np.unique(positions), dict[int, str](), 0
        self._require_readable()
        with closing(self.table.parts([ROW_NAMES])) as parts:
            for (labels,), rows, _ in parts:
                inside = wanted[(start <= wanted) & (wanted < start + rows)]
                found.update(zip(inside.tolist(), labels.gather(inside - start), strict=True))
                start += rows
                if start > wanted[-1]:
                    break
        return [str(found[position]) for position in positions]

    def require_room(self, cells_a_row: int, purpose: str) -> None:
        require_memory(self.count_rows(), cells_a_row, purpose)

    def _pass(self, names: Sequence[str], in_order: bool) -> Generator[Chunk]:
        self.require(names)
        names = list(dict.fromkeys(names))
        self._require_readable()
        start, seen, coders = 0, Fingerprint(), [_Coder(self.table) for _ in names]
        with progress(self.table.name) as report, closing(self.table.parts(names, coded=True)) as parts:
            for series, rows, done in parts:
                columns = {n: coder(each) for n, coder, each in zip(names, coders, series, strict=True)}
                whole = Chunk(columns, start, rows)
                if self._watch:
                    seen += Fingerprint.of(whole) if names else Fingerprint(rows)
                yield from whole.split(2 * source.CHUNK_ROWS)
                start += rows
                report(start, done)
            if not start:
                yield whole
        self._require_readable()
        if self._watch:
            self._watch.require_same(seen, in_order)
        self.table.rows = start

    def _require_readable(self) -> None:
        require_polars("Reading the rows")
        for file in self.table.files:
            remember(file.path)  # the fit may have been pickled by another process
            file.require_unchanged()


class _Coder:
    """Converts one column part by part. A Categorical keeps the levels of earlier parts, and adds its own."""

    def __init__(self, table: Stored) -> None:
        self.table = table
        self.levels: tuple[str, ...] = ()
        self.lookup = np.array([-1], dtype=np.intp)  # for each of polars' codes, and last for null
        self.anchor: pl.Series | None = None  # polars keeps its codes only while some series uses them

    def __call__(self, series: pl.Series) -> Column:
        if not isinstance(series.dtype, pl.Categorical) or len(self.levels) > source.MANY_LEVELS:
            return _column(series, self.table)
        self.anchor = series
        keys = physical_codes(series)
        if (growth := int(keys.max(initial=0)) + 2 - len(self.lookup)) > 0:
            self.lookup = np.concatenate([self.lookup[:-1], np.full(growth, UNMET), [-1]])
        codes = self.lookup.take(keys)
        if codes.min(initial=0) == UNMET:
            new = series.filter(codes == UNMET).unique().sort()
            self.lookup[physical_codes(new)] = len(self.levels) + np.arange(len(new))
            self.levels += tuple(new.cast(pl.String))
            codes = self.lookup.take(keys)
        return Labels(codes, self.levels)


def _column(series: pl.Series, table: Stored) -> Column:
    column = to_column(series, series.name)
    if isinstance(column, Labels) and series.name in table.ordered:
        return replace(column, ordered=True)
    return column


def _variables(table: Stored) -> list[str]:
    return [name for name in table.names if name != ROW_NAMES]
