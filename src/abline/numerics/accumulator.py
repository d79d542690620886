"""Accumulator: the cross-products of any number of rows, in p × p memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix, Monomial


@dataclass(frozen=True)
class Accumulator:
    """Weighted cross-products of columns about `origin`, in float64 or double-double.

    Without an intercept in column 0, the origin is zero.
    """

    products: Any
    origin: np.ndarray
    rows: int
    monomials: Sequence[Monomial]
    intercept: bool
    dense_at: Sequence[int] = ()
    largest: np.ndarray | None = None  # each column's greatest magnitude, from precise passes

    @classmethod
    def of(cls, matrix: Matrix, weights: np.ndarray | None = None) -> Accumulator:
        with np.errstate(all="ignore"):
            origin = matrix.centre(weights)
            products = matrix.cross_products(weights, origin)
        return cls(products, origin, matrix.rows, matrix.monomials, matrix.intercept, list(matrix.dense_at))

    def again(self, matrix: Matrix, weights: np.ndarray | None) -> Accumulator:
        """Other rows about the same origin, in double-double."""
        largest = np.zeros(matrix.width)
        largest[list(matrix.dense_at)] = [np.abs(rounded(column)).max(initial=0) for column in matrix.dense]
        with np.errstate(all="ignore"):
            products = matrix.cross_products(weights, self.origin, precise=True)
        return replace(self, products=products, rows=matrix.rows, largest=largest)

    def transformed(self, matrix: Matrix, weights: np.ndarray | None, transform: np.ndarray) -> Accumulator:
        """Other rows about the same origin, times `transform`, which must leave the sparse columns alone."""
        dense = list(matrix.times(transform[:, self.dense_at], self.origin).T)
        return replace(self, products=replace(matrix, dense=dense).cross_products(weights), rows=matrix.rows)

    def merge(self, other: Accumulator) -> Accumulator:
        if not self.rows or not other.rows:
            return self if self.rows else other
        # The heavier part keeps its origin, which is then near the mean of both.
        heavy, light = (other, self) if other.weight > self.weight else (self, other)
        largest = (
            None if self.largest is None or other.largest is None else np.fmax(self.largest, other.largest)
        )
        with np.errstate(all="ignore"):
            products = heavy.products + light._about(heavy.origin)
        return replace(heavy, products=products, rows=self.rows + other.rows, largest=largest)

    def subset(self, columns: Sequence[int]) -> Accumulator:
        """Some columns, in the order given. An intercept must stay first."""
        monomials = [self.monomials[column] for column in columns]
        products = self.products[np.ix_(columns, columns)]
        return Accumulator(products, self.origin[list(columns)], self.rows, monomials, self.intercept)

    @property
    def weight(self) -> float:
        """The sum of the weights if there is an intercept, else the number of rows."""
        return float(rounded(self.products)[0, 0]) if self.intercept else self.rows

    @property
    def mean(self) -> np.ndarray:
        """The columns' means if there is an intercept, else zero."""
        if not self.intercept:
            return self.origin
        mean = self.origin + rounded(self.products)[0] / self.weight
        mean[0] = 0.0
        return mean

    def raw_norms(self) -> np.ndarray:
        """The columns' lengths about zero."""
        products = rounded(self.products)
        squares = products.diagonal()
        if self.intercept:
            squares = squares + self.origin * (2 * products[0] + self.origin * products[0, 0])
        return np.sqrt(np.abs(squares))

    def _about(self, origin: np.ndarray) -> Any:
        step = self.origin - origin
        moved = np.flatnonzero(step)
        if not moved.size:
            return self.products
        update = np.outer(step[moved], self.products[0] + 0.5 * self.products[0, 0] * step)
        products = self.products.copy()
        products[moved] += update
        products[:, moved] += update.T
        return products
