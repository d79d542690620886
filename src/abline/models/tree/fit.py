"""A pruned tree as a Fit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.data.open import open_new
from abline.formula.design import Batch
from abline.models.fit import ResponseFit
from abline.models.prediction import rows_of
from abline.models.record import Statistics
from abline.models.tree.predictor import TreePredictor, classes_of, column_of
from abline.numerics.cart import Nodes
from abline.numerics.cart_pruning import PruningPath
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.tree.model import TreeModel


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreeFit(ResponseFit):
    """A tree. It predicts a mean, the chance of the second of two classes, or the chance of each of more.

    Its plots are `tree`, `pruning` and `importance`.

    Attributes:
        complexity: The one that it was pruned at.
        path: The cross-validation that chose that, if one did.
    """

    model: TreeModel
    predictor: TreePredictor
    complexity: float
    path: PruningPath | None

    @property
    def nodes(self) -> Nodes:
        return self.predictor.rules.nodes

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for a regression tree."""
        return classes_of(self.sample.design)

    def mean(self, batch: Batch) -> np.ndarray:
        values = self.predictor.predict(batch)
        return values if self.predictor.outcomes else values[:, 0]

    def observed(self, batch: Batch) -> np.ndarray:
        if self.predictor.outcomes:
            self.refuse("single numeric response", f"it has {len(self.classes)} classes")
        return column_of(batch.y).astype(float, copy=False)

    def residual(self, batch: Batch) -> np.ndarray:
        observed = (
            np.eye(len(self.classes))[batch.y.codes] if self.predictor.outcomes else self.observed(batch)
        )
        return observed - self.mean(batch)

    def statistics(self) -> Statistics:
        nodes, path = self.nodes, self.path
        risk = nodes.risk[nodes.left < 0].sum()
        found = {
            "nobs": self.sample.census.used,
            "leaves": len(nodes.splits) + 1,
            "complexity": self.complexity,
        }
        held_out = float(path.cv_error[path.simplest_good]) if path else math.nan
        if not self.classes:
            return found | {
                "r2": float(1 - risk / nodes.risk[0]) if nodes.risk[0] else math.nan,
                "cv_r2": 1 - held_out,
            }
        baseline = float(nodes.risk[0] / nodes.weight[0])
        rates = {"misclassified": float(risk / nodes.weight[0]), "cv_misclassified": held_out * baseline}
        return found | rates | {"baseline": baseline}

    def tables(self) -> dict[str, Table]:
        tables = {"leaves": self.leaves(), "importance": self.importance()}
        return tables | {"pruning": self.pruning()} if self.path else tables

    def leaves(self) -> Table:
        """A row a leaf: `rule rows estimate`. Classes have `class` and `share_<class>` for the estimate."""
        places, rules = self.predictor.rules.leaves()
        values = self.nodes.value[places]
        columns = {"rule": rules, "rows": self.nodes.rows[places]}
        if not self.classes:
            return Table(columns | {"estimate": values[:, 0]}, title="Leaves")
        columns["class"] = [self.classes[k] for k in values.argmax(axis=1)]
        shares = {f"share_{name}": own for name, own in zip(self.classes, values.T, strict=True)}
        return Table(columns | shares, title="Leaves")

    def importance(self) -> Table:
        """Each variable's `splits` and `share` of the fall in impurity, the greatest first.

        A variable that another can stand in for may get nothing.
        """
        names, splits = np.array(list(self.sample.design.layout.kinds), dtype=object), self.nodes.splits
        used = self.nodes.feature[splits]
        falls = np.bincount(used, self.nodes.merit[splits], len(names))
        order = np.argsort(-falls, kind="stable")
        columns = {"variable": names, "splits": np.bincount(used, minlength=len(names))}
        columns["share"] = falls / (falls.sum() or 1.0)
        return Table({name: column[order] for name, column in columns.items()}, title="Importance")

    def pruning(self) -> Table:
        """A row a subtree, as rpart's `printcp`: `complexity leaves error cv_error std_error`.

        The errors are shares of that of no split.
        """
        path = self.path or self.model.training(self.sample).path(self.model.folds, self.model.seed)
        return Table({name: column.copy() for name, column in vars(path).items()}, title="Pruning")

    def leaf(self, new: Any = None) -> np.ndarray:
        """Each row's leaf, as a position in `leaves()`; NaN where a predictor is missing."""
        leaves, places = self.predictor.rules.leaves()[0], np.zeros(len(self.nodes))
        places[leaves] = np.arange(len(leaves))
        rows = rows_of(self, None if new is None else open_new(new))
        return rows.per_row(lambda batch: places[self.predictor.leaves(batch)])

    def classify(self, new: Any = None) -> np.ndarray:
        """The likeliest class of each row of `new`, or of the data; None where a predictor is missing."""
        if not self.classes:
            self.refuse("classes", "its response is numeric. Use predict, or factor() on the left")
        return np.append(self.leaves()["class"], np.array(None))[
            np.nan_to_num(self.leaf(new), nan=-1).astype(int)
        ]
