"""A small classification tree of whether a value is missing, pruned to the splits that are not chance."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtri, xlogy

from abline.incomplete.variables import Variable
from abline.results.chart import Axis, Boxes, Chart, Labels, Mark, Panel, Rule
from abline.results.document import Document, Text
from abline.results.result import Result
from abline.results.table import Table
from abline.results.wording import count, listing

DEPTH, LEAST_ROWS = 3, 5
ALPHA = 0.05
EFFECTIVE_CUTS = 25  # neighbouring cuts of a number are nearly the same test
LEAST_GAIN = 0.005  # the share of the root's deviance that a split must remove to matter


@dataclass(frozen=True)
class Node:
    """Some rows, and the condition that leads to them. `merit` is its split's gain less its price."""

    condition: str
    rows: int
    missing: int
    children: Sequence[Node] = ()
    variable: str = ""
    merit: float = 0.0

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Node]]:
        yield path, self
        for child in self.children:
            yield from child.walk((*path, child.condition))


@dataclass(frozen=True, repr=False)
class Tree(Result):
    """Rules that separate the rows which lack a column from those which have it."""

    column: str
    root: Node

    @property
    def variables(self) -> list[str]:
        """The columns that it splits on, the first split first."""
        return list(dict.fromkeys(node.variable for _, node in self.root.walk() if node.children))

    def main_table(self) -> Table:
        """A row a leaf: `rule rows missing share`."""
        leaves = [(path, node) for path, node in self.root.walk() if not node.children]
        columns: dict[str, Any] = {"rule": [_rule(path) for path, _ in leaves]}
        columns |= {
            name: np.array([getattr(node, name) for _, node in leaves]) for name in ("rows", "missing")
        }
        return Table(columns | {"share": columns["missing"] / columns["rows"]})

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "leaves": self.main_table().to_dict()}

    def document(self) -> Document:
        lines = [
            f"{'    ' * len(path)}{node.condition}: {node.missing / node.rows:.0%} of "
            f"{count(node.rows, 'row')}"
            for path, node in self.root.walk()
        ]
        none = [Text("No split on another column does better than chance.")] * (not self.root.children)
        return Document(f"Where {self.column} is missing", [Text("\n".join(lines), "code"), *none])

    def chart(self) -> Chart:
        leaves = self.main_table()
        y, percent = np.arange(len(leaves)), 100 * leaves["share"]
        marks: list[Mark] = [
            Boxes(0, percent, y - 0.15, y + 0.3),
            Rule(x=100 * self.root.missing / self.root.rows, legend="All rows"),
            Labels(0.5, y - 0.33, leaves["rule"].tolist(), align="left", backed=True),
        ]
        rows = Axis(ticks=[count(n, "row") for n in leaves["rows"]], limits=(len(y) - 0.5, -0.7))
        panel = Panel(marks, Axis(f"Rows that lack {self.column}, %", limits=(0, 100)), rows)
        reading = (
            "A bar is a leaf of the tree. Bars far from the line mark rows whose values go missing unusually."
        )
        return Chart(
            [panel], f"Where {self.column} is missing", reading, panel_size=(7.0, 1.6 + 0.55 * len(y))
        )


def grow_tree(target: Variable, predictors: Sequence[Variable]) -> Tree:
    outcome = target.gaps
    floor = LEAST_GAIN * _deviance(outcome.sum(), len(outcome))

    def grow(rows: np.ndarray, condition: str, depth: int) -> Node:
        node = Node(condition, len(rows), int(outcome[rows].sum()))
        if depth == DEPTH or node.missing in (0, node.rows):
            return node
        splits = [_best_split(v, rows, outcome[rows], ALPHA / len(predictors), floor) for v in predictors]
        if not (found := [split for split in splits if split]):
            return node
        best = max(found, key=lambda split: split.merit)
        sides = rows[best.left], rows[~best.left]
        children = [grow(side, text, depth + 1) for side, text in zip(sides, best.conditions, strict=True)]
        # A weak split stays only if those beneath it pay for it.
        merit = best.merit + sum(child.merit for child in children)
        return replace(node, children=children, variable=best.variable, merit=merit) if merit > 0 else node

    return Tree(target.name, grow(np.arange(len(outcome)), "all rows", 0))


def _rule(path: Sequence[str]) -> str:
    """The conditions, less those that a later one on the same side of the same column makes idle."""
    last = {re.split(r"(?<= <= )|(?<= > )", condition)[0]: condition for condition in path}
    return "; ".join(last.values()) or "all rows"


@dataclass(frozen=True)
class _Split:
    variable: str
    merit: float
    left: np.ndarray
    conditions: tuple[str, str]


def _deviance(events: Any, rows: Any) -> Any:
    return 2 * (xlogy(rows, rows) - xlogy(events, events) - xlogy(rows - events, rows - events))


def _best_split(
    variable: Variable, rows: np.ndarray, outcome: np.ndarray, alpha: float, floor: float
) -> _Split | None:
    """Cut a number, or a factor's levels in order of their rates. Its own gaps go to the better side."""
    gaps, total = variable.gaps[rows], int(outcome.sum())
    distinct, group = np.unique(variable.values[rows][~gaps], return_inverse=True)
    if not len(distinct):
        return None
    sizes, events = np.bincount(group), np.bincount(group, outcome[~gaps])
    order = np.arange(len(distinct)) if variable.numeric else np.argsort(events / sizes, kind="stable")
    joining = np.array([[0], [1]])  # whether the gaps join the left side
    size = np.cumsum(sizes[order]) + joining * gaps.sum()
    event = np.cumsum(events[order]) + joining * outcome[gaps].sum()
    gain = _deviance(total, len(rows)) - _deviance(event, size) - _deviance(total - event, len(rows) - size)
    gain[np.minimum(size, len(rows) - size) < LEAST_ROWS] = -np.inf
    with_gaps, cut = np.unravel_index(np.argmax(gain), gain.shape)
    if np.isinf(gain[with_gaps, cut]):
        return None
    choices = max(len(distinct) - 1 + gaps.any(), 1)
    tests = min(choices, EFFECTIVE_CUTS) * (1 + gaps.any())
    price = chdtri(1, alpha / tests) if variable.numeric else chdtri(choices, alpha)
    left = np.full(len(rows), bool(with_gaps))
    left[~gaps] = np.argsort(order)[group] <= cut
    texts = _conditions(variable, distinct[order[: cut + 1]], distinct[order[cut + 1 :]])
    if gaps.any() and cut + 1 < len(distinct):
        texts[1 - with_gaps] += " or missing"
    return _Split(variable.name, gain[with_gaps, cut] - max(price, floor), left, (texts[0], texts[1]))


def _conditions(variable: Variable, low: np.ndarray, high: np.ndarray) -> list[str]:
    name = variable.name
    if not len(high):
        return [f"{name} is present", f"{name} is missing"]
    if not variable.numeric:
        sides = ([variable.levels[int(code)] for code in np.sort(side)] for side in (low, high))
        return [f"{name} is {listing(side, most=5, last='or')}" for side in sides]
    cut = variable.column.show(int(np.argmax(variable.values == low[-1])))
    if getattr(variable.column, "unit", "") == "number":  # the shortest number that cuts at the same place
        shortened = (float(f"{(low[-1] + high[0]) / 2:.{digits}g}") for digits in itertools.count(1))
        inside = next((v for v in itertools.islice(shortened, 15) if low[-1] <= v < high[0]), low[-1])
        cut = min(cut, f"{inside:.15g}", key=len)
    return [f"{name} <= {cut}", f"{name} > {cut}"]
