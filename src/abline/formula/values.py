"""What an expression in a formula evaluates to, and the conversions between those kinds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from abline.data.columns import Labels, Numbers, number_label
from abline.data.zones import NAIVE
from abline.numerics.double_double import DoubleDouble, Extended, rounded
from abline.results.errors import AblineError


@dataclass(frozen=True, slots=True)
class Columns:
    """Several numeric columns from one expression, such as a spline basis."""

    arrays: Sequence[Extended]
    suffixes: Sequence[str]

    @classmethod
    def numbered(cls, arrays: Sequence[Extended]) -> "Columns":
        return cls(arrays, [str(place + 1) for place in range(len(arrays))] if len(arrays) > 1 else [""])

    def __getitem__(self, rows: slice | np.ndarray) -> "Columns":
        return Columns([array[rows] for array in self.arrays], self.suffixes)


@dataclass(frozen=True, slots=True)
class Unit:
    """What the numbers of a time count: `seconds` is the length of 1."""

    kind: Literal["date", "datetime", "duration"]
    seconds: int = 1
    zone: str = NAIVE

    def column(self, values: np.ndarray) -> Numbers:
        if self.kind == "duration":
            return Numbers(values, duration=self.seconds == 1)
        return Numbers(values, unit=self.kind, zone=self.zone if self.kind == "datetime" else None)


@dataclass(frozen=True, slots=True)
class Time:
    """A date, datetime or duration that an expression gave: an array, or one number."""

    values: Any
    unit: Unit


# A tuple is the constants of c(...); None is NA.
Constant: TypeAlias = float | str | bool | tuple | None
Value: TypeAlias = Numbers | Labels | Columns | Time | np.ndarray | DoubleDouble | Constant


class Misuse(AblineError):
    """A fault in a call, to which the evaluator adds the call's text."""


def is_constant(value: Value) -> bool:
    return not np.ndim(rounded(value.values)) if isinstance(value, Time) else isinstance(value, Constant)


def is_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Labels) and not value.logical)


def per_level(labels: Labels, convert: Callable[[str], Any], missing: Any) -> np.ndarray:
    """`convert` of each row's label, called once for each level that is in use."""
    used, places = np.unique(labels.codes, return_inverse=True)
    found = [convert(labels.levels[code]) if code >= 0 else missing for code in used.tolist()]
    return np.array([*found, missing])[places]


def as_extended(value: Value) -> Any:
    """An array, a double-double array or a scalar."""
    if isinstance(value, np.ndarray | DoubleDouble):
        return value
    if isinstance(value, Numbers | Time):
        return value.values
    if isinstance(value, Labels):
        if value.logical:
            return np.where(value.missing, np.nan, value.codes)
        if value.missing.all():
            return np.full(len(value), np.nan)
        raise Misuse(
            f"it needs numbers, but gets labels such as {value.show(int(np.argmax(~value.missing)))!r}"
        )
    if isinstance(value, str | tuple | Columns):
        given = f"the text {value!r}" if isinstance(value, str) else "several values at once"
        raise Misuse(f"it needs one column of numbers, but gets {given}")
    return np.float64(np.nan if value is None else value)


def as_floats(value: Value) -> Any:
    return rounded(as_extended(value))


def as_labels(value: Value) -> Labels:
    if isinstance(value, Labels | Numbers):
        return value.as_labels()
    floats = as_floats(value)
    if not np.ndim(floats):
        raise Misuse("it needs a column, but gets a constant")
    return (value.unit.column(floats) if isinstance(value, Time) else Numbers(floats)).as_labels()


def label_of(constant: Value) -> str:
    """The level that a constant names."""
    if isinstance(constant, str):
        return constant
    if isinstance(constant, bool):
        return "TRUE" if constant else "FALSE"
    if isinstance(constant, float):
        return number_label(constant)
    if isinstance(constant, Time) and is_constant(constant):
        return constant.unit.column(np.array([constant.values])).show(0)
    raise Misuse("a level must be given as text or a number")


def missing_in(value: Value) -> Any:
    if isinstance(value, Labels | Numbers):
        return value.missing
    if isinstance(value, Columns):
        return np.any([np.isnan(rounded(array)) for array in value.arrays], axis=0)
    return False if isinstance(value, str | tuple) else np.isnan(as_floats(value))


def truth(holds: Any, missing: Any) -> Value:
    """A logical column, or a logical constant."""
    if not np.ndim(holds):
        return None if missing else bool(holds)
    return Labels.of_truth(holds, missing)


def whole_number(value: Value, name: str, least: int, most: int) -> int:
    if not isinstance(value, float) or not value.is_integer() or not least <= value <= most:
        raise Misuse(f"{name} must be a whole number from {least} to {most:,}")
    return int(value)


def flag(value: Value, name: str) -> bool:
    if not isinstance(value, bool):
        raise Misuse(f"{name} must be TRUE or FALSE")
    return value


def words(value: Value, name: str) -> str:
    if not isinstance(value, str):
        raise Misuse(f"{name} must be text in quotes")
    return value


def constants(value: Value) -> tuple:
    return value if isinstance(value, tuple) else (value,)


def finite_constants(value: Value, name: str) -> np.ndarray:
    if not all(isinstance(item, float) and np.isfinite(item) for item in constants(value)):
        raise Misuse(f"{name} must be numbers, such as c(10, 20)")
    return np.array(constants(value), dtype=float)
