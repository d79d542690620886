"""The Gaussian deviance with β and σ profiled out (Harville, 1977)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Profile:
    """The best β and σ for one V.

    Attributes:
        whitener: Upper triangular, with [X y] @ whitener orthonormal under V⁻¹.
        df: The divisor of the residual sum of squares: n, less p for REML.
        shares: How much each whitened column counts. A change dS in [X y]'V⁻¹[X y] changes the deviance by
            `shares @ diag(whitener.T @ dS @ whitener)`.
    """

    deviance: float
    whitener: np.ndarray
    df: int
    shares: np.ndarray

    @classmethod
    def of(cls, products: np.ndarray, log_determinant: float, rows: int, reml: bool) -> Profile:
        """From [X y]'V⁻¹[X y] and log |V|. Raises LinAlgError if rounding has made the former singular."""
        factor, p = np.linalg.cholesky(products), len(products) - 1
        df, logs = rows - reml * p, 2 * np.log(factor.diagonal())
        shares = np.append(np.full(p, float(reml)), df)
        deviance = log_determinant + shares @ logs + df * (1 + math.log(2 * math.pi / df))
        return cls(float(deviance), np.linalg.inv(factor.T), df, shares)

    @property
    def root(self) -> np.ndarray:
        """`root @ root.T` is the inverse of X'V⁻¹X."""
        return self.whitener[:-1, :-1]

    @property
    def counted(self) -> np.ndarray:
        """Combinations of [X y], as rows, whose squares under V⁻¹ change as the deviance does."""
        return (self.whitener * np.sqrt(self.shares)).T[self.shares > 0]

    @property
    def variance(self) -> float:
        """σ²."""
        return float(self.whitener[-1, -1] ** -2 / self.df)
