"""The density of the response at the fitted quantile, on which the standard errors rest."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from abline.numerics.double_double import Extended


def bandwidth(tau: float, rows: int) -> float:
    """Hall and Sheather's (1988), in quantiles, halved until it stays between 0 and 1."""
    from scipy.special import ndtri

    z = ndtri(tau)
    width = (ndtri(0.975) ** 2 * 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / rows) ** (1 / 3)
    while width >= min(tau, 1 - tau):
        width /= 2
    return float(width)


@dataclass(frozen=True)
class Quotient:
    """Hendricks and Koenker's (1992): the share of rows between two nearby quantile fits over their gap."""

    gap: Extended  # the difference of their coefficients, about the basis's origin
    share: float
    floor: float

    def at(self, gaps: np.ndarray) -> np.ndarray:
        """Zero where the fits meet or cross."""
        return self.share / np.where(gaps > self.floor, gaps, np.inf)


@dataclass(frozen=True)
class Kernel:
    """Powell's (1991), with a normal kernel."""

    width: float

    @classmethod
    def of(cls, residuals: np.ndarray, tau: float) -> "Kernel":
        from scipy.special import ndtri

        half_width, (lower, upper) = bandwidth(tau, len(residuals)), np.quantile(residuals, [0.25, 0.75])
        spread = min(residuals.std(ddof=1), (upper - lower) / 1.34 or np.inf)
        return cls(float((ndtri(tau + half_width) - ndtri(tau - half_width)) * spread))

    def at(self, residuals: np.ndarray) -> np.ndarray:
        if not self.width:
            return np.zeros(len(residuals))
        return np.exp(-np.square(np.clip(residuals / self.width, -30, 30)) / 2) / (
            self.width * math.sqrt(2 * math.pi)
        )


Density: TypeAlias = Quotient | Kernel
