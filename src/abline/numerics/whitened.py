"""A regression's rows in orthonormal coordinates, where units and offsets cost an iteration no digits."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from abline.numerics.cores import factorising
from abline.numerics.double_double import rounded
from abline.numerics.matrix import BLOCK_ROWS, Matrix
from abline.numerics.solution import Basis

GOLDEN = (5**0.5 - 1) / 2
WIDE = 64  # coordinates, beyond which their cube costs more than a pass over a few thousand rows
GROUP_SUMS_SUFFICE = 1e3  # the condition number up to which cross-products may be whitened afterwards


@dataclass(frozen=True, slots=True)
class Dense:
    """`z` is coordinates × rows."""

    z: np.ndarray
    y: np.ndarray

    def times(self, right: np.ndarray) -> np.ndarray:
        return right @ self.z

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self.z @ values

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return (self.z * weights) @ self.z.T

    def take(self, rows: slice | np.ndarray) -> Dense:
        return Dense(self.z[:, rows] if isinstance(rows, slice) else self.z.take(rows, axis=1), self.y[rows])

    def joined(self, other: Dense) -> Dense:
        return Dense(np.ascontiguousarray(np.hstack([self.z, other.z])), np.append(self.y, other.y))

    def lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->j", self.z, self.z))

    def squared_lengths(self, transform: np.ndarray) -> np.ndarray:
        """Of the rows' coordinates times `transform`."""
        return np.square(transform.T @ self.z).sum(axis=0)


@dataclass(frozen=True, slots=True)
class Sparse:
    """The same for a matrix with a factor of many levels, which whitening would fill in."""

    matrix: Matrix
    basis: Basis
    scales: np.ndarray
    y: np.ndarray

    def times(self, right: np.ndarray) -> np.ndarray:
        return self.scales * self.matrix.times(self.basis.whitener @ right, self.basis.origin)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self.matrix.transpose_times(values * self.scales, self.basis.origin) @ self.basis.whitener

    def gram(self, weights: np.ndarray) -> np.ndarray:
        weights = weights * self.scales**2
        products = self.matrix.cross_products(np.maximum(weights, 0), self.basis.origin)
        if (negative := np.flatnonzero(weights < 0)).size:
            products -= self.matrix[negative].cross_products(-weights[negative], self.basis.origin)
        return self.basis.whitener.T @ products @ self.basis.whitener

    def take(self, rows: slice | np.ndarray) -> Dense:
        return Dense(self.basis.whiten(self.matrix[rows]).T * self.scales[rows], self.y[rows])

    def lengths(self) -> np.ndarray:
        return np.sqrt(self._quadratic(rounded(self.basis.whitener)))

    def squared_lengths(self, transform: np.ndarray) -> np.ndarray:
        return self._quadratic(rounded(self.basis.whitener) @ transform)

    def _quadratic(self, root: np.ndarray) -> np.ndarray:
        """x' R R' x for each row, from the pairs of its entries alone."""
        matrix, form, at = self.matrix, root @ root.T, list(self.matrix.dense_at)
        out = np.zeros(matrix.rows)
        entries = [
            (
                part.start + np.minimum(part.index, part.width - 1),
                (part.index < part.width) * (1.0 if part.values is None else rounded(part.values)),
            )
            for part in matrix.sparse
        ]
        for rows, block in matrix.dense_blocks(self.basis.origin):
            pulls = form[np.ix_(at, at)] @ block
            for places, values in entries:
                pulls += 2 * form[at][:, places[rows]] * values[rows]
            out[rows] = np.einsum("ij,ij->j", block, pulls)
        for (places, values), (others, more) in product(entries, repeat=2):
            out += form[places, others] * values * more
        return np.maximum(out, 0) * self.scales**2


@dataclass(frozen=True)
class Compact:
    """The rows of a Sparse block in the columns' own coordinates, for searches that form many cross-products.

    `z` is a SciPy sparse array, coordinates × rows, with each coefficient in units of its standard error.
    """

    z: Any
    y: np.ndarray

    @classmethod
    def of(cls, block: Sparse) -> tuple[Compact, np.ndarray]:
        """Also the matrix that takes the block's coordinates to these."""
        from scipy.sparse import csc_array

        matrix, every, kept = block.matrix, np.arange(block.matrix.rows), block.basis.kept
        entries = [
            (np.full(len(every), place), every, rounded(column) - block.basis.origin[place])
            for place, column in zip(matrix.dense_at, matrix.dense, strict=True)
        ]
        for part in matrix.sparse:
            rows = np.flatnonzero(part.index < part.width)
            values = np.ones(len(rows)) if part.values is None else rounded(part.values)[rows]
            entries.append((part.start + part.index[rows], rows, values))
        columns, rows, values = map(np.concatenate, zip(*entries, strict=True))
        whitener = rounded(block.basis.whitener)
        units = np.linalg.norm(whitener, axis=1)
        z = csc_array(
            (values * block.scales[rows] * units[columns], (columns, rows)), (len(kept), len(every))
        )
        return cls(z if kept.all() else z[kept], block.y), whitener[kept] / units[kept, None]

    def times(self, right: np.ndarray) -> np.ndarray:
        return (self._transposed @ right.T).T

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self._by_coordinate @ values

    def gram(self, weights: np.ndarray) -> np.ndarray:
        z = self._by_coordinate
        weighted = type(z)((z.data * weights[z.indices], z.indices, z.indptr), z.shape)
        return (weighted @ self._transposed).toarray()

    @cached_property
    def _transposed(self) -> Any:
        return self.z.T

    @cached_property
    def _by_coordinate(self) -> Any:
        return self.z.tocsr()

    def take(self, rows: slice | np.ndarray) -> Compact:
        return Compact(self.z[:, rows], self.y[rows])

    def joined(self, other: Dense) -> Compact:
        from scipy.sparse import csc_array, hstack

        return Compact(hstack([self.z, csc_array(other.z)], format="csc"), np.append(self.y, other.y))


Block: TypeAlias = Dense | Sparse
MapBlocks: TypeAlias = Callable[[Callable[[Block], Any]], Iterable[Any]]  # applies a task to each, in order


def whitened(matrix: Matrix, y: np.ndarray, scales: np.ndarray | None, basis: Basis) -> Block:
    """Each row is multiplied by its entry of `scales`."""
    y = y if scales is None else y * scales
    if matrix.sparse and basis.condition < GROUP_SUMS_SUFFICE and (matrix.rows > 4096 or basis.rank > WIDE):
        return Sparse(matrix, basis, np.ones(matrix.rows) if scales is None else scales, y)
    z = basis.whiten(matrix).T
    if scales is not None:
        z *= scales
    return Dense(z, y)


def in_cache(block: Block) -> list[Block]:
    """The same rows, in runs that stay in the processor's cache."""
    if isinstance(block, Sparse):
        return [block]
    return [block.take(slice(first, first + BLOCK_ROWS)) for first in range(0, len(block.y), BLOCK_ROWS)]


def evenly(positions: np.ndarray, chance: np.ndarray | float, phase: float = 0.5) -> np.ndarray:
    """The places of a sample that is spread over the rows, and in step with no pattern in their order."""
    return np.flatnonzero((positions * GOLDEN + phase) % 1 < chance)


def total(blocks: MapBlocks, task: Callable[[Block], tuple[Any, ...]]) -> list[Any]:
    """The sum over blocks of each of the task's results."""
    parts = iter(blocks(task))
    sums = list(next(parts))
    for part in parts:
        sums = [a + b for a, b in zip(sums, part, strict=True)]
    return sums


def inverse_root(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T with T' G T = I, and for each of its columns whether G is positive that way.

    A column in which it is not is scaled as if it were.
    """
    sizes = np.sqrt(np.abs(gram.diagonal()))
    sizes[sizes <= 1e-7 * min(sizes.max(initial=0), 1)] = 1.0
    gram = gram / np.outer(sizes, sizes)
    if len(gram) > WIDE and (root := _inverse_cholesky(gram)) is not None and np.vdot(root.T, root.T) < 1e8:
        return root / sizes[:, None], np.ones(len(gram), dtype=bool)
    values, vectors = np.linalg.eigh(gram)
    positive = values > 1e-12 * max(values.max(initial=0), 1)
    return vectors / np.sqrt(np.where(positive, values, 1.0)) / sizes[:, None], positive


def is_positive(gram: np.ndarray) -> bool:
    from scipy.linalg.lapack import dpotrf

    with factorising(len(gram)):
        return not dpotrf(gram)[1]


def _inverse_cholesky(gram: np.ndarray) -> np.ndarray | None:
    """Triangular T with T' G T = I, or None if G is not positive definite."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    with factorising(len(gram)):
        factor, failed = dpotrf(gram)
        return None if failed else dtrtri(factor)[0]


def rotated(basis: Basis, transform: np.ndarray) -> Basis:
    """The basis whose coordinates are the old ones times `transform`."""
    return replace(basis, root=basis.root @ transform, whitener=basis.whitener @ transform)
