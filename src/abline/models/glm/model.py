"""The function `glm`, and the estimator behind it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.inference.covariance import Vcov
from abline.likelihood.families import (
    Binomial,
    Distribution,
    FamilyName,
    LinkName,
    NegativeBinomial,
    distribution,
)
from abline.likelihood.problem import Problem
from abline.likelihood.solve import Maximum, solve
from abline.likelihood.theta import with_theta
from abline.models.absorbed.model import AbsorbingModel
from abline.models.glm.absorbed import maximum_within
from abline.models.glm.fit import GlmFit
from abline.models.glm.goodness import estimation_of, family_of
from abline.models.glm.predictor import GlmPredictor
from abline.models.glm.response import learn_sample, outcome
from abline.models.model import Functions, Member
from abline.models.precision import wants_precise_columns
from abline.results.errors import AblineError, require_count
from abline.results.remark import Remark


def glm(
    formula: str,
    data: Any,
    family: FamilyName = "binomial",
    link: LinkName | None = None,
    *,
    absorb: str | None = None,
    weights: Any = None,
    frequency: Any = None,
    theta: float | None = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
    max_iterations: int = 100,
) -> GlmFit:
    """Fit a generalised linear model by maximum likelihood.

    Args:
        formula: An R formula, such as `claims ~ age + offset(log(years))`. A binomial response is 0 and 1,
            a boolean, a factor of two levels, `cbind(successes, failures)`, or a proportion with `weights`.
            Factors after a bar, as in `y ~ x | firm + year`, are absorbed: fitted, but not shown.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the response.
        link: The function of the mean that is linear. The default is R's: logit for proportions, log for
            counts, inverse for gamma.
        absorb: Factors to absorb, such as `firm + year`, in place of the bar.
        weights: A column, or an array, of prior weights; for a proportion, the numbers of trials.
        frequency: A column, or an array, of how many times each row occurred.
        theta: Fixes the negative binomial's θ, which is otherwise estimated.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
        max_iterations: The most steps of Newton's method.
    """
    return GlmModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmModel(AbsorbingModel[GlmFit]):
    verb = "glm"
    kind = "Generalised linear model"

    family: str
    link: str | None = None
    theta: float | None = None
    max_iterations: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        family, theta = distribution(self.family, self.link), self.theta
        require_count("max_iterations", self.max_iterations)
        if theta is not None and not isinstance(family, NegativeBinomial):
            raise AblineError(f"theta belongs to family='negative_binomial', not to {self.family!r}.")
        if theta is not None and (
            isinstance(theta, bool) or not isinstance(theta, Real) or not 0 < theta < math.inf
        ):
            raise AblineError(f"theta must be a positive number, not {theta!r}.")

    @property
    def takes_bar(self) -> bool:
        return self.verb == "glm"

    @cached_property
    def distribution(self) -> Distribution:
        """A negative binomial whose θ is to be estimated starts as the Poisson, with θ infinite."""
        family = distribution(self.family, self.link)
        return family if self.theta is None else NegativeBinomial(family.link, float(self.theta))

    @property
    def free_theta(self) -> bool:
        return self.family == "negative_binomial" and self.theta is None

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.distribution.name}, {self.distribution.link.name} link): {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        family, lacks = self.distribution, {}
        if not family.quadratic:
            lacks[Member.ORIGINAL_SCALE] = "smearing needs additive errors. Use a link instead"
        if isinstance(family, Binomial):
            lacks[Member.PREDICTION_INTERVALS] = (
                "the response is binomial. Use kind='confidence' for its probability"
            )
        elif not family.has_likelihood:
            lacks[Member.PREDICTION_INTERVALS] = (
                "a quasi family has no distribution. Use family='negative_binomial'"
            )
        return lacks

    def changed(self, formula: str | None, options: Mapping[str, Any]) -> Self:
        """θ goes with its family."""
        return super().changed(formula, {"theta": None, **options} if "family" in options else options)

    def learn(self, source: Source, omit: tuple[int, ...] = ()) -> Sample:
        return learn_sample(self.whole_specification(source, omit), source, self.distribution)

    def problem(self, sample: Sample) -> Problem:
        return Problem(
            sample=sample.cached(),
            loss=self.distribution,
            outcome=outcome,
            max_iterations=self.max_iterations,
        )

    def fit(self, sample: Sample, start: GlmFit | None = None) -> GlmFit:
        if sample.design.absorbed:
            maximum, theta_se, remarks = maximum_within(self, sample)
            return self._fit_of(maximum.problem.sample, maximum, theta_se, remarks)
        alike = start is not None and start.estimates.names == sample.design.layout.names
        maximum, theta_se = (
            solve(self.problem(sample), start.maximum.point if start and alike else None),
            math.nan,
        )
        if wants_precise_columns(sample, maximum.frame):
            return self.fit(sample.precisely())
        if self.free_theta:
            maximum, theta_se = with_theta(maximum, self.distribution.link)
        return self._fit_of(sample, maximum, theta_se)

    def _fit_of(
        self, sample: Sample, maximum: Maximum, theta_se: float, remarks: Sequence[Remark] = ()
    ) -> GlmFit:
        maximum = maximum.with_limits()
        estimation, goodness = estimation_of(maximum, self.free_theta, theta_se)
        estimation = replace(estimation, remarks=(*remarks, *estimation.remarks))
        family = family_of(maximum)
        predictor = GlmPredictor(
            sample.design,
            estimation.estimates,
            estimation.dispersion,
            family.link,
            family=family,
            separation=maximum.separation,
        )
        return GlmFit(
            model=self,
            sample=sample,
            estimation=estimation,
            predictor=predictor,
            maximum=maximum,
            goodness=goodness,
        )
