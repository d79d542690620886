"""From the maximum of a generalised model's likelihood to its Estimation and its measures of fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from abline.formula.design import Batch
from abline.inference.estimates import Estimates
from abline.likelihood.families import Binomial, Distribution, Gaussian, NegativeBinomial
from abline.likelihood.problem import model_matrix
from abline.likelihood.solve import Maximum, solve
from abline.models.absorbed.fit import column_remarks
from abline.models.dummies_first import dummies_first
from abline.models.estimation import Estimation, Likelihood
from abline.models.glm.response import outcome, success_level
from abline.models.maximum_likelihood import convergence_remarks, separation_remarks
from abline.models.remarks import exact_fit
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count


@dataclass(frozen=True)
class Goodness:
    """
    Attributes:
        rank: The coefficients that the model spends, separated rows included; fractional under a penalty.
        df_pearson: The degrees of freedom of `pearson`, to which separated rows add nothing.
        fractional: Whether a count is not a whole number.
        binary: Whether each row is one success or one failure.
        theta_se: NaN unless θ was estimated and is finite.
    """

    rank: float
    null_deviance: float
    pearson: float
    df_pearson: float
    fractional: bool
    binary: bool
    free_theta: bool
    theta_se: float


@dataclass(frozen=True)
class Smoothing:
    """What a penalty changes.

    Attributes:
        terms: The coefficients of each smooth.
        shrunk: The degrees of freedom that the penalty takes away.
        uncertain: Those that the uncertainty of the smoothing parameters adds to the information criteria.
        correction: The factor on Pearson's estimate of the dispersion.
    """

    names: tuple[str, ...] = ()
    terms: Mapping[str, Sequence[int]] = field(default_factory=dict)
    shrunk: float = 0
    uncertain: float = 0
    correction: float = 1.0


def family_of(maximum: Maximum) -> Distribution:
    """With θ at its estimate."""
    return cast(Distribution, maximum.problem.loss)


def is_exact(maximum: Maximum) -> bool:
    return maximum.point.converged and maximum.point.deviance <= 100 * maximum.point.noise


def estimation_of(
    maximum: Maximum, free_theta: bool, theta_se: float, smoothing: Smoothing | None = None
) -> tuple[Estimation, Goodness]:
    point, sample, family, smoothing = (
        maximum.point,
        maximum.problem.sample,
        family_of(maximum),
        smoothing or Smoothing(),
    )
    rows, rank, free, exact = (
        sample.census.used,
        maximum.frame.rank - smoothing.shrunk + sample.design.absorbed_rank,
        family.free_dispersion,
        is_exact(maximum),
    )
    deviance, pearson, df = (
        *((0.0, 0.0) if exact else (point.deviance, point.pearson)),
        point.rows - (point.frame.rank - smoothing.shrunk + sample.design.absorbed_rank),
    )
    # R's likelihood takes the dispersion from the deviance, and its tests from Pearson's statistic.
    scale = deviance / (rows if isinstance(family, Gaussian) else maximum.survey.weight) if free else 1.0
    dispersion = (smoothing.correction * pearson / df if df > 0 else math.nan) if free else 1.0
    saturated, fractional, mixed = sample.total(lambda batch: tally(batch, family, scale))
    binary = isinstance(family, Binomial) and not mixed
    loglik = saturated - deviance / (2 * scale) if scale else math.inf
    if not family.has_likelihood or (fractional and not (binary or isinstance(family, NegativeBinomial))):
        loglik = math.nan
    estimates = maximum.estimates(
        sample.design.layout.names + smoothing.names, dispersion, df if free else math.inf
    )
    if maximum.separation is None and not smoothing.names:
        estimates = dummies_first(estimates, sample.design.layout)
    goodness = Goodness(
        rank, _null_deviance(maximum), pearson, df, bool(fractional), binary, free_theta, theta_se
    )
    return Estimation(
        estimates,
        rows - rank,
        tuple(_remarks(maximum, estimates, goodness, smoothing)),
        dispersion=dispersion,
        deviance=deviance,
        likelihood=Likelihood(float(loglik), rank + smoothing.uncertain + free + free_theta, rows),
        compared_by="likelihood" if free_theta else "deviance",
        exact=exact and free,
        converged=point.converged,
        iterations=point.iterations + 1,
    ), goodness


def _remarks(
    maximum: Maximum, estimates: Estimates, goodness: Goodness, smoothing: Smoothing
) -> Iterator[Remark]:
    design, family = maximum.problem.sample.design, family_of(maximum)
    if level := success_level(design):
        yield Remark.note(
            "success", f"The model is for the probability that {design.response} is {level!r}.", level=level
        )
    if isinstance(family, NegativeBinomial) and math.isinf(family.theta) and maximum.point.converged:
        text = "The counts vary no more than Poisson counts, so θ is infinite and this is the Poisson fit."
        yield Remark.note("infinite_theta", text)
    yield from column_remarks(
        maximum.problem.sample, estimates.names, replace(maximum.frame, aliases=estimates.basis.aliases)
    )
    what = f"{design.response} perfectly" if isinstance(family, Binomial) else f"that {design.response} is 0"
    yield from separation_remarks(maximum, estimates, what, smoothing.terms)
    if not maximum.point.converged:
        yield from convergence_remarks(maximum)
    elif maximum.on_edge:
        other = "family='poisson' with vcov='HC0'" if family.link.name == "log" else "the default link"
        text = (
            f"The best fit puts the mean of {count(maximum.on_edge, 'row')} on the edge of its range, where "
            f"standard errors do not hold, so they are NaN. Use {other}, or bootstrap()."
        )
        yield Remark.warning("on_edge", text, rows=maximum.on_edge)
    elif family.free_dispersion and goodness.df_pearson < 1:
        text = "No degrees of freedom are left to estimate the dispersion, so there are no tests to trust."
        yield Remark.warning("saturated", text)
    elif family.free_dispersion and is_exact(maximum):
        yield exact_fit(design.response, constant=goodness.null_deviance <= 100 * maximum.point.noise)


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


def _constant(batch: Batch) -> Matrix:
    return Matrix.of(np.ones((len(batch), 1)), intercept=True)


def _null_deviance(maximum: Maximum) -> float:
    """Of the intercept, if there is one, and the offset."""
    problem = replace(maximum.problem, dropped=None, penalty=None, matrix=model_matrix)
    distribution, design = family_of(maximum), problem.sample.design
    intercept = design.layout.intercept or design.absorbed is not None
    if design.absorbed:
        plain = problem.sample.absorbing(replace(design.absorbed, within=None))
        problem = replace(problem, sample=plain, matrix=_constant)
    if design.offsets and intercept:
        try:
            point = solve(replace(problem, columns=(0,))).point
        except AblineError:
            return math.nan
        return point.deviance if point.converged else math.nan
    mean = np.array([maximum.survey.mean])

    def deviance(batch: Batch) -> Any:
        response = outcome(batch)
        with np.errstate(all="ignore"):
            eta = distribution.link(mean) if intercept else np.zeros(1) + batch.offset
            return np.sum(response.prior * distribution.deviance(response.y, eta))

    if intercept and not distribution.variance(mean)[0] > 0:
        return 0.0  # every response is on one edge
    return max(float(problem.sample.total(deviance)), 0.0)
