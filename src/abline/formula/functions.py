"""The functions of a formula that work on each row by itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from abline.data.columns import Labels, Numbers, concatenate
from abline.data.convert import to_column
from abline.formula.values import (
    Columns,
    Misuse,
    Value,
    as_extended,
    as_floats,
    as_labels,
    constants,
    finite_constants,
    flag,
    label_of,
    missing_in,
    truth,
    whole_number,
)
from abline.numerics.double_double import DoubleDouble
from abline.numerics.yeo_johnson import power_of_log, yeo_johnson

LONGEST_SEQUENCE = 10_000


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Value], Value]:
    return lambda x: function(as_floats(x))


def _log(x: Value, base: Value = None) -> Value:
    return np.log(as_floats(x)) if base is None else np.log(as_floats(x)) / np.log(as_floats(base))


def _round(x: Value, digits: Value = 0.0) -> Value:
    return np.round(as_floats(x), whole_number(digits, "digits", -30, 30))


def _extreme(function: np.ufunc) -> Callable[..., Value]:
    return lambda x, *others: reduce(function, map(as_floats, others), as_floats(x))


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    condition = as_floats(test)
    if not np.ndim(condition):
        return None if np.isnan(condition) else yes if condition else no
    unknown, branches = np.isnan(condition), [branch for branch in (yes, no) if branch is not None]
    if not any(isinstance(b, str) or (isinstance(b, Labels) and not b.logical) for b in branches):
        chosen = np.where(unknown, np.nan, np.where(condition != 0, as_floats(yes), as_floats(no)))
        logical = branches and all(isinstance(branch, Labels | bool) for branch in branches)
        return truth(chosen == 1, np.isnan(chosen)) if logical else chosen
    size = len(condition)
    both = concatenate([_spread(yes, size), _spread(no, size)]).as_labels()
    return Labels(
        np.where(unknown, -1, np.where(condition != 0, both.codes[:size], both.codes[size:])), both.levels
    )


def _spread(value: Value, size: int) -> Labels:
    if value is None:
        return Labels(np.full(size, -1), ())
    if isinstance(value, str | float | bool):
        return Labels(np.zeros(size, dtype=np.intp), (label_of(value),))
    return as_labels(value)


def _factor(x: Value, levels: Value = None, labels: Value = None, ordered: Value = None) -> Value:
    factor = replace(as_labels(x), logical=False)
    if levels is not None:
        names = [label_of(level) for level in constants(levels)]
        if len(set(names)) < len(names):
            raise Misuse("a level is listed twice")
        factor = replace(factor.recoded(tuple(names)), order="declared")
    if labels is not None:
        if levels is None or len(constants(labels)) != len(factor.levels):
            raise Misuse("labels needs levels, and one label for each")
        factor = Labels.of(factor.codes, [label_of(label) for label in constants(labels)], "declared")
    return factor if ordered is None else replace(factor, ordered=flag(ordered, "ordered"))


def _ordered(x: Value, levels: Value = None, labels: Value = None) -> Value:
    return _factor(x, levels, labels, True)


def _relevel(x: Value, ref: Value) -> Value:
    """The Design puts `ref` first, since one chunk need not hold every level."""
    label_of(ref)
    factor = as_labels(x)
    if factor.ordered:
        raise Misuse("an ordered factor has no reference level")
    return replace(factor, logical=False)


def _as_numeric(x: Value) -> Value:
    if not isinstance(x, Labels) or x.logical:
        return as_floats(x)
    raise Misuse("a factor's levels are not numbers. Convert the column before the fit")


def _cbind(first: Value, *others: Value) -> Value:
    arrays = [as_extended(part) for part in (first, *others)]
    if not all(isinstance(array, np.ndarray | DoubleDouble) for array in arrays):
        raise Misuse("it needs columns, but gets a constant")
    return Columns.numbered(arrays)


def _combine(*items: Value) -> Value:
    flat = tuple(item for part in items for item in constants(part))
    if not all(item is None or isinstance(item, float | str | bool) for item in flat):
        raise Misuse("c() takes constants, not columns")
    return flat


def _as_power(power: Value) -> float:
    if not isinstance(power, float):
        raise Misuse("the power must be a number")
    return power


def _yeo_johnson(x: Value, power: Value) -> Value:
    return yeo_johnson(_as_power(power), as_floats(x))


def _box_cox(x: Value, power: Value) -> Value:
    return power_of_log(_as_power(power), np.log(as_floats(x)))


def _as_character(x: Value) -> Value:
    return replace(as_labels(x), order="text", ordered=False, logical=False)


def _is_na(x: Value) -> Value:
    return truth(missing_in(x), False)


def _sequence(start: Value, to: Value, by: Value = 1.0) -> Value:
    first, last, step = finite_constants((start, to, by), "its arguments")
    if not 0 <= (last - first) / step <= LONGEST_SEQUENCE:
        raise Misuse(f"by must lead from the first number to the last in at most {LONGEST_SEQUENCE:,} steps")
    values = first + step * np.arange(int((last - first) / step + 1e-10) + 1)
    return tuple((np.minimum if step > 0 else np.maximum)(values, last).tolist())


def _logit(p: Any) -> Any:
    return np.log(p) - np.log1p(-p)


def _logistic(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x))


SAME_IN_NUMPY = "abs log2 log10 log1p exp expm1 sqrt sin cos tan sinh cosh tanh floor trunc sign"
MATHEMATICS: dict[str, Callable[[Any], Any]] = {name: getattr(np, name) for name in SAME_IN_NUMPY.split()} | {
    "ceiling": np.ceil,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
    "qlogis": _logit,
    "plogis": _logistic,
}
ROW_WISE: dict[str, Callable[..., Value]] = {name: _elementwise(f) for name, f in MATHEMATICS.items()} | {
    "I": lambda x: x,
    "log": _log,
    "round": _round,
    "yjPower": _yeo_johnson,
    "bcPower": _box_cox,
    "pmin": _extreme(np.minimum),
    "pmax": _extreme(np.maximum),
    "ifelse": _ifelse,
    "is.na": _is_na,
    "factor": _factor,
    "as.factor": _factor,
    "ordered": _ordered,
    "relevel": _relevel,
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(as_floats(_as_numeric(x))),
    "as.character": _as_character,
    "cbind": _cbind,
    "seq": _sequence,
    "c": _combine,
}


def call_users(
    function: Callable[..., Any], arguments: list[Value], options: dict[str, Value], size: int
) -> Value:
    """Call one of `functions=` on plain arrays, which it may change as it likes."""

    def plain(value: Value) -> Any:
        if isinstance(value, Labels) and value.logical:
            return as_floats(value) if value.missing.any() else value.codes > 0
        if isinstance(value, Labels):
            return value.texts()
        return as_floats(value).copy() if isinstance(value, Numbers | np.ndarray | DoubleDouble) else value

    result = function(*map(plain, arguments), **{name: plain(value) for name, value in options.items()})
    if np.shape(result)[:1] != (size,) or np.ndim(result) > 2:
        raise Misuse(
            f"it must give a value for each of the {size:,} rows, but gives the shape {np.shape(result)}"
        )
    if np.ndim(result) == 2:
        return Columns.numbered(list(np.asarray(result, dtype=float).T))
    column = to_column(result, getattr(function, "__name__", "result"))
    return column.values if isinstance(column, Numbers) else column
