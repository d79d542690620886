"""The user's own tables and columns: telling them apart, and writing copies in their library and types."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from abline.data.columns import Labels, Numbers
from abline.data.convert import library_of
from abline.data.forking import require_polars
from abline.data.open import open_source
from abline.data.source import Source
from abline.results.table import Table


def is_table(value: Any) -> bool:
    """Whether it has columns of its own, as against being one."""
    return isinstance(value, Mapping) or hasattr(type(value), "columns")


def has_names(value: Any) -> bool:
    """Whether it is a frame or series of a dataframe library, as against a plain array or list."""
    return bool(library_of(value))


def name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else default


def snapshot(data: Any, purpose: str) -> Any:
    """The table in memory, safe from later changes: lazy tables are computed, and a path is read."""
    library = library_of(data)
    if isinstance(data, str | PathLike):
        from abline.data.read import read

        return read(data)
    if isinstance(data, Source):
        return data.collect(data.names, purpose)
    if isinstance(data, Table) or (isinstance(data, np.ndarray) and data.dtype.names):
        data = {name: data[name] for name in (data if isinstance(data, Table) else data.dtype.names)}
    if library == "dask":
        return data.compute()
    if library == "polars" and hasattr(data, "collect"):
        return data.collect()
    if library == "polars":
        require_polars(f"{purpose} in a polars frame")
    open_source(data)  # refuses what is not a table
    if isinstance(data, Mapping):
        return {name: copy.copy(values) for name, values in data.items()}
    if library in ("pandas", "polars", "pyarrow"):
        return data.copy() if library == "pandas" else data.clone() if library == "polars" else data
    import polars as pl

    return pl.DataFrame(data)


def column_of(table: Any, name: str) -> Any:
    return table[_keys(table)[name]]


def with_columns(table: Any, columns: Mapping[str, Any]) -> Any:
    """A new table, in which these columns take the place of those of their names."""
    library, keys = library_of(table), _keys(table)
    if library == "polars":
        return table.with_columns([sys.modules["polars"].Series(name, c) for name, c in columns.items()])
    if library == "pyarrow":
        for name, column in columns.items():
            array = sys.modules["pyarrow"].array(column) if isinstance(column, np.ndarray) else column
            place = table.column_names.index(name)
            table = table.set_column(place, table.schema.field(place).with_type(array.type), array)
        return table
    table = table.copy() if library == "pandas" else {key: copy.copy(c) for key, c in table.items()}
    for name, column in columns.items():
        table[keys[name]] = column
    return table


def number_kind(column: Any) -> str:
    """`f` if a column can hold any number, `i` if any whole one, and empty for dates, decimals and such."""
    library = library_of(column)
    if library == "polars":
        return "f" if column.dtype.is_float() else "i" if column.dtype.is_integer() else ""
    if library == "pyarrow":
        types = sys.modules["pyarrow"].types
        return "f" if types.is_floating(column.type) else "i" if types.is_integer(column.type) else ""
    kind = getattr(getattr(column, "stored", column), "dtype", np.dtype(object)).kind
    if kind == "O":
        return "f" if all(value is None or isinstance(value, Real) for value in column) else ""
    return {"f": "f", "i": "i", "u": "i"}.get(kind, "")


def _keys(table: Any) -> dict[str, Any]:
    keys = table.column_names if library_of(table) == "pyarrow" else getattr(table, "columns", table)
    return {str(key): key for key in keys}


def gathered(column: Any, index: np.ndarray) -> Any:
    """A new column, whose rows take the values of those at `index` and keep their own labels."""
    library = library_of(column)
    if library == "polars":
        return column.gather(index)
    if library in ("pandas", "pyarrow"):
        taken = column.take(index)
        return taken.set_axis(column.index) if hasattr(column, "iloc") else taken
    if isinstance(column, np.ndarray | Numbers | Labels):
        return column[index]
    return type(column)(column[k] for k in index.tolist())


def with_numbers(column: Any, rows: np.ndarray, numbers: np.ndarray) -> Any:
    """A new column, with these numbers in these rows."""
    library = library_of(column)
    if library == "polars":
        return column.clone().scatter(rows, sys.modules["polars"].Series(numbers).cast(column.dtype))
    if library == "pyarrow":
        import pyarrow.compute as pc

        mask = np.isin(np.arange(len(column)), rows)
        return pc.replace_with_mask(column, mask, sys.modules["pyarrow"].array(numbers).cast(column.type))
    if isinstance(column, Numbers):
        return replace(column, stored=with_numbers(column.stored, rows, numbers), absent=None)
    if isinstance(column, list | tuple):
        new = dict(zip(rows.tolist(), numbers.tolist(), strict=True))
        return type(column)(new.get(row, value) for row, value in enumerate(column))
    column = column.copy()
    stored = getattr(column.dtype, "numpy_dtype", column.dtype)
    getattr(column, "iloc", column)[rows] = (
        numbers.astype(stored) if isinstance(stored, np.dtype) else numbers
    )
    return column
