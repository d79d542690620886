"""The path of a ridge fit over its penalties."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.ridge.fit import RidgeFit
from abline.models.shrunken import coefficients_chart
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule

NAMED_PATHS, MOST_PATHS = 6, 200


def kinds(fit: RidgeFit) -> dict[str, Callable[..., Chart]]:
    return {"path": partial(path_chart, fit), "coefficients": partial(coefficients_chart, fit)}


def path_chart(fit: RidgeFit) -> Chart:
    spectrum, penalties = fit.problem.spectrum, fit.path_penalties()
    penalties = penalties[penalties > 0]
    slopes = spectrum.slopes(penalties).T
    names = np.array(fit.estimates.names)[fit.problem.scales > 0]
    order = np.argsort(-np.abs(spectrum.slopes(np.array([fit.penalty]))[0]))[:MOST_PATHS]
    paths: list[Mark] = [Line(penalties, slopes[k], "faint") for k in order[NAMED_PATHS:]]
    paths += [Line(penalties, slopes[k], c, str(names[k])) for c, k in enumerate(order[:NAMED_PATHS])]
    scores: list[Mark] = [Line(penalties, spectrum.gcv(penalties), 0)]
    if fit.penalty:
        paths.append(Rule(x=fit.penalty))
        scores += [Rule(x=fit.penalty), Points([fit.penalty], [fit.statistics()["gcv"]], "alert")]
    across = Axis("Penalty", log=True)
    panels = [
        Panel([Rule(), *paths], across, Axis("Effect of one standard deviation"), "Coefficients"),
        Panel(scores, across, Axis("GCV"), "Generalised cross-validation"),
    ]
    reading = (
        "A larger penalty shrinks the coefficients. Those that swing or change sign early are poorly "
        "determined. The vertical line is this fit's penalty; the lowest GCV predicts best."
    )
    return Chart(panels, f"Ridge path: {fit.formula}", reading)
