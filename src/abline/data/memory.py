"""A table in memory as a Source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np

from abline.data import source
from abline.data.columns import Chunk, Column, Numbers
from abline.data.convert import library_of, to_column
from abline.data.identity import is_numbered, shared_index
from abline.numerics.cores import sparing_cores
from abline.numerics.threads import map_threads
from abline.results.errors import AblineError

T = TypeVar("T")

# A smaller table is copied, so its fits outlive any change to it. A larger one is read in place and watched.
COPY_UP_TO_CELLS = 2_000_000
TAKE_UP_TO_COLUMNS, TAKE_UP_TO_CELLS = 8, 20_000
HEAD_ROWS = 256
# Short, so that BLAS sums it in one order, and a chunk has over 500 sums: only then is the GIL released.
PROBE = 1 + (np.arange(256) ** 2 * 0.6180339887498949) % 1


class MemorySource(source.Source):
    """Converts a column when it is first read, so that columns which no formula names cost nothing."""

    in_memory = True

    def __init__(
        self,
        names: Sequence[str],
        size: int,
        fetch: Callable[[str], Any],
        labels: Any = None,
        notes: Sequence[str] = (),
        watched: bool = False,
        pick: Callable[[str, np.ndarray], Any] | None = None,
    ) -> None:
        self.names, self.size, self.labels, self.notes = list(names), size, labels, notes
        self._fetch, self._watched, self._pick = fetch, watched, pick
        self._columns: dict[str, Column] = {}
        self._digests: dict[tuple[str, int, int], int] = {}
        self._repeated: set[str] = set()
        if len(set(self.names)) < len(self.names):
            self._repeated = {name for name, times in Counter(self.names).items() if times > 1}

    @classmethod
    def of_columns(cls, columns: Mapping[str, Column], labels: Any = None) -> MemorySource:
        """A source over columns that abline made, which nobody will change."""
        return cls(list(columns), len(next(iter(columns.values()), ())), dict(columns).__getitem__, labels)

    @classmethod
    def of_mapping(cls, data: Mapping[Any, Any], labels: Any = None) -> MemorySource:
        """A lone value among the columns is repeated for every row, which is handy for prediction."""
        given = {str(name): values for name, values in data.items()}
        lone = [name for name, values in given.items() if _is_lone(values)]
        lengths = {name: len(values) for name, values in given.items() if name not in lone}
        size = max(lengths.values(), default=1 if lone else 0)
        for name, length in lengths.items():
            if length != size:
                longest = max(lengths, key=lengths.__getitem__)
                raise AblineError(
                    f"The columns differ in length: {longest!r} has {size:,} values and {name!r} has "
                    f"{length:,}."
                )
        if labels is None or isinstance(labels, range):
            labels = shared_index(given)
        small = size * len(given) <= COPY_UP_TO_CELLS
        for name, values in given.items():
            if name in lone:
                given[name] = [values] * size
            elif isinstance(values, list) or (small and hasattr(values, "copy")):
                given[name] = values.copy()
        return cls(list(given), size, given.__getitem__, labels, watched=True)

    @classmethod
    def of_pandas(cls, frame: Any) -> MemorySource:
        keys = frame.columns.tolist()
        if source.ROW_NAMES in keys:
            frame = frame.set_index(source.ROW_NAMES)
            keys.remove(source.ROW_NAMES)
        index, names = frame.index, [str(key) for key in keys]
        cells = len(index) * len(keys)
        if cells <= TAKE_UP_TO_CELLS and all(dtype == np.float64 for dtype in frame.dtypes.values):
            # pandas takes longer to give one column than to give all of them as an array.
            arrays = dict(zip(names, frame.to_numpy().T.copy(), strict=True))
            return cls(names, len(index), lambda name: Numbers(arrays[name]), index)
        key_of, small = dict(zip(names, keys, strict=True)), cells <= COPY_UP_TO_CELLS

        # Either keeps the columns as they are now. Of a few, taking all costs less than looking up some.
        kept = dict(frame.items()) if len(keys) <= TAKE_UP_TO_COLUMNS else frame.copy(deep=False)

        def fetch(name: str) -> Column:
            column = to_column(kept[key_of[name]], name)
            if small and isinstance(column, Numbers):
                return Numbers(column.stored.copy(), column.absent, column.unit, column.zone, column.duration)
            return column

        return cls(
            names, len(index), fetch, index, (), not small, lambda name, rows: kept[key_of[name]].iloc[rows]
        )

    @classmethod
    def of_polars(cls, frame: Any, labels: Any = None, notes: Sequence[str] = ()) -> MemorySource:
        # Watched too: polars may share its buffers with NumPy arrays that the user can still write to.
        names = [name for name in frame.columns if name != source.ROW_NAMES]
        labels = frame.get_column(source.ROW_NAMES, default=None) if labels is None else labels
        column = frame.clone().get_column
        return cls(
            names, frame.height, column, labels, notes, True, lambda name, rows: column(name).gather(rows)
        )

    @classmethod
    def of_arrow(cls, table: Any) -> MemorySource:
        """An index that came from pandas labels the rows, as it did there."""
        saved = (table.schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in table.column_names if name in saved]
        labels = table.select(index).to_pandas().index if index and find_spec("pandas") else None
        names = [name for name in table.column_names if name not in index]
        return cls(names, table.num_rows, table.column, labels, watched=True)

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self.require([name])
            if name in self._repeated:
                raise AblineError(f"The data has several columns named {name!r}. Rename all but one.")
            self._columns[name] = to_column(self._fetch(name), name)
        return self._columns[name]

    def take(self, positions: Sequence[int] | np.ndarray, names: Sequence[str]) -> dict[str, Column]:
        """Of a long column that nothing has read yet, only these rows are converted."""
        self.require(names)
        pick, rows = self._pick, np.asarray(positions, dtype=np.intp)
        if pick is None or self.size <= source.CHUNK_ROWS or not len(rows):
            return super().take(positions, names)
        read = [name for name in names if name in self._columns or name in self._repeated]
        taken = super().take(positions, read) if read else {}
        return {name: taken[name] if name in taken else to_column(pick(name, rows), name) for name in names}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return map(self._verified, self._split(names))

    def map_together(self, task: Callable[[Chunk], T], names: Sequence[str]) -> Iterable[T]:
        if self.size <= source.CHUNK_ROWS:
            return self.map(task, names)
        with sparing_cores(len(names)):
            chunks = list(self._split(names))
            return map_threads(lambda chunk: task(self._verified(chunk)), chunks, source.CHUNK_ROWS)

    def head(self, names: Sequence[str]) -> Chunk:
        whole = Chunk({name: self.column(name) for name in names}, 0, self.size)
        return whole if self.size <= HEAD_ROWS else whole[:HEAD_ROWS]

    def collect(self, names: Sequence[str], purpose: str = "This") -> dict[str, Column]:
        for _ in self.chunks(names) if self._watched else ():
            pass
        return {name: self.column(name) for name in names}

    def count_rows(self) -> int:
        return self.size

    def index(self) -> Any:
        if self.labels is None:
            return range(self.size)
        return self.labels if library_of(self.labels) == "pandas" else np.asarray(self.labels)

    def row_labels(self, positions: Sequence[int]) -> list[str] | None:
        if self.labels is None or self._numbered:
            return None
        return [str(self.labels[int(position)]) for position in positions]

    @cached_property
    def _numbered(self) -> bool:
        return library_of(self.labels) == "pandas" and is_numbered(self.labels)

    def _split(self, names: Sequence[str]) -> Iterator[Chunk]:
        whole = Chunk({name: self.column(name) for name in names}, 0, self.size)
        for start in range(0, max(self.size, 1), source.CHUNK_ROWS):
            yield whole if self.size <= source.CHUNK_ROWS else whole[start : start + source.CHUNK_ROWS]

    def _verified(self, chunk: Chunk) -> Chunk:
        for name, column in chunk.columns.items() if self._watched else ():
            if isinstance(column, Numbers):
                digest = _digest(column.stored)
                if self._digests.setdefault((name, chunk.start, chunk.size), digest) != digest:
                    raise AblineError(
                        f"Column {name!r} was changed in place after the fit. Fit the model again."
                    )
        return chunk

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the columns that were read are pickled, so a shared fit gives away no others."""
        columns = self.collect(list(self._columns))
        labels = None if self.labels is None else self.index()
        return MemorySource, (list(columns), self.size, columns.__getitem__, labels, tuple(self.notes))


def _is_lone(values: object) -> bool:
    return isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0


def _digest(values: np.ndarray) -> int:
    """Weighted sums that any edit or reordering changes, at the speed of memory."""
    whole = len(values) - len(values) % len(PROBE)
    with np.errstate(all="ignore"):
        sums = np.vecdot(values[:whole].reshape(-1, len(PROBE)), PROBE)
        sums = np.append(sums, values[whole:] @ PROBE[: len(values) - whole])
    if not np.isfinite(sums).all() and not np.isfinite(values).all():
        gaps = ~np.isfinite(values)
        return hash((_digest(np.where(gaps, 0, values)), _digest(gaps.astype(float))))
    return hash(sums.tobytes())
