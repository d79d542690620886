"""One column's cells, read as numbers, dates, booleans or text."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from abline.data.files.dates import Stamps, look_like_dates, zone_at
from abline.data.files.numbers import Numerals, plain_numbers
from abline.data.files.options import Reading, option, shown
from abline.data.source import MANY_LEVELS, ROW_NAMES
from abline.results.errors import AblineError
from abline.results.wording import listing

USUAL_MARKS = frozenset({"NA", "N/A", "NaN"})  # these need no note
MISSING = USUAL_MARKS | frozenset({"", "n/a", "#N/A", "<NA>", "\\N"})
# Among labels these could be labels. A dash and None are absent, since they often mean zero.
MISSING_AMONG_VALUES = frozenset(
    {".", "..", ":", "?", "na", "Na", "n.a.", "N.A.", "nan", "NAN", "NaT", "null", "Null", "NULL"}
    | {"#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#NV", "#SPILL!", "#CALC!"}
)
BARE = re.compile(r"[-+]?(?:[0-9]*[.,])?[0-9]+(?:[eE][-+]?[0-9]+)?")
SURE_MARK = re.compile(r"([.,])(?![0-9]{3}(?![0-9]))")  # not before a group of three
CODE = re.compile(r"-?[0-9]+(\.[0-9]*)?")  # a number that is given as meaning missing
PADDED = r"^0[0-9]+(?:\.[0-9]+)?$"  # as postal codes are
TRAILING_ZERO = re.compile(r"[1-9][0-9]*\.[0-9]+0")
FEW = 10  # no more distinct cells than this may well be the levels of a factor
FEW_CODES = 256
ORDER_NAMES = {"dmy": "day/month/year", "mdy": "month/day/year", "ymd": "year/month/day"}

Place = Callable[[int], str]  # where a row is, such as "line 22 of trial.csv"


class Ambiguous(AblineError):
    """Other rows of the column may yet settle it."""


@dataclass(frozen=True)
class Habits:
    """What the file as a whole suggests about 1,234 and 1.234."""

    marks: frozenset[str] = frozenset()  # the decimal marks that its cells show
    semicolons: bool = False

    def decimal(self, mark: str) -> str | None:
        """The decimal mark of a column whose only marks are `mark`, each before three digits."""
        if mark == "." and not self.semicolons:
            return None if self.marks == {","} else "."
        return next(iter(self.marks)) if len(self.marks) == 1 else None


class ColumnReader:
    """Reads a column whole or in pieces, and holds later pieces to what earlier ones showed."""

    def __init__(self, name: str, reading: Reading, habits: Habits) -> None:
        self.name, self.reading, self.habits = name, reading, habits
        self.kind: str | None = "text" if name in (*reading.text, ROW_NAMES) else None
        self.dtype: Any = pl.String() if self.kind else pl.Float64()
        self.plain = False  # whether the last piece held only numbers that any parser reads alike
        self.missing = (MISSING | set(reading.na)) - set(reading.not_na) if name != ROW_NAMES else frozenset()
        self.has_few_levels = False
        self.marks: set[str] = set()  # the missing-value marks that were met
        self.notes: dict[str, None] = {}
        self._decimal, self._order = reading.decimal, reading.dates
        self._signs: dict[str, str] = {}  # a cell for each currency, percent sign or unit, and for none
        self._offset: float | None = None
        self._clean: set[str] = set()  # labels that are known to need no change
        self._unit = ""
        self.codes = [float(cell) for cell in reading.na if not self.kind and CODE.fullmatch(cell)]
        self.spellings = set[str]()  # of its decimals, while they are few enough to be codes
        self._told = name in reading.numbers
        self.kind = self.kind or ("number" if self._told else None)

    @property
    def is_sure(self) -> bool:
        """Whether it knows its decimal mark, or the order of its days and months."""
        return (self._order if self.kind == "date" else self._decimal) is not None

    def read(self, cells: pl.Series, place: Place, stored: pl.Series | None = None) -> pl.Series:
        """`stored` marks cells that the file holds as numbers. Text stays Categorical if it can."""
        if isinstance(cells.dtype, pl.Categorical):
            levels = cells.unique().drop_nulls().cast(pl.String)
            if self._clean.issuperset(levels) or self.read(levels, place).equals(levels):
                self._clean.update(levels.head(MANY_LEVELS - min(len(self._clean), MANY_LEVELS)))
                return cells
            cells = cells.cast(pl.String)
        values = self._bare_numbers(cells) if stored is None and not self.codes else None
        if values is None:
            values = self._values(cells, place, stored)
        else:
            self.kind = "number"
        if values.dtype.is_float() and not self._told:
            spelt = cells.set(values.is_null(), None) if values.has_nulls() else cells
            self._require_one_spelling(spelt, place)
        self.dtype = values.dtype
        return values.alias(self.name)

    def _values(self, cells: pl.Series, place: Place, stored: pl.Series | None) -> pl.Series:
        cells = self._without(cells.str.strip_chars(), self.missing)
        if self.codes:  # -99 is also written -99.0
            cells = cells.set(cells.cast(pl.Float64, strict=False).is_in(self.codes).fill_null(False), None)
        self.kind = self.kind or self._kind_of(cells)
        if self.kind == "text":
            cells = self._without(cells, self.missing & MISSING_AMONG_VALUES)
            self.has_few_levels = cells.head(8 * MANY_LEVELS).n_unique() < MANY_LEVELS
            accented = (cells.str.len_bytes() != cells.str.len_chars()).any()
            return cells.str.normalize("NFC") if accented else cells
        cells = self._without(cells, MISSING_AMONG_VALUES)
        if cells.null_count() == len(cells):
            return cells.cast(self.dtype)
        if self.kind != "number":
            return self._dates(cells, place) if self.kind == "date" else self._truths(cells, place)
        if stored is None:
            return self._numbers(cells, place)
        # No decimal mark applies to a stored number.
        known, texts = plain_numbers(cells.set(~stored, None)), cells.set(stored, None)
        self._signs = dict(zip([""], cells.filter(known != 0), strict=False))
        return known.fill_null(self._numbers(texts, place)) if texts.count() else known

    def _bare_numbers(self, cells: pl.Series) -> pl.Series | None:
        """The usual column, in a few steps: only digits, a decimal mark that is in no doubt, and NA."""
        if self.kind not in (None, "number") or "%" in self._signs:
            return None
        top = [cell for cell in cells.head(64).to_list() if cell and cell not in self.missing]
        if not top or not all(map(BARE.fullmatch, top)):
            return None
        sure = next((match[1] for cell in top if (match := SURE_MARK.search(cell))), None)
        decimal = self._decimal or sure or (self.habits.decimal(".") == "." and ".")
        if not decimal or (decimal == "," and cells.str.contains(".", literal=True).any()):
            return None
        numbers = plain_numbers(cells.str.replace(",", ".", literal=True) if decimal == "," else cells)
        marks = set(cells.filter(numbers.is_null()).unique()) - {None} if numbers.has_nulls() else set()
        if not marks <= (USUAL_MARKS | {""}) & self.missing:
            return None
        largest = np.inf if self.kind else 2**53  # beyond which long identifiers would merge
        too_large = numbers.dtype.is_float() and not (abs(numbers.drop_nulls().to_numpy()) < largest).all()
        if too_large or len(self._padded(cells)):
            return None
        if decimal == "," and not self.reading.decimal and numbers.dtype.is_float():
            self._note("',' was read as the decimal mark")
        self._decimal, self.plain = self._decimal or sure, decimal == "."
        self.marks |= marks - {""}
        if nonzero := next((cell for cell in top if cell.strip("-0.,")), None):
            self._signs.setdefault("", nonzero)
        return numbers

    def _padded(self, cells: pl.Series) -> pl.Series:
        """The cells with a leading zero. Comparing first spares most columns the pattern."""
        zeros = cells.clear() if self._told else cells.filter(cells.is_between(pl.lit("00"), pl.lit("0:")))
        return zeros.filter(zeros.str.contains(PADDED)) if len(zeros) else zeros

    def _require_one_spelling(self, cells: pl.Series, place: Place) -> None:
        """250.1 and 250.10 are one measurement but two codes, and codes repeat."""
        top = cells.head(8 * FEW_CODES).drop_nulls().to_list()
        repeats = len(set(top)) <= max(FEW, len(top) // 2)
        spellings = self.spellings.union(cells.unique() if repeats else top) - {None}
        self.spellings = spellings if len(spellings) <= FEW_CODES else set()
        longer = sorted(cell for cell in spellings if cell.endswith("0") and TRAILING_ZERO.fullmatch(cell))
        twins = [(short, long) for long in longer for short in {long[:-1], long.rstrip("0")} & spellings]
        if not twins:
            return
        short, long = min(twins)
        both, row = f"{short!r} and {long!r}", cells.index_of(long) or cells.index_of(short)
        if repeats:
            raise AblineError(
                f"Column {self.name!r} has both {both}, as in {place(row or 0)}. If they are different "
                f"codes, use {self._as('text')}; if one number, {self._as('numbers')}."
            )
        self._note(f"{both} were read as one number. If they are codes, use {self._as('text')}")

    def _without(self, cells: pl.Series, marks: frozenset[str]) -> pl.Series:
        absent = cells.is_in(list(marks - set(self.reading.not_na))).fill_null(False)
        if not absent.any():
            return cells
        met = set(cells.filter(absent).unique()) - {""}
        self.marks |= met
        for mark in sorted(met - USUAL_MARKS - set(self.reading.na)):
            self._note(f"{mark!r} was read as missing")
        return cells.set(absent, None)

    def _kind_of(self, cells: pl.Series) -> str | None:
        filled = cells.filter(~cells.is_in(list(MISSING_AMONG_VALUES - set(self.reading.not_na))))
        if filled.is_empty():
            return None
        if not (numbers := plain_numbers(filled)).has_nulls():
            if len(padded := self._padded(filled)):
                self._note(
                    f"{padded[0]!r} has a leading zero, so all were read as text. For numbers, use "
                    f"{self._as('numbers')}"
                )
            elif filled.str.contains("^[0-9]+$").all() and numbers.n_unique() < filled.n_unique():
                self._note("the numbers are too long to tell apart as numbers, so they were read as text")
            else:
                return "number"
            self.missing |= MISSING_AMONG_VALUES
            return "text"
        tally = filled.alias("cell").value_counts(name="rows")
        distinct, rows = tally["cell"], tally["rows"]
        if distinct.str.contains("(?i)^(true|false)$").all() or set(distinct.head(3)) == {"T", "F"}:
            return "truth"
        if not distinct.str.contains("[0-9]").any() or distinct.str.starts_with("(").all():
            return "text"
        if _prevail(look_like_dates(distinct), distinct, rows):
            return "date"
        numerals = Numerals.of(distinct)
        numeric = numerals.digits.is_not_null()
        units = numerals.units.filter(numeric & (numerals.units != ""))
        if len(units) > FEW and units.n_unique() == 1:
            self._unit = units[0]
        if _prevail(numeric & numerals.units.is_in(["", self._unit]), distinct, rows):
            return "number"
        if numeric.sum() > FEW:
            example = shown(distinct.filter(~numeric | (numerals.units != "")).sort()[0])
            self._note(f"numbers stand among cells such as {example}, so all were read as text")
        return "text"

    def _numbers(self, cells: pl.Series, place: Place) -> pl.Series:
        if (values := self._bare_numbers(cells)) is not None:
            return values
        numerals, self.plain = Numerals.of(cells), False
        stray = cells.is_not_null() & numerals.digits.is_null()
        unusual = cells.is_in(self._padded(cells).implode()) | ~numerals.units.is_in(["", self._unit])
        if self._told and unusual.any():
            self._note(f"the letters after numbers such as {shown(cells.filter(unusual)[0])} were ignored")
            numerals = replace(numerals, units=numerals.units.str.head(0))
        mend = "" if stray.any() else f"; or for just the numbers, {self._as('numbers')}"
        self._require_none(stray if self._told else stray | unusual, cells, place, "numbers", mend)
        self._learn_signs(numerals, cells, place)
        if numerals.accounting:
            self._note("brackets or a minus after the number were read as negative")
        return numerals.values(self._decimal_of(numerals, cells, place), "%" in self._signs)

    def _learn_signs(self, numerals: Numerals, cells: pl.Series, place: Place) -> None:
        nonzero = numerals.digits.str.contains("[1-9]").fill_null(False)
        signs = (numerals.signs + numerals.units).set(~nonzero, None)
        for row in signs.arg_unique():
            if (sign := signs[row]) is None or sign in self._signs:
                continue
            for other, cell in self._signs.items():
                if (sign and other) or "%" in (sign, other):
                    raise AblineError(
                        f"Column {self.name!r} mixes units: {shown(cell)}, but {shown(cells[row])} in "
                        f"{place(row)}. Put them in one unit, or for labels use {self._as('text')}."
                    )
            self._signs[sign] = cells[row]
            if sign:
                self._note("percentages were read as fractions (5% is 0.05)" if sign == "%" else
                           f"the numbers were read without their {sign}")  # fmt: skip

    def _decimal_of(self, numerals: Numerals, cells: pl.Series, place: Place) -> str:
        needing = {mark: numerals.needing(mark).fill_null(False) for mark in ".,"}
        marked = numerals.digits.str.contains("[.,]").fill_null(False)
        if not marked.any():
            return "."
        if self._decimal is None and (needing["."].any() or needing[","].any()):
            self._decimal = max(needing, key=lambda mark: needing[mark].sum())
        decimal = self._decimal
        if decimal is None:
            met = [mark for mark in ".," if numerals.digits.str.contains(mark, literal=True).any()]
            decimal = self.habits.decimal(met[-1])
        if decimal is None:
            row = marked.arg_true()[0]
            raise Ambiguous(
                f"Column {self.name!r} has {shown(cells[row])} in {place(row)}, where the mark could "
                f"separate thousands or decimals. For a decimal point, use {option('decimal', '.')}; for a "
                f"decimal comma, {option('decimal', ',')}."
            )
        group, word = (",", "point") if decimal == "." else (".", "comma")
        if needing[group].any():
            is_given = self.reading.decimal and not needing[decimal].any()
            mend = f"; or if the whole file has that mark, {option('decimal', group)}" if is_given else ""
            self._require_none(needing[group], cells, place, f"numbers with a decimal {word}", mend)
        if numerals.digits.str.contains(group, literal=True).any():
            self._note(f"{group!r} was read as separating thousands")
        elif decimal == "," and not self.reading.decimal:
            self._note("',' was read as the decimal mark")
        return decimal

    def _dates(self, cells: pl.Series, place: Place) -> pl.Series:
        stamps = Stamps(cells)
        readings = stamps.by_order()
        fewest = min(days.null_count() for days in readings.values())
        best = [order for order, days in readings.items() if days.null_count() == fewest]
        order = self._order or best[0]
        timed = self.dtype == pl.Datetime or (stamps.timed and self.dtype != pl.Date)
        if self.dtype != pl.Datetime:  # the first time sets the column's zone
            self._offset = stamps.offsets[cells.is_not_null().arg_true()[0]]
            self.dtype = pl.Datetime("us", zone_at(self._offset)) if timed else pl.Date
        days = readings[order]
        values = stamps.at_times(days) if stamps.timed else days
        stray = values.is_null() if timed else values.is_null() | (values != days)
        self._require_none(cells.is_not_null() & stray, cells, place, "dates")
        for other in () if self._order else best[1:]:
            if (differ := (readings[other] != days).arg_true()).len():
                raise Ambiguous(
                    f"Column {self.name!r} has {shown(cells[differ[0]])} in {place(differ[0])}, which could "
                    f"be {ORDER_NAMES[order]} or {ORDER_NAMES[other]}. For the first, use "
                    f"{option('dates', order)}; for the second, {option('dates', other)}."
                )
        if len(best) == 1 and not self._order:
            self._order = order
            self._note(f"dates were read as {ORDER_NAMES[order]}")
        if stamps.short_years:
            self._note("years of two digits were read as 1969 to 2068")
        in_utc = timed and self.dtype.time_zone in (None, "UTC")
        if timed and (stamps.offsets != (0 if in_utc else self._offset)).any():
            clock = "UTC" if in_utc else "the zone of the first"
            self._note(f"times with other offsets were put in {clock}")
        return values.cast(self.dtype)

    def _truths(self, cells: pl.Series, place: Place) -> pl.Series:
        self._require_none(~cells.str.contains("(?i)^(true|false|t|f)$"), cells, place, "TRUE and FALSE")
        return cells.str.contains("^[tT]")

    def _require_none(
        self, stray: pl.Series, cells: pl.Series, place: Place, what: str, mend: str = ""
    ) -> None:
        rows = stray.arg_true()
        if rows.is_empty():
            return
        words = cells.gather(rows).unique(maintain_order=True)
        others = f" (and {listing(map(shown, words[1:]), most=3)})" if len(words) > 1 else ""
        if len(words) <= FEW and sum(map(len, words)) <= 300:
            mend += f"; or if that means missing, {option('na', [*self.reading.na, *words])}"
        raise AblineError(
            f"Column {self.name!r} holds {what}, but has {shown(words[0])} in {place(rows[0])}{others}. "
            f"Correct the file; or if the column holds labels, use {self._as('text')}{mend}."
        )

    def _as(self, kind: str) -> str:
        return option(kind, [*getattr(self.reading, kind), self.name])

    def _note(self, what: str) -> None:
        self.notes[what] = None


def _prevail(fitting: pl.Series, distinct: pl.Series, rows: pl.Series) -> bool:
    """Whether the cells that do not fit are strays, rather than the column being codes of many shapes."""
    share = float(rows.filter(fitting).sum()) / float(rows.sum())
    shapes = distinct.filter(~fitting).str.replace_all("[0-9.,]+", "0").n_unique()
    many = fitting.sum() > max(FEW, (~fitting).sum())
    return share >= 0.9 or (shapes <= FEW and (share >= 0.5 or many))
