"""Mixed models with one grouping factor, in which V is block diagonal.

Each level's rows are reduced once, by QR, to k rows. What is orthogonal to them does not depend on Λ, so
[X y]'V⁻¹[X y] is a sum of squares, with no cancellation however large the random effects are. The levels
are the last axis of every array, so that each step is done for all of them at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from abline.numerics.covariance.effects import Grouping, Overlap, Solved


class OneFactor:
    has_determinant = True

    def __init__(self, grouping: Grouping, columns: np.ndarray) -> None:
        """`columns` is [X y], transposed."""
        k, codes, levels = grouping.width, grouping.codes, grouping.levels
        work = np.vstack([grouping.columns, columns])
        self.reduced = np.zeros((k, len(work), levels))
        for place, pivot in enumerate(work[:k]):  # modified Gram–Schmidt within each level
            norms = np.sqrt(np.bincount(codes, pivot * pivot, levels))
            pivot /= np.where(norms > 0, norms, 1.0)[codes]
            self.reduced[place, place] = norms
            for later in range(place + 1, len(work)):
                self.reduced[place, later] = along = np.bincount(codes, pivot * work[later], levels)
                work[later] -= pivot * along[codes]
        self.within = work[k:] @ work[k:].T
        triangles, every = self.reduced[:, :k], np.arange(levels)
        blocks = np.ascontiguousarray(np.einsum("ial,ibl->abl", triangles, triangles).transpose(2, 0, 1))
        self.overlaps: Sequence[Overlap] = [Overlap((0, 0), every, every, blocks)]

    def solve(self, roots: Sequence[np.ndarray]) -> Solved:
        k = len(self.reduced)
        spread = roots[0].T @ self.reduced[:, :k]
        # Eliminating I + spread spread' from the left leaves the reduced rows whitened.
        work = np.concatenate([np.einsum("ial,jal->ijl", spread, spread), self.reduced], axis=1)
        work[range(k), range(k)] += 1.0
        log_determinant = 0.0
        for place, row in enumerate(work):
            log_determinant += np.log(row[place]).sum()
            row[place:] /= np.sqrt(row[place])
            for later in range(place + 1, k):
                work[later, later:] -= row[later] * row[later:]
        whitened = work[:, k:]
        products = np.sum([rows @ rows.T for rows in whitened], axis=0)
        scores = np.einsum("ial,icl->acl", whitened[:, :k], whitened[:, k:])
        trace = products[:k, :k] @ roots[0]
        return Solved(log_determinant, self.within + products[k:, k:], [scores], [trace], _Blocks(spread))


class LevelBlocks:
    """A block diagonal A⁻¹: levels × k × k."""

    def __init__(self, inverses: np.ndarray) -> None:
        self._inverses = inverses

    def blocks(self, factor: int) -> np.ndarray:
        return self._inverses

    def form(self, parts: Sequence[np.ndarray]) -> float:
        return float(np.einsum("al,lab,bl->", parts[0], self._inverses, parts[0]))

    def coloured(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [np.einsum("lab,bl->al", np.linalg.cholesky(self.blocks(0)), parts[0])]

    def variances(self, groupings: Sequence[Grouping]) -> np.ndarray:
        (own,) = groupings
        return np.einsum("ai,ai->i", own.times(self._inverses.transpose(1, 2, 0)), own.columns)


class _Blocks(LevelBlocks):
    """The same, inverted only if it is asked for."""

    def __init__(self, spread: np.ndarray) -> None:
        self.spread = spread

    @cached_property
    def _inverses(self) -> np.ndarray:  # type: ignore[override]
        return np.linalg.inv(np.einsum("ial,ibl->lab", self.spread, self.spread) + np.eye(len(self.spread)))
