"""Cumulative link models of ordered outcomes, and the test that one slope serves every threshold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, cast

import numpy as np

from abline.formula.design import MAIN
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.inference.covariance import Vcov
from abline.inference.wald import wald_test
from abline.likelihood.categories import Cumulative
from abline.likelihood.links import LINKS
from abline.likelihood.solve import solve
from abline.models.categories.fit import CategoryFit, stacked_working
from abline.models.categories.model import CategoryModel
from abline.models.categories.outcomes import Outcomes, has_order
from abline.models.model import Functions
from abline.models.testing import deviance_test
from abline.results.errors import AblineError, require_choice
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import listing

VARYING = "(varying)"  # the terms whose slopes differ between thresholds

MOST_VARYING = 1000  # coefficients


def ordinal(
    formula: str,
    data: Any,
    link: Literal["logit", "probit", "cloglog"] = "logit",
    levels: Sequence[str] | None = None,
    *,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
    max_iterations: int = 100,
) -> "OrdinalFit":
    """Fit link(P(Y ≤ k)) = θ_k − x'β. A positive coefficient favours the higher outcomes.

    The thresholds θ come first, and are named like `Low|Medium`.

    Args:
        formula: An R formula whose response is numbers, an ordered factor, or text with `levels`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        link: `logit` gives proportional odds, and `cloglog` proportional hazards.
        levels: The outcomes, from the lowest to the highest.
        weights: A column, or an array, of weights that multiply the rows' log-likelihoods.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
        max_iterations: The most steps of Newton's method.
    """
    return OrdinalModel.call(**locals())


class _Nonparallel(Cumulative):
    """The gaps between the thresholds have predictors too."""

    @property
    def parts(self) -> tuple[str | None, ...]:
        return (*[VARYING] * (self.outcomes - 2), MAIN)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrdinalFit(CategoryFit):
    """A cumulative link model."""

    def proportional_odds(self) -> Table:
        """Test that each term, and then all, have one slope at every threshold: `term df statistic p_value`.

        The tests are likelihood ratios, as in `ordinal::nominal_test`, or Wald's under a robust covariance.
        """
        labels = [term.label for term in self.sample.design.layout.terms]
        if len(self.outcomes) < 3 or not labels:
            self.refuse("test of proportional odds", "that needs three outcomes and a predictor")
        if not self.estimation.converged:
            self.refuse("test of proportional odds", "it did not converge")
        tests = {label: self.parallel_test([label]) for label in labels}
        tests["(All terms)"] = self.parallel_test(labels) if labels[1:] else tests[labels[0]]
        columns: dict[str, list] = {
            "term": list(tests),
            "df": [np.ravel(test.df or 0)[0] for test in tests.values()],
        }
        columns |= {
            name: [getattr(test, name) for test in tests.values()] for name in ("statistic", "p_value")
        }
        notes = [
            "A small p-value means that the effect differs between thresholds.",
            *self.estimates.covariance_notes,
        ]
        if np.isnan(columns["statistic"]).any():
            notes.append("A test is NaN where the rows are too few to give each threshold its own slope.")
        method = tests[labels[0]].method
        return Table(columns, title=f"{method}s of one slope for all thresholds", notes=notes, stars=True)

    def parallel_test(self, labels: Sequence[str]) -> Test:
        """Against the model in which these terms have a slope for each threshold."""
        own, loss = self.maximum, cast(Cumulative, self.predictor.loss)
        sample = self.sample.relearn(parts={VARYING: parse_formula(f"~ {' + '.join(labels)}").right})
        width = len(sample.design.layouts[VARYING].names)
        if width * (loss.outcomes - 2) > MOST_VARYING:
            return wald_test("Likelihood-ratio test", math.nan, (width - 1) * (loss.outcomes - 2), math.inf)
        free = solve(
            replace(
                own.problem, sample=sample.cached(), loss=_Nonparallel(loss.outcomes, loss.link), ridge=0.0
            )
        )
        df, known = free.frame.rank - own.frame.rank, free.point.converged
        if not self.covariance.robust:
            gain = self.estimation.deviance - free.point.deviance if known else math.nan
            return deviance_test(gain, df, self.estimation)
        if free.separation or not known:
            return wald_test("Wald test", math.nan, df, math.inf)
        estimates = free.estimates(("",) * len(free.frame.root))
        estimates, _ = self.covariance.apply(estimates, sample, partial(stacked_working, free.released()))
        slopes = [place for place in range(width * (loss.outcomes - 2)) if place % width]
        return estimates.test("Wald test", estimates.selecting(slopes))


@dataclass(frozen=True, eq=False, kw_only=True)
class OrdinalModel(CategoryModel[OrdinalFit]):
    verb = "ordinal"
    kind = "Ordinal model"
    fit_type = OrdinalFit

    link: str = "logit"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("link", self.link, ("logit", "probit", "cloglog"))

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.link} link): {self.text}"

    def loss(self, sample: Sample, outcomes: Outcomes) -> Cumulative:
        if self.levels is None and not sample.is_drawn and not has_order(sample):
            raise AblineError(
                f"The response {sample.design.response} is text, which has no order. Give levels from the "
                f"lowest to the highest: a list of {listing(map(repr, outcomes.names))} in their order. If "
                "they have none, use multinomial."
            )
        if not sample.design.layout.intercept:
            raise AblineError("The thresholds take the place of the intercept, so it cannot be removed.")
        return Cumulative(len(outcomes.names), LINKS[self.link])

    def coefficients(self, columns: Sequence[str], outcomes: Sequence[str]) -> list[tuple[str, int]]:
        thresholds = [(f"{below}|{above}", 0) for below, above in pairwise(outcomes)]
        return [*thresholds, *((name, place) for place, name in enumerate(columns) if place)]
