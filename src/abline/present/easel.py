"""The many pictures of a page. Axes and ticks are slow to make, so like panels take turns on them."""

from collections.abc import Hashable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image

from abline.present.figure import new_figure, overhangs
from abline.present.stamps import StampingCanvas, Stamps
from abline.results.chart import Chart

DPI = 150


class Easel:
    def __init__(self) -> None:
        self._used: dict[Hashable, Figure] = {}
        self._stamps = Stamps()

    def picture(self, chart: Chart) -> Image.Image:
        kind = _kind(chart)
        used = self._used.get(kind)
        figure = new_figure(chart, final=True, blank=_wiped(used) if used else None)
        if kind:
            self._used[kind] = figure
        figure.set_dpi(DPI)
        canvas = (
            figure.canvas
            if isinstance(figure.canvas, StampingCanvas)
            else StampingCanvas(figure, self._stamps)
        )
        if kind:
            _spare_measuring(figure)
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _kind(chart: Chart) -> Hashable:
    """All that a panel sets on its axes, and that neither `_wiped` nor the next panel would undo."""
    panel = chart.panels[0]
    if len(chart.panels) > 1 or panel.equal or panel.bare or overhangs(panel):
        return None
    return tuple((axis.log, axis.ticks is None) for axis in (panel.x, panel.y))


def _wiped(figure: Figure) -> Figure:
    """Matplotlib's `clear` would discard the ticks too."""
    (ax,) = figure.axes
    for artist in [*ax.collections, *ax.lines, *ax.patches, *ax.texts, *filter(None, [ax.get_legend()])]:
        artist.remove()
    ax.dataLim.set(Bbox.null())
    ax.ignore_existing_data_limits = True
    ax.set_xlim((1, 10) if ax.get_xscale() == "log" else (0, 1), auto=True)
    ax.set_ylim((1, 10) if ax.get_yscale() == "log" else (0, 1), auto=True)
    return figure


def _spare_measuring(figure: Figure) -> None:
    """The layout is done, so the ticks' labels need measuring only to place a multiplier such as 1e9."""
    (ax,) = figure.axes
    for axis in (ax.xaxis, ax.yaxis):
        for tick in axis.majorTicks:
            tick.label1.set_in_layout(bool(axis.get_major_formatter().get_offset()))
