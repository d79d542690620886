"""A ridge fit, and its path over the penalties."""

import math
from dataclasses import dataclass

import numpy as np

from abline.models.abilities import LeastSquares
from abline.models.fit import ResponseFit
from abline.models.record import Statistics
from abline.models.ridge.standardised import Standardised
from abline.results.table import Table

PATH_POINTS = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RidgeFit(ResponseFit, LeastSquares):
    """A ridge fit with its `penalty`, and `edf`, the effective number of coefficients."""

    penalty: float
    candidates: tuple[float, ...] | None
    problem: Standardised
    edf: float

    def path(self) -> Table:
        """A row for each penalty: `penalty edf gcv`, and a column for each coefficient."""
        penalties, spectrum = self.path_penalties(), self.problem.spectrum
        columns = {
            "penalty": penalties,
            "edf": self.problem.intercept + spectrum.df(penalties),
            "gcv": spectrum.gcv(penalties),
        }
        names = [f"`{name}`" if name in columns else name for name in self.estimates.names]
        return Table(columns | dict(zip(names, self.problem.coefficients(penalties).T, strict=True)))

    def statistics(self) -> Statistics:
        spectrum = self.problem.spectrum
        total = self.problem.unit * (spectrum.unexplained + spectrum.effects @ spectrum.effects)
        return {
            "nobs": self.sample.census.used,
            "df_residual": self.sample.census.used - self.edf,
            "penalty": self.penalty,
            "edf": self.edf,
            "gcv": float(spectrum.gcv(np.array([self.penalty]))[0]),
            "sigma": math.sqrt(self.dispersion),
            "r2": float(1 - self.estimation.deviance / total) if total else math.nan,
            "deviance": self.estimation.deviance,
        }

    @property
    def fixed(self) -> bool:
        return len(self.candidates or ()) == 1

    def path_penalties(self) -> np.ndarray:
        if self.candidates and not self.fixed:
            return np.array(self.candidates)
        low, high = self.problem.spectrum.span(100, 2)
        if self.penalty:
            low, high = min(low, self.penalty / 10), max(high, self.penalty * 10)
        return np.union1d(np.geomspace(low, high, PATH_POINTS), [self.penalty])
