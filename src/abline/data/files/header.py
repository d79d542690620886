"""Where the table starts among a file's first rows, and what its columns are called."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from abline.data.files.column import MISSING, MISSING_AMONG_VALUES
from abline.data.files.options import Reading, option, shown
from abline.data.source import ROW_NAMES
from abline.results.errors import AblineError
from abline.results.wording import count, listing

SAMPLE_ROWS = 200
COMMENTS = ("#", "```")
VALUE = re.compile(r"[-+−(]?[$€£¥]?\s?-?[.,]?\d[-+\d.,:/'’\sTZeE]*[%$€£)]?")
ABSENT = MISSING | MISSING_AMONG_VALUES


class Record(NamedTuple):
    line: int  # where it starts, from 1
    last: int
    cells: list[str]  # stripped

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(COMMENTS) and self.cells[0] not in ABSENT


@dataclass(frozen=True)
class Header:
    names: list[str]  # one for each cell of a row; "" where the file gives none
    lines: int  # how many lines precede the data
    notes: list[str]


def usual_width(records: Sequence[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it. A tie goes to the later rows."""
    widths = Counter(len(record.cells) for record in reversed(records) if not record.is_comment)
    width, rows = widths.most_common(1)[0] if widths else (1, 0)
    return width, rows / max(widths.total(), 1)


def find_header(records: Sequence[Record], reading: Reading, file: str, line: str = "line") -> Header:
    """`records` are the first rows that are neither blank nor skipped."""
    if not records:
        raise AblineError(f"{file} is empty.")
    if reading.header == 0:
        names, lines, above = [""] * usual_width(records)[0], 0, 0
        while above < len(records) - 1 and records[above].is_comment:
            lines, above = records[above].last, above + 1
    else:
        above = (
            _given(records, reading.header, file, line)
            if reading.header
            else _Top(records).header(file, line)
        )
        names, lines = _names(records[above], records[above + 1 :], reading, file), records[above].last
    if reading.row_names:
        names[0] = ROW_NAMES
    if reading.names:
        names = _renamed(names, reading.names, file)
    elif reading.header == 0:
        names = [name or f"V{place}" for place, name in enumerate(names, 1)]
    notes = []
    if above and not reading.header:
        first = shown(" ".join(filter(None, records[0].cells)))
        notes.append(f"Skipped {count(above, line)} above the table, starting with {first}.")
    return Header(names, lines, notes)


class _Top:
    """The first rows, and what the later ones among them say about the columns."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self.width = usual_width(records)[0]
        rows = [
            record.cells for record in records if len(record.cells) == self.width and not record.is_comment
        ]
        columns = list(zip(*rows[len(rows) // 2 :][-30:], strict=True))
        self.used = [place for place, cells in enumerate(columns) if any(cells)]
        self.numeric = [place for place, cells in enumerate(columns) if _mostly_values(cells)]

    def header(self, file: str, line: str) -> int:
        """The first row that names every column, or else the last likely one before the data."""
        records = self.records
        plain = [place for place, record in enumerate(records) if not record.is_comment]
        if (after_details := self._after_details(plain)) is not None:
            return after_details
        data = next((place for place in plain if self._is_data(records[place].cells)), len(records))
        above = [place for place in plain if place < data]
        # One name short is how R writes row names, but also how a title or a row of groups may look.
        for lacking in (0, 1):
            for place in above:
                if self._unnamed(records[place].cells) <= lacking and self._may_head(place, above):
                    return place
        if above and len(self.used) - self._unnamed(records[above[-1]].cells) > 1:
            return above[-1]
        if data == len(records):
            return plain[0] if plain else 0
        comment = records[data - 1]
        if data and comment.is_comment and self.width in (len(comment.cells), len(_uncommented(comment))):
            return data - 1
        if above and self.width == 2 and len(records[above[-1]].cells) <= 2:
            return above[-1]
        if _are_years(records[data].cells):
            return data
        raise AblineError(
            f"{file} seems to have no column names: {line} {records[data].line} holds "
            f"{listing(map(shown, records[data].cells), most=4)}. If that is data, use {option('header', 0)} "
            "and the columns are V1, V2 and so on; if it is the names, "
            f"{option('header', records[data].line)}."
        )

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
        return numbers == len(values) and (numbers > 0 or any(cells[place] for place in self.numeric))

    def _unnamed(self, cells: list[str]) -> int:
        return sum(place >= len(cells) or not cells[place] for place in self.used)

    def _after_details(self, plain: list[int]) -> int | None:
        """Details such as "Exported by,Ann" are as wide as two columns; an empty line ends them."""
        for place in plain[1:20] if self.width == 2 and self.numeric else ():
            record, details = self.records[place], self.records[:place]
            if record.line > details[-1].last + 1:
                words = not any(cell in ABSENT or VALUE.fullmatch(cell) for cell in record.cells)
                data = sum(self._is_data(detail.cells) for detail in details)
                return place if words and len(record.cells) == 2 and 2 * data < len(details) > 1 else None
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


def _are_years(cells: list[str]) -> bool:
    years = [cell for cell in cells if VALUE.fullmatch(cell)]
    rising = len(years) > 1 and years == sorted(set(years))
    return rising and len(years) < len(cells) and all(re.fullmatch("(19|20)[0-9]{2}", year) for year in years)


def _uncommented(record: Record) -> list[str]:
    """NumPy and gnuplot write the names as a comment."""
    first = record.cells[0].lstrip("# ")
    return [first, *record.cells[1:]] if first or len(record.cells) == 1 else record.cells[1:]
