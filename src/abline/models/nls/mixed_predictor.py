"""A nonlinear mixed model's predictions: a known group's curve, or the mean of all groups' curves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from abline.formula.design import Batch, Design
from abline.inference.estimates import Estimates
from abline.models.correlated.groups import admitting_new_groups
from abline.models.nls.fit import CurvePredictor
from abline.models.nls.laplace import shifted
from abline.models.nls.random import GroupEffects
from abline.numerics.matrix import Matrix

ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupCurvePredictor(CurvePredictor):
    """μ = f(x, β + b), with a known group's b held at its mode, and any other's averaged over.

    Attributes:
        population: Whether it ignores the rows' groups.
        new_row: With `population`, whether intervals are for a new group rather than the mean of all.
    """

    effects: GroupEffects
    population: bool = False
    new_row: bool = False

    @cached_property
    def needs(self) -> Design:
        roles = [] if self.population else list(self.effects.groups.roles)
        return admitting_new_groups(self.design.for_prediction(extras=roles), roles)

    def targeting(self, population: bool, new_row: bool) -> Self:
        return replace(self, population=True, new_row=new_row) if population else self

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        out = np.zeros(len(batch))
        for rows, some, share, parameters in self._curves(batch, beta):
            np.add.at(out, rows, share * self.curve.values(some, parameters))
        return out

    def matrix(self, batch: Batch, beta: np.ndarray | None = None) -> Matrix:
        out = np.zeros((len(batch), len(self.curve.names)))
        for rows, some, share, parameters in self._curves(batch, beta):
            np.add.at(out, rows, share[:, None] * self.curve.jacobian(some, parameters))
        return Matrix.of(out)

    def uncertainty(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Each row's variance from the error in its group's effects, and ∂μ/∂β as the modes move too."""
        effects, numbers, slopes = self.effects, self._numbers(batch), self.matrix(batch).to_array()
        own = slopes[:, effects.places] * (numbers >= 0)[:, None]
        variance = np.einsum("nk,nkl,nl->n", own, effects.covariances[numbers], own)
        return variance, slopes - np.einsum("nk,nkp->np", own, effects.slopes[numbers])

    def variance(
        self, batch: Batch, estimates: Estimates, noise: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """That of the tangent linear mixed model, with degrees of freedom pooled by Welch's rule."""
        (known, slopes), between, groups = (
            self.uncertainty(batch),
            np.zeros(len(batch)),
            len(self.effects.groups),
        )
        if (self.new_row or not self.population) and (self._numbers(batch) < 0).any():
            mean = self.linear(batch)
            for rows, some, share, parameters in self._curves(batch, None):
                np.add.at(between, rows, share * np.square(self.curve.values(some, parameters) - mean[rows]))
        coordinates = slopes @ estimates.basis.root
        fixed = np.square(estimates.mixed(coordinates)).sum(axis=1)
        parts = [
            (noise + known, self.effects.residual_df),
            (between, groups - 1),
            (fixed, estimates.df_of(coordinates)),
        ]
        total = noise + known + between + fixed
        with np.errstate(divide="ignore", invalid="ignore"):
            return total, 1 / np.sum([np.nan_to_num((own / total) ** 2 / df) for own, df in parts], axis=0)

    def _numbers(self, batch: Batch) -> np.ndarray:
        return np.full(len(batch), -1) if self.population else self.effects.groups.numbers(batch)

    def _curves(
        self, batch: Batch, beta: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, Batch, np.ndarray, list]]:
        """Some rows, as places and as a batch, and weights and parameters that count towards their mean."""
        beta, effects, numbers = (
            self.estimates.values if beta is None else beta,
            self.effects,
            self._numbers(batch),
        )
        if (rows := np.flatnonzero(numbers >= 0)).size:
            yield (
                rows,
                batch.take(rows),
                np.ones(len(rows)),
                shifted(beta, effects.places, effects.modes[numbers[rows]]),
            )
        if (rows := np.flatnonzero(numbers < 0)).size:
            (shares, nodes), step = effects.quadrature, max(ROWS_AT_ONCE // len(rows), 1)
            for first in range(0, len(nodes), step):
                own = np.repeat(np.arange(first, min(first + step, len(nodes))), len(rows))
                copies = np.resize(rows, len(own))
                yield copies, batch.take(copies), shares[own], shifted(beta, effects.places, nodes[own])
