"""The range of each numeric predictor in the fitted rows, by which new rows are seen to be far outside."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from abline.formula.values import Columns
from abline.numerics.double_double import rounded

# The least and the greatest of each of a variable's columns.
Ranges: TypeAlias = Mapping[str, tuple[tuple[float, float], ...]]
BASIS_MARGIN = 3  # ranges; the columns of a spline or polynomial are steep at its ends


def range_of(value: Any) -> tuple[tuple[float, float], ...]:
    return tuple((float(array.min()), float(array.max())) for array in _arrays(value))


def merged_ranges(a: Ranges, b: Ranges) -> Ranges:
    if not a or not b:
        return a or b
    return {
        key: tuple((min(x[0], y[0]), max(x[1], y[1])) for x, y in zip(a[key], b[key], strict=True))
        for key in a
    }


def far_outside(ranges: Ranges, values: Mapping[str, Any], rows: int) -> np.ndarray:
    """For each row, the place in `ranges` of the first variable more than its range beyond it, or −1."""
    found = np.full(rows, -1)
    for place, (key, ends) in reversed([*enumerate(ranges.items())]):
        for array, (low, high) in zip(_arrays(values[key]), ends, strict=True) if key in values else ():
            if low < high:  # a constant is aliased, which has its own warning
                margin = (high - low) * (1 if len(ends) == 1 else BASIS_MARGIN)
                found[(array < low - margin) | (array > high + margin)] = place
    return found


def _arrays(value: Any) -> list[np.ndarray]:
    return [rounded(array) for array in (value.arrays if isinstance(value, Columns) else [value])]
