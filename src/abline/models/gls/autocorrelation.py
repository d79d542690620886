"""The autocorrelation of a GLS fit's normalised residuals."""

import numpy as np

from abline.models.gls.fit import GlsFit


def sorted_residuals(fit: GlsFit) -> tuple[np.ndarray, np.ndarray]:
    """By group and time: the residuals over their standard deviations, and the normalised residuals."""
    batch, order = fit.sample.collect("The autocorrelation"), fit.arrangement.order
    variance = fit.predictor.noise(batch) / (1.0 if batch.weights is None else batch.weights)
    return (fit.residual(batch) / np.sqrt(variance))[order], fit.normalised_residual(batch)[order] / fit.sigma


def correlations(values: np.ndarray, groups: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """At each lag in rows, from 1, that the groups are long enough for; and how many pairs each rests on."""
    lags = min(lags, int(np.bincount(groups).max()) - 1)
    products = [(values[lag:] * values[:-lag])[groups[lag:] == groups[:-lag]] for lag in range(1, lags + 1)]
    return np.array([own.mean() for own in products]) / np.mean(values**2), np.array([*map(len, products)])
