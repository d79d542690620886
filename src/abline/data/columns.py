"""The two kinds of column that every source yields, and a chunk of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from abline.data.collation import english_order
from abline.data.zones import NAIVE, clock_times, instants_at

Rows: TypeAlias = slice | np.ndarray
Order: TypeAlias = Literal["text", "numeric", "declared"]


@dataclass(frozen=True, slots=True)
class Numbers:
    """A numeric column in its stored type, so that it is converted a chunk at a time.

    `absent` marks the missing entries of integers, which have no NaN. Dates count days from 1970 and
    datetimes seconds. The `zone` of datetimes is a name or `NAIVE`; with None, a fit reads them as it read
    its own. A `duration` is a number of seconds.
    """

    stored: np.ndarray
    absent: np.ndarray | None = None
    unit: Literal["number", "date", "datetime"] = "number"
    zone: str | None = None
    duration: bool = False

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Rows) -> Numbers:
        absent = None if self.absent is None else self.absent[rows]
        return Numbers(self.stored[rows], absent, self.unit, self.zone, self.duration)

    @property
    def values(self) -> np.ndarray:
        """Float64, with NaN for missing. It may be the user's own buffer: never write to it."""
        values = self.stored.astype(np.float64, copy=False)
        return values if self.absent is None else np.where(self.absent, np.nan, values)

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.stored) if self.absent is None else self.absent

    def show(self, row: int) -> str:
        return "NA" if self[row : row + 1].missing[0] else self._texts(self.stored[row : row + 1])[0]

    def as_labels(self) -> Labels:
        """A level for each distinct value. Integers stay exact, so long identifiers do not collide."""
        present = ~self.missing
        codes = np.full(len(self), -1, dtype=np.intp)
        distinct, codes[present] = _distinct(self.stored[present])
        return Labels.of(codes, self._texts(distinct), "numeric" if self.unit == "number" else "text")

    def _texts(self, values: np.ndarray) -> list[str]:
        if self.zone and self.zone != NAIVE:
            clock = clock_times(values, self.zone)
            texts = replace(self, zone=NAIVE)._texts(clock)
            for row in np.flatnonzero(np.abs(instants_at(clock, self.zone) - values) > 1):
                minutes = round((clock[row] - values[row]) / 60)  # the hour that comes twice in autumn
                texts[row] += f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
            return texts
        if self.unit != "number":
            ticks, step = (np.floor(values), "D") if self.unit == "date" else (np.rint(values * 1e6), "us")
            stamps = ticks.astype(np.int64).astype(f"datetime64[{step}]").astype(str).tolist()
            return [stamp.replace("T", " ").removesuffix(".000000") for stamp in stamps]
        if values.dtype.kind != "f":
            return list(map(str, values.tolist()))
        if values.dtype.itemsize < 8:
            values = values.astype(str).astype(np.float64)  # 0.1 in float32 is named 0.1
        return [number_label(value) for value in values.tolist()]


@dataclass(frozen=True, slots=True)
class Labels:
    """A factor: `codes` index `levels`, and -1 is missing.

    The levels may be in any order, and some unused, unless `order` is `declared`. Booleans are `logical`,
    with the levels FALSE and TRUE.
    """

    codes: np.ndarray
    levels: Sequence[str]
    order: Order = "text"
    ordered: bool = False
    logical: bool = False

    @classmethod
    def of(cls, codes: np.ndarray, texts: Sequence[str], order: Order, ordered: bool = False) -> Labels:
        """Labels from texts of which several may be the same."""
        levels = tuple(dict.fromkeys(texts))
        labels = cls(codes, texts, order, ordered)
        return labels if len(levels) == len(texts) else labels.recoded(levels)

    @classmethod
    def of_truth(cls, truth: np.ndarray, missing: np.ndarray | None = None) -> Labels:
        codes = truth.astype(np.intp)
        if missing is not None:
            codes = np.where(missing, -1, codes)
        return cls(codes, ("FALSE", "TRUE"), "declared", logical=True)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> Labels:
        return Labels(self.codes[rows], self.levels, self.order, self.ordered, self.logical)

    @property
    def missing(self) -> np.ndarray:
        return self.codes < 0

    def show(self, row: int) -> str:
        return "NA" if self.codes[row] < 0 else self.levels[self.codes[row]]

    def as_labels(self) -> Labels:
        return self

    def texts(self) -> np.ndarray:
        """The label of each row, with None for missing."""
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def recoded(self, levels: Sequence[str]) -> Labels:
        """The same labels on other levels. A label that is not among them becomes missing."""
        place = {level: code for code, level in enumerate(levels)}
        lookup = np.array([*(place.get(level, -1) for level in self.levels), -1], dtype=np.intp)
        return replace(self, codes=lookup[self.codes], levels=levels)

    def tidied(self) -> Labels:
        """Without unused levels, and with the rest in R's order."""
        used = [level for level, rows in zip(self.levels, self.counts(), strict=True) if rows]
        return self.recoded(in_order(used, self.order))


Column: TypeAlias = Numbers | Labels


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive rows of some columns; `start` is the position of the first in the whole table."""

    columns: dict[str, Column]
    start: int
    size: int

    def __getitem__(self, rows: slice) -> Chunk:
        first, last, _ = rows.indices(self.size)
        return Chunk({name: c[rows] for name, c in self.columns.items()}, self.start + first, last - first)

    def split(self, most: int) -> Iterator[Chunk]:
        """Chunks of nearly equal size, with at most so many rows. None if this one is empty."""
        pieces = -(-self.size // most)
        for piece in range(pieces):
            yield self[piece * self.size // pieces : (piece + 1) * self.size // pieces]


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse. Integers in a narrow range are counted, which beats sorting."""
    if values.dtype.kind == "i" and values.size and int(values.max()) - int(values.min()) < values.size:
        steps = values.astype(np.intp) - values.min()
        used = np.bincount(steps) > 0
        return np.flatnonzero(used) + values.min(), (np.cumsum(used) - 1)[steps]
    return np.unique(values, return_inverse=True)


def number_label(value: float) -> str:
    return f"{value:.0f}".replace("-0", "0") if value.is_integer() and abs(value) < 1e17 else f"{value:.15g}"


def in_order(levels: Sequence[str], order: Order) -> tuple[str, ...]:
    if order == "declared":
        return tuple(levels)
    return tuple(sorted(levels, key=float) if order == "numeric" else sorted(levels, key=english_order))


def concatenate(parts: Sequence[Column]) -> Column:
    """One column from its parts in several chunks."""
    if len(parts) == 1:
        return parts[0]
    labels = [part for part in parts if isinstance(part, Labels)]
    if labels:
        levels = tuple(dict.fromkeys(level for part in labels for level in part.levels))
        same = all(part.levels is labels[0].levels for part in labels)
        codes = [part.codes if same else part.recoded(levels).codes for part in labels]
        return replace(labels[0], codes=np.concatenate(codes), levels=levels)
    numbers = [part for part in parts if isinstance(part, Numbers)]
    if all(part.stored.dtype.kind in "iu" for part in numbers):
        absent = np.concatenate([part.missing for part in numbers])
        stored = np.concatenate([part.stored for part in numbers])
        return replace(numbers[0], stored=stored, absent=absent if absent.any() else None)
    floats = [part.stored if part.absent is None else part.values for part in numbers]
    return replace(numbers[0], stored=np.concatenate(floats), absent=None)
