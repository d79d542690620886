"""Which of some dependent columns has no estimate, when a factor's dummies are among them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from abline.formula.layout import Layout, Term
from abline.inference.estimates import Estimates
from abline.numerics.solution import Alias


def dummies_first(estimates: Estimates, layout: Layout) -> Estimates:
    """The same fit, with NaN for a predictor that a factor determines rather than for the last dummy.

    Going from left to right, schooling before a dummy for each person gets a coefficient and a test, though
    they only compare two people. The columns span what they did, so only the coefficients change.
    """
    for place in range(len(estimates.basis.aliases)):
        if (column := _determined(estimates.basis.aliases[place], layout)) is not None:
            estimates = _exchanged(estimates, place, column)
    if not estimates.basis.aliases:
        return estimates
    aliases = tuple(sorted(estimates.basis.aliases, key=lambda alias: alias.column))
    return replace(estimates, basis=replace(estimates.basis, aliases=aliases))


def _determined(alias: Alias, layout: Layout) -> int | None:
    """If the aliased column is a dummy, the last column that takes several of its factor's to make."""
    owner = {column: term for term in layout.terms for column in term.columns}
    factor = owner.get(alias.column)

    def is_factor(term: Term) -> bool:
        return all(variable in layout.factors for variable in term.variables)

    if factor is None or not is_factor(factor) or len(factor.columns) < 2:
        return None
    others = [c for c in alias.parents if c in owner and not set(owner[c].variables) <= set(factor.variables)]
    numeric = [column for column in others if not is_factor(owner[column])]
    coarser = [column for column in others if len(owner[column].columns) < len(factor.columns)]
    return max(numeric or coarser, default=None)


def _exchanged(estimates: Estimates, place: int, column: int) -> Estimates:
    """Move along a dependence, which changes no fitted value, until this column's coefficient is zero."""
    basis, old = estimates.basis, estimates.basis.aliases[place]
    centred_step = old.direction / old.direction[column]
    step = centred_step.copy()
    step[0] -= basis.origin @ centred_step

    def moved(rows: Any, along: np.ndarray) -> Any:
        found = rows - rows[column : column + 1] * (along[:, None] if len(rows.shape) == 2 else along)
        found[column] = 0.0
        return found

    def rewritten(alias: Alias) -> Alias:
        if alias is old:
            others = {*old.parents, old.column} - {column}
            return Alias(column, tuple(sorted(others)), centred_step, old.slack / abs(old.direction[column]))
        if column not in alias.parents:
            return alias
        direction, share = (
            moved(alias.direction, centred_step),
            alias.direction[column] / old.direction[column],
        )
        sizes = np.abs(alias.direction) + np.abs(share * old.direction)
        candidates = sorted({*alias.parents, *old.parents, old.column})
        parents = tuple(k for k in candidates if abs(direction[k]) > 1e-9 * sizes[k])
        return Alias(alias.column, parents, direction, alias.slack + abs(share) * old.slack)

    new = replace(
        basis,
        root=moved(basis.root, step),
        whitener=moved(basis.whitener, centred_step),
        aliases=tuple(map(rewritten, basis.aliases)),
    )
    values = np.where(new.kept, moved(np.where(basis.kept, estimates.values, 0.0), step), np.nan)
    return replace(estimates, values=values, centred=moved(estimates.centred, centred_step), basis=new)
