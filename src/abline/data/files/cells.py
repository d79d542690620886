"""Rows of text cells, and the rows among them that are not observations: units and totals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from abline.data.files.column import ColumnReader, Habits
from abline.data.files.header import ABSENT, VALUE
from abline.data.files.options import Reading, option, shown
from abline.results.errors import AblineError

SUMS = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|insgesamt|totaal|totale|totaux|somme|合计|合計|итого"
TOTAL = rf"(?i)^\s*(?:{SUMS}|average|mean|overall|all)\s*:?\s*$"
SUBTOTAL = rf"(?i)(?:^|\s)(?:{SUMS})(?:$|[\s:])"
LAST_ROWS = 3
SUMMED_COLUMNS = 50


@dataclass(frozen=True)
class Cells:
    """Some columns of consecutive rows, with the line of each row."""

    columns: list[pl.Series]
    lines: Sequence[int] | np.ndarray
    file: str
    line: str = "line"

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.line} {self.lines[row]} of {self.file}"

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        if len(parts) == 1:
            return parts[0]
        columns = [pl.concat(pieces) for pieces in zip(*(part.columns for part in parts), strict=True)]
        lines = np.concatenate([np.asarray(part.lines, dtype=np.int64) for part in parts])
        return cls(columns, lines, parts[0].file, parts[0].line)


def require_no_units(cells: Cells, names: Sequence[str], reading: Reading) -> None:
    """Refuse a first row that has words, and no number, above columns of numbers."""
    words = []
    for name, column in zip(names, cells.columns, strict=True) if len(cells) > 2 else ():
        first, *below = [(cell or "").strip() for cell in column.head(12).to_list()]
        below = [cell for cell in below if cell not in ABSENT]
        if first in ABSENT or first in reading.na or name in reading.text:
            continue
        if below and all(VALUE.fullmatch(cell) for cell in below):
            if VALUE.fullmatch(first):
                return
            words.append((name, first))
    # A lone word is left to its column, so that it stops only the fits that use it.
    if len(words) > 1:
        (name, word), line = words[0], int(cells.lines[0])
        raise AblineError(
            f"The first row of data, {cells.place(0)}, has words where the others have numbers, such as "
            f"{shown(word)} in column {name!r}. If it gives units, use "
            f"{option('skip', [*reading.skip, line])}; if it holds the column names, "
            f"{option('header', line)}."
        )


def require_no_totals(
    cells: Cells, names: Sequence[str], reading: Reading, habits: Habits, at_end: bool = True
) -> None:
    """Refuse a row that is labelled as a total at the end, or that is the sum of other rows."""
    if reading.keep_totals or len(cells) < 4:
        return
    lasts = [(column[-1] or "").strip() for column in cells.columns]
    numeric = [place for place, cell in enumerate(lasts) if VALUE.fullmatch(cell)]
    worded = [place for place in range(len(names)) if place == 0 or place not in set(numeric)]
    amounts = _Amounts([cells.columns[place] for place in numeric[-SUMMED_COLUMNS:]], reading, habits)
    for place in worded[:SUMMED_COLUMNS]:
        column = cells.columns[place]
        rows = column.str.contains(f"{TOTAL}|{SUBTOTAL}").arg_true().to_list()
        if not rows:
            continue
        first = rows[0]
        last = at_end and first >= len(cells) - LAST_ROWS and column.gather(rows).str.contains(TOTAL).all()
        if (last and column.gather(rows).is_unique().all()) or any(amounts.summed_by(first)):
            what = f"has {shown(column[first].strip())} in column {names[place]!r}"
            raise _total(cells, rows, what, reading)
    if not at_end or not _may_be_sum(cells, numeric):
        return
    sums = amounts.summed_by(len(cells) - 1)
    if any(sums) and (not all(lasts) or (len(sums) > 1 and all(sums))):
        place = numeric[-SUMMED_COLUMNS:][sums.index(True)]
        what = f"has {shown(lasts[place])} in column {names[place]!r}, the sum of the cells above it"
        raise _total(cells, [len(cells) - 1], what, reading)


def _may_be_sum(cells: Cells, numeric: Sequence[int]) -> bool:
    """A quick look, which spares ordinary files the reading of every column."""
    for place in numeric[-SUMMED_COLUMNS:]:
        values = cells.columns[place].cast(pl.Float64, strict=False)
        if values[-1] is None or 2 * values.null_count() > len(values) or _is_sum(values.to_numpy(), -1):
            return True
    return False


class _Amounts:
    def __init__(self, columns: Sequence[pl.Series], reading: Reading, habits: Habits) -> None:
        self.columns, self.reading, self.habits = columns, reading, habits

    def summed_by(self, row: int) -> list[bool]:
        """For each column, whether this row is the sum of those above it, or of all the others."""
        found = []
        for column in self.columns:
            try:
                values = ColumnReader("", self.reading, self.habits).read(column, str)
            except AblineError:
                values = column
            numbers = values.cast(pl.Float64).to_numpy() if values.dtype.is_numeric() else np.zeros(row + 1)
            found.append(_is_sum(numbers[: row + 1], row) or _is_sum(numbers, row))
        return found


def _is_sum(values: np.ndarray, row: int) -> bool:
    """Small counts and signed values match by chance, so they are no evidence."""
    others = np.delete(values, row)
    others = others[np.isfinite(others) & (others != 0)]
    if len(others) < 3 or not abs(values[row]) > np.abs(others).max() or np.abs(others).max() == 1:
        return False
    return bool(abs(others.sum() - values[row]) <= 1e-6 * abs(values[row]))


def _total(cells: Cells, rows: Sequence[int], what: str, reading: Reading) -> AblineError:
    lines = [*reading.skip, *(int(cells.lines[row]) for row in rows[:20])]
    return AblineError(
        f"A row looks like a total, not an observation: {cells.place(rows[0])} {what}. To leave it out, use "
        f"{option('skip', lines)}; to keep it, {option('keep_totals', True)}."
    )
