"""R's own files: .rds and .RData."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from abline.data.files.columnar import Saved
from abline.data.files.dates import durations
from abline.data.files.file import File, explaining
from abline.data.files.options import Reading, chosen
from abline.results.errors import AblineError, require_package
from abline.results.wording import listing

SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 604800}


class Classed(NamedTuple):
    """An R object that has a class, left as it was saved."""

    value: Any
    attributes: dict[str, Any]


class _EveryClass(dict[str, Any]):
    def get(self, name: str, default: Any = None) -> Any:
        return Classed


def read_r(file: File, kind: str, reading: Reading) -> Saved:
    library = require_package("rdata", f"Reading {kind}", "r-files")
    # The parser raises whatever it runs into.
    with explaining(file.name, Exception, mend="Save the data frame alone, with saveRDS."):
        tables = dict(_data_frames(library, file.start(), is_workspace=kind == "an R workspace"))
    if not tables:
        raise AblineError(f"{file.name} holds no data frame. In R, save as.data.frame() of the table.")
    table = tables[chosen(list(tables), reading.sheet, file.name, "data frame")]
    columns = {str(name): _series(column) for name, column in dict(table.value).items()}
    labels = table.attributes["row.names"]
    index = [] if np.ma.is_masked(labels) or not len(labels) else ["row.names"]
    columns |= {name: _series(labels) for name in index}
    frame = pl.DataFrame({name: series for name, series in columns.items() if series is not None})
    left_out = listing(repr(name) for name in columns if name not in frame.columns)
    notes = {"": f"Left out {left_out}, since a list or a matrix is no column."} if left_out else {}
    ordered = {str(name): True for name, column in table.value.items() if "ordered" in _classes(column)}
    return Saved(file, frame.lazy(), index, ordered, notes)


def _data_frames(library: Any, content: bytes, is_workspace: bool) -> Iterator[tuple[str, Classed]]:
    """Only these are converted, since the library fails on some of the functions and models beside them."""
    parsed = library.parser.parse_data(content, extension=".rda" if is_workspace else ".rds")
    converter = library.conversion.SimpleConverter(
        _EveryClass(), default_encoding=parsed.extra.encoding or "utf-8"
    )
    node, objects = parsed.object, {} if is_workspace else {"": parsed.object}
    while is_workspace and node.tag:  # a linked list
        objects[str(converter.convert(node.tag))], node = node.value
    for name, found in objects.items():
        is_list = found.info.type.name == "VEC" and found.attributes
        if is_list and "data.frame" in converter.convert(found.attributes).get("class", ()):
            yield name, converter.convert(found)


def _classes(found: Any) -> list[str]:
    return list(found.attributes["class"]) if isinstance(found, Classed) else []


def _series(column: Any) -> pl.Series | None:
    """None for a list or a matrix."""
    classes, (values, attributes) = _classes(column), column if isinstance(column, Classed) else (column, {})
    values = values.values if hasattr(values, "dims") else values  # with names, it comes from xarray
    if not isinstance(values, np.ndarray) or values.size != len(values) or values.dtype.kind == "c":
        return None
    series = pl.Series(values.ravel().view(np.int64) if "integer64" in classes else values.ravel().tolist())
    if "integer64" in classes:
        return series.replace(-(2**63), None)
    if "factor" in classes:
        levels = pl.Series(attributes["levels"].tolist(), dtype=pl.String)
        return levels.gather(series.cast(pl.Int64) - 1).cast(pl.Enum(levels.drop_nulls()))
    series = series.fill_nan(None) if series.dtype.is_float() else series
    if "Date" in classes:
        return series.floor().cast(pl.Int32).cast(pl.Date)
    if "POSIXct" in classes:
        zone = str(attributes.get("tzone", [""])[0]) or "UTC"
        return (series * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    return (
        durations(series.cast(pl.Float64) * SECONDS[attributes["units"][0]])
        if "difftime" in classes
        else series
    )
