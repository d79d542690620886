"""Mixed models with nested or crossed grouping factors, by sparse Cholesky of the penalised products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from abline.numerics.covariance.cholesky import Cholesky, Pattern
from abline.numerics.covariance.effects import Grouping, Overlap, Solved, overlaps

MOST_DENSE = 12_000
REORDER_ABOVE = 1_500  # with a smaller dense block, a better order would not repay the search for it
CANCELLATION = 1e4
SOLVE_CELLS = 1 << 22

Arrangement = tuple[list[np.ndarray], Pattern]


class SeveralFactors:
    has_determinant = True

    def __init__(self, groupings: Sequence[Grouping], columns: np.ndarray, arrangement: Arrangement) -> None:
        """`columns` is [X y], transposed."""
        self.overlaps: Sequence[Overlap] = overlaps(groupings)
        self.numbers, self.pattern = arrangement
        self.places = [self.pattern.places(*_entries(self.numbers, overlap)) for overlap in self.overlaps]
        self.diagonal = self.pattern.places(*[np.arange(self.pattern.size)] * 2)
        self.z = assembled(self.numbers, groupings)
        self.columns = np.ascontiguousarray(columns.T)
        self.zz, self.z_columns, self.products = (
            self.z.T @ self.z,
            self.z.T @ self.columns,
            columns @ columns.T,
        )

    def solve(self, roots: Sequence[np.ndarray]) -> Solved:
        cells = self.pattern.zeros()
        for overlap, places in zip(self.overlaps, self.places, strict=True):
            left, right = (roots[factor] for factor in overlap.factors)
            pairs = (left[:, None, :, None] * right[None, :, None, :]).reshape(len(left) * len(right), -1)
            cells[places.ravel()] = _inner(overlap.blocks.reshape(len(places), -1).T, pairs).ravel()
        cells[self.diagonal] += 1.0
        factor = Cholesky(self.pattern, cells)
        shrunk = self._times([root.T for root in roots], self.z_columns)
        modes = factor.solve(shrunk)
        effects = self._times(roots, modes)
        products, scores = self.products - _inner(shrunk, modes), self.z_columns - self.zz @ effects
        if not (CANCELLATION * products.diagonal() > self.products.diagonal()).all():
            residuals = self.columns - self.z @ effects
            products = _inner(residuals, residuals) + _inner(modes, modes)
        inverse = factor.inverse()
        return Solved(
            factor.log_determinant,
            products,
            [scores[own].transpose(1, 2, 0) for own in self.numbers],
            self._traces(roots, inverse),
            Selected(self.numbers, factor, inverse),
        )

    def _times(self, roots: Sequence[np.ndarray], right: np.ndarray) -> np.ndarray:
        out = np.empty(right.shape)
        for root, own in zip(roots, self.numbers, strict=True):
            out[own.T] = np.tensordot(root, right[own.T], 1)
        return out

    def _traces(self, roots: Sequence[np.ndarray], inverse: np.ndarray) -> list[np.ndarray]:
        """The sums of the diagonal blocks of Z'ZΛA⁻¹, for which A⁻¹ is needed only where Z'Z is not zero."""
        traces = [np.zeros_like(root) for root in roots]
        for overlap, places in zip(self.overlaps, self.places, strict=True):
            (a, b), count = overlap.factors, len(places)
            sums = _inner(overlap.blocks.reshape(count, -1), inverse[places].reshape(count, -1))
            sums = sums.reshape(places.shape[1:] * 2)
            traces[a] += np.einsum("ijkl,jl->ik", sums, roots[b])
            if a != b:
                traces[b] += np.einsum("ijkl,ik->jl", sums, roots[a])
        return traces


@dataclass(frozen=True)
class Selected:
    numbers: Sequence[np.ndarray]
    factor: Cholesky
    inverse: np.ndarray

    def blocks(self, factor: int) -> np.ndarray:
        own = self.numbers[factor]
        return self.inverse[self.factor.pattern.places(own[:, :, None], own[:, None, :])]

    def form(self, parts: Sequence[np.ndarray]) -> float:
        right = self._joined(parts)
        return float(np.vdot(right, self.factor.solve(right)))

    def coloured(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        drawn = self.factor.coloured(self._joined(parts))
        return [drawn[own.T, 0] for own in self.numbers]

    def _joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        right = np.empty((self.factor.pattern.size, 1))
        for own, part in zip(self.numbers, parts, strict=True):
            right[own.T, 0] = part
        return right

    def variances(self, groupings: Sequence[Grouping]) -> np.ndarray:
        z, pattern = assembled(self.numbers, groupings), self.factor.pattern
        at, values = (part.reshape(z.shape[0], -1) for part in (z.indices.astype(np.int64), z.data))
        out, apart = np.zeros(len(at)), np.zeros(len(at), bool)
        for column, value in zip(at.T, values.T, strict=True):
            places, terms = pattern.places(column[:, None], at), value[:, None] * values
            out += (terms * self.inverse[places]).sum(axis=1)
            apart |= ((places < 0) & (terms != 0)).any(axis=1)
        # Levels that never met in the data have no entry in the selected inverse.
        rows, step = np.flatnonzero(apart), SOLVE_CELLS // pattern.size + 1
        for first in range(0, len(rows), step):
            some = rows[first : first + step]
            right = z[some].T.toarray()
            out[some] = np.einsum("ij,ij->j", right, self.factor.solve(right))
        return out


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a'b by SciPy's BLAS. NumPy's has threads of its own, which would spin during the factorisation."""
    return blas.dgemm(1.0, b.T, a.T, trans_b=True).T


def arranged(groupings: Sequence[Grouping], pairs: Sequence[Overlap]) -> Arrangement:
    """The column of A for each level's effects (levels × k), in an order that keeps L sparse.

    Factors with more levels go first, so that nested factors cause no fill at all.
    """
    firsts = np.cumsum([0, *(grouping.levels for grouping in groupings)])
    ends = [np.stack([firsts[o.factors[0]] + o.left, firsts[o.factors[1]] + o.right]) for o in pairs]
    edges, levels = np.hstack(ends), np.diff(firsts)
    widths = np.repeat([grouping.width for grouping in groupings], levels)

    def under(order: np.ndarray) -> Arrangement:
        starts = np.empty_like(widths)
        starts[order] = np.cumsum(widths[order]) - widths[order]
        parts = np.split(starts, firsts[1:-1])
        numbers = [own[:, None] + np.arange(g.width) for own, g in zip(parts, groupings, strict=True)]
        entries = np.hstack([np.reshape(_entries(numbers, overlap), (2, -1)) for overlap in pairs])
        return numbers, Pattern.of(int(widths.sum()), *entries)

    degrees, ranks = np.bincount(edges.ravel()), np.repeat(np.argsort(np.argsort(-levels)), levels)
    best = under(np.lexsort((degrees, ranks)))
    if best[1].dense_size > REORDER_ABOVE:
        other = under(np.lexsort((_banded(edges, degrees), ranks > 0)))
        best = min(best, other, key=lambda found: found[1].dense_size)
    return best


def _banded(edges: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Each level's place in reverse Cuthill–McKee order. Hubs would hide the band, so they go last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    hubs = degrees > max(100, np.sqrt(len(degrees)))
    own = edges[:, ~hubs[edges].any(axis=0)]
    graph = sparse.csr_array((np.ones(own.shape[1]), tuple(own)), shape=(len(degrees),) * 2)
    return np.where(hubs, len(degrees) + degrees, np.argsort(reverse_cuthill_mckee(graph)))


def _entries(numbers: Sequence[np.ndarray], overlap: Overlap) -> tuple[np.ndarray, ...]:
    """The row and the column in A of each entry of the overlap's blocks."""
    a, b = overlap.factors
    return np.broadcast_arrays(numbers[a][overlap.left][:, :, None], numbers[b][overlap.right][:, None, :])


def assembled(numbers: Sequence[np.ndarray], groupings: Sequence[Grouping]) -> sparse.csr_array:
    at = np.hstack([own[grouping.codes] for own, grouping in zip(numbers, groupings, strict=True)])
    values = np.hstack([grouping.columns.T for grouping in groupings])
    starts, size = np.arange(len(at) + 1) * at.shape[1], sum(own.size for own in numbers)
    return sparse.csr_array((values.ravel(), at.ravel(), starts), shape=(len(at), size))
