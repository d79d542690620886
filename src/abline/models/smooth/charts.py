"""A smooth curve over its points."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from abline.formula.design import Batch
from abline.models.smooth.fit import SmoothFit
from abline.models.smooth.smoothers import BAND_NOTE, LinearSmoother, ModeSmoother, Smoother, predictor_of
from abline.numerics import tails
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel, Points
from abline.results.errors import AblineError

PLOTTED, MOST_PANELS = 400, 36


def kinds(fit: SmoothFit) -> dict[str, Callable[..., Chart]]:
    return {"fit": partial(fit_chart, fit)}


def fit_chart(fit: SmoothFit, by: str | None = None) -> Chart:
    batch = fit.sample.collect("A plot")
    x, (marks, reading) = predictor_of(batch), _marks(fit.predictor, fit.grid(PLOTTED))
    axes = Axis(fit.x_name), Axis(fit.sample.design.response)
    panels = [
        Panel([Points(x[rows], batch.y[rows]), *marks], *axes, title)
        for title, rows in _groups(fit, batch, by).items()
    ]
    if by is not None:
        reading += " Every panel shows the one curve that was fitted to all the rows."
    return Chart(panels, fit.title, reading, share_x=True, share_y=True)


def _groups(fit: SmoothFit, batch: Batch, by: str | None) -> dict[str, Any]:
    if by is None:
        return {"": slice(None)}
    fit.sample.source.require([by])
    labels = fit.sample.source.take(batch.positions, [by])[by].as_labels().tidied()
    if len(labels.levels) > MOST_PANELS:
        raise AblineError(f"{by} has {len(labels.levels):,} values, too many for {MOST_PANELS} panels.")
    groups = {f"{by} = {level}": labels.codes == code for code, level in enumerate(labels.levels)}
    return groups | ({f"{by} missing": labels.missing} if labels.missing.any() else {})


def _marks(smoother: Smoother, x: np.ndarray) -> tuple[list[Mark], str]:
    """What the plot draws over the points, and how to read it."""
    if isinstance(smoother, LinearSmoother):
        centre, se = smoother.curve(x), smoother.band_scale * np.sqrt(smoother.unit_variances(x))
        half_width = tails.critical(0.95, smoother.degrees[1]) * se
        reading = f"The curve follows the typical response, with a pointwise 95% band. {BAND_NOTE}"
        return [Band(x, centre - half_width, centre + half_width), Line(x, centre)], reading
    reading = (
        "Each line follows a peak in the density of the response. Where there are several, no single "
        "value is typical, and a mean would fall between them."
    )
    across, up = cast(ModeSmoother, smoother).curve.traced(x)
    return [Line(across, up, width=1.3)], reading
