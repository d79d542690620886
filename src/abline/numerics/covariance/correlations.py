"""Correlation matrices R of one parameter, for rows that are sorted by group and time.

Each whitens, and applies R⁻¹, in time linear in the rows. Columns are given transposed, as columns × rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

SHORT_GAP = 4  # steps; across a longer typical gap, a negative correlation at one step could not be seen
ON_GRID = 1e-4


class Correlation(Protocol):
    @property
    def log_determinant(self) -> float: ...

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """W columns, where W'W = R⁻¹."""

    def unwind(self, whitened: np.ndarray) -> np.ndarray:
        """W' whitened, which is R⁻¹ columns."""

    def slope(self, columns: np.ndarray, whitened: np.ndarray) -> float:
        """The derivative of log |R| + the sum of the squares of `whitened`, with respect to the parameter."""

    def diagonals(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of W and of R⁻¹."""


class Independence:
    log_determinant = 0.0

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return columns

    def unwind(self, whitened: np.ndarray) -> np.ndarray:
        return whitened

    def slope(self, columns: np.ndarray, whitened: np.ndarray) -> float:
        return 0.0

    def diagonals(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(1), np.ones(1)


@dataclass(frozen=True)
class Serial:
    """AR(1): rows that are t apart have correlation φ^(t / `step`).

    Attributes:
        gaps: The distinct gaps between neighbours, in steps.
        gap_of_row: Which is before each row; one past the last for the first row of a group.
        signed: Whether the gaps are whole, so that φ may be negative.
    """

    gaps: np.ndarray
    gap_of_row: np.ndarray
    step: float
    signed: bool

    @classmethod
    def of(cls, groups: np.ndarray, times: np.ndarray) -> Serial:
        later = np.flatnonzero(groups[1:] == groups[:-1]) + 1
        distances = times[later] - times[later - 1]
        gaps, which = np.unique(distances, return_inverse=True)
        whole = (gaps == gaps.round()).all() and gaps[-1] < 2**53
        step, typical = np.gcd.reduce(gaps.astype(np.int64)) if whole else gaps[0], np.median(distances)
        signed = typical <= SHORT_GAP * step and np.allclose(gaps / step, np.round(gaps / step), ON_GRID, 0)
        if signed:
            steps = np.round(gaps / step)
            step = distances.sum() / steps[which].sum()
        gap_of_row = np.full(len(groups), len(gaps))
        gap_of_row[later] = which
        return cls(
            steps if signed else gaps / typical, gap_of_row, float(step if signed else typical), bool(signed)
        )

    def starts(self) -> np.ndarray:
        return np.arctanh([0.2, 0.6, 0.9, -0.5]) if self.signed else np.array([-3.0, -1.0, 0.5, 2.0, 4.0])

    def rho(self, parameter: float) -> float:
        """φ."""
        return float(np.tanh(parameter) if self.signed else np.exp(-np.exp(-parameter)))

    def at(self, parameter: float) -> Correlation:
        phi = self.rho(parameter)
        with np.errstate(divide="ignore"):
            if self.signed:
                log_size = -2 * np.arctanh(np.exp(-2 * abs(parameter)))
                links, slopes = phi**self.gaps, self.gaps * phi ** (self.gaps - 1) / np.cosh(parameter) ** 2
            else:
                log_size = -np.exp(-parameter)
                links = np.exp(log_size * self.gaps)
                slopes = -links * log_size * self.gaps
        fresh = np.sqrt(-np.expm1(2 * log_size * self.gaps))
        return _Chain(
            *(np.append(v, first)[self.gap_of_row] for v, first in ((links, 0), (slopes, 0), (fresh, 1)))
        )


def random_walk(times: np.ndarray) -> Correlation:
    """Each error is the one before plus a step, whose variance is 1 over the usual gap between times."""
    gaps = np.diff(times)
    links = np.append(0.0, np.ones(len(gaps)))
    return _Chain(links, np.zeros(len(times)), np.sqrt(np.append(1.0, gaps / np.median(gaps))))


@dataclass(frozen=True)
class _Chain:
    """Each error is `links` times the one before, plus new noise of standard deviation `fresh`."""

    links: np.ndarray
    link_slopes: np.ndarray
    fresh: np.ndarray

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self.fresh).sum())

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        out = columns / self.fresh
        out[:, 1:] -= columns[:, :-1] * (self.links / self.fresh)[1:]
        return out

    def unwind(self, whitened: np.ndarray) -> np.ndarray:
        out = whitened / self.fresh
        out[:, :-1] -= out[:, 1:] * self.links[1:]
        return out

    def slope(self, columns: np.ndarray, whitened: np.ndarray) -> float:
        squares = np.einsum("ci,ci->i", whitened[:, 1:], whitened[:, 1:])
        lagged = np.einsum("ci,ci->i", whitened[:, 1:], columns[:, :-1])
        links, fresh = self.links[1:], self.fresh[1:]
        return float(2 * (self.link_slopes[1:] / fresh) @ (links * (squares - 1) / fresh - lagged))

    def diagonals(self) -> tuple[np.ndarray, np.ndarray]:
        return 1 / self.fresh, self.fresh**-2 + np.append((self.links / self.fresh)[1:] ** 2, 0.0)


@dataclass(frozen=True)
class Exchangeable:
    """Any two rows of a group have correlation ρ, which must exceed −1 / (the largest group's size − 1).

    The parameter is half the log of the ratio of R's two eigenvalues in the largest group.
    """

    sizes: np.ndarray

    def starts(self) -> np.ndarray:
        return np.array([0.0, 1.0, 2.0])

    def rho(self, parameter: float) -> float:
        return float(np.expm1(2 * parameter) / (np.expm1(2 * parameter) + self.sizes.max()))

    def at(self, parameter: float) -> Correlation:
        ratio, most = np.exp(2 * parameter), self.sizes.max()
        total = ratio + most - 1
        along = (self.sizes * ratio + (most - self.sizes)) / total
        return _Spheres(self.sizes, along, most / total, 2 * ratio * most / total**2)


@dataclass(frozen=True)
class _Spheres:
    """R has the eigenvalue `along` each group's mean, and `across` it. W is its symmetric inverse root."""

    sizes: np.ndarray
    along: np.ndarray
    across: float
    rho_slope: float

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.along).sum() + (self.sizes - 1).sum() * np.log(self.across))

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        change = self._means(columns) * (self.along**-0.5 - self.across**-0.5)
        return columns * self.across**-0.5 + np.repeat(change, self.sizes, axis=1)

    def unwind(self, whitened: np.ndarray) -> np.ndarray:
        return self.whiten(whitened)

    def slope(self, columns: np.ndarray, whitened: np.ndarray) -> float:
        between, others = self.sizes * np.square(self._means(whitened)).sum(axis=0), self.sizes - 1
        within = np.vdot(whitened, whitened) - between.sum()
        return float(
            self.rho_slope * (others @ ((1 - between) / self.along) + (within - others.sum()) / self.across)
        )

    def diagonals(self) -> tuple[np.ndarray, np.ndarray]:
        root, inverse = ((self.along**k + (self.sizes - 1) * self.across**k) / self.sizes for k in (-0.5, -1))
        return np.repeat(root, self.sizes), np.repeat(inverse, self.sizes)

    def _means(self, columns: np.ndarray) -> np.ndarray:
        return np.add.reduceat(columns, np.cumsum(self.sizes) - self.sizes, axis=1) / self.sizes
