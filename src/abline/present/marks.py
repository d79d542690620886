"""How each mark of a chart is drawn. A drawer returns the artist that stands for it in a legend."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection, PolyCollection
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from abline.present.fonts import families, width_of
from abline.present.layout import inches_of
from abline.present.style import FONT, SCALES, colour, literal, marker
from abline.results import chart

DENSITY_ABOVE = 10_000
DENSITY_CELLS = 160
LIFTS = (3, -6, 12, -15, 21, -24, 30, -33)  # points above a point at which its name may stand
ISOLATED = 2  # a cell with so few points shows them one by one


@singledispatch
def draw_mark(mark: object, ax: Axes) -> Any:
    raise TypeError(f"{type(mark).__name__} is not a mark")


def _floats(*arrays: Any) -> list[np.ndarray]:
    return list(np.broadcast_arrays(*(np.atleast_1d(np.asarray(array, dtype=float)) for array in arrays)))


@draw_mark.register
def _points(mark: chart.Points, ax: Axes) -> Any:
    x, y, size = _floats(mark.x, mark.y, mark.size)
    shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    count = len(shown)
    if count > DENSITY_ABOVE:
        isolated = shown[_density(ax, x[shown], y[shown], colour(mark.colour))]
        shown = np.union1d(isolated, np.array(list(mark.names), dtype=int))
    area = np.interp(np.log10(max(count, 1)), [1.3, 2.5, 4], [28, 16, 5])
    alpha = np.interp(np.log10(max(count, 1)), [1.3, 2.5, 4], [0.9, 0.6, 0.35])
    style: dict[str, Any] = {"color": colour(mark.colour), "marker": marker(mark.colour)}
    if count > DENSITY_ABOVE and mark.names:
        named = list(mark.names)
        ax.scatter(x[named], y[named], 3 * area * size[named], linewidths=0, **style)
    style |= {"alpha": alpha, "rasterized": count > 2000, "zorder": 1}
    if np.ndim(mark.size):
        ax.scatter(x[shown], y[shown], area * size[shown], linewidths=0, **style)
    else:  # a line's markers are several times quicker to set up
        ax.plot(
            x[shown],
            y[shown],
            linestyle="",
            ms=np.sqrt(area * size.max(initial=0)),
            markeredgewidth=0,
            **style,
        )
    # Among many points each is too faint for its colour to be read from a legend.
    return Line2D([], [], linestyle="", marker=style["marker"], color=style["color"], markersize=5)


def _density(ax: Axes, x: np.ndarray, y: np.ndarray, shade: str) -> np.ndarray:
    """Shade the crowded cells of a grid, and return which points lie in the others."""
    edges, places = [], []
    for values, axis in ((x, ax.xaxis), (y, ax.yaxis)):
        scale = axis.get_transform()
        scaled = scale.transform(values)
        low, span = scaled.min(), np.ptp(scaled) or 1.0
        places.append(np.minimum(((scaled - low) * (DENSITY_CELLS / span)).astype(int), DENSITY_CELLS - 1))
        edges.append(scale.inverted().transform(np.linspace(low, low + span, DENSITY_CELLS + 1)))
    cell = places[1] * DENSITY_CELLS + places[0]
    counts = np.bincount(cell, minlength=DENSITY_CELLS**2)
    opacity = np.where(counts > ISOLATED, 0.3 + 0.7 * np.log1p(counts) / np.log1p(counts.max()), 0)
    image = np.column_stack([np.tile(to_rgb(shade), (len(counts), 1)), opacity])
    mesh = ax.pcolormesh(*edges, image.reshape(DENSITY_CELLS, DENSITY_CELLS, 4), rasterized=True)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    return counts[cell] <= ISOLATED


def name_points(ax: Axes, panel: chart.Panel) -> None:
    """Label the named points once the limits are known, each at the nearest place that is clear."""
    named = [mark for mark in panel.marks if isinstance(mark, chart.Points) and mark.names]
    if not named:
        return
    ax.autoscale_view()
    ax.apply_aspect()
    to_axes, room = ax.transData + ax.transAxes.inverted(), 72 * inches_of(ax)
    points = []
    for mark in named:
        x, y, size = _floats(mark.x, mark.y, mark.size)
        points += [
            ((x[k], y[k]), size[k], literal(name), mark)
            for k, name in mark.names.items()
            if np.isfinite(x[k] + y[k])
        ]
    places = [to_axes.transform(point) * room for point, *_ in points]
    taken = [(across - 2, across + 2, up - 2, up + 2) for across, up in places]
    for (point, size, name, mark), (across, up) in zip(points, places, strict=True):
        gap, width = 2.5 + 2 * max(size, 1) ** 0.5, width_of(name, FONT - 1) + 1
        sides = (-1, 1) if across > 0.6 * room[0] else (1, -1)
        offsets = [(side * gap, lift) for lift in LIFTS for side in sides]
        if mark.tips:
            outward = np.copysign(gap, point[0])
            offsets = [(side, lift) for side in (outward, -outward) for lift in LIFTS]
        boxes = np.array(
            [
                (*sorted((across + dx, across + dx + np.sign(dx) * width)), up + dy - 4.5, up + dy + 4.5)
                for dx, dy in offsets
            ]
        )
        left, right, bottom, top = boxes.T[:, :, None]
        others = np.transpose(taken)
        hits = ((left < others[1]) & (right > others[0]) & (bottom < others[3]) & (top > others[2])).sum(
            axis=1
        )
        outside = (boxes[:, [0, 2]] < 0).any(axis=1) | (boxes[:, [1, 3]] > room + 3).any(axis=1)
        best = int(np.argmin(hits + 2 * outside))
        taken.append(tuple(boxes[best]))
        dx, dy = offsets[best]
        style: dict[str, Any] = {"fontsize": FONT - 1, "family": families(name), "va": "center"}
        if mark.tips:
            style["color"] = colour(mark.colour)
        if abs(dy) > FONT:
            line = {
                "arrowstyle": "-",
                "color": colour("muted"),
                "linewidth": 0.5,
                "shrinkA": 0,
                "patchA": None,
            }
            style["arrowprops"] = line | {"relpos": (0 if dx > 0 else 1, 0.5)}
        align = "left" if dx > 0 else "right"
        ax.annotate(name, point, (dx, dy), textcoords="offset points", ha=align, **style).set_in_layout(False)


@draw_mark.register
def _line(mark: chart.Line, ax: Axes) -> Any:
    x, y = _floats(mark.x, mark.y)
    shade, width = colour(mark.colour), 1.6 * mark.width
    tips = {"none": [], "end": [(-1, -2)], "both": [(-1, -2), (0, 1)]}[mark.arrows]
    for tip, tail in tips:
        head = {"arrowstyle": "-|>", "color": shade, "linewidth": 0, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (x[tip], y[tip]), (x[tail], y[tail]), arrowprops=head | {"mutation_scale": 13})
    (line,) = ax.plot(x, y, color=shade, linewidth=width, linestyle="--" if mark.dashed else "-")
    if mark.edged:
        line.set_path_effects([withStroke(linewidth=width + 1.6, foreground=colour("paper"))])
    return line


@draw_mark.register
def _band(mark: chart.Band, ax: Axes) -> Any:
    x, lower, upper = _floats(mark.x, mark.lower, mark.upper)
    return ax.fill_between(x, lower, upper, color=colour(mark.colour), alpha=0.18, linewidth=0)


@draw_mark.register
def _segments(mark: chart.Segments, ax: Axes) -> Any:
    ends = np.column_stack(_floats(mark.x0, mark.y0, mark.x1, mark.y1)).reshape(-1, 2, 2)
    lines = LineCollection(list(ends), colors=colour(mark.colour), linewidths=1.2 * mark.width, zorder=0.9)
    return _added(lines, ax)


@draw_mark.register
def _boxes(mark: chart.Boxes, ax: Axes) -> Any:
    left, right, bottom, top = _floats(mark.left, mark.right, mark.bottom, mark.top)
    corners = np.column_stack([left, bottom, right, bottom, right, top, left, top]).reshape(-1, 4, 2)
    shade = colour(mark.colour)
    boxes = PolyCollection(list(corners), facecolors=to_rgba(shade, 0.45), edgecolors=shade, linewidths=0.6)
    return _added(boxes, ax)


def _added(collection: Collection, ax: Axes) -> Collection:
    ax.add_collection(collection)
    ax.autoscale_view()  # which add_collection does itself only from Matplotlib 3.11
    return collection


@draw_mark.register
def _shape(mark: chart.Shape, ax: Axes) -> Any:
    (shape,) = ax.fill(
        *_floats(mark.x, mark.y), facecolor=colour(mark.colour), edgecolor=colour("ink"), lw=0.9
    )
    return shape


@draw_mark.register
def _rule(mark: chart.Rule, ax: Axes) -> Any:
    style: dict[str, Any] = {"color": colour(mark.colour), "linewidth": 0.9, "linestyle": "--", "zorder": 0.8}
    if mark.x is not None:
        return ax.axvline(mark.x, **style)
    if not mark.slope:
        return ax.axhline(mark.y, **style)
    # Anchored among the data, since the anchor counts towards the limits.
    anchor = np.mean(ax.dataLim.intervalx) if np.isfinite(ax.dataLim.intervalx).all() else 0.0
    return ax.axline((float(anchor), float(mark.y + mark.slope * anchor)), slope=mark.slope, **style)


@draw_mark.register
def _labels(mark: chart.Labels, ax: Axes) -> None:
    size = round(2 * FONT * mark.size) / 2  # Matplotlib searches its fonts anew for each size
    style: dict[str, Any] = {"color": colour(mark.colour), "fontsize": size, "ha": mark.align}
    if mark.backed:
        style["bbox"] = {"facecolor": colour("paper"), "edgecolor": "none", "pad": 1, "alpha": 0.9}
    for x, y, text in zip(*_floats(mark.x, mark.y), mark.texts, strict=False):
        ax.text(x, y, literal(text), va="center", family=families(text), **style)


@draw_mark.register
def _grid(mark: chart.Grid, ax: Axes) -> None:
    low, high = mark.limits or (None, None)
    options: dict[str, Any] = {"origin": "lower", "aspect": "auto"}
    values = np.asarray(mark.values, dtype=float)
    options["interpolation"] = "nearest" if max(values.shape) <= 400 else "auto"
    image = ax.imshow(values, SCALES[mark.scale], vmin=low, vmax=high, extent=mark.extent, **options)
    image.set_cmap(image.get_cmap().with_extremes(bad="#BBBBBB"))
    if mark.legend:
        _colour_bar(ax, image, mark.legend)


@draw_mark.register
def _contours(mark: chart.Contours, ax: Axes) -> None:
    grids = (np.asarray(values) for values in (mark.x, mark.y, mark.z))
    curves = ax.contour(*grids, levels=mark.levels, colors=colour(mark.colour), linewidths=0.9)
    ax.clabel(curves, fontsize=FONT - 2, fmt="%.3g")


@draw_mark.register
def _hexagons(mark: chart.Hexagons, ax: Axes) -> None:
    x, y = _floats(mark.x, mark.y)
    style: dict[str, Any] = {"cmap": SCALES["sequential"], "linewidths": 0.2}
    _colour_bar(ax, ax.hexbin(x, y, gridsize=mark.across, extent=mark.extent, **style), "Rows")


def share_colour_scale(axes: Sequence[Axes]) -> None:
    """A shade stands for the same count in every panel."""
    counted = [drawn for ax in axes for drawn in ax.collections if drawn.colorbar]
    most = max((drawn.get_clim()[1] for drawn in counted), default=0)
    for drawn in counted:
        drawn.set_clim(0, most)


def _colour_bar(ax: Axes, shaded: Any, label: str) -> None:
    bar = ax.figure.colorbar(shaded, ax=ax, shrink=0.8)
    bar.set_label(literal(label), fontsize=FONT, family=families(label))
    bar.ax.tick_params(labelsize=FONT)
    bar.outline.set_visible(False)
