"""The syntax tree of a formula. `node.text` is the expression as R would print it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

SYNTACTIC = re.compile(r"(?:[^\W\d]|\.(?!\d))[\w.]*")
CONSTANTS: dict[str, bool | float | None] = {"TRUE": True, "FALSE": False, "NA": None, "Inf": float("inf")}
UNSPACED = ("/", "^", ":", "%%", "%/%")


class Node:
    @cached_property
    def text(self) -> str:
        return self._written()

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        """Inner ones first."""
        return tuple(node for node in self.walk() if isinstance(node, Call))

    def walk(self) -> Iterator[Node]:
        """Every node of the tree, children before their parent."""
        for child in self.children:
            yield from child.walk()
        yield self

    def _written(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True)
class Name(Node):
    name: str

    def _written(self) -> str:
        return quoted(self.name)


@dataclass(frozen=True)
class Dot(Node):
    """Every column that is not in the response."""

    def _written(self) -> str:
        return "."


@dataclass(frozen=True)
class Literal(Node):
    value: float | str | bool | None

    def _written(self) -> str:
        if isinstance(self.value, str):
            return '"' + self.value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        if self.value is None or isinstance(self.value, bool):
            return {None: "NA", True: "TRUE", False: "FALSE"}[self.value]
        return _number(self.value)


@dataclass(frozen=True)
class Group(Node):
    inner: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.inner,)

    def _written(self) -> str:
        return f"({self.inner.text})"


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def _written(self) -> str:
        return self.operator + self.operand.text


@dataclass(frozen=True)
class Chain(Node):
    """Operands joined, left to right, by operators of one precedence. Long sums stay shallow."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def steps(self) -> Iterator[tuple[str, Node]]:
        return zip(self.operators, self.operands[1:], strict=True)

    def _written(self) -> str:
        rest = ((sign if sign in UNSPACED else f" {sign} ") + operand.text for sign, operand in self.steps())
        return self.operands[0].text + "".join(rest)


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str | None, ...]  # one for each argument

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def _written(self) -> str:
        pairs = zip(self.keywords, self.arguments, strict=True)
        inside = ", ".join(f"{quoted(key)} = {node.text}" if key else node.text for key, node in pairs)
        return f"{quoted(self.function)}({inside})"


@dataclass(frozen=True)
class Formula:
    response: Node | None
    right: Node

    def __str__(self) -> str:
        return f"{self.response.text} ~ {self.right.text}" if self.response else f"~ {self.right.text}"


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    if SYNTACTIC.fullmatch(name) and name not in CONSTANTS and name != ".":
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def names_in(*nodes: Node) -> list[str]:
    return list({name: None for node in nodes for name in node.names})


def renamed(node: Node, name: str) -> Node:
    """An expression of one column, for a column of another name."""
    match node:
        case Name():
            return Name(name)
        case Group(inner):
            return Group(renamed(inner, name))
        case Unary(operator, operand):
            return Unary(operator, renamed(operand, name))
        case Chain(operands):
            return replace(node, operands=tuple(renamed(operand, name) for operand in operands))
        case Call(_, arguments):
            return replace(node, arguments=tuple(renamed(argument, name) for argument in arguments))
    return node


def _number(value: float) -> str:
    """Fifteen significant digits, with an exponent only where that is shorter."""
    if value == CONSTANTS["Inf"]:
        return "Inf"
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    fixed = f"{value:.{max(len(mantissa.replace('.', '')) - 1 - int(exponent), 0)}f}"
    return min(fixed, f"{mantissa}e{exponent}", key=len)
