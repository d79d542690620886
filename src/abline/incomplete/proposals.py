"""Proposing values for a predictor's gaps from the other predictors alone."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from abline.data.columns import Column, Numbers
from abline.incomplete import draws
from abline.incomplete.donors import draw_levels
from abline.incomplete.plan import MOST_LOGISTIC_COEFFICIENTS
from abline.incomplete.tables import Fill
from abline.incomplete.variables import Variable

FEW_VALUES = 6  # a number with no more is modelled as labels are
MANY_VALUES = 20  # one with more may take values that were not observed
KNOTS = np.array([-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0])  # normal scores
FARTHEST = 6.0


@dataclass(frozen=True)
class Support:
    """The values that a variable can take.

    Those that are missing may well be the extreme ones, for which no donor would do under a curve or an
    interaction. So a `continuous` variable takes new values, and any other the `distinct` observed ones.

    Attributes:
        examples: A row that has each of `distinct`.
    """

    variable: Variable
    continuous: bool
    distinct: np.ndarray
    examples: np.ndarray

    @classmethod
    def of(cls, variable: Variable, may_be_continuous: bool) -> Support:
        distinct, first = np.unique(variable.values[variable.present], return_index=True)
        plain = isinstance(variable.column, Numbers) and variable.column.unit == "number"
        continuous = may_be_continuous and plain and len(distinct) > MANY_VALUES
        return cls(variable, continuous, distinct, variable.present[first])

    def column(self, values: np.ndarray) -> Column:
        return Numbers(values) if self.continuous else self.variable.column[self._donors(values)]

    def fill(self, values: np.ndarray) -> Fill:
        """From those of the gaps."""
        if self.continuous:
            return Fill(self.variable.absent, numbers=values, floats=self.variable.values)
        return Fill(self.variable.absent, self._donors(values))

    def proposed(
        self, values: np.ndarray, x: np.ndarray, rows: np.ndarray, count: int, random: np.random.Generator
    ) -> np.ndarray:
        """So many for each of `rows`, from a model on `x` of the whole column as it is now filled."""
        others = len(self.distinct) - 1
        if not self.variable.numeric or others < FEW_VALUES:
            levels = np.searchsorted(self.distinct, values)
            if others > 1 and others * x.shape[1] > MOST_LOGISTIC_COEFFICIENTS:
                drawn = draws.draw_discriminant(x, levels, random)[0]
            else:
                drawn = draws.draw_logistic(x, levels, random)[1]
                drawn = np.column_stack([np.zeros(len(drawn)), drawn])
            return self.distinct[draw_levels(np.repeat(x[rows] @ drawn, count, axis=0), random)].reshape(
                -1, count
            )
        # Linear in normal scores, so that the variable keeps its own distribution, whatever that is.
        order, normal = np.lexsort([random.random(len(x)), values]), np.empty(len(x))
        normal[order] = ndtri((np.arange(len(x)) + 0.5) / len(x))
        drawn = draws.draw_linear(x.T @ x, normal @ x, float(normal @ normal), random)[1]
        sigma = math.sqrt(np.square(normal - x @ drawn).sum() / random.chisquare(len(x)))
        scores = (x[rows] @ drawn)[:, None] + sigma * random.standard_normal((len(rows), count))
        if self.continuous:
            return self._quantiles(values, scores)
        return values[order[np.minimum((ndtr(scores) * len(x)).astype(np.intp), len(x) - 1)]]

    def _quantiles(self, values: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """A broken line through those of `values`. It goes straight on in the tails, but not past zero."""
        positive = self.distinct[0] > 0
        heights = np.quantile(np.log(values) if positive else values, ndtr(KNOTS), method="normal_unbiased")
        low, high = (
            heights[end] + (heights[end] - heights[inner]) * (FARTHEST - 2)
            for end, inner in ((0, 1), (-1, -2))
        )
        found = np.interp(scores, [-FARTHEST, *KNOTS, FARTHEST], [low, *heights, high])
        return np.exp(found) if positive else np.maximum(found, 0) if self.distinct[0] == 0 else found

    def _donors(self, values: np.ndarray) -> np.ndarray:
        return self.examples[np.searchsorted(self.distinct, values)]
