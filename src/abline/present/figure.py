"""Charts as Matplotlib figures, made without pyplot and without touching rcParams."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abline.present.fonts import families
from abline.present.layout import GAP, Margins, arrange, height_of
from abline.present.marks import name_points, share_colour_scale
from abline.present.output import write_whole
from abline.present.panel import (
    MOST_TICKS,
    UPRIGHT_TICKS_PER_INCH,
    Legend,
    decorate,
    draw_marks,
    legend_height,
    legend_options,
)
from abline.present.sheet import draw_plain, is_plain
from abline.present.style import FONT, colour, literal
from abline.results.chart import Chart, Grid, Hexagons, Labels, Panel
from abline.results.errors import AblineError, require_choice

LONE_PANEL, GRID_PANEL, SMALL_PANEL = (6.4, 4.4), (4.0, 3.2), (2.6, 2.2)
SMALL_ABOVE = 12
MOST_ELASTIC_PANELS = 36
USUAL_MARGINS = (0.7, 0.8)  # inches across and up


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
        return new_figure(chart, final=len(chart.panels) > MOST_ELASTIC_PANELS)
    if not isinstance(ax, Axes):
        raise AblineError(f"ax must be Matplotlib axes, not {type(ax).__name__}.")
    if len(chart.panels) != 1:
        raise AblineError(f"This plot has {len(chart.panels)} panels, so it cannot go into one ax.")
    decorate(ax, chart.panels[0], chart.title, draw_marks(ax, chart.panels[0]))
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


def new_figure(chart: Chart, final: bool, blank: Figure | None = None) -> Figure:
    """A figure that is not `final` lays itself out again when its user edits or resizes it.

    A chart of one panel can go on a `blank` figure, which has its empty axes already.
    """
    count = len(chart.panels)
    columns = min(chart.columns or (count if count <= 3 else math.ceil(math.sqrt(count))), count)
    rows, (width, height) = math.ceil(count / columns), _panel_size(chart)
    final = final and not any(map(overhangs, chart.panels))
    size = (width * columns, height * rows)
    figure = blank or DisplayedFigure(facecolor="white")
    figure.set_size_inches(size)
    figure.set_layout_engine("none" if final else "constrained")
    grid = figure.add_gridspec(rows, columns)
    inner = [
        max(side - m, 0.7 * side) / whole
        for side, m, whole in zip((width, height), USUAL_MARGINS, size, strict=True)
    ]
    axes = dict(enumerate(figure.axes))
    for place, panel in enumerate(chart.panels):
        if final and count > MOST_ELASTIC_PANELS and is_plain(panel):
            continue
        if place not in axes:
            axes[place] = figure.add_subplot(grid[place], **_shared(chart, place, axes))
        _move(axes[place], (0, 0, *inner))  # text is wrapped and ticks are chosen for about this size
    legends = {place: draw_marks(ax, chart.panels[place]) for place, ax in axes.items()}
    share_colour_scale(list(axes.values()))
    below = above = 0.0
    if common := _common_legend(chart, list(legends.values())):
        options = legend_options(common, size[0])
        figure.legend(**options, loc="lower center" if final else "outside lower center")
        below, legends = legend_height(options), {}
    if chart.title and count > 1:
        title = literal(textwrap.fill(chart.title, int(10 * size[0])))
        style: dict[str, Any] = {"fontsize": FONT + 3, "color": colour("ink"), "family": families(title)}
        if final:
            style["y"] = 1 - GAP / 72 / size[1]
        # Fonts for other scripts seldom have a bold.
        figure.suptitle(
            title, x=0.01, ha="left", weight="normal" if style["family"] != families() else "bold", **style
        )
        above = height_of(title, FONT + 3) + GAP
    margins = [Margins(0, 0, 0, 0)] * count
    for place, ax in axes.items():
        heading = chart.title if count == 1 else ""
        margins[place] = decorate(ax, chart.panels[place], heading, legends.get(place, {}), final)
    boxes = arrange(figure, margins, columns, below, above)
    for place, ax in axes.items():
        _move(ax, boxes[place])
        name_points(ax, chart.panels[place])
    if plain := [place for place in range(count) if place not in axes]:
        draw_plain(figure, [chart.panels[place] for place in plain], boxes[plain])
    return figure


def _move(ax: Axes, box: Any) -> None:
    ax.set_position(box)
    ax.set_in_layout(True)


def _panel_size(chart: Chart) -> tuple[float, float]:
    """Wide enough to name every level, unless the panels are many."""
    count = len(chart.panels)
    usual = LONE_PANEL if count == 1 else SMALL_PANEL if count > SMALL_ABOVE and chart.share_x else GRID_PANEL
    width, height = chart.panel_size or usual
    levels = max(len(panel.x.ticks or ()) for panel in chart.panels)
    if count <= 4 and not chart.columns:
        width = max(width, min(levels, MOST_TICKS) / UPRIGHT_TICKS_PER_INCH + USUAL_MARGINS[0] + 0.1)
    return width, height


def overhangs(panel: Panel) -> bool:
    """Whether it may have a colour bar or text beyond its edge, for which `arrange` leaves no room."""
    return any(
        isinstance(mark, Grid | Hexagons) or (isinstance(mark, Labels) and mark.align != "center")
        for mark in panel.marks
    )


def _shared(chart: Chart, place: int, earlier: Mapping[int, Axes]) -> dict[str, Any]:
    """The panels whose axes this one takes."""
    if not earlier:
        return {}
    own, twin = chart.panels[place], None
    if chart.share_like and own.x.label and own.y.label:
        pairs = ((ax, chart.panels[k]) for k, ax in earlier.items())
        twin = next((ax for ax, p in pairs if (p.x.label, p.y.label) == (own.x.label, own.y.label)), None)
    first = next(iter(earlier.values()))
    return {"sharex": first if chart.share_x else twin, "sharey": first if chart.share_y else twin}


def _common_legend(chart: Chart, legends: Sequence[Legend]) -> Legend:
    alike = chart.share_x or chart.share_y or all(legend.keys() == legends[0].keys() for legend in legends)
    if len(legends) == 1 or not alike:
        return {}
    return {text: artist for legend in legends for text, artist in legend.items()}
