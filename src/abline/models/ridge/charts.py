"""The path of a ridge fit over its penalties."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.ridge.fit import RidgeFit
from abline.models.shrunken import coefficients_chart, path_panel
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule


def kinds(fit: RidgeFit) -> dict[str, Callable[..., Chart]]:
    return {"path": partial(path_chart, fit), "coefficients": partial(coefficients_chart, fit)}


def path_chart(fit: RidgeFit) -> Chart:
    spectrum, penalties = fit.problem.spectrum, fit.path_penalties()
    penalties = penalties[penalties > 0]
    slopes = spectrum.slopes(penalties).T
    names = np.array(fit.estimates.names)[fit.problem.scales > 0]
    order = np.argsort(-np.abs(spectrum.slopes(np.array([fit.penalty]))[0]))
    scores: list[Mark] = [Line(penalties, spectrum.gcv(penalties), 0)]
    if fit.penalty:
        scores += [Rule(x=fit.penalty), Points([fit.penalty], [fit.statistics()["gcv"]], "alert")]
    panels = [
        path_panel(penalties, {str(names[k]): slopes[k] for k in order}, fit.penalty),
        Panel(scores, Axis("Penalty", log=True), Axis("GCV"), "Generalised cross-validation"),
    ]
    reading = (
        "A larger penalty shrinks the coefficients. Those that swing or change sign early are poorly "
        "determined. The vertical line is this fit's penalty; the lowest GCV predicts best."
    )
    return Chart(panels, f"Ridge path: {fit.formula}", reading)
