"""The two ways in which the errors' standard deviation may vary: by a factor, or with the mean."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.formula.design import Batch
from abline.models.correlated.groups import Groups
from abline.models.gls.structure import STRATUM
from abline.numerics.matrix import Indicators, Matrix
from abline.results.errors import AblineError
from abline.results.wording import listing

MOST_STRATA = 500


@dataclass(frozen=True)
class Strata:
    """A standard deviation for each level: σ times its ratio. As in nlme, σ is that of the first row's."""

    groups: Groups
    ratios: np.ndarray
    reference: int

    def scales(self, batch: Batch, mean: np.ndarray) -> np.ndarray:
        return self.ratios[self.groups.numbers(batch)]


@dataclass(frozen=True)
class Power:
    """The standard deviation is σ |mean / unit|^power.

    Attributes:
        unit, spread: The geometric mean of the fitted values' sizes, and the spread of their logarithms.
    """

    power: float
    unit: float
    spread: float

    def scales(self, batch: Batch, mean: np.ndarray) -> np.ndarray:
        return np.abs(mean / self.unit) ** self.power


def ratio_columns(numbers: np.ndarray, levels: int) -> tuple[Matrix, np.ndarray]:
    """An indicator for each level but the first row's, and each level's column; that one's is last."""
    columns = np.insert(np.arange(levels - 1), numbers[0], levels - 1)
    return Matrix(
        len(numbers), [], [], [()] * (levels - 1), [Indicators(0, levels - 1, columns[numbers])]
    ), columns


def learn_strata(name: str, batch: Batch) -> tuple[Groups, np.ndarray]:
    groups, numbers = Groups.learn(name, [STRATUM], batch)
    if not 2 <= len(groups) <= MOST_STRATA:
        mend = (
            "Leave variance out" if len(groups) < 2 else "Merge levels, or use variance='power' or weights="
        )
        raise AblineError(
            f"variance needs a factor with 2 to {MOST_STRATA} levels, but {name} has {len(groups):,}. {mend}."
        )
    if (alone := np.bincount(numbers) == 1).any():
        levels = listing(np.array(groups.levels(batch.design), dtype=object)[alone])
        raise AblineError(
            f"A variance for each level of {name} needs two rows of each, but there is only one of {levels}. "
            "Merge levels, or, if it is numeric, use variance='power' or weights=."
        )
    return groups, numbers
