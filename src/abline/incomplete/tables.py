"""Writing filled values into a copy of the user's table, in its own library and types."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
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


@dataclass(frozen=True, eq=False)
class Fill:
    """What goes into some rows of a column: the values of donor rows, or else new numbers."""

    rows: np.ndarray
    donors: np.ndarray | None = None
    numbers: np.ndarray | None = None


def snapshot(data: Any) -> Any:
    """The table in memory, safe from later changes: lazy tables are computed, and a path is read."""
    library = library_of(data)
    if isinstance(data, str | PathLike):
        from abline.data.read import read

        return read(data)
    if isinstance(data, Source):
        return data.collect(data.names, "Imputation")
    if isinstance(data, Table) or (isinstance(data, np.ndarray) and data.dtype.names):
        data = {name: data[name] for name in (data if isinstance(data, Table) else data.dtype.names)}
    if library == "dask":
        return data.compute()
    if library == "polars" and hasattr(data, "collect"):
        return data.collect()
    if library == "polars":
        require_polars("Imputing in a polars frame")
    open_source(data)  # refuses what is not a table
    if isinstance(data, Mapping):
        return {name: copy.copy(values) for name, values in data.items()}
    if library in ("pandas", "polars", "pyarrow"):
        return data.copy() if library == "pandas" else data.clone() if library == "polars" else data
    import polars as pl

    return pl.DataFrame(data)


def completed(table: Any, fills: Mapping[str, Fill]) -> Any:
    return with_columns(table, {name: _filled(column_of(table, name), fill) for name, fill in fills.items()})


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
        return "f" if column.dtype.is_float() else "i" * column.dtype.is_integer()
    if library == "pyarrow":
        types = sys.modules["pyarrow"].types
        return "f" if types.is_floating(column.type) else "i" * types.is_integer(column.type)
    kind = getattr(getattr(column, "stored", column), "dtype", np.dtype(object)).kind
    if kind == "O":
        return "f" * all(value is None or isinstance(value, Real) for value in column)
    return {"f": "f", "i": "i", "u": "i"}.get(kind, "")


def _keys(table: Any) -> dict[str, Any]:
    keys = table.column_names if library_of(table) == "pyarrow" else getattr(table, "columns", table)
    return {str(key): key for key in keys}


def _filled(column: Any, fill: Fill) -> Any:
    if fill.donors is None:
        assert fill.numbers is not None
        return _with_numbers(column, fill.rows, fill.numbers)
    index = np.arange(len(column))
    index[fill.rows] = fill.donors
    library = library_of(column)
    if library == "polars":
        return column.gather(index)
    if library in ("pandas", "pyarrow"):
        taken = column.take(index)
        return taken.set_axis(column.index) if hasattr(column, "iloc") else taken
    if isinstance(column, np.ndarray | Numbers | Labels):
        return column[index]
    return type(column)(column[k] for k in index.tolist())


def _with_numbers(column: Any, rows: np.ndarray, numbers: np.ndarray) -> Any:
    library = library_of(column)
    if library == "polars":
        return column.clone().scatter(rows, sys.modules["polars"].Series(numbers).cast(column.dtype))
    if library == "pyarrow":
        import pyarrow.compute as pc

        mask = np.isin(np.arange(len(column)), rows)
        return pc.replace_with_mask(column, mask, sys.modules["pyarrow"].array(numbers).cast(column.type))
    if isinstance(column, Numbers):
        return replace(column, stored=_with_numbers(column.stored, rows, numbers), absent=None)
    if isinstance(column, list | tuple):
        new = dict(zip(rows.tolist(), numbers.tolist(), strict=True))
        return type(column)(new.get(row, value) for row, value in enumerate(column))
    column = column.copy()
    stored = getattr(column.dtype, "numpy_dtype", column.dtype)
    getattr(column, "iloc", column)[rows] = (
        numbers.astype(stored) if isinstance(stored, np.dtype) else numbers
    )
    return column
