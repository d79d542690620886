"""Whatever the user passed as `data`, as a Source."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from abline.data.convert import library_of
from abline.data.forking import require_polars
from abline.data.memory import MemorySource
from abline.data.source import Source
from abline.results.errors import AblineError
from abline.results.table import Table


def open_source(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, Mapping):
        return MemorySource.of_mapping(data)
    if isinstance(data, Table):
        return MemorySource.of_mapping({name: data[name] for name in data}, data.index)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return MemorySource.of_mapping({name: data[name] for name in data.dtype.names})
    if isinstance(data, str | PathLike):
        from abline.data.read import scan

        return scan(data)
    library, is_table = library_of(data), hasattr(type(data), "columns")
    if library == "pandas" and is_table:
        return MemorySource.of_pandas(data)
    if library == "polars" and hasattr(data, "collect"):
        return _open_query(data)
    if library == "dask" and is_table:
        from abline.data.cluster import DaskSource

        return DaskSource(data)
    if library == "polars" and is_table:
        return MemorySource.of_polars(data)
    if library == "pyarrow" and is_table:
        return MemorySource.of_arrow(data)
    if hasattr(data, "__arrow_c_stream__") and library not in ("pandas", "polars"):
        import polars as pl

        require_polars("An Arrow stream")
        return MemorySource.of_polars(pl.DataFrame(data))
    raise AblineError(
        "data must be a pandas, polars, Arrow or Dask table, a dict of columns, or a path, "
        f"not {type(data).__name__}."
    )


def open_new(data: Any) -> Source:
    """Rows to predict, which may also be one row of a pandas frame, as from `table.iloc[0]`."""
    if library_of(data) == "pandas" and data.ndim == 1 and data.index.inferred_type == "string":
        source = MemorySource.of_mapping(data.to_dict())
        if data.name is not None:
            source.labels = np.fromiter([data.name], dtype=object)
        return source
    return open_source(data)


def _open_query(frame: Any) -> Source:
    from abline.data.query import Query
    from abline.data.streamed import StreamedSource

    require_polars("A LazyFrame")
    query = Query(frame)
    loaded = query.loaded_if_small()
    return StreamedSource(query) if loaded is None else MemorySource.of_polars(loaded)
