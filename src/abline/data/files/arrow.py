"""Parquet, Arrow and Delta tables, with what pandas saved about their columns."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

import polars as pl

from abline.data.files.columnar import Saved
from abline.data.files.file import File, explaining
from abline.data.files.numbers import plain_numbers
from abline.data.inputs import remember
from abline.results.errors import require_package

UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class Arrow(Saved):
    def __init__(self, file: File, kind: str) -> None:
        self.kind = kind
        with explaining(file.name):
            if kind == "Parquet":
                frame = pl.scan_parquet(file.origin(), glob=False, hive_partitioning=False)
            elif kind == "Arrow":
                frame = pl.scan_ipc(file.origin(), glob=False, hive_partitioning=False)
            else:
                frame = pl.read_ipc_stream(file.start()).lazy()
            super().__init__(file, frame)
            schema = frame.collect_schema()
            if kind == "Parquet":
                pandas = json.loads(pl.read_parquet_metadata(file.origin()).get("pandas", "{}"))
            else:
                pandas = (find_spec("pyarrow") and self._opened().schema.pandas_metadata) or {}
        index = pandas.get("index_columns", [])
        self.index = [name for name in schema if name in index or UNNAMED_INDEX.fullmatch(name)]
        self.declared = {column.get("field_name"): column for column in pandas.get("columns", [])}
        self.factors = {name: False for name, dtype in schema.items() if isinstance(dtype, pl.Categorical)}
        for name, column in self.declared.items():
            if column["pandas_type"] == "categorical":
                self.factors[name] = column["metadata"]["ordered"]

    def levels(self, name: str) -> tuple[Any, ...] | None:
        """Polars reads neither the order of a dictionary nor whether it is ordered, so pyarrow does."""
        if not find_spec("pyarrow"):
            return None
        reader = self._opened()
        schema = reader.schema_arrow if self.kind == "Parquet" else reader.schema
        if name not in schema.names or not hasattr(schema.field(name).type, "ordered"):
            return None
        self.factors[name] = schema.field(name).type.ordered
        if self.kind == "Parquet":
            groups = (reader.read_row_group(k, [name])[name] for k in range(reader.num_row_groups))
            parts = (part for group in groups for part in group.chunks)
        elif self.kind == "Arrow":
            parts = (reader.get_batch(k)[name] for k in range(reader.num_record_batches))
        else:
            parts = (batch[name] for batch in reader)
        found = {tuple(part.dictionary.drop_null().to_pylist()) for part in parts if len(part)}
        # Writers other than pandas and R list unordered levels as they first appear.
        declared = self.factors[name] or not {b"pandas", b"r"}.isdisjoint(schema.metadata or {})
        return found.pop() if declared and len(found) == 1 else None

    def _opened(self) -> Any:
        if self.kind == "Parquet":
            return import_module("pyarrow.parquet").ParquetFile(self.file.origin())
        ipc = import_module("pyarrow.ipc")
        return (ipc.open_file if self.kind == "Arrow" else ipc.open_stream)(self.file.origin())


def read_arrow(files: Sequence[File], kind: str) -> Sequence[Saved]:
    """Folders such as year=2024 are columns. Polars would also take those above the table, and merge keys."""
    saved = [Arrow(file, kind) for file in files]
    keys = [dict(unquote(part).split("=", 1) for part in file.folders if "=" in part) for file in files]
    for name in dict.fromkeys(name for found in keys for name in found):
        values = pl.Series(name, [found.get(name) for found in keys]).replace(NO_KEY, None)
        if saved[0].declared.get(name, {}).get("numpy_type") not in ("str", "string", "object"):
            values = _typed(values)
        for each, value in zip(saved, values, strict=True):
            if name not in each.frame.collect_schema():
                each.frame = each.frame.with_columns(pl.lit(value, values.dtype).alias(name))
    return saved


def _typed(keys: pl.Series) -> pl.Series:
    """A key has another type than text only if that type spells it the same: 007 and 1.10 are text."""
    if keys.str.contains("^([Tt]rue|[Ff]alse)$").all():
        return keys.str.contains("^[Tt]")
    numbers = plain_numbers(keys)
    if numbers.cast(pl.String).str.strip_suffix(".0").equals(keys.str.strip_suffix(".0")):
        return numbers if numbers.n_unique() == keys.n_unique() else keys
    days = keys.str.to_date("%Y-%m-%d", strict=False)
    return days if days.cast(pl.String).equals(keys) else keys


def read_delta(log: File) -> Saved:
    """The version that the log names now. Later writes add files, and change none."""
    library = require_package("deltalake", f"Reading the Delta table {log.name}", "delta")
    with explaining(f"The Delta table {log.name}", library.exceptions.DeltaError, ValueError):
        folder = log.path.parents[1]
        remember(folder)  # its parts, of every version, and its log
        return Saved(log, pl.scan_delta(folder, version=library.DeltaTable(folder).version()))
