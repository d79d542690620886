"""The function `tree`, and its model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from abline.data.source import Source
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, Design
from abline.formula.layout import Numeric
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.estimates import Estimates
from abline.models.estimation import Estimation
from abline.models.model import Functions, Member, Model
from abline.models.tree.fit import TreeFit
from abline.models.tree.predictor import TreePredictor, classes_of, rules_of
from abline.models.tree.training import LEAST_COMPLEXITY, Training
from abline.numerics.cart import Limits
from abline.results.errors import AblineError, require_count, require_seed
from abline.results.remark import Remark
from abline.results.wording import count

MOST_CLASSES, DEEPEST = 100, 30


def tree(
    formula: str,
    data: Any,
    complexity: float | None = None,
    *,
    min_split: int = 20,
    min_leaf: int = 7,
    max_depth: int = DEEPEST,
    folds: int = 10,
    weights: Any = None,
    frequency: Any = None,
    seed: int | None = 0,
    functions: Functions | None = None,
) -> TreeFit:
    """Grow and prune a regression tree or, for a factor, a classification tree, as R's `rpart`.

    Args:
        formula: The response and the variables to split on, such as `mpg ~ wt + hp`.
        data: A table, a dict of columns, or a path.
        complexity: The share of the error that each split must remove, rpart's `cp`. The default is the
            smallest tree whose cross-validated error is within one standard error of the least.
        min_split: The fewest rows in a node that is split.
        min_leaf: The fewest rows in a leaf.
        max_depth: The most splits above a leaf, up to 30.
        folds: For cross-validation.
        weights: A column, or an array, of how much each row counts in the error.
        frequency: A column, or an array, of how many times each row occurred.
        seed: Fixes the folds.
        functions: Your own functions for the formula, by name.
    """
    return TreeModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeModel(Model[TreeFit]):
    verb = "tree"
    kind = "Tree"

    complexity: float | None = None
    min_split: int = 20
    min_leaf: int = 7
    max_depth: int = DEEPEST
    folds: int = 10
    seed: int | None = 0

    def __post_init__(self) -> None:
        require_seed(self.seed)
        for name, least in {"min_split": 2, "min_leaf": 1, "max_depth": 1, "folds": 2}.items():
            require_count(name, getattr(self, name), least)
        if self.max_depth > DEEPEST:
            raise AblineError(f"max_depth must be at most {DEEPEST}, not {self.max_depth}.")
        if not (self.complexity is None or (isinstance(self.complexity, Real) and 0 <= self.complexity <= 1)):
            raise AblineError(f"complexity must be a number from 0 to 1, not {self.complexity!r}.")

    @property
    def lacks(self) -> Mapping[Member, str]:
        chosen = "its splits were chosen from the same rows"
        return {
            Member.COEFFICIENTS: "it is a set of rules. Use leaves() and importance()",
            Member.SLOPES: "its predictions move in steps. Use means, or the effect plots",
            Member.INTERVALS: f"{chosen}, so a leaf's own spread would understate the doubt",
            Member.ROW_STATISTICS: "no formula leaves a row out. Use fitted, residuals and leaf()",
            Member.NESTING: f"{chosen}. Use compare",
        }

    def specification(self, source: Source) -> Specification:
        return Specification(self.parsed, response="any")

    def learn(self, source: Source, omit: tuple[int, ...] = ()) -> Sample:
        sample = super().learn(source, omit)
        _require_plain(sample.design)
        return sample

    def training(self, sample: Sample) -> Training:
        """Grown as far as cross-validation looks, or the given complexity if that is further."""
        least = LEAST_COMPLEXITY if self.complexity is None else min(self.complexity, LEAST_COMPLEXITY)
        return Training.of(sample, Limits(self.min_split, self.min_leaf, self.max_depth, least))

    def fit(self, sample: Sample, start: TreeFit | None = None) -> TreeFit:
        training, design, path = self.training(sample), sample.design, None
        complexity = self.complexity
        if complexity is None:
            path = training.path(self.folds, self.seed)
            complexity = path.chosen_complexity
        nodes = training.pruned(complexity)
        remarks = []
        if not nodes.risk[0]:
            text = f"The response {design.response} is constant, so there is nothing to explain."
            remarks.append(Remark.warning("constant_response", text))
        elif len(nodes) == 1:
            remarks.append(Remark.note("no_split", self._why_unsplit(training)))
        elif path and path.cv_error.argmin() == len(path.leaves) - 1 and path.leaves[-1] > 20:
            text = (
                f"The largest tree that was tried predicts best. A complexity below {LEAST_COMPLEXITY:g} may "
                "predict better still, and be harder to read."
            )
            remarks.append(Remark.note("larger", text))
        none, classes = Estimates.of_covariance((), np.zeros(0), np.zeros((0, 0))), classes_of(design)
        return TreeFit(
            model=self,
            sample=sample,
            estimation=Estimation(none, math.nan, tuple(remarks)),
            predictor=TreePredictor(
                design,
                none,
                outcomes=classes if len(classes) > 2 else (),
                estimand="probability" if classes else "mean",
                rules=rules_of(nodes, sample),
            ),
            complexity=complexity,
            path=path,
        )

    def _why_unsplit(self, training: Training) -> str:
        needed = max(self.min_split, 2 * self.min_leaf)
        if len(training.y) < needed:
            return f"A split needs {needed} rows, by min_split and min_leaf, and there are {len(training.y)}."
        if training.y.shape[1] > 1 and len(training.grown) > 1:
            return (
                "No split is kept, since none lowers the number misclassified enough. To see how the chance "
                "of a rare class varies, give it as a number, 0 or 1."
            )
        return "No split is kept, since none lowers the error enough."


def _require_plain(design: Design) -> None:
    if design.offsets:
        raise AblineError("A tree takes no offset. Subtract it from the response, or make it a predictor.")
    if not design.layout.kinds:
        raise AblineError(f"A tree needs variables to split on, but {design.formula} has none.")
    if crossed := [term.label for term in design.layout.terms if len(term.variables) > 1]:
        raise AblineError(f"A tree finds interactions by itself. Write {crossed[0]} with + instead.")
    for name, kind in {design.response: design.kinds[RESPONSE], **design.layout.kinds}.items():
        if isinstance(kind, Numeric) and len(kind.suffixes) > 1:
            raise AblineError(f"A tree takes single columns, but {name} has {len(kind.suffixes)}.")
    response = design.kinds[RESPONSE]
    if isinstance(response, Factor) and not 2 <= len(response.levels) <= MOST_CLASSES:
        raise AblineError(
            f"The response {design.response} has {count(len(response.levels), 'class', 'classes')}, but a "
            f"tree needs from 2 to {MOST_CLASSES}."
        )
