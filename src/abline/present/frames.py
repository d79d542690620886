"""A long table as CSV or Parquet, from its parts, with only one of them in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from abline.present.exchange import SPREADSHEET_FORMULA

BLOCK_BYTES = 1 << 20


def csv_pieces(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Text that a spreadsheet would run gets an apostrophe, as in every other CSV."""
    for place, frame in enumerate(frames):
        texts = (_as_text(own) for own in frame if own.dtype == pl.String)
        safe = frame.with_columns(texts)
        safe.columns = _as_text(pl.Series(frame.columns)).to_list()
        # A lone empty cell is quoted, or its row would be a blank line, which readers skip.
        empty = '""' if frame.width == 1 else ""
        yield safe.write_csv(include_header=not place, null_value=empty).encode()


def _as_text(cells: pl.Series) -> pl.Series:
    return (
        ("'" + cells)
        .zip_with(cells.str.head(1).is_in(SPREADSHEET_FORMULA).fill_null(False), cells)
        .alias(cells.name)
    )


def parquet_pieces(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """polars cannot append to a Parquet file, so the parts wait on disk and are streamed into one."""
    with TemporaryDirectory(prefix="abline-") as folder:
        parts, whole = list[pl.LazyFrame](), Path(folder, "whole.parquet")
        for frame in frames:
            frame.write_parquet(part := Path(folder, f"{len(parts)}.parquet"), compression="uncompressed")
            parts.append(pl.scan_parquet(part, glob=False))
        pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(whole)
        with whole.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                yield block
