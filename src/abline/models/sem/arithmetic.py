"""Functions of labelled parameters, as in `indirect := a * b`, and their exact derivatives."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from abline.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary
from abline.results.errors import AblineError, suggestion
from abline.results.wording import listing

STEP = 1e-30
OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": lambda x: x * np.sign(np.real(x)),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


def evaluate(node: Node, known: Mapping[str, Any]) -> Any:
    match node:
        case Literal(float(value)):
            return np.float64(value)
        case Name(name):
            if name not in known:
                raise AblineError(
                    f"No parameter has the label {name!r}; a label goes before a variable, as in y ~ a*x. "
                    f"{suggestion(name, known, 'labels')}"
                )
            return known[name]
        case Group(inner) | Unary("+", inner):
            return evaluate(inner, known)
        case Unary("-", inner):
            return -evaluate(inner, known)
        case Chain(operands, operators) if set(operators) <= OPERATORS.keys():
            first = evaluate(operands[0], known)
            return reduce(
                lambda a, step: OPERATORS[step[0]](a, evaluate(step[1], known)), node.steps(), first
            )
        case Call(function, (argument,)) if function in FUNCTIONS:
            return FUNCTIONS[function](evaluate(argument, known))
    raise AblineError(
        f"{node.text[:80]} cannot be computed from parameters. Use labels, numbers, + - * / ^ and "
        f"{listing(FUNCTIONS)}."
    )


def linearised(
    function: Callable[[np.ndarray], np.ndarray], point: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values, and their derivatives along each column of `directions`; NaN where undefined.

    An imaginary step gives derivatives without subtracting, and so to full precision.
    """
    with np.errstate(all="ignore"):
        values = function(point)
        slopes = np.array([function(point + 1j * STEP * way).imag / STEP for way in directions.T])
    slopes = slopes.reshape(directions.shape[1], len(values)).T
    defined = np.isfinite(values)
    return np.where(defined, values, np.nan), np.where(defined[:, None], slopes, np.nan)
