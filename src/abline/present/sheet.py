"""The inner panels of a large matrix. Axes are slow to make, so those without ticks share one."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from abline.present.marks import draw_mark
from abline.results.chart import Axis, Labels, Line, Mark, Panel, Points, Segments


def is_plain(panel: Panel) -> bool:
    """Whether it is marks alone, within known limits."""
    axes = all(
        axis.limits and not axis.log and (panel.bare or (axis.ticks == [] and not axis.label))
        for axis in (panel.x, panel.y)
    )
    return axes and not (panel.title or panel.equal) and all(map(_is_movable, panel.marks))


def _is_movable(mark: Mark) -> bool:
    worded = getattr(mark, "names", None) or getattr(mark, "legend", "")
    return isinstance(mark, Points | Line | Labels) and not worded


def draw_plain(figure: Figure, panels: list[Panel], boxes: np.ndarray) -> None:
    """Each box is a panel's left, bottom, width and height, as shares of the figure."""
    sheet = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, 1))
    sheet.set_axis_off()
    for panel, (left, bottom, width, height) in zip(panels, boxes, strict=True):
        for mark in panel.marks:
            assert isinstance(mark, Points | Line | Labels)
            x, y = left + width * _share(mark.x, panel.x), bottom + height * _share(mark.y, panel.y)
            draw_mark(replace(mark, x=x, y=y), sheet)
    left, bottom, width, height = boxes[[not panel.bare for panel in panels]].T
    draw_mark(Segments(left, bottom, left + width, bottom, width=0.67), sheet)
    draw_mark(Segments(left, bottom, left, bottom + height, width=0.67), sheet)


def _share(values: ArrayLike, axis: Axis) -> np.ndarray:
    """NaN beyond the limits, where a panel would hide it."""
    low, high = axis.limits or (0, 1)
    share = (np.asarray(values, dtype=float) - low) / (high - low)
    return np.where((share >= 0) & (share <= 1), share, np.nan)
