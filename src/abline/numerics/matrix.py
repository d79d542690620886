"""Matrix: some rows of a model matrix, held as its columns and never assembled whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from abline.numerics.double_double import DoubleDouble, Extended, extended, rounded

# Not powers of two, since columns so far apart would compete for the same cache lines.
BLOCK_ROWS = 33_000
BLOCK_CELLS = 2_000_000
# Relative error of a stored number. It covers text files with 15 significant digits.
INPUT_ROUNDING = 4e-15


class Atom(NamedTuple):
    """A variable whose values are uncertain by the relative error `rounding`."""

    name: str
    rounding: float = INPUT_ROUNDING


Monomial = tuple[Atom, ...]  # the atoms whose product a column is; a square lists its atom twice


@dataclass(frozen=True, slots=True)
class Indicators:
    """Adjacent columns with at most one entry a row: `values`, or 1, in column `start + index`.

    An index equal to `width` means that the row has none.
    """

    start: int
    width: int
    index: np.ndarray
    values: Extended | None = None

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    def __getitem__(self, rows: slice | np.ndarray) -> Indicators:
        return replace(
            self, index=self.index[rows], values=None if self.values is None else self.values[rows]
        )


@dataclass(frozen=True, slots=True)
class Matrix:
    """`dense[k]` is column `dense_at[k]`; factors with many levels are `sparse`.

    With `intercept`, column 0 is all ones. An `origin` argument is subtracted from each row first; it must
    be zero in the sparse columns.
    """

    rows: int
    dense: Sequence[Extended]
    dense_at: Sequence[int]
    monomials: Sequence[Monomial]
    sparse: Sequence[Indicators] = ()
    intercept: bool = False

    @classmethod
    def of(cls, array: np.ndarray, intercept: bool = False) -> Matrix:
        """From an ordinary rows × columns array."""
        return cls(len(array), [], [], [], (), intercept).beside(*array.T)

    @property
    def width(self) -> int:
        return len(self.monomials)

    def beside(self, *columns: Extended) -> Matrix:
        """With further columns on the right, such as the response."""
        places = range(self.width, self.width + len(columns))
        monomials = [*self.monomials, *((Atom(f"#{place}"),) for place in places)]
        dense, dense_at = [*self.dense, *columns], [*self.dense_at, *places]
        return Matrix(self.rows, dense, dense_at, monomials, self.sparse, self.intercept)

    def __getitem__(self, rows: slice | np.ndarray) -> Matrix:
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(np.arange(self.rows)[rows])
        dense, sparse = [column[rows] for column in self.dense], [part[rows] for part in self.sparse]
        return replace(self, rows=count, dense=dense, sparse=sparse)

    def to_array(self, origin: np.ndarray | None = None) -> np.ndarray:
        """The rows × columns array, in column-major order."""
        return self._transposed(origin).T

    def centre(self, weights: np.ndarray | None = None) -> np.ndarray:
        """An origin amid the rows; zero if there is no intercept to absorb it."""
        origin = np.zeros(self.width)
        if self.intercept and self.rows and len(self.dense) > 1:
            some = slice(None, None, self.rows // 256 + 1)
            sampled = np.array([rounded(column)[some] for column in self.dense])
            shares = sampled[0] if weights is None else weights[some]
            if (total := shares.sum()) > 0:
                origin.put(self.dense_at[1:], sampled[1:].dot(shares / total))
        return origin

    def times(self, right: Extended, origin: np.ndarray | None = None) -> np.ndarray:
        """(self − origin) @ right. A double-double `right` is multiplied in that precision, then rounded."""
        out = np.empty((*right.shape[1:], self.rows))
        if isinstance(right, DoubleDouble):
            left = right.T if len(right.shape) == 2 else right[None]
            for rows in self.blocks(max(16 * self.width, 512)):
                block = self[rows]._transposed_extended(origin)
                # A product's error is relative to its operands' largest entries, so units must go first.
                units = np.ldexp(1.0, np.frexp(np.abs(block.high).max(axis=1))[1])
                out[..., rows] = (left.scaled(units) @ block.scaled(1 / units[:, None])).high
            return out.T
        of_dense = right[list(self.dense_at)].T
        for rows, block in self.dense_blocks(origin):
            out[..., rows] = of_dense @ block
        for part in self.sparse:
            padded = np.concatenate([right[part.columns], np.zeros((1, *right.shape[1:]))])
            out += padded[part.index].T * (1.0 if part.values is None else rounded(part.values))
        return out.T

    def __matmul__(self, right: np.ndarray) -> np.ndarray:
        return self.times(right)

    def transpose_times(self, vector: np.ndarray, origin: np.ndarray | None = None) -> np.ndarray:
        """(self − origin).T @ vector."""
        out = np.zeros(self.width)
        out[list(self.dense_at)] = sum(block.dot(vector[rows]) for rows, block in self.dense_blocks(origin))
        for part in self.sparse:
            entries = vector if part.values is None else vector * rounded(part.values)
            out[part.columns] = np.bincount(part.index, entries, part.width + 1)[:-1]
        return out

    def cross_products(
        self, weights: np.ndarray | None = None, origin: np.ndarray | None = None, precise: bool = False
    ) -> Any:
        """(self − origin).T @ diag(weights) @ (self − origin), for weights that are not negative."""
        convert: Any = extended if precise else rounded
        scales = None if weights is None else DoubleDouble(weights).sqrt() if precise else np.sqrt(weights)
        sums = DoubleDouble.group_sums if precise else _group_sums
        dense_at = np.array(self.dense_at, dtype=np.intp)
        entries = [_product(convert, part.values, scales) for part in self.sparse]
        among_dense = convert(np.zeros((len(dense_at), len(dense_at))))
        with_dense = [convert(np.zeros((len(dense_at), part.width + 1))) for part in self.sparse]
        for rows, block in self._extended_blocks(origin) if precise else self.dense_blocks(origin):
            if scales is not None:
                block *= scales[rows]
            among_dense += block.gram() if precise else block.dot(block.T)
            for part, entry, total in zip(self.sparse, entries, with_dense, strict=True):
                terms, index = block if entry is None else block * entry[rows], part.index[rows]
                for k in range(len(dense_at)):
                    total[k] += sums(terms[k], index, part.width + 1)
        if not self.sparse:
            return among_dense
        out = convert(np.zeros((self.width, self.width)))
        out[np.ix_(dense_at, dense_at)] = among_dense
        for place, (part, entry, total) in enumerate(zip(self.sparse, entries, with_dense, strict=True)):
            out[dense_at, part.columns], out[part.columns, dense_at] = total[:, :-1], total[:, :-1].T
            for other, other_entry in zip(self.sparse[: place + 1], entries, strict=False):
                terms = _product(convert, entry, other_entry)
                across = 1 if other is part else other.width + 1
                index = part.index if other is part else part.index * across + other.index
                count = (part.width + 1) * across
                cells = (
                    convert(np.bincount(index, None, count)) if terms is None else sums(terms, index, count)
                )
                if other is part:
                    diagonal = np.arange(part.start, part.start + part.width)
                    out[diagonal, diagonal] = cells[:-1]
                else:
                    grid = cells[np.arange(count).reshape(-1, across)[:-1, :-1]]
                    out[part.columns, other.columns], out[other.columns, part.columns] = grid, grid.T
        return out

    def blocks(self, cells_a_row: int) -> Iterator[slice]:
        """Runs of rows that stay in cache at so many cells a row."""
        step = min(max(BLOCK_CELLS // max(cells_a_row, 1), 256), BLOCK_ROWS)
        return (slice(first, min(first + step, self.rows)) for first in range(0, self.rows, step))

    def dense_blocks(
        self, origin: np.ndarray | None, dtype: type = np.float64
    ) -> Iterator[tuple[slice, Any]]:
        """Dense columns × rows, each block in the buffer of the last.

        Multiply them with `dot`: `@` keeps the GIL when its result is small, however long the sums are.
        """
        columns = [rounded(column) for column in self.dense]
        shifts = [0.0] * len(columns) if origin is None else origin.take(self.dense_at).tolist()
        buffer = None
        for rows in self.blocks(len(columns)):
            if buffer is None:
                buffer = np.empty(len(columns) * rows.stop, dtype)
            size = rows.stop - rows.start
            block = buffer[: len(columns) * size].reshape(len(columns), size)
            for line, column, shift in zip(block, columns, shifts, strict=True):
                np.subtract(column[rows], shift, out=line)
            yield rows, block

    def _extended_blocks(self, origin: np.ndarray | None) -> Iterator[tuple[slice, Any]]:
        dense_only = Matrix(self.rows, self.dense, range(len(self.dense)), [()] * len(self.dense))
        shifts = None if origin is None else origin[list(self.dense_at)]
        for rows in self.blocks(64 * len(self.dense)):
            yield rows, dense_only[rows]._transposed_extended(shifts)

    def _transposed(self, origin: np.ndarray | None) -> np.ndarray:
        out = np.zeros((self.width, self.rows))
        for place, column in zip(self.dense_at, self.dense, strict=True):
            np.subtract(rounded(column), 0.0 if origin is None else origin[place], out=out[place])
        self._scatter(out, rounded)
        return out

    def _transposed_extended(self, origin: np.ndarray | None) -> DoubleDouble:
        out = DoubleDouble(np.zeros((self.width, self.rows)))
        for place, column in zip(self.dense_at, self.dense, strict=True):
            out[place] = column
        self._scatter(out, extended)
        return out if origin is None else out - origin[:, None]

    def _scatter(self, out: Any, convert: Any) -> None:
        for part in self.sparse:
            rows = np.flatnonzero(part.index < part.width)
            out[part.start + part.index[rows], rows] = (
                1.0 if part.values is None else convert(part.values)[rows]
            )


def _group_sums(values: Any, groups: np.ndarray, count: int) -> Any:
    return np.bincount(groups, values, count)


def _product(convert: Any, a: Extended | None, b: Extended | None) -> Any:
    """None stands for ones."""
    if a is None or b is None:
        return None if a is b else convert(b if a is None else a)
    return convert(a) * convert(b)
