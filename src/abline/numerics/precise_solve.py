"""Solving double-double cross-products, and deciding which columns are aliased.

A column is aliased if what is left of it, after the columns to its left, is no more than the rounding of
the input could explain.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from abline.numerics.accumulator import Accumulator
from abline.numerics.double_double import DoubleDouble, extended, rounded
from abline.numerics.matrix import Atom, Monomial
from abline.numerics.solution import Alias, Basis, Solution
from abline.results.errors import AblineError

RESOLUTION = 3e-15  # the square root of what double-double cross-products can resolve, with a margin
SMALLEST, LARGEST = 1e-130, 1e130
FLOAT64_SUFFICES = 1e4  # the condition number up to which per-row results keep 12 digits without help


class OutOfRange(AblineError):
    """A column whose squares would overflow or vanish."""

    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column

    def __str__(self) -> str:
        return self.about(f"Column {self.column + 1} of the model")

    @staticmethod
    def about(name: str) -> str:
        return f"{name} is too large or too small to square, outside {SMALLEST:g} to {LARGEST:g}. Rescale it."


def rounding_of(monomials: Sequence[Monomial]) -> np.ndarray:
    return np.array([sum(atom.rounding for atom in monomial) for monomial in monomials], dtype=float)


def solve_precisely(sums: Accumulator, responses: int = 1) -> Solution:
    _require_range(sums)
    elimination = _Elimination(sums, len(sums.origin) - responses)
    elimination.run(0, elimination.q)
    return elimination.solution()


def _require_range(sums: Accumulator) -> None:
    faulty = ~np.isfinite(sums.products.high.diagonal())
    if sums.largest is not None:
        faulty |= (sums.largest > LARGEST) | ((sums.largest > 0) & (sums.largest < SMALLEST))
    if faulty.any():
        raise OutOfRange(int(np.argmax(faulty)))


class _Elimination:
    """Cholesky's method on [G | I], recursive so that BLAS does the work.

    When row j is done, its left half is row j of the factor and its right half is column j of the factor's
    inverse. The rows of responses and aliased columns are left undivided: their right halves are the
    combinations of columns that give their residuals.
    """

    def __init__(self, sums: Accumulator, p: int) -> None:
        self.sums, self.p, self.q = sums, p, len(sums.origin)
        lengths = np.sqrt(sums.products.high.diagonal())
        self.scale = np.ldexp(1.0, -np.frexp(lengths)[1])
        self.lengths = lengths * self.scale
        self.noise = rounding_of(sums.monomials) * sums.raw_norms() * self.scale
        self.gram = sums.products.scaled(self.scale).scaled(self.scale[:, None])
        self.rows = DoubleDouble(np.hstack([np.zeros((self.q, self.q)), np.eye(self.q)]))
        self.rows[:, : self.q] = self.gram
        self.dependent = np.zeros(self.q, dtype=bool)

    def run(self, first: int, last: int) -> None:
        if last - first > 1:
            middle = (first + last) // 2
            self.run(first, middle)
            pivots = first + np.flatnonzero(~self.dependent[first : min(middle, self.p)])
            if pivots.size:
                active = slice(middle, self.q + middle)
                self.rows[middle:last, active] -= self.rows[pivots, middle:last].T @ self.rows[pivots, active]
            self.run(middle, last)
        elif last > first:
            self.dependent[first] = self._is_dependent(first)
            if first < self.p and not self.dependent[first]:
                self.rows[first] = self.rows[first] * (1.0 / self.rows[first, first].sqrt())

    def _is_dependent(self, column: int) -> bool:
        left = np.sqrt(max(self.rows.high[column, column], 0.0))
        combination = self.rows[column, self.q :]
        sizes = np.abs(combination.high)
        if left <= RESOLUTION * (sizes @ self.lengths):
            return True
        return bool(left <= sizes @ self.noise and left <= self._rounding_error(combination))

    def _rounding_error(self, combination: DoubleDouble) -> float:
        """How far rounding the input could move a combination of columns.

        The powers of a variable all move together when it is rounded, so their errors largely cancel. That
        is why a cubic in epoch seconds is not aliased.
        """
        degrees: dict[Atom, np.ndarray] = defaultdict(lambda: np.zeros(self.q))
        for column in np.flatnonzero(combination.high).tolist():
            for atom in self.sums.monomials[column]:
                degrees[atom][column] += 1
        moves = combination[None] * np.array(list(degrees.values()))
        if self.sums.intercept:
            moves[:, :1] += moves @ (self.sums.origin * self.scale / self.scale[0])[:, None]
        squares = ((moves @ self.gram) * moves) @ np.ones((self.q, 1))
        return float(np.sqrt(np.abs(squares.high[:, 0])) @ [atom.rounding for atom in degrees])

    def solution(self) -> Solution:
        p, q, sums, scale = self.p, self.q, self.sums, self.scale
        kept, exact = np.flatnonzero(~self.dependent[:p]), self.dependent[p:]
        inverse = self.rows[kept, q : q + p].T
        whitener = inverse.scaled(scale[:p, None])
        slopes = (-self.rows[p:, q : q + p].T).scaled(scale[:p, None] / scale[p:])
        effects = self.rows.high[kept, p:q] / scale[p:]
        residual_products = np.triu(self.rows.high[p:, p:q]) / scale[p:] / scale[p:, None]
        residual_products += np.triu(residual_products, 1).T
        residual_products[exact], residual_products[:, exact] = 0.0, 0.0
        centred = slopes.copy()
        if sums.intercept:
            centred[0] += sums.origin[p:]
        for response in np.flatnonzero(exact).tolist():
            self._drop_rounding_noise(centred[:, response], effects[:, response], p + response)
        coefficients, root = self._uncentred(centred), self._uncentred(whitener)
        if sums.intercept:
            floor = (
                RESOLUTION / 10 * (np.abs(sums.origin[:p]) @ np.abs(centred.high) + np.abs(centred.high[0]))
            )
            coefficients[0, exact & (np.abs(coefficients[0]) <= floor)] = 0.0
        condition = float((self.lengths[:p] @ np.abs(inverse.high)).max(initial=1))
        aliases = tuple(self._alias(int(column)) for column in np.flatnonzero(self.dependent[:p]))
        held = rounded if condition <= FLOAT64_SUFFICES else extended
        basis = Basis(root, held(whitener), sums.origin[:p], aliases, condition)
        return Solution(
            basis, coefficients, held(centred), held(slopes), effects, residual_products, exact, sums
        )

    def _uncentred(self, centred: DoubleDouble) -> np.ndarray:
        values = centred.high.copy()
        if self.sums.intercept:
            # Scaled first, since a product's error is relative to the largest entries of its operands.
            origin, scale = self.sums.origin[: self.p], self.scale[: self.p]
            values[:1] = (centred[:1] - (origin * scale)[None] @ centred.scaled(1 / scale[:, None])).high
        return values

    def _drop_rounding_noise(self, centred: DoubleDouble, effects: np.ndarray, response: int) -> None:
        """In an exact fit, what is smaller than the response's rounding is zero."""
        noise = self.noise[response] / self.scale[response] / 10
        idle = np.abs(centred.high) * (self.lengths / self.scale)[: self.p] <= noise
        idle[:1] &= not self.sums.intercept
        centred[idle] = 0.0
        effects[np.abs(effects) <= noise] = 0.0

    def _alias(self, column: int) -> Alias:
        combination = self.rows.high[column, self.q : self.q + self.p]
        shares = np.abs(combination) * self.lengths[: self.p]
        noise = np.abs(combination) @ self.noise[: self.p]
        direction = combination * self.scale[: self.p] / self.scale[column]
        slack = (1e-8 * shares.sum() + 30 * noise) / self.scale[column] / np.sqrt(self.sums.weight)
        parents = shares > 1e-6 * shares[column] + noise
        if self.sums.intercept:
            parents[0] = abs(direction[0] - self.sums.origin[: self.p] @ direction) > slack
        parents[column] = False
        return Alias(column, tuple(np.flatnonzero(parents).tolist()), direction, float(slack))
