"""Placing panels from the sizes of their text, in points.

Matplotlib's constrained layout does it better, but draws the whole figure twice more to do so.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure

from abline.present.fonts import width_of
from abline.present.style import FONT

LEADING = 1.25  # the height of a line, as a multiple of the type's size
TICK, GAP = 7.0, 4.0  # a tick with the space before its label; the space between texts


class Margins(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


def inches_of(ax: Axes) -> np.ndarray:
    """Its width and height."""
    return np.array(ax.bbox.size) / ax.figure.dpi


def height_of(text: str, size: float) -> float:
    return LEADING * size * len(text.splitlines())


def tick_depth(axis: Axis, slant: float = 0.0) -> float:
    """How far the ticks and their labels reach from the panel."""
    texts = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
    if not texts:
        return 0.0
    if isinstance(axis, XAxis) and not slant:
        return TICK + LEADING * FONT
    longest = max(width_of(text, FONT) for text in texts)
    if isinstance(axis, XAxis):
        return TICK + longest * math.sin(math.radians(slant)) + FONT * math.cos(math.radians(slant))
    return TICK + longest


def arrange(
    figure: Figure, margins: Sequence[Margins], columns: int, below: float, above: float
) -> np.ndarray:
    """Left, bottom, width and height of each panel, as shares of the figure. All have one size."""
    rows = math.ceil(len(margins) / columns)
    grid = np.zeros((rows * columns, 4))
    grid[: len(margins)] = margins
    grid = grid.reshape(rows, columns, 4) + GAP
    (left, right), (bottom, top) = grid[..., :2].max(axis=0).T, grid[..., 2:].max(axis=1).T
    whole = 72 * figure.get_size_inches()
    width = max((whole[0] - left.sum() - right.sum()) / columns, 1.0)
    height = max((whole[1] - below - above - bottom.sum() - top.sum()) / rows, 1.0)
    x = np.cumsum(left + width + right) - width - right
    y = whole[1] - above - np.cumsum(top + height + bottom) + bottom
    boxes = [(x[k % columns], y[k // columns], width, height) for k in range(len(margins))]
    return np.array(boxes) / np.tile(whole, 2)
