"""Multinomial logistic regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from abline.formula.sample import Sample
from abline.inference.covariance import Vcov
from abline.likelihood.categories import Multinomial
from abline.models.categories.fit import CategoryFit
from abline.models.categories.model import CategoryModel
from abline.models.categories.outcomes import Outcomes
from abline.models.model import Functions
from abline.results.errors import AblineError


def multinomial(
    formula: str,
    data: Any,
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
) -> CategoryFit:
    """Fit the log odds of each outcome against the first. The coefficients are named like `parttime:income`.

    Args:
        formula: An R formula whose response is text, a factor or codes, such as `travel ~ income + age`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        levels: The outcomes, with the one to compare the others with first. The default is a factor's order.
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
    return MultinomialModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class MultinomialModel(CategoryModel[CategoryFit]):
    verb = "multinomial"
    kind = "Multinomial logistic model"

    def loss(self, sample: Sample, outcomes: Outcomes) -> Multinomial:
        if sample.design.offsets:
            raise AblineError("An offset has no one meaning for several outcomes. Make it a predictor.")
        return Multinomial(len(outcomes.names))

    def coefficients(self, columns: Sequence[str], outcomes: Sequence[str]) -> list[tuple[str, int]]:
        return [
            (f"{outcome}:{name}", place) for outcome in outcomes[1:] for place, name in enumerate(columns)
        ]
