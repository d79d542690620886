"""Back from a transformed response to its own scale."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from abline.data.columns import Chunk
from abline.formula.design import Batch
from abline.formula.evaluate import Evaluator, Scope
from abline.formula.functions import MATHEMATICS
from abline.formula.sample import Sample
from abline.formula.stateful import Standardised
from abline.formula.syntax import Call, Chain, Group, Name, Node, Unary, names_in
from abline.formula.values import as_floats
from abline.numerics.yeo_johnson import undo_yeo_johnson
from abline.results.errors import AblineError

Function = Callable[[np.ndarray], np.ndarray]

EXACT_UP_TO = 30_000_000  # predictions × residuals
NODES, BINS = 1024, 128
INVERSES: dict[str, Function] = {
    "I": np.positive,
    "log": np.exp,
    "log2": np.exp2,
    "log10": partial(np.power, 10.0),
    "log1p": np.expm1,
    "exp": np.log,
    "sqrt": np.square,
    "asinh": np.sinh,
    "atanh": np.tanh,
    "qlogis": MATHEMATICS["plogis"],
}


def inverse_of(response: Node, scope: Scope) -> Function:
    """The function that undoes an expression of one column."""
    steps = _steps(response, scope)
    if steps is None:
        raise AblineError(
            f"original_scale cannot undo {response.text}. It undoes logarithms, logits, roots, powers, "
            "scale() and arithmetic with constants, applied to one column."
        )
    return partial(_applied, steps)


def monotone_inverse_of(response: Node, scope: Scope) -> Function:
    """Like `inverse_of`, but a negative root counts as zero, where squaring it would turn back up."""
    steps: list[Function] = []
    for step in _steps(response, scope) or ():
        steps += [partial(np.maximum, 0.0), step] if _is_even(step) else [step]
    return partial(_applied, steps)


def _is_even(step: Function) -> bool:
    """Whether this is a positive, even power."""
    if isinstance(step, partial) and step.func is _root:
        return bool(step.args[0] > 0 and step(np.float64(-1)) > 0)
    return step is np.square


def smeared(
    inverse: Function, predictions: np.ndarray, sample: Sample, residuals: Callable[[Batch], np.ndarray]
) -> np.ndarray:
    """Duan's estimate of the mean: each prediction plus every residual, undone and averaged.

    For very many pairs it is taken on a grid of predictions, over a summary of the residuals.
    """
    known = np.isfinite(predictions)
    nodes, back = np.unique(predictions[known], return_inverse=True)
    exact = len(nodes) * sample.census.used <= EXACT_UP_TO
    gridded = not exact and len(nodes) > NODES
    if gridded:
        nodes = np.union1d(np.linspace(nodes[0], nodes[-1], NODES // 2), nodes[:: 2 * len(nodes) // NODES])

    def sums(batch: Batch) -> np.ndarray:
        errors, shares = (residuals(batch), np.ones(len(batch))) if exact else _condensed(residuals(batch))
        blocks = np.array_split(nodes, len(nodes) * len(errors) // 1_000_000 + 1)
        return np.concatenate([inverse(block[:, None] + errors) @ shares for block in blocks])

    means, out = sample.total(sums) / sample.census.used, np.full(len(predictions), np.nan)
    if gridded and np.isfinite(means).all():
        from scipy.interpolate import CubicSpline

        out[known] = CubicSpline(nodes, means)(predictions[known])
    else:
        out[known] = np.interp(predictions[known], nodes, means) if gridded else means[back]
    return out


def _condensed(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tails as they are, and two points that match the mean and variance of each bin between."""
    if len(errors) <= 4 * BINS:
        return errors, np.ones(len(errors))
    errors = np.sort(errors)
    bins = np.array_split(errors[BINS:-BINS], BINS)
    mean, spread, size = np.array([(part.mean(), part.std(), len(part) / 2) for part in bins]).T
    points = [errors[:BINS], errors[-BINS:], mean - spread, mean + spread]
    return np.concatenate(points), np.concatenate([np.ones(2 * BINS), size, size])


def _applied(steps: list[Function], values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        for step in steps:
            values = step(values)
    return values


def _root(power: float, values: np.ndarray) -> np.ndarray:
    if power % 2 == 1 or abs(1 / power - round(1 / power)) < 1e-12:
        signs = np.sign(values) if power % 2 == 1 else np.sign(values) ** round(1 / power)
        return signs * np.abs(values) ** (1 / power)
    return np.maximum(values, 0) ** (1 / power)


def _undo_box_cox(power: float, values: np.ndarray) -> np.ndarray:
    return np.exp(np.log1p(np.maximum(power * values, -1)) / power if power else values)


def _steps(node: Node, scope: Scope) -> list[Function] | None:
    def varies(part: Node) -> bool:
        return any(name not in scope.constants for name in names_in(part))

    def constant(part: Node) -> float:
        return float(as_floats(Evaluator(Chunk({}, 0, 0), scope).value(part)))

    step: Any = None
    match node:
        case Name():
            return []
        case Group(inner) | Unary("+", inner):
            step = np.positive
        case Unary("-", inner):
            step = np.negative
        case Call(function, (inner,)) if function in INVERSES and function not in scope.functions:
            step = INVERSES[function]
        case Call("log", (inner, base), (None, _)) if not varies(base):
            step = partial(np.power, constant(base))
        case Call("yjPower", (inner, power), (None, _)) if not varies(power):
            step = partial(undo_yeo_johnson, constant(power))
        case Call("bcPower", (inner, power), (None, _)) if not varies(power):
            step = partial(_undo_box_cox, constant(power))
        case Call("scale", (inner, *_), (None, *_)) if node.text in scope.rules:
            step = cast(Standardised, scope.rules[node.text]).undo
        case Chain(operands, (*earlier, sign)):
            left, right = Chain(operands[:-1], tuple(earlier)) if earlier else operands[0], operands[-1]
            if varies(left) != varies(right):
                inner = left if varies(left) else right
                step = _undo(sign, constant(right if inner is left else left), inner is left)
    rest = None if step is None else _steps(inner, scope)
    return None if rest is None else [step, *rest]


def _undo(sign: str, constant: float, on_left: bool) -> Function | None:
    """The inverse of `y sign constant`, or of `constant sign y`."""
    if sign == "+" or (sign == "-" and on_left):
        return partial(np.add, -constant if sign == "+" else constant)
    if sign == "-":
        return partial(np.subtract, constant)
    if not constant:
        return None
    if sign == "*" or (sign == "/" and on_left):
        return partial(np.multiply, 1 / constant if sign == "*" else constant)
    if sign == "/":
        return partial(np.divide, constant)
    return partial(_root, constant) if sign == "^" and on_left else None
