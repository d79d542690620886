"""Record: the numbers that describe a generalised linear fit as a whole."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.models.glm.families import Binomial, Distribution, Gaussian, NegativeBinomial
from abline.models.glm.maximise import Maximum, maximise
from abline.models.glm.response import outcome
from abline.results.errors import AblineError


@dataclass(frozen=True)
class Record:
    """
    Attributes:
        rank: Of the model matrix, separated rows included.
        df_pearson: The degrees of freedom of `pearson`, to which separated rows add nothing.
        df_dispersion: Those of the dispersion; infinite if it is known.
        parameters: How many the information criteria count.
        fractional: Whether a count is not a whole number.
        binary: Whether each row is one success or one failure.
        exact: Whether the deviance is no more than rounding error.
        theta_se: NaN unless θ was estimated and is finite.
    """

    rank: int
    deviance: float
    null_deviance: float
    pearson: float
    df_pearson: int
    dispersion: float
    df_dispersion: float
    loglik: float
    parameters: int
    fractional: bool
    binary: bool
    exact: bool
    iterations: int
    max_iterations: int
    converged: bool
    on_edge: int
    free_theta: bool
    theta_se: float

    @property
    def regular(self) -> bool:
        """Whether the estimate is a stationary point, as standard errors assume."""
        return self.converged and not self.on_edge


def record_of(maximum: Maximum, free_theta: bool) -> Record:
    point, problem = maximum.point, maximum.problem
    distribution, rows = problem.distribution, problem.sample.census.used
    exact = point.converged and point.deviance <= 100 * point.noise
    deviance, pearson = (0.0, 0.0) if exact else (point.deviance, point.pearson)
    df, free = point.rows - point.frame.rank, distribution.free_dispersion
    # R's likelihood takes the dispersion from the deviance, and its tests from Pearson's statistic.
    scale = (
        deviance / (rows if isinstance(distribution, Gaussian) else maximum.survey.weight) if free else 1.0
    )
    saturated, fractional, mixed = problem.sample.total(lambda batch: tally(batch, distribution, scale))
    binary = isinstance(distribution, Binomial) and not mixed
    loglik = saturated - deviance / (2 * scale) if scale else math.inf
    if not distribution.has_likelihood or (
        fractional and not (binary or isinstance(distribution, NegativeBinomial))
    ):
        loglik = math.nan
    return Record(
        rank=maximum.frame.rank,
        deviance=deviance,
        null_deviance=_null_deviance(maximum),
        pearson=pearson,
        df_pearson=df,
        dispersion=(pearson / df if df else math.nan) if free else 1.0,
        df_dispersion=df if free else math.inf,
        loglik=float(loglik),
        parameters=maximum.frame.rank + free + free_theta,
        fractional=bool(fractional),
        binary=binary,
        exact=exact,
        iterations=point.iterations + 1,
        max_iterations=problem.max_iterations,
        converged=point.converged,
        on_edge=maximum.on_edge,
        free_theta=free_theta,
        theta_se=maximum.theta_se,
    )


def tally(batch: Batch, distribution: Distribution, scale: float) -> tuple[float, int, int]:
    """The saturated log-likelihood, the counts that are not whole, and the rows that are not one trial."""
    response = outcome(batch)
    y, trials, counts, mixed = response.y, response.trials, response.y, 0
    if isinstance(distribution, Binomial):
        mixed = int(np.count_nonzero(y * (1 - y))) + (0 if trials is None else int((trials > 1).sum()))
        counts = y * (response.prior if trials is None else trials)
    fractional = 0
    if distribution.discrete and (
        mixed or response.weights is not None or not isinstance(distribution, Binomial)
    ):
        fractional = int((np.abs(counts - np.rint(counts)) > 1e-3).sum())
    return (
        float(distribution.saturated(y, response.prior, scale, trials).sum()) if scale else 0.0,
        fractional,
        mixed,
    )


def _null_deviance(maximum: Maximum) -> float:
    """Of the intercept, if there is one, and the offset."""
    problem = replace(maximum.problem, dropped=None)
    distribution, design = problem.distribution, problem.sample.design
    if design.offsets and design.layout.intercept:
        try:
            point = maximise(replace(problem, columns=(0,))).point
        except AblineError:
            return math.nan
        return point.deviance if point.converged else math.nan
    mean = np.array([maximum.survey.mean])

    def deviance(batch: Batch) -> Any:
        response = outcome(batch)
        with np.errstate(all="ignore"):
            eta = distribution.link(mean) if design.layout.intercept else np.zeros(1) + batch.offset
            return np.sum(response.prior * distribution.deviance(response.y, eta))

    if design.layout.intercept and not distribution.variance(mean)[0] > 0:
        return 0.0  # every response is on one edge
    return max(float(problem.sample.total(deviance)), 0.0)
