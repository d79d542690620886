"""A small classification tree of whether a value is missing, pruned to the splits that are not chance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.special import chdtri, xlogy

from abline.data.columns import Numbers
from abline.incomplete.variables import Variable
from abline.models.tree.diagram import diagram
from abline.models.tree.rules import Condition, Rules, level_conditions, short_cut
from abline.numerics.cart import Limits, Nodes, grow
from abline.numerics.cart_splits import Cuts, Features
from abline.results.chart import Axis, Boxes, Chart, Labels, Mark, Panel, Rule
from abline.results.document import Document, Text
from abline.results.errors import require_choice
from abline.results.result import Result
from abline.results.table import Table
from abline.results.wording import count

LIMITS = Limits(least_split=10, least_leaf=5, depth=3, complexity=0.0)
ALPHA = 0.05
EFFECTIVE_CUTS = 25  # neighbouring cuts of a number are nearly the same test
LEAST_GAIN = 0.005  # the share of the root's deviance that a split must remove to matter


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Result):
    """Rules that separate the rows which lack a column from those which have it."""

    column: str
    rules: Rules

    @property
    def variables(self) -> list[str]:
        """The columns that it splits on, the first split first."""
        return self.rules.variables

    def main_table(self) -> Table:
        """A row a leaf: `rule rows missing share`."""
        leaves, texts = self.rules.leaves()
        rows, share = self.rules.nodes.rows[leaves], self.rules.nodes.value[leaves, 1]
        return Table(
            {"rule": texts, "rows": rows, "missing": np.rint(rows * share).astype(int), "share": share}
        )

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "leaves": self.main_table().to_dict()}

    def document(self) -> Document:
        blocks = [Text(self.rules.outline(self._describe), "code")]
        if not self.variables:
            blocks.append(Text("No split on another column does better than chance."))
        return Document(f"Where {self.column} is missing", blocks)

    def chart(self, kind: Literal["leaves", "tree"] = "leaves") -> Chart:
        require_choice("kind", kind, ("leaves", "tree"))
        title, shares = f"Where {self.column} is missing", self.rules.nodes.value[:, 1]
        if kind == "tree":
            reading = (
                f"A box gives the share that lacks {self.column}. Orange leaves lack it more than usual."
            )
            return diagram(self.rules, self._describe, (shares > shares[0]).astype(int), title, reading)
        leaves = self.main_table()
        y, percent = np.arange(len(leaves)), 100 * leaves["share"]
        marks: list[Mark] = [
            Boxes(0, percent, y - 0.15, y + 0.3),
            Rule(x=100 * shares[0], legend="All rows"),
            Labels(0.5, y - 0.33, leaves["rule"].tolist(), align="left", backed=True),
        ]
        rows = Axis(ticks=[count(n, "row") for n in leaves["rows"]], limits=(len(y) - 0.5, -0.7))
        panel = Panel(marks, Axis(f"Rows that lack {self.column}, %", limits=(0, 100)), rows)
        reading = (
            "A bar is a leaf of the tree. Bars far from the line mark rows whose values go missing unusually."
        )
        return Chart([panel], title, reading, panel_size=(7.0, 1.6 + 0.55 * len(y)))

    def _describe(self, node: int) -> str:
        nodes = self.rules.nodes
        return f"{nodes.value[node, 1]:.0%} of {count(int(nodes.rows[node]), 'row')}"


@dataclass(frozen=True)
class _Feature:
    """A variable with `filler` in its gaps: a level of their own, or a number beyond all others."""

    variable: Variable
    filler: float

    @property
    def values(self) -> np.ndarray:
        return np.where(self.variable.gaps, self.filler, self.variable.values)


def grow_tree(target: Variable, predictors: Sequence[Variable]) -> Tree:
    features = [_Feature(variable, filler) for variable in predictors for filler in _fillers(variable)]
    x = np.array([feature.values for feature in features]).reshape(-1, len(target.gaps)).T
    levels = np.array([0 if f.variable.numeric else len(f.variable.levels) + 1 for f in features])
    tries = np.array([len(_fillers(feature.variable)) for feature in features])
    floor = LEAST_GAIN * _deviance(target.gaps.mean(), len(x))

    def merit(cuts: Cuts) -> np.ndarray:
        """The fall in deviance, less what chance would give at Bonferroni's level."""
        whole, left, share = cuts.value[:, 1], cuts.left_value[:, 1], cuts.left_share
        right = (whole - share * left) / (1 - share)
        fall = _deviance(whole, 1) - _deviance(left, share) - _deviance(right, 1 - share)
        alpha, tests = ALPHA / len(predictors), np.minimum(cuts.choices, EFFECTIVE_CUTS) * tries[cuts.feature]
        price = np.where(levels[cuts.feature] > 0, chdtri(cuts.choices, alpha), chdtri(1, alpha / tests))
        return cuts.rows * fall - np.maximum(price, floor)

    nodes = grow(Features.of(x, levels), np.eye(2)[target.gaps.astype(int)], LIMITS, merit=merit)
    # A weak split stays only if those beneath it pay for it.
    worth = np.zeros(len(nodes))
    for node in nodes.splits[::-1]:
        worth[node] = max(nodes.merit[node] + worth[nodes.left[node] : nodes.left[node] + 2].sum(), 0.0)
    nodes = nodes.pruned(worth > 0)
    members = {int(node): rows[at == node] for rows, at in nodes.descend(x) for node in np.unique(at)}
    return Tree(target.name, Rules.of(nodes, partial(_conditions, nodes, features, members)))


def _fillers(variable: Variable) -> list[float]:
    """A number's gaps may go to either side of a cut."""
    if not variable.numeric:
        return [len(variable.levels)]
    return [np.inf, -np.inf] if len(variable.absent) else [np.inf]


def _deviance(share: Any, rows: Any) -> Any:
    share = np.clip(share, 0.0, 1.0)
    return -2 * rows * (xlogy(share, share) + xlogy(1 - share, 1 - share))


def _conditions(
    nodes: Nodes, features: Sequence[_Feature], members: dict[int, np.ndarray], node: int
) -> tuple[Condition, Condition]:
    variable = features[nodes.feature[node]].variable
    name, gaps = variable.name, [variable.gaps[members[nodes.left[node] + side]] for side in (0, 1)]
    if gaps[0].all() or gaps[1].all():
        low, high = (f"{name} is {'missing' if own.all() else 'present'}" for own in gaps)
        return Condition(name, "levels", low), Condition(name, "levels", high)
    if not isinstance(variable.column, Numbers):
        labels = np.array([*variable.levels, "missing"])
        return level_conditions(name, labels[nodes.sides[node] == 0], labels[nodes.sides[node] == 1], most=5)
    cut = variable.column.show(int(np.argmax(variable.values == nodes.below[node])))
    if variable.column.unit == "number":
        cut = min(cut, short_cut(nodes.below[node], nodes.above[node]), key=len)
    low, high = (" or missing" if own.any() else "" for own in gaps)
    return Condition(name, "upper", f"{name} <= {cut}{low}"), Condition(
        name, "lower", f"{name} > {cut}{high}"
    )
