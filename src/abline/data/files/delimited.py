"""One CSV or other delimited file, as pieces of cells."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from abline.data.files.cells import Cells
from abline.data.files.header import SAMPLE_ROWS, Record, find_header
from abline.data.files.locate import File
from abline.data.files.options import Reading, option, shown
from abline.data.files.records import first_records, likeliest_separator, records, regular_lines
from abline.results.errors import AblineError
from abline.results.wording import count, listing

FIRST_BYTES, PIECE_BYTES = 1 << 19, 1 << 24
TOP_BYTES = 1 << 18  # of a wide table, fewer lines are searched for the header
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
    def __init__(self, file: File, reading: Reading, sample_bytes: int | None) -> None:
        self.file, self.reading = file, reading
        start = file.start(sample_bytes or -1)
        if len(start) == sample_bytes:  # end on a line, and so on a whole character of UTF-8 or UTF-16
            end = max(start.rfind(b"\n", 0, -1), start.rfind(b"\r", 0, -1)) + 1
            start = start[: end + (start[end] == 0 and end % 2)]
        self.encoding = reading.encoding or _encoding_of(start, file.name)
        self._as_is = self.encoding in ("utf_8", "utf-8") and (b"\n" in start or b"\r" not in start)
        text = self._top()
        declared = re.match(r'"?sep=(.)"?[,;\t]*\r?\n', text)
        first_line, text = (2, text[declared.end() :]) if declared else (1, text)
        self.separator = reading.separator or (
            declared[1] if declared else likeliest_separator(text, reading, first_line)
        )
        top = first_records(text, self.separator, reading, first_line)
        if not top and len(text) > csv.field_size_limit():
            raise _not_text(file.name)
        self.header = find_header(top, reading, file.name)
        self._above = max(self.header.lines, first_line - 1)
        self._regular: dict[int, int] = {}  # the rows of the pieces that have one on each line, by first line
        self._skipped: dict[int, tuple[int, int]] = {}  # blank rows and comments, likewise

    @property
    def notes(self) -> list[str]:
        totals = map(sum, zip(*self._skipped.values(), strict=True))
        skipped = [count(n, noun) for n, noun in zip(totals, ("blank row", "comment"), strict=False) if n]
        guessed = self.encoding == "cp1252" and not self.reading.encoding
        return [
            *["The text was read as Western European (cp1252)."] * guessed,
            *self.header.notes,
            *[f"Skipped {listing(skipped)}."] * bool(skipped),
        ]

    def all_cells(self, piece: Piece) -> Cells:
        return self.cells(piece, range(len(self.header.names)))

    def _survey(self, data: bytes, line: int) -> tuple[int, np.ndarray | None]:
        """The number of lines, and the line of each record if they are regular."""
        length, starts = regular_lines(data, self.separator, len(self.header.names)) if data else (0, None)
        if starts is None or any(0 <= skip - line < length for skip in self.reading.skip):
            return length, None
        return length, starts + line

    def pieces(self) -> Iterator[Piece]:
        """At least one, which may be empty."""
        line, blocks = self._above + 1, self._blocks(self._above)
        for data, done, is_last in blocks:
            length, lines = (self._regular[line], None) if line in self._regular else self._survey(data, line)
            if lines is not None and len(lines) == length:
                self._regular[line] = length
            regular = line in self._regular
            yield Piece(data, line, range(line, line + length) if regular else lines, done, is_last)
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
        rows = list(self._rows(piece))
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
        lines = io.StringIO(self._decoded(piece.data), newline=None)
        text = "".join("\n" if n in skip else line for n, line in enumerate(lines, piece.first_line))
        for record in records(text, self.separator, piece.first_line, self.file.name):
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
                raise self._ragged(record)
        self._skipped[piece.first_line] = blank, comments

    def _ragged(self, record: Record) -> AblineError:
        names, cells = self.header.names, record.cells
        if len(cells) < len(names):
            fault = f"it ends with {shown(cells[-1])}, before column {names[len(cells)]!r}"
            mend = f"If the cells that it lacks are the last ones, use {option('pad', True)}"
        else:
            fault = f"{shown(next(filter(None, cells[len(names) :])))} follows the last column, {names[-1]!r}"
            mend = f"If a cell holds a {self.separator!r}, put that cell in quotes"
        return AblineError(
            f"Line {record.line} of {self.file.name} has {count(len(cells), 'cell')} where the table has "
            f"{len(names)}: {fault}. {mend}. To leave the line out, use "
            f"{option('skip', [*self.reading.skip, record.line])}."
        )

    def _top(self) -> str:
        """The first lines: the comments, and enough others to find the header in."""
        top, wanted = [], (self.reading.header or 0) + len(self.reading.skip) + 2 * SAMPLE_ROWS
        size = 0
        for line in (line for data, _, _ in self._blocks(0) for line in io.BytesIO(data)):
            top.append(line)
            size += len(line)
            wanted -= not line.startswith(b"#") and bool(line.strip())
            if not wanted or (size > TOP_BYTES and len(top) >= 10):
                break
        text = self._decoded(b"".join(top))
        if text.count("\0") > len(text) // 8:
            raise _not_text(self.file.name)
        return text

    def _blocks(self, above: int) -> Iterator[tuple[bytes, float, bool]]:
        """Runs of whole records, after so many lines. The first is short: often it is all that is needed."""
        with self.file.open() as raw:
            stream: Any = raw if self._as_is else io.TextIOWrapper(raw, self.encoding)
            try:
                for _ in range(above):
                    stream.readline()
                data = self._block(stream, min(FIRST_BYTES, PIECE_BYTES)).removeprefix(codecs.BOM_UTF8)
                done = self.file.share_read(raw)
                while following := self._block(stream, PIECE_BYTES):
                    yield data, done, False
                    data, done = following, self.file.share_read(raw)
            except UnicodeError:
                raise _not_text(self.file.name) from None
        data = data.rstrip(b"\r\n\x1a")
        yield data + b"\n" * bool(data), 1.0, True

    def _block(self, stream: Any, size: int) -> bytes:
        def encoded(text: Any) -> bytes:
            return text if self._as_is else text.encode()

        if self._as_is and not self.file.compression:  # finding the end first spares a copy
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
        f"seemed. If it is text, name the encoding, for example {option('encoding', 'cp1252')}."
    )
