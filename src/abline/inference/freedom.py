"""The degrees of freedom of a covariance that is a sum of squares over clusters.

Cluster g adds (p_g'ε)² to a contrast's estimated variance. With Ω_gh the covariance of p_g'ε and p_h'ε under
the working model, Satterthwaite's degrees of freedom are (Σ Ω_gg)² / Σ Ω_gh². Several contrasts are matched
to a Wishart distribution in the same way, which is the HTZ test of Pustejovsky and Tipton (2018).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

CELLS = 1 << 21  # of the arrays for one run of contrasts
MOST_CELLS, CHEAP_CELLS, FEW_CONTRASTS = 1 << 25, 2000, 1000


class Shares(NamedTuple):
    """Of some clusters, each in k coordinates of its own. For a contrast c in those:

    Attributes:
        axes: (G, k, rank), the coordinates' directions; None if they are the basis's.
        own: (G, k, k). Ω_gg is c' own c.
        links: (G, b, k, k). With f_g the b vectors `links` c end to end, Ω_gh is f_g' coupling f_h.
        excess: (G, k, k), what that rule would give for Ω_gg.
    """

    axes: np.ndarray | None
    own: np.ndarray
    links: np.ndarray
    excess: np.ndarray

    def condensed(self) -> Shares:
        """Fewer, made-up clusters with the same sums of squares and products, which are all that matter."""
        if self.axes is not None or len(self.own) <= 2 * self.links[0].size:
            return self

        def root(stack: np.ndarray) -> np.ndarray:
            flat = stack.reshape(len(stack), -1)
            values, vectors = np.linalg.eigh(flat.T @ flat)
            return (vectors * np.sqrt(np.maximum(values, 0))).T.reshape(-1, *stack.shape[1:])

        return Shares(None, root(self.own), root(self.links), root(self.excess))

    def of_contrasts(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For sets of contrasts (n, q, rank): `own` and `excess` (n, G, q, q), and f (n, G, q, b rank)."""
        n, q, rank = contrasts.shape
        flat = contrasts.reshape(n * q, rank).T
        local = flat[None] if self.axes is None else self.axes @ flat
        right = local.reshape(*local.shape[:2], n, q).transpose(2, 0, 1, 3)

        def form(stack: np.ndarray) -> np.ndarray:
            left = (stack @ local).reshape(len(stack), -1, n, q).transpose(2, 0, 3, 1)
            return np.einsum("ngsk,ngkt->ngst", left, right) if q == 1 else left @ right

        links = self.links @ local[:, None]
        if self.axes is not None:
            links = self.axes.mT[:, None] @ links
        return form(self.own), form(self.excess), links.reshape(len(links), -1, n, q).transpose(2, 0, 3, 1)


@dataclass(frozen=True, eq=False)
class Freedom:
    """
    Attributes:
        expected: Σ `own`, in the basis's coordinates.
        entry: Takes a contrast into those, if it comes in the coordinates of a part of the model.
    """

    shares: Sequence[Shares]
    coupling: np.ndarray
    expected: np.ndarray
    clusters: int
    entry: np.ndarray | None = None

    @classmethod
    def of(cls, shares: Shares, coupling: np.ndarray) -> Freedom:
        if shares.axes is None:
            expected = shares.own.sum(axis=0)
        else:
            expected = np.tensordot(shares.axes, shares.own @ shares.axes, ((0, 1), (0, 1)))
        return cls([shares.condensed()], coupling, expected, len(shares.own))

    @classmethod
    def joined(cls, parts: Sequence[Freedom]) -> Freedom:
        """Of all the clusters of these, which have none in common."""
        every = [shares for part in parts for shares in part.shares]
        shares = [own for own in every if own.axes is not None]
        if plain := [own[1:] for own in every if own.axes is None]:
            shares.append(Shares(None, *map(np.concatenate, zip(*plain, strict=True))).condensed())
        expected = np.sum([part.expected for part in parts], axis=0)
        return cls(shares, parts[0].coupling, expected, sum(part.clusters for part in parts))

    def through(self, entry: np.ndarray) -> Freedom:
        """For contrasts in other coordinates, which `@ entry` turns into the present ones."""
        return replace(self, entry=entry if self.entry is None else entry @ self.entry)

    @property
    def cells(self) -> int:
        """How many numbers one contrast needs."""
        return sum(len(part.links) for part in self.shares) * len(self.coupling)

    def single(self, coordinates: np.ndarray) -> np.ndarray:
        """For each row, a contrast. NaN if the clusters show nothing of its variance."""
        contrasts = coordinates if self.entry is None else coordinates @ self.entry
        df, step = np.empty(len(contrasts)), max(CELLS // self.cells, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            contrasts = contrasts / np.hypot.reduce(contrasts, axis=1, keepdims=True)
            contrasts /= np.sqrt(np.einsum("ij,ij->i", contrasts @ self.expected, contrasts))[:, None]
            for first in range(0, len(df), step):
                df[first : first + step] = 2 / self._variance(contrasts[first : first + step, None])
        return np.maximum(df, 1.0)

    def of_many(self, coordinates: np.ndarray) -> np.ndarray:
        """`single`, but very many rows of a wide model all get the least among evenly spaced ones."""
        step = len(coordinates) // max(MOST_CELLS // self.cells, FEW_CONTRASTS) + 1
        if step == 1 or self.cells <= CHEAP_CELLS:
            df = self.single(coordinates)
        else:
            df = np.full(len(coordinates), np.fmin.reduce(self.single(coordinates[::step])))
        return np.where(coordinates.any(axis=1), df, self.clusters - 1)  # a constant needs none

    def joint(self, coordinates: np.ndarray) -> float:
        """The denominator of the F test of q contrasts, η − q + 1. NaN if the clusters are too few."""
        contrasts, q = coordinates if self.entry is None else coordinates @ self.entry, len(coordinates)
        if not q or q > contrasts.shape[1] or not np.isfinite(contrasts).all():
            return np.nan
        directions = np.linalg.qr(contrasts.T).Q
        values, vectors = np.linalg.eigh(directions.T @ self.expected @ directions)
        if values[0] <= 1e-12 * values[-1]:
            return np.nan
        df = q * (q + 1) / self._variance((directions @ vectors / np.sqrt(values)).T[None])[0] - q + 1
        return float(df) if df > 1e-6 else np.nan

    def _variance(self, contrasts: np.ndarray) -> np.ndarray:
        """The summed variances of the entries of each set's estimated covariance, whose mean is I."""
        each = zip(*(part.of_contrasts(contrasts) for part in self.shares), strict=True)
        own, excess, links = (np.concatenate(parts, axis=1) for parts in each)
        n, groups, q, width = links.shape
        coupled = (links.reshape(-1, width) @ self.coupling).reshape(links.shape)
        if groups <= width:
            pairs = coupled.reshape(n, -1, width) @ links.reshape(n, -1, width).mT
            pairs = pairs.reshape(n, groups, q, groups, q).transpose(0, 1, 3, 2, 4)
            across = _spread(pairs.reshape(n, -1, q, q))
        else:  # the same sum over pairs, from moments of single clusters
            moments = coupled.reshape(n, groups, -1).mT @ links.reshape(n, groups, -1)
            moments = moments.reshape(n, q, width, q, width)
            across = np.einsum("nsitj,nsjti->n", moments, moments)
            across += np.einsum("nsitj,ntjsi->n", moments, moments)
        return _spread(own) + np.maximum(across - _spread(excess), 0)


def _spread(blocks: np.ndarray) -> np.ndarray:
    """Σ tr(Ω²) + tr(Ω)² over the blocks (n, G, q, q)."""
    return np.einsum("ngst,ngts->n", blocks, blocks) + np.square(np.einsum("ngss->ng", blocks)).sum(axis=1)
