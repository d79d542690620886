"""The scales on which the response might be modelled."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from abline.formula.design import RESPONSE, Batch
from abline.formula.evaluate import Scope
from abline.formula.parser import parse_expression
from abline.formula.syntax import Name, Node
from abline.inference.retransform import inverse_of
from abline.results.errors import AblineError
from abline.transform.powers import as_operand, evaluated, power_text

# The log-likelihood that a change must gain. The more a scale is used and understood, the less it needs.
PLAIN, LOGARITHM, FAMILIAR, UNUSUAL = 2.5, 3.0, 4.0, 5.5
LADDER: dict[Fraction | int, float] = {0: LOGARITHM, Fraction(1, 2): FAMILIAR, -1: FAMILIAR, 2: UNUSUAL}
LADDER |= {Fraction(1, 3): UNUSUAL + 1, Fraction(-1, 2): UNUSUAL + 1, -2: UNUSUAL + 1}
RESPONSE_COLUMN = "y"
SQUARABLE = 1e100


@dataclass(frozen=True, eq=False)
class Scale:
    """`log_slopes` are the logs of its derivative at each row: the Jacobian that makes scales comparable."""

    text: str
    price: float
    values: np.ndarray
    log_slopes: np.ndarray


def base_of(batch: Batch) -> Node:
    """What is to be transformed: the column under a left side such as log(y), or else the left side."""
    design = batch.design
    response = design.variables[RESPONSE]
    try:
        inverse_of(response, design.scope)
    except AblineError:
        return response
    return Name(design.columns_of(RESPONSE)[0])


def scales_of(batch: Batch, y: np.ndarray, chosen: np.ndarray) -> list[Scale]:
    """The scale as given, then the others that every value of the base `y` allows, at the `chosen` rows."""
    design, base = batch.design, base_of(batch)
    if design.offsets:
        return [Scale(design.response, 0.0, batch.target[chosen], np.zeros(len(chosen)))]
    given = design.variables[RESPONSE]
    # A base that is not a column is evaluated under a stand-in's name.
    name = base.name if isinstance(base, Name) else RESPONSE_COLUMN
    offered = {given.text: ((given if isinstance(base, Name) else Name(name)).text, 0.0)}
    for (text, price), (stand_in, _) in zip(_ladder(base, y), _ladder(Name(name), y), strict=True):
        offered.setdefault(text, (stand_in, price))
    scales: list[Scale] = []
    for text, (expression, price) in offered.items():
        whole = np.abs(evaluated(expression, {name: y}, design.scope))
        slopes = _log_slopes(expression, name, y[chosen], design.scope)
        if not scales or (1 / SQUARABLE < whole.max() < SQUARABLE and np.isfinite(slopes).all()):
            scales.append(Scale(text, price, evaluated(expression, {name: y[chosen]}, design.scope), slopes))
    return scales


def _ladder(base: Node, y: np.ndarray) -> list[tuple[str, float]]:
    plain = power_text(base, 1)
    if y.min() > 0 or y.max() < 0:
        size = base if y.min() > 0 else parse_expression(f"-{as_operand(base)}")
        return [(plain, PLAIN), *((power_text(size, power), price) for power, price in LADDER.items())]
    if y.min() == 0:
        roots = [(power_text(base, power), price) for power, price in LADDER.items() if power > 0]
        return [(plain, PLAIN), (f"log1p({plain})", FAMILIAR), *roots]
    either_sign = [f"asinh({plain})", *(f"yjPower({plain}, {power})" for power in ("0", "1/2", "3/2", "2"))]
    return [(plain, PLAIN), (power_text(base, -1), FAMILIAR), *((text, UNUSUAL) for text in either_sign)]


def _log_slopes(expression: str, name: str, y: np.ndarray, scope: Scope) -> np.ndarray:
    """A root is infinitely steep at zero, so zeros take its slope up to as many of the next values."""
    low, high, zero = y * (1 - 1e-5), y * (1 + 1e-5), y == 0
    if zero.any() and not zero.all():
        others = y[~zero][np.argsort(np.abs(y[~zero]))]
        high[zero] = others[min(int(zero.sum()), len(others) // 2)]
    with np.errstate(all="ignore"):
        rise = evaluated(expression, {name: high}, scope) - evaluated(expression, {name: low}, scope)
        return np.log(np.abs(rise / (high - low)))
