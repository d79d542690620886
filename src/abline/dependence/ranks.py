"""The ranks of a matrix's columns, among all their values or among the rows that another column has."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.numerics.threads import map_threads


@dataclass(frozen=True, eq=False)
class Ranks:
    """Arrays of variables × rows.

    Attributes:
        order: The rows by value, the missing ones last.
        first: How many values are smaller, or -1 where the value is missing.
        after: How many are smaller or equal, or -1.
    """

    order: np.ndarray
    first: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Ranks:
        """From rows × variables with NaN for missing."""
        ranks = cls(*np.empty((3, *values.T.shape), dtype=np.int32))

        def fill(column: int) -> None:
            own = values[:, column]
            order = np.argsort(np.nan_to_num(own, nan=np.inf))  # NaN would slow the sort
            ranked = own[order]
            edges = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1], [True]]))
            ranks.order[column] = order
            for out, ends in ((ranks.first, edges[:-1]), (ranks.after, edges[1:])):
                out[column, order] = np.where(np.isnan(ranked), -1, np.repeat(ends, np.diff(edges)))

        map_threads(fill, range(values.shape[1]), len(values))
        return ranks

    def midranks(self) -> np.ndarray:
        """From 1, with ties averaged and NaN for missing."""
        return np.where(self.first < 0, np.nan, (self.first + 1.0 + self.after) / 2)

    def among(self, columns: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`first` and `after` of some columns, each counting only the rows marked in its row of `kept`."""
        reached = np.zeros((len(kept), kept.shape[1] + 1), dtype=np.int32)
        np.cumsum(np.take_along_axis(kept, self.order[columns], axis=1), axis=1, out=reached[:, 1:])
        first, after = (np.take_along_axis(reached, v[columns], axis=1) for v in (self.first, self.after))
        return first, after

    def tie_sums(self) -> np.ndarray:
        """Σ t(t − 1) and Σ t(t − 1)(t − 2) over the ties of variable i in the rows that have variable j."""
        width, present = len(self.order), self.first >= 0
        sums, gappy = np.zeros((2, width, width)), np.flatnonzero(~present.all(axis=1))
        for column in np.flatnonzero((self.after - self.first > 1).any(axis=1)):
            rows = self.order[column, : present[column].sum()]
            starts = np.flatnonzero(np.diff(self.first[column, rows], prepend=-1))
            sums[:, column] = _falling_sums(np.diff(starts, append=len(rows))[None].astype(float))
            if len(gappy):
                sizes = np.add.reduceat(present[np.ix_(gappy, rows)], starts, axis=1, dtype=float)
                sums[:, column, gappy] = _falling_sums(sizes)
        return sums


def _falling_sums(sizes: np.ndarray) -> np.ndarray:
    pairs = sizes * (sizes - 1)
    return np.array([pairs.sum(axis=1), (pairs * (sizes - 2)).sum(axis=1)])
