"""Where the table starts among a file's first rows, and what its columns are called."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from abline.data.files.column import BARE, MISSING, MISSING_AMONG_VALUES
from abline.data.files.options import Reading, option, shown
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
    top = _Top(records)
    if reading.header == 0:
        above = next(place for place, record in enumerate(records) if not record.is_comment)
        names, lines = [""] * top.width, records[above].line - 1
    else:
        above = _given(records, reading.header, file, line) if reading.header else top.header(file, line)
        names, lines = _names(records[above], records[above + 1 :], reading, file), records[above].last
    if reading.row_names:
        names[0] = ROW_NAMES
    if reading.names:
        names = _renamed(names, reading.names, file)
    elif reading.header == 0:
        names = [name or f"V{place}" for place, name in enumerate(names, 1)]
    notes = []
    if above and not reading.header:
        notes.append(f"Skipped {count(above, line)} above the table, starting with {shown(records[0].text)}.")
    return Header(names, lines, notes, top.numeric)


def footnotes(last: Sequence[Record], header: Header, reading: Reading, line: str) -> tuple[float, list[str]]:
    """The line where the notes under a table start, given its last filled records; and a note of them."""
    width, start = len(header.names), len(last)
    for place in range(len(last) - 1, 0, -1):
        cells, text = last[place].cells, last[place].text
        lone = sum(map(bool, cells)) == 1
        numbers = any(BARE.fullmatch(cells[k]) for k in header.numeric if k < len(cells) and (k or lone))
        is_row = numbers or VALUE.fullmatch(cells[0]) or not (ABSENT - {""}).isdisjoint(cells)
        is_short = len(cells) < width and not reading.pad and bool(re.search(r"[^\W\d]{3}", text))
        if not (is_short or CREDIT.match(text)) and (is_row or not (lone or header.numeric)):
            break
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


class _Top:
    """The first rows, and what the later ones among them say about the columns."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self.width = usual_width(records)[0]
        rows = [
            record.cells for record in records if len(record.cells) == self.width and not record.is_comment
        ]
        columns = list(zip(*rows[len(rows) // 2 :][-30:], strict=True))
        self.columns = columns
        self.used = [place for place, cells in enumerate(columns) if any(cells)]
        self.numeric = [place for place, cells in enumerate(columns) if _mostly_values(cells)]

    def header(self, file: str, line: str) -> int:
        """The first row that names every column, or else the last likely one before the data."""
        records = self.records
        plain = [place for place, record in enumerate(records) if not record.is_comment]
        if (after_details := self._after_details(plain)) is not None:
            return after_details
        data = next((place for place in plain if self._is_data(records[place].cells)), len(records))
        # Split at its spaces, a title may have more cells than the table.
        above = [place for place in plain if place < data and not self._is_title(place, data)]
        # One name short is how R writes row names, but also how a title or a row of groups may look.
        for lacking in (0, 1):
            for place in above:
                if self._unnamed(records[place].cells) <= lacking and self._may_head(place, above):
                    return place
        if above and len(self.used) - self._unnamed(records[above[-1]].cells) > 1:
            return above[-1]
        if data == len(records):
            return plain[0]
        comment = records[data - 1]
        if data and comment.is_comment and self.width in (len(comment.cells), len(_uncommented(comment))):
            return data - 1
        if above and self.width == 2 and len(records[above[-1]].cells) <= 2:
            return above[-1]
        raise AblineError(
            f"{file} seems to have no column names: {line} {records[data].line} holds "
            f"{listing(map(shown, records[data].cells), most=4)}. If that is data, use {option('header', 0)} "
            "and the columns are V1, V2 and so on; if it is the names, "
            f"{option('header', records[data].line)}."
        )

    def _is_title(self, place: int, data: int) -> bool:
        """Whether a later row above the data fits the table, and this one or one between does not."""
        rows = [record.cells for record in self.records[place:data] if not record.is_comment]
        misfits = [any(cells[self.width :]) or len(cells) < self.width - 1 for cells in rows]
        return data < len(self.records) and any(misfits) and not misfits[-1]

    def _may_head(self, place: int, above: list[int]) -> bool:
        """A full row under a row that lacks only its first name is data, if it has a value or a gap."""
        earlier = [self.records[other].cells for other in above if other < place][-1:]
        if earlier and self.width > 2 and self._heads_row_names(earlier[0]):
            cells = self.records[place].cells
            return bool(self.numeric) and not any(cell in ABSENT or VALUE.fullmatch(cell) for cell in cells)
        return self._unnamed(self.records[place].cells) < max(len(self.used), 1)

    def _heads_row_names(self, cells: list[str]) -> bool:
        return self._unnamed(cells) == 1 and (len(cells) == self.width - 1 or not cells[0])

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

    def _unnamed(self, cells: list[str]) -> int:
        return sum(place >= len(cells) or not cells[place] for place in self.used)

    def _after_details(self, plain: list[int]) -> int | None:
        """Titles, and details such as "Exported by,Ann", may be as wide as the table; a gap ends them."""
        for place in reversed(plain[1:20]) if self.numeric else ():
            record, details = self.records[place], self.records[:place]
            if record.line > details[-1].last + 1 and len(record.cells) == self.width:
                words = not any(cell in ABSENT or VALUE.fullmatch(cell) for cell in record.cells)
                data = sum(self._is_data(detail.cells) for detail in details)
                if (
                    words
                    and 2 * data < len(details)
                    and place < plain[-1]
                    and self._is_data(self.records[place + 1].cells)
                ):
                    return place
        return None


def _given(records: Sequence[Record], number: int, file: str, line: str) -> int:
    for place, record in enumerate(records):
        if record.line == number:
            return place
    raise AblineError(f"header is {number}, but {line} {number} of {file} is empty, skipped or past the end.")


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


def _mostly_values(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell not in ABSENT]
    return 2 * sum(bool(VALUE.fullmatch(cell)) for cell in filled) > len(filled)


def _uncommented(record: Record) -> list[str]:
    """NumPy and gnuplot write the names as a comment."""
    first = record.cells[0].lstrip("# ")
    return [first, *record.cells[1:]] if first or len(record.cells) == 1 else record.cells[1:]
