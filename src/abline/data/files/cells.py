"""Rows of text cells, and the rows among them that are not observations: totals."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from abline.data.files.column import ColumnReader, Habits
from abline.data.files.header import VALUE
from abline.data.files.options import Reading, leaving_out, option, shown
from abline.results.errors import AblineError

SUMS = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|insgesamt|totaal|totale|totaux|somme|合计|合計|итого"
WORDS = re.compile(rf"{SUMS}|average|mean|overall|all")
TOTAL = rf"(?i)^\s*(?:{WORDS.pattern})\s*:?\s*$"
SUBTOTAL = rf"(?i)(?:^|\s)(?:{SUMS})(?:$|[\s:])"
SHORT = 1000
LAST_ROWS = 3
SUMMED_COLUMNS = 50


@dataclass(frozen=True)
class Cells:
    """Some columns of consecutive rows, with the line of each row."""

    columns: list[pl.Series]
    lines: Sequence[int] | np.ndarray
    file: str
    line: str = "line"
    stored: Sequence[pl.Series] = ()  # for each column, which cells the file holds as numbers
    durations: set[int] = field(default_factory=set)  # the columns whose numbers are seconds
    faults: dict[int, str] = field(default_factory=dict)  # why some columns cannot be used

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.line} {self.lines[row]} of {self.file}"

    @classmethod
    def of_values(cls, columns: Sequence[Sequence[Any]], lines: Sequence[int], file: str, line: str) -> Cells:
        texts = [pl.Series(list(map(spelt, column)), dtype=pl.String) for column in columns]
        stored = [
            pl.Series([type(v) in (int, float) for v in column], dtype=pl.Boolean) for column in columns
        ]
        return cls(texts, lines, file, line, stored)


def spelt(value: Any) -> str:
    """A typed value as text, with every digit."""
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def require_no_totals(
    cells: Cells, names: Sequence[str], reading: Reading, habits: Habits, at_end: bool = True
) -> None:
    """Refuse a row that is labelled as a total at the end, or that is the sum of other rows."""
    if reading.keep_totals or len(cells) < 4:
        return
    lasts = [(column[-1] or "").strip() for column in cells.columns]
    numeric = [place for place, cell in enumerate(lasts) if VALUE.fullmatch(cell)][-SUMMED_COLUMNS:]
    worded = [place for place, cell in enumerate(lasts) if place == 0 or not VALUE.fullmatch(cell)]

    def summed_by(row: int) -> Iterator[bool]:
        """For each column, whether this row is the sum of those above it, or of all the others."""
        amounts = (_amounts(cells.columns[place], row, reading, habits) for place in numeric)
        return (_is_sum(values[: row + 1], row) or _is_sum(values, row) for values in amounts)

    def total(rows: Sequence[int], place: int, what: str = "") -> AblineError:
        return AblineError(
            f"A row looks like a total, not an observation: {cells.place(rows[0])} has "
            f"{shown(cells.columns[place][rows[0]].strip())} in column {names[place]!r}{what}. To leave it "
            f"out, {leaving_out([cells.lines[row] for row in rows], reading)}; to keep it, use "
            f"{option('keep_totals', True)}."
        )

    for place in worded[:SUMMED_COLUMNS]:
        column = cells.columns[place]
        if rows := _rows_like_totals(column):
            labels = column.gather(rows)
            last = at_end and rows[0] >= len(cells) - LAST_ROWS and labels.str.contains(TOTAL).all()
            if (last and labels.is_unique().all()) or any(summed_by(rows[0])):
                raise total(rows, place)
    # A last row that has every cell must be the sum in every column.
    end = len(cells) - 1
    if at_end and (not all(lasts) or (len(numeric) > 1 and all(summed_by(end)))):
        for place in compress(numeric, summed_by(end)):
            raise total([end], place, ", the sum of the cells above it")


def _rows_like_totals(column: pl.Series) -> list[int]:
    # Among many small files, the calls of polars would take longer than reading them.
    if len(column) <= SHORT and not WORDS.search(" ".join(filter(None, column.to_list())).lower()):
        return []
    return column.str.contains(f"{TOTAL}|{SUBTOTAL}").arg_true().to_list()


def _amounts(column: pl.Series, row: int, reading: Reading, habits: Habits) -> np.ndarray:
    values = column.cast(pl.Float64, strict=False)
    if values[row] is None or 2 * values.null_count() > len(values):
        with suppress(AblineError):
            values = ColumnReader("", reading, habits).read(column, str)
    return values.cast(pl.Float64).to_numpy() if values.dtype.is_numeric() else np.zeros(len(column))


def _is_sum(values: np.ndarray, row: int) -> bool:
    """Small counts and signed values match by chance, so they are no evidence."""
    if values[row] != np.nanmax(values, initial=0) and values[row] != np.nanmin(values, initial=0):
        return False
    others = np.delete(values, row)
    others = others[np.isfinite(others) & (others != 0)]
    if len(others) < 3 or not abs(values[row]) > np.abs(others).max() or np.abs(others).max() == 1:
        return False
    return bool(abs(others.sum() - values[row]) <= 1e-6 * abs(values[row]))
