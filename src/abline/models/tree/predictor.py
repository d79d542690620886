"""A tree's predictions, and its splits in the words of the formula's variables."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.data.columns import Labels, Numbers
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, Batch, Design
from abline.formula.layout import Numeric
from abline.formula.sample import Sample
from abline.formula.syntax import Name
from abline.formula.values import Columns
from abline.models.predictor import Predictor
from abline.models.tree.rules import Condition, Rules, level_conditions, short_cut
from abline.numerics.cart import Nodes
from abline.numerics.double_double import rounded

CUT_DIGITS = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class TreePredictor(Predictor):
    """The value of a row's leaf. Of two classes it is the chance of the second, as in a logistic model."""

    rules: Rules

    def leaves(self, batch: Batch) -> np.ndarray:
        return self.rules.nodes.leaves_of(predictors_of(batch))

    def predict(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        values = self.rules.nodes.value[self.leaves(batch)]
        return values if self.outcomes else values[:, -1:]

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return self.predict(batch)[:, -1]


def classes_of(design: Design) -> tuple[str, ...]:
    """Empty for a numeric response."""
    kind = design.kinds[RESPONSE]
    return kind.levels if isinstance(kind, Factor) else ()


def unordered_levels(kind: Factor | Numeric) -> int:
    """0 for what is cut like a number, as an ordered factor is."""
    return len(kind.levels) if isinstance(kind, Factor) and kind.contrast != "poly" else 0


def column_of(value: Any) -> np.ndarray:
    if isinstance(value, Labels):
        return value.codes
    return rounded(value.arrays[0]) if isinstance(value, Columns) else value


def predictors_of(batch: Batch) -> np.ndarray:
    """Rows × variables, with a factor as its codes."""
    return np.array([column_of(batch[name]) for name in batch.design.layout.kinds], dtype=float).T


def rules_of(nodes: Nodes, sample: Sample) -> Rules:
    design = sample.design
    names, cuts = list(design.layout.kinds), nodes.cut
    columns = sample.source.head(design.columns).columns

    def conditions(node: int) -> tuple[Condition, Condition]:
        name = names[nodes.feature[node]]
        kind, variable, signs = design.kinds[name], design.variables[name], ("<", ">=")
        column = columns.get(variable.name) if isinstance(variable, Name) else None
        if isinstance(kind, Factor) and unordered_levels(kind):
            low, high = (np.array(kind.levels)[nodes.sides[node] == side].tolist() for side in (0, 1))
            return level_conditions(name, low, high, most=len(kind.levels))
        if isinstance(kind, Factor):
            cut, signs = kind.levels[math.ceil(cuts[node]) - 1], ("<=", ">")
        elif isinstance(column, Numbers) and column.unit != "number":
            moment = np.ceil(cuts[node]) if np.ceil(cuts[node]) <= nodes.above[node] else cuts[node]
            cut = replace(column, stored=np.array([moment]), absent=None).show(0)
        else:
            cut = short_cut(nodes.below[node], nodes.above[node], CUT_DIGITS)
        less, more = (f"{name} {sign} {cut}" for sign in signs)
        return Condition(name, "upper", less), Condition(name, "lower", more)

    return Rules.of(nodes, conditions)
