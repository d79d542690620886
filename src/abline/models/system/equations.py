"""Reading a system's equations into one Sample, and seeing that Sample as any one of them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from abline.formula.design import MAIN, RESPONSE, Batch, Design
from abline.formula.parser import parse_expression, parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Formula, Literal, Name, Node, names_in
from abline.formula.terms import expand
from abline.formula.update import has_dot
from abline.models.iv.model import require_no_offset
from abline.models.iv.stages import INSTRUMENTS
from abline.results.errors import AblineError
from abline.results.wording import listing

STATEMENT = re.compile(r"""(?:`(?:[^`\\]|\\.)*`|"[^"]*"|'[^']*'|[^;\n]|(?<=[-+*~])\s*\n|\n(?=\s*[-+*]))+""")
LABEL = re.compile(r"\s*(`(?:[^`\\]|\\.)*`|[^:~`(]+?)\s*:(?=.*~)", re.DOTALL)


@dataclass(frozen=True)
class Equation:
    name: str
    formula: Formula

    @property
    def part(self) -> str:
        return f"(predictors of {self.name})"

    @property
    def role(self) -> str:
        return f"(the response of {self.name})"

    @property
    def offsets(self) -> dict[str, Node]:
        return {f"offset({node.text})": node for node in expand(self.formula.right, []).offsets}

    def design(self, whole: Design) -> Design:
        """The system's design, with this equation as its formula. The same rows are usable."""
        return replace(
            whole,
            formula=self.formula,
            variables={RESPONSE: whole.variables[self.role], **whole.variables},
            kinds={RESPONSE: whole.kinds[self.role], **whole.kinds},
            layouts={**whole.layouts, MAIN: whole.layouts[self.part]},
            offsets=tuple(self.offsets),
        )

    def batch(self, whole: Batch) -> Batch:
        return Batch(
            self.design(whole.design), {**whole.values, RESPONSE: whole.values[self.role]}, whole.places
        )

    def sample(self, whole: Sample) -> Sample:
        """Its specification is still the system's, so `relearn` and `without` give Samples of the system."""
        held = None if whole.held is None else [self.batch(batch) for batch in whole.held]
        return replace(whole, design=self.design(whole.design), held=held)


def read_equations(given: Any) -> tuple[Equation, ...]:
    if isinstance(given, str):
        pairs = statements(given)
    elif isinstance(given, Mapping):
        pairs = list(given.items())
    elif isinstance(given, Sequence) and all(isinstance(text, str) for text in given):
        pairs = [_labelled(text, place) for place, text in enumerate(given, start=1)]
    else:
        pairs = []
    if len(pairs) < 2:
        raise AblineError(
            "A system needs two equations or more, as {'demand': 'Q ~ P + D', 'supply': 'Q ~ P + F'} or as "
            "'demand: Q ~ P + D; supply: Q ~ P + F'. For one, use lm or iv."
        )
    names = [str(name) for name, _ in pairs]
    if repeated := {name: None for name in names if names.count(name) > 1}:
        raise AblineError(f"Two equations are named {listing(repeated)}. Give each its own name.")
    return tuple(_checked(Equation(str(name), parse_formula(text))) for name, text in pairs)


def read_instruments(given: Any, equations: Sequence[Equation]) -> Node:
    formula = parse_formula(given if "~" in given else f"~ {given}") if isinstance(given, str) else None
    if formula is None or formula.response is not None or has_dot(formula.right):
        raise AblineError(
            f"instruments must name every exogenous variable, as in '~ D + F + A', not {given!r}."
        )
    require_no_offset(formula.right)
    listed = expand(formula.right, []).variables
    for equation in equations:
        if equation.formula.response and equation.formula.response.text in listed:
            raise AblineError(
                f"{equation.formula.response.text} is the response of {equation.name}, so it cannot be an "
                "instrument."
            )
    return formula.right


def specification_of(equations: Sequence[Equation], instruments: Node | None) -> Specification:
    parts = {equation.part: equation.formula.right for equation in equations}
    extras: dict[str, Any] = {equation.role: equation.formula.response for equation in equations}
    return Specification(
        Formula(None, Literal(1.0)),
        parts=parts | ({INSTRUMENTS: instruments} if instruments else {}),
        extras=extras | {key: node for equation in equations for key, node in equation.offsets.items()},
        response="optional",
    )


def feedback(equations: Sequence[Equation]) -> list[str]:
    """The columns that are the response of one equation and a predictor in another."""
    responses = names_in(*(e.formula.response for e in equations if e.formula.response))
    alone = {e.formula.response.text for e in equations if e.formula.response}
    return [
        name
        for name in names_in(*(e.formula.right for e in equations))
        if name in responses and name in alone
    ]


def _labelled(text: str, place: int) -> tuple[str, str]:
    label = LABEL.match(text)
    if label is None:
        return f"eq{place}", text
    name = parse_expression(label[1]) if label[1][0] == "`" else None
    return name.name if isinstance(name, Name) else label[1], text[label.end() :]


def _checked(equation: Equation) -> Equation:
    name, response, right = equation.name, equation.formula.response, equation.formula.right
    if response is None:
        raise AblineError(f"The equation {name} has no response. Write it as response ~ predictors.")
    if has_dot(right):
        raise AblineError(
            f"The equation {name} has a dot, which is ambiguous in a system. Name its predictors."
        )
    terms = expand(right, [])
    if any(response.text in term for term in terms.terms):
        raise AblineError(
            f"In {name}, the response {response.text} is also a predictor. Remove it from the right."
        )
    if not terms.terms and not terms.intercept:
        raise AblineError(f"The equation {name} has no coefficients. Add a predictor or an intercept.")
    return equation


def statements(text: str) -> list[tuple[str, str]]:
    """The name and the formula of each equation in a text."""
    written = [statement for statement in STATEMENT.findall(text) if statement.strip()]
    return [_labelled(statement, place) for place, statement in enumerate(written, start=1)]
