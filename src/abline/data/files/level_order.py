"""The order of levels that pandas and R save in Parquet and Arrow files. Polars does not read it."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from abline.data.files.locate import File

WRITERS = {b"pandas", b"r"}  # the others list levels as they first appear


def saved_levels(files: Sequence[File], kind: str, name: str) -> list[str] | None:
    """None unless every part of every file declares the same levels."""
    found = {levels for file in files for levels in _levels_by_part(file, kind, name)}
    only = found.pop() if len(found) == 1 else None
    return None if only is None else list(only)


def _levels_by_part(file: File, kind: str, name: str) -> Iterator[tuple[str, ...] | None]:
    with pa.BufferReader(file.start()) if file.compression else pa.memory_map(str(file.path)) as source:
        schema, parts = _opened(source, kind, name)
        if WRITERS.isdisjoint(schema.metadata or {}):
            yield None
        else:
            yield from (tuple(part.dictionary.to_pylist()) for part in parts if len(part))


def _opened(source: Any, kind: str, name: str) -> tuple[Any, Iterator[Any]]:
    """The schema, and one column part by part."""
    if kind == "parquet":
        reader = pq.ParquetFile(source)
        groups = (reader.read_row_group(k, [name])[name] for k in range(reader.num_row_groups))
        return reader.schema_arrow, (part for group in groups for part in group.chunks)
    if kind == "arrow":
        schema = pa.ipc.open_file(source).schema
        only = pa.ipc.IpcReadOptions(included_fields=[schema.get_field_index(name)])
        reader = pa.ipc.open_file(source, options=only)
        return schema, (reader.get_batch(k)[name] for k in range(reader.num_record_batches))
    reader = pa.ipc.open_stream(source)
    return reader.schema, (batch[name] for batch in reader)
