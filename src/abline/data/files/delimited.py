"""One CSV or other delimited file, as pieces of cells."""

from __future__ import annotations

import codecs
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from abline.data.files.cells import Cells
from abline.data.files.file import File, explaining, not_text
from abline.data.files.header import SAMPLE_ROWS, Header, Record, find_header, footnotes, is_surely_data
from abline.data.files.options import Reading, leaving_out, option, shown
from abline.data.files.records import NEWLINE, first_records, likeliest_separator, records, regular_lines
from abline.results.errors import AblineError
from abline.results.wording import count, listing

FIRST_BYTES, PIECE_BYTES = 1 << 19, 1 << 24
TOP_BYTES = 1 << 18  # of a wide table, fewer lines are searched for the header
TAIL_BYTES = 1 << 14  # footnotes are looked for in so many
LINES_IN_A_CELL = 1000  # past so many, an odd quote is taken for a stray one, as in 5" nails
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference, since almost any bytes are cp1252

Types = Mapping[int, Any]  # of the columns at some places


@dataclass(frozen=True)
class Piece:
    """Whole records in UTF-8. `lines` gives the line of each, unless they are irregular."""

    data: bytes
    first_line: int
    lines: range | np.ndarray | None
    done: float = 0.0  # the share of the file that has been read
    is_last: bool = False


class Delimited:
    def __init__(self, file: File, reading: Reading, sample_bytes: int = -1) -> None:
        self.file, self.reading = file, reading
        start = file.start(sample_bytes)
        if len(start) == sample_bytes:  # end on a line, and so on a whole character of UTF-8 or UTF-16
            end = max(start.rfind(b"\n", 0, -1), start.rfind(b"\r", 0, -1)) + 1
            start = start[: end + (start[end] == 0 and end % 2)]
        self.encoding = reading.encoding or _encoding_of(start, file.name)
        self._as_is = self.encoding in ("utf_8", "utf-8") and (b"\n" in start or b"\r" not in start)
        with file.open() as (binary, _), io.TextIOWrapper(binary, self.encoding) as stream:
            text = "".join([*stream.readlines(TOP_BYTES), *islice(stream, 10)]).removeprefix("\ufeff")
        if text.count("\0") > len(text) // 8 or re.match(r"%PDF|\s*<(?i:[?!]|html|table)", text):
            raise not_text(file.name)
        declared = re.match(r'"?sep=(.)"?[,;\t]*\r?\n', text)
        first_line, text = (2, text[declared.end() :]) if declared else (1, text)
        self.separator = reading.separator or (
            declared[1] if declared else likeliest_separator(text, reading, first_line)
        )
        top = first_records(text, self.separator, reading, first_line)
        if not top and len(text) > TAIL_BYTES:
            raise not_text(file.name)
        self.header = find_header(top, reading, file.name)._replace(semicolons=self.separator == ";")
        self._above = max(self.header.lines, first_line - 1)
        self._regular: dict[int, int] = {}  # the rows of the pieces that have one on each line, by first line
        self._skipped: dict[int, Counter[str]] = {}  # blank rows and comments, likewise
        self._below: list[str] = []
        self._top = start[: start.find(b"\n") + 1]

    def like(self, file: File, sample_bytes: int = -1) -> Delimited | None:
        """For a file that starts with the same plain row of names, which spares searching it."""
        if self._above != 1 or self.header.notes or not (self._as_is and self._top):
            return None
        content = file.start(sample_bytes)
        if not (content.startswith(self._top) and content.isascii()):
            return None
        other = copy(self)
        other.file, other._regular, other._skipped, other._below = file, {}, {}, []
        return other

    @property
    def notes(self) -> list[str]:
        skipped = [count(n, noun) for noun, n in sum(self._skipped.values(), Counter()).items()]
        notes = [*self.header.notes, *self._below]
        if self.encoding == "cp1252" and not self.reading.encoding:
            notes.insert(0, "The text was read as Western European (cp1252).")
        return [*notes, f"Skipped {listing(skipped)}."] if skipped else notes

    def pieces(self) -> Iterator[Piece]:
        """At least one, which may be empty."""
        line = self._above + 1
        for data, done, is_last in self._blocks():
            data = self._without_footnotes(data, line) if is_last else data
            length, starts = self._regular.get(line, 0), None
            if data and line not in self._regular:
                length, starts = regular_lines(data, self.separator, len(self.header.names))
                if any(0 <= skip - line < length for skip in self.reading.skip):
                    starts = None
                elif starts is not None and len(starts) == length:
                    self._regular[line] = length
            lines = range(line, line + length) if line in self._regular else starts
            yield Piece(data, line, lines + line if isinstance(lines, np.ndarray) else lines, done, is_last)
            line += length

    def cells(self, piece: Piece, types: Types | None = None, marks: Collection[str] = ()) -> Cells:
        """The columns at the places in `types`, or all. They are text, unless the cells allow those types."""
        if piece.lines is not None and (columns := self.parsed(piece.data, types, marks)) is not None:
            return Cells(columns, piece.lines, self.file.name)
        rows, places = self._rows(piece), range(len(self.header.names)) if types is None else types
        columns = [pl.Series([row.cells[place] for row in rows], dtype=pl.String) for place in places]
        return Cells(columns, [row.line for row in rows], self.file.name)

    def parsed(
        self, data: bytes, types: Types | None = None, marks: Collection[str] = ()
    ) -> list[pl.Series] | None:
        """The same of regular lines, by polars. None if it fails."""
        texts = dict.fromkeys(range(len(self.header.names)), pl.String)
        types = texts if types is None else types
        parse = partial(pl.scan_csv, data, has_header=False, separator=self.separator)
        for wanted, missing in ((texts | dict(types), list(marks) or None), (texts, None)):
            with suppress(pl.exceptions.PolarsError):
                scan = parse(schema={str(place): wanted[place] for place in texts}, null_values=missing)
                return scan.select(map(str, types)).collect().get_columns()
        return None

    def _rows(self, piece: Piece) -> list[Record]:
        width, rows, ragged, skipped = len(self.header.names), [], [], Counter[str]()
        for record in self._records(piece.data, piece.first_line, strict=True):
            cells = record.cells
            if not any(cells):
                skipped["blank row"] += record.line not in self.reading.skip
            elif len(cells) == width:
                rows.append(record)
            elif record.is_comment:
                skipped["comment"] += 1
            elif (len(cells) < width and self.reading.pad) or (len(cells) > width and not any(cells[width:])):
                rows.append(record._replace(cells=cells + [""] * (width - len(cells))))
            else:
                ragged.append(record)
        if ragged:
            raise self._ragged(ragged)
        self._skipped[piece.first_line] = skipped
        return rows

    def _records(self, data: bytes, line: int, strict: bool = False) -> Iterator[Record]:
        with explaining(self.file.name):
            text = data.decode()
        return records(text, self.separator, line, self.reading, self.file.name if strict else "")

    def _ragged(self, rows: list[Record]) -> AblineError:
        names = self.header.names
        record = next((row for row in rows if len(row.cells) > len(names)), rows[0])
        cells = record.cells
        if len(cells) < len(names):
            fault = f"it ends with {shown(cells[-1])}, before column {names[len(cells)]!r}"
            mend = f"If the cells that it lacks are the last ones, use {option('pad', True)}"
        else:
            fault = f"{shown(next(filter(None, cells[len(names) :])))} follows the last column, {names[-1]!r}"
            mend = f"If a cell holds a {self.separator!r}, put that cell in quotes"
        lines = [line for row in rows for line in range(row.line, row.last + 1)]
        return AblineError(
            f"Line {record.line} of {self.file.name} has {count(len(cells), 'cell')} where the table has "
            f"{len(names)}: {fault}. {mend}. To leave out {count(len(rows), 'row')} of the wrong length, "
            f"{leaving_out(lines, self.reading)}."
        )

    def _without_footnotes(self, data: bytes, line: int) -> bytes:
        final = data[data.rfind(b"\n", 0, -1) + 1 :]
        if not (final.count(b'"') % 2 or self.reading.skip):
            rows = [row for row in self._records(final, line) if any(row.cells) and not row.is_comment]
            if rows and is_surely_data(rows[-1], self.header, self.reading):
                return data
        start = data.rfind(b"\n", 0, max(len(data) - TAIL_BYTES, 0)) + 1
        start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1  # of a wide table too, more than one line
        line += int(np.count_nonzero(np.frombuffer(data, np.uint8, start) == NEWLINE))
        last = [row for row in self._records(data[start:], line) if any(row.cells) and not row.is_comment]
        end, self._below = footnotes(last[-SAMPLE_ROWS:], self.header, self.reading, "line")
        if not self._below:
            return data
        data = data[:start] + b"".join(data[start:].splitlines(keepends=True)[: int(end) - line])
        return data.rstrip(b"\r\n") + b"\n"

    def _blocks(self) -> Iterator[tuple[bytes, float, bool]]:
        """Runs of whole records under the header. The first is short: often it is all that is needed."""
        with self.file.open() as (binary, raw):
            stream = binary if self._as_is else io.TextIOWrapper(binary, self.encoding)
            for _ in range(self._above):
                stream.readline()
            data = self._block(stream, min(FIRST_BYTES, PIECE_BYTES)).removeprefix(codecs.BOM_UTF8)
            done = raw.tell() / max(self.file.stamp[0], 1)
            while len(following := self._block(stream, PIECE_BYTES)) >= min(TAIL_BYTES, PIECE_BYTES):
                yield data, done, False
                data, done = following, raw.tell() / self.file.stamp[0]
        data = (data + following).rstrip(b"\r\n\x1a")  # a short end may be part of the footnotes
        yield data + b"\n" if data else data, 1.0, True

    def _block(self, stream: Any, size: int) -> bytes:
        def encoded(text: Any) -> bytes:
            return text if self._as_is else text.encode()

        if self._as_is and not self.file.is_packed:  # finding the end first spares a copy
            start = stream.tell()
            stream.seek(start + size)
            size += len(stream.readline())
            stream.seek(start)
            parts = [stream.read(size)]
        else:
            parts = [encoded(stream.read(size) + stream.readline())]
        quotes = parts[0].count(b'"') if b'"' in parts[0] else 0
        while quotes % 2 and parts[-1] and len(parts) < LINES_IN_A_CELL:
            parts.append(encoded(stream.readline()))
            quotes += parts[-1].count(b'"')
        return b"".join(parts)


def _encoding_of(sample: bytes, file: str) -> str:
    # The threshold is lifted because tables of codes and signs look like noise to a judge of prose.
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not matches:
        raise not_text(file)
    return min((name for match in matches for name in match.could_be_from_charset), key=ENCODINGS.index)


def read_texts(files: Sequence[File], reading: Reading) -> Iterator[tuple[Header, Cells]]:
    text, run = None, list[tuple[Delimited, Piece]]()
    for file in files:
        alike = text and text.like(file)
        text = alike or Delimited(file, reading)
        first, *later = text.pieces()
        is_short = not later and first.lines is not None
        if not (alike and is_short):
            yield from _read_together(run)
            run = []
        if is_short:
            run.append((text, first))
        else:
            yield _read(text, [first, *later])
    yield from _read_together(run)


def _read(text: Delimited, pieces: Sequence[Piece]) -> tuple[Header, Cells]:
    parts = [text.cells(piece) for piece in pieces]
    cells = parts[0]
    if parts[1:]:
        columns = [pl.concat(each) for each in zip(*(part.columns for part in parts), strict=True)]
        lines = np.concatenate([np.asarray(part.lines, np.int64) for part in parts])
        cells = Cells(columns, lines, text.file.name)
    return text.header._replace(notes=text.notes), cells


def _read_together(run: Sequence[tuple[Delimited, Piece]]) -> Iterator[tuple[Header, Cells]]:
    """Short files of one form, in one call of the parser: it takes longer to start than to read one."""
    columns = run[0][0].parsed(b"".join(piece.data for _, piece in run)) if run[1:] else None
    start = 0
    for text, piece in run:
        if columns is None or piece.lines is None:
            yield _read(text, [piece])
            continue
        own = [column.slice(start, len(piece.lines)) for column in columns]
        yield text.header._replace(notes=text.notes), Cells(own, piece.lines, text.file.name)
        start += len(piece.lines)
