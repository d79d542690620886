"""Reading lme4's formulas: the random terms, and the formula that is left without them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abline.formula.syntax import Call, Chain, Dot, Formula, Group, Literal, Name, Node, Unary, names_in
from abline.formula.terms import expand
from abline.formula.update import with_dot_as
from abline.results.errors import AblineError


@dataclass(frozen=True)
class RandomTerm:
    """`(effects | factors)`, or `||` if not `correlated`. Several factors stand for their combinations."""

    effects: Node
    factors: tuple[Node, ...]
    correlated: bool

    @property
    def group(self) -> str:
        return ":".join(node.name if isinstance(node, Name) else node.text for node in self.factors)

    @property
    def roles(self) -> dict[str, Node]:
        return {f"(group {node.text})": node for node in self.factors}

    @property
    def grouping(self) -> str:
        return ":".join(node.text for node in self.factors)

    @property
    def text(self) -> str:
        """As a formula spells it; also the key of its model matrix."""
        return f"({self.effects.text} {'|' if self.correlated else '||'} {self.grouping})"


@dataclass(frozen=True)
class MixedFormula:
    written: Formula
    fixed: Formula
    terms: tuple[RandomTerm, ...]

    @classmethod
    def of(cls, formula: Formula) -> MixedFormula:
        if _is_bar(formula.right) and formula.right.children[0] != Literal(1.0):
            # Here y ~ x | g could mean a random slope or, as in lm, only an intercept for each group.
            raise AblineError(f"Put each random term of {formula} in parentheses, as in y ~ x + (1 | g).")
        fixed, terms = list[tuple[str, Node]](), list[RandomTerm]()
        for sign, node in _summands(formula.right):
            if sign == "+" and isinstance(node, Chain) and _is_bar(node):
                terms += _random_terms(node)
            elif bar := _bar_in(node):
                raise AblineError(
                    f"The random term ({bar.text}) must be added to the model on its own, as in y ~ x + "
                    f"({bar.text}). Interactions go inside it."
                )
            else:
                fixed.append((sign, node))
        if not terms:
            raise AblineError(f"{formula} has no random term. Add one, such as (1 | g), or use lm.")
        terms = list(dict.fromkeys(terms))
        if formula.response and any(formula.response in term.factors for term in terms):
            raise AblineError(f"The response {formula.response.text} cannot also be a grouping factor.")
        return cls(formula, Formula(formula.response, _sum(_dot_without_groups(fixed, terms))), tuple(terms))

    @property
    def roles(self) -> dict[str, Node]:
        return {role: node for term in self.terms for role, node in term.roles.items()}


def _is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def _bar_in(node: Node) -> Node | None:
    """Inside a call, | is a logical or."""
    if _is_bar(node):
        return node
    return None if isinstance(node, Call) else next(filter(None, map(_bar_in, node.children)), None)


def _summands(node: Node, sign: str = "+") -> Iterator[tuple[str, Node]]:
    if sign == "+" and isinstance(node, Group) and _bar_in(node):
        yield from _summands(node.inner)
    elif sign == "+" and isinstance(node, Unary) and node.operator == "+":
        yield from _summands(node.operand)
    elif sign == "+" and isinstance(node, Chain) and node.operators[0] in ("+", "-"):
        for operator, operand in [("+", node.operands[0]), *node.steps()]:
            yield from _summands(operand, operator)
    else:
        yield sign, node


def _sum(summands: Sequence[tuple[str, Node]]) -> Node:
    if not summands or summands[0][0] == "-":
        summands = [("+", Literal(1.0)), *summands]
    signs, nodes = zip(*summands, strict=True)
    return Chain(nodes, signs[1:]) if signs[1:] else nodes[0]


def _dot_without_groups(fixed: list[tuple[str, Node]], terms: Sequence[RandomTerm]) -> list[tuple[str, Node]]:
    """`.` stands for the other columns, and a grouping factor is not among them."""
    if not any(isinstance(part, Dot) for _, node in fixed for part in node.walk()):
        return fixed
    named = names_in(*(node for _, node in fixed))
    groups = [
        Name(name) for name in names_in(*(f for term in terms for f in term.factors)) if name not in named
    ]
    others = Group(_sum([("+", Dot()), *(("-", name) for name in groups)]))
    return [(sign, with_dot_as(node, others)) for sign, node in fixed]


def _random_terms(bar: Chain) -> list[RandomTerm]:
    if len(bar.operands) > 2 or any(map(_bar_in, bar.operands)):
        raise AblineError(f"({bar.text}) has more than one |. For nested groups write (1 | outer/inner).")
    if any(isinstance(node, Dot) for node in bar.walk()):
        raise AblineError(f"The random term ({bar.text}) cannot hold a dot. Name its variables.")
    effects, groups = (expand(side) for side in bar.operands)
    if effects.offsets or groups.offsets:
        raise AblineError(f"An offset has no coefficient to vary. Move it out of ({bar.text}).")
    if not groups.terms or not (effects.terms or effects.intercept):
        raise AblineError(f"({bar.text}) needs effects on the left and a grouping factor on the right.")
    # lme4 names a nested group from the inside out.
    nested = any(isinstance(node, Chain) and "/" in node.operators for node in bar.operands[1].walk())
    combinations = [tuple(groups.variables[text] for text in term) for term in groups.terms]
    return [
        RandomTerm(bar.operands[0], factors[::-1] if nested else factors, bar.operators == ("|",))
        for factors in combinations
    ]
