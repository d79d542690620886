"""A regression's rows in orthonormal coordinates, where units and offsets cost an iteration no digits."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from abline.numerics.matrix import BLOCK_ROWS, Matrix
from abline.numerics.solution import Basis

GOLDEN = (5**0.5 - 1) / 2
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
        return self.scales * np.sqrt(self.basis.squared_lengths(self.matrix))

    def squared_lengths(self, transform: np.ndarray) -> np.ndarray:
        return self.scales**2 * self.basis.squared_lengths(self.matrix, transform)


Block: TypeAlias = Dense | Sparse
MapBlocks: TypeAlias = Callable[[Callable[[Block], Any]], Iterable[Any]]  # applies a task to each, in order


def whitened(matrix: Matrix, y: np.ndarray, scales: np.ndarray | None, basis: Basis) -> Block:
    """Each row is multiplied by its entry of `scales`."""
    y = y if scales is None else y * scales
    if matrix.sparse and basis.condition < GROUP_SUMS_SUFFICE and matrix.rows > 4096:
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
    values, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
    positive = values > 1e-12 * max(values.max(initial=0), 1)
    return vectors / np.sqrt(np.where(positive, values, 1.0)) / sizes[:, None], positive


def rotated(basis: Basis, transform: np.ndarray) -> Basis:
    """The basis whose coordinates are the old ones times `transform`."""
    return replace(basis, root=basis.root @ transform, whitener=basis.whitener @ transform)
