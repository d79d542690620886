"""Delimited files and sheets as stored tables: from cells of text to typed columns."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from itertools import accumulate
from typing import Any

import polars as pl

from abline.data.files.cells import Cells, require_no_totals
from abline.data.files.column import Ambiguous, ColumnReader, Habits
from abline.data.files.dates import durations
from abline.data.files.delimited import Delimited, Piece
from abline.data.files.file import File
from abline.data.files.header import Header
from abline.data.files.numbers import decimal_marks
from abline.data.files.options import Reading, option
from abline.data.files.records import has_leading_zero
from abline.data.source import ROW_NAMES
from abline.data.stored import Part, Stored, ahead, require_in_every_file
from abline.results.errors import AblineError, suggestion
from abline.results.wording import listing

HABIT_CELLS, FEW_ROWS = 50_000, 1000
SAMPLE_BYTES = 1 << 20  # of a streamed file, so many show its encoding


class Typed(Stored):
    """What the loaded and the streamed table share: the columns' names, and a reader for each."""

    def __init__(self, files: Sequence[File], reading: Reading) -> None:
        super().__init__(files)
        self.reading = reading
        self.headers: list[list[str]] = []  # each file's names, with "" for a column that is left out
        self.habits = Habits()
        self._places: list[dict[str, int]] = []
        self._readers: dict[str, ColumnReader] = {}
        self._unjudged: list[pl.Series] = []

    @property
    def notes(self) -> list[str]:
        alike = defaultdict(list)
        for name, reader in self._readers.items():
            for note in reader.notes:
                alike[note].append(repr(name))
        columns = [
            f"In column{'s' * (len(names) > 1)} {listing(names)}, {note}." for note, names in alike.items()
        ]
        return [*self.remarks, *columns]

    def _admit(self, header: Header, top: Cells) -> None:
        """Take in one more file: all its cells if the table is small, else its first ones."""
        names = self._named(header, top)
        self._unjudged.append(_typed_cells(top))
        if (
            names not in self.headers[-1:] or len(top) > FEW_ROWS
        ):  # the decimal marks of like files are judged together, at the end
            self._judge(header.semicolons)
        if top.line != "record":  # which, being JSON, has none
            require_no_totals(top, names, self.reading, self.habits, at_end=self.small)
        self.habits = Habits(self.habits.marks, self.habits.semicolons or header.semicolons)
        self.headers.append(names)
        self._places.append({name: place for place, name in enumerate(names)})

    def _judge(self, semicolons: bool = False) -> None:
        if self._unjudged:
            marks = decimal_marks(pl.concat(self._unjudged))
            self.habits, self._unjudged = (
                Habits(self.habits.marks | marks, self.habits.semicolons or semicolons),
                [],
            )

    def _finish(self) -> None:
        self._judge()
        if not all(ROW_NAMES in places for places in self._places):
            self.headers = [["" if name == ROW_NAMES else name for name in names] for names in self.headers]
        self.names = list(dict.fromkeys(name for names in self.headers for name in names if name))
        self._counts = list(map(Counter, self.headers))
        if not self.names:
            raise AblineError(f"{self.name} has no columns.")
        for name in {*self.reading.text, *self.reading.numbers} - set(self.names):
            raise AblineError(
                f"An option names {name!r}, which is no column. {suggestion(name, self.names, 'columns')}"
            )

    def _named(self, header: Header, top: Cells) -> list[str]:
        names = list(header.names)
        for place in (place for place, name in enumerate(names) if not name):
            if (top.columns[place].str.strip_chars() != "").any():
                names[place] = f"V{place + 1}"
                self.remarks[f"Column {place + 1} has no name, and is called {names[place]}."] = None
            elif not self.small:
                self.remarks[f"Left out column {place + 1}, which has no name and starts empty."] = None
        if names[0] == ROW_NAMES:
            numbers = top.columns[0].cast(pl.Int64, strict=False)
            counting = not numbers.has_nulls() and (numbers.diff() == 1).all() and numbers.min() in (0, 1)
            if counting and self.small:
                names[0] = ""
            self.remarks[
                f"The first column {'only numbers' if counting else 'names'} the rows, and is not a "
                f"variable. To make it one, use {option('row_names', False)}."
            ] = None
        return names

    def _reader(self, name: str) -> ColumnReader:
        if name not in self._readers:
            require_in_every_file(name, self._places, self.files)  # type: ignore[arg-type]
            for file, names, counts in zip(self.files, self.headers, self._counts, strict=True):
                if counts[name] > 1:
                    raise _repetition(name, names, file)
            self._readers[name] = ColumnReader(name, self.reading, self.habits)
        return self._readers[name]


class Loaded(Typed):
    """All the cells are at hand. A column is typed when it is asked for, so its faults stop no other."""

    small = True

    def __init__(
        self, files: Sequence[File], reading: Reading, loaded: Iterable[tuple[Header, Cells]]
    ) -> None:
        super().__init__(files, reading)
        self._cells = []
        for file, (header, cells) in zip(files, loaded, strict=True):
            self.remarks |= dict.fromkeys(_about(file, header.notes, files))
            self._admit(header, cells)
            self._cells.append(cells)
        self._starts = [0, *accumulate(map(len, self._cells))]
        self.rows = self._starts[-1]
        self._finish()

    def parts(self, names: Sequence[str], coded: bool = False) -> Generator[Part]:
        columns = []
        for name in names:
            reader = self._reader(name)
            found = [(cells, places[name]) for cells, places in zip(self._cells, self._places, strict=True)]
            for fault in (cells.faults[place] for cells, place in found if place in cells.faults):
                raise AblineError(fault)
            stored = [cells.stored[place] for cells, place in found if cells.stored]
            texts = pl.concat([cells.columns[place] for cells, place in found])
            column = reader.read(texts, self._place, pl.concat(stored) if stored else None)
            columns.append(durations(column) if column.dtype.is_numeric() and _timed(name, found) else column)
        yield Part(columns, self._starts[-1], 1.0)

    def _place(self, row: int) -> str:
        file = bisect_right(self._starts, row) - 1
        return self._cells[file].place(row - self._starts[file])


class Streamed(Typed):
    """A column's kind comes from the first piece that shows it; any later cell that disagrees is an error."""

    def __init__(self, files: Sequence[File], reading: Reading) -> None:
        super().__init__(files, reading)
        self._texts: list[Delimited] = []
        for file in files:
            alike = self._texts[-1].like(file, SAMPLE_BYTES) if self._texts else None
            self._texts.append(alike or Delimited(file, reading, SAMPLE_BYTES))
        self._studied: set[str] = set()
        self._read_through: set[str] = set()
        self._ends_checked: set[int] = set()
        for text in self._texts:
            self._admit(text.header, text.cells(next(text.pieces())))
        self._finish()

    @property
    def notes(self) -> list[str]:
        of_files = [note for text in self._texts for note in _about(text.file, text.notes, self.files)]
        return [*dict.fromkeys(of_files), *super().notes]

    def parts(self, names: Sequence[str], coded: bool = False) -> Generator[Part]:
        if not names and self.rows is not None:
            yield Part([], self.rows, 1.0)
            return
        readers = [self._reader(name) for name in names]
        self._study([r for r in readers if r.name not in self._studied], lambda r: r.kind is not None)
        self._studied.update(names)
        texts = pl.Categorical(pl.Categories.random()) if coded else pl.String
        with closing(ahead(self._pieces())) as pieces:
            yield from ahead(self._typed(*piece, readers, texts) for piece in pieces)
        self._read_through.update(names)

    def _pieces(self) -> Generator[tuple[int, Piece]]:
        for number, text in enumerate(self._texts):
            for piece in text.pieces():
                if piece.is_last and number not in self._ends_checked:
                    require_no_totals(text.cells(piece), self.headers[number], self.reading, self.habits)
                    self._ends_checked.add(number)
                yield number, piece

    def _study(self, readers: list[ColumnReader], is_enough: Callable[[ColumnReader], bool]) -> None:
        """Show each reader its column from the start, until it has seen enough."""
        for number, piece in self._pieces() if readers else ():
            types = {self._places[number][reader.name]: pl.String for reader in readers}
            cells = self._texts[number].cells(piece, types)
            for reader, column in zip(readers, cells.columns, strict=True):
                with suppress(Ambiguous):
                    reader.read(column, cells.place)
            readers = [reader for reader in readers if not is_enough(reader)]
            if not readers:
                break

    def _typed(self, number: int, piece: Piece, readers: Sequence[ColumnReader], texts: Any) -> Part:
        """Plain numbers, and labels with few levels, are left to the parser, which is far quicker."""
        places = [self._places[number][reader.name] for reader in readers]
        types: dict[int, Any] = dict.fromkeys(places, pl.String)
        # The first pass over a column also looks for spellings that only codes have: 02139 and 250.10.
        fresh = [reader for reader in readers if reader.plain and reader.name not in self._read_through]
        padded = any(reader.dtype.is_integer() for reader in fresh) and has_leading_zero(piece.data)
        spelt = [reader for reader in fresh if padded or reader.spellings]
        for place, reader in zip(places, readers, strict=True):
            if reader.plain and not reader.codes and reader not in spelt:
                types[place] = reader.dtype
            elif reader.has_few_levels:
                types[place] = texts
        # The parser applies a missing-value mark to every column.
        marks = {mark for reader in readers if reader.plain for mark in reader.marks}
        marks = marks.intersection(*(reader.missing for reader in readers if reader.kind == "text"))
        cells = self._texts[number].cells(piece, types, marks)
        columns = []
        for reader, column in zip(readers, cells.columns, strict=True):
            try:
                typed = column if column.dtype.is_numeric() else reader.read(column, cells.place)
            except Ambiguous:  # any other piece may show how the column writes 1,234 or 01/02/2024
                self._study([reader], lambda reader: reader.is_sure)
                typed = reader.read(column, cells.place)
            columns.append(typed.alias(reader.name))
        return Part(columns, len(cells), (number + piece.done) / len(self._texts))


def _timed(name: str, found: Sequence[tuple[Cells, int]]) -> bool:
    """Whether a column holds durations, which it must then do in every file that has numbers in it."""
    timed = [cells.file for cells, place in found if place in cells.durations]
    for cells, place in found if timed else ():
        if place not in cells.durations and cells.columns[place].cast(pl.Float64, strict=False).abs().sum():
            raise AblineError(
                f"Column {name!r} has times in {timed[0]}, but plain numbers in {cells.file}. Give it one "
                "format in all the files."
            )
    return bool(timed)


def _repetition(name: str, names: list[str], file: File) -> AblineError:
    first, second = [place + 1 for place, other in enumerate(names) if other == name][:2]
    distinct = [
        f"{other}_{names[: place + 1].count(other)}" if other in names[:place] else other
        for place, other in enumerate(names)
        if other and other != ROW_NAMES
    ]
    mend = option("names", distinct) if len(distinct) <= 30 else "names= or --names"
    return AblineError(
        f"Columns {first} and {second} of {file.name} are both named {name!r}. Rename one, or name them all "
        f"with {mend}."
    )


def _typed_cells(top: Cells) -> pl.Series:
    rows = max(HABIT_CELLS // len(top.columns), 5)
    cells = pl.concat([column.head(rows) for column in top.columns])
    if top.stored:  # stored numbers come with a point, which says nothing of those typed as text
        cells = cells.filter(~pl.concat([stored.head(rows) for stored in top.stored]))
    return cells


def _about(file: File, notes: Sequence[str], files: Sequence[File]) -> Sequence[str]:
    """Among a few files a note says which it is about; among many, like notes become one."""
    return [f"{file.name}: {note}" for note in notes] if 1 < len(files) <= 3 else notes
