"""The calibration plot of a generalised model."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.likelihood.families import Binomial
from abline.models.glm.calibration import groups_of
from abline.models.glm.fit import GlmFit
from abline.results.chart import Axis, Chart, Panel, Points, Rule, Segments


def kinds(fit: GlmFit) -> dict[str, Callable[..., Chart]]:
    return {"calibration": partial(calibration_chart, fit)}


def calibration_chart(fit: GlmFit) -> Chart:
    groups, binomial = groups_of(fit), isinstance(fit.distribution, Binomial)
    half_width = 1.96 * np.sqrt(groups.variance) / groups.weight
    low, high = groups.expected - half_width, groups.expected + half_width
    if fit.distribution.name != "gaussian":
        low, high = np.maximum(low, 0), np.minimum(high, 1 if binomial else np.inf)
    marks = [
        Rule(slope=1.0),
        Segments(groups.expected, low, groups.expected, high, legend="95% range if the model is right"),
        Points(groups.expected, groups.observed, size=2.0),
    ]
    names = ("Fitted probability", "Observed share") if binomial else ("Fitted mean", "Observed mean")
    return Chart(
        [Panel(marks, Axis(names[0]), Axis(names[1]))],  # type: ignore[arg-type]
        title=f"Calibration: {fit.formula}",
        reading=(
            "Rows are grouped by their fitted values. In a good fit the points stay within their bars; a "
            "curve about the line points to another link or a missing term."
        ),
    )
