"""The plots of tables of effects."""

from collections.abc import Mapping, Sequence

import numpy as np

from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule, Segments
from abline.results.wording import number

MOST_LINES, MOST_COLOURS, MOST_PANELS = 60, 8, 36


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
    numbers = {} if null else spelt_out(shown["estimate"], shown["conf_low"], shown["conf_high"])
    marks: list[Mark] = [
        Rule(x=null),
        Segments(shown["conf_low"], places, shown["conf_high"], places, 0, width=1.5),
        Points(shown["estimate"], places, names=numbers, size=1.5),
    ]
    tested = np.isfinite(shown["conf_low"]).any()
    label = ("Ratio" if null else "Estimate") + (f" and {100 * level:g}% interval" if tested else "")
    panel = Panel(
        marks,
        Axis(label, log=bool(null)),
        Axis(ticks=names, limits=(len(names) - 0.5, -0.5)),
    )
    reading = "An interval that misses the dashed line is more than chance would usually give."
    if "slope" in shown.get("contrast", ()):
        reading += " A slope is per unit of its own column, so lengths are not comparable."
    if size > MOST_LINES:
        title += f", the first {MOST_LINES} of {size:,}"
    return Chart([panel], title, reading, panel_size=(6.4, max(2.2, 1.2 + 0.22 * len(names))))


def spelt_out(estimate: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[int, str]:
    """The numbers of intervals that other units dwarf, so that they would pass for zero."""
    ends = np.concatenate([[0.0], estimate, low, high])
    least, most = np.percentile(ends[np.isfinite(ends)], [0, 100])
    rows = np.flatnonzero(np.maximum(np.abs(low), np.abs(high)) < 0.03 * (most - least))
    return {
        k: f"{number(estimate[k], 2)} ({number(low[k], 2)} to {number(high[k], 2)})" for k in rows.tolist()
    }


def _label(key: str, value: str) -> str:
    return value if key in ("equation", "term", "contrast", "outcome") else f"{key} = {value}"


def means_chart(
    columns: Mapping[str, np.ndarray],
    term: str,
    levels: Sequence[str],
    keys: Sequence[str],
    what: str,
    level: float,
) -> Chart:
    """The levels run across. Sets of means are told apart by colour or, if there are many, by panel."""
    sets = [slice(first, first + len(levels)) for first in range(0, len(columns["estimate"]), len(levels))]
    names = [", ".join(_label(key, columns[key][rows.start]) for key in keys) for rows in sets]
    across, up = level_axis(term, levels), Axis(what[:1].upper() + what[1:])
    parts = [{key: columns[key][rows] for key in ("estimate", "conf_low", "conf_high")} for rows in sets]
    title = "Adjusted means"
    if len(sets) <= MOST_COLOURS and "equation" not in keys:
        marks = [m for k, own in enumerate(parts) for m in level_marks(own, k, len(sets), names[k])]
        panels = [Panel(marks, across, up)]
    else:
        panels = [
            Panel(level_marks(own, 0, 1), across, up, name) for own, name in zip(parts, names, strict=True)
        ]
        title += f", the first {MOST_PANELS} sets of {len(sets):,}" if len(sets) > MOST_PANELS else ""
    reading = (
        f"Each bar is a {100 * level:g}% interval. Two means can differ though their bars overlap: pairs "
        "compares them."
    )
    return Chart(panels[:MOST_PANELS], title, reading, share_y="equation" not in keys)


def level_axis(name: str, levels: Sequence[str]) -> Axis:
    return Axis(name, list(levels), (-0.6, len(levels) - 0.4))


def level_marks(columns: Mapping[str, np.ndarray], place: int, sets: int, legend: str = "") -> list[Mark]:
    """One of several sets of estimates with their intervals, moved aside from the others."""
    x = np.arange(len(columns["estimate"])) + 0.5 * (place - (sets - 1) / 2) / sets
    return [
        Segments(x, columns["conf_low"], x, columns["conf_high"], place, width=1.6),
        Points(x, columns["estimate"], place, legend, size=1.8),
    ]
