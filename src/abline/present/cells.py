"""A Table as rows of display text, which every format then lays out."""

import math
import re
from dataclasses import dataclass

import numpy as np

from abline.data.identity import is_numbered
from abline.results import wording
from abline.results.table import Numeral, Table

SIGNIFICANT = 4
ABRIDGE_ABOVE, ABRIDGED_ENDS = 150, 10
STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
STAR_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
PREFIXES = {"note": "Note: ", "warning": "Warning: "}
UP_TO_POINT = re.compile(r"[(<]?-?\d+")


@dataclass(frozen=True)
class Cells:
    """
    Attributes:
        rows: Each finite number is a Numeral.
        rules: The rows that have a line above them.
        ragged: The columns of estimates, errors and words together, which only their decimal points align.
    """

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    notes: list[str]
    rules: tuple[int, ...]
    ragged: list[bool]

    def column(self, place: int) -> list[str]:
        return [row[place] for row in self.rows]

    def widths(self, place: int) -> tuple[int, int]:
        """The most characters that the numbers of a column have before the decimal point, and from it on."""
        parts = [at_point(cell) for cell in self.column(place) if isinstance(cell, Numeral)]
        return max((len(p[0]) for p in parts), default=0), max((len(p[1]) for p in parts), default=0)


def at_point(numeral: Numeral) -> tuple[str, str]:
    """What stands before the decimal point, or where it would be, and the rest."""
    whole = UP_TO_POINT.match(numeral)
    end = whole.end() if whole else len(numeral)
    return numeral[:end], numeral[end:]


def cells(table: Table, abridged: bool = False) -> Cells:
    cut = abridged and len(table) > ABRIDGE_ABOVE
    shown = np.r_[:ABRIDGED_ENDS, len(table) - ABRIDGED_ENDS : len(table)] if cut else slice(None)
    header, columns, numeric, notes = [], [], [], list(table.notes)
    if table.index is not None and not is_numbered(table.index):
        header.append("")
        columns.append([str(label) for label in table.index[shown]])
        numeric.append(False)
    ragged = []
    for name in table.columns:
        values = table[name][shown]
        header.append(table.headers.get(name, name))
        texts = _column(name, values, table.blank, table.decimals)
        columns.append([_numeral(value, text) for value, text in zip(values.tolist(), texts, strict=True)])
        if written := values.dtype == object and any(isinstance(value, Numeral) for value in values):
            ragged.append(len(columns) - 1)
        numeric.append(written or values.dtype.kind in "fiu" or all(isinstance(v, float) for v in values))
        if name == "p_value" and table.stars and (values < max(STARS)).any():
            header.append("")
            columns.append([next((mark for top, mark in STARS.items() if p < top), "") for p in values])
            numeric.append(False)
            notes.insert(0, STAR_LEGEND)
    rows = [list(row) for row in zip(*columns, strict=True)]
    if cut:
        rows.insert(ABRIDGED_ENDS, ["..."] * len(header))
        notes.append(f"{len(table):,} rows; to_csv() and to_markdown() give them all.")
    rules = () if cut else table.rules
    return Cells(header, rows, numeric, notes, rules, [place in ragged for place in range(len(header))])


def _numeral(value: object, text: str) -> str:
    if isinstance(value, Numeral):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return Numeral.of(value, text)
    return text


def _column(name: str, values: np.ndarray, blank: str, decimals: int | None) -> list[str]:
    if values.dtype.kind != "f":
        return [_other(value, blank) for value in values.tolist()]
    if name in ("p_value", "p_adjusted"):
        return [blank if math.isnan(p) else "<2e-16" if p < 2e-16 else f"{p:#.3g}" for p in values]
    pattern = _pattern(np.abs(values[np.isfinite(values) & (values != 0)]), name)
    pattern = pattern if decimals is None else f".{decimals}f"
    return [format(v, f"z{pattern}") if math.isfinite(v) else _other(v, blank) for v in values.tolist()]


def _pattern(sizes: np.ndarray, name: str) -> str:
    """One format for a column, so that its decimal points line up."""
    if not sizes.size or ((sizes == np.rint(sizes)).all() and sizes.max() < 1e15):
        return ".0f"
    if name == "statistic" and sizes.max() < 1e9:
        return ".3f"
    low, high = math.floor(math.log10(sizes.min())), math.floor(math.log10(sizes.max()))
    # The largest entry shows all its digits, and the smallest one fewer.
    decimals = max(SIGNIFICANT - 1 - high, SIGNIFICANT - 2 - low, 0)
    return f".{decimals}f" if max(high, 0) + decimals <= 10 else f".{SIGNIFICANT - 1}e"


def _other(value: object, blank: str) -> str:
    if isinstance(value, float):
        return blank if math.isnan(value) else wording.number(value)
    return "" if value is None else str(value)
