"""Delimited text as records: which separator it has, and whether a fast parser can be trusted with it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from abline.data.files.header import SAMPLE_ROWS, Record, usual_width
from abline.data.files.options import Reading, leaving_out
from abline.results.errors import AblineError

SEPARATORS = ("\t", ";", "|", ",", " ")  # the less likely one is to occur within a cell, the earlier
NUMERAL = re.compile(
    r"[-+$€£ ]*((\d+|\d{1,3}([. ]\d{3})+),\d+([eE][-+]?\d+)?|\d{1,3}(,\d{3})+\.?\d*)[%$€£ ]*"
)
UNSPLIT = re.compile(r"[^\W\d][,;|]\S|[,;|][^\W\d]")  # a mark that is neither in a number nor in prose
QUOTE, NEWLINE, RETURN = b'"\n\r'


def records(text: str, separator: str, first_line: int, reading: Reading, file: str = "") -> Iterator[Record]:
    """Every record, blank ones too. Given the `file` to blame, a quote that is left open is an error.

    A space as the separator stands for any run of spaces and tabs.
    """
    padding = re.compile(f'"[^\\S\n{re.escape(separator)}]+(?={re.escape(separator)}|$)')

    def lines() -> Iterator[str]:
        for number, line in enumerate(io.StringIO(text, newline=None), first_line):
            if number in reading.skip:
                yield "\n"
            elif line.startswith("# "):  # an odd quote in a comment must not open a cell
                yield line.replace('"', "")
            elif separator == " ":
                yield line.replace("\t", " ").strip() + "\n"
            else:
                yield padding.sub('"', line) if '"' in line else line

    escape = "\\" if separator == " " and '\\"' in text else None  # as R's write.table
    line, strict = first_line, bool(file)
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, escapechar=escape, strict=strict)
    try:
        for cells in reader:
            following = first_line + reader.line_num
            yield Record(line, following - 1, [cell.strip() for cell in cells])
            line = following
    except csv.Error:
        if strict:
            raise AblineError(
                f"A quote that opens in line {line} of {file} is not closed at the end of its cell. Close "
                'it, and double any quote within the cell (""). To leave the line out, '
                f"{leaving_out([line], reading)}."
            ) from None


def first_records(text: str, separator: str, reading: Reading, first_line: int) -> list[Record]:
    """Enough records to find the header in. A fault among them is reported when the data is read."""
    found, rows = [], 0
    for record in records(text, separator, first_line, reading):
        if any(record.cells):
            found.append(record)
            rows += not record.is_comment and record.line > (reading.header or 0)
            if rows >= SAMPLE_ROWS:
                break
    return found


def likeliest_separator(text: str, reading: Reading, first_line: int) -> str:
    """Several marks may split the rows evenly. The separator splits the names above them too."""

    unquoted = [re.sub('"[^"]*"', "", line) for line in text.split("\n", 2 * SAMPLE_ROWS)[:-1]]

    def sample(separator: str) -> list[Record]:
        found = first_records(text, separator, reading, first_line)
        return [record for record in found if record.line >= (reading.header or 0) and not record.is_comment]

    def merit(separator: str) -> tuple[bool, bool, int]:
        rows = sample(separator)
        width, share = usual_width(rows)
        if width == 1:
            return False, separator == ",", 0
        for place, record in enumerate(rows):
            # The names may lack that of R's row names, or the separator that ends each row.
            fits = max(width - 1, 1 if separator == " " else 2) <= len(record.cells) <= width + 1
            unsplit = separator == " " and UNSPLIT.search(" ".join(unquoted[record.line - first_line :][:3]))
            if fits and not unsplit and all(len(row.cells) == width for row in rows[place + 1 : place + 3]):
                return True, share >= 0.5, -record.line
        return separator != " ", False, 0

    separator = max([mark for mark in SEPARATORS if mark == "," or mark in text], key=merit)
    if separator in ", " and not reading.row_names and "\t" not in text:
        # Under one name, the commas of 41,6 and 1,234.5 belong to the numbers.
        lines = ["".join(record.cells) for record in sample("\t")]
        marked = [line for line in lines if "," in line and re.match(r"[-+$€£ ]*\d", line)]
        above = [
            line
            for line in takewhile(lambda line: line not in marked, lines)
            if not re.match(r"-?\d|NA$", line)
        ]
        is_named = "," not in above[-1] if above else reading.decimal == ","
        numerals = sum(bool(NUMERAL.fullmatch(line)) for line in marked)
        if (is_named and 2 * numerals > len(marked)) or (separator == "," and "," not in "".join(lines)):
            return "\t"
    return separator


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


def has_leading_zero(data: bytes) -> bool:
    """Whether some cell may start as 01 does. In blocks that stay in the cache, it costs next to nothing."""
    for start in range(0, len(data), 1 << 18):
        text = np.frombuffer(data, np.uint8)[start : start + (1 << 18) + 2]
        starts = text[:-2] - ord("-") > ord(":") - ord("-")  # after none of -./0123456789:
        if (starts & (text[1:-1] == ord("0")) & (text[2:] - ord("0") < 10)).any():
            return True
    return bool(re.match(rb"0[0-9]", data))


def _has_blank_row(data: bytes, text: np.ndarray, starts: np.ndarray, ends: np.ndarray, mark: str) -> bool:
    filler = f'{mark} \t"\r\n'.encode()
    is_filler = np.zeros(256, bool)
    is_filler[list(filler)] = True
    for step in range(8):
        blank = is_filler[text[np.minimum(starts + step, ends)]]
        starts, ends = starts[blank], ends[blank]
    return any(not data[start:end].strip(filler) for start, end in zip(starts, ends, strict=True))
