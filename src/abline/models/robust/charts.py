"""The outlier map of a robust fit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.robust.fit import REJECTED, RobustFit
from abline.models.robust.rows import drawn, root_weights
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule

MOST_POINTS, NAMED = 50_000, 5


def kinds(fit: RobustFit) -> dict[str, Callable[..., Chart]]:
    return {"outliers": partial(outlier_map, fit)}


def outlier_map(fit: RobustFit) -> Chart:
    """Rousseeuw and Van Zomeren's (1990), with distances from the rows that count."""
    if not fit.scale:
        fit.refuse("outlier map", "its scale is zero. Use plot('fit')")
    few = fit.rejected <= MOST_POINTS
    batch = drawn(fit.sample, MOST_POINTS, lambda b: few & (np.abs(fit.standardised(b)) > REJECTED))
    u, rows = fit.standardised(batch), fit.sample.census.used
    leverage = fit.weighted_basis.squared_lengths(batch.x) * root_weights(batch) ** 2
    distance, out = np.sqrt(leverage * rows / fit.estimates.basis.rank), np.abs(u) > REJECTED
    named = np.argsort(-np.abs(u[out]))[:NAMED].tolist()
    names = fit.sample.source.row_names(batch.positions[out][named].tolist())
    marks: list[Mark] = [Rule(y=-REJECTED), Rule(y=REJECTED), Rule(x=2), Points(distance[~out], u[~out])]
    if named:
        marks.append(Points(distance[out], u[out], "alert", "Outliers", dict(zip(named, names, strict=True))))
    across = Axis("Distance of the predictors (1 is usual)", log=np.median(distance) * 30 < distance.max())
    reading = (
        "Rows above and below the level lines are outliers, and those right of the upright one have "
        "unusual predictors. Rows that are both would drag least squares; only MM resists them."
    )
    return Chart(
        [Panel(marks, across, Axis("Residual, in robust standard deviations"))], "Outlier map", reading
    )
