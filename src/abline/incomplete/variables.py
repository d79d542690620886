"""A table's columns as variables that can predict each other, and the columns that cannot."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.columns import Column, Labels
from abline.data.convert import OpaqueColumn, to_floats
from abline.data.open import open_source
from abline.data.source import Source
from abline.results.errors import AblineError, name_list, suggestion
from abline.results.wording import listing

MOST_LEVELS = 200
IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|key|index|row|rownames?|no|nr)|id[\W_].*|unnamed: \d+|)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, with a factor's unused levels dropped."""

    name: str
    column: Column

    @property
    def levels(self) -> Sequence[str]:
        """Empty for numbers."""
        return self.column.levels if isinstance(self.column, Labels) else ()

    @property
    def numeric(self) -> bool:
        return not isinstance(self.column, Labels)

    @cached_property
    def gaps(self) -> np.ndarray:
        return self.column.missing

    @cached_property
    def absent(self) -> np.ndarray:
        """The positions of the rows that lack it."""
        return np.flatnonzero(self.gaps)

    @cached_property
    def present(self) -> np.ndarray:
        return np.flatnonzero(~self.gaps)

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers, or a factor's codes, with NaN in the gaps."""
        if isinstance(self.column, Labels):
            return np.where(self.gaps, np.nan, self.column.codes)
        return to_floats(self.column, self.name)

    @cached_property
    def constant(self) -> bool:
        return not len(self.present) or np.ptp(self.values[self.present]) == 0

    @cached_property
    def scale(self) -> float:
        """The standard deviation of the observed values, or 1 if they do not vary."""
        if self.constant:
            return 1.0
        seen = self.values[self.present]
        return float(np.ptp(seen) * np.std((seen - seen[0]) / np.ptp(seen)))

    @cached_property
    def block(self) -> np.ndarray:
        """Its columns as a predictor: standardised, or centred indicators of all but the commonest level."""
        block = self.block_of(self.values)
        block[self.absent] = np.nan
        return block

    def block_of(self, values: np.ndarray) -> np.ndarray:
        """`block` at other values."""
        if not isinstance(self.column, Labels):
            return ((values - self.values[self.present].mean()) / self.scale)[:, None]
        counts = self.column.counts()
        shown = np.delete(np.arange(len(counts)), counts.argmax())
        return (values[:, None] == shown) - counts[shown] / counts.sum()

    @cached_property
    def by_frequency(self) -> tuple[np.ndarray, np.ndarray]:
        """The rank of each observed row's level, the commonest 0, and a row that has each rank."""
        _, first, codes, counts = np.unique(
            self.values[self.present], return_index=True, return_inverse=True, return_counts=True
        )
        order = np.argsort(-counts, kind="stable")
        return np.argsort(order)[codes], self.present[first[order]]

    @cached_property
    def identifier(self) -> bool:
        """Mostly distinct labels, or distinct whole numbers under a name such as `id`.

        A run of whole numbers under another name may be a year or a trial, which a model must keep.
        """
        if not self.numeric:
            return len(self.levels) > min(max(10, len(self.present) / 2), MOST_LEVELS)
        seen = self.values[self.present]
        if not IDENTIFIER.fullmatch(self.name) or len(seen) < 2:
            return False
        return bool((seen == np.rint(seen)).all()) and len(np.unique(seen)) == len(seen)


@dataclass(frozen=True, eq=False)
class Variables:
    """Every readable column of a table."""

    all: tuple[Variable, ...]
    size: int
    notes: tuple[str, ...]

    @classmethod
    def read(cls, data: Any, purpose: str, columns: Sequence[str] | None = None) -> Variables:
        source = open_source(data)
        names = name_list("columns", source.names if columns is None else columns)
        source.require(names)
        opaque = [name for name in names if _is_opaque(source, name)]
        names = [name for name in names if name not in opaque]
        source.require_room(4 * len(names), purpose)
        found = tuple(
            Variable(name, column.tidied() if isinstance(column, Labels) else _own_copy(column))
            for name, column in source.collect(names, purpose).items()
        )
        if not found or not len(found[0].column):
            raise AblineError(f"{purpose} needs rows and columns, but the data is empty.")
        notes = [f"Passed over, as neither numbers nor labels: {listing(opaque)}."] * bool(opaque)
        return cls(found, len(found[0].column), (*source.notes, *notes))

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.all]

    @property
    def incomplete(self) -> list[Variable]:
        return [variable for variable in self.all if len(variable.absent)]

    def named(self, name: str) -> Variable:
        if name not in self.names:
            raise AblineError(f"The data has no column {name!r}. {suggestion(name, self.names, 'columns')}")
        return self.all[self.names.index(name)]

    def informative(self) -> list[Variable]:
        """Those that can predict others."""
        return [variable for variable in self.all if not variable.constant and not variable.identifier]

    def identifier_notes(self) -> list[str]:
        names = [variable.name for variable in self.all if variable.identifier]
        return [f"Set aside as identifiers, or for having too many labels: {listing(names)}."] * bool(names)


def names_of(variables: Sequence[Variable]) -> str:
    return listing(variable.name for variable in variables)


def strongest(target: np.ndarray, candidates: Sequence[np.ndarray], room: int) -> list[int]:
    """The places of the blocks that correlate most with the target's columns and fit in `room` columns."""

    def strength(block: np.ndarray) -> float:
        rows = ~np.isnan(block[:, 0] + target[:, 0])
        if rows.sum() < 3:
            return 0.0
        a, b = (part[rows] - part[rows].mean(axis=0) for part in (block, target))
        sizes = np.outer(np.square(a).sum(axis=0), np.square(b).sum(axis=0))
        return float(rows.sum() * np.max(np.square(a.T @ b) / np.where(sizes > 0, sizes, np.inf)))

    if sum(block.shape[1] for block in candidates) <= room:
        return list(range(len(candidates)))
    kept = []
    for place in np.argsort([-strength(block) for block in candidates], kind="stable").tolist():
        if candidates[place].shape[1] <= room:
            kept.append(place)
            room -= candidates[place].shape[1]
    return sorted(kept)


def _own_copy(column: Column) -> Column:
    """A result outlives changes to the user's arrays."""
    return column[np.arange(len(column))]


def _is_opaque(source: Source, name: str) -> bool:
    try:
        source.head([name])
    except OpaqueColumn:
        return True
    return False
