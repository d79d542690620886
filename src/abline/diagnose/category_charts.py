"""The plots of a fit of several outcomes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from abline.diagnose.effect_charts import Settings
from abline.diagnose.residual_charts import qq_panel
from abline.diagnose.term_charts import chosen, jittered
from abline.diagnose.view import MOST_ROWS, View
from abline.effects.curves import effects
from abline.models.categories.fit import CategoryFit
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule, Segments

GROUPS, LEAST_IN_A_GROUP, MOST_OUTCOMES = 10, 15, 16


def kinds(fit: CategoryFit) -> dict[str, Callable[..., Chart]]:
    return {
        "effects": partial(effects, fit),
        "fit": partial(calibration, fit),
        "diagnostics": partial(diagnostics, fit),
    }


def calibration(fit: CategoryFit) -> Chart:
    batch = fit.sample.draw(MOST_ROWS)
    fitted, y = fit.mean(batch), fit.observed(batch)
    weights, panels = np.ones(len(batch)) if batch.weights is None else batch.weights, []
    groups = int(np.clip(len(batch) // LEAST_IN_A_GROUP, 2, GROUPS))
    for k, (outcome, p) in enumerate(zip(fit.outcomes[:MOST_OUTCOMES], fitted.T, strict=False)):
        cuts = np.unique(np.quantile(p, np.arange(1, groups) / groups, method="lower")) * (1 + 1e-9)
        group = np.unique(np.searchsorted(cuts, p), return_inverse=True)[1]
        total, expected, observed, variance = (
            np.bincount(group, weights * term) for term in (1.0, p, y == k, weights * p * (1 - p))
        )
        centre, half_width = expected / total, 1.96 * np.sqrt(variance) / total
        low, high = np.clip([centre - half_width, centre + half_width], 0, 1)
        marks: list[Mark] = [
            Rule(slope=1.0),
            Segments(centre, low, centre, high),
            Points(centre, observed / total, size=2.0),
        ]
        title = f"{fit.sample.design.response} = {outcome}"
        panels.append(Panel(marks, Axis("Fitted probability"), Axis("Observed share"), title))
    reading = (
        "For each outcome, rows are grouped by its fitted probability. In a good fit about 19 points in 20 "
        "stay within their bars; a curve about the line points to a missing term."
    )
    if len(fit.outcomes) > MOST_OUTCOMES:
        reading += f" These are the first {MOST_OUTCOMES} of {len(fit.outcomes)} outcomes."
    return Chart(panels, f"Calibration of {fit.sample.design.response}", reading)


def diagnostics(fit: CategoryFit, terms: Sequence[str] | None = None) -> Chart:
    """Quantile residuals are standard normal at every value of each predictor, if the model is right."""
    view = View.of(fit)
    residual, every, settings = (
        fit.normalised_residual(view.batch),
        np.arange(len(view.batch)),
        Settings(view, 0.95),
    )
    names, left_out = chosen(settings.columns, terms)
    panels = [qq_panel(view, every, residual)]
    for name in names:
        labels = settings.levels(name)
        if labels is None:
            marks = view.scatter(every, view.columns[name].values, residual, settings.axis(name).log)  # type: ignore[union-attr]
        else:
            marks = [Points(jittered(labels.codes), residual, names=view.outliers(every))]
        panels.append(Panel([Rule(), *marks], settings.axis(name), Axis("Quantile residual")))
    reading = (
        "Each residual is drawn at random within its outcome's share of probability. Good is points that "
        "stay in the grey envelope, and a level, even band about zero along each predictor."
    )
    return Chart(panels, "Diagnostic plots", reading + left_out + view.caveat)
