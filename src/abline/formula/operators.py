"""Arithmetic, comparison and logic inside the calls of a formula, with R's treatment of missing values."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from abline.data.columns import Labels, Numbers
from abline.formula import times
from abline.formula.values import (
    Misuse,
    Value,
    as_extended,
    as_floats,
    as_labels,
    constants,
    is_text,
    label_of,
    missing_in,
    truth,
)
from abline.numerics.double_double import DoubleDouble, extended, rounded
from abline.results.errors import suggestion

ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
ROUNDED_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
MOST_IN_RANGE = 10_000
MOST_EXACT_POWER = 64


def binary(sign: str, left: Value, right: Value, precise: bool) -> Value:
    if sign in COMPARISONS:
        return _compare(sign, left, right)
    if sign in ("&", "|", "||"):
        return _logic(sign == "&", as_floats(left), as_floats(right))
    if sign == "%in%":
        return _membership(left, constants(right))
    if sign == ":":
        return _range(left, right)
    if times.unit_of(left) or times.unit_of(right):
        return times.arithmetic(sign, left, right, lambda a, b: _arithmetic(sign, a, b, precise))
    return _arithmetic(sign, as_extended(left), as_extended(right), precise)


def _arithmetic(sign: str, a: Any, b: Any, precise: bool) -> Any:
    plain = (ARITHMETIC | ROUNDED_ARITHMETIC)[sign](rounded(a), rounded(b))
    if sign == "^" and (np.ndim(rounded(b)) or b == 0):
        plain = np.where(missing_in(a) | missing_in(b), np.nan, plain)[()]  # NaN^0 and 1^NaN are 1
    if not precise or not np.ndim(plain):
        return plain
    if sign in ARITHMETIC:
        exact = ARITHMETIC[sign](extended(a), b)
    elif sign == "^" and isinstance(b, float) and b.is_integer() and 0 < abs(b) <= MOST_EXACT_POWER:
        exact = extended(a) ** int(b)
    else:
        return plain
    sound = np.isfinite(exact.high)
    return DoubleDouble(np.where(sound, exact.high, plain), np.where(sound, exact.low, 0.0))


def unary(sign: str, operand: Value) -> Value:
    if sign == "!":
        values = as_floats(operand)
        return truth(values == 0, np.isnan(values))
    unit = times.unit_of(operand)
    if sign == "+":
        return times.timed(as_extended(operand), unit)
    return times.timed(-as_extended(operand), unit if unit and unit.kind == "duration" else None)


def _compare(sign: str, left: Value, right: Value) -> Value:
    if unit := times.common_unit([left, right]):
        left, right = times.comparable([left, right], unit)
    missing = missing_in(left) | missing_in(right)
    if not (is_text(left) or is_text(right)):
        # A float32 column holds 0.1 as float32's 0.1, so it is compared with that.
        types = [side.stored.dtype for side in (left, right) if isinstance(side, Numbers)]
        kind = np.float32 if types == [np.float32] else np.float64
        return truth(COMPARISONS[sign](as_floats(left).astype(kind), as_floats(right).astype(kind)), missing)
    if any(isinstance(side, Numbers | np.ndarray | DoubleDouble) for side in (left, right)) and not np.all(
        missing
    ):
        raise Misuse("it compares numbers with text")
    ranked = next((side for side in (left, right) if isinstance(side, Labels) and side.ordered), None)
    if sign not in ("==", "!=") and ranked is None:
        raise Misuse(
            f"{sign} needs numbers or an ordered factor, but gets text. Dates held as text need as.Date()"
        )
    places = {level: place for place, level in enumerate(ranked.levels)} if ranked else {}

    def place_of(side: Value) -> Any:
        if isinstance(side, str | float | bool):
            if ranked and label_of(side) not in places:
                raise Misuse(f"{side!r} is not a level. {suggestion(label_of(side), places, 'levels')}")
            return places.setdefault(label_of(side), len(places))
        labels = as_labels(side)
        return np.array([*(places.setdefault(level, len(places)) for level in labels.levels), -1])[
            labels.codes
        ]

    return truth(COMPARISONS[sign](place_of(left), place_of(right)), missing)


def _logic(both: bool, a: Any, b: Any) -> Value:
    decided = (a == 0) | (b == 0) if both else (np.abs(a) > 0) | (np.abs(b) > 0)
    return truth(decided != both, ~decided & (np.isnan(a) | np.isnan(b)))


def _membership(value: Value, members: tuple) -> Value:
    if unit := times.common_unit([value, *members]):
        own, *listed = times.comparable([value, *members], unit)
        return truth(np.isin(own, listed) | (np.isnan(own) & np.isnan(listed).any()), False)
    labels = as_labels(value)
    wanted = {label_of(member) for member in members if member is not None}
    return Labels.of_truth(
        np.array([*(level in wanted for level in labels.levels), None in members])[labels.codes]
    )


def _range(first: Value, last: Value) -> Value:
    if not (isinstance(first, float) and isinstance(last, float) and abs(last - first) <= MOST_IN_RANGE):
        raise Misuse(
            f"inside a call, : makes a range of up to {MOST_IN_RANGE:,} numbers. For a product, use *"
        )
    step = 1 if last >= first else -1
    return tuple(first + step * k for k in range(int(abs(last - first)) + 1))
