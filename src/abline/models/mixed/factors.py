"""RandomFactor: a grouping factor with all its random terms, and their columns of Z."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from abline.formula.design import Batch
from abline.models.correlated.groups import Groups
from abline.models.mixed.terms import RandomTerm
from abline.numerics.covariance.effects import Grouping
from abline.numerics.least_squares import solve_matrix
from abline.numerics.precise_solve import LARGEST, SMALLEST, OutOfRange
from abline.numerics.solution import Basis
from abline.results.errors import AblineError
from abline.results.wording import listing

MOST_PARAMETERS = 300


@dataclass(frozen=True)
class Correlated:
    """Effects that share a covariance matrix, and where they stand among their factor's."""

    term: RandomTerm
    names: tuple[str, ...]
    columns: slice


@dataclass(frozen=True)
class RandomFactor:
    """Its columns are whitened, each term's by its basis, so that offsets and units cost nothing."""

    groups: Groups
    terms: tuple[RandomTerm, ...]
    bases: tuple[Basis, ...]
    blocks: tuple[Correlated, ...]

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    def columns(self, batch: Batch) -> np.ndarray:
        """k × rows, with an average level's weighted cross-products near the identity."""
        parts = [
            basis.whiten(batch.matrix(t.text)).T for t, basis in zip(self.terms, self.bases, strict=True)
        ]
        return np.vstack(parts) * math.sqrt(len(self.groups))

    @cached_property
    def unwhitener(self) -> np.ndarray:
        """From effects of the whitened columns to those of the columns as written."""
        out, ends = np.zeros((len(self.names),) * 2), np.cumsum([0, *(basis.rank for basis in self.bases)])
        for basis, (first, last) in zip(self.bases, pairwise(ends), strict=True):
            out[first:last, first:last] = basis.root
        return out * math.sqrt(len(self.groups))


def learn_factors(
    terms: Sequence[RandomTerm], batch: Batch, single_rows: bool = False
) -> tuple[list[RandomFactor], list[Grouping]]:
    """The factors, those with most levels first, and their weighted parts of Z.

    `single_rows` allows a level for each row.
    """
    _require_few_parameters(terms, batch)
    shared: dict[frozenset[str], list[RandomTerm]] = {}
    for term in terms:
        shared.setdefault(frozenset(term.roles), []).append(term)
    found = sorted(
        (_learn(own, batch, single_rows) for own in shared.values()), key=lambda pair: -pair[1].levels
    )
    return [factor for factor, _ in found], [grouping for _, grouping in found]


def _learn(terms: Sequence[RandomTerm], batch: Batch, single_rows: bool) -> tuple[RandomFactor, Grouping]:
    groups, codes = Groups.learn(terms[0].group, list(terms[0].roles), batch)
    if len(groups) < 2:
        raise AblineError(
            f"The grouping factor {groups.name} has only one level in the usable rows, so its variance "
            f"cannot be estimated. Remove {terms[0].text}."
        )
    if len(groups) == len(batch) and not single_rows:
        raise AblineError(
            f"The grouping factor {groups.name} has a level for each of the {len(batch):,} rows, so its "
            f"effects cannot be told from the residuals. Remove {terms[0].text}, or group by another column."
        )
    blocks, first = [], 0
    for term in terms:
        names = batch.design.layouts[term.text].names
        for own in [names] if term.correlated else [(name,) for name in names]:
            blocks.append(Correlated(term, own, slice(first, first := first + len(own))))
    factor = RandomFactor(groups, tuple(terms), tuple(_basis(term, batch) for term in terms), tuple(blocks))
    columns = factor.columns(batch) * (1.0 if batch.weights is None else np.sqrt(batch.weights))
    return factor, Grouping(codes, len(groups), columns)


def _basis(term: RandomTerm, batch: Batch) -> Basis:
    """Uncorrelated effects may only be scaled: any other change would be another model."""
    matrix, names = batch.matrix(term.text), batch.design.layouts[term.text].names
    try:
        if term.correlated and len(names) > 1:
            basis = solve_matrix(matrix, batch.weights, responses=0).basis
            idle = [alias.column for alias in basis.aliases]
        else:
            with np.errstate(all="ignore"):
                norms = np.sqrt(matrix.cross_products(batch.weights).diagonal())
            if (beyond := (norms != 0) & ~((norms > SMALLEST) & (norms < LARGEST))).any():
                raise OutOfRange(int(np.argmax(beyond)))
            basis, idle = (
                Basis.of_root(np.diag(1 / np.where(norms, norms, 1))),
                np.flatnonzero(norms == 0).tolist(),
            )
    except OutOfRange as error:
        raise AblineError(error.about(names[error.column])) from None
    if idle:
        raise AblineError(
            f"In {term.text}, {listing(names[column] for column in idle)} is constant or a combination of "
            "the effects before it, so it can have no variance of its own. Remove it."
        )
    return basis


def _require_few_parameters(terms: Sequence[RandomTerm], batch: Batch) -> None:
    widths = {term: len(batch.design.layouts[term.text].names) for term in terms}
    sizes = {term: k * (k + 1) // 2 if term.correlated else k for term, k in widths.items()}
    if sum(sizes.values()) > MOST_PARAMETERS:
        largest = max(terms, key=sizes.__getitem__)
        raise AblineError(
            f"The model has {sum(sizes.values()):,} variances and covariances, {sizes[largest]:,} of them in "
            f"{largest.text}; the limit is {MOST_PARAMETERS}. The grouping factor goes right of the |, and a "
            "factor f with many levels can be a group too: (1 | g/f)."
        )
