"""A sheet of an Excel or OpenDocument workbook, as cells."""

from __future__ import annotations

from typing import Any

import fastexcel
import numpy as np
import polars as pl

from abline.data.files.cells import Cells
from abline.data.files.header import SAMPLE_ROWS, Header, Record, find_header
from abline.data.files.locate import File
from abline.data.files.options import Reading, option
from abline.results.errors import AblineError, suggestion
from abline.results.wording import count, listing

MIDNIGHT = " 00:00:00"


def read_sheet(file: File, reading: Reading) -> tuple[Header, Cells]:
    try:
        book = fastexcel.read_excel(file.start())
        name, texts = _chosen(book, reading.sheet, file.name)
        numbers = _load(book, name, "float")
    except (fastexcel.FastExcelError, pl.exceptions.PanicException):
        raise AblineError(
            f"{file.name} cannot be read as a workbook. If it is a zip archive, unpack it; if it is locked "
            "or damaged, save it again."
        ) from None
    columns = [_exact(text, number) for text, number in zip(texts, numbers, strict=True)]
    frame = pl.DataFrame([column for column in columns if column.null_count() < len(column)])
    place = file.name if len(book.sheet_names) == 1 else f"{file.name} (sheet {name})"
    if frame.is_empty():
        raise AblineError(f"{place} is empty.")
    lines = np.arange(1, frame.height + 1)
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    skipped = np.isin(lines, reading.skip)
    frame, lines = frame.filter(filled & ~skipped), lines[filled & ~skipped]
    top = frame.head(SAMPLE_ROWS + (reading.header or 0)).fill_null("").iter_rows()
    records = [Record(line, line, list(cells)) for line, cells in zip(lines.tolist(), top, strict=False)]
    header = find_header(records, reading, place, "row")
    below = lines > header.lines
    notes = list(header.notes)
    if blank := int((~filled & ~skipped)[header.lines :].sum()):
        notes.append(f"Skipped {count(blank, 'blank row')}.")
    if reading.sheet is None and (others := [other for other in book.sheet_names if other != name]):
        notes.insert(
            0, f"Read the sheet {name!r}, not {listing(map(repr, others), last='or')}. For another, use "
            f"{option('sheet', others[0])}."
        )  # fmt: skip
    names = header.names + [""] * (frame.width - len(header.names))
    columns = [_without_midnights(column) for column in frame.filter(below)]
    return Header(names, header.lines, notes), Cells(columns, lines[below], place, "row")


def _chosen(book: Any, sheet: str | int | None, file: str) -> tuple[str, pl.DataFrame]:
    """The sheet with that name, or that number from 1, or else the first visible one with any cells."""
    names = book.sheet_names
    if sheet is None:
        for name in names:
            loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if loaded.visible == "visible" and loaded.height:
                return name, loaded.to_polars()
        raise AblineError(f"{file} is empty.")
    name = str(sheet)
    if name not in names and name.isdecimal() and 1 <= int(name) <= len(names):
        name = names[int(name) - 1]
    if name not in names:
        counting = " They are numbered from 1." * name.isdecimal()
        raise AblineError(f"{file} has no sheet {sheet!r}. {suggestion(name, names, 'sheets')}{counting}")
    return name, _load(book, name, "string")


def _load(book: Any, name: str, kind: str) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """The library writes a number with nine decimals; where that lost digits, they are put back."""
    text = text.cast(pl.String).str.strip_chars()
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text.replace("", None))


def _without_midnights(cells: pl.Series) -> pl.Series:
    """A workbook has no type for a day without a time."""
    timed = cells.filter(cells.str.contains(r"^[0-9-]{10} [0-9:.]+$"))
    return cells.str.strip_suffix(MIDNIGHT) if len(timed) and timed.str.ends_with(MIDNIGHT).all() else cells
