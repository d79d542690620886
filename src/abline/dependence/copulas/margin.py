"""Probabilities that keep their digits near 1 as well as near 0."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

LOWEST, HIGHEST = 1e-300, 1 - 2.0**-53
BISECTIONS = 54


@dataclass(frozen=True, eq=False)
class Margin:
    """`p` is strictly between 0 and 1, and `q` is 1 − p. A fit reuses the transforms that are kept here."""

    p: np.ndarray
    q: np.ndarray

    @classmethod
    def of(cls, p: np.ndarray) -> Margin:
        p = np.clip(p, LOWEST, HIGHEST)
        return cls(p, 1 - p)

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> Margin:
        return cls(special.ndtr(scores), special.ndtr(-scores))

    @cached_property
    def flipped(self) -> Margin:
        return Margin(self.q, self.p)

    @cached_property
    def log(self) -> np.ndarray:
        return np.where(self.p < 0.5, np.log(self.p), np.log1p(-np.minimum(self.q, 0.5)))

    @cached_property
    def scores(self) -> np.ndarray:
        """The normal quantiles."""
        return self.quantiles(special.ndtri)

    def quantiles(self, inverse: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Of a distribution that is symmetric about zero."""
        return np.copysign(inverse(np.minimum(self.p, self.q)), self.p - self.q)


def bisect(
    rising: Callable[[np.ndarray], np.ndarray], target: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Where a rising function reaches each target."""
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        short = rising(middle) < target
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return (low + high) / 2
