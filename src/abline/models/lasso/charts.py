"""The path of a lasso fit over its penalties."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.lasso.fit import LassoFit
from abline.models.lasso.summary import error_name
from abline.models.shrunken import coefficients_chart, path_panel
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel, Points, Rule
from abline.results.wording import number


def kinds(fit: LassoFit) -> dict[str, Callable[..., Chart]]:
    return {"path": partial(path_chart, fit), "coefficients": partial(coefficients_chart, fit)}


def path_chart(fit: LassoFit) -> Chart:
    path = fit.validated
    drawn = (path.penalties > 0) & np.isfinite(path.std_errors)
    penalties, errors, margins = path.penalties[drawn], path.errors[drawn], path.std_errors[drawn]
    slopes = (path.centred[drawn] * fit.scales).T
    order = np.lexsort((-np.count_nonzero(slopes, axis=1), -np.abs(fit.estimates.values * fit.scales)))
    ranked = {fit.estimates.names[k]: slopes[k] for k in order if slopes[k].any()}
    scores: list[Mark] = [Band(penalties, errors - margins, errors + margins, 0), Line(penalties, errors, 0)]
    for colour, (rule, name) in enumerate([("min", "Least error"), ("1se", "Within one standard error")], 1):
        best = path.best(rule)
        if path.penalties[best] > 0:
            legend = f"{name}: {number(path.penalties[best], 3)}"
            scores.append(Points([path.penalties[best]], [path.errors[best]], colour, legend, size=2.0))
    if fit.penalty:
        scores.append(Rule(x=fit.penalty))
    validation = Panel(
        scores,
        Axis("Penalty", log=True),
        Axis(error_name(fit).capitalize()),
        f"{path.folds}-fold cross-validation",
    )
    reading = (
        "From right to left, predictors enter as the penalty falls. The vertical line is this fit's penalty. "
        "The band is one standard error. The least error predicts best, and the largest penalty within one "
        "standard error of it gives a simpler model that does about as well."
    )
    return Chart(
        [path_panel(penalties, ranked, fit.penalty), validation], f"Lasso path: {fit.formula}", reading
    )
