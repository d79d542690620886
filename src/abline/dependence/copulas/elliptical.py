"""The copulas of the bivariate normal and Student distributions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy import special

from abline.dependence.copulas.base import Copula, require_parameter
from abline.dependence.copulas.margin import Margin

BLOCK_POINTS = 2048
NEGLIGIBLE = 40.0  # sech of this is below the rounding of 1
LARGEST_QUANTILE = 1e100
LEAST_DF = 0.2  # with fewer, the quantiles of ordinary probabilities overflow


def joint_gain(
    x: np.ndarray, y: np.ndarray, rho: float, radial: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """How much P(X ≤ x, Y ≤ y) grows as the correlation rises from −1 to `rho` (Plackett, 1954).

    `radial` is the chance that the squared Mahalanobis length exceeds a value. The integrand, over the
    correlation's artanh, is positive and smooth, so that small probabilities keep their digits.
    """
    from scipy.integrate import tanhsinh

    def rate(w: np.ndarray, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        stretch = np.exp(2 * w)
        return radial(along * (1 + 1 / stretch) + across * (1 + stretch)) / np.cosh(w)

    top, gain = math.atanh(rho), np.empty(len(x))
    bottom = min(top, 0.0) - NEGLIGIBLE
    for start in range(0, len(x), BLOCK_POINTS):
        rows = slice(start, start + BLOCK_POINTS)
        along, across = (np.square(x[rows] + sign * y[rows]) / 4 for sign in (1, -1))
        peak = np.clip(np.log((along + 0.5) / (across + 0.5)) / 4, bottom, top)
        onset = np.clip(np.log(along / (across + 1) + 1e-300) / 2, bottom, peak)
        ends = np.array(np.broadcast_arrays(bottom, onset, peak, top))
        pieces = tanhsinh(
            rate, ends[:-1], ends[1:], args=(along, across), minlevel=5, maxlevel=8, atol=1e-300
        )
        gain[rows] = np.nansum(pieces.integral, axis=0) / (2 * np.pi)
    return gain


def normal_radial(square: np.ndarray) -> np.ndarray:
    return np.exp(-square / 2)


def correlated_normals(n: int, rho: np.ndarray | float, random: np.random.Generator) -> np.ndarray:
    x, noise = random.standard_normal((2, n))
    return np.array([x, rho * x + np.sqrt((1 - rho) * (1 + rho)) * noise])


@dataclass(frozen=True, repr=False)
class Elliptical(Copula):
    rho: float

    def __post_init__(self) -> None:
        require_parameter(self, "rho", lambda rho: abs(rho) < 1, "strictly between -1 and 1")

    @property
    def tau(self) -> float:
        return 2 / math.pi * math.asin(self.rho)

    @property
    def _unexplained(self) -> float:
        return (1 - self.rho) * (1 + self.rho)

    @staticmethod
    def _least(u: Margin, v: Margin) -> np.ndarray:
        """The copula at a correlation of −1."""
        return np.maximum(np.minimum(u.p, v.p) - np.minimum(u.q, v.q), 0.0)


@dataclass(frozen=True, repr=False)
class Gaussian(Elliptical):
    """The copula of normal variables with correlation `rho`. It has no tail dependence."""

    family: ClassVar[str] = "gaussian"

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        return self._least(u, v) + joint_gain(u.scores, v.scores, self.rho, normal_radial)

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        x, y = u.scores, v.scores
        return (x * x - np.square(x - self.rho * y) / self._unexplained - math.log(self._unexplained)) / 2

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        u, v = special.ndtr(correlated_normals(n, self.rho, random))
        return u, v


@dataclass(frozen=True, repr=False)
class Student(Elliptical):
    """The copula of Student variables: the fewer degrees of freedom `df`, the more extremes coincide."""

    family: ClassVar[str] = "student"
    df: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_parameter(self, "df", lambda df: df >= LEAST_DF, f"a finite number of at least {LEAST_DF}")

    def quantiles(self, margin: Margin) -> np.ndarray:
        return margin.quantiles(partial(_student_depth, self.df))

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        def radial(square: np.ndarray) -> np.ndarray:
            return np.exp(-self.df / 2 * np.log1p(square / self.df))

        return self._least(u, v) + joint_gain(self.quantiles(u), self.quantiles(v), self.rho, radial)

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        x, y = self.quantiles(u), self.quantiles(v)
        return self.log_joint(x, y) + (self.df + 1) / 2 * np.log1p(np.square([x, y]) / self.df).sum(axis=0)

    def log_joint(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The part of the log density that depends on `rho`, and the constants."""
        half, square = self.df / 2, np.square(x - self.rho * y) / self._unexplained + y * y
        constant = math.log(half / special.poch(half, 0.5) ** 2) - math.log(self._unexplained) / 2
        return constant - (half + 1) * np.log1p(square / self.df)

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        scale = np.sqrt(np.maximum(random.chisquare(self.df, n) / self.df, 1e-300))
        u, v = special.stdtr(self.df, correlated_normals(n, self.rho, random) / scale)
        return u, v

    def corners(self) -> tuple[float, float, float]:
        odds = (1 - self.rho) / (1 + self.rho)
        same, opposite = 2 * special.stdtr(self.df + 1, -np.sqrt((self.df + 1) * np.array([odds, 1 / odds])))
        return float(same), float(same), float(opposite)


def _student_depth(df: float, p: np.ndarray) -> np.ndarray:
    """The size of the quantile at p ≤ ½, held where its square cannot overflow."""
    return np.fmin(np.abs(special.stdtrit(df, p)), LARGEST_QUANTILE)
