"""The functions of a formula that make factors, or read their levels."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np

from abline.data.columns import Labels
from abline.formula import times
from abline.formula.syntax import Call, Node
from abline.formula.time_functions import span_unit
from abline.formula.values import (
    Misuse,
    Value,
    as_floats,
    as_labels,
    constants,
    flag,
    is_text,
    label_of,
    per_level,
    words,
)
from abline.results.wording import count, listing

MOST_COMBINATIONS = 2_000_000
TO_NUMBERS = ("as.numeric", "as.double", "as.integer")


def given(call: Call, roles: tuple[str, ...]) -> dict[str, Node]:
    """The call's arguments by role, matched as in R."""
    pairs = list(zip(call.keywords, call.arguments, strict=True))
    named = {key: node for key, node in pairs if key}
    free = [role for role in roles if role not in named]
    return named | dict(zip(free, (node for key, node in pairs if not key), strict=False))


def needing_levels(call: Call) -> list[Node]:
    """The arguments whose levels the call must know in full, since one chunk may hold only some."""
    if call.function == "interaction":
        return [node for key, node in zip(call.keywords, call.arguments, strict=True) if not key]
    roles = given(call, ("x", "levels", "labels", "ordered"))
    needs = call.function in (*TO_NUMBERS, "as.ordered")
    if call.function in ("factor", "ordered") and "levels" not in roles:
        needs = call.function == "ordered" or len(roles) > 1
    return [roles["x"]] if needs and "x" in roles else []


def makes_factor(node: Node) -> bool:
    """Rather than text, which as.numeric reads as numbers if it can."""
    return isinstance(node, Call) and node.function in ("factor", "as.factor", "relevel", "droplevels")


def keeps_unused_levels(node: Node) -> bool:
    """As in R, factor(f) drops the levels of f that no row has, but relevel(f) does not."""
    if not isinstance(node, Call):
        return True
    roles = given(node, ("x", "levels", "labels", "ordered"))
    if node.function in ("factor", "ordered"):
        return "levels" in roles
    if node.function == "interaction":
        return "drop" not in roles or roles["drop"].text in ("FALSE", "F", "False")
    if node.function in ("relevel", "as.factor", "I"):
        return keeps_unused_levels(roles["x"])
    return node.function != "droplevels"


def on_levels(value: Value, levels: tuple[str, ...], extensible: bool) -> Labels:
    """The same labels on the learned levels. If `extensible`, new ones follow them."""
    labels = as_labels(value)
    recoded = labels.recoded(levels)
    if (unseen := recoded.missing & ~labels.missing).any():
        new = [labels.levels[code] for code in np.unique(labels.codes[unseen])]
        if not extensible:
            raise Misuse(f"the fit has not seen the level {new[0]!r}. It knows {listing(levels)}")
        recoded = labels.recoded((*levels, *new))
    return replace(recoded, order="declared")


def is_number(text: str) -> bool:
    try:
        return not math.isnan(float(text)) and "_" not in text
    except ValueError:
        return False


def holds_numbers(levels: Collection[str]) -> bool:
    """Whether text is numbers, rather than the labels of a factor. A mixture is an error."""
    numbers = [level for level in levels if is_number(level)]
    others = [level for level in levels if level.strip() and not is_number(level)]
    if numbers and others:
        raise Misuse(
            f"the text has numbers such as {numbers[0]!r}, but also {others[0]!r}. Correct that, or set it "
            "to missing. To number the levels instead, write as.numeric(factor(x))"
        )
    return not others


def _number(text: str) -> float:
    if text.strip() and not is_number(text):
        raise Misuse(f"{text!r} is not a number")
    return float(text.strip() or "nan")


def level_numbers(x: Labels) -> np.ndarray:
    return np.where(x.missing, np.nan, x.codes + 1.0)


def _as_numeric(x: Value, *, units: Value = None) -> Value:
    """A factor does not come here: the evaluator numbers its learned levels."""
    if units is not None:
        if (unit := times.unit_of(x)) is None or unit.kind != "duration":
            raise Misuse("units is for a duration, such as the difference of two dates")
        return times.in_unit(x, span_unit(units))
    if not is_text(x):
        return as_floats(x)
    return per_level(x, _number, np.nan) if isinstance(x, Labels) else np.float64(_number(str(x)))


def _factor(x: Value, levels: Value = None, labels: Value = None, ordered: Value = None) -> Value:
    factor = replace(as_labels(x), logical=False)
    if levels is not None:
        names = [label_of(level) for level in constants(levels)]
        if (unit := times.unit_of(x)) and unit.kind != "duration":
            named = unit.column(np.array([times.in_unit(level, unit) for level in constants(levels)]))
            names = [named.show(place) for place in range(len(named))]
        if len(set(names)) < len(names):
            raise Misuse("a level is listed twice")
        factor = replace(factor.recoded(tuple(names)), order="declared")
    if labels is not None:
        names = [label_of(label) for label in constants(labels)]
        if len(names) == 1 < len(factor.levels):
            names = [f"{names[0]}{place + 1}" for place in range(len(factor.levels))]
        if len(names) != len(factor.levels):
            raise Misuse(
                f"it has {count(len(names), 'label')} for {count(len(factor.levels), 'level')} "
                f"({listing(factor.levels)})"
            )
        factor = Labels.of(factor.codes, names, "declared", factor.ordered)
    return factor if ordered is None else replace(factor, ordered=flag(ordered, "ordered"))


def _relevel(x: Value, ref: Value) -> Value:
    """The Design puts `ref` first, since one chunk need not hold every level."""
    label_of(ref)
    factor = as_labels(x)
    if factor.ordered:
        raise Misuse("an ordered factor has no reference level")
    return replace(factor, logical=False)


def _interaction(
    first: Value, *others: Value, drop: Value = False, sep: Value = ".", lex_order: Value = False
) -> Value:
    flag(drop, "drop")  # unused levels are always dropped in the end
    factors = [as_labels(factor) for factor in (first, *others)]
    lexical = flag(lex_order, "lex.order")
    names = _combinations(tuple(tuple(factor.levels) for factor in factors), words(sep, "sep"), lexical)
    codes = np.zeros(len(factors[0]), dtype=np.intp)
    for factor in factors if lexical else factors[::-1]:
        codes = codes * len(factor.levels) + factor.codes
    return Labels(np.where(np.any([f.missing for f in factors], axis=0), -1, codes), names, "declared")


@lru_cache(maxsize=4)
def _combinations(levels: tuple[tuple[str, ...], ...], sep: str, lexical: bool) -> tuple[str, ...]:
    """The first factor varies fastest, unless `lexical`."""
    if (size := math.prod(map(len, levels))) > MOST_COMBINATIONS:
        raise Misuse(f"it has {size:,} combinations of levels; the limit is {MOST_COMBINATIONS:,}")
    step = 1 if lexical else -1
    names = tuple(sep.join(parts[::step]) for parts in itertools.product(*levels[::step]))
    if len(set(names)) < len(names):
        shared = Counter(names).most_common(1)[0][0]
        raise Misuse(f"two combinations would both be named {shared!r}. Give another sep, such as sep = '|'")
    return names


def _as_character(x: Value) -> Labels:
    return replace(as_labels(x), order="text", ordered=False, logical=False)


def _respelt(change: Callable[[str], str]) -> Callable[[Value], Value]:
    def respelt(x: Value) -> Value:
        labels = as_labels(x)
        return Labels.of(labels.codes, [change(level) for level in labels.levels], "text")

    return respelt


FACTOR_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "factor": _factor,
    "as.factor": lambda x: _factor(x),
    "droplevels": lambda x: _factor(x),
    "ordered": lambda x, levels=None, labels=None: _factor(x, levels, labels, True),
    "as.ordered": lambda x: _factor(x, ordered=True),
    "relevel": _relevel,
    "interaction": _interaction,
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": lambda x: np.trunc(as_floats(_as_numeric(x))),
    "as.character": _as_character,
    "tolower": _respelt(str.lower),
    "toupper": _respelt(str.upper),
    "trimws": _respelt(str.strip),
}
