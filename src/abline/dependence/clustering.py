"""Hierarchical clusters of variables, or of anything else with names and distances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from abline.results.chart import Axis, Chart, Line, Mark, Panel, Rule
from abline.results.document import Document
from abline.results.errors import AblineError, require_choice, require_count
from abline.results.named import Named
from abline.results.result import Result
from abline.results.table import Table
from abline.results.wording import count

Linkage: TypeAlias = Literal["average", "single", "complete", "median", "ward"]
MOST_ARRANGED = 300  # the best order of the leaves takes cubic time


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Result):
    """A dendrogram, cut into `k` groups.

    Attributes:
        merges: A row a merge, as SciPy's `linkage` gives them.
        leaves: The positions of the variables, in the dendrogram's order.
        noun: What is clustered.
        measure: What the distance is.
        alike: What it means to be near.
    """

    names: tuple[str, ...]
    linkage: str
    merges: np.ndarray
    leaves: np.ndarray
    k: int
    noun: str = "variable"
    measure: str = "Distance"
    alike: str = "are more alike"

    @classmethod
    def of(cls, names: Sequence[str], distances: np.ndarray, linkage: str, k: int | None) -> Clustering:
        from scipy.cluster import hierarchy

        require_choice("linkage", linkage, get_args(Linkage))
        condensed = distances[np.triu_indices(len(names), 1)]
        merges = hierarchy.linkage(condensed, linkage, optimal_ordering=len(names) <= MOST_ARRANGED)
        if k is None:
            k = len(merges) - int(np.diff(merges[:, 2]).argmax()) if len(merges) > 1 else 1
        require_count("k", k)
        if k > len(names):
            raise AblineError(
                f"k must be at most {len(names)}, which puts each in a group of its own, not {k}."
            )
        return cls(tuple(names), linkage, merges, hierarchy.leaves_list(merges), k)

    @property
    def order(self) -> list[str]:
        """The names, with similar variables next to each other."""
        return [self.names[leaf] for leaf in self.leaves]

    @property
    def heights(self) -> np.ndarray:
        """The distance at each merge."""
        return self.merges[:, 2].copy()

    @property
    def groups(self) -> Named:
        """Each variable's group, numbered from 1 in the dendrogram's order."""
        roots, groups = self._roots()[self.leaves], np.empty(len(self.names), dtype=int)
        groups[self.leaves] = np.cumsum(np.diff(roots, prepend=-1) != 0)
        return Named(self.names, groups)

    def _roots(self) -> np.ndarray:
        """For each leaf and each merge, the highest merge over it that is below the cut."""
        size = len(self.names)
        roots = np.arange(2 * size - 1)
        for step in reversed(range(size - self.k)):
            roots[self.merges[step, :2].astype(int)] = roots[size + step]
        return roots

    def document(self) -> Document:
        table = Table({self.noun: self.order, "group": self.groups.values()[self.leaves]})
        return Document(f"{count(self.k, 'group')} of {self.noun}s, by {self.linkage} linkage", [table])

    def chart(self) -> Chart:
        size, roots = len(self.names), self._roots()
        places, heights = np.empty(2 * size - 1), np.append(np.zeros(size), self.heights)
        places[self.leaves] = np.arange(size)
        paths: dict[int, list[tuple[float, float]]] = {}
        for node, (a, b) in enumerate(self.merges[:, :2].astype(int), start=size):
            places[node], top = (places[a] + places[b]) / 2, heights[node]
            corners = [(heights[a], places[a]), (top, places[a]), (top, places[b]), (heights[b], places[b])]
            group = roots[node] if node < 2 * size - self.k else -1
            paths.setdefault(group, []).extend([*corners, (np.nan, np.nan)])
        marks: list[Mark] = [
            Line(x, y, "muted" if group < 0 else place, width=0.8)
            for place, (group, (x, y)) in enumerate(
                zip(paths, map(np.transpose, paths.values()), strict=True)
            )
        ]
        if 1 < self.k < size:
            below, above = heights[: 1 - self.k].max(), heights[1 - self.k :].min()
            if below <= above:  # median linkage can merge lower than before, and then no line is the cut
                marks.append(Rule(x=(below + above) / 2))
        across = Axis(self.measure, limits=(0.0, 1.05 * heights.max() or 1.0))
        return Chart(
            [
                Panel(
                    marks,
                    across,
                    Axis(ticks=self.order, limits=(size - 0.5, -0.5)),
                    f"Clusters of {self.noun}s",
                )
            ],
            reading=f"{self.noun.capitalize()}s that join further left {self.alike}. Colours are groups.",
            panel_size=(6.4, float(np.clip(1.5 + 0.2 * size, 3.0, 11.0))),
        )
