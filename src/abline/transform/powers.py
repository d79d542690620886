"""The Box–Cox and Yeo–Johnson families of one variable, and how a person writes their members."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np

from abline.data.columns import Chunk, Numbers
from abline.formula.evaluate import Evaluator, Scope
from abline.formula.parser import parse_expression
from abline.formula.syntax import Call, Chain, Group, Node, Unary
from abline.formula.values import as_floats
from abline.numerics.yeo_johnson import power_of_log, yeo_johnson
from abline.results.errors import AblineError, require_choice
from abline.results.wording import count, number

PowerFamily: TypeAlias = Literal["boxcox", "yeo_johnson"]
TITLES = {"boxcox": "Box–Cox", "yeo_johnson": "Yeo–Johnson"}
LARGEST_EXPONENT = 300.0  # e to twice this is still a float64
WRITABLE_EXPONENT = 70.0  # beyond it, a formula rescales the variable before raising it


@dataclass(frozen=True)
class Powers:
    """A variable under every power of a family, up to a shift and a scale that keep its digits.

    Attributes:
        logs: The log of the derivative is (power − 1) × these, plus `log_slope`.
        side: 1 or −1 if the family is Box–Cox's on y, 1 + y or 1 − y; 0 if y has both signs.
        centre: The value of y, 1 + y or 1 − y that `logs` are taken about; with both signs, the scale.
    """

    family: PowerFamily
    y: np.ndarray
    logs: np.ndarray
    side: int
    centre: float

    @classmethod
    def of(
        cls, y: np.ndarray, family: PowerFamily, name: str, row_name: Callable[[int], str] | None = None
    ) -> Powers:
        require_choice("family", family, tuple(TITLES))
        if family == "boxcox" and y.min() <= 0:
            first = int(np.argmax(y <= 0))
            raise AblineError(
                f"Box–Cox needs positive values, but {name} is zero or negative in "
                f"{count(int((y <= 0).sum()), 'row')} ({number(y[first])} in row "
                f"{row_name(first) if row_name else first + 1}). Yeo–Johnson takes any sign: use "
                "family='yeo_johnson'."
            )
        if not ((y > y.min()) & (y < y.max())).any():
            raise AblineError(
                f"{name} has fewer than three distinct values, so no power changes its shape. For a "
                "response with two values, use glm with family='binomial'."
            )
        y = y.copy()  # it may be the user's own buffer
        if y.min() < 0 < y.max():
            return cls(family, y, np.sign(y) * np.log1p(np.abs(y)), 0, 1 + float(np.abs(y).max()))
        side, shift, sizes = 1 if y.max() > 0 else -1, float(family == "yeo_johnson"), np.abs(y)
        middle = float(np.median(sizes[:: len(y) // 1000 + 1]))
        centre = middle + shift
        with np.errstate(all="ignore"):
            steps = (sizes - middle) / centre
            logs = np.where(np.abs(steps) < 0.5, np.log1p(steps), np.log(sizes + shift) - math.log(centre))
        return cls(family, y, side * logs, side, centre)

    def values(self, power: float) -> np.ndarray:
        """They rise with y, whatever the sign of the power."""
        if not self.side:
            return yeo_johnson(power, self.y) / self.centre
        return power_of_log(power if self.side > 0 else power - 2, self.logs)

    def log_jacobian(self, power: float) -> float:
        """The sum of the logs of the derivatives of `values` with respect to y."""
        return float((power - 1) * self.logs.sum() - len(self.y) * math.log(self.centre))

    @property
    def step(self) -> float:
        """A change of power that changes the shape markedly: small if y spans many orders of magnitude."""
        return 1 / float(self.logs.std())

    @property
    def limits(self) -> tuple[float, float]:
        """The powers within which nothing overflows."""
        if self.side:
            reach = LARGEST_EXPONENT / float(np.abs(self.logs).max())
            return 1 - self.side - reach, 1 - self.side + reach
        exponent = min(LARGEST_EXPONENT + math.log(self.centre), math.log(sys.float_info.max) - 5)
        return float(2 + exponent / self.logs.min()), float(exponent / self.logs.max())

    def written(self, variable: Node, power: Fraction | float) -> str:
        """An expression that is a linear function of `values`, and that `original_scale` can undo."""
        if power == 1:
            return variable.text
        if not self.side:
            return f"yjPower({_argument(variable)}, {_exponent(power)})"
        base, operand = _argument(variable), as_operand(variable)
        if self.family == "yeo_johnson":
            if power == 0 and self.side > 0:
                return f"log1p({base})"
            base = f"{operand} + 1" if self.side > 0 else f"1 - {operand}"
            operand, power = f"({base})", power if self.side > 0 else 2 - power
        if abs(power * math.log(self.centre)) > WRITABLE_EXPONENT:
            base = f"{operand}/{self.centre:.6g}"
            operand = f"({base})"
        return _raised(base, operand, power)

    def reverses(self, power: Fraction | float) -> bool:
        """Whether the `written` expression falls as y rises."""
        return power != 1 and bool(self.side) and (power < 0 if self.side > 0 else power <= 2)


def power_text(variable: Node, power: Fraction | float) -> str:
    """`log(y)`, `sqrt(y)`, `1/y` or `y^(1/3)`."""
    return _raised(_argument(variable), as_operand(variable), power)


def as_term(expression: str) -> str:
    """Arithmetic needs I() on the right side of a formula."""
    return f"I({expression})" if isinstance(parse_expression(expression), Chain | Unary) else expression


def evaluated(expression: str, columns: Mapping[str, np.ndarray], scope: Scope | None = None) -> np.ndarray:
    """The values of an expression of numeric columns, NaN or infinite where it is undefined."""
    rows = Chunk({name: Numbers(x) for name, x in columns.items()}, 0, len(next(iter(columns.values()))))
    return as_floats(Evaluator(rows, scope or Scope()).column(parse_expression(expression)))


def simplest(low: float, high: float, near: float) -> Fraction:
    """The fraction in an interval with the least denominator; of several, the nearest to `near`."""
    low, high = max(low, min(near, high) - 1), min(high, max(near, low) + 1)
    denominator = _least_denominator(Fraction(low), Fraction(high)).denominator
    first, last = math.ceil(Fraction(low) * denominator), math.floor(Fraction(high) * denominator)
    return Fraction(min(max(round(near * denominator), first), last), denominator)


def _least_denominator(low: Fraction, high: Fraction) -> Fraction:
    """By the continued fraction that the two ends share."""
    whole = math.floor(low)
    if math.ceil(low) <= high:
        return Fraction(math.ceil(low))
    return whole + 1 / _least_denominator(1 / (high - whole), 1 / (low - whole))


def _raised(base: str, operand: str, power: Fraction | float) -> str:
    if power == 0:
        return f"log({base})"
    if power < 0:
        return f"1/{operand if power == -1 else _raised(base, operand, -power)}"
    if power in (0.5, 1):
        return base if power == 1 else f"sqrt({base})"
    exponent = _exponent(power)
    return f"{operand}^({exponent})" if "/" in exponent else f"{operand}^{exponent}"


def _exponent(power: Fraction | float) -> str:
    return str(power) if isinstance(power, Fraction) else f"{power:.10g}"


def _bare(node: Node) -> Node:
    match node:
        case Group(inner) | Call("I", (inner,)):
            return _bare(inner)
    return node


def _argument(node: Node) -> str:
    return _bare(node).text


def as_operand(node: Node) -> str:
    """In brackets if it is arithmetic."""
    return f"({_argument(node)})" if isinstance(_bare(node), Chain | Unary) else _argument(node)
