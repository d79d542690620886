"""Groups: the combinations of some factors that occur in the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from abline.data.columns import Labels
from abline.formula.contrasts import Factor
from abline.formula.design import Batch, Design
from abline.formula.sample import Sample


@dataclass(frozen=True)
class Groups:
    """They are numbered in the order of the factors' levels, the first factor varying slowest.

    Attributes:
        roles: The factors' keys in a batch.
        steps: For each factor, a radix above its codes, and the keys (earlier number × radix + code) found.
    """

    name: str
    roles: tuple[str, ...]
    steps: tuple[tuple[int, np.ndarray], ...]

    @classmethod
    def learn(cls, name: str, roles: Sequence[str], batch: Batch) -> tuple[Groups, np.ndarray]:
        """The groups, and each row's."""
        steps, numbers = list[tuple[int, np.ndarray]](), np.zeros(0, np.intp)
        for role in roles:
            codes = batch[role].codes.astype(np.intp, copy=False)
            radix = int(codes.max()) + 1
            if steps:
                keys, numbers = np.unique(numbers * radix + codes, return_inverse=True)
            else:
                present = np.bincount(codes) > 0
                keys, numbers = np.flatnonzero(present), (np.cumsum(present) - 1)[codes]
            steps.append((radix, keys))
        return cls(name, tuple(roles), tuple(steps)), numbers

    def __len__(self) -> int:
        return len(self.steps[-1][1])

    def numbers(self, batch: Batch) -> np.ndarray:
        """Each row's group, or −1 for a new one."""
        numbers = np.zeros(len(batch), np.intp)
        for role, (radix, keys) in zip(self.roles, self.steps, strict=True):
            codes = batch[role].codes
            wanted = numbers * radix + codes
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            numbers = np.where((keys[found] == wanted) & (codes < radix), found, -1)
        return numbers

    def levels(self, design: Design) -> list[str]:
        """Their names, such as `a:A`."""
        numbers, parts = np.arange(len(self)), []
        for role, (radix, keys) in zip(self.roles[::-1], self.steps[::-1], strict=True):
            numbers, codes = np.divmod(keys[numbers], radix)
            parts.append(np.array(design.factor(role).levels, dtype=object)[codes])
        return [":".join(names) for names in zip(*parts[::-1], strict=True)]

    def labels(self, batch: Batch) -> Labels:
        return Labels(self.numbers(batch), self.levels(batch.design), "declared")


class OpenFactor(Factor):
    """A factor whose unseen levels all get the code after the last."""

    @property
    def unseen(self) -> int:
        return len(self.levels)


def admitting_new_groups(design: Design, roles: Sequence[str]) -> Design:
    factors = {role: design.factor(role) for role in roles}
    opened = {role: OpenFactor(kind.levels, kind.contrast, kind.logical) for role, kind in factors.items()}
    return replace(design, kinds={**design.kinds, **opened})


def lies_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether rows with the same `inner` number always have the same `outer`."""
    home = np.empty(inner.max() + 1, outer.dtype)
    home[inner] = outer
    return bool((home[inner] == outer).all())


def same_groups(a: np.ndarray, b: np.ndarray) -> bool:
    return lies_within(a, b) and lies_within(b, a)


def copies_apart(sample: Sample, roles: Sequence[str]) -> Sample:
    """A resample in which each copy of a group that was drawn twice is a group of its own."""
    batch = sample.collect("The bootstrap")
    places = np.arange(len(batch))
    copy = places - np.maximum.accumulate(np.where(np.diff(batch.serials, prepend=-1) != 0, places, 0))
    apart = {
        role: replace(batch[role], codes=batch[role].codes + copy * len(batch[role].levels)) for role in roles
    }
    return sample.holding(batch.having(**apart))
