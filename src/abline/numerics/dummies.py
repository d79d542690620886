"""Least squares on the dummies D of some factors with any number of levels, without forming D.

The levels of all the factors are numbered in one run, and a row has a code in each factor. The factor with
the most levels is eliminated exactly. What remains of D'WD, the Schur complement, is factorised if it is
small. Otherwise conjugate gradients are tried, which are quick if the levels are well connected; and
then the `within` package, whose preconditioner copes if they are not.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from abline.numerics.conjugate_gradients import quickly_solved
from abline.numerics.threads import map_threads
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
        return centred(codes, levels, columns, weights)[0]

    def merge(self, other: Means) -> Means:
        """By the rule of Chan, Golub and LeVeque."""
        totals, gaps = self.totals + other.totals, other.means - self.means
        share = other.totals / np.where(totals > 0, totals, 1.0)
        between = np.square(gaps) @ (self.totals * share)
        return Means(totals, self.means + gaps * share, self.squares + other.squares + between)

    def total_squares(self, about_mean: bool) -> np.ndarray:
        """Each column's weighted squares about its overall mean, or about zero."""
        means = self.means
        if about_mean:
            means = means - means[:, [np.argmax(self.totals)]]
            means -= (means @ self.totals)[:, None] / self.totals.sum()
        return self.squares + np.square(means) @ self.totals


def centred(
    codes: np.ndarray, levels: int, columns: Sequence[np.ndarray], weights: Any
) -> tuple[Means, list[np.ndarray]]:
    """The means, and the columns less them. A column that is constant in each level is left as zero."""
    totals = np.bincount(codes, weights, levels).astype(float)
    divisor, some_row = np.where(totals > 0, totals, 1.0), np.zeros(levels, dtype=np.intp)
    some_row[codes] = np.arange(len(codes))

    def of_column(column: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        origin = np.where(totals > 0, column[some_row], 0.0)
        left = origin.take(codes)
        np.subtract(column, left, out=left)
        shift = np.bincount(codes, left if weights is None else left * weights, levels) / divisor
        left -= shift.take(codes)
        return origin + shift, np.einsum("i,i", left, left if weights is None else left * weights), left

    means, squares, left = zip(*map_threads(of_column, columns, len(codes)), strict=True)
    return Means(totals, np.array(means), np.array(squares)), list(left)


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

    def solve(self, columns: Sequence[np.ndarray], rough: bool = False) -> np.ndarray:
        """Coefficients (columns, levels) for columns whose means in the largest factor are zero."""
        size, tolerance = len(self.totals), ROUGH if rough else TOLERANCE

        def sums_of(column: np.ndarray) -> tuple[np.ndarray, float]:
            weighted = column if self.weights is None else column * self.weights
            sums = sum(np.bincount(codes, weighted, len(self._others)) for codes in self._other_codes)
            return np.asarray(sums), float(np.einsum("i,i", column, weighted))

        sums, squares = map(np.array, zip(*map_threads(sums_of, columns, len(self.codes[0])), strict=True))
        found = np.zeros((len(columns), size))
        if self.is_direct:
            levels, shares, root = self.schur
            found[:, levels] = sums[:, np.searchsorted(self._others, levels)] @ root @ root.T
            return found - (shares @ found[:, levels].T).T
        across, among, divisor = self._across, self._among(), self._divisor[:, None]

        def part(some: np.ndarray) -> np.ndarray | None:
            return quickly_solved(
                lambda v: among @ v - across.T @ (across @ v / divisor),
                np.ascontiguousarray(sums[some].T),
                self.totals[self._others],
                tolerance * np.sqrt(squares[some]),
            )

        groups = np.array_split(np.arange(len(columns)), min(len(columns), os.cpu_count() or 1))
        parts = map_threads(part, groups, len(self.codes[0]))
        if any(own is None for own in parts):
            return self._iterated(np.array(columns), tolerance)
        found[:, self._others] = (solved := np.hstack(parts)).T  # type: ignore[arg-type]
        return found - (across @ solved / divisor).T

    @cached_property
    def _others(self) -> np.ndarray:
        """The levels of all but the largest factor, whose dummies are B."""
        is_other = self.totals > 0
        is_other[self.spans[self.largest]] = False
        return np.flatnonzero(is_other)

    @cached_property
    def _other_codes(self) -> list[np.ndarray]:
        """Each row's places among those."""
        place = np.zeros(len(self.totals), dtype=np.intp)
        place[self._others] = np.arange(len(self._others))
        return [place[codes] for k, codes in enumerate(self.codes) if k != self.largest]

    @property
    def _divisor(self) -> np.ndarray:
        return np.where(self.totals > 0, self.totals, 1.0)

    @property
    def _across(self) -> Any:
        """A'WB for the largest factor's dummies A, with a row for every level. A cell may come in parts."""
        from scipy import sparse

        main, others, size = self.codes[self.largest], self._other_codes, len(self.totals)
        order = slice(None) if (main[1:] >= main[:-1]).all() else np.argsort(main)
        kind = np.int32 if len(main) * len(others) < 2**31 else np.int64
        places = np.empty((len(main), len(others)), kind)
        for column, codes in zip(places.T, others, strict=True):
            column[:] = codes[order]
        values = np.ones(places.size) if self.weights is None else np.repeat(self.weights[order], len(others))
        ends = np.append(0, np.bincount(main, None, size).cumsum() * len(others)).astype(kind)
        return sparse.csr_array((values, places.ravel(), ends), (size, len(self._others)))

    def _among(self) -> Any:
        """B'WB, sparse."""
        from scipy import sparse

        size, rows = len(self._others), len(self.codes[0])
        found = sparse.diags_array(self.totals[self._others]).tocsr()
        for first, second in combinations(self._other_codes, 2):
            low, width = second.min(), np.ptp(second) + 1
            if size * width <= rows:  # counting every cell beats sorting the rows
                cells = np.bincount(first * width + (second - low), self.weights)
                at = np.flatnonzero(cells)
                table = sparse.csr_array((cells[at], (at // width, at % width + low)), (size, size))
            else:
                weights = np.ones(rows) if self.weights is None else self.weights
                table = sparse.csr_array((weights, (first, second)), (size, size))
            found = found + table + table.T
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
        size, levels, across = len(self.totals), self._others, self._across
        across.sum_duplicates()
        shares, complement = sparse.diags_array(1 / self._divisor) @ across, self._among().toarray()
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
