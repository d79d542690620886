"""Plots of where values are missing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from abline.incomplete.variables import Variables
from abline.numerics.correspondence import correspondence_order
from abline.results.chart import Axis, Boxes, Chart, Grid, Labels, Panel
from abline.results.errors import AblineError

MOST_BANDS, MOST_PATTERNS = 400, 15
READINGS = {
    "map": "Dark cells are missing: a long run points to a period or batch, and a stripe to bad rows.",
    "counts": "The bars are the share of each column that is missing.",
    "patterns": "A pattern is a set of columns that some rows lack, in dark.",
}


def chart(kind: str, variables: Variables, patterns: np.ndarray, counts: np.ndarray) -> Chart:
    kinds = list(READINGS) if kind == "overview" else [kind]
    if not variables.incomplete:
        kinds = ["counts" if name == "patterns" else name for name in kinds[:2]]
    makers = {
        "map": lambda: _map(variables),
        "counts": lambda: _counts(variables),
        "patterns": lambda: _patterns([variable.name for variable in variables.incomplete], patterns, counts),
    }
    height = float(np.clip(1.5 + 0.17 * len(variables.all), 3.8, 11))
    size = (4.2 if len(kinds) > 1 else 6.4, height)
    return Chart(
        [makers[name]() for name in kinds],
        "Missing values",
        " ".join(map(READINGS.__getitem__, kinds)),
        panel_size=size,
    )


def ordered_map(names: Sequence[str], patterns: np.ndarray, counts: np.ndarray) -> Chart:
    """The incomplete rows and columns, both in the order of a correspondence analysis of the gaps."""
    if not names:
        raise AblineError("No value is missing, so there is nothing to order.")
    lacking = patterns.any(axis=1)
    patterns, counts = patterns[lacking], counts[lacking]
    rows, columns = correspondence_order(patterns * counts[:, None])
    gaps = np.repeat(patterns[np.ix_(rows, columns)], counts[rows], axis=0)
    shown = [names[k] for k in columns]
    grid = _bands([np.flatnonzero(column) for column in gaps.T], len(gaps))
    return Chart(
        [Panel([grid], Axis("Incomplete rows, reordered"), _columns(shown))],
        "Missing values, ordered by correspondence analysis",
        "Dark cells are missing. Rows that lack the same columns are neighbours, and form blocks.",
        panel_size=(6.4, float(np.clip(1.5 + 0.17 * len(names), 3.8, 11))),
    )


def _columns(names: Sequence[str]) -> Axis:
    return Axis(ticks=names, limits=(len(names) - 0.5, -0.5))


def _map(variables: Variables) -> Panel:
    grid = _bands([variable.absent for variable in variables.all], variables.size)
    return Panel([grid], Axis("Row"), _columns(variables.names), "Where")


def _bands(absent: Sequence[np.ndarray], size: int) -> Grid:
    """In a long table a band of rows is shaded by its share."""
    edges = np.linspace(0, size, min(size, MOST_BANDS) + 1).astype(int)
    shares = [np.diff(np.searchsorted(rows, edges)) / np.diff(edges) for rows in absent]
    extent = (0.5, size + 0.5, -0.5, len(shares) - 0.5)
    limits = (0.0, float(np.max(shares)) or 1.0)
    return Grid(shares, limits=limits, extent=extent, legend="Share missing" if size > MOST_BANDS else "")


def _counts(variables: Variables) -> Panel:
    counts = np.array([len(variable.absent) for variable in variables.all])
    y, percent = np.arange(len(counts)), 100 * counts / variables.size
    top = float(percent.max()) or 1.0
    labels = Labels(percent + 0.02 * top, y, [f"{n:,}" for n in counts] if len(y) <= 60 else [], align="left")
    x = Axis("Missing, %", limits=(0, 1.25 * top))
    return Panel([Boxes(0, percent, y - 0.35, y + 0.35), labels], x, _columns(variables.names), "How many")


def _patterns(names: Sequence[str], patterns: np.ndarray, counts: np.ndarray) -> Panel:
    shown, (x, y) = patterns[:MOST_PATTERNS], np.nonzero(patterns[:MOST_PATTERNS])
    across, down = np.nonzero(~shown)
    marks = [
        Boxes(across - 0.42, across + 0.42, down - 0.42, down + 0.42, "faint"),
        Boxes(x - 0.42, x + 0.42, y - 0.42, y + 0.42, "ink"),
    ]
    title = (
        "Patterns" if len(shown) == len(counts) else f"The {len(shown)} commonest of {len(counts):,} patterns"
    )
    rows = Axis("Rows with the pattern", [f"{n:,}" for n in counts[:MOST_PATTERNS]], (-0.5, len(shown) - 0.5))
    return Panel(marks, rows, _columns(names), title)
