"""The right side of a nonlinear formula, evaluated with its exact derivatives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.columns import Chunk, Labels, Numbers
from abline.formula import operators, times
from abline.formula.design import Batch
from abline.formula.evaluate import Evaluator, misused
from abline.formula.syntax import Call, Chain, Group, Name, Node, Unary, names_in
from abline.formula.values import Misuse, Value, as_floats
from abline.results.errors import AblineError

STEP = 6e-6  # the cube root of the rounding error, which suits central differences

# Of x and the function's value f.
DERIVATIVES: dict[str, Callable[[Any, Any], Any]] = {
    "I": lambda x, f: 1.0,
    "abs": lambda x, f: np.sign(x),
    "acos": lambda x, f: -1 / np.sqrt(1 - x * x),
    "asin": lambda x, f: 1 / np.sqrt(1 - x * x),
    "asinh": lambda x, f: 1 / np.hypot(1, x),
    "atan": lambda x, f: 1 / (1 + x * x),
    "atanh": lambda x, f: 1 / (1 - x * x),
    "cos": lambda x, f: -np.sin(x),
    "cosh": lambda x, f: np.sinh(x),
    "exp": lambda x, f: f,
    "expm1": lambda x, f: np.exp(x),
    "log": lambda x, f: 1 / x,
    "log10": lambda x, f: 1 / (x * np.log(10)),
    "log1p": lambda x, f: 1 / (1 + x),
    "log2": lambda x, f: 1 / (x * np.log(2)),
    "plogis": lambda x, f: 0.25 / np.cosh(x / 2) ** 2,
    "qlogis": lambda x, f: 1 / (x * (1 - x)),
    "sin": lambda x, f: np.cos(x),
    "sinh": lambda x, f: np.cosh(x),
    "sqrt": lambda x, f: 0.5 / f,
    "tan": lambda x, f: 1 + f * f,
    "tanh": lambda x, f: 1 / np.cosh(x) ** 2,
}
STEPS = ("ceiling", "floor", "round", "trunc", "as.integer", "sign", "is.na")
CORNERS = ("abs", "ifelse", "pmin", "pmax")
# Of a, b and the result f: with respect to a, and to b.
OPERATORS: dict[str, tuple[Callable[[Any, Any, Any], Any], Callable[[Any, Any, Any], Any]]] = {
    "+": (lambda a, b, f: 1.0, lambda a, b, f: 1.0),
    "-": (lambda a, b, f: 1.0, lambda a, b, f: -1.0),
    "*": (lambda a, b, f: b, lambda a, b, f: a),
    "/": (lambda a, b, f: 1 / b, lambda a, b, f: -f / b),
    "^": (lambda a, b, f: _times(b, a ** (b - 1)), lambda a, b, f: _times(f, np.log(a))),
    "%%": (lambda a, b, f: 1.0, lambda a, b, f: -np.floor(a / b)),
}

Partials = dict[str, Any]  # derivatives, by parameter
Parameters = np.ndarray | Sequence[Any]  # each a number, or one for every row


@dataclass(frozen=True)
class Curve:
    """An expression of columns and of the parameters `names`."""

    expression: Node
    names: tuple[str, ...]

    @cached_property
    def has_corners(self) -> bool:
        return any(
            isinstance(node, Call) and node.function in CORNERS and set(names_in(node)) & set(self.names)
            for node in self.expression.walk()
        )

    @cached_property
    def _bars(self) -> list[Chain]:
        return [n for n in self.expression.walk() if isinstance(n, Chain) and n.operators[0] in ("|", "||")]

    def values(self, batch: Batch, parameters: Parameters) -> np.ndarray:
        evaluator = self._evaluator(batch, parameters)
        with np.errstate(all="ignore"):
            for bar in self._bars:
                if not all(_is_condition(evaluator.value(side)) for side in bar.operands):
                    raise AblineError(
                        f"({bar.text}) looks like a random effect, which cannot be written into a curve. "
                        f"Name the parameters that vary in random=, as in random='{self.names[0]} | "
                        f"{bar.operands[-1].text}'. In a curve, | means 'or', as in x < 1 | x > 5."
                    )
            return _filled(self.expression, evaluator.value(self.expression), len(batch))

    def jacobian(self, batch: Batch, parameters: Parameters) -> np.ndarray:
        """Rows × parameters."""
        with np.errstate(all="ignore"):
            _, partials = _Forward(self._evaluator(batch, parameters), self.names).of(self.expression)
        return np.array([np.broadcast_to(partials.get(name, 0.0), len(batch)) for name in self.names]).T

    def _evaluator(self, batch: Batch, parameters: Parameters) -> Evaluator:
        design = batch.design
        columns = {
            design.columns_of(key)[0]: value if isinstance(value := batch[key], Labels) else Numbers(value)
            for key in design.layout.kinds
        }
        constants = {**design.scope.constants, **dict(zip(self.names, parameters, strict=True))}
        return Evaluator(Chunk(columns, 0, len(batch)), replace(design.scope, constants=constants))


@dataclass(frozen=True)
class _Forward:
    """Forward differentiation. The values are the evaluator's own; only the chain rule is added."""

    evaluator: Evaluator
    names: Sequence[str]

    def of(self, node: Node) -> tuple[Value, Partials]:
        match node:
            case Name(name) if name in self.names:
                return self.evaluator.value(node), {name: 1.0}
            case Group(inner):
                return self.of(inner)
            case Unary("-" | "+" as sign, operand):
                value, partials = self.of(operand)
                return operators.unary(sign, value), _chained([(-1.0 if sign == "-" else 1.0, partials)])
            case Chain() if set(node.operators) & OPERATORS.keys():
                return self._chain(node)
            case Call() if set(names_in(node)) & set(self.names):
                return self._call(node)
        return self.evaluator.value(node), {}

    def _chain(self, node: Chain) -> tuple[Value, Partials]:
        left, partials = self.of(node.operands[0])
        for sign, operand in node.steps():
            right, others = self.of(operand)
            result = operators.binary(sign, left, right, False)
            _require_own_unit(node, (left, right), (partials, others))
            pairs = zip(OPERATORS.get(sign, ()), (partials, others), strict=False)
            partials = _chained(
                [(rule(*map(as_floats, (left, right, result))), inner) for rule, inner in pairs if inner]
            )
            left = result
        return left, partials

    def _call(self, node: Call) -> tuple[Value, Partials]:
        values, inner = zip(*map(self.of, node.arguments), strict=True)
        result, own = self._applied(node, values), node.function not in self.evaluator.scope.functions
        if not any(inner) or (own and node.function in STEPS):
            return result, {}
        _require_own_unit(node, values, inner)
        if own and node.function in DERIVATIVES and len(values) == 1:
            return result, _chained(
                [(DERIVATIVES[node.function](*map(as_floats, (*values, result))), inner[0])]
            )
        if own and node.function in ("pmin", "pmax"):
            taken = np.argmax([np.broadcast_to(as_floats(v) == result, np.shape(result)) for v in values], 0)  # type: ignore[arg-type]
            return result, _chained([((taken == k) * 1.0, partials) for k, partials in enumerate(inner)])
        slope = self._taken if own and node.function == "ifelse" else self._difference
        return result, _chained([(slope(node, values, k), part) for k, part in enumerate(inner) if part])

    def _taken(self, node: Call, values: Sequence[Value], k: int) -> Any:
        """1 where `ifelse` gives argument k."""
        test = node.keywords.index("test" if "test" in node.keywords else None)
        marks = [value if place == test else float(place == k) for place, value in enumerate(values)]
        return as_floats(self._applied(node, marks))

    def _difference(self, node: Call, values: Sequence[Value], k: int) -> Any:
        """The derivative of a user's function with respect to one argument."""
        x = as_floats(values[k])
        step = STEP * (np.maximum(np.abs(x), 1e-3 * np.median(np.abs(x))) if np.any(x) else 1.0)
        step = step + STEP * (step == 0) * np.abs(x).max()
        low, high = (
            as_floats(self._applied(node, [*values[:k], end, *values[k + 1 :]]))
            for end in (x - step, x + step)
        )
        return (high - low) / ((x + step) - (x - step))

    def _applied(self, node: Call, values: Sequence[Value]) -> Value:
        given, scope = {f"#{k}": value for k, value in enumerate(values)}, self.evaluator.scope
        evaluator = Evaluator(Chunk({}, 0, self.evaluator.chunk.size), replace(scope, constants=given))
        return evaluator.value(replace(node, arguments=tuple(map(Name, given))))


def is_linear_in(node: Node, names: Collection[str]) -> bool:
    """Whether the expression is a constant plus a multiple of each of these names."""
    involved = [child for child in node.children if not set(child.names).isdisjoint(names)]
    if not all(is_linear_in(child, names) for child in involved):
        return False
    match node:
        case Chain(operands, signs) if set(signs) <= {"*", "/"} and len(involved) == 1:
            return ("*", *signs)[operands.index(involved[0])] == "*"
        case Chain(_, signs) if set(signs) <= {"+", "-"}:
            return True
        case Group() | Unary("-" | "+") | Call("I"):
            return True
    return not involved


def _require_own_unit(node: Node, values: Sequence[Value], inner: Sequence[Partials]) -> None:
    """The chain rule here does not see days being turned into seconds."""
    units = [times.unit_of(value) for value in values]
    mixed = len({unit.seconds for unit in units if unit}) > 1
    if mixed and any(unit and partials for unit, partials in zip(units, inner, strict=True)):
        raise AblineError(
            f"In {node.text}: a parameter is part of a time that meets one in another unit. Make the times "
            "numbers first, as with as.numeric(b - a, units = 'days')."
        )


def _is_condition(value: Value) -> bool:
    """A logical value, or a column of 0 and 1."""
    if isinstance(value, Labels):
        return value.logical
    if isinstance(value, Numbers | np.ndarray):
        return bool(np.isin(as_floats(value), (0, 1)).all())
    return isinstance(value, bool)


def _chained(terms: Sequence[tuple[Any, Partials]]) -> Partials:
    partials: Partials = {}
    for slope, inner in terms:
        for name, derivative in inner.items():
            partials[name] = partials.get(name, 0.0) + _times(slope, derivative)
    return partials


def _times(a: Any, b: Any) -> Any:
    """Zero times infinity is zero here: it is the limit for x^b at x = 0, or where exp() has overflowed."""
    product = a * b
    return np.where((a == 0) | (b == 0), 0.0, product) if np.isnan(product).any() else product


def _filled(node: Node, value: Value, size: int) -> np.ndarray:
    try:
        return np.broadcast_to(as_floats(value), size).astype(float)
    except Misuse as problem:
        raise misused(node, problem) from None
