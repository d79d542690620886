"""The autocorrelation of a GLS fit's residuals within its groups, before and after whitening."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from abline.results.chart import Axis, Band, Chart, Panel, Points, Rule, Segments

if TYPE_CHECKING:
    from abline.models.gls.fit import GlsFit

MOST_LAGS = 20


def sorted_residuals(fit: GlsFit) -> tuple[np.ndarray, np.ndarray]:
    """By group and time: the residuals over their standard deviations, and the normalised residuals."""
    batch, order = fit.sample.collect("The autocorrelation"), fit.arrangement.order
    variance = fit.noise_variance(batch) / (1.0 if batch.weights is None else batch.weights)
    return (fit.residual(batch) / np.sqrt(variance))[order], fit.normalised_residual(batch)[order] / fit.sigma


def correlations(values: np.ndarray, groups: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """At each lag in rows, from 1, that the groups are long enough for; and how many pairs each rests on."""
    lags = min(lags, int(np.bincount(groups).max()) - 1)
    products = [(values[lag:] * values[:-lag])[groups[lag:] == groups[:-lag]] for lag in range(1, lags + 1)]
    return np.array([own.mean() for own in products]) / np.mean(values**2), np.array([*map(len, products)])


def chart(fit: GlsFit) -> Chart:
    panels, most = [], min(MOST_LAGS, max(fit.sample.census.used // 4, 1))
    for title, values in zip(
        ("Standardised residuals", "Normalised residuals"), sorted_residuals(fit), strict=True
    ):
        found, pairs = correlations(values, fit.arrangement.numbers, most)
        lags, reach = np.arange(1, len(found) + 1), np.repeat(1.96 / np.sqrt(pairs), 2)
        edges = (lags[:, None] + [-0.5, 0.5]).ravel()
        marks = (
            Band(edges, -reach, reach, "muted"),
            Rule(),
            Segments(lags, 0, lags, found, 0),
            Points(lags, found),
        )
        ticks = {float(lag): str(lag) for lag in lags[:: len(lags) // 11 + 1]}
        panels.append(Panel(marks, Axis("Lag, in rows", ticks), Axis("Autocorrelation"), title))
    return Chart(
        panels,
        f"Autocorrelation: {fit.formula}",
        "The left panel shows the correlation that there is to model. If the model has caught it, about 19 "
        "in 20 of the points on the right lie within the band.",
        share_y=True,
    )
