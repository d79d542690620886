"""Profile likelihood intervals for the variances of a nonlinear mixed model."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from abline.models.mixed.intervals import Profiled, Varying, table_of
from abline.models.nls.laplace import Grouped
from abline.numerics.covariance.intervals import Landscape
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.nls.mixed_fit import NonlinearMixedFit


def variance_intervals(fit: NonlinearMixedFit, level: float) -> Table:
    profiled, effects = _profiled(fit), fit.effects
    names, size = effects.part.names, len(effects.places)
    blocks = [list(range(size))] if effects.part.correlated else [[k] for k in range(size)]
    parts = [
        Varying(
            effects.groups.name,
            [names[k] for k in own],
            effects.correlations[np.ix_(own, own)],
            lambda point, own=own: profiled.roots(point)[0][own],  # type: ignore[misc]
        )
        for own in blocks
    ]
    return table_of(parts, profiled, level, "likelihood")


def _profiled(fit: NonlinearMixedFit) -> Profiled:
    """A point is β in standard errors, the free entries of Λ on the scale of asinh, and log σ."""
    effects, curve, beta, axes = fit.effects, fit.search.curve, fit.estimates.values, fit.estimates.basis.root
    batch, free, p = fit.sample.collect("Profiling"), effects.part.free, len(beta)
    numbers, rows = effects.groups.numbers(batch), len(batch)
    slopes = fit.predictor.matrix(batch).to_array()[:, effects.places]
    weights = np.ones(rows) if batch.weights is None else batch.weights
    units, order = np.sqrt(len(effects.groups) / (weights @ slopes**2)), np.argsort(numbers, kind="stable")
    problem = Grouped(curve, batch.take(order), numbers[order], effects.places, fit.sigma * units)
    scales, axes = units[np.nonzero(free)[0]], axes * fit.sigma
    lower = (
        np.linalg.qr(effects.root.T / fit.sigma).R.T
        if effects.part.correlated
        else np.diag(effects.sd / fit.sigma)
    )

    def root(point: np.ndarray) -> np.ndarray:
        found = np.zeros(free.shape)
        found[free] = scales * np.sinh(point[p:-1])
        return found

    def variance(point: np.ndarray) -> float:
        return fit.sigma**2 * math.exp(2 * point[-1])

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        at = root(point)
        start = np.linalg.lstsq(at / units[:, None], (effects.modes / units).T, rcond=1e-2)[0].T
        found = problem.at(beta + axes @ point[:p], at, start, variance(point))
        if found is None:
            return math.nan, np.full(len(point), np.nan)
        of_beta, of_root = found.gradient
        of_sigma = 2 * (rows - found.squares / variance(point))
        return found.deviance, np.r_[of_beta @ axes, of_root[free] * scales * np.cosh(point[p:-1]), of_sigma]

    centre = np.r_[np.zeros(p), np.arcsinh(lower[free] / scales), 0.0]
    return Profiled(
        Landscape(objective, centre),
        lambda point: [root(point) * math.sqrt(variance(point))],
        [("sd", variance, 0.5)],
    )
