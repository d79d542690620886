"""The plots of a tree."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.tree.diagram import diagram
from abline.models.tree.fit import TreeFit
from abline.models.tree.summary import describe
from abline.results.chart import Axis, Boxes, Chart, Line, Mark, Panel, Points, Rule, Segments

MOST_DRAWN, MOST_BARS = 24, 30


def kinds(fit: TreeFit) -> dict[str, Callable[..., Chart]]:
    charts = {"tree": _tree, "pruning": _pruning, "importance": _importance}
    return {kind: partial(draw, fit) for kind, draw in charts.items()}


def _tree(fit: TreeFit) -> Chart:
    rules, title, leaves = fit.predictor.rules.top(MOST_DRAWN), fit.title, len(fit.nodes.splits) + 1
    values = rules.nodes.value
    if fit.classes:
        colours, reading = values.argmax(axis=1), "A box has its commonest class, which colours the leaves."
    else:
        colours = (values[:, 0] > values[0, 0]).astype(int)
        reading = "A box has its mean. Orange leaves are above the mean of all rows."
    if leaves > MOST_DRAWN:
        title += f" (the top {MOST_DRAWN} branches of {leaves:,} leaves)"
    reading = f"From the left, follow the conditions that a row meets. {reading}"
    return diagram(rules, lambda node: describe(fit, rules.origin[node]), colours, title, reading)


def _pruning(fit: TreeFit) -> Chart:
    path = fit.pruning()
    x, y, margin = path["leaves"], path["cv_error"], path["std_error"]
    best, own = np.nan_to_num(y).argmin(), x == len(fit.nodes.splits) + 1
    marks: list[Mark] = [
        Line(x, path["error"], "muted", "In the rows that grew it", width=0.7),
        Segments(x, y - margin, x, y + margin, 0),
        Points(x, y, 0, "Cross-validated"),
        Points(x[own], y[own], "alert", "This tree", size=2.2),
        Rule(y=float(np.nan_to_num(y[best] + margin[best]))),
    ]
    ticks = {float(size): str(size) for size in range(1, x[-1] + 1, x[-1] // 13 + 1)}
    return Chart(
        [Panel(marks, Axis("Leaves", ticks), Axis("Error, as a share of that of no split"))],
        "Pruning",
        "Bars are one standard error. A tree under the dashed line is within that of the best.",
    )


def _importance(fit: TreeFit) -> Chart:
    table = fit.importance()
    shares = 100 * table["share"][:MOST_BARS]
    y = np.arange(len(shares))
    names = Axis(ticks=table["variable"][:MOST_BARS].tolist(), limits=(len(y) - 0.5, -0.5))
    return Chart(
        [Panel([Boxes(0, shares, y - 0.35, y + 0.35)], Axis("Share of the fall in impurity, %"), names)],
        "Importance" if len(table) <= MOST_BARS else f"The {MOST_BARS} most important of {len(table):,}",
        "What each variable's splits gained. One that another can stand in for may get nothing.",
        panel_size=(6.4, 1.4 + 0.25 * len(y)),
    )
