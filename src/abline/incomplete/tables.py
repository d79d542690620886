"""Writing filled values into a copy of the user's table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.data.native import column_of, gathered, with_columns, with_numbers


@dataclass(frozen=True, eq=False)
class Fill:
    """What goes into some rows of a column: the values of donor rows, or else new numbers.

    With `floats`, the whole column as such, the numbers need not fit the column's own type.
    """

    rows: np.ndarray
    donors: np.ndarray | None = None
    numbers: np.ndarray | None = None
    floats: np.ndarray | None = None


def completed(table: Any, fills: Mapping[str, Fill]) -> Any:
    return with_columns(table, {name: _filled(column_of(table, name), fill) for name, fill in fills.items()})


def _filled(column: Any, fill: Fill) -> Any:
    if fill.floats is not None:
        floats = fill.floats.copy()
        floats[fill.rows] = fill.numbers
        return floats
    if fill.donors is None:
        assert fill.numbers is not None
        return with_numbers(column, fill.rows, fill.numbers)
    index = np.arange(len(column))
    index[fill.rows] = fill.donors
    return gathered(column, index)
