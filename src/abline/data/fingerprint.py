"""Noticing that a query, which has no date to look at as a file has, no longer gives the same rows."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from abline.data.columns import Chunk, Column, Labels
from abline.results.errors import AblineError

WRAP = 1 << 64


@dataclass(frozen=True)
class Fingerprint:
    """Two sums for each column: one of its values alone, and one of their order too.

    They add over chunks, so they do not depend on where the chunks end.
    """

    rows: int = 0
    sums: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, chunk: Chunk) -> Fingerprint:
        places = np.arange(2 * chunk.start + 1, 2 * (chunk.start + chunk.size), 2, dtype=np.uint64)
        words = {name: _words(column) for name, column in chunk.columns.items()}
        return cls(chunk.size, {name: (int(each.sum()), int(each @ places)) for name, each in words.items()})

    def __add__(self, other: Fingerprint) -> Fingerprint:
        sums = dict(self.sums)
        for name, (values, order) in other.sums.items():
            earlier = sums.get(name, (0, 0))
            sums[name] = (earlier[0] + values) % WRAP, (earlier[1] + order) % WRAP
        return Fingerprint(self.rows + other.rows, sums)


@dataclass
class Watch:
    """Holds every pass to the first one that read each column."""

    what: str
    steadying: str  # how to make such a query repeatable
    rows: int | None = None
    sums: dict[str, tuple[int, int]] = field(default_factory=dict)
    steady: set[str] = field(default_factory=set)  # the columns that have come twice in one order

    def require_same(self, found: Fingerprint, in_order: bool) -> None:
        """A sum over rows does not need them `in_order`, so a join may shuffle them as it likes."""
        if self.rows is None:
            self.rows = found.rows
        if found.rows != self.rows:
            raise self.changed(f"has {found.rows:,} rows now, and had {self.rows:,}")
        for name, (values, order) in found.sums.items():
            if name in self.sums and in_order and order == self.sums[name][1]:
                self.steady.add(name)
            first = self.sums.setdefault(name, (values, order))
            if values != first[0]:
                raise self.changed(f"has other values in column {name!r} than it had")
            if in_order and order != first[1]:
                raise AblineError(
                    f"{self.what} gives its rows in another order each time it is read, and this needs them "
                    f"in one order. {self.steadying}, and fit the model again."
                )

    def changed(self, how: str) -> AblineError:
        return AblineError(
            f"{self.what} {how} when it was first read. If its data has changed, fit the model again. If it "
            f"is not repeatable: {self.steadying[0].lower()}{self.steadying[1:]}."
        )


def _words(column: Column) -> np.ndarray:
    if isinstance(column, Labels):
        codes = [zlib.crc32(level.encode(errors="replace")) + 1 for level in column.levels]
        return np.array([*codes, 0], dtype=np.uint64)[column.codes]
    bits = column.values.view(np.uint64)
    return bits ^ (bits >> np.uint64(29))  # so that changes of sign or exponent do not wrap away
