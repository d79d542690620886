"""One CSV or other delimited file, as pieces of cells."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from abline.data.files.cells import Cells
from abline.data.files.file import File
from abline.data.files.header import SAMPLE_ROWS, Record, find_header, footnotes
from abline.data.files.options import Reading, leaving_out, option, shown
from abline.data.files.records import (
    NEWLINE,
    OpenQuote,
    first_records,
    likeliest_separator,
    records,
    regular_lines,
)
from abline.results.errors import AblineError
from abline.results.wording import count, listing

FIRST_BYTES, PIECE_BYTES = 1 << 19, 1 << 24
TOP_BYTES = 1 << 18  # of a wide table, fewer lines are searched for the header
TAIL_BYTES = 1 << 14  # footnotes are looked for in so many
LINES_IN_A_CELL = 1000  # past so many, an odd quote is taken for a stray one, as in 5" nails
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference, since almost any bytes are cp1252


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
        with self._opened(as_is=False) as (stream, _):
            text = "".join([*stream.readlines(TOP_BYTES), *islice(stream, 10)]).removeprefix("\ufeff")
        if text.count("\0") > len(text) // 8 or re.match(r"%PDF|\s*<(?i:[?!]|html|table)", text):
            raise _not_text(file.name)
        declared = re.match(r'"?sep=(.)"?[,;\t]*\r?\n', text)
        first_line, text = (2, text[declared.end() :]) if declared else (1, text)
        self.separator = reading.separator or (
            declared[1] if declared else likeliest_separator(text, reading, first_line)
        )
        top = first_records(text, self.separator, reading, first_line)
        if not top and len(text) > TAIL_BYTES:
            raise _not_text(file.name)
        self.header = find_header(top, reading, file.name)
        self._above = max(self.header.lines, first_line - 1)
        self._regular: dict[int, int] = {}  # the rows of the pieces that have one on each line, by first line
        self._skipped: dict[int, tuple[int, int]] = {}  # blank rows and comments, likewise
        self._below: list[str] = []

    @property
    def notes(self) -> list[str]:
        totals = map(sum, zip(*self._skipped.values(), strict=True))
        skipped = [count(n, noun) for n, noun in zip(totals, ("blank row", "comment"), strict=False) if n]
        notes = [*self.header.notes, *self._below]
        if self.encoding == "cp1252" and not self.reading.encoding:
            notes.insert(0, "The text was read as Western European (cp1252).")
        return [*notes, f"Skipped {listing(skipped)}."] if skipped else notes

    def whole(self) -> Cells:
        parts = [self.all_cells(piece) for piece in self.pieces()]
        columns = [pl.concat(pieces) for pieces in zip(*(part.columns for part in parts), strict=True)]
        return Cells(columns, np.concatenate([np.asarray(p.lines, np.int64) for p in parts]), self.file.name)

    def all_cells(self, piece: Piece) -> Cells:
        return self.cells(piece, range(len(self.header.names)))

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

    def cells(
        self,
        piece: Piece,
        places: Sequence[int],
        types: Mapping[int, Any] | None = None,
        marks: Collection[str] = (),
    ) -> Cells:
        """The columns at `places`, as text; or as `types` gives them, if the cells allow."""
        if piece.lines is not None:
            for attempt in [types, {}] if types else [{}]:
                with suppress(pl.exceptions.PolarsError):
                    return Cells(self._parsed(piece, places, attempt, marks), piece.lines, self.file.name)
        try:
            rows = list(self._rows(piece))
        except OpenQuote as error:
            raise AblineError(
                f"A quote that opens in line {error} of {self.file.name} is not closed at the end of its "
                'cell. Close it, and double any quote within the cell (""). To leave the line out, '
                f"{leaving_out(error.args, self.reading)}."
            ) from None
        columns = [pl.Series([row.cells[place] for row in rows], dtype=pl.String) for place in places]
        return Cells(columns, [row.line for row in rows], self.file.name)

    def _parsed(
        self, piece: Piece, places: Sequence[int], types: Mapping[int, Any], marks: Collection[str]
    ) -> list[pl.Series]:
        if not places:
            return []
        scan = pl.scan_csv(
            piece.data,
            has_header=False,
            separator=self.separator,
            schema={str(place): types.get(place, pl.String) for place in range(len(self.header.names))},
            null_values=list(marks) if marks and types else None,
        )
        return scan.select(map(str, places)).collect().get_columns()

    def _rows(self, piece: Piece) -> Iterator[Record]:
        width, skip, blank, comments = len(self.header.names), set(self.reading.skip), 0, 0
        ragged = []
        for record in records(self._decoded(piece.data), self.separator, piece.first_line, skip):
            cells = record.cells
            if not any(cells):
                blank += record.line not in skip
            elif len(cells) == width:
                yield record
            elif record.is_comment:
                comments += 1
            elif (len(cells) < width and self.reading.pad) or (len(cells) > width and not any(cells[width:])):
                yield record._replace(cells=cells + [""] * (width - len(cells)))
            else:
                ragged.append(record)
        if ragged:
            raise self._ragged(ragged)
        self._skipped[piece.first_line] = blank, comments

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
        start = data.rfind(b"\n", 0, max(len(data) - TAIL_BYTES, 0)) + 1
        start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1  # of a wide table too, more than one line
        tail, line = (
            data[start:],
            line + int(np.count_nonzero(np.frombuffer(data, np.uint8, start) == NEWLINE)),
        )
        found = records(self._decoded(tail), self.separator, line, self.reading.skip, strict=False)
        last = [record for record in found if any(record.cells) and not record.is_comment]
        end, self._below = footnotes(last[-SAMPLE_ROWS:], self.header, self.reading, "line")
        if not self._below:
            return data
        data = data[:start] + b"".join(tail.splitlines(keepends=True)[: int(end) - line])
        return data.rstrip(b"\r\n") + b"\n"

    @contextmanager
    def _opened(self, as_is: bool) -> Iterator[tuple[Any, Any]]:
        try:
            with self.file.open() as (stream, raw):
                yield stream if as_is else io.TextIOWrapper(stream, self.encoding), raw
        except UnicodeError:
            raise _not_text(self.file.name) from None

    def _blocks(self) -> Iterator[tuple[bytes, float, bool]]:
        """Runs of whole records under the header. The first is short: often it is all that is needed."""
        with self._opened(self._as_is) as (stream, raw):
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

    def _decoded(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeError:
            raise _not_text(self.file.name) from None


def _encoding_of(sample: bytes, file: str) -> str:
    # The threshold is lifted because tables of codes and signs look like noise to a judge of prose.
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not matches:
        raise _not_text(file)
    return min((name for match in matches for name in match.could_be_from_charset), key=ENCODINGS.index)


def _not_text(file: str) -> AblineError:
    return AblineError(
        f"{file} is not a table in a format that abline knows, or is text in another encoding than it "
        "seemed. If it is text, name the encoding with encoding= or --encoding."
    )
