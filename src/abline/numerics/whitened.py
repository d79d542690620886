"""A regression's rows in orthonormal coordinates, where units and offsets cost an iteration no digits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis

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
        return Dense(self.z[:, rows], self.y[rows])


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


Block: TypeAlias = Dense | Sparse
MapBlocks: TypeAlias = Callable[[Callable[[Block], Any]], Iterable[Any]]  # applies a task to each, in order


def whitened(matrix: Matrix, y: np.ndarray, weights: np.ndarray | None, basis: Basis) -> Iterator[Block]:
    """Blocks that fit in cache. Each row is multiplied by the root of its weight."""
    scales = None if weights is None else np.sqrt(weights)
    y = y if scales is None else y * scales
    if matrix.sparse and basis.condition < GROUP_SUMS_SUFFICE and matrix.rows > 4096:
        yield Sparse(matrix, basis, np.ones(matrix.rows) if scales is None else scales, y)
        return
    for rows in matrix.blocks(basis.rank):
        z = basis.whiten(matrix[rows]).T
        yield Dense(z if scales is None else z * scales[rows], y[rows])


def joined(blocks: Iterable[Dense]) -> Dense:
    parts = list(blocks)
    return Dense(np.hstack([part.z for part in parts]), np.concatenate([part.y for part in parts]))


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
