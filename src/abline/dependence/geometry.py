"""Variables as points at distances set by their correlations: a map and a spanning tree."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from abline.dependence.spectral import leading_components
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Segments
from abline.results.errors import AblineError, require_count
from abline.results.table import Table

MOST_NAMED = 80


def distances(r: np.ndarray, absolute: bool) -> np.ndarray:
    return np.sqrt(1 - (np.abs(r) if absolute else r))


def scaling(names: Sequence[str], apart: np.ndarray, dimensions: int) -> Table:
    """Torgerson's classical scaling."""
    require_count("dimensions", dimensions)
    if dimensions > len(names):
        raise AblineError(f"dimensions must be at most the {len(names)} variables, not {dimensions}.")
    products = -np.square(apart) / 2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    places = leading_components(products, dimensions)
    total = np.abs(np.linalg.eigvalsh(products)).sum()
    shares = np.square(places).sum(axis=0) / (total or 1.0)
    return Table(
        {"variable": names} | {f"dim_{k + 1}": column for k, column in enumerate(places.T)},
        title="Map of the variables",
        notes=[f"The map keeps {shares.sum():.0%} of the squared distances."],
        chart=partial(_map_chart, names, places, shares),
    )


def _map_chart(names: Sequence[str], places: np.ndarray, shares: np.ndarray) -> Chart:
    places, shares = np.column_stack([places, np.zeros(len(names))])[:, :2], np.append(shares, 0.0)
    reach, middle = 0.6 * np.ptp(places, axis=0).max() or 1.0, (places.min(axis=0) + places.max(axis=0)) / 2
    across, up = (
        Axis(f"Dimension {k + 1} ({shares[k]:.0%})", limits=(middle[k] - reach, middle[k] + reach))
        for k in range(2)
    )
    return Chart(
        [Panel([_named(names, places)], across, up, "Map of the variables", equal=True)],
        reading="Variables that are close together are correlated. Trust it as far as the two shares add up.",
        panel_size=(6.0, 6.0),
    )


def spanning_tree(names: Sequence[str], r: np.ndarray, absolute: bool) -> Table:
    apart, labels = distances(r, absolute), np.array(names, dtype=object)
    edges = _grown(apart)
    a, b = np.sort(edges[np.argsort(apart[tuple(edges.T)], kind="stable")], axis=1).T
    return Table(
        {"a": labels[a], "b": labels[b], "distance": apart[a, b], "r": r[a, b]},
        title="Minimum spanning tree",
        chart=partial(_tree_chart, names, edges, apart[tuple(edges.T)], r[tuple(edges.T)]),
    )


def _grown(apart: np.ndarray) -> np.ndarray:
    """Rows of parent and child by Prim's method, from the most central variable. Zero distances are edges."""
    newest, outside = int(apart.sum(axis=0).argmin()), np.ones(len(apart), dtype=bool)
    parents, gaps, edges = np.zeros(len(apart), dtype=int), np.full(len(apart), np.inf), []
    for _ in range(len(apart) - 1):
        outside[newest], gaps[newest] = False, np.inf
        closer = outside & (apart[newest] < gaps)
        parents[closer], gaps[closer] = newest, apart[newest, closer]
        newest = int(gaps.argmin())
        edges.append((parents[newest], newest))
    return np.array(edges)


def _spread_out(edges: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A radial layout: each branch has a wedge in proportion to its leaves."""
    size = len(edges) + 1
    leaves = np.ones(size)
    leaves[edges[:, 0]] = 0
    for parent, child in edges[::-1]:
        leaves[parent] += leaves[child]
    wedges, starts, places = 2 * np.pi * leaves / leaves.max(), np.zeros(size), np.zeros((size, 2))
    for (parent, child), length in zip(edges, lengths, strict=True):
        starts[child] = starts[parent]
        starts[parent] += wedges[child]
        angle = starts[child] + wedges[child] / 2
        places[child] = places[parent] + max(length, 0.1) * np.array([np.cos(angle), np.sin(angle)])
    return places


def _tree_chart(names: Sequence[str], edges: np.ndarray, lengths: np.ndarray, r: np.ndarray) -> Chart:
    places, marks = _spread_out(edges, lengths), list[Mark]()
    for own, negative in ((r >= 0, False), (r < 0, True)):
        if own.any():
            (x0, y0), (x1, y1) = places[edges[own, 0]].T, places[edges[own, 1]].T
            legend = ("negative" if negative else "positive") if (r < 0).any() else ""
            marks.append(Segments(x0, y0, x1, y1, "alert" if negative else "muted", legend))
    return Chart(
        [Panel([*marks, _named(names, places)], title="Minimum spanning tree", equal=True, bare=True)],
        reading="The shortest links that join every variable. A shorter link is a stronger correlation; "
        "the space between unlinked variables means nothing.",
        panel_size=(7.0, 6.0),
    )


def _named(names: Sequence[str], places: np.ndarray) -> Points:
    return Points(
        places[:, 0], places[:, 1], names=dict(enumerate(names)) if len(names) <= MOST_NAMED else {}
    )
