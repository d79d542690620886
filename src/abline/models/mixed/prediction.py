"""How far a mixed model's predictions may err, in known groups and in new ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from abline.formula.design import Batch
from abline.models import prediction
from abline.models.mixed import satterthwaite

if TYPE_CHECKING:
    from abline.models.mixed.fit import MixedFit

QUADRATURE_POINTS = 9


def interval_variance(
    fit: MixedFit, batch: Batch, noise: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Henderson's variance of the prediction error, with degrees of freedom pooled by Welch's rule."""
    coordinates, residual_df = fit.estimates.basis.whiten(batch.x), max(fit.effects.residual_df, 1.0)
    parts: list[tuple[Any, Any]] = [(noise, residual_df)]
    between: list[np.ndarray] = []
    if fit.scope == "own":
        known, slopes = fit.effects.uncertainty(batch)
        coordinates = coordinates - slopes
        parts = [(noise + fit.dispersion * known, residual_df)]
        between = fit.effects.of_new_groups(batch)
    elif fit.scope == "new":
        between = fit.effects.variances(batch)
    parts += [
        (fit.dispersion * own, len(groups) - 1) for own, groups in zip(between, fit.groupings, strict=False)
    ]
    df = fit.estimates.df if fit.choice else satterthwaite.single_df(coordinates, fit.doubts)
    parts.append((np.square(fit.estimates.mixed(coordinates)).sum(axis=1), df))
    total = sum(variance for variance, _ in parts)
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = 1 / sum(np.nan_to_num((variance / total) ** 2 / df) for variance, df in parts)
    return np.asarray(total), np.asarray(pooled)


def on_original_scale(fit: MixedFit, new: Any) -> np.ndarray:
    """Smear over the residuals, and average over what is unknown of the groups' effects."""

    def centre_and_spread(batch: Batch) -> np.ndarray:
        unknown = fit.effects.uncertainty(batch)[0] + sum(fit.effects.of_new_groups(batch))
        return np.column_stack([fit.mean(batch), fit.sigma * np.sqrt(unknown)])

    centre, spread = prediction.for_each_row(fit, new, centre_and_spread, 2).T
    points, shares = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS)
    return prediction.undone(fit, centre + points[:, None] * spread, shares / shares.sum())
