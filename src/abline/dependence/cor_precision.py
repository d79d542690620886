"""How precisely so many rows estimate a correlation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from abline.data.convert import to_floats
from abline.dependence.association import TITLES, Method, fisher_interval
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel
from abline.results.errors import AblineError, require_choice, require_fraction
from abline.results.table import Table

MOST_CURVES = 8


def cor_precision(
    r: float | Sequence[float] = (0.0, 0.3, 0.5, 0.7, 0.9),
    n: int | Sequence[int] = (10, 30, 100, 300, 1000),
    *,
    method: Method = "pearson",
    level: float = 0.95,
) -> Table:
    """The interval for each observed correlation and number of rows.

    The columns are `r n conf_low conf_high below above half_width`. The interval is lopsided: it reaches
    `below` under r and `above` over it, and `half_width` is their mean.

    Args:
        r: One correlation or several.
        n: One number of complete pairs or several.
        method: The coefficient.
        level: The coverage.
    """
    require_choice("method", method, list(TITLES))
    require_fraction("level", level)
    values, sizes, least = _numbers(r, "r"), _numbers(n, "n"), 5 if method == "kendall" else 4
    if not (np.abs(values) <= 1).all():
        raise AblineError("r must be between -1 and 1.")
    if not ((sizes >= least) & (sizes == np.floor(sizes))).all():
        raise AblineError(f"n must be a whole number of at least {least}: fewer pairs give no interval.")
    each_r, each_n = (grid.ravel() for grid in np.meshgrid(values, sizes, indexing="ij"))
    low, high = fisher_interval(each_r, each_n, method, level)
    columns = {"r": each_r, "n": each_n.astype(int), "conf_low": low, "conf_high": high}
    columns |= {"below": each_r - low, "above": high - each_r, "half_width": (high - low) / 2}
    title = f"{100 * level:g}% intervals for {TITLES[method]}"
    return Table(columns, title=title, chart=partial(_chart, values, sizes, method, level, title))


def _numbers(given: Any, name: str) -> np.ndarray:
    values = to_floats(np.atleast_1d(given), name)
    if not len(values):
        raise AblineError(f"{name} is empty. Give at least one value.")
    return values


def _some(values: np.ndarray) -> np.ndarray:
    distinct = np.unique(values)
    return distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), MOST_CURVES)).astype(int)]


def _chart(values: np.ndarray, sizes: np.ndarray, method: str, level: float, title: str) -> Chart:
    every_r = np.linspace(-1, 1, 201)
    every_n = np.geomspace(min(sizes.min(), 10), max(sizes.max(), 1000), 100)
    over_r: list[Mark] = []
    over_n: list[Mark] = []
    for colour, size in enumerate(_some(sizes)):
        low, high = fisher_interval(every_r, size, method, level)
        over_r += [Band(every_r, low - every_r, high - every_r, colour), Line(every_r, low - every_r, colour)]
        over_r.append(Line(every_r, high - every_r, colour, f"n = {size:,.0f}"))
    for colour, value in enumerate(_some(np.abs(values))):
        low, high = fisher_interval(value, every_n, method, level)
        over_n.append(Line(every_n, (high - low) / 2, colour, f"|r| = {value:.3g}"))
    panels = [
        Panel(over_r, Axis("Observed correlation"), Axis("The interval's reach from it")),
        Panel(over_n, Axis("Complete pairs", log=True), Axis("Half-width")),
    ]
    reading = "Correlations near zero are the least precise. Halving the width takes four times the rows."
    return Chart(panels, title, reading, panel_size=(5.4, 3.8))
