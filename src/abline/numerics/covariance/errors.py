"""Estimating V = S R S, where R is a correlation matrix and log S is linear in its parameters."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from abline.numerics.covariance.correlations import Correlation, Exchangeable, Independence, Serial
from abline.numerics.covariance.descent import DIFFERENCE, FLAT, minimise
from abline.numerics.covariance.profile import Profile
from abline.numerics.matrix import Matrix


@dataclass(frozen=True)
class Errors:
    """The estimate. `point` is the correlation's parameter, if it has one, and then those of log S."""

    point: np.ndarray
    hessian: np.ndarray
    correlation: Correlation
    scales: np.ndarray
    profile: Profile
    converged: bool


@dataclass(frozen=True)
class ErrorModel:
    """`columns` is [X y], transposed, and `log_scales` times its parameters is log S."""

    columns: np.ndarray
    family: Serial | Exchangeable | None
    log_scales: Matrix
    reml: bool
    known: Correlation = field(default_factory=Independence)  # without a family

    def estimate(self, start: np.ndarray) -> Errors:
        """`start` may leave out the correlation's parameter."""
        if self.family and len(start) == self.log_scales.width:
            tried = (np.append(parameter, start) for parameter in self.family.starts())
            start = min(tried, key=lambda point: self._whitened(point)[-1].deviance)
        found = minimise(lambda point: (self._objective, point), start)
        correlation, scales, _, _, profile = self._whitened(found.point)
        return Errors(found.point, found.hessian, correlation, scales, profile, found.converged)

    def derivatives(self, errors: Errors, df: int) -> np.ndarray:
        """Satterthwaite's matrices, as `Components` describes them, when σ² has `df` degrees of freedom."""
        best = errors.profile

        def precision(point: np.ndarray) -> np.ndarray:
            profile = self._whitened(point)[-1]
            factor = np.linalg.solve(profile.root, best.root)
            return factor.T @ factor * (best.variance / profile.variance)

        # Along the Hessian's axes the parameters' errors are independent, and so is that of σ given them.
        curvatures, axes = np.linalg.eigh(errors.hessian)
        known = np.flatnonzero(curvatures > 100 * FLAT * curvatures.max(initial=1.0))
        derivatives = np.empty((len(known) + 1, *best.root.shape))
        for derivative, k in zip(derivatives, known, strict=False):
            step = DIFFERENCE * axes[:, k]
            slope = (precision(errors.point - step) - precision(errors.point + step)) / (2 * DIFFERENCE)
            derivative[:] = slope * np.sqrt(2 / curvatures[k])
        derivatives[-1] = np.eye(len(best.root)) * np.sqrt(2 / df)
        return derivatives

    def _whitened(self, point: np.ndarray) -> tuple[Correlation, np.ndarray, np.ndarray, np.ndarray, Profile]:
        correlation = self.family.at(point[0]) if self.family else self.known
        logs, scaled = np.zeros(1), self.columns
        if self.log_scales.width:
            logs = self.log_scales @ point[-self.log_scales.width :]
            scaled = self.columns * np.exp(-logs)
        whitened = correlation.whiten(scaled)
        log_determinant = correlation.log_determinant + 2 * logs.sum()
        profile = Profile.of(whitened @ whitened.T, log_determinant, scaled.shape[1], self.reml)
        return correlation, np.exp(logs), scaled, whitened, profile

    def _objective(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        correlation, _, scaled, whitened, profile = self._whitened(point)
        scaled = profile.counted @ scaled
        whitened = scaled if isinstance(correlation, Independence) else profile.counted @ whitened
        gradient = [correlation.slope(scaled, whitened)] if self.family else []
        if not self.log_scales.width:
            return profile.deviance, np.array(gradient)
        by_row = 2 - 2 * np.einsum("ci,ci->i", scaled, correlation.unwind(whitened))
        return profile.deviance, np.append(gradient, self.log_scales.transpose_times(by_row))
