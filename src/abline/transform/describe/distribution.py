"""Pictures of one variable's distribution. The values come sorted, with none missing."""

import math
from dataclasses import replace

import numpy as np

from abline.results.chart import Axis, Boxes, Line, Mark, Panel, Points, Segments
from abline.transform.panels import qq_panel

MOST_BINS, DENSITY_CELLS = 60, 512
MOST_BARS, MOST_OUTLIERS = 12, 2000
WHISKER = 1.5  # interquartile ranges


def bin_edges(ordered: np.ndarray) -> np.ndarray:
    """The finer of Sturges' and the Freedman–Diaconis rule. Whole numbers never straddle an edge."""
    low, high, size = ordered[0], ordered[-1], len(ordered)
    if low == high:
        return low + np.array([-0.5, 0.5]) * max(1.0, 1e-3 * abs(low))
    width = 2 * _interquartile(ordered) / size ** (1 / 3)
    bins = math.ceil(min(max((high - low) / width if width else 0, math.log2(size) + 1), MOST_BINS))
    if high - low < 1e6 and max(-low, high) < 1e15 and (ordered == np.rint(ordered)).all():
        width = math.ceil((high - low + 1) / bins) if high - low > 20 else 1
        return low - 0.5 + width * np.arange((high - low) // width + 2)
    return np.linspace(low, high, bins + 1)


def histogram(ordered: np.ndarray) -> Boxes:
    """On the scale of a density."""
    edges = np.unique(bin_edges(ordered))
    counts = np.diff([*np.searchsorted(ordered, edges[:-1]), len(ordered)])
    return Boxes(edges[:-1], edges[1:], 0.0, counts / len(ordered) / np.diff(edges))


def bandwidth(ordered: np.ndarray) -> float:
    """Silverman's rule, as R's `bw.nrd0`."""
    spread = float(ordered.std(ddof=1))
    return 0.9 * (min(spread, _interquartile(ordered) / 1.34) or spread) * len(ordered) ** -0.2


def density(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel estimate, from values shared linearly between the points of a grid."""
    width, span = bandwidth(ordered), ordered[-1] - ordered[0]
    width = max(width, span / DENSITY_CELLS * 2)  # far outliers leave the grid too coarse for a narrower one
    step = (span + 6 * width) / (DENSITY_CELLS - 1)
    share, cell = np.modf((ordered - ordered[0] + 3 * width) / step)
    mass = np.bincount(np.append(cell, cell + 1).astype(int), np.append(1 - share, share), DENSITY_CELLS)
    kernel = np.exp(-0.5 * (np.arange(1 - DENSITY_CELLS, DENSITY_CELLS) * step / width) ** 2)
    heights = np.convolve(mass, kernel, "valid") / (len(ordered) * width * math.sqrt(2 * math.pi))
    return ordered[0] - 3 * width + step * np.arange(DENSITY_CELLS), heights


def numeric_panels(name: str, ordered: np.ndarray, axis: Axis) -> dict[str, Panel]:
    """By kind of plot."""
    discrete = np.count_nonzero(np.diff(ordered)) < 8  # a smooth curve would misrepresent so few values
    shape: list[Mark] = [histogram(ordered), *([] if discrete else [Line(*density(ordered))])]
    return {
        "histogram": Panel(shape, axis, Axis("Density"), name),
        "box": Panel(_box(ordered), axis, Axis(ticks=[], limits=(-1, 1)), name),
        "qq": replace(qq_panel(ordered, "", name), y=axis),
    }


def bar_panel(name: str, levels: list[str], counts: np.ndarray) -> Panel:
    """In the levels' order or, of many, the commonest."""
    shown = np.arange(len(levels))
    if len(levels) > MOST_BARS:
        shown, name = (
            np.argsort(-counts, kind="stable")[:MOST_BARS],
            f"{name}: {MOST_BARS} of {len(levels):,} levels",
        )
    places = np.arange(len(shown))
    texts = [level if len(level) <= 20 else f"{level[:19]}…" for level in (levels[k] for k in shown)]
    bars = Boxes(0.0, counts[shown], places - 0.4, places + 0.4)
    return Panel([bars], Axis("Rows"), Axis(ticks=texts, limits=(len(shown) - 0.4, -0.6)), name)


def _box(ordered: np.ndarray) -> list[Mark]:
    lower, median, upper = np.quantile(ordered, [0.25, 0.5, 0.75])
    reach = WHISKER * (upper - lower)
    first, last = np.searchsorted(ordered, lower - reach), np.searchsorted(ordered, upper + reach, "right")
    beyond = np.unique(np.concatenate([ordered[:first], ordered[last:]]))
    if len(beyond) > MOST_OUTLIERS:  # one for each stretch too short to tell apart
        stretch = ((beyond - beyond[0]) / np.ptp(beyond) * MOST_OUTLIERS).astype(int)
        beyond = beyond[np.unique(stretch, return_index=True)[1]]
    return [
        Boxes(lower, upper, -0.35, 0.35),
        Segments([ordered[first], upper], 0.0, [lower, ordered[last - 1]], 0.0, 0),
        Line([median, median], [-0.35, 0.35], "ink"),
        Points(beyond, np.zeros(len(beyond)), size=0.7),
    ]


def _interquartile(ordered: np.ndarray) -> float:
    return float(np.ptp(np.quantile(ordered, [0.25, 0.75])))
