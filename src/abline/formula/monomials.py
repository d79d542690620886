"""Tracing columns to the stored numbers that they are products of, for the decision on rank."""

from abline.data.columns import Chunk, Numbers
from abline.formula.syntax import Call, Chain, Group, Literal, Name, Node
from abline.numerics.matrix import INPUT_ROUNDING, Atom, Monomial

FLOAT32_ROUNDING = 6e-8
COMPUTED_ROUNDING = 1e-13  # logarithms, splines and the like magnify their input's rounding
MOST_DEGREE = 64


def monomials_of(node: Node, width: int, head: Chunk) -> list[Monomial]:
    """One for each of a variable's columns."""
    if isinstance(node, Call) and node.function == "poly" and _is_raw(node):
        return [_monomial(node.arguments[0], head) * power for power in range(1, width + 1)]
    if width == 1:
        return [_monomial(node, head)]
    return [(Atom(f"{node.text}{column}", COMPUTED_ROUNDING),) for column in range(width)]


def _is_raw(node: Call) -> bool:
    pairs = zip(node.keywords, node.arguments, strict=True)
    return any(key == "raw" and value.text in ("TRUE", "T", "True") for key, value in pairs)


def _monomial(node: Node, head: Chunk) -> Monomial:
    match node:
        case Literal():
            return ()
        case Name(name):
            column = head.columns.get(name)
            coarse = (
                isinstance(column, Numbers) and column.stored.dtype.kind == "f" and column.stored.itemsize < 8
            )
            return (Atom(name, FLOAT32_ROUNDING if coarse else INPUT_ROUNDING),)
        case Group(inner) | Call("I", (inner,)):
            return _monomial(inner, head)
        case Chain((base, Literal(float(power))), ("^",)) if power.is_integer() and 0 < power <= MOST_DEGREE:
            return (_monomial(base, head) * int(power))[:MOST_DEGREE]
        case Chain() if all(
            sign == "*" or (sign == "/" and isinstance(n, Literal)) for sign, n in node.steps()
        ):
            return tuple(atom for operand in node.operands for atom in _monomial(operand, head))[:MOST_DEGREE]
    return (Atom(node.text, COMPUTED_ROUNDING),)
