"""The many pictures of a page, as PNG. Axes and ticks are slow to make, so like panels take turns on them."""

import io
import struct
import zlib
from collections.abc import Hashable

from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image
from PIL.PngImagePlugin import putchunk

from abline.present.figure import new_figure, overhangs
from abline.present.stamps import StampingCanvas, Stamps
from abline.results.chart import Chart

DPI = 150


class Easel:
    def __init__(self) -> None:
        self._used: dict[Hashable, Figure] = {}
        self._stamps = Stamps()

    def png(self, chart: Chart) -> tuple[bytes, float]:
        """The picture, and its width in inches."""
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
        return _encoded(canvas.buffer_rgba()), figure.get_figwidth()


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


def _encoded(rgba: memoryview) -> bytes:
    """Pillow's writer tries each filter on each row, which takes three times as long and shrinks no plot."""
    height, width, _ = rgba.shape or ()
    pixels = Image.frombuffer("RGBA", (width, height), rgba, "raw", "RGBA", 0, 1)  # type: ignore[arg-type]
    # A row starts with its filter, 0 for none: here, the padding of the row before.
    rows = b"\0" + pixels.tobytes("raw", "RGB", 3 * width + 1)[:-1]
    out = io.BytesIO()
    out.write(b"\x89PNG\r\n\x1a\n")
    putchunk(out, b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))  # 8 bits each of R, G and B
    putchunk(out, b"IDAT", zlib.compress(rows, 1))
    putchunk(out, b"IEND")
    return out.getvalue()
