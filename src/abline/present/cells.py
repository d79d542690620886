"""A Table as rows of display text, which every format then lays out."""

import math
from dataclasses import dataclass

import numpy as np

from abline.data.identity import is_numbered
from abline.results import wording
from abline.results.table import Table

SIGNIFICANT = 4
ABRIDGE_ABOVE, ABRIDGED_ENDS = 150, 10
STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
STAR_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
PREFIXES = {"note": "Note: ", "warning": "Warning: "}


@dataclass(frozen=True)
class Cells:
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    notes: list[str]


def cells(table: Table, abridged: bool = False) -> Cells:
    cut = abridged and len(table) > ABRIDGE_ABOVE
    shown = np.r_[:ABRIDGED_ENDS, len(table) - ABRIDGED_ENDS : len(table)] if cut else slice(None)
    header, columns, numeric, notes = [], [], [], list(table.notes)
    if table.index is not None and not is_numbered(table.index):
        header.append("")
        columns.append([str(label) for label in table.index[shown]])
        numeric.append(False)
    for name in table.columns:
        values = table[name][shown]
        header.append(table.headers.get(name, name))
        columns.append(_column(name, values, table.blank, table.decimals))
        numeric.append(values.dtype.kind in "fiu" or all(isinstance(value, float) for value in values))
        if name == "p_value" and table.stars and (values < max(STARS)).any():
            header.append("")
            columns.append([next((mark for top, mark in STARS.items() if p < top), "") for p in values])
            numeric.append(False)
            notes.insert(0, STAR_LEGEND)
    rows = [list(row) for row in zip(*columns, strict=True)]
    if cut:
        rows.insert(ABRIDGED_ENDS, ["..."] * len(header))
        notes.append(f"{len(table):,} rows; to_csv() and to_markdown() give them all.")
    return Cells(header, rows, numeric, notes)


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
