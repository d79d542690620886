"""Sparse Cholesky for many matrices of one pattern, with the entries of the inverse on that pattern.

The columns are eliminated in the order given. Once they have filled in, the rest is one dense block for
LAPACK. A small matrix is all dense, and needs no compiled code.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

ALL_DENSE = 250  # columns
DENSE_SHARE = 0.125  # LAPACK is about 1 / share² times as quick as indexed loops
MOST_SPARSE_CELLS = 100_000_000


@dataclass(frozen=True)
class Pattern:
    """Where L's entries lie in one array of cells: the sparse columns, and then the dense block."""

    size: int
    starts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, size: int, rows: np.ndarray, columns: np.ndarray) -> Pattern:
        """For a symmetric matrix with these entries, which include the diagonal."""
        if size <= ALL_DENSE:
            return cls(size, np.zeros(1, np.int64), np.zeros(0, np.int64))
        from abline.numerics.covariance.kernels import fill_pattern

        at = np.maximum(rows, columns), np.minimum(rows, columns)
        lower = sparse.csc_array((np.ones(len(rows), bool), at), shape=(size, size))
        own = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
        return cls(size, *fill_pattern(*own, DENSE_SHARE, MOST_SPARSE_CELLS))

    @property
    def first_dense(self) -> int:
        return len(self.starts) - 1

    @property
    def dense_size(self) -> int:
        return self.size - self.first_dense

    def zeros(self) -> np.ndarray:
        return np.zeros(len(self.rows) + self.dense_size**2)

    def dense(self, cells: np.ndarray) -> np.ndarray:
        return cells[len(self.rows) :].reshape(self.dense_size, self.dense_size)

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The cell of each entry, or −1 if it has none."""
        rows, columns, first = np.maximum(rows, columns), np.minimum(rows, columns), self.first_dense
        places = len(self.rows) + (columns - first) * self.dense_size + rows - first
        if first:
            keys, wanted = self._keys, (columns * self.size + rows)[columns < first]
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            places[columns < first] = np.where(keys[found] == wanted, found, -1)
        return places

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.repeat(np.arange(self.first_dense) * self.size, np.diff(self.starts)) + self.rows


class Cholesky:
    """The factorisation of a positive definite matrix, which overwrites its `cells`."""

    def __init__(self, pattern: Pattern, cells: np.ndarray) -> None:
        self.pattern, self.cells = pattern, cells
        if pattern.first_dense:
            from abline.numerics.covariance.kernels import eliminate

            eliminate(pattern.starts, pattern.rows, cells, pattern.dense(cells))
        if lapack.dpotrf(self._dense, lower=True, clean=False, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")

    @property
    def _dense(self) -> np.ndarray:
        return self.pattern.dense(self.cells).T

    @property
    def log_determinant(self) -> float:
        pivots = self.cells[self.pattern.starts[:-1]]
        return float(np.log(pivots).sum() + 2 * np.log(self._dense.diagonal()).sum())

    def solve(self, right: np.ndarray) -> np.ndarray:
        pattern, first = self.pattern, self.pattern.first_dense
        if not first:
            return lapack.dpotrs(self._dense, right, lower=True)[0]
        from abline.numerics.covariance.kernels import backward, forward

        out = np.array(right, order="C")
        forward(pattern.starts, pattern.rows, self.cells, out)
        out[first:] = lapack.dpotrs(self._dense, out[first:], lower=True)[0]
        backward(pattern.starts, pattern.rows, self.cells, out)
        return out

    def coloured(self, right: np.ndarray) -> np.ndarray:
        """A root of the inverse, times `right`."""
        pattern, first, out = self.pattern, self.pattern.first_dense, np.array(right, order="C")
        out[first:] = lapack.dtrtrs(self._dense, out[first:], lower=True, trans=1)[0]
        if first:
            from abline.numerics.covariance.kernels import backward

            out[:first] /= np.sqrt(self.cells[pattern.starts[:-1], None])
            backward(pattern.starts, pattern.rows, self.cells, out)
        return out

    def inverse(self) -> np.ndarray:
        """The inverse's entries, in the pattern's cells."""
        pattern, out = self.pattern, self.cells.copy()
        lapack.dpotri(pattern.dense(out).T, lower=True, overwrite_c=True)
        if pattern.first_dense:
            from abline.numerics.covariance.kernels import invert

            out[: len(pattern.rows)] = 0.0
            invert(pattern.starts, pattern.rows, self.cells, out, pattern.dense(out))
        return out
