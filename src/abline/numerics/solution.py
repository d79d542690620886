"""What a least-squares solve yields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abline.numerics.accumulator import Accumulator
from abline.numerics.double_double import DoubleDouble, Extended, extended
from abline.numerics.matrix import Matrix
from abline.numerics.stack import Stack


@dataclass(frozen=True)
class Alias:
    """A column that is a combination of earlier ones."""

    column: int
    parents: tuple[int, ...]
    direction: np.ndarray  # (x − origin) @ direction is zero on the fitted rows,
    slack: float  # to within this


@dataclass(frozen=True)
class Basis:
    """Orthonormal coordinates for the span of a weighted model matrix X with p columns and rank r.

    `root` is p × r, with `root @ root.T` the inverse of X'WX and zero rows for aliased columns. `whitener`
    does the same for X − `origin`, where it loses no digits to an offset; it is double-double if X is so
    ill-conditioned that float64 would still lose them.
    """

    root: np.ndarray
    whitener: Extended
    origin: np.ndarray
    aliases: tuple[Alias, ...] = ()
    condition: float = 1.0  # of the centred, scaled columns

    @classmethod
    def of_root(cls, root: np.ndarray) -> Basis:
        return cls(root, root, np.zeros(len(root)))

    @classmethod
    def side_by_side(cls, bases: Sequence[Basis], places: Sequence[np.ndarray]) -> Basis:
        """One basis from those of separate sets of columns. `places` says where each set's columns stand."""
        width, rank = sum(map(len, places)), sum(basis.rank for basis in bases)
        root, origin, aliases, first = np.zeros((width, rank)), np.zeros(width), [], 0
        whitener: Any = extended(root.copy()) if any(basis.precise for basis in bases) else root.copy()
        for basis, place in zip(bases, places, strict=True):
            own = np.ix_(place, np.arange(first, first + basis.rank))
            root[own], whitener[own], origin[place] = basis.root, basis.whitener, basis.origin
            first += basis.rank
            for alias in basis.aliases:
                direction = np.zeros(width)
                direction[place] = alias.direction
                column, *parents = place[[alias.column, *alias.parents]].tolist()
                aliases.append(Alias(column, tuple(parents), direction, alias.slack))
        return cls(root, whitener, origin, tuple(aliases), max(basis.condition for basis in bases))

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @property
    def kept(self) -> np.ndarray:
        """Which columns are not aliased."""
        kept = np.ones(len(self.root), dtype=bool)
        kept[[alias.column for alias in self.aliases]] = False
        return kept

    @property
    def precise(self) -> bool:
        return isinstance(self.whitener, DoubleDouble)

    def whiten(self, matrix: Matrix | Stack) -> np.ndarray:
        """The rows in orthonormal coordinates."""
        return matrix.times(self.whitener, self.origin)

    def squared_lengths(self, matrix: Matrix, mixing: np.ndarray | None = None) -> np.ndarray:
        """x' (X'WX)⁻¹ x for each row x, or the squared length of its coordinates times `mixing`."""
        transform = self.whitener if mixing is None else self.whitener @ mixing
        out = np.empty(matrix.rows)
        for rows in matrix.blocks(self.rank):
            coordinates = matrix[rows].times(transform, self.origin)
            out[rows] = np.einsum("ij,ij->i", coordinates, coordinates)
        return out

    def estimable(self, matrix: Matrix | Stack) -> np.ndarray:
        """Whether each row obeys the dependences among the fitted columns."""
        obeys = np.ones(matrix.rows, dtype=bool)
        for alias in self.aliases:
            gaps = np.atleast_2d(matrix.times(alias.direction, self.origin))
            obeys &= (np.abs(gaps) <= alias.slack).all(axis=0)
        return obeys


@dataclass(frozen=True)
class Solution:
    """The regression of m responses on p columns of rank r.

    Attributes:
        coefficients: p × m, zero for aliased columns.
        centred: The same for X − `basis.origin`; only the intercept differs.
        slopes: The same again for the responses less their own origin, which loses no digits to an offset.
        effects: r × m coordinates of the responses (about `sums.origin`); their squares are the sequential
            sums of squares.
        residual_products: m × m; the diagonal is the residual sums of squares.
        exact: Which responses the columns fit to within the rounding of the input.
        sums: The cross-products that were solved, responses last.
    """

    basis: Basis
    coefficients: np.ndarray
    centred: Extended
    slopes: Extended
    effects: np.ndarray
    residual_products: np.ndarray
    exact: np.ndarray
    sums: Accumulator = field(repr=False)

    def residuals(self, matrix: Matrix, response: np.ndarray) -> np.ndarray:
        """The residuals of the first response in some rows."""
        if self.exact[0]:
            return np.zeros(matrix.rows)
        return (response - self.sums.origin[matrix.width]) - matrix.times(
            self.slopes[:, 0], self.basis.origin
        )

    @property
    def rss(self) -> float:
        """The residual sum of squares of the first response."""
        return float(self.residual_products[0, 0])
