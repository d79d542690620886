"""The functions of a formula that work on each row by itself."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from abline.data.columns import Labels, Numbers, concatenate
from abline.data.convert import to_column
from abline.formula import times
from abline.formula.factors import FACTOR_FUNCTIONS
from abline.formula.time_functions import TIME_FUNCTIONS
from abline.formula.values import (
    Columns,
    Misuse,
    Time,
    Value,
    as_extended,
    as_floats,
    as_labels,
    constants,
    finite_constants,
    flag,
    is_constant,
    is_text,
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


def _in_same_unit(function: Callable[[Any], Any]) -> Callable[[Value], Value]:
    return lambda x: times.timed(function(as_floats(x)), times.unit_of(x))


def _round(x: Value, digits: Value = 0.0) -> Value:
    return times.timed(np.round(as_floats(x), whole_number(digits, "digits", -30, 30)), times.unit_of(x))


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Value]:
    def extreme(x: Value, *others: Value, na_rm: Value = False) -> Value:
        unit = times.common_unit([x, *others])
        floats = (times.in_unit(value, unit) if unit else as_floats(value) for value in (x, *others))
        return times.timed(reduce(lenient if flag(na_rm, "na.rm") else strict, floats), unit)

    return extreme


def _table(x: Value) -> np.ndarray:
    if not isinstance(x, Columns):
        raise Misuse("it needs several columns, as from cbind(a, b)")
    return np.array([as_floats(array) for array in x.arrays])


def _row_sums(x: Value, na_rm: Value = False) -> Value:
    return (np.nansum if flag(na_rm, "na.rm") else np.sum)(_table(x), axis=0)


def _row_means(x: Value, na_rm: Value = False) -> Value:
    return as_floats(_row_sums(x, na_rm)) / (~np.isnan(_table(x))).sum(axis=0)


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    condition = as_floats(test)
    if not np.ndim(condition):
        return None if np.isnan(condition) else yes if condition else no
    if (unit := times.common_unit([yes, no])) and not (is_text(yes) or is_text(no)):
        return Time(_ifelse(test, times.in_unit(yes, unit), times.in_unit(no, unit)), unit)
    unknown, branches = np.isnan(condition), [branch for branch in (yes, no) if branch is not None]
    if not any(map(is_text, branches)):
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
    if is_constant(value):
        return Labels(np.zeros(size, dtype=np.intp), (label_of(value),))
    return as_labels(value)


def _cbind(first: Value, *others: Value) -> Value:
    arrays = [as_extended(part) for part in (first, *others)]
    if not all(isinstance(array, np.ndarray | DoubleDouble) for array in arrays):
        raise Misuse("it needs columns, but gets a constant")
    return Columns.numbered(arrays)


def _combine(*items: Value) -> Value:
    flat = tuple(item for part in items for item in constants(part))
    if not all(map(is_constant, flat)):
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


SAME_IN_NUMPY = "log2 log10 log1p exp expm1 sqrt sin cos tan sinh cosh tanh sign"
MATHEMATICS: dict[str, Callable[[Any], Any]] = {name: getattr(np, name) for name in SAME_IN_NUMPY.split()} | {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
    "qlogis": _logit,
    "plogis": _logistic,
}
ROW_WISE: dict[str, Callable[..., Value]] = {
    **{name: _elementwise(f) for name, f in MATHEMATICS.items()},
    **FACTOR_FUNCTIONS,
    **TIME_FUNCTIONS,
    "abs": _in_same_unit(np.abs),
    "floor": _in_same_unit(np.floor),
    "ceiling": _in_same_unit(np.ceil),
    "trunc": _in_same_unit(np.trunc),
    "I": lambda x: x,
    "log": _log,
    "round": _round,
    "yjPower": _yeo_johnson,
    "bcPower": _box_cox,
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "ifelse": _ifelse,
    "is.na": _is_na,
    "rowSums": _row_sums,
    "rowMeans": _row_means,
    "cbind": _cbind,
    "seq": _sequence,
    "seq_along": lambda x: x,  # the evaluator numbers the rows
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
        return (
            as_floats(value).copy()
            if isinstance(value, Numbers | Time | np.ndarray | DoubleDouble)
            else value
        )

    result = function(*map(plain, arguments), **{name: plain(value) for name, value in options.items()})
    if np.shape(result)[:1] != (size,) or np.ndim(result) > 2:
        raise Misuse(
            f"it must give a value for each of the {size:,} rows, but gives the shape {np.shape(result)}"
        )
    if np.ndim(result) == 2:
        return Columns.numbered(list(np.asarray(result, dtype=float).T))
    column = to_column(result, getattr(function, "__name__", "result"))
    return column.values if isinstance(column, Numbers) else column
