"""Tracing columns to the stored numbers that they are products of, for the decision on rank."""

from collections.abc import Sequence

from abline.data.columns import Chunk, Numbers
from abline.formula.evaluate import Scope, subjects_of
from abline.formula.syntax import Call, Chain, Group, Literal, Name, Node
from abline.numerics.matrix import INPUT_ROUNDING, Atom, Monomial

FLOAT32_ROUNDING = 6e-8
COMPUTED_ROUNDING = 1e-13  # logarithms, splines and the like magnify their input's rounding
MOST_DEGREE = 64


def monomials_of(node: Node, suffixes: Sequence[str], head: Chunk, scope: Scope) -> list[Monomial]:
    """One for each of a variable's columns."""
    width = len(suffixes)
    if isinstance(node, Call) and node.function in ("poly", "polym") and _is_raw(node):
        bases = [_monomial(subject, head) for subject in subjects_of(node, scope)]
        terms = [zip(bases, (suffix or "1").split("."), strict=True) for suffix in suffixes]
        return [tuple(atom for base, power in term for atom in base * int(power)) for term in terms]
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
