"""Parameters for the covariance matrices of random effects, as good on the boundary as inside it.

Each matrix is Q T T'Q', with Q the eigenvectors at the last point visited and T lower triangular. No entry
of T is bounded: a variance of zero is then a smooth minimum, which Newton's method finds as it does any
other, and a false zero is a saddle. T's diagonal is sinh of the parameters, so large variances are in effect
on the log scale. Z should be scaled so that an average level's cross-products are the identity.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

ZERO = 1e-4  # a standard deviation that is so small a share of a level's standard error is none


class Block(NamedTuple):
    """Some of a factor's columns, whose effects are correlated with each other and with no others."""

    factor: int
    columns: slice

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start


@cache
def lower(width: int) -> tuple[np.ndarray, ...]:
    return np.tril_indices(width)


class _Chart:
    """Coordinates for one block, about the root given."""

    def __init__(self, root: np.ndarray) -> None:
        self.axes, sds, _ = np.linalg.svd(root)
        self.at = lower(len(sds))
        sds[sds < ZERO] = 0.0
        self.centre, scales = np.diag(np.arcsinh(sds))[self.at], np.hypot(1.0, sds)
        self.inside = sds[self.at[1]] > 0
        self.scales = np.tril(scales[:, None] / scales, -1)

    def root(self, point: np.ndarray) -> np.ndarray:
        below, angles = self._parts(point)
        return self.axes @ (below * np.cosh(angles) + np.diag(np.sinh(angles)))

    def pull(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """From derivatives with respect to the root, in the last two axes, to those for the parameters."""
        (below, angles), turned = self._parts(point), self.axes.T @ gradient
        out, every = turned * self.scales * np.cosh(angles), range(len(angles))
        out[..., every, every] = (turned * (below * np.sinh(angles) + np.diag(np.cosh(angles)))).sum(axis=-2)
        return out[..., self.at[0], self.at[1]]

    def _parts(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        square = np.zeros_like(self.scales)
        square[self.at] = point
        return square * self.scales, square.diagonal()


class Charts:
    """Coordinates for all the blocks, about these roots: one for each factor."""

    def __init__(self, blocks: Sequence[Block], roots: Sequence[np.ndarray]) -> None:
        self.blocks, self.widths = blocks, [len(root) for root in roots]
        self.charts = [_Chart(roots[factor][own, own]) for factor, own in blocks]
        self.centre = np.concatenate([np.zeros(0), *(chart.centre for chart in self.charts)])
        ends = np.cumsum([len(chart.centre) for chart in self.charts])
        self.parts = [
            slice(end - len(chart.centre), end) for chart, end in zip(self.charts, ends, strict=True)
        ]

    @property
    def inside(self) -> np.ndarray:
        """Which parameters belong to directions that have some variance at the centre."""
        return np.concatenate([chart.inside for chart in self.charts])

    def roots(self, point: np.ndarray) -> list[np.ndarray]:
        roots = [np.zeros((width, width)) for width in self.widths]
        for (factor, own), chart, part in zip(self.blocks, self.charts, self.parts, strict=True):
            roots[factor][own, own] = chart.root(point[part])
        return roots

    def pull(self, point: np.ndarray, gradients: Sequence[np.ndarray]) -> np.ndarray:
        """From derivatives with respect to each factor's root to those for the parameters."""
        pieces = zip(self.blocks, self.charts, self.parts, strict=True)
        pulled = [chart.pull(point[part], gradients[f][..., own, own]) for (f, own), chart, part in pieces]
        return np.concatenate([np.zeros((*gradients[0].shape[:-2], 0)), *pulled], axis=-1)


def unit_covariances(blocks: Sequence[Block], widths: Sequence[int]) -> list[tuple[int, int, np.ndarray]]:
    """For each variance and covariance: its block, its factor, and the derivative of that factor's matrix."""
    found = []
    for place, (factor, columns) in enumerate(blocks):
        for row, column in np.transpose(lower(blocks[place].width)) + columns.start:
            unit = np.zeros((widths[factor],) * 2)
            unit[row, column] = unit[column, row] = 1.0
            found.append((place, factor, unit))
    return found
