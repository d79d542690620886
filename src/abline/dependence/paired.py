"""Two vectors as complete pairs."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.data.convert import to_floats
from abline.data.memory import MemorySource
from abline.data.native import is_table, name_of
from abline.results.errors import AblineError
from abline.results.wording import count, number


@dataclass(frozen=True, eq=False)
class Paired:
    """`values` has a row a pair."""

    values: np.ndarray
    names: tuple[str, str]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, x: Any, y: Any, purpose: str) -> Paired:
        names = name_of(x, "x"), name_of(y, "y")
        names = ("x", "y") if names[0] == names[1] else names
        columns = [vector(values, name) for values, name in zip((x, y), names, strict=True)]
        MemorySource.of_mapping(dict(zip(names, (x, y), strict=True)))  # checks lengths and pandas indexes
        complete = ~(np.isnan(columns[0]) | np.isnan(columns[1]))
        values, total = np.array([column[complete] for column in columns]).T, len(complete)
        if len(values) < 3:
            raise AblineError(
                f"{purpose} needs at least 3 complete pairs, but {names[0]} and {names[1]} have "
                f"{len(values)}."
            )
        for name, column in zip(names, values.T, strict=True):
            if column.min() == column.max():
                raise AblineError(
                    f"{name} is constant: it is {number(column[0])} in every complete pair, so it cannot "
                    "vary with anything."
                )
        note = f"{total - len(values):,} of {count(total, 'pair')} left out for missing values."
        return cls(values, names, (note,) * (len(values) < total))


def vector(values: Any, name: str) -> np.ndarray:
    if isinstance(values, str) or not isinstance(values, Sized):
        raise AblineError(f"{name} must be a vector of numbers, such as data['height'], not {values!r}.")
    if is_table(values):
        raise AblineError(f"{name} must be one column, not a table. For a table, use ab.cor.")
    return to_floats(values, name)
