"""The numeric columns of any table, as one float matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.data.columns import Labels
from abline.data.convert import OpaqueColumn, to_floats
from abline.data.open import open_source
from abline.data.source import Source
from abline.results.errors import AblineError, name_list
from abline.results.wording import count, listing


@dataclass(frozen=True, eq=False)
class NumericTable:
    """`values` is a copy, rows × variables with each variable contiguous, and NaN for missing."""

    names: tuple[str, ...]
    values: np.ndarray
    notes: tuple[str, ...]  # what reading interpreted, and which columns were set aside
    source: Source


def numeric_table(
    data: Any, columns: Sequence[str] | None = None, *, least: int = 1, purpose: str = "This"
) -> NumericTable:
    """The named columns, where booleans are 0 and 1 and text is an error, or else every numeric one.

    Args:
        data: Any table, or a matrix, whose columns are then V1, V2 and so on.
        columns: The names.
        least: How many columns there must be.
        purpose: The subject of an error's sentence.
    """
    if isinstance(data, np.ndarray) and data.ndim == 2:
        data = {f"V{place + 1}": column for place, column in enumerate(np.asanyarray(data).T)}
    source = open_source(data)
    names, aside = _numeric_names(source) if columns is None else (_chosen(source, columns), [])
    if len(names) < least:
        found = f"only {listing(names)}" if names else "none"
        others = f" Not numeric: {listing(aside)}." if aside else ""
        raise AblineError(f"{purpose} needs {count(least, 'numeric column')}, but there is {found}.{others}")
    source.require_room(3 * len(names), purpose)
    collected = source.collect(names, purpose)
    values = np.array([to_floats(collected[name], name) for name in names], dtype=np.float64, order="C").T
    if not values.size:
        raise AblineError("There are no usable rows: the data is empty.")
    notes = [f"Left out as not numeric: {listing(aside)}."] * bool(aside)
    return NumericTable(tuple(names), values, (*source.notes, *notes), source)


def _chosen(source: Source, columns: Sequence[str]) -> list[str]:
    names = name_list("columns", columns)
    source.require(names)
    return names


def _numeric_names(source: Source) -> tuple[list[str], list[str]]:
    """The numeric columns and the others."""
    try:
        head = source.head(source.names).columns
        numeric = [not isinstance(head[name], Labels) for name in source.names]
    except AblineError:
        numeric = [_is_numeric(source, name) for name in source.names]
    pairs = list(zip(source.names, numeric, strict=True))
    return [name for name, kept in pairs if kept], [name for name, kept in pairs if not kept]


def _is_numeric(source: Source, name: str) -> bool:
    try:
        return not isinstance(source.head([name]).columns[name], Labels)
    except OpaqueColumn:
        return False
