"""The plots of tables of effects."""

from collections.abc import Mapping, Sequence

import numpy as np

from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule, Segments

MOST_LINES = 60


def intervals(
    columns: Mapping[str, np.ndarray], keys: Sequence[str], title: str, level: float, null: float = 0.0
) -> Chart:
    """A line for each row of a table, which its `keys` name. A `null` of 1 is for ratios."""
    size = len(columns["estimate"])
    shown = {name: values[:MOST_LINES] for name, values in columns.items()}
    places = np.arange(len(shown["estimate"]))
    names = [
        ", ".join(_label(key, shown[key][row]) for key in keys if shown[key][row] != "slope")
        for row in places
    ]
    marks: list[Mark] = [
        Rule(x=null),
        Segments(shown["conf_low"], places, shown["conf_high"], places, 0, width=1.5),
        Points(shown["estimate"], places, size=1.5),
    ]
    tested = np.isfinite(shown["conf_low"]).any()
    label = ("Ratio" if null else "Estimate") + (f" and {100 * level:g}% interval" if tested else "")
    panel = Panel(marks, Axis(label, log=bool(null)), Axis(ticks=names, limits=(len(names) - 0.5, -0.5)))
    reading = "An interval that misses the dashed line is more than chance would usually give."
    if "slope" in shown["contrast"]:
        reading += " A slope is per unit of its own column, so lengths are not comparable."
    if size > MOST_LINES:
        title += f", the first {MOST_LINES} of {size:,}"
    return Chart([panel], title, reading, panel_size=(6.4, max(2.2, 1.2 + 0.22 * len(names))))


def _label(key: str, value: str) -> str:
    return value if key in ("equation", "term", "contrast", "outcome") else f"{key} = {value}"
