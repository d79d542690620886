"""A fit of a response with zeros or limits."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from abline.data.open import open_new
from abline.formula.design import MAIN, Batch
from abline.inference.anova import TITLES, comparisons
from abline.inference.wald import wald_test
from abline.inference.working import StackedWorking
from abline.likelihood.boundary import Supremum
from abline.likelihood.limited import ZERO, Limited, TwoPart
from abline.likelihood.quantiles import normal_scores
from abline.models import nesting, prediction
from abline.models.fit import ResponseFit
from abline.models.limited.predictor import LimitedPredictor
from abline.models.limited.rows import matrix_of, offset_of, outcome, stack_of
from abline.models.maximum_likelihood import StackedDeletion, ratio_table
from abline.models.record import Statistics
from abline.numerics.matrix import Matrix
from abline.numerics.scatter import scatter
from abline.numerics.solution import Basis
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.limited.model import LimitedModel, Tally


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LimitedFit(ResponseFit, StackedDeletion):
    """Fitted values, residuals and predictions are of the response as it is observed.

    Attributes:
        expected: How many rows it expects at the lower and at the upper limit.
    """

    model: LimitedModel
    predictor: LimitedPredictor
    supremum: Supremum
    tally: Tally
    expected: tuple[float, float]

    @property
    def loss(self) -> Limited:
        return self.predictor.loss

    def components(self, new: object = None) -> Table:
        """What each row's mean is made of.

        A hurdle gives `p_zero mean_if_positive`, zero inflation `p_zero p_excess_zero count_mean`, and
        censoring `latent_mean p_left p_right`.
        """
        predictor, rows = self.predictor, prediction.rows_of(self, None if new is None else open_new(new))
        names = list(predictor.loss.components(np.zeros((len(predictor.loss.parts), 0))))

        def of_batch(batch: Batch) -> np.ndarray:
            return np.column_stack(list(predictor.loss.components(predictor.linear(batch)).values()))

        values = prediction.for_each_row(self, rows, of_batch, len(names))
        return Table(dict(zip(names, values.T, strict=True)), index=rows.source.index())

    def ratios(self, level: float = 0.95) -> Table:
        """Each slope's exponential: a ratio of means in the count part, and of odds in the zero part."""
        if not isinstance(self.loss, TwoPart):
            self.refuse("ratios", "its coefficients are differences")
        return ratio_table(self, "Ratios of means (count) and of odds (zero)", level)

    def places(self, part: str) -> range:
        """Of one part's coefficients."""
        first = len(self.sample.design.layout.names)
        return range(first) if part == MAIN else range(first, len(self.estimates.names))

    def statistics(self) -> Statistics:
        own, tally, overall = self.estimation, self.tally, self.estimates.overall_test(self.intercepts())
        found = super().statistics() | self._ancillary_statistics()
        if isinstance(self.loss, TwoPart):
            found |= {"zeros": tally.at_left, "expected_zeros": self.expected[0]}
        else:
            found |= {"left_censored": tally.at_left, "right_censored": tally.at_right}
        return found | {
            "deviance": own.deviance,
            "statistic": overall.statistic,
            "df": np.ravel(overall.df or 0)[0],
            "p_value": overall.p_value,
            "iterations": own.iterations,
            "converged": own.converged,
        }

    @property
    def unit_residuals(self) -> bool:
        return True

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Dunn and Smyth's quantile residuals."""
        return normal_scores(*self.loss.tails(batch.y, self.predictor.linear(batch), scatter(batch.serials)))

    def span(self, part: str = MAIN) -> tuple[Callable[[Batch], Matrix], Basis]:
        columns = partial(matrix_of, part=part)
        return columns, self.sample.least_squares(lambda batch: (columns(batch), batch.weights), 0).basis

    def variables(self, batch: Batch) -> dict:
        layouts = self.sample.design.layouts.values()
        return {name: batch[name] for layout in layouts for name in layout.kinds}

    def working(self, batch: Batch) -> StackedWorking:
        prior = outcome(batch).prior
        with np.errstate(all="ignore"):
            scores, information = self.loss.scoring(batch.y, self.predictor.linear(batch))
        return StackedWorking(stack_of(self.loss, batch)[0], information * prior, scores * prior)

    def require_within(self, larger: Self) -> None:
        if self.model.variant != larger.model.variant:
            raise AblineError(
                f"The fits differ in their family or limits ({self.model.variant}; {larger.model.variant}), "
                "so no chi-squared test holds between them. Compare them by AIC."
            )
        nesting.require_nested(self, larger)
        offset = partial(offset_of, part=ZERO)
        if ZERO in self.loss.parts and not nesting.is_within(
            self, larger, lambda fit: fit.span(ZERO), offset
        ):
            raise AblineError(
                f"The models are not nested: the zero part of {self.formula} is not a special case of "
                "the other's. Compare them by AIC."
            )

    def test_terms(self, type: int | None) -> Table:
        """Each term of each part: likelihood ratios, or Wald's tests under a robust covariance."""
        robust, tests = self.covariance.robust, {}
        if robust and self.estimates.limits is not None:
            self.refuse("Wald tests of terms under separation", "use with_vcov('classical')")
        for part, prefix in self.model.prefixes.items():
            layout, ratio_test = self.sample.design.layouts[part], self._ratio_test(part)
            for term, present, outside in comparisons(layout, type or 1):
                tests[prefix + term.label] = (
                    self._wald_test(part, outside, list(term.columns))
                    if robust
                    else ratio_test(present, list(term.columns))
                )
        columns: dict[str, list] = {"term": list(tests)}
        columns["df"] = [np.ravel(test.df or 0)[0] for test in tests.values()]
        columns |= {key: [getattr(test, key) for test in tests.values()] for key in ("statistic", "p_value")}
        notes = self.estimates.covariance_notes
        if np.isnan(columns["statistic"]).any():
            notes.append("A test is NaN where a term is aliased, or a smaller model could not be fitted.")
        title = f"{'Wald' if robust else 'Likelihood-ratio'} tests ({TITLES[type or 1]})"
        return Table(columns, title=title, stars=True, notes=notes)

    def _wald_test(self, part: str, outside: list[int], tested: list[int]) -> Test:
        estimates, places = self.estimates, self.places(part)
        assumed, own = (estimates.selecting([places[k] for k in some]) for some in (outside, tested))
        return estimates.test("Wald test", np.vstack([assumed, own]), given=len(assumed))

    def _ratio_test(self, part: str) -> Callable[[list[int], list[int]], Test]:
        """Of some columns of a part, given others. The other part keeps all of its own."""
        rows = self.sample.cached()

        @cache
        def fitted(columns: tuple[int, ...]) -> tuple[float, int]:
            point = self.supremum.point
            if len(columns) < len(self.places(part)):
                point = self.model.search(rows, self.loss, self.tally, {part: columns}).point
            return point.deviance if point.converged else math.nan, point.frame.rank

        def test(present: list[int], tested: list[int]) -> Test:
            (before, fewer), (after, more) = fitted(tuple(present)), fitted(tuple(sorted(present + tested)))
            gain = max(before - after, 0.0) if more > fewer else math.nan
            return wald_test("Likelihood-ratio test", gain, more - fewer, math.inf)

        return test

    def _ancillary_statistics(self) -> Statistics:
        if not (name := self.loss.ancillary):
            return {}
        value = float(np.exp(self.supremum.limits[-1]))
        se = np.linalg.norm(self.estimates.mixed(self.supremum.point.basis.root[-1:]))
        return {name: value, f"{name}_se": math.nan if self.supremum.lost[-1] else value * float(se)}
