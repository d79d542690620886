"""Choosing the size of a tree by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from abline.numerics.cart import TIED, Limits, Nodes, grow
from abline.numerics.cart_splits import Features
from abline.numerics.threads import map_threads


@dataclass(frozen=True, eq=False)
class PruningPath:
    """An entry for each subtree that is best at some complexity, the smallest first: `rpart`'s cptable.

    Errors are shares of the root's risk.

    Attributes:
        complexity: The least at which this subtree is the best.
    """

    complexity: np.ndarray
    leaves: np.ndarray
    error: np.ndarray
    cv_error: np.ndarray
    std_error: np.ndarray

    @property
    def chosen_complexity(self) -> float:
        """Amid those that give `simplest_good`, so that it gives the same tree when it is rounded."""
        ends = np.append(1.0, self.complexity)
        return float(np.sqrt(ends[self.simplest_good] * ends[self.simplest_good + 1]))

    @property
    def simplest_good(self) -> int:
        """The smallest subtree within one standard error of the least cross-validated error."""
        best = self.cv_error.argmin()
        return int(np.argmax(self.cv_error <= self.cv_error[best] + self.std_error[best]))


def pruning_path(
    tree: Nodes, features: Features, y: np.ndarray, weights: np.ndarray, limits: Limits, folds: np.ndarray
) -> PruningPath:
    """`tree` was grown on these rows within these limits. `folds` numbers each row's fold."""
    splits = tree.splits
    prices = tree.complexities()[splits]
    falls = tree.risk[splits] - tree.risk[tree.left[splits]] - tree.risk[tree.left[splits] + 1]
    order = np.argsort(-prices, kind="stable")
    order = order[prices[order] > limits.complexity * (1 + TIED)]
    steps = np.append(prices[order], limits.complexity)
    sizes = np.flatnonzero(np.append(True, steps[1:] < steps[:-1] * (1 - TIED)))
    complexity, error = steps[sizes], 1 - np.append(0.0, np.cumsum(falls[order]))[sizes] / tree.risk[0]
    # Each subtree is tried at the geometric middle of the complexities for which it is the best.
    typical = np.append(np.inf, np.sqrt(complexity[1:] * complexity[:-1]))

    def held_out(fold: int) -> np.ndarray:
        test, train = folds == fold, folds != fold
        price = tree.risk[0] * weights[train].sum() / weights.sum()
        return _losses(features, y, weights, limits, train, test, typical, price)

    total, squares = np.sum(map_threads(held_out, np.unique(folds).tolist(), features.ranks.size), axis=0)
    spread = np.sqrt(np.maximum(squares - np.square(total) / len(y), 0.0))
    return PruningPath(complexity, sizes + 1, error, total, spread)


def _losses(
    features: Features,
    y: np.ndarray,
    weights: np.ndarray,
    limits: Limits,
    train: np.ndarray,
    test: np.ndarray,
    complexities: np.ndarray,
    root_risk: float,
) -> np.ndarray:
    """The sum of the test rows' losses and of their squares, at each of the falling complexities.

    `root_risk` is the training rows' part of the whole tree's, so that a complexity means the same in both.
    """
    tree = grow(features[train], y[train], replace(limits, complexity=limits.complexity / 2), weights[train])
    observed, scale = y[test], weights[test] / root_risk * weights[train].sum() / weights.sum()
    sums, likeliest = np.zeros((2, len(tree))), tree.value.argmax(axis=1)
    for rows, nodes in tree.descend(features.values[features.ranks[:, test].T]):
        if y.shape[1] == 1:
            loss = scale[rows] * np.square(observed[rows, 0] - tree.value[nodes, 0])
        else:
            loss = scale[rows] * (1 - observed[rows, likeliest[nodes]])
        sums += [np.bincount(nodes, loss, len(tree)), np.bincount(nodes, np.square(loss), len(tree))]
    splits = tree.splits
    changes = sums[:, tree.left[splits]] + sums[:, tree.left[splits] + 1] - sums[:, splits]
    prices = tree.complexities()[splits] * tree.risk[0] / root_risk
    enters = np.searchsorted(-complexities, -prices, side="right")  # the first subtree that has the split
    steps = [np.bincount(enters, change, len(complexities) + 1)[:-1] for change in changes]
    return sums[:, :1] + np.cumsum(steps, axis=1)
