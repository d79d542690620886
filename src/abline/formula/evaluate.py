"""Evaluating the expressions of a formula on a chunk."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from abline.data.columns import Chunk, Labels, Numbers
from abline.formula import factors, operators, stateful, times
from abline.formula.functions import ROW_WISE, call_users
from abline.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary, names_in
from abline.formula.values import (
    Columns,
    Misuse,
    Time,
    Unit,
    Value,
    as_extended,
    as_floats,
    is_constant,
    is_text,
    missing_in,
    per_level,
)
from abline.numerics.double_double import DoubleDouble, rounded
from abline.results.errors import AblineError, suggestion

# These yield to columns of the same name.
FALLBACKS: dict[str, Value] = {"pi": np.pi, "T": True, "F": False, "True": True, "False": False}
PER_DAY = {"date": 1, "datetime": 86_400}
INSTEAD = {
    "s": "Smooth terms are for gam; here, use ns(x, df = 4).",
    "offset": "An offset must stand as a term of its own.",
    "paste": "The combinations of two factors are interaction(a, b).",
    "year": "The year of a date is as.numeric(format(day, '%Y')).",
    "month": "The month of a date is format(day, '%m'), or months(day).",
    "logit": "The log odds are qlogis(p).",
    "rcs": "A restricted cubic spline is ns(x, df = 4).",
    "Error": "Error strata are random effects: use mixed, with a term such as (1 | subject).",
    "Q": "A name with spaces or signs goes in backticks: `net yield`.",
    **dict.fromkeys(
        (
            "SSasymp",
            "SSasympOff",
            "SSasympOrig",
            "SSbiexp",
            "SSfol",
            "SSfpl",
            "SSgompertz",
            "SSlogis",
            "SSmicmen",
            "SSweibull",
        ),
        "It is a curve with parameters: use nls.",
    ),
    **dict.fromkeys(
        ("rank", "lag", "diff", "cumsum"), "Its value in a row depends on other rows: make it a column first."
    ),
}
signature = cache(inspect.signature)


@dataclass(frozen=True)
class Scope:
    """What expressions may use besides columns."""

    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # the user's own
    rules: Mapping[str, stateful.Rule] = field(default_factory=dict)  # learned, by the text of their call
    constants: Mapping[str, Value] = field(default_factory=dict)
    units: Mapping[str, Unit] = field(default_factory=dict)  # of the columns that held times in the fit
    # The levels of the arguments of calls such as interaction(a, b), by the text of the call.
    levels: Mapping[str, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # see `missed_spellings`

    def columns(self, *nodes: Node) -> list[str]:
        """The columns of the data that these expressions read."""
        return [name for name in names_in(*nodes) if name not in self.constants]


@dataclass(frozen=True)
class Fault:
    """Rows in which an expression is infinite, or undefined though its arguments are there."""

    node: Node
    rows: np.ndarray


class Evaluator:
    """Evaluates expressions on one chunk, and collects `faults` for its caller to judge.

    With `precise`, sums, products and whole powers are double-double. With `ranged`, the search of a column
    for values that are not finite also gives its least and greatest, in `extremes`.
    """

    def __init__(self, chunk: Chunk, scope: Scope, precise: bool = False, ranged: bool = False) -> None:
        self.chunk, self.scope, self.precise, self.ranged = chunk, scope, precise, ranged
        self.extremes: dict[str, tuple[float, float]] = {}
        self.faults: list[Fault] = []
        self.complete: set[str] = set()  # columns found to be finite throughout

    def column(self, node: Node) -> Value:
        """The value of a whole variable, which must have an entry for each row."""
        if isinstance(node, Name) and not self.scope.units:
            value = self._name(node)
        else:
            with np.errstate(all="ignore"):
                value = self.value(node)
        if is_constant(value):
            raise AblineError(f"{node.text} is a constant, but a variable needs a value for each row.")
        if isinstance(value, Time):
            return value.values if value.unit.kind == "duration" else value.unit.column(as_floats(value))
        return value

    def value(self, node: Node) -> Value:
        try:
            return self._value(node)
        except Misuse as problem:
            raise misused(node, problem) from None

    def _value(self, node: Node) -> Value:
        match node:
            case Name():
                return self._name(node)
            case Literal(constant):
                return constant
            case Group(inner):
                return self.value(inner)
            case Unary(sign, operand):
                return operators.unary(sign, self.value(operand))
            case Chain():
                result = self.value(node.operands[0])
                for sign, operand in node.steps():
                    inputs = [result, self.value(operand)]
                    result = self._watched(
                        node, operators.binary(sign, result, inputs[1], self.precise), inputs
                    )
                return result
            case Call():
                return self._call(node)
        raise Misuse("the dot stands for the other columns only outside calls, on the right of ~")

    def _name(self, node: Name) -> Value:
        column = self.chunk.columns.get(node.name)
        if column is None:
            return (
                self.scope.constants[node.name] if node.name in self.scope.constants else FALLBACKS[node.name]
            )
        if isinstance(column, Numbers) and node.name not in self.complete:
            if column.absent is None and (column.stored.dtype.kind != "f" or self._finite(node.name, column)):
                self.complete.add(node.name)
            elif (infinite := np.isinf(column.stored)).any():
                self.faults.append(Fault(node, infinite))
        unit = self.scope.units.get(node.name)
        return times.as_learned(column, unit) if unit and times.unit_of(column) != unit else column

    def _finite(self, name: str, column: Numbers) -> bool:
        values = column.stored
        if not (self.ranged and len(values) and column.unit == "number" and name not in self.scope.units):
            return _all_finite(values)
        self.extremes[name] = ends = float(values.min()), float(values.max())
        return all(map(math.isfinite, ends))

    def _call(self, node: Call) -> Value:
        if node.text in self.scope.rules:
            return self._learned(node)
        values, ends = [], [len(self.faults)]
        for argument in node.arguments:
            values.append(self.value(argument))
            ends.append(len(self.faults))
        if node.text in self.scope.levels:
            for part, levels in zip(factors.needing_levels(node), self.scope.levels[node.text], strict=True):
                place = next(k for k, argument in enumerate(node.arguments) if argument is part)
                factor = factors.on_levels(values[place], levels, node.function == "interaction")
                values[place] = (
                    factors.level_numbers(factor) if node.function in factors.TO_NUMBERS else factor
                )
        arguments, options = split_arguments(node, values)
        if node.function in self.scope.functions:
            result = call_users(self.scope.functions[node.function], arguments, options, self.chunk.size)
            return self._watched(node, result, values)
        bound = bind(ROW_WISE[node.function], arguments, options)
        result = ROW_WISE[node.function](*bound.args, **bound.kwargs)
        if node.function == "seq_along":
            return self.chunk.start + np.arange(1.0, self.chunk.size + 1)
        if node.function == "ifelse":
            self._forgive_untaken(node, as_floats(bound.arguments["test"]), ends)
            return result
        if node.function == "cbind" and isinstance(result, Columns) and len(values) > 1:
            pairs = zip(node.arguments, result.suffixes, strict=True)
            return replace(result, suffixes=[part.name if isinstance(part, Name) else n for part, n in pairs])
        return self._watched(node, result, values)

    def _learned(self, node: Call) -> Value:
        values = [self.value(subject) for subject in subjects_of(node, self.scope)]
        result = stateful.apply(self.scope.rules[node.text], list(map(as_extended, values)), self.precise)
        result, unit = self._watched(node, result, values), times.unit_of(values[0])
        if unit and node.function in stateful.IN_SAME_UNIT and not isinstance(result, tuple):
            return Time(result, Unit("duration", unit.seconds) if node.function == "sd" else unit)
        return result

    def _forgive_untaken(self, node: Call, test: Any, ends: list[int]) -> None:
        """`ifelse(x > 0, log(x), 0)` is sound, though log(x) is not."""
        unnamed = iter(role for role in ("test", "yes", "no") if role not in node.keywords)
        for keyword, first, last in zip(node.keywords, ends, ends[1:], strict=False):
            taken = {"test": True, "yes": np.abs(test) > 0, "no": test == 0}[keyword or next(unnamed)]
            self.faults[first:last] = [
                Fault(fault.node, fault.rows & taken) for fault in self.faults[first:last]
            ]

    def _watched(self, node: Node, result: Value, inputs: list[Value]) -> Value:
        plain = result.values if isinstance(result, Time) else result
        for array in plain.arrays if isinstance(plain, Columns) else [plain]:
            if isinstance(array, np.ndarray | DoubleDouble | float) and not np.isfinite(rounded(array)).all():
                rows = np.broadcast_to(~np.isfinite(rounded(array)), self.chunk.size)
                for value in inputs:
                    if not is_text(value):
                        rows = rows & np.logical_not(missing_in(value))
                    elif isinstance(value, Labels):  # blank text is a missing number or date
                        rows = rows & per_level(value, lambda text: bool(text.strip()), False)
                if rows.any():
                    self.faults.append(Fault(node, rows))
        return result


def _all_finite(values: np.ndarray) -> bool:
    """A sum of squares is the quickest way to ask; its overflow only sends a column the slower way."""
    return (
        math.isfinite(np.vdot(values, values))
        if values.flags.c_contiguous
        else np.isfinite(values).all().item()
    )


def misused(node: Node, problem: Exception) -> AblineError:
    return AblineError(
        f"In {node.text[:200]}: {str(problem).rstrip('.')}{'' if str(problem)[-1] == '?' else '.'}"
    )


def subjects_of(node: Call, scope: Scope) -> list[Node]:
    """The columns that a learning function learns from. Only poly takes several."""
    if not node.arguments or node.keywords[0] not in (None, "x"):
        raise Misuse("its first argument must be a column")
    first, *rest = node.arguments
    if node.function not in ("poly", "polym"):
        return [first]
    if isinstance(first, Call) and first.function == "cbind" and first.arguments:
        return list(first.arguments)
    pairs = zip(node.keywords[1:], rest, strict=True)
    return [first, *(other for key, other in pairs if not key and scope.columns(other))]


def split_arguments(node: Call, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    pairs = list(zip(node.keywords, values, strict=True))
    options = {key.replace(".", "_"): value for key, value in pairs if key}
    if len(options) < sum(key is not None for key in node.keywords):
        raise Misuse("an argument is given twice")
    return [value for key, value in pairs if not key], options


def bind(
    function: Callable[..., Any], arguments: list[Any], options: dict[str, Any]
) -> inspect.BoundArguments:
    """Match arguments as R does: named ones first, then the rest in order."""
    parameters = signature(function).parameters
    takes = ", ".join(name.replace("_", ".") for name in parameters)
    free = [
        name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD and name not in options
    ]
    try:
        if options and len(arguments) <= len(free):
            return signature(function).bind(**dict(zip(free, arguments, strict=False)), **options)
        return signature(function).bind(*arguments, **options)
    except TypeError as error:
        raise Misuse(f"{error}; it takes {takes}") from None


def require_known_functions(node: Node, users: Mapping[str, Any]) -> None:
    known = [*ROW_WISE, *stateful.LEARNERS, *users]
    for call in node.calls:
        if call.function not in users and _names_a_coding(call):
            raise AblineError(
                f"In {node.text[:200]}: a factor's coding goes in contrasts={{'g': 'sum'}}, and its "
                "reference level in relevel(g, ref = 'b')."
            )
        if call.function not in known:
            unknown = f"Unknown function {call.function!r} in {call.text[:200]}."
            if call.function in INSTEAD:
                raise AblineError(f"{unknown} {INSTEAD[call.function]}")
            bare = call.function.rpartition(".")[2]
            hint = suggestion("log" if bare == "ln" else bare, known, "functions")
            raise AblineError(
                f"{unknown} {hint} Your own function goes in functions={{{call.function!r}: ...}}."
            )


def _names_a_coding(call: Call) -> bool:
    """As in R's C(g, contr.sum) or patsy's C(g, Sum). Levels are constants, so a bare name is no level."""
    if call.function == "factor" and call.keywords[:2] == (None, None):
        return isinstance(call.arguments[1], Name)
    return call.function in ("Sum", "Treatment", "Helmert") or call.function.startswith("contr.")
