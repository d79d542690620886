"""The logarithm of a product or a ratio of columns, which is a sum of their logarithms."""

import math

from abline.formula.syntax import Call, Chain, Group, Literal, Name, Node

LOGARITHMS = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}


def is_log_of_product(node: Node) -> bool:
    """As are log(x) and log(100 * income / population)."""
    match node:
        case Call(function, (inner,)) if function in LOGARITHMS:
            return _is_product(inner)
    return False


def _is_product(node: Node) -> bool:
    if isinstance(node, Group) or (isinstance(node, Chain) and set(node.operators) <= {"*", "/"}):
        return all(map(_is_product, node.children))
    return isinstance(node, Name | Literal)
