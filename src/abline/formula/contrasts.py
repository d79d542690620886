"""Factor: the levels of a categorical variable, and the columns that code them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeGuard

import numpy as np

from abline.data.columns import Labels, Numbers

CONTRASTS = ("treatment", "sum", "helmert", "poly")
UNSEEN = -2


@dataclass(frozen=True)
class Factor:
    levels: tuple[str, ...]
    contrast: str = "treatment"
    logical: bool = False

    def codes(self, labels: Labels) -> np.ndarray:
        """Each row's place among the levels: -1 if missing, `UNSEEN` if it is no level."""
        if labels.levels is self.levels:
            return labels.codes
        # A table in memory gives every chunk the same levels, which may be many.
        known, lookup = self.__dict__.get("_last_lookup", (None, None))
        if known is not labels.levels:
            lookup = np.array(
                [*(self._places.get(level, self.unseen) for level in labels.levels), -1], dtype=np.intp
            )
            self.__dict__["_last_lookup"] = labels.levels, lookup
        return lookup[labels.codes]

    def codes_of_integers(self, numbers: Numbers) -> np.ndarray | None:
        """`codes` without making text of each value; None unless the levels are rising integers."""
        if not is_integers(numbers) or (known := self._integers) is None:
            return None
        if (table := self._integer_codes) is not None:
            inside = np.clip(numbers.stored.astype(np.int64, copy=False), known[0] - 1, known[-1] + 1)
            codes = table[inside - (known[0] - 1)]
        else:
            places = np.minimum(np.searchsorted(known, numbers.stored), len(known) - 1)
            codes = np.where(known[places] == numbers.stored, places, self.unseen)
        return codes if numbers.absent is None else np.where(numbers.absent, -1, codes)

    @property
    def unseen(self) -> int:
        """The code of a value that is no level."""
        return UNSEEN

    @property
    def is_integers(self) -> bool:
        """Whether the levels are rising integers."""
        return self._integers is not None

    @cached_property
    def _integer_codes(self) -> np.ndarray | None:
        """The code of each integer from below the least level to above the greatest, if those are near."""
        known = self._integers
        if (
            known is None
            or max(-int(known[0]), int(known[-1])) > 2**62
            or known[-1] - known[0] > 16 * len(known)
        ):
            return None
        table = np.full(known[-1] - known[0] + 3, self.unseen, dtype=np.intp)
        table[known - known[0] + 1] = np.arange(len(known))
        return table

    @cached_property
    def _integers(self) -> np.ndarray | None:
        try:
            known = np.array(list(map(int, self.levels)), dtype=np.int64)
        except (ValueError, OverflowError):
            return None
        plain = len(known) and tuple(map(str, known.tolist())) == self.levels
        return known if plain and (known[1:] > known[:-1]).all() else None

    def suffixes(self, full: bool) -> Sequence[str]:
        """What follows the variable's name in its columns' names. `full` coding has a column a level."""
        if full or self.contrast == "treatment":
            return self.levels[int(not full) :]
        numbers = range(1, len(self.levels))
        if self.contrast == "poly":
            return [{1: ".L", 2: ".Q", 3: ".C"}.get(degree, f"^{degree}") for degree in numbers]
        return [str(number) for number in numbers]

    def coding(self, full: bool) -> np.ndarray:
        """Columns × levels."""
        return np.eye(len(self.levels)) if full else self._contrast_matrix

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _contrast_matrix(self) -> np.ndarray:
        count = len(self.levels)
        if self.contrast == "treatment":
            return np.eye(count)[1:]
        if self.contrast == "sum":
            return np.column_stack([np.eye(count - 1), -np.ones(count - 1)])
        if self.contrast == "helmert":
            return np.diag(np.arange(count, dtype=float))[1:] - np.tri(count - 1, count)
        return _orthogonal_polynomials(count)


def is_integers(value: object) -> TypeGuard[Numbers]:
    return isinstance(value, Numbers) and value.unit == "number" and value.stored.dtype.kind == "i"


def _orthogonal_polynomials(count: int) -> np.ndarray:
    """On equally spaced levels. Orthogonalising twice keeps high degrees accurate."""
    scores = np.linspace(-1, 1, count)
    rows = np.full((count, count), count**-0.5)
    for degree in range(1, count):
        row = scores * rows[degree - 1]
        for _ in range(2):
            row -= (rows[:degree] @ row) @ rows[:degree]
        row = (row + (-1) ** degree * row[::-1]) / 2  # so that a middle zero is exact
        rows[degree] = row / np.linalg.norm(row)
    return rows[1:]
