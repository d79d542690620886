"""A tree drawn from its root on the left to its leaves on the right, so that every label is level."""

import textwrap
from collections.abc import Callable

import numpy as np

from abline.models.tree.rules import Rules
from abline.results.chart import Axis, Boxes, Chart, Labels, Mark, Panel, Segments

LETTER, LINE, GAP = 0.072, 0.16, 0.3  # inches
WIDEST = 30  # letters


def diagram(
    rules: Rules, describe: Callable[[int], str], colours: np.ndarray, title: str, reading: str
) -> Chart:
    """A box a node, with its condition and what `describe` says. Leaves take their `colours`."""
    nodes, order = rules.nodes, list(rules.walk())
    texts = [
        [*textwrap.wrap(rules.condition(node), WIDEST, max_lines=3, placeholder="…"), describe(node)]
        for node in range(len(nodes))
    ]
    depth, y = np.zeros(len(nodes), dtype=int), np.zeros(len(nodes))
    depth[[node for node, _ in order]] = [len(path) for _, path in order]
    widths = np.zeros(depth.max() + 1)
    np.maximum.at(widths, depth, [LETTER * (max(map(len, lines)) + 2) for lines in texts])
    left = (np.cumsum(widths + GAP) - widths - GAP)[depth]
    right, half = left + widths[depth], np.array([LINE * (len(lines) + 0.5) / 2 for lines in texts])
    leaves, splits, step = rules.leaves()[0], nodes.splits, 2 * half.max() + LINE / 2
    y[leaves] = step * np.arange(len(leaves))
    for node in splits[::-1]:
        y[node] = y[nodes.left[node] : nodes.left[node] + 2].mean()
    low, high, fork = nodes.left[splits], nodes.left[splits] + 1, right[splits] + GAP / 2
    marks: list[Mark] = [
        Segments(right[splits], y[splits], fork, y[splits]),
        Segments(fork, y[low], fork, y[high]),
        *(Segments(fork, y[child], left[child], y[child]) for child in (low, high)),
        Boxes(left[splits], right[splits], (y - half)[splits], (y + half)[splits], "faint"),
    ]
    for colour in np.unique(colours[leaves]).tolist():
        own = leaves[colours[leaves] == colour]
        marks.append(Boxes(left[own], right[own], (y - half)[own], (y + half)[own], colour))
    for node, lines in enumerate(texts):
        heights = y[node] + LINE * (np.arange(len(lines)) - (len(lines) - 1) / 2)
        marks.append(Labels(left[node] + LETTER, heights, lines, align="left", size=0.95))
    across, down = max(right.max() + 0.05, 3.5), y.max() + step / 2
    panel = Panel(marks, Axis(limits=(-0.05, across)), Axis(limits=(down, -step / 2)), bare=True)
    return Chart([panel], title, reading, panel_size=(across + 0.2, down + step / 2 + 0.6))
