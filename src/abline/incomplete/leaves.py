"""Donors from the leaves of a tree (Burgette and Reiter, 2010)."""

from collections.abc import Sequence

import numpy as np

from abline.data.columns import Labels
from abline.incomplete.draws import inverse_root
from abline.incomplete.variables import Variable
from abline.numerics.cart import Limits, grow
from abline.numerics.cart_splits import Features

COMPLEXITY = 1e-4  # an imputation wants little bias, and so hardly any pruning


def leaf_donors(
    variable: Variable,
    predictors: Sequence[Variable],
    x: np.ndarray,
    linear: np.ndarray | None,
    wanting: np.ndarray,
    least_leaf: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """A donor for each of the `wanting` rows of x, and the share of the variable that the tree explains.

    The tree is grown on a bootstrap sample, so that imputations differ by the doubt about it too. The share
    is that in the rows which were not drawn.

    Given the columns of a `linear` model, the tree may also cut that model's prediction. Steps in single
    predictors would weaken a straight relation.
    """
    drawn = random.choice(variable.present, len(variable.present))
    unordered = [isinstance(v.column, Labels) and not v.column.ordered for v in predictors]
    levels = np.where(unordered, [len(v.levels) for v in predictors], 0)
    if linear is not None:
        seen = linear[drawn]
        root = inverse_root(seen.T @ seen)
        index = linear @ (root @ (root.T @ (seen.T @ variable.block[drawn])))
        x, levels = np.hstack([x, index]), np.append(levels, 0)
    limits = Limits(least_split=3 * least_leaf, least_leaf=least_leaf, complexity=COMPLEXITY)
    tree = grow(Features.of(x[drawn], levels), _response(variable, drawn), limits)
    leaves = tree.leaves_of(x)
    pool = drawn[np.argsort(leaves[drawn], kind="stable")]
    donors = pool[
        np.searchsorted(leaves[pool], leaves[wanting]) + random.integers(tree.rows[leaves[wanting]])
    ]
    left_out = np.setdiff1d(variable.present, drawn)
    y = _response(variable, left_out)
    error, total = (np.square(y - guess).sum() for guess in (tree.value[leaves[left_out]], tree.value[0]))
    return donors, max(1 - error / total, 0.0) if total else 0.0


def _response(variable: Variable, rows: np.ndarray) -> np.ndarray:
    if variable.numeric:
        return variable.block[rows]
    return np.eye(len(variable.levels))[variable.values[rows].astype(int)]
