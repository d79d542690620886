"""Absorbed effects: the factors after the bar in `y ~ x | firm + year`, and their part in a Design.

With D their dummies, Xβ + Dα = (X − DΓ)β + Dγ, where Γ regresses X on D. A fitted design gives X − DΓ as its
model matrix and adds Dγ to its offset, so whatever reads a Batch works within the effects.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from abline.formula.contrasts import Factor
from abline.formula.syntax import Chain, Dot, Formula, Node
from abline.formula.terms import expand
from abline.numerics.double_double import rounded
from abline.numerics.dummies import Dummies
from abline.numerics.linkage import Structure
from abline.numerics.matrix import Matrix, Monomial
from abline.results.errors import AblineError


def split_effects(formula: Formula) -> tuple[Formula, Node | None]:
    """The formula up to its bar, and what follows."""
    right = formula.right
    if not isinstance(right, Chain) or set(right.operators) != {"|"}:
        return formula, None
    if len(right.operands) > 2:
        raise AblineError(
            "The formula has more than one |. Join absorbed effects with +, as in y ~ x | firm + year. "
            "Instruments are for iv, which takes the effects as absorb='firm + year'."
        )
    return Formula(formula.response, right.operands[0]), right.operands[1]


def effect_terms(effects: Node) -> dict[str, dict[str, Node]]:
    """Each effect, by its label, with its variables, by their keys in a Batch."""
    if any(isinstance(node, Chain) and "^" in node.operators for node in effects.walk()):
        raise AblineError(f"In {effects.text}: write a:b to absorb the combinations of two factors.")
    terms = expand(effects)
    if terms.offsets or any(isinstance(node, Dot) for node in effects.walk()):
        raise AblineError(f"Absorbed effects must name factors, as in firm + year, but are {effects.text}.")
    crossed = [node for node in effects.walk() if isinstance(node, Chain) and set(node.operators) == {":"}]
    as_written = {frozenset(texts): texts for node in crossed if (texts := [v.text for v in node.operands])}
    ordered = [as_written.get(frozenset(term), term) for term in terms.terms]
    return {":".join(term): {f"(absorbed {v})": terms.variables[v] for v in term} for term in ordered}


@dataclass(frozen=True, eq=False)
class Effect:
    """One absorbed factor: a variable, or the combinations of several.

    Attributes:
        cells: The combinations that have rows, as sorted `raw_codes`. Any other takes a last, empty level.
    """

    label: str
    factors: Mapping[str, Factor]
    cells: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.shape[0] if self.cells is None else len(self.cells) + 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor.levels) for factor in self.factors.values())

    def raw_codes(self, values: Mapping[str, Any]) -> np.ndarray:
        codes = [values[key].codes for key in self.factors]
        return codes[0] if len(codes) == 1 else np.ravel_multi_index(codes, self.shape, mode="clip")

    def codes(self, values: Mapping[str, Any]) -> np.ndarray:
        raw, cells = self.raw_codes(values), self.cells
        if cells is None:
            return raw
        places = np.minimum(np.searchsorted(cells, raw), len(cells) - 1)
        return np.where(cells[places] == raw, places, len(cells))

    def level_names(self, levels: np.ndarray) -> list[str]:
        codes = np.unravel_index(levels if self.cells is None else self.cells[levels], self.shape)
        pairs = zip(self.factors.values(), codes, strict=True)
        return list(
            map(":".join, zip(*([f.levels[k] for k in own.tolist()] for f, own in pairs), strict=True))
        )


@dataclass(frozen=True, eq=False)
class Within:
    """What a fit learned of the effects. Tables run over the levels of all of them.

    Attributes:
        projections: Γ for each model matrix, (columns, levels).
        monomials: How uncertain each column of X − DΓ is, by which its rank is judged.
        effects: γ, (levels,); NaN where a level has no rows.
        dummies: D, under the weights that Γ was found with.
    """

    projections: Mapping[str, np.ndarray]
    monomials: Mapping[str, Sequence[Monomial]]
    effects: np.ndarray
    dummies: Dummies

    def matrix(self, part: str, plain: Matrix, codes: Sequence[np.ndarray]) -> Matrix:
        columns = [
            less_effects(rounded(column), table, codes)
            for column, table in zip(plain.dense, self.projections[part], strict=True)
        ]
        return replace(plain, dense=columns, monomials=self.monomials[part])


@dataclass(frozen=True, eq=False)
class Absorbed:
    """
    Attributes:
        idle: Marks the levels whose rows carry no information, and so are left out.
        separated: The positions of further rows that are left out, as the model predicts them perfectly.
        structure, within: None until the model has been fitted.
    """

    effects: tuple[Effect, ...]
    idle: np.ndarray | None = None
    separated: np.ndarray | None = None
    structure: Structure | None = None
    within: Within | None = None

    @classmethod
    def of(cls, effects: Node, kinds: Mapping[str, Any]) -> Absorbed:
        terms = effect_terms(effects)
        return cls(tuple(Effect(label, {key: kinds[key] for key in keys}) for label, keys in terms.items()))

    @property
    def labels(self) -> list[str]:
        return [effect.label for effect in self.effects]

    @property
    def keys(self) -> list[str]:
        """Those of its variables in a Batch."""
        return list(dict.fromkeys(key for effect in self.effects for key in effect.factors))

    @property
    def rank(self) -> int:
        """How many parameters the effects have, the intercept among them."""
        return self.structure.rank if self.structure else 0

    @cached_property
    def spans(self) -> list[slice]:
        ends = accumulate((effect.size for effect in self.effects), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def codes(self, values: Mapping[str, Any]) -> list[np.ndarray]:
        """For each effect, each row's place among all the levels."""
        own = [effect.codes(values) for effect in self.effects]
        return [
            codes + span.start if span.start else codes for codes, span in zip(own, self.spans, strict=True)
        ]

    def leaves_out(self, values: Mapping[str, Any], positions: range | np.ndarray) -> np.ndarray | None:
        """The rows that carry no information, if any can. It means nothing where a level is missing."""
        if self.idle is None and self.separated is None:
            return None
        found = np.zeros(len(positions), dtype=bool)
        if self.idle is not None:
            for codes in self.codes(values):
                found |= self.idle.take(codes, mode="clip")
        return found if self.separated is None else found | np.isin(positions, self.separated)

    def estimable(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        """Whether the fitted rows determine the sum of each row's effects."""
        if self.within is None or self.structure is None:
            return np.ones(len(codes[0]), dtype=bool)
        known = np.isfinite(sum_of_effects(self.within.effects, codes))
        null = self.structure.null
        return known if null is None else known & (np.abs(sum_of_effects(null, codes)) < 1e-6)


def sum_of_effects(table: np.ndarray, codes: Sequence[np.ndarray]) -> np.ndarray:
    """D times a value for each level."""
    total = table.take(codes[0])
    for own in codes[1:]:
        total += table.take(own)
    return total


def less_effects(column: np.ndarray, table: np.ndarray, codes: Sequence[np.ndarray]) -> np.ndarray:
    total = sum_of_effects(table, codes)
    return np.subtract(column, total, out=total)
