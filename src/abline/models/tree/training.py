"""A sample as the arrays that a tree is grown on."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abline.formula.sample import Sample
from abline.models.tree.predictor import classes_of, column_of, predictors_of, unordered_levels
from abline.numerics.cart import Limits, Nodes, grow
from abline.numerics.cart_pruning import PruningPath, pruning_path
from abline.numerics.cart_splits import Features

LEAST_COMPLEXITY = 0.001  # a tree with finer splits is past reading


@dataclass(frozen=True, eq=False)
class Training:
    """`y` is in multiples of `unit`, a power of two, so that its squares neither overflow nor vanish."""

    features: Features
    y: np.ndarray
    unit: float
    weights: np.ndarray
    limits: Limits

    @classmethod
    def of(cls, sample: Sample, limits: Limits) -> Training:
        design, classes = sample.design, classes_of(sample.design)
        sample.require_room(4 * len(design.layout.kinds) + 8 * (len(classes) + 3), "A tree")
        batch = sample.collect("A tree", copies=0)
        levels = [unordered_levels(kind) for kind in design.layout.kinds.values()]
        if classes:
            y, unit = np.eye(len(classes))[batch.y.codes], 1.0
        else:
            unit = math.ldexp(1.0, math.frexp(np.ptp(column_of(batch.y)))[1])
            y = column_of(batch.y)[:, None] / unit
        weights = np.ones(len(y)) if batch.weights is None else batch.weights / batch.weights.mean()
        return cls(Features.of(predictors_of(batch), levels), y, unit, weights, limits)

    @cached_property
    def grown(self) -> Nodes:
        return grow(self.features, self.y, self.limits, self.weights)

    def pruned(self, complexity: float) -> Nodes:
        """Its values are in the response's own units. Its risks and merits mean something only as ratios."""
        nodes = self.grown.at_complexity(complexity)
        return replace(nodes, value=nodes.value * self.unit)

    def path(self, folds: int, seed: int | None) -> PruningPath:
        if not self.grown.risk[0]:
            return PruningPath(np.array([self.limits.complexity]), np.array([1]), *np.full((3, 1), np.nan))
        fold = np.random.default_rng(seed).permutation(len(self.y)) % folds
        return pruning_path(self.grown, self.features, self.y, self.weights, self.limits, fold)
