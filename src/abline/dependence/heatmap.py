"""A correlation matrix as a picture."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from abline.dependence.clustering import Clustering, Linkage
from abline.dependence.geometry import distances
from abline.numerics.correspondence import correspondence_order
from abline.results.chart import Axis, Chart, Grid, Labels, Mark, Panel
from abline.results.errors import require_choice

MOST_NUMBERED = 14
DARK = 0.6


def heatmap(
    title: str,
    names: Sequence[str],
    r: np.ndarray,
    *,
    reorder: bool | Literal["correspondence"] = True,
    linkage: Linkage = "average",
    absolute: bool = False,
) -> Chart:
    """Ordered by clusters, by correspondence analysis of 1 + r (or of |r| if `absolute`), or as given."""
    require_choice("reorder", reorder, (True, False, "correspondence"))
    order, known = np.arange(len(names)), np.nan_to_num(r)
    reading = "Blue is positive, red negative and grey undefined."
    if reorder == "correspondence":
        _, order = correspondence_order(np.abs(known) if absolute else 1 + known)
        reading += " The variables run along the first axis of a correspondence analysis."
    elif reorder:
        order = Clustering.of(names, distances(known, absolute), linkage, 1).leaves
        reading += " Similar variables are neighbours, so a block on the diagonal is a group."
    r, ticks = r[np.ix_(order, order)], [names[place] for place in order.tolist()]
    marks: list[Mark] = [Grid(r, "diverging", (-1.0, 1.0), legend="Correlation")]
    if len(r) <= MOST_NUMBERED:
        for dark, cells in ((True, np.abs(r) > DARK), (False, np.abs(r) <= DARK)):
            rows, columns = np.nonzero(cells)
            texts = [f"{value:z.2f}" for value in r[cells]]
            marks.append(Labels(columns, rows, texts, "paper" if dark else "ink", size=0.85))
    side = float(np.clip(2.5 + 0.35 * len(r), 4.4, 10.0))
    return Chart(
        [Panel(marks, Axis(ticks=ticks), Axis(ticks=ticks, limits=(len(r) - 0.5, -0.5)), title)],
        reading=reading,
        panel_size=(side + 1.2, side),
    )
