"""The algebra of terms: from the right side of a formula to R's list of terms, in R's order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from abline.formula.syntax import Call, Chain, Dot, Group, Literal, Name, Node, Unary
from abline.results.errors import AblineError

MOST_COLUMNS = 5_000


@dataclass(frozen=True)
class Terms:
    """`variables` lists every expression that the formula mentions, removed ones too, by its text."""

    variables: dict[str, Node]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    offsets: tuple[Node, ...]
    bare_powers: tuple[tuple[str, str], ...]  # (x, x^2) where ^ was applied to a lone variable


def expand(right: Node, dot: Sequence[str] = ()) -> Terms:
    """`dot` lists the columns that `.` stands for."""
    algebra = _Algebra(dot)
    sets = sorted(algebra.terms(right, adding=True), key=int.bit_count)
    texts = list(algebra.variables)
    terms = tuple(tuple(texts[place] for place in _members(bits)) for bits in sets)
    return Terms(
        algebra.variables, terms, algebra.intercept, tuple(algebra.offsets), tuple(algebra.bare_powers)
    )


def _members(bits: int) -> Iterable[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


def _distinct(sets: Iterable[int]) -> list[int]:
    seen: dict[int, None] = {}
    for bits in sets:
        seen[bits] = None
        if len(seen) > MOST_COLUMNS:
            raise AblineError(f"The formula expands to more than the limit of {MOST_COLUMNS:,} terms.")
    return list(seen)


def _crossed(left: list[int], right: list[int]) -> list[int]:
    return _distinct(a | b for a in left for b in right)


class _Algebra:
    """A term is a set of variables, held as the bits of an integer."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot, self.intercept = dot, True
        self.variables: dict[str, Node] = {}
        self.places: dict[str, int] = {}
        self.offsets: list[Node] = []
        self.bare_powers: list[tuple[str, str]] = []

    def terms(self, node: Node, adding: bool) -> list[int]:
        match node:
            case Group(inner):
                return self.terms(inner, adding)
            case Dot():
                return _distinct(self.variable(Name(name)) for name in self.dot)
            case Literal(float(value)) if value in (0, 1):
                self.intercept = (value == 1) == adding
                return []
            case Literal():
                mend = (
                    "Put a column's name in backticks."
                    if isinstance(node.value, str)
                    else "Use I() for arithmetic."
                )
                raise AblineError(f"{node.text} is not a term: only 0 and 1 stand alone in a formula. {mend}")
            case Unary("+", operand):
                return self.terms(operand, adding)
            case Unary("-", operand):
                self.terms(operand, not adding)
                return []
            case Call("offset", arguments):
                if len(arguments) != 1 or not adding:
                    raise AblineError(
                        f"{node.text} must be added to the model, with one argument: + offset(x)."
                    )
                self.offsets += [] if arguments[0] in self.offsets else [arguments[0]]
                return []
            case Chain((base, exponent), ("^",)):
                return self.power(node, base, exponent, adding)
            case Chain(_, ("+" | "-", *_)):
                return self.sum(node, adding)
            case Chain(_, operators) if set(operators) <= {"*", "/", ":", "%in%"}:
                return self.product(node, adding)
            case Chain(_, ("|" | "||", *_)):
                raise AblineError(
                    f"This model takes no | in its formula ({node.text}). Random effects such as (1 | g) are "
                    "for mixed, instruments after | are for iv, and a logical or goes inside I()."
                )
        return [self.variable(node)]

    def variable(self, node: Node) -> int:
        self.variables.setdefault(node.text, node)
        return 1 << self.places.setdefault(node.text, len(self.places))

    def sum(self, node: Chain, adding: bool) -> list[int]:
        present = dict.fromkeys(self.terms(node.operands[0], adding))
        for sign, operand in node.steps():
            for bits in self.terms(operand, adding == (sign == "+")):
                if sign == "+":
                    present.setdefault(bits)
                else:
                    present.pop(bits, None)
        return _distinct(present)

    def product(self, node: Chain, adding: bool) -> list[int]:
        left = self.factors(node.operands[0], node, adding)
        for sign, operand in node.steps():
            right = self.factors(operand, node, adding)
            if sign == "*":
                left = _distinct([*left, *right, *_crossed(left, right)])
            elif sign == "/":
                left = _distinct([*left, *_crossed([reduce(or_, left, 0)], right)])
            else:
                left = _crossed(left, right if sign == ":" else [reduce(or_, right, 0)])
        return left

    def power(self, node: Node, base: Node, exponent: Node, adding: bool) -> list[int]:
        order = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(order, float) or not order.is_integer() or order < 1:
            raise AblineError(
                f"In a formula, ^ gives interactions up to an order. For a power, write I({node.text})."
            )
        terms = crossed = self.factors(base, node, adding)
        if len(terms) == 1 and terms[0].bit_count() == 1:
            self.bare_powers.append((list(self.variables)[terms[0].bit_length() - 1], node.text))
        for _ in range(min(int(order), reduce(or_, terms, 0).bit_count() + 1) - 1):
            crossed = _crossed(terms, crossed)
        return crossed

    def factors(self, operand: Node, whole: Node, adding: bool) -> list[int]:
        terms = self.terms(operand, adding)
        if not (terms or operand.names) or any(
            isinstance(n, Call) and n.function == "offset" for n in operand.walk()
        ):
            raise AblineError(
                f"{operand.text} cannot be part of an interaction. For arithmetic, write I({whole.text})."
            )
        return terms
