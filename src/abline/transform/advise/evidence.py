"""The held-out likelihood of a linear model, in closed form, kept up to date as columns are added."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from abline.numerics import tails

DEPENDENT = 1e-12  # a smaller share of a column's squared length is no new direction
ALONE = 1e-8  # a row whose leverage is so near 1 cannot be predicted from the others
EXACT = 1e-16  # the least share of the response's variance that counts as unexplained


def directions(columns: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Orthonormal rows for what `columns`, of about unit length, add to the orthonormal rows `known`."""
    left = columns - (columns @ known.T) @ known if len(known) else columns
    if len(left) == 1:
        size = left[0] @ left[0]
        return left / math.sqrt(size) if size > DEPENDENT else left[:0]
    values, vectors = np.linalg.eigh(left @ left.T)
    kept = values > DEPENDENT * values.max(initial=1)
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ left


@dataclass(frozen=True)
class Residuals:
    """What a least-squares fit leaves. `floor` is the least sum of squares that is not rounding error."""

    values: np.ndarray
    leverage: np.ndarray
    rank: int
    floor: float

    def after(self, new: np.ndarray, leverage: np.ndarray | None = None) -> Residuals:
        """With further orthonormal directions in the model. `leverage` is theirs, if it is known."""
        leverage = np.square(new).sum(axis=0) if leverage is None else leverage
        values = self.values - (new @ self.values) @ new
        return Residuals(values, self.leverage + leverage, self.rank + len(new), self.floor)

    @property
    def df(self) -> int:
        """Of a fit without one row."""
        return len(self.values) - self.rank - 1

    def log_densities(self, rows: np.ndarray | slice) -> np.ndarray:
        """Each row's density under the fit to the others.

        That is Student's t, and wider where leverage is high, so it allows for the error of the estimates.
        """
        room, df = 1 - self.leverage[rows], self.df
        if df < 2 or room.min() < ALONE:
            return np.full(len(room), -np.inf)
        total, without = self._sums(rows, room)
        constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(math.pi) / 2
        return constant + (np.log(room / total) + df * np.log(without / total)) / 2

    def worst(self, rows: np.ndarray) -> tuple[int, float]:
        """Of `rows`, the one with the largest studentized residual, and its Bonferroni p-value."""
        total, without = self._sums(rows, 1 - self.leverage[rows])
        statistic = math.sqrt(self.df * max(total / without.min() - 1, 0))
        return int(rows[np.argmin(without)]), float(tails.two_sided(statistic, self.df)) * len(rows)

    def _sums(self, rows: np.ndarray | slice, room: np.ndarray) -> tuple[float, np.ndarray]:
        """The residual sum of squares, and the same without each row."""
        total = float(self.values @ self.values) + self.floor
        return total, np.maximum(total - self.values[rows] ** 2 / room, max(self.floor, EXACT * total))
