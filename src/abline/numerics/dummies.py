"""Least squares on the dummies D of some factors with any number of levels, without forming D.

The levels of all the factors are numbered in one run, and a row has a code in each factor. The factor with
the most levels is eliminated exactly. What remains of D'WD, the Schur complement, is factorised if it is
small; otherwise the `within` package iterates.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from abline.results.errors import AblineError

DIRECT_LEVELS = 1000  # beside the largest factor's; with more, iterating is quicker
MOST_FACTORISED = 6000  # the same, for what needs the inverse of D'WD
PIVOT = 1e-11  # the share of a level's weight that the other levels must leave unexplained
TOLERANCE, ROUGH, MOST_ITERATIONS = 1e-10, 1e-4, 10_000
BLOCK_CELLS = 1 << 21


class Means(NamedTuple):
    """Each level's weight, (levels,), and means, (columns, levels); each column's squares about them."""

    totals: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, levels: int, columns: Sequence[np.ndarray], weights: Any) -> Means:
        """About one of each level's own values, so that a column that is constant there is left as zero."""
        totals = np.bincount(codes, weights, levels).astype(float)
        divisor, some_row = np.where(totals > 0, totals, 1.0), np.zeros(levels, dtype=np.intp)
        some_row[codes] = np.arange(len(codes))
        means, squares = np.empty((len(columns), levels)), np.empty(len(columns))
        for place, column in enumerate(columns):
            origin = np.where(totals > 0, column[some_row], 0.0)
            left = column - origin[codes]
            shift = np.bincount(codes, left if weights is None else left * weights, levels) / divisor
            left -= shift[codes]
            means[place], squares[place] = (
                origin + shift,
                left @ (left if weights is None else left * weights),
            )
        return cls(totals, means, squares)

    def merge(self, other: Means) -> Means:
        """By the rule of Chan, Golub and LeVeque."""
        totals, gaps = self.totals + other.totals, other.means - self.means
        share = other.totals / np.where(totals > 0, totals, 1.0)
        between = np.square(gaps) @ (self.totals * share)
        return Means(totals, self.means + gaps * share, self.squares + other.squares + between)

    def total_squares(self, centred: bool) -> np.ndarray:
        """Each column's weighted squares about its overall mean, or about zero."""
        means = self.means
        if centred:
            means = means - means[:, [np.argmax(self.totals)]]
            means -= (means @ self.totals)[:, None] / self.totals.sum()
        return self.squares + np.square(means) @ self.totals


class Schur(NamedTuple):
    """With A the largest factor's dummies and B some of the others', which span the rest of D:

    Attributes:
        levels: Those of B, (m,).
        shares: (A'WA)⁻¹ A'WB, sparse, with a row for every level: (levels, m).
        root: Upper triangular, (m, m); times its transpose, the inverse of B'WB − B'WA (A'WA)⁻¹ A'WB.
    """

    levels: np.ndarray
    shares: Any
    root: np.ndarray


@dataclass(frozen=True, eq=False)
class Dummies:
    """
    Attributes:
        spans: Each factor's levels.
        totals: The weight of each level, which is zero if it has no rows.
        codes, weights: Each factor's code in each row, and the rows' weights. One factor needs neither.
    """

    spans: Sequence[slice]
    totals: np.ndarray
    codes: Sequence[np.ndarray] = ()
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, spans: Sequence[slice], codes: Sequence[np.ndarray], weights: np.ndarray | None) -> Dummies:
        totals = np.sum([np.bincount(own, weights, spans[-1].stop) for own in codes], axis=0, dtype=float)
        return cls(spans, totals, codes, weights)

    @cached_property
    def sizes(self) -> list[int]:
        """How many levels of each factor have rows."""
        return [int(np.count_nonzero(self.totals[span])) for span in self.spans]

    @property
    def largest(self) -> int:
        return int(np.argmax(self.sizes))

    @property
    def other_levels(self) -> int:
        return sum(self.sizes) - max(self.sizes)

    @property
    def is_direct(self) -> bool:
        """Whether it is solved by factorising, so that its rank is exact and leverages are cheap."""
        return self.other_levels <= DIRECT_LEVELS

    def solve(self, columns: np.ndarray, rough: bool = False) -> np.ndarray:
        """Coefficients (columns, levels) for (columns, rows) whose means in the largest factor are zero."""
        if not self.is_direct:
            return self._iterated(columns, ROUGH if rough else TOLERANCE)
        (levels, shares, root), size = self.schur, len(self.totals)
        others = [codes for k, codes in enumerate(self.codes) if k != self.largest]
        found = np.zeros((len(columns), size))
        for own, column in zip(found, columns, strict=True):
            weighted = column if self.weights is None else column * self.weights
            sums = np.sum([np.bincount(codes, weighted, size) for codes in others], axis=0)
            own[levels] = root @ (sums[levels] @ root)
            own -= shares @ own[levels]
        return found

    def _iterated(self, columns: np.ndarray, tolerance: float) -> np.ndarray:
        import within

        present = np.flatnonzero(self.totals)
        compact = (np.cumsum(self.totals > 0) - 1).astype(np.uint32)
        starts = np.cumsum([0, *self.sizes], dtype=np.uint32)
        categories = np.array(
            [compact[codes] - start for codes, start in zip(self.codes, starts, strict=False)]
        )
        options = within.LsmrOptions(tol=tolerance, maxiter=MOST_ITERATIONS)
        try:
            solved = within.solve_batch(categories.T, columns.T, weights=self.weights, options=options)
        except RuntimeError:  # the library's word for a solve that diverges
            solved = None
        if solved is None or not all(solved.converged) or not np.isfinite(solved.x).all():
            raise AblineError(
                "The solve for the absorbed effects did not converge. Their levels may be linked by very "
                "few rows, or the weights too uneven: absorb fewer effects, or merge rare levels."
            )
        found = np.zeros((len(columns), len(self.totals)))
        found[:, present] = solved.x.T
        return found

    @cached_property
    def schur(self) -> Schur:
        from scipy import sparse
        from scipy.linalg import lapack

        if self.other_levels > MOST_FACTORISED:
            raise AblineError(
                "Leverages and the variances of absorbed effects are limited to "
                f"{MOST_FACTORISED:,} levels beside those of the largest factor, and there are "
                f"{self.other_levels:,}. Standard errors of type HC1, clustered or not, need neither."
            )
        size, rows = len(self.totals), len(self.codes[0])
        is_other = self.totals > 0
        is_other[self.spans[self.largest]] = False
        levels, place = np.flatnonzero(is_other), np.cumsum(is_other) - 1
        weights = np.ones(rows) if self.weights is None else self.weights
        others = [place[codes] for k, codes in enumerate(self.codes) if k != self.largest]

        def table(first: np.ndarray, height: int) -> Any:
            """The weight in each cell of a factor against all the others."""
            shape = (height, len(levels))
            return sum(sparse.csr_array((weights, (first, second)), shape) for second in others)

        across = table(self.codes[self.largest], size)
        shares = sparse.diags_array(1 / np.where(self.totals > 0, self.totals, 1.0)) @ across
        complement: Any = sum(table(first, len(levels)) for first in others)
        complement = complement.toarray()
        if across.nnz * 10 > size * len(levels):
            complement -= across.toarray().T @ shares.toarray()
        else:
            complement -= (across.T @ shares).toarray()
        scales = self.totals[levels] ** -0.5
        complement *= scales
        complement *= scales[:, None]
        rank, kept, root = 0, np.zeros(0, dtype=np.intp), np.zeros((0, 0))
        if complement.diagonal().max() > PIVOT:
            factor, pivots, rank, _ = lapack.dpstrf(complement.T, tol=PIVOT, overwrite_a=True)
            kept = pivots[:rank] - 1
            root = np.triu(lapack.dtrtri(factor[:rank, :rank])[0]) * scales[kept, None]
        return Schur(levels[kept], shares[:, kept], root)

    def variances(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        """d'(D'WD)⁻d for some rows' dummies d: a row's leverage over its weight. NaN at an empty level."""
        totals = self.totals[codes[self.largest]]
        found = 1 / np.where(totals > 0, totals, np.nan)
        if len(self.spans) == 1:
            return found
        rest, inverse = self.beyond_largest(codes), self._inverse
        lengths = np.diff(rest.indptr)
        # Rows with equally many entries are taken together, and only those entries of the inverse are read.
        for length in np.unique(lengths[lengths > 0]).tolist():
            alike = np.flatnonzero(lengths == length)
            is_long = length**2 * 30 > len(inverse) ** 2
            for rows in np.array_split(alike, len(alike) * min(length**2, 30 * length) // BLOCK_CELLS + 1):
                if is_long:
                    found[rows] += np.square(rest[rows].toarray() @ self.schur.root).sum(axis=1)
                    continue
                entries = rest.indptr[rows, None] + np.arange(length)
                at, values = rest.indices[entries], rest.data[entries]
                found[rows] += np.einsum("ij,ijk,ik->i", values, inverse[at[..., None], at[:, None]], values)
        return found

    def coordinates(self, codes: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
        """For g = D' values, a vector whose squared length is g'(D'WD)⁻g.

        Unless `is_direct`, it is that of the largest factor alone.
        """
        sums = np.sum([np.bincount(own, values, len(self.totals)) for own in codes], axis=0)
        span = self.spans[self.largest]
        present = self.totals[span] > 0
        found = sums[span][present] / np.sqrt(self.totals[span][present])
        if len(codes) == 1 or not self.is_direct:
            return found
        levels, shares, root = self.schur
        return np.append(found, (sums[levels] - sums @ shares) @ root)

    def beyond_largest(self, codes: Sequence[np.ndarray]) -> Any:
        """Some rows of B less its means in the largest factor: sparse, (rows, m)."""
        from scipy import sparse

        levels, shares, _ = self.schur
        ones = np.ones(len(levels))
        pick = sparse.csr_array((ones, (levels, np.arange(len(levels)))), shares.shape)
        own = sum(pick[factor] for k, factor in enumerate(codes) if k != self.largest)
        return own - shares[codes[self.largest]]

    @cached_property
    def _inverse(self) -> np.ndarray:
        return self.schur.root @ self.schur.root.T


@dataclass(frozen=True, eq=False)
class Structure:
    """Which combinations of levels the rows determine.

    Attributes:
        rank: That of D. Unless `exact`, only the dependences within pairs of factors are known.
        null: A random direction in which the effects can move without changing any fitted value.
        sets: For each factor after the first, the connected set of each of its levels and of the first's.
    """

    rank: int
    exact: bool = True
    null: np.ndarray | None = None
    sets: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, dummies: Dummies) -> Structure:
        spans, codes, size = dummies.spans, dummies.codes, len(dummies.totals)
        if len(spans) == 1:
            return cls(dummies.sizes[0])
        random, null = np.random.default_rng(0), np.zeros(size)
        sets, redundant = [], np.zeros(len(spans), dtype=int)
        for i, j in combinations(range(len(spans)), 2):
            few, many = sorted((i, j), key=dummies.sizes.__getitem__)
            labels = connected_sets(codes[many], codes[few], size)
            redundant[j] = max(
                redundant[j], len(np.unique(labels[spans[few]][dummies.totals[spans[few]] > 0]))
            )
            moves = random.uniform(1, 2, size)[labels]
            null[spans[i]] += moves[spans[i]]
            null[spans[j]] -= moves[spans[j]]
            if i == 0:
                sets.append(labels)
        if len(spans) == 2 or not dummies.is_direct:
            return cls(sum(dummies.sizes) - int(redundant.sum()), len(spans) == 2, null, sets)
        # Three factors can be dependent though no two are, as are age, period and cohort.
        null, main = random.uniform(1, 2, size), codes[dummies.largest]
        sums = np.sum([null[own] for own in codes], axis=0)
        means = Means.of(main, size, [sums], dummies.weights).means[0]
        null -= means + dummies.solve((sums - means[main])[None])[0]
        return cls(max(dummies.sizes) + len(dummies.schur.levels), True, null, sets)


def connected_sets(many: np.ndarray, few: np.ndarray, size: int) -> np.ndarray:
    """A label for each level of two factors, which is the same if a chain of rows links them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    partner = np.arange(size)
    partner[many] = few
    labels, first, second = np.arange(size), partner[many], few
    # A few of the links usually join everything, after which the rest need only be looked at.
    while (apart := np.flatnonzero(first != second)).size:
        some = apart[:: len(apart) // 50_000 + 1]
        graph = coo_array((np.ones(len(some)), (first[some], second[some])), (size, size))
        merged = connected_components(graph, directed=False)[1]
        labels, first, second = merged[labels], merged[first[apart]], merged[second[apart]]
    return labels[partner]
