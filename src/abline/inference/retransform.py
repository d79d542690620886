"""Back from a transformed response to its own scale."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np

from abline.data.columns import Chunk
from abline.formula.design import RESPONSE, Batch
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
FIRST_STEP = 1e-6  # of the way to an interval's end, to see which way the inverse moves
LATTICE = 64  # nodes to a standard deviation of the residuals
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


@dataclass(frozen=True, eq=False)
class Smearing:
    """The mean on the original scale, as a smooth function of a prediction. It holds no rows.

    Attributes:
        errors, shares: A summary of the residuals. With none but zero, the transformation is just undone.
        scale_error: The relative standard error of its slope that is due to the residuals, beyond their mean.
        shift_error: The same for the function itself, as a shift in the prediction.
    """

    inverse: Function
    errors: np.ndarray = field(default_factory=lambda: np.zeros(1))
    shares: np.ndarray = field(default_factory=lambda: np.ones(1))
    scale_error: float = 0.0
    shift_error: float = 0.0

    @classmethod
    def of(cls, sample: Sample, residuals: Callable[[Batch], np.ndarray]) -> "Smearing":
        def summary(batch: Batch) -> tuple[np.ndarray, np.ndarray, float]:
            errors = residuals(batch)
            return *_condensed(errors), float((batch.y - errors).sum())

        def merge(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray, float]:
            return *_condensed(np.append(a[0], b[0]), np.append(a[1], b[1])), a[2] + b[2]

        (errors, counts, fitted), rows = sample.gather(summary, merge), sample.census.used
        inverse = inverse_of(sample.design.variables[RESPONSE], sample.design.scope)
        shares, centred = counts / rows, errors - errors @ counts / rows
        with np.errstate(all="ignore"):
            rates = derivative(inverse, fitted / rows + errors)
            each = np.array([rates, inverse(fitted / rows + errors)]) / (shares @ rates)
            each -= (each @ shares)[:, None]
            each -= np.outer(each @ (shares * centred) / (shares @ centred**2), centred)
            return cls(inverse, errors, shares, *np.nan_to_num(np.sqrt(each**2 @ shares / rows)))

    def means_and_slopes(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For many predictions, by Hermite's cubics on a lattice that does not depend on them."""
        gap = np.sqrt(self.shares @ self.errors**2) / LATTICE
        if len(predictions) <= NODES or not gap or not np.isfinite(predictions).any():
            return self._exactly(predictions)
        from scipy.interpolate import CubicHermiteSpline

        cells = np.unique(np.floor(predictions[np.isfinite(predictions)] / gap))
        nodes = np.unique(np.append(cells, cells + 1) * gap)
        means, slopes = self._exactly(nodes)
        if len(nodes) < 2 or not np.isfinite(means + slopes).all():
            return self._exactly(predictions)
        curve = CubicHermiteSpline(nodes, means, slopes)
        return curve(predictions), curve(predictions, 1)

    def _exactly(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, slopes = np.empty((2, len(predictions)))
        for first in range(0, len(predictions), NODES):
            rows = slice(first, first + NODES)
            values = predictions[rows, None] + self.errors
            means[rows] = self.inverse(values) @ self.shares
            slopes[rows] = derivative(self.inverse, values) @ self.shares
        return means, slopes


def undone_end(inverse: Function, centre: np.ndarray, end: np.ndarray) -> np.ndarray:
    """An end of an interval through a monotone inverse. Past a pole, as zero is for 1/y, it is infinite."""
    with np.errstate(invalid="ignore"):
        middle, far = inverse(centre), inverse(end)
        heading = np.sign(inverse(centre + FIRST_STEP * (end - centre)) - middle)
        past = (np.abs(heading) == 1) & ~(heading * (far - middle) >= 0)
        return np.where(past, heading * np.inf, far)


def derivative(function: Function, values: np.ndarray) -> np.ndarray:
    """By five points, whose steps can be long enough for the result to be differenced again."""
    sizes = np.abs(values)
    steps = 2e-4 * (sizes + (np.mean(sizes, where=np.isfinite(sizes)) or 1.0) / 10)
    with np.errstate(all="ignore"):
        near, far = (function(values + k * steps) - function(values - k * steps) for k in (1, 2))
        return (8 * near - far) / (12 * steps)


def _condensed(errors: np.ndarray, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The tails as they are, and two points that match the mean and variance of each bin between."""
    counts = np.ones(len(errors)) if counts is None else counts
    if len(errors) <= 4 * BINS:
        return errors, counts
    order = np.argsort(errors)
    tails, middle = np.append(order[:BINS], order[-BINS:]), order[BINS:-BINS]
    bins, values, weights = np.arange(len(middle)) * BINS // len(middle), errors[middle], counts[middle]
    size = np.bincount(bins, weights)
    mean = np.bincount(bins, weights * values) / size
    spread = np.sqrt(np.bincount(bins, weights * (values - mean[bins]) ** 2) / size)
    points = np.concatenate([errors[tails], mean - spread, mean + spread])
    return points, np.concatenate([counts[tails], size / 2, size / 2])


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
