"""Delimited text as records: which separator it has, and whether a fast parser can be trusted with it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from abline.data.files.header import SAMPLE_ROWS, Record, usual_width
from abline.data.files.options import Reading
from abline.results.errors import AblineError

SEPARATORS = ("\t", ";", "|", ",", " ")  # the less likely one is to occur within a cell, the earlier
QUOTE, NEWLINE, RETURN = b'"\n\r'


def records(text: str, separator: str, first_line: int, file: str, strict: bool = True) -> Iterator[Record]:
    """Every record, blank ones too. A space as the separator stands for any run of spaces and tabs."""
    escape = None
    if separator == " ":
        text = text.replace("\t", " ")
        escape = "\\" if '\\"' in text else None  # as R's write.table
    elif '"' in text:
        padding = " " if separator == "\t" else " \t"
        text = re.sub(f'"[{padding}]+(?={re.escape(separator)}|\r|$)', '"', text, flags=re.MULTILINE)
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    # An odd quote in a comment must not open a cell.
    lines = (line.replace('"', "") if line.startswith("# ") else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, escapechar=escape, strict=strict)
    line = first_line
    try:
        for cells in reader:
            following = first_line + reader.line_num
            yield Record(line, following - 1, [cell.strip() for cell in cells])
            line = following
    except csv.Error:
        raise AblineError(
            f"A quote that opens in line {line} of {file} is not closed at the end of its cell. Close it, "
            'and double any quote within the cell ("").'
        ) from None


def first_records(text: str, separator: str, reading: Reading, first_line: int) -> list[Record]:
    """Enough records to find the header in. A fault among them is reported when the data is read."""
    found: list[Record] = []
    rows = 0
    with suppress(AblineError):
        for record in records(text, separator, first_line, "", strict=False):
            if any(record.cells) and record.line not in reading.skip:
                found.append(record)
                rows += not record.is_comment and record.line > (reading.header or 0)
                if rows >= SAMPLE_ROWS:
                    break
    return found


def likeliest_separator(text: str, reading: Reading, first_line: int) -> str:
    def merit(separator: str) -> tuple[bool, bool, bool, float]:
        sample = first_records(text, separator, reading, first_line)
        sample = [record for record in sample if record.line >= (reading.header or 0)]
        width, share = usual_width(sample)
        if width == 1:
            return False, False, separator == ",", 0.0
        return True, _has_names(sample, width), separator != " " or not _splits_beside(sample), share

    return max([mark for mark in SEPARATORS if mark == "," or mark in text], key=merit)


def _has_names(sample: Sequence[Record], width: int) -> bool:
    for record in sample:
        if max(width - 1, 2) <= len(record.cells) <= width + 1:
            if not any(re.fullmatch(r"[-\d.,\s]+|\d+\s.*", cell) for cell in record.cells):
                return True
            if len(record.cells) == width and not record.is_comment:
                break
    return False


def _splits_beside(sample: Sequence[Record]) -> bool:
    """Whether the spaces are more likely padding, or parts of cells, than separators."""
    return any(mark in cell for record in sample for cell in record.cells for mark in ",;|") or not sample


def regular_lines(data: bytes, separator: str, width: int) -> tuple[int, np.ndarray | None]:
    """The number of lines, and on which of them the records start if all are as RFC 4180 has them.

    Polars fills short rows and, when it reads only some columns, cuts long ones; so the cells are counted.
    """
    text, mark = np.frombuffer(data, np.uint8), ord(separator)
    newlines = np.flatnonzero(text == NEWLINE)
    marks, ends = text == mark, newlines
    if QUOTE in data:
        quoted = text == QUOTE
        quotes = np.flatnonzero(quoted)
        before, after = text[quotes[::2] - 1], text[quotes[1::2] + 1]
        edges = [mark, NEWLINE, QUOTE]
        if len(quotes) % 2 or not (np.isin(before, edges).all() and np.isin(after, [*edges, RETURN]).all()):
            return len(newlines), None
        outside = ~np.logical_xor.accumulate(quoted)
        marks, ends = marks & outside, newlines[outside[newlines]]
    starts = np.concatenate([[0], ends[:-1] + 1])
    counts = np.add.reduceat(marks.view(np.uint8), starts, dtype=np.uint8)  # modulo 256, hence the total too
    even = (counts == (width - 1) % 256).all() and np.count_nonzero(marks) == len(ends) * (width - 1)
    if not even or _has_blank_row(data, text, starts, ends, separator):
        return len(newlines), None
    if separator == " " and (b"  " in data or b"\t" in data or b" \n" in data or marks[starts].any()):
        return len(newlines), None
    return len(newlines), np.arange(len(ends)) if ends is newlines else np.searchsorted(newlines, starts)


def _has_blank_row(data: bytes, text: np.ndarray, starts: np.ndarray, ends: np.ndarray, mark: str) -> bool:
    filler = f'{mark} \t"\r\n'.encode()
    is_filler = np.zeros(256, bool)
    is_filler[list(filler)] = True
    for step in range(6):
        blank = (
            is_filler[text[np.minimum(starts + step, ends)]]
            & is_filler[text[np.maximum(ends - step, starts)]]
        )
        starts, ends = starts[blank], ends[blank]
    return any(not data[start:end].strip(filler) for start, end in zip(starts, ends, strict=True))
