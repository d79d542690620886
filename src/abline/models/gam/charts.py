"""A panel for each curve of a GAM."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from abline.models.gam.fit import GamFit
from abline.models.glm import charts as glm_charts
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel, Points, Rule, Segments
from abline.results.errors import AblineError, name_list
from abline.results.wording import number, p_value

MOST_PANELS = 36
RUG, MOST_ROWS = 300, 100_000


def kinds(fit: GamFit) -> dict[str, Callable[..., Chart]]:
    own = {} if fit.is_linear else glm_charts.kinds(fit)
    if not fit.curves:
        return own
    return {"terms": partial(terms, fit), "partial_residual": partial(partial_residuals, fit), **own}


def terms(fit: GamFit, terms: Sequence[str] | str | None = None, level: float = 0.95) -> Chart:
    reading = (
        f"Each curve is a term's part of the linear predictor, with a {100 * level:g}% band; the ticks show "
        "where the data are. A band that holds the dashed line throughout shows no effect, and a straight "
        "curve can be written as a plain term."
    )
    return _chart(fit, terms, level, False, "Smooth terms", reading)


def partial_residuals(fit: GamFit, terms: Sequence[str] | str | None = None, level: float = 0.95) -> Chart:
    reading = "The points are each curve plus the working residuals. Good is an even scatter about the curve."
    return _chart(fit, terms, level, True, "Partial residuals", reading)


def _chart(
    fit: GamFit, wanted: Sequence[str] | str | None, level: float, residuals: bool, title: str, reading: str
) -> Chart:
    tests = {row["term"]: row for row in fit.smooths().to_dict()}
    labels = list(tests)[:MOST_PANELS] if wanted is None else name_list("terms", wanted)
    if not 0 < len(labels) <= MOST_PANELS:
        raise AblineError(f"terms must name from 1 to {MOST_PANELS} curves.")
    if wanted is None and len(tests) > MOST_PANELS:
        reading += f" These are the first {MOST_PANELS} of {len(tests)}; choose others with terms=."
    batch, smooths = fit.sample.draw(MOST_ROWS), {curve.smooth.label: curve.smooth for curve in fit.curves}
    errors, panels = fit.working_residual(batch), []
    for label in labels:
        band, smooth = fit.curve(label, level=level), smooths[label]
        multiplier = smooth.multiplier(batch)
        x = smooth.values(batch)[multiplier != 0]
        marks: list[Mark] = [Rule(), Band(band["x"], band["lower"], band["upper"])]
        if residuals:
            heights = fit.curve(label, x)["estimate"] + errors[multiplier != 0] / multiplier[multiplier != 0]
            marks.append(Points(x, heights))
        else:
            marks.append(_rug(x, band["lower"], band["upper"]))
        marks.append(Line(band["x"], band["estimate"]))
        heading = f"{number(tests[label]['edf'], 3)} edf, {p_value(tests[label]['p_value'])}"
        panels.append(Panel(marks, Axis(smooth.term.variable.text), Axis(label), heading))
    return Chart(panels, f"{title}: {fit.formula}", reading)


def _rug(x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Segments:
    ticks = x if len(x) <= RUG else np.quantile(x, np.linspace(0, 1, RUG), method="nearest")
    low, high = np.fmin.reduce(lower, initial=0.0), np.fmax.reduce(upper, initial=0.0)
    return Segments(ticks, low - 0.07 * (high - low), ticks, low - 0.03 * (high - low), width=0.5)
