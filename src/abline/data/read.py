"""Files as tables."""

from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from abline.data.memory import MemorySource
from abline.data.source import Source
from abline.results.errors import AblineError


def read(path: str | PathLike[str]) -> pl.DataFrame:
    """Read a CSV or Parquet file."""
    if not Path(path).is_file():
        raise AblineError(f"There is no file {str(path)!r}.")
    if Path(path).suffix == ".parquet":
        return pl.read_parquet(Path(path))
    return pl.read_csv(Path(path), null_values=["NA", "N/A", "NaN"], infer_schema_length=None)


def open_path(path: Any) -> Source:
    return MemorySource.of_polars(read(path))
