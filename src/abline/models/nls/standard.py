"""R's self-starting curves: each one's formula, and where its parameters are likely to be."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from abline.formula.parser import parse_expression
from abline.formula.syntax import Call, Chain, Group, Name, Node, Unary
from abline.results.errors import AblineError
from abline.results.wording import listing


@dataclass(frozen=True)
class Standard:
    """
    Attributes:
        inputs, parameters: R's names for its arguments, in R's order.
        searched: The parameters in which it is not linear.
        grid: Values of those that span what the data could show, from the response and the inputs.
    """

    inputs: Sequence[str]
    parameters: Sequence[str]
    formula: str
    searched: Sequence[str]
    grid: Callable[..., Iterable[Sequence[float]]]


def _lengths(x: np.ndarray, count: int) -> np.ndarray:
    """From finer than the spacing of x to beyond its range."""
    values = np.unique(x)
    span = np.ptp(values) or 1.0
    finest = np.quantile(np.diff(values), 0.1) if len(values) > 1 else span
    return np.geomspace(min(max(finest, span * 1e-5), span / 30), 3 * span, count)


def _log_rates(x: np.ndarray, count: int = 25) -> np.ndarray:
    return -np.log(_lengths(x, count))


def _middles(x: np.ndarray) -> np.ndarray:
    return np.append(np.quantile(x, np.linspace(0, 1, 7)), x.min() + np.ptp(x) * np.linspace(-0.3, 1.3, 6))


def _compartment(y: np.ndarray, dose: np.ndarray, x: np.ndarray) -> Iterable[Sequence[float]]:
    """Absorption is the faster. The clearance is that which gives the curve the response's mean."""
    for slow, fast in combinations(np.sort(_log_rates(x, 16)), 2):
        out, into = np.exp([slow, fast])
        curve = dose * out * into * (np.exp(-out * x) - np.exp(-into * x)) / (into - out)
        yield slow, fast, np.log(curve.mean() / y.mean())


def _gompertz(y: np.ndarray, x: np.ndarray) -> Iterable[Sequence[float]]:
    lengths = _lengths(x, 8)
    return ((np.exp(at / s), np.exp(-1 / s)) for at, s in product(_middles(x), [*lengths, *-lengths]))


def _weibull(y: np.ndarray, x: np.ndarray) -> Iterable[Sequence[float]]:
    return ((-power * np.log(at), power) for at, power in product(_middles(x), np.geomspace(0.3, 12, 10)))


CURVES = {
    "SSasymp": Standard(
        ["input"],
        ["Asym", "R0", "lrc"],
        "Asym + (R0 - Asym)*exp(-exp(lrc)*input)",
        ["lrc"],
        lambda y, x: product(_log_rates(x)),
    ),
    "SSasympOff": Standard(
        ["input"],
        ["Asym", "lrc", "c0"],
        "-Asym*expm1(-exp(lrc)*(input - c0))",
        ["lrc", "c0"],
        lambda y, x: product(
            _log_rates(x, 12), [*(x.min() - _lengths(x, 8)), *np.quantile(x, [0, 0.2, 0.5])]
        ),
    ),
    "SSasympOrig": Standard(
        ["input"],
        ["Asym", "lrc"],
        "-Asym*expm1(-exp(lrc)*input)",
        ["lrc"],
        lambda y, x: product(_log_rates(np.append(x, 0))),
    ),
    "SSbiexp": Standard(
        ["input"],
        ["A1", "lrc1", "A2", "lrc2"],
        "A1*exp(-exp(lrc1)*input) + A2*exp(-exp(lrc2)*input)",
        ["lrc1", "lrc2"],
        lambda y, x: combinations(_log_rates(x, 16), 2),
    ),
    "SSfol": Standard(
        ["Dose", "input"],
        ["lKe", "lKa", "lCl"],
        "Dose*exp(lKe + lKa - lCl)*(exp(-exp(lKe)*input) - exp(-exp(lKa)*input))/(exp(lKa) - exp(lKe))",
        ["lKe", "lKa", "lCl"],
        _compartment,
    ),
    "SSfpl": Standard(
        ["input"],
        ["A", "B", "xmid", "scal"],
        "A + (B - A)*plogis((input - xmid)/scal)",
        ["xmid", "scal"],
        lambda y, x: product(_middles(x), _lengths(x, 10)),
    ),
    "SSgompertz": Standard(["x"], ["Asym", "b2", "b3"], "Asym*exp(-b2*b3^x)", ["b2", "b3"], _gompertz),
    "SSlogis": Standard(
        ["input"],
        ["Asym", "xmid", "scal"],
        "Asym*plogis((input - xmid)/scal)",
        ["xmid", "scal"],
        lambda y, x: product(_middles(x), [*_lengths(x, 8), *-_lengths(x, 8)]),
    ),
    "SSmicmen": Standard(
        ["input"],
        ["Vm", "K"],
        "Vm*input/(K + input)",
        ["K"],
        lambda y, x: product(_lengths(np.append(x, 0), 25)),
    ),
    "SSweibull": Standard(
        ["x"], ["Asym", "Drop", "lrc", "pwr"], "Asym - Drop*exp(-exp(lrc)*x^pwr)", ["lrc", "pwr"], _weibull
    ),
}


def standard_calls(node: Node, users: Collection[str]) -> list[Call]:
    """A user's own function of such a name comes first."""
    return [call for call in node.calls if call.function in CURVES and call.function not in users]


def arguments_of(call: Call) -> dict[str, Node]:
    """By R's names for them."""
    curve, pairs = CURVES[call.function], list(zip(call.keywords, call.arguments, strict=True))
    slots, named = [*curve.inputs, *curve.parameters], {key: node for key, node in pairs if key}
    free, rest = [slot for slot in slots if slot not in named], [node for key, node in pairs if not key]
    if len(pairs) != len(slots) or len(free) != len(rest):
        raise AblineError(f"{call.function} takes {listing(slots)}, but the formula has {call.text}.")
    given = named | dict(zip(free, rest, strict=True))
    return {slot: given[slot] for slot in slots}


def self_started(call: Call) -> dict[str, str]:
    """The name in each place for a parameter, where that holds just a name."""
    arguments, places = arguments_of(call), CURVES[call.function].parameters
    return {slot: node.name for slot in places if isinstance(node := arguments[slot], Name)}


def written_out(node: Node, users: Collection[str]) -> Node:
    """With its formula in place of each standard curve."""

    def expanded(part: Node) -> Node:
        if not (isinstance(part, Call) and part.function in CURVES and part.function not in users):
            return part
        given = {
            slot: own if isinstance(own, Name) else Group(own) for slot, own in arguments_of(part).items()
        }
        formula = parse_expression(CURVES[part.function].formula)
        return Group(_rebuilt(formula, lambda own: given[own.name] if isinstance(own, Name) else own))

    return _rebuilt(node, expanded)


def _rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """`change` of every node, the inner ones first."""
    inner = tuple(_rebuilt(child, change) for child in node.children)
    match node:
        case Group():
            node = Group(*inner)
        case Unary(operator):
            node = Unary(operator, *inner)
        case Chain():
            node = replace(node, operands=inner)
        case Call():
            node = replace(node, arguments=inner)
    return change(node)
