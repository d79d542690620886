"""Charts as Matplotlib figures, made without pyplot and without touching rcParams."""

import io
import math
import textwrap
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.axis import XAxis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from abline.present.marks import draw_mark, name_points
from abline.present.output import write_whole
from abline.present.style import FONT, colour, literal
from abline.results.chart import Axis, Chart, Panel
from abline.results.errors import AblineError, require_choice

LONE_PANEL, GRID_PANEL = (6.4, 4.4), (4.0, 3.2)
MOST_TICKS = 60
SLANTED_TICKS_PER_INCH, UPRIGHT_TICKS_PER_INCH = 5, 8


class DisplayedFigure(Figure):
    """A figure that shows itself in a notebook or a window, though pyplot did not make it."""

    def _repr_png_(self) -> bytes:
        return picture(self, "png", dpi=100)

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()


def draw(chart: Chart, ax: Axes | None = None) -> Figure:
    if ax is None:
        return _new_figure(chart)
    if not isinstance(ax, Axes):
        raise AblineError(f"ax must be Matplotlib axes, not {type(ax).__name__}.")
    if len(chart.panels) != 1:
        raise AblineError(f"This plot has {len(chart.panels)} panels, so it cannot go into one ax.")
    _legend(ax, _draw_panel(ax, chart.panels[0], chart.title))
    name_points(ax, chart.panels[0])
    return ax.get_figure(root=True)  # type: ignore[return-value]


def picture(figure: Figure, format: str, dpi: int = 150) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format=format, dpi=dpi)
    return out.getvalue()


def save(figure: Figure, path: str | PathLike[str]) -> Path:
    ending = Path(path).suffix.lower()
    require_choice("The ending of a plot's file name", ending, (".png", ".svg", ".pdf", ".jpg", ".jpeg"))
    return write_whole(path, picture(figure, ending[1:]))


def _new_figure(chart: Chart) -> Figure:
    count = len(chart.panels)
    columns = min(chart.columns or (count if count <= 3 else math.ceil(math.sqrt(count))), count)
    rows = math.ceil(count / columns)
    width, height = chart.panel_size or (LONE_PANEL if count == 1 else GRID_PANEL)
    figure = DisplayedFigure(
        figsize=(width * columns, height * rows), layout="constrained", facecolor="white"
    )
    axes: list[Axes] = []
    legends = []
    for place, panel in enumerate(chart.panels, start=1):
        first = axes[0] if axes else None
        shared = {"sharex": first if chart.share_x else None, "sharey": first if chart.share_y else None}
        axes.append(figure.add_subplot(rows, columns, place, **shared))
        legends.append(_draw_panel(axes[-1], panel, chart.title if count == 1 else ""))
    common = count > 1 and legends[0] and all(legend.keys() == legends[0].keys() for legend in legends)
    if common:
        across = min(len(legends[0]), 3 * columns)
        options: dict[str, Any] = {"frameon": False, "fontsize": FONT, "ncols": across}
        figure.legend(legends[0].values(), legends[0].keys(), loc="outside lower center", **options)
    for ax, panel, legend in zip(axes, chart.panels, legends, strict=True):
        _legend(ax, {} if common else legend)
        name_points(ax, panel)
    if chart.title and count > 1:
        title = literal(textwrap.fill(chart.title, int(10 * width * columns)))
        figure.suptitle(title, x=0.01, ha="left", fontsize=FONT + 3, fontweight="bold", color=colour("ink"))
    return figure


def _draw_panel(ax: Axes, panel: Panel, heading: str) -> dict[str, Any]:
    """Draw a panel and return its legend's entries."""
    if panel.x.log:
        ax.set_xscale("log")
    if panel.y.log:
        ax.set_yscale("log")
    drawn = [(getattr(mark, "legend", ""), draw_mark(mark, ax)) for mark in panel.marks]
    ax.autoscale_view()
    box = ax.get_position().size * ax.get_figure(root=True).get_size_inches()  # type: ignore[union-attr]
    _draw_axis(ax.xaxis, panel.x, box[0])
    _draw_axis(ax.yaxis, panel.y, box[1])
    ax.set(**{name: axis.limits for name, axis in (("xlim", panel.x), ("ylim", panel.y)) if axis.limits})
    title = "\n".join(
        textwrap.fill(line, max(int(13 * box[0]), 20)) for line in (heading, panel.title) if line
    )
    ax.set_title(literal(title), loc="left", fontsize=FONT + 1.5, color=colour("ink"))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(colour("muted"))
    ax.tick_params(which="both", labelsize=FONT, color=colour("muted"), labelcolor=colour("ink"))
    if panel.equal:
        ax.set_aspect("equal")
    if panel.bare:
        ax.set_axis_off()
    return {literal(legend): artist for legend, artist in drawn if legend and artist is not None}


def _draw_axis(drawn: DrawnAxis, axis: Axis, inches: float) -> None:
    label = literal(textwrap.fill(axis.label, max(int(15 * inches), 20)))
    drawn.set_label_text(label, fontsize=FONT + 0.5, color=colour("ink"))
    drawn.get_offset_text().set_fontsize(FONT)
    if axis.ticks is None:
        if not axis.log:
            drawn.set_major_locator(MaxNLocator(max(3, min(7, int(1.8 * inches))), steps=[1, 2, 2.5, 5, 10]))
            drawn.set_major_formatter(ScalarFormatter(useOffset=False))
        return
    ticks = list(axis.ticks.items() if isinstance(axis.ticks, Mapping) else enumerate(axis.ticks))
    room = MOST_TICKS
    if isinstance(drawn, XAxis):
        room = min(room, max(int(UPRIGHT_TICKS_PER_INCH * inches), 5))
    ticks = ticks[:: max(1, math.ceil(len(ticks) / room))]
    texts = [text if len(text) <= 40 else f"{text[:19]}…{text[-20:]}" for _, text in ticks]
    crowded = isinstance(drawn, XAxis) and len(texts) * (max(map(len, texts), default=0) + 1) > 13 * inches
    slant: dict[str, Any] = {}
    if crowded and len(texts) > SLANTED_TICKS_PER_INCH * inches:
        slant = {"rotation": 90, "fontsize": FONT - 1.5}
    elif crowded:
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    drawn.set_ticks([place for place, _ in ticks], [literal(text) for text in texts], **slant)


def _legend(ax: Axes, entries: dict[str, Any]) -> None:
    if entries:
        outside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(entries) > 4 else {}
        options = outside or {"loc": "best"}
        ax.legend(
            entries.values(), entries.keys(), fontsize=FONT, edgecolor="none", framealpha=0.8, **options
        )
