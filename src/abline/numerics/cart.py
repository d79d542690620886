"""Classification and regression trees (Breiman, Friedman, Olshen and Stone, 1984), on plain arrays.

A class is a row of indicators, whose sum of squares is Gini's impurity, so that one criterion serves numbers
and classes. All the nodes of one depth are split at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from abline.numerics.cart_splits import Cuts, Features, best_cuts

TIED = 1e-9  # relative


@dataclass(frozen=True)
class Limits:
    """When to stop growing; the defaults are `rpart`'s.

    Attributes:
        complexity: A node with no more than this share of the root's risk is not split, since pruning at
            that complexity would undo it.
    """

    least_split: int = 20
    least_leaf: int = 7
    depth: int = 30
    complexity: float = 0.01


@dataclass(frozen=True, eq=False)
class Nodes:
    """A tree, as arrays with an entry a node. The root is 0, and children come after their parents.

    Attributes:
        left: The child for low values, or -1 in a leaf. The other child is the next node.
        feature: The column that is split.
        below, above: The values on either side of a number's cut, which is midway.
        sides: For a split of levels, each level's side: 0 left, 1 right, -1 if no row there had it.
        merit: What the split was chosen for: its fall in impurity, unless `grow` had another measure.
        value: Nodes × outcomes: the mean, or the share of each class.
        risk: The sum of squares, or the weight that is misclassified.
    """

    left: np.ndarray
    feature: np.ndarray
    below: np.ndarray
    above: np.ndarray
    sides: np.ndarray
    merit: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    value: np.ndarray
    risk: np.ndarray

    def __len__(self) -> int:
        return len(self.left)

    @property
    def splits(self) -> np.ndarray:
        """The nodes that are not leaves."""
        return np.flatnonzero(self.left >= 0)

    @property
    def cut(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            middle = self.below / 2 + self.above / 2
        return np.where(middle > self.below, middle, self.above)

    def descend(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """At each depth, the rows of x that get there and their nodes.

        A level that a split has not seen goes with the majority.
        """
        rows, nodes, cut = np.arange(len(x)), np.zeros(len(x), dtype=np.intp), self.cut
        by_level = np.flatnonzero([sides is not None for sides in self.sides])
        starts, lookup = np.full(len(self), -1), np.zeros(0, dtype=np.int8)
        if len(by_level):
            sizes = [len(sides) for sides in self.sides[by_level]]
            starts[by_level], lookup = np.cumsum(sizes) - sizes, np.concatenate(self.sides[by_level])
            heavier = self.weight[self.left[by_level] + 1] > self.weight[self.left[by_level]]
            lookup = np.where(lookup < 0, np.repeat(heavier, sizes), lookup)
        while len(rows):
            yield rows, nodes
            onward = self.left[nodes] >= 0
            rows, nodes = rows[onward], nodes[onward]
            values, levels = x[rows, self.feature[nodes]], starts[nodes] >= 0
            right = values >= cut[nodes]
            right[levels] = lookup[starts[nodes[levels]] + values[levels].astype(np.intp)]
            nodes = self.left[nodes] + right

    def leaves_of(self, x: np.ndarray) -> np.ndarray:
        leaves = np.zeros(len(x), dtype=np.intp)
        for rows, nodes in self.descend(x):
            leaves[rows] = nodes
        return leaves

    def pruned(self, keep: np.ndarray) -> Nodes:
        """With only the splits that are marked, and that are beneath none that is not."""
        keep, reached = keep & (self.left >= 0), np.zeros(len(self), dtype=bool)
        reached[0] = True
        for node in np.flatnonzero(keep):
            reached[self.left[node] : self.left[node] + 2] = reached[node]
        left = np.where(keep, np.cumsum(reached)[self.left] - 1, -1)
        whole = replace(self, left=left, sides=np.where(keep, self.sides, np.array(None)))
        return Nodes(*(getattr(whole, field.name)[reached] for field in fields(self)))

    def complexities(self) -> np.ndarray:
        """For each split, the price of a leaf at which weakest-link pruning undoes it; 0 for a leaf.

        It is a share of the root's risk, as `rpart`'s cp.
        """
        found = np.zeros(len(self))
        # For each node, the groups of splits beneath it that go together: (price, fall in risk, splits).
        groups: dict[int, list[tuple[float, float, int]]] = {}
        for node in self.splits[::-1].tolist():
            left = int(self.left[node])
            beneath = sorted(groups.pop(left, []) + groups.pop(left + 1, []))
            fall, size = float(self.risk[node] - self.risk[left] - self.risk[left + 1]), 1
            while beneath and beneath[-1][0] > fall / size:
                _, more, splits = beneath.pop()
                fall, size = fall + more, size + splits
            groups[node] = [*beneath, (fall / size, fall, size)]
            found[node] = max(fall / size, 0.0) / self.risk[0]
        for node in self.splits:
            children = slice(self.left[node], self.left[node] + 2)
            found[children] = np.minimum(found[children], found[node])
        return found

    def at_complexity(self, complexity: float) -> Nodes:
        """The smallest subtree that minimises risk + complexity × the root's risk × leaves."""
        return self.pruned(self.complexities() > complexity * (1 + TIED) + 1e-14)


def grow(
    features: Features,
    y: np.ndarray,
    limits: Limits,
    weights: np.ndarray | None = None,
    merit: Callable[[Cuts], np.ndarray] | None = None,
) -> Nodes:
    """Grow a tree, unpruned.

    Args:
        y: Rows × 1 for a number, or rows × classes of indicators.
        weights: Positive. The limits count rows, whatever their weights.
        merit: Chooses among each feature's best cut, in place of the fall in impurity.
    """
    weights = np.ones(len(y)) if weights is None else weights
    rows, node, size = np.arange(len(y)), np.zeros(len(y), dtype=np.intp), 1
    depths: list[Nodes] = []
    while size:
        own, w = y[rows], weights[rows]
        counts, weight = np.bincount(node, minlength=size), np.bincount(node, w, size)
        value = _means(own, w, node, weight)
        deviations = own - value[node]
        impurity = np.bincount(node, w * np.square(deviations).sum(axis=1), size)
        risk = impurity if y.shape[1] == 1 else weight * (1 - value.max(axis=1))
        least_risk = limits.complexity * (depths[0].risk[0] if depths else risk[0])
        open_ = (counts >= max(limits.least_split, 2 * limits.least_leaf)) & (impurity > 0)
        open_ &= (risk > least_risk) & (len(depths) < limits.depth)
        level = _leaves(counts, weight, value, risk)
        inside = open_[node]
        rows, node = rows[inside], node[inside]
        # On each node's own scale, running sums across nodes lose no digits.
        share = w[inside] / weight[node]
        pull = deviations[inside] * (share / np.sqrt(impurity[node] / weight[node]))[:, None]
        best = np.full(size, -np.inf)
        for cuts in best_cuts(features, rows, node, share, pull, limits.least_leaf):
            cuts = cuts.in_units(counts, value, impurity, weight)
            _adopt(level, best, cuts, cuts.gain if merit is None else merit(cuts))
        split = np.isfinite(best)
        first = 2 * (np.cumsum(split) - 1)
        level.left[split] = sum(map(len, depths)) + size + first[split]
        level.merit[split] = best[split]
        depths.append(level)
        rows, node = rows[split[node]], node[split[node]]
        node, size = first[node] + _goes_right(level, features, rows, node), 2 * int(split.sum())
    return Nodes(*(np.concatenate([getattr(d, field.name) for d in depths]) for field in fields(Nodes)))


def _means(y: np.ndarray, weights: np.ndarray, node: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Numbers are taken about one of the node's own, so that equal values have exactly their mean."""
    origin = np.zeros((len(weight), y.shape[1]))
    if y.shape[1] == 1:
        origin[node] = y
    sums = [np.bincount(node, weights * column, len(weight)) for column in (y - origin[node]).T]
    return origin + np.column_stack(sums) / weight[:, None]


def _leaves(rows: np.ndarray, weight: np.ndarray, value: np.ndarray, risk: np.ndarray) -> Nodes:
    size = len(rows)
    left, feature, sides = np.full(size, -1), np.zeros(size, dtype=np.intp), np.full(size, None)
    below, above, merit = np.zeros((3, size))
    return Nodes(left, feature, below, above, sides, merit, rows, weight, value, risk)


def _adopt(level: Nodes, best: np.ndarray, cuts: Cuts, merits: np.ndarray) -> None:
    """Take each node's best of these cuts, if it beats those so far. A tie goes to the earlier feature."""
    top = np.full(len(best), -np.inf)
    np.maximum.at(top, cuts.node, merits)
    near = merits + TIED * np.abs(merits)
    wins = np.flatnonzero((near >= top[cuts.node]) & (merits - TIED * np.abs(merits) > best[cuts.node]))
    nodes, first = np.unique(cuts.node[wins], return_index=True)
    wins = wins[first]
    best[nodes], level.feature[nodes] = merits[wins], cuts.feature[wins]
    level.below[nodes], level.above[nodes] = cuts.below[wins], cuts.above[wins]
    level.sides[nodes] = cuts.sides(wins)


def _goes_right(level: Nodes, features: Features, rows: np.ndarray, node: np.ndarray) -> np.ndarray:
    values = features.values[features.ranks[level.feature[node], rows]]
    right = values > level.below[node]
    by_level = np.flatnonzero([sides is not None for sides in level.sides])
    if len(by_level):
        table = np.zeros((len(level), features.levels.max()), dtype=np.int8)
        for place in by_level:
            table[place, : len(level.sides[place])] = level.sides[place]
        own = np.isin(node, by_level)
        right[own] = table[node[own], values[own].astype(np.intp)]
    return right
