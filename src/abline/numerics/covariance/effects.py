"""The terms in which mixed models are solved.

y = Xβ + ZΛu + ε, where u and ε are independent with variance σ², so V = I + ZΛΛ'Z' (Bates and others, 2015).
Each grouping factor has k columns of Z for each of its levels, and one k × k root that Λ repeats. The
penalised cross-products are A = I + Λ'Z'ZΛ, whose determinant is V's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Grouping:
    """One factor's part of Z: row i has `columns[:, i]` in the k columns of level `codes[i]`."""

    codes: np.ndarray
    levels: int
    columns: np.ndarray

    @property
    def width(self) -> int:
        return len(self.columns)

    def times(self, effects: np.ndarray) -> np.ndarray:
        """Z @ effects, for effects of shape k × any × levels; any × rows."""
        first, *others = (
            part.take(self.codes, axis=-1) * z for part, z in zip(effects, self.columns, strict=True)
        )
        return sum(others, first)

    def sums(self, columns: np.ndarray) -> np.ndarray:
        """Z' @ columns.T, as k × columns × levels."""
        return _sums(self.columns, columns, self.codes, self.levels)


def times(z: Sequence[Grouping], effects: Sequence[np.ndarray]) -> np.ndarray:
    """Z @ effects, over all the factors."""
    first, *others = (own.times(part) for own, part in zip(z, effects, strict=True))
    return sum(others, first)


def sums(z: Sequence[Grouping], values: np.ndarray) -> list[np.ndarray]:
    """Z' @ values, for one value in each row."""
    return [own.sums(values[None])[:, 0] for own in z]


def probes(levels: int, most: int) -> np.ndarray:
    """Vectors over the levels, as rows, whose outer products sum to the identity.

    With more levels than `most`, several share a vector under random signs, and that holds on average.
    """
    vectors, every = np.zeros((min(levels, most), levels)), np.arange(levels)
    vectors[every % len(vectors), every] = np.random.default_rng(0).choice([-1.0, 1.0], levels)
    return vectors


@dataclass(frozen=True)
class Overlap:
    """The blocks of Z'Z between two factors: `blocks[i]` joins their levels `left[i]` and `right[i]`."""

    factors: tuple[int, int]
    left: np.ndarray
    right: np.ndarray
    blocks: np.ndarray


def overlaps(groupings: Sequence[Grouping]) -> list[Overlap]:
    """For each pair of factors, and each with itself."""
    found = []
    for a, first in enumerate(groupings):
        for b, second in enumerate(groupings[: a + 1]):
            if a == b:
                cells, codes = np.arange(first.levels) * (first.levels + 1), first.codes
            else:
                cells, codes = np.unique(first.codes * second.levels + second.codes, return_inverse=True)
            blocks = _sums(first.columns, second.columns, codes, len(cells))
            left, right = np.divmod(cells, second.levels)
            found.append(Overlap((a, b), left, right, np.ascontiguousarray(blocks.transpose(2, 0, 1))))
    return found


def _sums(left: np.ndarray, right: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    sums = [np.bincount(codes, a * b, count) for a in left for b in right]
    return np.reshape(sums, (len(left), len(right), count))


@dataclass(frozen=True)
class Solved:
    """What the deviance and its gradient need, for one Λ.

    Attributes:
        products: [X y]'V⁻¹[X y].
        scores: Z'V⁻¹[X y] for each factor, as k × columns × levels.
        traces: Half the derivative of `log_determinant` with respect to each factor's root.
    """

    log_determinant: float
    products: np.ndarray
    scores: Sequence[np.ndarray]
    traces: Sequence[np.ndarray]
    posterior: Posterior


class Posterior(Protocol):
    """A⁻¹, the covariance of u given the data and β, over σ²."""

    def blocks(self, factor: int) -> np.ndarray:
        """Its diagonal blocks for one factor: levels × k × k."""

    def form(self, parts: Sequence[np.ndarray]) -> float:
        """v'A⁻¹v, for a vector given as k × levels for each factor."""

    def coloured(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """A root of A⁻¹ times such a vector, which turns standard normal values into a draw."""

    def variances(self, groupings: Sequence[Grouping]) -> np.ndarray:
        """z'A⁻¹z for each row z of these groupings."""


class System(Protocol):
    """The cross-products of one data set."""

    overlaps: Sequence[Overlap]
    has_determinant: bool

    def solve(self, roots: Sequence[np.ndarray]) -> Solved: ...
