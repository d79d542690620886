"""The panels that several plots of transformations share."""

from collections.abc import Sequence

import numpy as np

from abline.diagnose import qq
from abline.diagnose.view import trend
from abline.models.linear import LinearFit
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule


def qq_panel(values: np.ndarray, label: str, title: str = "") -> Panel:
    ordered, ranks = np.sort(values), qq.ranks_to_draw(len(values))
    intercept, slope = qq.quartile_line(ordered)
    marks = (
        qq.envelope(ranks, len(values), intercept, slope),
        Points(qq.normal_quantiles(ranks, len(values)), ordered[ranks]),
        Rule(y=intercept, slope=slope),
    )
    return Panel(marks, Axis("Normal quantile"), Axis(label), title)


def before_and_after(before: LinearFit, after: LinearFit) -> Chart:
    rows = [_residual_panels(fit, when) for fit, when in ((before, "Before"), (after, "After"))]
    return Chart(
        [panel for row in rows for panel in row],
        f"From {before.formula} to {after.formula}",
        "A good scale leaves the residuals in an even, level band, and within the grey envelope of the QQ "
        "plot.",
        columns=2,
    )


def _residual_panels(fit: LinearFit, when: str) -> Sequence[Panel]:
    used, name = ~np.isnan(fit.fitted), fit.sample.design.response
    fitted, residuals = fit.fitted[used], fit.sample.per_row(fit.normalised_residual)[used]
    marks: tuple[Mark, ...] = (Points(fitted, residuals), Rule(), *trend(fitted, residuals))
    return (
        Panel(marks, Axis(f"Fitted {name}"), Axis("Residual"), f"{when}: residuals of {name}"),
        qq_panel(residuals, "Residual", f"{when}: normal QQ plot"),
    )
