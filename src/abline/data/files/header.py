"""Where the table starts among a file's first rows, and what its columns are called."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from math import inf
from typing import NamedTuple

from abline.data.files.column import BARE, MISSING, MISSING_AMONG_VALUES
from abline.data.files.options import Reading, leaving_out, option, shown
from abline.data.source import ROW_NAMES
from abline.results.errors import AblineError
from abline.results.wording import count, listing

SAMPLE_ROWS = 200
COMMENTS = ("#", "```")
VALUE = re.compile(r"[-+−(]?[$€£¥]?\s?-?[.,]?\d[-+\d.,:/'’\sTZeE]*[%$€£)]?")
PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d){0,2}")
CREDIT = re.compile(
    r"(?i)(data )?(sources?|(foot)?notes?|quellen?|fuentes?|fonte|notas?|bron|anmerkung(en)?) ?:"
)
SIGN = re.compile(r"[*†‡©¹²³]|[(\[]?\w[)\]] |\(\d+ rows?")
ABSENT = MISSING | MISSING_AMONG_VALUES


class Record(NamedTuple):
    line: int  # where it starts, from 1
    last: int
    cells: list[str]  # stripped

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(COMMENTS) and self.cells[0] not in ABSENT


class Header(NamedTuple):
    names: list[str]  # one for each cell of a row; "" where the file gives none
    lines: int  # how many lines precede the data
    notes: list[str]
    numeric: Sequence[int] = ()  # the places of the columns that hold numbers or dates
    semicolons: bool = False  # as the separator, they hint at decimal commas


def usual_width(records: Sequence[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it. A tie goes to the later rows."""
    widths = Counter(len(record.cells) for record in reversed(records) if not record.is_comment)
    width, rows = widths.most_common(1)[0] if widths else (1, 0)
    return width, rows / max(widths.total(), 1)


def find_header(records: Sequence[Record], reading: Reading, file: str, line: str = "line") -> Header:
    """`records` are the first rows that are neither blank nor skipped."""
    if not records:
        raise AblineError(f"{file} is empty.")
    if all(record.is_comment for record in records) and (len(records) == 1 or not reading.header):
        raise AblineError(f"{file} has only comments, such as {shown(records[0].text)}, and no table.")
    top = _Top(records, file, line)
    if reading.header == 0:
        first = next(record for record in records if not record.is_comment)
        names, lines = [""] * top.width, first.line - 1
    else:
        first = top.header(reading.header)
        names, lines = _names(first, records[records.index(first) + 1 :], reading, file), first.last
    if reading.row_names:
        names[0] = ROW_NAMES
    if reading.names:
        names = _renamed(names, reading.names, file)
    elif reading.header == 0:
        names = [name or f"V{place}" for place, name in enumerate(names, 1)]
    top.require_no_units(lines, names, reading)
    notes = []
    if (above := records.index(first)) and not reading.header:
        notes.append(f"Skipped {count(above, line)} above the table, starting with {shown(records[0].text)}.")
    return Header(names, lines, notes, top.numeric)


def footnotes(last: Sequence[Record], header: Header, reading: Reading, line: str) -> tuple[float, list[str]]:
    """The line where the notes under a table start, given its last filled records; and a note of them."""
    width, start = len(header.names), len(last)
    for place in range(len(last) - 1, 0, -1):
        cells, text = last[place].cells, last[place].text
        if is_surely_data(last[place], header, reading):
            break
        lone, is_short = sum(map(bool, cells)) == 1, _is_short(last[place], width, reading)
        above = range(last[place - 1].last + 1, last[place].line)
        apart = not set(above) <= set(reading.skip) and (width > 1 or bool(header.numeric))
        misplaced = (lone and (is_short or (0 in header.numeric and bool(cells[0])))) or any(cells[width:])
        is_sentence = lone and width > 1 and (text.endswith(".") or len(text.split()) > 5)
        prose = len(text.split()) > 2 and (misplaced or is_sentence)
        if CREDIT.match(text) or apart or prose or (width > 1 and SIGN.match(text)):
            start = place
    if not (notes := last[start:]):
        return inf, []
    first = shown(notes[0].text)
    return notes[0].line, [f"Skipped {count(len(notes), line)} below the table, starting with {first}."]


def is_surely_data(record: Record, header: Header, reading: Reading) -> bool:
    cells = record.cells
    if _is_short(record, len(header.names), reading) or CREDIT.match(record.text):
        return False
    lone = sum(map(bool, cells)) == 1
    numbers = any(BARE.fullmatch(cells[k]) for k in header.numeric if k < len(cells) and (k or lone))
    is_row = numbers or VALUE.fullmatch(cells[0]) or not (ABSENT - {""}).isdisjoint(cells)
    return bool(is_row or not (lone or header.numeric))


def _is_short(record: Record, width: int, reading: Reading) -> bool:
    return len(record.cells) < width and not reading.pad and bool(re.search(r"[^\W\d]{3}", record.text))


class _Top:
    """The first rows, and what the later ones among them say about the columns."""

    def __init__(self, records: Sequence[Record], file: str, line: str) -> None:
        self.records, self.file, self.line = records, file, line
        self.width = usual_width(records)[0]
        rows = [row.cells for row in records if len(row.cells) == self.width and not row.is_comment]
        self.columns = list(zip(*rows[len(rows) // 2 :][-30:], strict=True))
        self.used = [place for place, cells in enumerate(self.columns) if any(cells)]
        self.numeric = [place for place, cells in enumerate(self.columns) if _mostly_values(cells)]

    def header(self, given: int | None) -> Record:
        """The first row that names every column, or else the one before the data that names most."""
        records, file, line = self.records, self.file, self.line
        if given:
            if found := next((record for record in records if record.line == given), None):
                return found
            raise AblineError(
                f"header is {given}, but {line} {given} of {file} is empty, skipped or past the end."
            )
        plain = self._without_details([record for record in records if not record.is_comment])
        data = next((record for record in plain if self._is_data(record.cells)), None)
        above = plain[: plain.index(data)] if data else plain
        # Split at its spaces, a title may have more cells than the table.
        misfits = [any(row.cells[self.width :]) or len(row.cells) < self.width - 1 for row in above]
        while data and any(misfits) and not misfits[-1]:
            del above[0], misfits[0]
        for record, following in zip_longest(above, above[1:]):
            if self._unnamed(record) <= (1 if self._may_lack_a_name(record.cells, following) else 0):
                return record
        best = min(reversed(above), key=self._unnamed, default=None)
        if best and (not data or len(self.used) - self._unnamed(best) > 1):
            return best
        first = data or plain[0]
        comment = records[max(records.index(first) - 1, 0)]
        if comment.is_comment and self.width in (len(comment.cells), len(_uncommented(comment))):
            return comment
        if best and len(best.cells) <= 2 == len(self.used):
            return best
        raise AblineError(
            f"{file} seems to have no column names: {line} {first.line} holds "
            f"{listing(map(shown, first.cells), most=4)}. If that is data, use {option('header', 0)} and the "
            f"columns are V1, V2 and so on; if it is the names, {option('header', first.line)}."
        )

    def require_no_units(self, lines: int, names: Sequence[str], reading: Reading) -> None:
        """Refuse first rows that have words, and no number, in the columns of numbers."""
        rows = [row for row in self.records if row.line > lines and len(row.cells) >= self.width][:16]
        places = [k for k in self.numeric if k < len(names) and names[k] not in reading.text]
        data = next((row.line for row in rows if any(VALUE.fullmatch(row.cells[k]) for k in places)), 0)
        cells = [(row, k, row.cells[k]) for row in rows if row.line < data for k in places]
        words = [(row, k, cell) for row, k, cell in cells if cell not in ABSENT and cell not in reading.na]
        # A lone word is left to its column, so that it stops only the fits that use it.
        if len({(k, cell) for _, k, cell in words}) > 1:
            (first, k, cell), last = words[0], words[-1][0]
            mend = leaving_out(range(first.line, last.last + 1), reading)
            if len(set(last.cells)) == len(last.cells):
                mend += f"; if they end with the column names, {option('header', last.line)}"
            raise AblineError(
                f"Above the data, {self.line} {first.line} of {self.file} has words where the other rows "
                f"have numbers, such as {shown(cell)} in column {names[k]!r}. If they give units or "
                f"questions, {mend}."
            )

    def _is_data(self, cells: list[str]) -> bool:
        if len(cells) < self.width or not self.numeric:
            return False
        values = [cells[place] for place in self.numeric if cells[place] not in ABSENT]
        numbers = sum(bool(VALUE.fullmatch(cell)) for cell in values)
        if self.width > 2 and sum(map(bool, cells)) <= 2 and cells[0].endswith(":"):
            return False
        filled = any(cells[place] for place in self.numeric)
        return numbers == len(values) and filled and not self._are_periods(cells)

    def _are_periods(self, cells: list[str]) -> bool:
        """Whether a row's values are years or months that name the columns, and unlike what they hold."""
        places = [place for place, cell in enumerate(cells[: self.width]) if VALUE.fullmatch(cell)]
        periods = [cells[place] for place in places]
        if not places or not all(map(PERIOD.fullmatch, periods)):
            return False
        below = [cell for place in places for cell in self.columns[place] if cell not in ABSENT]
        in_order = len(periods) > 1 and sorted(set(periods)) in (periods, periods[::-1])
        alike = sum(
            bool(PERIOD.fullmatch(cell) or (not in_order and re.fullmatch(r"\d{4}", cell))) for cell in below
        )
        if in_order:
            return alike < len(below) or len(self.records) < 3
        return 2 * alike < len(below) and len(places) < len(cells)

    def _may_lack_a_name(self, cells: list[str], following: Record | None) -> bool:
        """R's row names have none; but above a row of names, that is how a title or a row of groups looks."""
        if below := following and following.cells:
            are_names = self.numeric and (_are_words(below) or self._are_periods(below))
            if are_names or len(below) < self.width or not below[0]:
                return False
        return not cells[0] or (len(self.used) > 2 and (bool(self.numeric) or len(cells) == self.width - 1))

    def _unnamed(self, record: Record) -> int:
        return sum(place >= len(record.cells) or not record.cells[place] for place in self.used)

    def _without_details(self, rows: list[Record]) -> list[Record]:
        """Titles, and details such as "Exported by,Ann", may be as wide as the table; a gap ends them."""
        data = [self._is_data(row.cells) for row in rows[:21]]
        for place, record in reversed(list(enumerate(rows[: len(data) - 1]))):
            is_names = len(record.cells) == self.width and _are_words(record.cells) and data[place + 1]
            if is_names and record.line > rows[place - 1].last + 1 and 2 * sum(data[:place]) < place:
                return rows[place:]
        return rows


def _names(header: Record, below: Sequence[Record], reading: Reading, file: str) -> list[str]:
    cells = _uncommented(header) if header.is_comment and header.cells[0] != "#" else header.cells
    width = usual_width(below)[0] if below else len(cells)
    if len(cells) > width and header.is_comment:
        cells = _uncommented(header)
    names = [unicodedata.normalize("NFC", " ".join(cell.splitlines())) for cell in cells]
    while len(names) > width and not names[-1]:
        names.pop()
    rows = [record.cells for record in below if len(record.cells) == width]
    if len(names) < width and not any(any(row[len(names) :]) for row in rows):
        names += [""] * (width - len(names))
    elif len(names) == width - 1 and reading.row_names is None and not _could_name_rows(rows):
        raise AblineError(
            f"Line {header.line} of {file} has {count(len(names), 'name')}, but line {below[0].line} has "
            f"{width} cells: {listing(map(shown, rows[0]), most=5)}. If the first cell names the row, use "
            f"{option('row_names', True)}. If a number or a label holds the separator, put it in quotes."
        )
    elif len(names) == width - 1:
        names.insert(0, "")
    if not names[0] and reading.row_names is None and len(names) > 1 and rows and all(row[0] for row in rows):
        names[0] = ROW_NAMES
    return names


def _renamed(names: list[str], given: Sequence[str], file: str) -> list[str]:
    labels = names[:1] if names[0] == ROW_NAMES else []
    spare = names[len(labels) + len(given) :]
    if len(labels) + len(given) > len(names) or any(spare):
        columns = count(len(names) - len(labels), "column")
        raise AblineError(f"names has {count(len(given), 'name')}, but {file} has {columns}.")
    return [*labels, *given, *spare]


def _could_name_rows(rows: list[list[str]]) -> bool:
    """R's row names are distinct; numbers among them are whole."""
    firsts = [row[0] for row in rows]
    if len(set(firsts)) < len(firsts):
        return False
    return all(map(str.isdecimal, firsts)) or not _mostly_values(firsts)


def _are_words(cells: Sequence[str]) -> bool:
    return not any(cell in ABSENT or VALUE.fullmatch(cell) for cell in cells)


def _mostly_values(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell not in ABSENT]
    return 2 * sum(bool(VALUE.fullmatch(cell)) for cell in filled) > len(filled)


def _uncommented(record: Record) -> list[str]:
    """NumPy and gnuplot write the names as a comment."""
    first = record.cells[0].lstrip("# ")
    return [first, *record.cells[1:]] if first or len(record.cells) == 1 else record.cells[1:]
