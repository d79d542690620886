"""The option `absorb`, and the bar in a formula that stands for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from abline.data.source import Source
from abline.formula.absorbed import effect_terms, split_effects
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Literal, Node
from abline.formula.update import updated_terms
from abline.models.model import F, Model
from abline.results.errors import AblineError


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbingModel(Model[F]):
    """
    Attributes:
        absorb: The absorbed effects, such as "firm + year". `formula` never holds them.
    """

    absorb: str | None = None

    def __post_init__(self) -> None:
        given = None if self.absorb is None else _text_of(_parsed(self.absorb))
        if self.takes_bar and (parts := split_effects(self.parsed))[1] is not None:
            plain, written = parts[0], _text_of(parts[1])
            if given not in (None, written):
                raise AblineError(
                    f"The formula absorbs {written or 'nothing'}, but absorb is {given!r}. Give one of them."
                )
            given = written
            self.__dict__.update(formula=str(plain), parsed=plain)
        object.__setattr__(self, "absorb", given)

    @property
    def takes_bar(self) -> bool:
        """Whether a bar in its formula brings in the effects."""
        return True

    @classmethod
    def of_sample(cls, sample: Sample) -> Self:
        model, effects = super().of_sample(sample), sample.specification.absorb
        return model if effects is None else replace(model, absorb=effects.text)

    @property
    def text(self) -> str:
        return f"{super().text} | {self.absorb}" if self.absorb else super().text

    def whole_specification(self, source: Source, omit: tuple[int, ...]) -> Specification:
        specification = super().whole_specification(source, omit)
        if self.absorb is None:
            return specification
        effects = _parsed(self.absorb)
        groups = {key: node for term in effect_terms(effects).values() for key, node in term.items()}
        return replace(specification, absorb=effects, groups={**specification.groups, **groups})

    def changed(self, formula: str | None, options: Mapping[str, Any]) -> Self:
        """Without a bar the effects stay. After one, a dot stands for the old effects, and 0 for none."""
        if formula is not None and self.takes_bar:
            plain, effects = split_effects(parse_formula(formula))
            if effects is not None:
                if "absorb" in options:
                    raise AblineError("Give the absorbed effects after the | or as absorb=, not as both.")
                old = _parsed(self.absorb) if self.absorb else Literal(1.0)
                formula, options = str(plain), {**options, "absorb": updated_terms(old, effects).text}
        return super().changed(formula, options)

    def options(self) -> dict[str, object]:
        """Without the effects if `text` has them."""
        options = super().options()
        if self.takes_bar:
            options.pop("absorb", None)
        return options


def _parsed(absorb: object) -> Node:
    if isinstance(absorb, list | tuple) and all(isinstance(part, str) for part in absorb):
        absorb = " + ".join(absorb)
    if not isinstance(absorb, str) or not absorb.strip():
        raise AblineError("absorb must name columns of the data, as in absorb='firm + year'.")
    return parse_formula(absorb if absorb.lstrip().startswith("~") else f"~ {absorb}").right


def _text_of(effects: Node) -> str | None:
    return " + ".join(effect_terms(effects)) or None
