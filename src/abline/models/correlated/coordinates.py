"""Coordinates: a model's columns as the search for V sees them, free of offsets, units and aliases."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.numerics.covariance.profile import Profile
from abline.numerics.double_double import rounded
from abline.numerics.matrix import INPUT_ROUNDING
from abline.numerics.solution import Solution
from abline.results.errors import AblineError
from abline.results.wording import count

WELL_SCALED = 1e3


class Outcome(Protocol):
    @property
    def profile(self) -> Profile: ...


Found = TypeVar("Found", bound=Outcome)


@dataclass(frozen=True)
class Coordinates:
    """`columns.T` is [Q e] @ `transform`: Q is an orthonormal basis of X, and e the least-squares residual.

    Rows are multiplied by the roots of their weights.
    """

    batch: Batch
    ordinary: Solution
    columns: np.ndarray
    transform: np.ndarray

    @classmethod
    def of(cls, sample: Sample, batch: Batch) -> Coordinates:
        ordinary = sample.holding(batch).least_squares()
        rank, response = ordinary.basis.rank, sample.design.response
        if len(batch) <= rank:
            raise AblineError(
                f"With {count(len(batch), 'row')} and as many coefficients, nothing is left to estimate a "
                "variance from. Use fewer terms."
            )
        if ordinary.exact[0]:
            raise AblineError(
                f"The response {response} is constant or fitted exactly, so it has no variance to model. "
                "Remove any predictor that is made from it."
            )
        scale = ordinary.rss**-0.5
        columns = np.vstack(
            [ordinary.basis.whiten(batch.x).T, ordinary.residuals(batch.x, batch.target) * scale]
        )
        if batch.weights is not None:
            columns *= np.sqrt(batch.weights)
        return cls(batch, ordinary, columns, np.diag([*[1.0] * rank, scale]))

    def searched(self, search: Callable[[Coordinates], Found]) -> tuple[Coordinates, Found]:
        """Search, and again in coordinates that are orthonormal under V⁻¹ if these are far from it."""
        found = search(self)
        whitener = found.profile.whitener
        if np.linalg.cond(whitener) < WELL_SCALED:
            return self, found
        better = replace(self, columns=whitener.T @ self.columns, transform=self.transform @ whitener)
        return better, search(better)

    @property
    def rounding(self) -> float:
        """A standard deviation so small that it could be the rounding of the response."""
        response, weights = self.batch.y, self.batch.weights
        size = np.sqrt(np.mean(response**2 if weights is None else weights * response**2))
        return float(INPUT_ROUNDING * size + 1e-12 * math.sqrt(self.ordinary.rss / len(response)))

    def sigma(self, profile: Profile) -> float:
        return math.sqrt(profile.variance) / self.transform[-1, -1]

    def loglik(self, profile: Profile, reml: bool) -> float:
        basis, weights = self.ordinary.basis, self.batch.weights
        scaling = profile.shares @ np.log(self.transform.diagonal())
        if reml:
            scaling += np.linalg.slogdet(rounded(basis.whitener)[basis.kept])[1]
        return float(scaling - profile.deviance / 2 + (0 if weights is None else np.log(weights).sum() / 2))

    def estimates(self, profile: Profile, sigma: float) -> Estimates:
        """With a basis that is orthonormal under V⁻¹, and the residual degrees of freedom."""
        whitener, basis = self.transform @ profile.whitener, self.ordinary.basis
        shift, root = -whitener[:-1, -1] / whitener[-1, -1], whitener[:-1, :-1]
        start = Estimates.of_solution(
            self.batch.design.layout.names, self.ordinary, sigma, len(self.batch) - basis.rank
        )
        return replace(
            start,
            values=start.values + basis.root @ shift,
            centred=start.centred + (basis.whitener @ shift[:, None])[:, 0],
            basis=replace(basis, root=basis.root @ root, whitener=basis.whitener @ root),
        )
