"""Plots of an imputation: are the filled values plausible, and did the chains settle?"""

from collections.abc import Sequence

import numpy as np

from abline.incomplete.chained import STATISTICS, Chains
from abline.incomplete.filling import Filling
from abline.incomplete.variables import Variable
from abline.results.chart import Axis, Boxes, Chart, Line, Mark, Panel, Points
from abline.results.errors import AblineError

MOST_PANELS, MOST_TRACED, MOST_LINES, MOST_BARS = 16, 8, 20, 12


def distributions(filling: Filling) -> Chart:
    shown, rest = _most_incomplete(list(filling.fills), MOST_PANELS)
    reading = (
        "Imputed values should be plausible, but need not match the observed ones: they differ whenever "
        "absence depends on the other columns."
    )
    panels = [_distribution(variable, filling.values(variable)) for variable in shown]
    return Chart(panels, f"Observed and imputed values{rest}", reading)


def trace(filling: Filling) -> Chart:
    chains = _chains(filling)
    shown, rest = _most_incomplete(list(filling.fills), MOST_TRACED)
    steps, panels = np.arange(1, chains.iterations + 1), []
    mark = Line if len(steps) > 1 else Points
    ticks = {float(step): str(step) for step in steps[len(steps) // 6 :: 1 + len(steps) // 6]}
    for variable in shown:
        for k, statistic in enumerate(STATISTICS):
            paths = chains.traces[variable][:MOST_LINES, :, k]
            marks: list[Mark] = [mark(steps, path, colour=place % 6) for place, path in enumerate(paths)]
            label = statistic if variable.numeric or k == 2 else f"{statistic} of level numbers"
            panels.append(Panel(marks, Axis("Iteration", ticks), Axis(label), variable.name))
    reading = "A line is one imputation. The lines should mingle and, by the end, have no common trend."
    return Chart(panels, f"Imputed values by iteration{rest}", reading, columns=3, panel_size=(3.4, 2.2))


def transformations(filling: Filling) -> Chart:
    found = _chains(filling).transformations
    if not found:
        raise AblineError(
            "Only method='flexible' transforms, and only numeric columns with 30 values or more."
        )
    shown, rest = _most_incomplete(list(found), MOST_PANELS)
    panels = []
    for variable in shown:
        x, first = np.unique(variable.values[variable.present], return_index=True)
        every = np.unique(np.linspace(0, len(x) - 1, 300).astype(int))
        lines = [Line(x[every], scores[first[every]], colour=0, width=0.7) for scores in found[variable]]
        panels.append(Panel(lines, Axis(variable.name), Axis("Transformed")))
    reading = (
        "The scale on which the other columns predict each best, in several imputations. Straight lines "
        "needed no transformation, and curves that disagree are of a column that the others say little about."
    )
    return Chart(panels, f"Transformations{rest}", reading)


CHARTS = {"distributions": distributions, "trace": trace, "transformations": transformations}


def _chains(filling: Filling) -> Chains:
    if filling.chains is None:
        raise AblineError(
            "This plot needs chained equations that filled something: method='pmm' or 'flexible'."
        )
    return filling.chains


def _most_incomplete(variables: Sequence[Variable], most: int) -> tuple[list[Variable], str]:
    if not variables:
        raise AblineError("No value was filled, so there is nothing to plot.")
    kept = sorted(variables, key=lambda variable: -len(variable.absent))[:most]
    rest = f": the {most} most incomplete of {len(variables)} columns" if len(variables) > most else ""
    return [variable for variable in variables if variable in kept], rest


def _distribution(variable: Variable, imputed: np.ndarray) -> Panel:
    seen = variable.values[variable.present]
    if not variable.numeric:
        return _shares(variable, seen.astype(int), imputed.astype(int))
    span = min(seen.min(), imputed.min()), max(seen.max(), imputed.max())
    distinct = np.unique(seen)
    bins = int(np.clip(2 * min(len(seen), imputed.size) ** (1 / 3), 5, 20))
    edges = np.histogram_bin_edges(seen, bins, span)
    if (seen == np.rint(seen)).all() and len(distinct) > 1:  # each bin takes equally many whole numbers
        step = np.ceil(edges[1] - edges[0])
        edges = span[0] - 0.5 + step * np.arange(np.ceil((span[1] - span[0] + 1) / step) + 1)
    heights = np.histogram(seen, edges)[0] / len(seen), np.histogram(imputed, edges)[0] / imputed.size
    outline = Line(np.repeat(edges, 2), np.r_[0, np.repeat(heights[1], 2), 0], "alert", "Imputed")
    return Panel(
        [Boxes(edges[:-1], edges[1:], 0, heights[0], 0, "Observed"), outline],
        Axis(variable.name),
        Axis("Share"),
    )


def _shares(variable: Variable, seen: np.ndarray, imputed: np.ndarray) -> Panel:
    observed, filled = (
        np.bincount(c.ravel(), minlength=len(variable.levels)) / c.size for c in (seen, imputed)
    )
    shown = np.sort(np.argsort(-observed, kind="stable")[:MOST_BARS])
    places = np.arange(len(shown))
    marks = [
        Boxes(places - 0.4, places, 0, observed[shown], 0, "Observed"),
        Boxes(places, places + 0.4, 0, filled[shown], "alert", "Imputed"),
    ]
    label = variable.name + f" (the {MOST_BARS} commonest)" * (len(observed) > MOST_BARS)
    return Panel(marks, Axis(label, [variable.levels[k] for k in shown]), Axis("Share"))
