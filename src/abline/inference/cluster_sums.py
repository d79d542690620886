"""Each cluster's sums of scores and of their derivatives, from rows that come in any order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from abline.data.room import require_memory
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.working import ScoresOf, Terms, Working
from abline.numerics.solution import Basis

NARROW = 12  # up to this rank every cluster is summed in the basis's own coordinates
MANY = 20_000  # from so many clusters, a batch may hold only a row or two of each

# From the `scales` of rows, what multiplies their terms in each further sum: (rows, sums − 1).
Factors = Callable[[np.ndarray], np.ndarray]


class Sums(NamedTuple):
    """Of G clusters, each in k coordinates: the basis's, or fewer if its rows span fewer.

    Attributes:
        axes: (G, k, rank), orthonormal rows; None for the basis's coordinates.
        scores: (G, sums, k).
        derivatives: (G, sums, k, k). The eigenvalues of the first are the cluster's leverages.
    """

    clusters: np.ndarray
    axes: np.ndarray | None
    scores: np.ndarray
    derivatives: np.ndarray

    def take(self, which: np.ndarray | slice) -> Sums:
        axes = None if self.axes is None else self.axes[which]
        return Sums(self.clusters[which], axes, self.scores[which], self.derivatives[which])

    def lifted(self, vectors: np.ndarray) -> np.ndarray:
        """Rows (G, n, k) in the basis's coordinates."""
        return vectors if self.axes is None else vectors @ self.axes

    def total(self, which: int) -> np.ndarray:
        """One of the derivatives, summed over the clusters, in the basis's coordinates."""
        if self.axes is None:
            return self.derivatives[:, which].sum(axis=0)
        return np.tensordot(self.axes, self.derivatives[:, which] @ self.axes, ((0, 1), (0, 1)))

    @property
    def leverage(self) -> np.ndarray:
        """The sum of each cluster's leverages."""
        return np.einsum("gkk->g", self.derivatives[:, 0])


class _Rows(NamedTuple):
    """`factors` (rows, sums) include the frequencies."""

    codes: np.ndarray
    factors: np.ndarray
    scores: np.ndarray
    left: np.ndarray
    right: np.ndarray


def cluster_sums(
    sample: Sample,
    role: str,
    scores: ScoresOf,
    basis: Basis,
    factors: Factors | None = None,
    wanted: np.ndarray | None = None,
) -> list[Sums]:
    """One pass, for the `wanted` levels of `batch[role]` or for all. Memory is G × rank × min(rank, rows)."""
    rank, sizes = basis.rank, sample.census.level_counts[role]
    wanted = np.ones(len(sizes), dtype=bool) if wanted is None else wanted
    short = wanted & (2 * sizes <= rank) & (rank > NARROW)
    long = np.flatnonzero(wanted & ~short)
    count = 1 if factors is None else 1 + factors(np.ones(1)).shape[1]
    require_memory(
        len(long) * rank * count + int(sizes[short].sum()), 6 * rank, "Finding the leverages of the clusters"
    )

    if rank <= NARROW and wanted.all() and len(sizes) >= MANY and _is_scattered(sample, role):
        return [_entry_by_entry(sample, role, scores, basis, factors, count)]

    def task(batch: Batch) -> tuple[list[Sums], _Rows | None]:
        codes = batch[role].codes
        if not (used := wanted[codes]).any():
            return [], None
        rows = _rows(codes, scores(batch).terms(basis), batch.frequency, factors)
        held = _Rows(*(part[short[codes]] for part in rows)) if short.any() else None
        return list(_summed(rows, np.flatnonzero(used & ~short[codes]), local=False)), held

    place = np.cumsum(wanted & ~short) - 1
    total = Sums(long, None, np.zeros((len(long), count, rank)), np.zeros((len(long), count, rank, rank)))
    waiting = []
    for parts, held in sample.map(task, repeated=False):
        for part in parts:
            total.scores[place[part.clusters]] += part.scores
            total.derivatives[place[part.clusters]] += part.derivatives
        if held is not None:
            waiting.append(held)
    found = [total] if len(long) else []
    if waiting:
        rows = _Rows(*map(np.concatenate, zip(*waiting, strict=True)))
        found += _summed(rows, np.arange(len(rows.codes)), local=True)
    return found


def _is_scattered(sample: Sample, role: str) -> bool:
    """Whether the rows are in memory, and the cluster changes from most of the first to the next."""
    return bool(sample.held and np.mean(np.diff(sample.held[0][role].codes, prepend=-1) != 0) > 0.5)


def _entry_by_entry(
    sample: Sample, role: str, scores: ScoresOf, basis: Basis, factors: Factors | None, count: int
) -> Sums:
    """For many clusters and few columns, where a pass for each entry beats sorting the rows."""
    rank, size = basis.rank, len(sample.census.level_counts[role])
    totals, derivatives = np.zeros((count, rank, size)), np.zeros((count, rank, rank, size))

    def task(batch: Batch) -> tuple[_Rows, bool]:
        working = scores(batch)
        rows = _rows(batch[role].codes, working.terms(basis), batch.frequency, factors)
        return rows, isinstance(working, Working) and working.solved is None

    symmetric = False
    for rows, symmetric in sample.map(task, repeated=False):
        codes = rows.codes.astype(np.intp)
        for outcome, score in enumerate(rows.scores.T):
            left, right = (np.ascontiguousarray(part[:, outcome].T) for part in (rows.left, rows.right))
            for which, i in np.ndindex(count, rank):
                weighted = left[i] * rows.factors[:, which]
                np.add.at(totals[which, i], codes, weighted * score)
                for j in range(i if symmetric else 0, rank):
                    np.add.at(derivatives[which, i, j], codes, weighted * right[j])
    if symmetric:
        for i, j in combinations(range(rank), 2):
            derivatives[:, j, i] = derivatives[:, i, j]
    return Sums(np.arange(size), None, np.moveaxis(totals, -1, 0), np.moveaxis(derivatives, -1, 0))


def _rows(codes: np.ndarray, terms: Terms, frequency: np.ndarray | None, factors: Factors | None) -> _Rows:
    each = np.ones((len(codes), 1))
    if factors is not None and terms.scales is not None:
        each = np.column_stack([each, factors(terms.scales)])
    each = each if frequency is None else each * frequency[:, None]
    return _Rows(codes, each, terms.scores, terms.left, terms.right)


def _summed(rows: _Rows, which: np.ndarray, local: bool) -> Iterator[Sums]:
    """Clusters with equal numbers of rows are stacked, so that each product is one call."""
    order = which[np.argsort(rows.codes[which])]
    starts = np.flatnonzero(np.diff(rows.codes[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    lefts = np.ascontiguousarray(rows.left)  # or `take` would copy it for each size
    rights = lefts if rows.right is rows.left else np.ascontiguousarray(rows.right)
    for size in np.unique(sizes):
        index = order[starts[sizes == size, None] + np.arange(size)]
        factors, scores, left = (part.take(index, axis=0) for part in (rows.factors, rows.scores, lefts))
        right = left if rights is lefts else rights.take(index, axis=0)
        axes, outcomes = None, scores.shape[2]
        left, right = (part.reshape(len(index), size * outcomes, -1) for part in (left, right))
        if local:
            axes = np.linalg.qr(left.mT).Q.mT
            left, right = left @ axes.mT, right @ axes.mT
        factors = np.repeat(factors, outcomes, axis=1).mT
        products = [(left.mT * factor[:, None]) @ right for factor in factors.transpose(1, 0, 2)]
        totals = (factors * scores.reshape(len(index), 1, -1)) @ left
        yield Sums(rows.codes[index[:, 0]], axes, totals, np.stack(products, axis=1))
