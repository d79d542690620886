"""The autocorrelation of a GLS fit's residuals within its groups, before and after whitening."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.correlated import charts as shared
from abline.models.gls.autocorrelation import correlations, sorted_residuals
from abline.models.gls.fit import GlsFit
from abline.results.chart import Axis, Band, Chart, Panel, Points, Rule, Segments

MOST_LAGS = 20


def autocorrelation(fit: GlsFit) -> Chart:
    panels, most = [], min(MOST_LAGS, max(fit.sample.census.used // 4, 1))
    for title, values in zip(
        ("Standardised residuals", "Normalised residuals"), sorted_residuals(fit), strict=True
    ):
        found, pairs = correlations(values, fit.arrangement.numbers, most)
        lags, half_width = np.arange(1, len(found) + 1), np.repeat(1.96 / np.sqrt(pairs), 2)
        edges = (lags[:, None] + [-0.5, 0.5]).ravel()
        marks = (
            Band(edges, -half_width, half_width, "muted"),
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


def kinds(fit: GlsFit) -> dict[str, Callable[..., Chart]]:
    return {**shared.kinds(fit), "autocorrelation": partial(autocorrelation, fit)}
