"""A correlation matrix as a picture."""

from collections.abc import Sequence

import numpy as np

from abline.dependence.clustering import Clustering
from abline.dependence.geometry import distances
from abline.results.chart import Axis, Chart, Grid, Labels, Mark, Panel

MOST_NUMBERED = 14
DARK = 0.6


def heatmap(
    title: str, names: Sequence[str], r: np.ndarray, *, reorder: bool = True, absolute: bool = False
) -> Chart:
    order = np.arange(len(names))
    if reorder:
        order = Clustering.of(names, distances(np.nan_to_num(r), absolute), "average", 1).leaves
    r, ticks = r[np.ix_(order, order)], [names[place] for place in order.tolist()]
    marks: list[Mark] = [Grid(r, "diverging", (-1.0, 1.0), legend="Correlation")]
    if len(r) <= MOST_NUMBERED:
        for dark, cells in ((True, np.abs(r) > DARK), (False, np.abs(r) <= DARK)):
            rows, columns = np.nonzero(cells)
            texts = [f"{value:z.2f}" for value in r[cells]]
            marks.append(Labels(columns, rows, texts, "paper" if dark else "ink", size=0.85))
    side = float(np.clip(2.5 + 0.35 * len(r), 4.4, 10.0))
    return Chart(
        [Panel(marks, Axis(ticks=ticks), Axis(ticks=ticks, limits=(len(r) - 0.5, -0.5)), title, equal=True)],
        reading="Blue is positive, red negative and grey undefined."
        + " Similar variables are neighbours, so a block on the diagonal is a group." * reorder,
        panel_size=(side + 1.2, side),
    )
