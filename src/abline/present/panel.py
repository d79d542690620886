"""One panel: its marks, and then its axes, legend and title."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.axis import XAxis
from matplotlib.ticker import (
    Formatter,
    FuncFormatter,
    Locator,
    LogLocator,
    MaxNLocator,
    NullLocator,
    ScalarFormatter,
)
from matplotlib.transforms import ScaledTranslation

from abline.present.fonts import families, width_of
from abline.present.layout import GAP, Margins, height_of, inches_of, tick_depth
from abline.present.marks import draw_mark
from abline.present.style import FONT, colour, literal
from abline.results.chart import Axis, Panel, Rule

MOST_TICKS = 60
SLANTED_TICKS_PER_INCH, UPRIGHT_TICKS_PER_INCH = 5, 8
FLATTEST = 1 / 3  # the least ratio of the sides of a panel whose units are equal
MOST_KEYS_ABOVE = 4
USUAL_DEPTH = 0.6  # inches, of a horizontal axis
NARROWED = 0.85  # of its width is left to a panel if its vertical axis has long numbers
LOG_STEPS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3))
KEY = 3.3 * FONT  # the width of a legend's entry, apart from its text

Legend = dict[str, Any]


def draw_marks(ax: Axes, panel: Panel) -> Legend:
    if panel.x.log:
        ax.set_xscale("log")
    if panel.y.log:
        ax.set_yscale("log")
    # A sloping rule is anchored among the data, so it waits for them.
    marks = sorted(panel.marks, key=lambda mark: isinstance(mark, Rule) and mark.slope != 0)
    drawn = [(getattr(mark, "legend", ""), draw_mark(mark, ax)) for mark in marks]
    if panel.x.limits:
        ax.set_xlim(panel.x.limits)
    if panel.y.limits:
        ax.set_ylim(panel.y.limits)
    if panel.equal:
        ax.set_aspect("equal")
        if not (panel.x.limits or panel.y.limits):
            _give_area(ax)
    return {literal(legend): artist for legend, artist in drawn if legend and artist is not None}


def _give_area(ax: Axes) -> None:
    """With equal units, marks along one line would get a panel of no height."""
    if np.isfinite(ax.dataLim.extents).all():
        centre = ax.dataLim.get_points().mean(axis=0)
        reach = FLATTEST * max(ax.dataLim.size) / 2
        ax.update_datalim([centre - reach, centre + reach])
        ax.autoscale_view()


def decorate(ax: Axes, panel: Panel, heading: str, legend: Legend, final: bool = False) -> Margins:
    """Add what stands around the marks, and say how much room it takes. A `final` one is never edited."""
    width, height = inches_of(ax)
    left = right = bottom = top = 0.0
    if panel.bare:
        ax.set_axis_off()
    else:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(colour("muted"))
        bottom = _draw_axis(ax.xaxis, panel.x, width, final)
        lost = max(bottom / 72 - USUAL_DEPTH, 0.0)  # to long names beneath the panel
        left = _draw_axis(ax.yaxis, panel.y, max(height - lost, height / 3), final)
        if panel.x.ticks and (first := ax.get_xticklabels()[0]).get_rotation() == 45:
            start = 72 * width * ax.transLimits.transform((ax.get_xticks()[0], 0))[0]
            left = max(
                left, (width_of(first.get_text(), FONT) + FONT) * math.sqrt(0.5) - start / 2
            )  # the panel may yet narrow
        right = 0.0 if panel.x.ticks == [] else FONT
    # Outside the panel, since no place within it is sure to be empty.
    if len(legend) > MOST_KEYS_ABOVE:
        ax.legend(**legend_options(legend, 0), loc="upper left", bbox_to_anchor=(1.01, 1))
        right = KEY + max(width_of(text, FONT) for text in legend)
    elif legend:
        options, lifted = legend_options(legend, width), ax.transAxes + _shift(ax, 0, 1)
        ax.legend(**options, loc="lower left", bbox_to_anchor=(0, 1), bbox_transform=lifted)
        top = legend_height(options)
    lines = (textwrap.fill(line, max(int(11.5 * width), 20)) for line in (heading, panel.title) if line)
    title = literal("\n".join(lines))
    style: dict[str, Any] = {"fontsize": FONT + 1.5, "color": colour("ink"), "family": families(title)}
    ax.set_title(title, loc="left", y=1.0, pad=top + 1.5 * GAP, **style)
    return Margins(left, right, bottom, top + (GAP + height_of(title, FONT + 1.5) if title else 0.0))


def legend_options(legend: Legend, inches: float) -> dict[str, Any]:
    """With as many entries to a line as fit."""
    widest = KEY + max(width_of(text, FONT) for text in legend)
    return {
        "handles": list(legend.values()),
        "labels": list(legend),
        "ncols": int(np.clip(72 * inches // widest, 1, len(legend))),
        "prop": {"family": families(*legend), "size": FONT},
        "frameon": False,
        "handlelength": 1.6,
        "handletextpad": 0.5,
        "columnspacing": 1.2,
        "labelspacing": 0.3,
        "borderaxespad": 0.0,
        "borderpad": 0.3,
    }


def legend_height(options: Mapping[str, Any]) -> float:
    return 1.4 * FONT * math.ceil(len(options["labels"]) / options["ncols"]) + 2


def _shift(ax: Axes, right: float, up: float) -> ScaledTranslation:
    return ScaledTranslation(right / 72, up / 72, ax.figure.dpi_scale_trans)


def _draw_axis(drawn: DrawnAxis, axis: Axis, inches: float, final: bool) -> float:
    """Returns how far it reaches from the panel, in points."""
    drawn.set_visible(axis.ticks != [] or bool(axis.label))
    if not drawn.get_visible():
        return 0.0
    look: dict[str, Any] = {"labelsize": FONT, "color": colour("muted"), "labelcolor": colour("ink")}
    if not look.items() <= drawn.get_tick_params().items():  # restyling visits every tick
        drawn.set_tick_params(**look)
    slant, most = 0.0, max(3, min(7, int(1.8 * inches)))
    if axis.ticks is not None:
        slant = _name_ticks(drawn, axis, inches)
    elif axis.log:
        _log_ticks(drawn, most, inches)
    else:
        _number_ticks(drawn, most, inches)
    drawn.set_minor_locator(NullLocator())
    label = literal(textwrap.fill(axis.label, max(int(14 * inches), 20)))
    drawn.set_label_text(label, fontsize=FONT + 0.5, color=colour("ink"), family=families(label))
    depth = tick_depth(drawn, slant) + GAP
    if final:  # or else every tick is measured again
        x, y, shift = (0.5, 0, (0, -depth)) if isinstance(drawn, XAxis) else (0, 0.5, (-depth, 0))
        drawn.set_label_coords(x, y, drawn.axes.transAxes + _shift(drawn.axes, *shift))
    return depth + height_of(label, FONT + 0.5)


def _number_ticks(drawn: DrawnAxis, most: int, inches: float) -> None:
    """As many as leave their labels apart."""
    reach = np.abs(drawn.get_view_interval()).max()
    formatter = ScalarFormatter(useOffset=False) if 1e-4 < reach < 1e6 else _in_full(reach)
    drawn.set_major_formatter(formatter)
    for bins in range(most, 0, -1):
        drawn.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=min(bins, 3)))
        if not isinstance(drawn, XAxis):
            return
        places = list(drawn.get_majorticklocs())
        apart = 72 * inches * (places[1] - places[0]) / np.ptp(drawn.get_view_interval())
        if max(width_of(text, FONT) for text in formatter.format_ticks(places)) + GAP < NARROWED * apart:
            return


def _in_full(reach: float) -> FuncFormatter:
    """Each tick carries its own size, since a power of ten in the corner is easily missed."""

    def text(value: float, _: Any = None) -> str:
        if abs(value) < 1e-12 * reach:
            return "0"
        return Formatter.fix_minus(f"{value:,.13g}" if 1 < reach < 1e10 else _scientific(value))

    return FuncFormatter(text)


def _scientific(value: float) -> str:
    return np.format_float_scientific(float(f"{value:.13g}"), trim="-", exp_digits=1).replace("+", "")


def _log_ticks(drawn: DrawnAxis, most: int, inches: float) -> None:
    """As many as leave their labels apart, all in one notation."""
    low, high = sorted(drawn.get_view_interval())
    decades, plain = math.log10(high / low), low > 1e-5 and high < 1e7

    def text(value: float, _: Any = None) -> str:
        if plain:
            return np.format_float_positional(value, 10, fractional=False, trim="-")
        return _scientific(value)

    drawn.set_major_formatter(FuncFormatter(text))
    locators: list[Locator] = [MaxNLocator(bins, steps=[1, 2, 5, 10]) for bins in range(most, 1, -1)]
    if decades > 0.6:
        locators = [
            LogLocator(subs=subs, numticks=99) for subs in LOG_STEPS if decades * len(subs) <= most + 1
        ]
        locators += [LogLocator(numticks=ticks) for ticks in range(most + 1, 1, -1) if decades > 1]
    for locator in locators:
        drawn.set_major_locator(locator)
        places = [place for place in drawn.get_majorticklocs() if low <= place <= high]
        if len(places) < 2 or not isinstance(drawn, XAxis):
            return
        apart = 72 * inches * np.diff(np.log10(places)).min() / decades
        if max(width_of(text(place), FONT) for place in places) + GAP < NARROWED * apart:
            return


def _name_ticks(drawn: DrawnAxis, axis: Axis, inches: float) -> float:
    """Returns the slant of the names, in degrees."""
    ticks = list(axis.ticks.items() if isinstance(axis.ticks, Mapping) else enumerate(axis.ticks or ()))
    room = MOST_TICKS
    if isinstance(drawn, XAxis):
        room = min(room, max(int(UPRIGHT_TICKS_PER_INCH * inches), 5))
    ticks = ticks[:: max(1, math.ceil(len(ticks) / room))]
    texts = [literal(text if len(text) <= 40 else f"{text[:19]}…{text[-20:]}") for _, text in ticks]
    widest = max((width_of(text, FONT) for text in texts), default=0.0)
    crowded = isinstance(drawn, XAxis) and len(texts) * (widest + GAP) > 72 * inches
    style: dict[str, Any] = {"family": families(*texts), "fontsize": FONT, "rotation": 0}
    if isinstance(drawn, XAxis):  # in full, since the ticks may have served another panel
        style |= {"ha": "center", "rotation_mode": "default"}
    if crowded and len(texts) > SLANTED_TICKS_PER_INCH * inches:
        style |= {"rotation": 90, "fontsize": FONT - 1}
    elif crowded:
        style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    drawn.set_ticks([place for place, _ in ticks], texts, **style)
    return float(style["rotation"])
