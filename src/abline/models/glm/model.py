"""The function `glm`, and the estimator behind it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.estimates import Estimates
from abline.models.fit import Vcov
from abline.models.glm import remarks
from abline.models.glm.cone import Undecided
from abline.models.glm.families import Distribution, FamilyName, LinkName, NegativeBinomial, distribution
from abline.models.glm.fit import GlmFit
from abline.models.glm.maximise import Maximum, maximise
from abline.models.glm.problem import Problem
from abline.models.glm.record import Record, record_of
from abline.models.glm.response import learn_and_cache
from abline.models.precision import wants_precise_columns
from abline.results.errors import AblineError, require_count


def glm(
    formula: str,
    data: Any,
    family: FamilyName = "binomial",
    link: LinkName | None = None,
    *,
    weights: Any = None,
    theta: float | None = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    max_iterations: int = 100,
) -> GlmFit:
    """Fit a generalised linear model by maximum likelihood.

    Args:
        formula: An R formula, such as `claims ~ age + offset(log(years))`. A binomial response is 0 and 1,
            a boolean, a factor of two levels, `cbind(successes, failures)`, or a proportion with `weights`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        family: The distribution of the response.
        link: The function of the mean that is linear. The default is R's: logit for proportions, log for
            counts, inverse for gamma.
        weights: A column, or an array, of prior weights; for a proportion, the numbers of trials.
        theta: Fixes the negative binomial's θ, which is otherwise estimated.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors.
        lags: The lags of Newey–West standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
        max_iterations: The most steps of Newton's method.
    """
    chosen = distribution(family, link)
    require_count("max_iterations", max_iterations)
    if theta is not None:
        if not isinstance(chosen, NegativeBinomial):
            raise AblineError(f"theta belongs to family='negative_binomial', not to {family!r}.")
        if (
            isinstance(theta, bool)
            or not isinstance(theta, int | float | np.number)
            or not 0 < theta < math.inf
        ):
            raise AblineError(f"theta must be a positive number, not {theta!r}.")
        chosen = replace(chosen, theta=float(theta))
    specification = Specification(parse_formula(formula), weights, contrasts, functions)
    sample, cached = learn_and_cache(specification, data, chosen)
    return fit_glm(sample, chosen, max_iterations, cached).announced(vcov, cluster, lags)


def fit_glm(
    sample: Sample, distribution: Distribution, max_iterations: int = 100, cached: Sample | None = None
) -> GlmFit:
    """A negative binomial of infinite θ has its θ estimated."""
    problem, resample = (
        Problem(cached or sample.cached(), distribution, max_iterations),
        sample.held is not None,
    )
    free_theta = isinstance(distribution, NegativeBinomial) and math.isinf(distribution.theta)
    maximum = maximise(problem, free_theta)
    if wants_precise_columns(sample, maximum.frame):
        return fit_glm(sample.precisely(), distribution, max_iterations)
    if resample and not maximum.point.converged:
        raise AblineError("The fit did not converge on these rows.")
    if maximum.separation and not resample:
        with suppress(Undecided):  # the coefficients are then NaN rather than infinite
            maximum = replace(maximum, separation=maximum.separation.with_rays(problem))
    record = record_of(maximum, free_theta)
    estimates = _estimates(sample, maximum, record)
    return GlmFit(
        sample=sample,
        estimates=estimates,
        estimator=partial(fit_glm, distribution=distribution, max_iterations=max_iterations),
        notes=(*sample.notes(), *remarks.notes(sample.design, maximum.problem.distribution, record)),
        warnings=tuple(remarks.warnings(sample, maximum, record)),
        distribution=maximum.problem.distribution,
        separation=maximum.separation,
        record=record,
    )


def _estimates(sample: Sample, maximum: Maximum, record: Record) -> Estimates:
    """Those of the rows that are not separated, in which only the model's own aliases count as such."""
    point, separation = maximum.point, maximum.separation
    basis = replace(point.basis, aliases=maximum.frame.aliases)
    unknown = separation.unidentified if separation else np.zeros(len(basis.root), dtype=bool)
    values = np.where(basis.kept & ~unknown, point.values, np.nan)
    values[
        np.abs(values)
        < 1e-15 * np.linalg.norm(basis.root, axis=1) * math.sqrt(record.deviance / sample.census.used)
    ] = 0.0
    return Estimates(
        sample.design.layout.names,
        values,
        point.centred,
        basis,
        math.sqrt(record.dispersion) if record.regular else math.nan,
        record.df_dispersion,
        unknown=unknown if separation else None,
    )
