"""Which rows to fit to and which to hold out. The response plays no part in it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Splitter:
    """Splits units, which are rows or whole groups. `rows` are positions in the table.

    Attributes:
        units: Each row's unit, numbered from 0.
        factors: Each row's level of each factor. A level that would be absent from a training set cannot
            be predicted, so one unit that has it stays in that set.
        retained: For how many splits each factor made that necessary.
    """

    rows: np.ndarray
    units: np.ndarray
    factors: Mapping[str, np.ndarray]
    random: np.random.Generator
    retained: Counter[str] = field(default_factory=Counter)

    @property
    def count(self) -> int:
        return int(self.units.max()) + 1

    def cross_validation(self, folds: int, repeats: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for _ in range(repeats):
            fold_of_unit = self.random.permutation(self.count) % folds
            yield from (self._split((fold_of_unit != fold).astype(int)) for fold in range(folds))

    def bootstrap(self, resamples: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for _ in range(resamples):
            yield self._split(
                np.bincount(self.random.integers(self.count, size=self.count), None, self.count)
            )

    def _split(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`times` is how often each unit is in the training set."""
        for name, codes in self.factors.items():
            absent = np.bincount(codes, times[self.units])[codes] == 0
            if absent.any():
                _, first = np.unique(codes[absent], return_index=True)
                times[self.units[absent][first]] = 1
                self.retained[name] += 1
        return np.repeat(self.rows, times[self.units]), self.rows[times[self.units] == 0]
