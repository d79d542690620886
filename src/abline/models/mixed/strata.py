"""Strata: the levels of a factor that each have their own residual variance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.formula.design import Batch
from abline.models.correlated.groups import Groups
from abline.results.errors import AblineError
from abline.results.wording import listing

STRATUM = "(stratum)"
MOST_STRATA = 100


@dataclass(frozen=True)
class Strata:
    """`ratios` are each level's residual standard deviation over the first's."""

    groups: Groups
    levels: tuple[str, ...]
    ratios: np.ndarray

    @classmethod
    def learn(cls, name: str, batch: Batch) -> Strata:
        groups, codes = Groups.learn(name, [STRATUM], batch)
        if not 2 <= len(groups) <= MOST_STRATA:
            raise AblineError(
                f"variance= needs a factor with 2 to {MOST_STRATA} levels, but {name} has "
                f"{len(groups):,} in the "
                "usable rows. For a variance that changes with a number, give weights=."
            )
        levels = tuple(groups.levels(batch.design))
        if (lone := np.bincount(codes) < 2).any():
            raise AblineError(
                f"{name} = {listing(np.array(levels)[lone])} has only one row, which can have no variance of "
                "its own. Merge rare levels."
            )
        return cls(groups, levels, np.ones(len(groups)))

    def variances(self, batch: Batch) -> np.ndarray:
        """Each row's, over σ²; NaN for a level that the fit has not seen."""
        return np.append(self.ratios**2, np.nan)[self.groups.numbers(batch)]
