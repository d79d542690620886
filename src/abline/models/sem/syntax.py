"""Reading a model in lavaan's syntax. Each side of a statement goes through the formula parser."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from abline.formula.parser import parse_expression
from abline.formula.syntax import Call, Chain, Group, Literal, Name, Node, Unary, quoted
from abline.results.errors import AblineError

MOST_CHARACTERS, MOST_RELATIONS = 100_000, 5_000
PIECE = re.compile(
    r"""(?P<quoted>`[^`\n]*`|"[^"\n]*"|'[^'\n]*')
    |(?P<comment>[#!][^\n]*)
    |(?P<end>[\n;])
    |(?P<operator>=[ ]?~|~\*~|~~|<~|:=|==|[~<>|])
    |(?P<other>[^`"'#!\n;=~<>|:]+|.)""",
    re.VERBOSE,
)
UNSUPPORTED = {
    "<~": "composites are not supported; write the composite as a latent variable regressed on its parts",
    "~*~": "scaling factors belong to ordinal indicators, which are not supported",
    "|": "thresholds belong to ordinal indicators, which are not supported",
    "<": "inequality constraints are not supported",
    ">": "inequality constraints are not supported",
}


@dataclass(frozen=True)
class Relation:
    """One parameter. The operator of an intercept is `~1`, and its `right` is empty.

    Attributes:
        value: The number that it is fixed at.
        freed: Whether `NA*` frees it from a default.
    """

    left: str
    operator: str
    right: str
    value: float | None = None
    label: str = ""
    start: float | None = None
    freed: bool = False

    @property
    def name(self) -> str:
        return f"{self.left}{self.operator}{self.right}"

    @property
    def statement(self) -> str:
        """How a model would ask for it."""
        right = f"{self.operator} {quoted(self.right)}" if self.right else "~ 1"
        return f"{quoted(self.left)} {right}"


@dataclass(frozen=True)
class Syntax:
    text: str  # on one line, without comments
    relations: tuple[Relation, ...]
    definitions: dict[str, Node]
    equalities: tuple[tuple[Node, Node], ...]


def parse_model(text: str) -> Syntax:
    if not isinstance(text, str):
        raise AblineError(
            f"The model comes first and is text, such as 'f =~ a + b + c', not {type(text).__name__}."
        )
    if len(text) > MOST_CHARACTERS:
        raise AblineError(f"The model has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}.")
    relations: list[Relation] = []
    definitions, equalities, spelt = {}, [], []
    for statement in _statements(text):
        left, right = statement.sides()
        spelt.append(f"{left.text} {statement.operator} {right.text}")
        if statement.operator == "==":
            equalities.append((left, right))
        elif statement.operator != ":=":
            relations += statement.relations(left, right, MOST_RELATIONS - len(relations))
        elif isinstance(left, Name) and left.name not in definitions:
            definitions[left.name] = right
        else:
            statement.fail("the left of := must be one new name")
    if not relations:
        raise AblineError("The model has no relations. Write some, such as 'f =~ a + b + c; y ~ f'.")
    return Syntax("; ".join(spelt), tuple(relations), definitions, tuple(equalities))


def _statements(text: str) -> Iterator[_Statement]:
    """A line without an operator continues the one before, or begins the next if it ends in a plus."""
    lines: list[list[str]] = [[""]]  # the text before the operator, then each operator and what follows it
    for match in PIECE.finditer(text):
        if match.lastgroup == "end":
            lines.append([""])
        elif match.lastgroup == "operator":
            lines[-1] += [match[0].replace(" ", ""), ""]
        elif match.lastgroup != "comment":
            lines[-1][-1] += match[0]
    current: list[str] = []
    for line in (line for line in lines if len(line) > 1 or line[0].strip()):
        before, here = current[-1].strip() if current else "", line[0].strip()
        open_ended = not before or before[-1] in "+-*/^(," or not here or here[0] in "+-*/^)"
        if current and (len(current) == 1 or len(line) == 1) and open_ended:
            current = [*current[:-1], f"{before} {here}", *line[1:]]
            continue
        if current:
            yield _Statement(current)
        current = line
    if current:
        yield _Statement(current)


class _Statement:
    def __init__(self, parts: list[str]) -> None:
        self.parts = parts
        if len(parts) == 1:
            self.fail(
                "there is no operator: =~ for indicators, ~ for a regression, ~~ for a covariance, or :="
            )
        if len(parts) > 3:
            self.fail("there are several operators. Put each statement on its own line, or after a ;")
        self.operator = parts[1]
        if self.operator in UNSUPPORTED:
            self.fail(UNSUPPORTED[self.operator])

    def sides(self) -> tuple[Node, Node]:
        if not self.parts[0].strip() or not self.parts[2].strip():
            self.fail(f"one side of {self.operator} is empty")
        try:
            return parse_expression(self.parts[0].strip()), parse_expression(self.parts[2].strip())
        except AblineError as error:
            raise AblineError(f"In {self.text!r}: {error}") from None

    def relations(self, left: Node, right: Node, room: int) -> list[Relation]:
        names = self._joined(left, "+")
        terms: dict[str, Relation] = {}
        if not all(isinstance(name, Name) for name in names):
            self.fail("the left side must be variables joined by +")
        for node in self._joined(right, "+"):
            *modifiers, subject = self._joined(node, "*")
            term = self._subject(subject)
            term = terms.get(term.right, term)  # NA*x + a*x gives one parameter both modifiers
            for modifier in modifiers:
                term = replace(term, **self._modifier(modifier))
            terms[term.right] = term
        if len(names) * len(terms) > room:
            raise AblineError(f"The model has more relations than the limit of {MOST_RELATIONS:,}.")
        return [replace(term, left=name.names[0]) for name in names for term in terms.values()]

    def _joined(self, node: Node, sign: str) -> tuple[Node, ...]:
        return node.operands if isinstance(node, Chain) and set(node.operators) == {sign} else (node,)

    def _subject(self, node: Node) -> Relation:
        if isinstance(node, Name):
            return Relation("", self.operator, node.name)
        if self.operator == "~" and (number := _number(node)) in (0, 1):
            return Relation("", "~1", "", value=None if number else 0.0)
        if isinstance(node, Call) or (isinstance(node, Chain) and node.operators[0] in (":", "^")):
            self.fail(f"{node.text[:60]} is not a variable. Add it to the data as a column")
        return self.fail(
            "the right side must be variables joined by +, each perhaps after a modifier, as in 0.5*x or a*x"
        )

    def _modifier(self, node: Node) -> dict[str, Any]:
        match node:
            case Literal(None):
                return {"freed": True, "value": None}
            case Name(label) | Literal(str(label)) | Call("label" | "equal", (Literal(str(label)),)) if label:
                return {"label": label}
            case Call("start", (argument,)) if _number(argument) is not None:
                return {"start": _number(argument)}
            case Call("c"):
                self.fail("c() belongs to models of several groups, which are not supported")
        if _number(node) is None:
            self.fail(f"{node.text[:60]} is not a number, a label, NA or start(number)")
        return {"value": _number(node), "freed": False}

    @property
    def text(self) -> str:
        text = " ".join(" ".join(self.parts).split())
        return text if len(text) <= 80 else f"{text[:77]}..."

    def fail(self, problem: str) -> NoReturn:
        raise AblineError(f"In {self.text!r}: {problem}.")


def _number(node: Node) -> float | None:
    match node:
        case Literal(float(value)) if math.isfinite(value):
            return value
        case Group(inner) | Unary("+", inner):
            return _number(inner)
        case Unary("-", inner) if (size := _number(inner)) is not None:
            return -size
    return None
