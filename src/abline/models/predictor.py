"""Predictor: a model's predictions as a function of its coefficients."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from abline.formula.design import Batch, Design
from abline.inference.estimates import Estimates
from abline.likelihood.links import LINKS, Link
from abline.numerics import tails
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis


@dataclass(frozen=True, eq=False)
class Predictor:
    """μ = link⁻¹(Xβ + offset), unless a family's own subclass says otherwise. It holds no rows.

    `beta` is (p,), in the order of `fit.coef`; by default it is the estimates. An `estimates` argument brings
    the covariance that the user chose.

    Attributes:
        dispersion: The variance of a new row of weight 1 about its mean.
        outcomes: The names of the columns of a prediction, if there are several.
        estimand: What a prediction estimates, in words.
    """

    interval_notes: ClassVar[tuple[str, ...]] = ()

    design: Design
    estimates: Estimates
    dispersion: float = math.nan
    link: Link = LINKS["identity"]
    outcomes: tuple[str, ...] = ()
    estimand: str = "mean"

    @cached_property
    def needs(self) -> Design:
        """What new data must have."""
        return self.design.for_prediction()

    @property
    def weights_are_precisions(self) -> bool:
        """Whether a new row's weight divides its variance."""
        return True

    def targeting(self, population: bool, new_row: bool) -> Self:
        """For the mean over all groups rather than a row's own, or for a new row rather than its mean."""
        return self

    def matrix(self, batch: Batch, beta: np.ndarray | None = None) -> Matrix:
        """∂η/∂β: (rows, p)."""
        return batch.x

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        """η: (rows,). It is found as a departure from the estimates, which keeps their digits."""
        x = self.matrix(batch)
        eta = self.estimates.times(x)
        if beta is not None:
            eta += x @ self.departure(beta)
        return eta + batch.offset if batch.design.offsets or batch.design.absorbed else eta

    def departure(self, beta: np.ndarray) -> np.ndarray:
        """β less the estimates; zero for a coefficient that has no finite value in either."""
        return np.nan_to_num(beta - self.estimates.values, nan=0.0, posinf=0.0, neginf=0.0)

    def predict(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        """μ: (rows, outcomes)."""
        return self.link.inverse(self.linear(batch, beta))[:, None]

    def pullback(self, batch: Batch, weights: np.ndarray, beta: np.ndarray | None = None) -> np.ndarray:
        """The gradient in β, (p,), of Σ weights × μ, for `weights` (rows, outcomes).

        No Jacobian is formed.
        """
        eta = self.linear(batch, beta)
        with np.errstate(all="ignore"):
            slopes = np.where(np.isfinite(eta), self.link.slope(eta), 0.0)
        return self.matrix(batch, beta).transpose_times(weights[:, 0] * slopes)

    @property
    def further_errors(self) -> int:
        """How many entries of `coordinates` follow the basis's: slopes in independent unit errors."""
        return 0

    def coordinates(self, batch: Batch, weights: np.ndarray, basis: Basis) -> np.ndarray:
        """The `pullback` in a basis's coordinates, with the part of any parameter that is no coefficient."""
        return self.pullback(batch, weights) @ basis.root

    def estimable(self, batch: Batch) -> np.ndarray:
        """Which rows obey the dependences among aliased columns, so that the data determine them."""
        obeys, absorbed = self.estimates.basis.estimable(self.matrix(batch)), batch.design.absorbed
        return obeys & absorbed.estimable(batch.effect_codes) if absorbed else obeys

    def noise(self, batch: Batch) -> np.ndarray | float:
        """The variance of a new row of weight 1 about its mean."""
        return self.dispersion

    def variance(
        self, batch: Batch, estimates: Estimates, noise: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """That of the error in each η plus `noise`, and its degrees of freedom."""
        if (absorbed := batch.design.absorbed) and absorbed.within:
            noise = noise + self.dispersion * absorbed.within.dummies.variances(batch.effect_codes)
        matrix = self.matrix(batch)
        variance, df = estimates.variances(matrix), estimates.df_of_rows(matrix)
        if estimates.freedom is not None and np.any(noise):  # Satterthwaite's again, with G − 1 for the noise
            share = variance / (variance + noise)
            df = 1 / (share**2 / df + (1 - share) ** 2 / (estimates.freedom.clusters - 1))
        return variance + noise, df

    def bounds(self, eta: np.ndarray, half_width: np.ndarray) -> np.ndarray:
        """The estimate, lower end and upper end of η ± `half_width`, on the scale of μ: (rows, 3)."""
        ends = [self.link.inverse(eta + side * half_width) for side in (-1, 1)]
        return np.column_stack([self.link.inverse(eta), np.minimum(*ends), np.maximum(*ends)])

    def interval(
        self, batch: Batch, estimates: Estimates, level: float, weight: np.ndarray | float | None = None
    ) -> np.ndarray:
        """For the mean or, given its `weight`, for a new row: (rows, 3 × outcomes), an outcome at a time."""
        variance, df = self.variance(batch, estimates, 0.0 if weight is None else self.noise(batch) / weight)
        return self.bounds(self.linear(batch), tails.critical(level, df) * np.sqrt(variance))

    def warnings(self, predictions: np.ndarray) -> list[str]:
        """What is wrong with some predictions."""
        return []
