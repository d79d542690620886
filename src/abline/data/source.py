"""Source: a table that can be read again and again, a chunk at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from abline.data import identity
from abline.data.columns import Chunk, Column, Labels, concatenate
from abline.data.fingerprint import Watch
from abline.results.errors import AblineError, suggestion

T = TypeVar("T")
CHUNK_ROWS = 131_072
MANY_LEVELS = 4096
ROW_NAMES = "(row)"  # a column of this name labels the rows of a table that has no index, and is no variable


class Source(ABC):
    """Frames, files and clusters differ only here.

    A source yields the same rows on every pass, or raises if its data changed. A column has the same kind
    in every chunk. There is always at least one chunk, though it may be empty.
    """

    names: Sequence[str]
    notes: Sequence[str] = ()  # what reading skipped or interpreted
    added: Mapping[str, Column] = {}  # columns that the user gave as arrays
    in_memory = False
    guess_levels = False  # whether a pass is dear, and one that fails early is cheap
    _watch: Watch | None = None  # for a query, whose rows need not come in one order

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """The named columns, in row order."""

    def map(self, task: Callable[[Chunk], T], names: Sequence[str]) -> Iterable[T]:
        """`task` of each chunk, in row order. The task must have no side effects: it may run elsewhere."""
        return map(task, self.chunks(names))

    def map_together(self, task: Callable[[Chunk], T], names: Sequence[str]) -> Iterable[T]:
        """`map` for a task with a small result, which may then work on several chunks at once."""
        return self.map(task, names)

    def reduce(self, task: Callable[[Chunk], T], merge: Callable[[T, T], T], names: Sequence[str]) -> T:
        """The merged results of `task`. `merge(earlier, later)` must be associative."""
        return reduce(merge, self.map(task, names))

    def head(self, names: Sequence[str]) -> Chunk:
        """Some first rows, which show the kinds of the columns."""
        return next(self.chunks(names))

    def count_rows(self) -> int:
        return self.reduce(lambda chunk: chunk.size, int.__add__, [])

    def index(self) -> Any:
        """Every row's label: a pandas Index or an array, or a `range` if the table has none."""
        return range(self.count_rows())

    def row_labels(self, positions: Sequence[int]) -> list[str] | None:
        """The labels of some rows, if the table has labels."""
        return None

    def row_names(self, positions: Sequence[int]) -> list[str]:
        """What to write after the word "row": its label, or else its number from 1."""
        return self.row_labels(positions) or [str(position + 1) for position in positions]

    def require(self, names: Iterable[str]) -> None:
        known = set(self.names)
        for name in names:
            if not isinstance(name, str) or name not in known:
                raise AblineError(
                    f"The data has no column {name!r}. {suggestion(name, self.names, 'columns')}"
                )

    def require_aligned(self, values: Any, role: str) -> None:
        """Refuse a pandas series whose index says that its rows may not be the table's, in its order."""
        identity.require_aligned(self, values, role)

    def positions_of(self, rows: Any, total: int) -> np.ndarray:
        """Which of the `total` rows a user means by positions, a boolean mask or labels."""
        self.require_order()
        return identity.positions_of(self, rows, total)

    def require_order(self, names: Sequence[str] | None = None) -> None:
        """Refuse a query that shuffles these columns, or those read so far: its rows have no positions."""
        if self._watch:
            names = list(self._watch.sums) if names is None else names
            for _ in range(2):
                if not self._watch.steady.issuperset(names):
                    list(self.map(lambda chunk: None, names))

    def require_room(self, cells_a_row: int, purpose: str) -> None:
        """Refuse work that holds so many float64 for every row, if the table is too long for that."""
        return

    def collect(self, names: Sequence[str], purpose: str = "This") -> dict[str, Column]:
        """Whole columns, in memory."""
        self.require(names)
        self.require_room(len(names), purpose)
        chunks = list(self.map(lambda chunk: chunk, names))
        return {name: concatenate([chunk.columns[name] for chunk in chunks]) for name in names}

    def take(self, positions: Sequence[int] | np.ndarray, names: Sequence[str]) -> dict[str, Column]:
        """Some rows, in the order given."""
        wanted, back = np.unique(np.asarray(positions, dtype=np.intp), return_inverse=True)

        def pick(chunk: Chunk) -> dict[str, Column]:
            first, last = np.searchsorted(wanted, [chunk.start, chunk.start + chunk.size])
            rows = wanted[first:last] - chunk.start
            return {name: _compact(column[rows]) for name, column in chunk.columns.items()}

        parts = list(self.map(pick, names))
        return {name: concatenate([part[name] for part in parts])[back] for name in names}

    def with_columns(self, columns: Mapping[str, Column]) -> Source:
        """This table with further columns that the user gave as arrays."""
        return ExtendedSource(self, dict(columns))


def _compact(column: Column) -> Column:
    """Without the levels of other rows, which over a stream of identifiers would add up to all of them."""
    if isinstance(column, Labels) and column.order != "declared" and len(column.levels) > MANY_LEVELS:
        used, codes = np.unique(np.append(-1, column.codes), return_inverse=True)
        return replace(column, codes=codes[1:] - 1, levels=tuple(column.levels[code] for code in used[1:]))
    return column


class ExtendedSource(Source):
    def __init__(self, base: Source, added: dict[str, Column]) -> None:
        if isinstance(base, ExtendedSource):
            base, added = base.base, {**base.added, **added}
        self.base: Source = base
        self.added = added
        self.names = list(dict.fromkeys([*base.names, *added]))
        self.in_memory, self.guess_levels = base.in_memory, base.guess_levels
        rows = base.count_rows()
        for name, column in added.items():
            if len(column) != rows:
                raise AblineError(
                    f"{name.strip('()')} has {len(column):,} values, but the data has {rows:,} rows."
                )

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return self.base.notes

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return map(self._extension(names), self.base.chunks(self._own(names)))

    def map(self, task: Callable[[Chunk], T], names: Sequence[str]) -> Iterable[T]:
        extend = self._extension(names)
        return self.base.map(lambda chunk: task(extend(chunk)), self._own(names))

    def map_together(self, task: Callable[[Chunk], T], names: Sequence[str]) -> Iterable[T]:
        extend = self._extension(names)
        return self.base.map_together(lambda chunk: task(extend(chunk)), self._own(names))

    def reduce(self, task: Callable[[Chunk], T], merge: Callable[[T, T], T], names: Sequence[str]) -> T:
        extend = self._extension(names)
        return self.base.reduce(lambda chunk: task(extend(chunk)), merge, self._own(names))

    def head(self, names: Sequence[str]) -> Chunk:
        return _Extension(self.added, names)(self.base.head(self._own(names)))

    def row_labels(self, positions: Sequence[int]) -> list[str] | None:
        return self.base.row_labels(positions)

    def require_room(self, cells_a_row: int, purpose: str) -> None:
        self.base.require_room(cells_a_row, purpose)

    def index(self) -> Any:
        return self.base.index()

    def count_rows(self) -> int:
        return self.base.count_rows()

    def require_order(self, names: Sequence[str] | None = None) -> None:
        self.base.require_order(None if names is None else self._own(names))

    def _extension(self, names: Sequence[str]) -> _Extension:
        if any(name in self.added for name in names):  # they are matched by position
            self.require_order(names)
        return _Extension(self.added, names)

    def _own(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.added]


class _Extension:
    def __init__(self, added: Mapping[str, Column], names: Sequence[str]) -> None:
        self.added = {name: column for name, column in added.items() if name in names}

    def __call__(self, chunk: Chunk) -> Chunk:
        rows = slice(chunk.start, chunk.start + chunk.size)
        return Chunk(
            chunk.columns | {name: c[rows] for name, c in self.added.items()}, chunk.start, chunk.size
        )
