"""What every fit with absorbed effects has: the effects themselves, and remarks on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from abline.data.columns import Numbers
from abline.formula.design import MAIN, Batch
from abline.formula.layout import Layout
from abline.formula.projection import absorbed_of, within_of
from abline.formula.sample import Sample
from abline.inference.clustered import Clusters
from abline.models.absorbed.errors import EffectsError
from abline.models.absorbed.nesting import require_nested
from abline.models.fit import ResponseFit
from abline.models.remarks import MOST_ALIASES_NAMED, basis_warnings
from abline.numerics.double_double import rounded
from abline.numerics.dummies import Means
from abline.numerics.solution import Alias, Basis
from abline.results.errors import AblineError, suggestion
from abline.results.remark import Remark
from abline.results.table import Table
from abline.results.wording import count, listing

MANY_GROUPS = 30  # with so many, the bootstrap draws whole groups


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbingFit(ResponseFit):
    """A fit that may have absorbed effects."""

    def fixed_effects(self, name: str | None = None) -> Table:
        """The estimates of an absorbed effect, on the scale of the linear predictor: `level estimate`.

        The first effect includes the intercept. Each other is zero at its first level in every set of levels
        that rows connect with the first's, and levels of different sets cannot be compared.

        Args:
            name: The effect, as the formula has it. It may be left out if there is only one.
        """
        absorbed, within = absorbed_of(self.sample), within_of(self.sample)
        labels, spans, present = absorbed.labels, absorbed.spans, within.dummies.totals > 0
        if name is None and len(labels) > 1:
            raise AblineError(f"Name one of the absorbed effects: {listing(labels)}.")
        spelt = [label.replace("`", "") for label in labels]
        if name is not None and name not in (*labels, *spelt):
            raise AblineError(f"{name!r} is not absorbed. {suggestion(name, labels, 'absorbed effects')}")
        place = 0 if name is None else labels.index(name) if name in labels else spelt.index(name)
        values, notes = within.effects - rounded(self.estimates.centred) @ within.projections[MAIN], []
        sets = absorbed.structure.sets if absorbed.structure else ()
        redundant = sum(within.dummies.sizes) - absorbed.rank
        for span, labelled in zip(spans[1:], sets, strict=True):
            levels = span.start + np.flatnonzero(present[span])
            names, first = np.unique(labelled[levels], return_index=True)
            reference = np.zeros(len(values))
            reference[names] = values[levels[first]]
            values[span] -= reference[labelled[span]]
            values[spans[0]] += reference[labelled[spans[0]]]
        if redundant > len(sets):
            notes.append(
                "The rows do not link all the levels, so some differences between these estimates are "
                "arbitrary. The coefficients and fitted values do not depend on them."
            )
        levels = np.flatnonzero(present[spans[place]])
        columns = {
            "level": absorbed.effects[place].level_names(levels),
            "estimate": values[spans[place]][levels],
        }
        return Table(columns, title=f"Fixed effects of {labels[place]}", notes=notes)

    @property
    def score_variance(self) -> float:
        """The variance of a row's score over its weight."""
        return self.dispersion

    @cached_property
    def effects_error(self) -> EffectsError:
        return EffectsError.of(self, self.score_variance)

    def require_within(self, larger: Self) -> None:
        require_nested(self, larger)

    def independent_units(self, cluster: Clusters | None) -> Clusters | None:
        """Whole groups where they are many: drawing their rows would leave some with too few to vary."""
        absorbed = self.sample.design.absorbed
        if cluster is not None or absorbed is None:
            return cluster
        dummies = within_of(self.sample).dummies
        if max(dummies.sizes) < MANY_GROUPS:
            return None
        return Numbers(self.sample.per_row(lambda batch: batch.effect_codes[dummies.largest])).as_labels()


def absorbed_lines(sample: Sample) -> list[str]:
    """For a summary."""
    if sample.design.absorbed is None:
        return []
    pairs = zip(sample.design.absorbed.labels, within_of(sample).dummies.sizes, strict=True)
    return ["Absorbed: " + ", ".join(f"{label} ({count(size, 'level')})" for label, size in pairs)]


def column_remarks(sample: Sample, names: Sequence[str], basis: Basis) -> list[Remark]:
    """`basis_warnings`, with a factor or the absorbed effects named where they are the cause."""
    absorbed = sample.design.absorbed
    if absorbed is None:
        return _factor_remarks(sample.design.layout, names, basis)
    causes = {alias.column: _determining(sample, alias) for alias in basis.aliases[:MOST_ALIASES_NAMED]}
    remarks = basis_warnings(names, basis, causes)
    if absorbed.structure and not absorbed.structure.exact:
        text = (
            "The degrees of freedom allow for the dependences between pairs of absorbed effects. Any that "
            "involve three or more would make the standard errors slightly smaller."
        )
        remarks.append(Remark.note("absorbed_rank", text))
    return remarks


def _factor_remarks(layout: Layout, names: Sequence[str], basis: Basis) -> list[Remark]:
    """A factor is named in place of more of its dummies than can be listed."""
    if not basis.aliases:
        return basis_warnings(names, basis)
    factors = [term for term in layout.terms if layout.factors.keys() >= set(term.variables)]
    aliases, causes = list(basis.aliases), {}
    for place, alias in enumerate(aliases[:MOST_ALIASES_NAMED]):
        many = [
            term
            for term in factors
            if alias.column not in term.columns
            and sum(parent in term.columns for parent in alias.parents) > MOST_ALIASES_NAMED
        ]
        if many:
            named = {column for term in many for column in term.columns} | (
                {0} if layout.intercept else set()
            )
            aliases[place] = replace(alias, parents=tuple(k for k in alias.parents if k not in named))
            causes[alias.column] = [term.label for term in many]
    return basis_warnings(names, replace(basis, aliases=tuple(aliases)), causes)


def _determining(sample: Sample, alias: Alias) -> list[str]:
    """The effects that an aliased column depends on: none, one that suffices, or else all."""
    absorbed = absorbed_of(sample)
    size = absorbed.spans[-1].stop

    def means(batch: Batch) -> list[Means]:
        column = batch.plain_matrix(MAIN) @ alias.direction
        return [Means.of(codes, size, [column], None) for codes in batch.effect_codes]

    found = sample.reduce_distinct(means, lambda a, b: [x.merge(y) for x, y in zip(a, b, strict=True)])
    rounding = alias.slack**2 * found[0].totals.sum()
    if found[0].total_squares(about_mean=True)[0] <= rounding:
        return []
    enough = [label for label, own in zip(absorbed.labels, found, strict=True) if own.squares[0] <= rounding]
    return enough[:1] or absorbed.labels
