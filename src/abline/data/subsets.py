"""Some rows of the user's table, to fit to or to predict."""

from collections.abc import Collection, Mapping
from functools import cache, cached_property
from os import PathLike
from typing import Any

import numpy as np

from abline.data.columns import Column
from abline.data.convert import library_of
from abline.data.forking import require_polars
from abline.data.memory import MemorySource
from abline.data.open import open_source
from abline.data.source import Source


class Subsets:
    """Reads each column once, when it is first needed."""

    def __init__(self, data: Any) -> None:
        self.data, self.source = data, open_source(data)
        self.size = self.source.reduce(lambda chunk: chunk.size, int.__add__, [])
        self.names = [name for name in self.source.names if name not in self.source.added]
        self.column = cache(self._read)

    def _read(self, name: str) -> Column:
        return self.source.collect([name], "A comparison")[name]

    def for_abline(self, rows: np.ndarray, hidden: Collection[str] = ()) -> Source:
        names = [name for name in self.names if name not in hidden]
        labels = _RowNames(self.source, rows)
        return MemorySource(names, len(rows), lambda name: self.column(name)[rows], labels)

    def for_users(self, rows: np.ndarray, hidden: Collection[str] = ()) -> Any:
        """A copy, of the kind that the user gave; a polars frame for a file, and pandas for Dask."""
        table, library = self._in_memory, library_of(self._in_memory)
        if library == "pandas":
            return table.iloc[rows, [str(name) not in hidden for name in table.columns]].copy()
        shown = [name for name in self.names if name not in hidden]
        if library == "polars":
            require_polars("Taking rows of a polars frame")
            return table.select(table.get_column(name) for name in shown)[rows]
        if library == "pyarrow":
            return table.select(shown).take(rows)
        if isinstance(table, Mapping):
            return {key: _taken(values, rows) for key, values in table.items() if str(key) not in hidden}
        return self.for_abline(rows, hidden)

    @cached_property
    def _in_memory(self) -> Any:
        if isinstance(self.data, str | PathLike):
            from abline.data.read import read

            return read(self.data)
        if library_of(self.data) == "dask":
            return self.data.compute()
        lazy = library_of(self.data) == "polars" and hasattr(self.data, "collect")
        return self.data.collect() if lazy else self.data


class _RowNames:
    """So that an error within a fold names the row as the whole table does."""

    def __init__(self, source: Source, rows: np.ndarray) -> None:
        self.source, self.rows = source, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: int) -> str:
        return self.source.row_names([self.rows[place]])[0]


def _taken(values: Any, rows: np.ndarray) -> Any:
    if library_of(values) == "pandas":
        return getattr(values, "array", values).take(rows)
    if library_of(values) == "pyarrow":
        return values.take(rows)
    if isinstance(values, list | tuple | range):
        return [values[row] for row in rows.tolist()]
    return values[rows] if np.ndim(values) else values
