"""A = I + Z'WZ for weights and loadings that change from one step to the next.

Effects are lists with an array for each factor, k × levels. Z already includes the roots of the covariances.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np

from abline.numerics.covariance.cholesky import Cholesky
from abline.numerics.covariance.effects import Grouping, Posterior, overlaps
from abline.numerics.covariance.one_factor import LevelBlocks
from abline.numerics.covariance.several_factors import MOST_DENSE, Selected, arranged
from abline.results.errors import AblineError


class Penalised(Protocol):
    """The factorised A."""

    @property
    def log_determinant(self) -> float: ...

    @property
    def posterior(self) -> Posterior: ...

    def solve(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """A⁻¹ times vectors given as k × any × levels for each factor."""

    def pulled(self, z: Sequence[Grouping]) -> list[np.ndarray]:
        """The entries of A⁻¹z at each fitted row's own effects: k × rows for each factor."""


Factorise = Callable[[Sequence[Grouping], np.ndarray], Penalised]


def factoriser(groupings: Sequence[Grouping]) -> Factorise:
    """For these groups, with any loadings and weights. It raises LinAlgError if A is indefinite."""
    return _Diagonal.of if len(groupings) == 1 else _Arrangement(groupings)


@dataclass(frozen=True)
class _Diagonal:
    """One factor, for which A is block diagonal. `inverse` is k × k × levels."""

    inverse: np.ndarray
    log_determinant: float

    @classmethod
    def of(cls, z: Sequence[Grouping], weights: np.ndarray) -> _Diagonal:
        (own,), log_determinant = z, 0.0
        work, weighed = np.empty((own.width, own.width, own.levels)), own.columns * weights
        for a, b in combinations_with_replacement(range(own.width), 2):
            work[a, b] = work[b, a] = np.bincount(own.codes, weighed[a] * own.columns[b], own.levels) + (
                a == b
            )
        for place in range(own.width):  # the sweep operator, on all levels at once
            pivot = work[place, place].copy()
            if not (pivot > 0).all():
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            log_determinant += np.log(pivot).sum()
            row = work[place] / pivot
            work -= work[:, place, None] * row
            work[place] = work[:, place] = row
            work[place, place] = -1 / pivot
        return cls(-work, log_determinant)

    @property
    def posterior(self) -> Posterior:
        return LevelBlocks(self.inverse.transpose(2, 0, 1))

    def solve(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [np.einsum("abl,b...l->a...l", self.inverse, parts[0])]

    def pulled(self, z: Sequence[Grouping]) -> list[np.ndarray]:
        return [z[0].times(self.inverse)]


class _Arrangement:
    """Several factors: the cell of A that each row adds to, for each pair of its effects."""

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        self.numbers, self.pattern = arranged(groupings, overlaps(groupings))
        if self.pattern.dense_size > MOST_DENSE:
            raise AblineError(
                f"The crossed factors tie {self.pattern.dense_size:,} random effects to one another, and the "
                f"limit for this family is {MOST_DENSE:,}. Drop random slopes, merge rare levels, or "
                "fit a part of the data."
            )
        at = np.vstack([own[z.codes].T for own, z in zip(self.numbers, groupings, strict=True)])
        pairs = combinations_with_replacement(range(len(at)), 2)
        self.places = {(a, b): self.pattern.places(at[a], at[b]) for a, b in pairs}
        self.diagonal = self.pattern.places(*[np.arange(self.pattern.size)] * 2)

    def __call__(self, z: Sequence[Grouping], weights: np.ndarray) -> Penalised:
        columns, cells = np.vstack([own.columns for own in z]), self.pattern.zeros()
        weighed = columns * weights
        for (a, b), places in self.places.items():
            np.add.at(cells, places, weighed[a] * columns[b])
        cells[self.diagonal] += 1.0
        return _Sparse(self, Cholesky(self.pattern, cells))


@dataclass(frozen=True)
class _Sparse:
    arrangement: _Arrangement
    factor: Cholesky

    @property
    def log_determinant(self) -> float:
        return self.factor.log_determinant

    @cached_property
    def posterior(self) -> Selected:
        return Selected(self.arrangement.numbers, self.factor, self.factor.inverse())

    def solve(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        numbers = self.arrangement.numbers
        right = np.empty((self.factor.pattern.size, *parts[0].shape[1:-1]))
        for own, part in zip(numbers, parts, strict=True):
            right[own.T] = np.moveaxis(part, -1, 1)
        solved = (
            self.factor.solve(right.reshape(len(right), -1)).reshape(right.shape) if right.size else right
        )
        return [np.moveaxis(solved[own.T], 1, -1) for own in numbers]

    def pulled(self, z: Sequence[Grouping]) -> list[np.ndarray]:
        columns = np.vstack([own.columns for own in z])
        out = np.zeros_like(columns)
        for (a, b), places in self.arrangement.places.items():
            entries = self.posterior.inverse[places]
            out[a] += entries * columns[b]
            if a != b:
                out[b] += entries * columns[a]
        return np.split(out, np.cumsum([own.width for own in z])[:-1])
