"""The maximum of a generalised model with absorbed effects."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from abline.formula.sample import Sample
from abline.likelihood.families import Binomial, Distribution, NegativeBinomial
from abline.likelihood.solve import Maximum, solve
from abline.likelihood.theta import MOST_ROUNDS, with_theta
from abline.models.absorbed.newton import Newton, Search
from abline.models.absorbed.rows import informative
from abline.models.glm.goodness import family_of
from abline.models.glm.response import outcome
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count, number

if TYPE_CHECKING:
    from abline.models.glm.model import GlmModel

SHORT_GROUPS = 20  # rows for each absorbed parameter; with fewer, the bias is over about 5%


class Absorbed(NamedTuple):
    maximum: Maximum
    theta_se: float
    remarks: list[Remark]


def maximum_within(model: GlmModel, sample: Sample) -> Absorbed:
    """The effects are found with the coefficients, and then are an offset for the shared solver.

    Its sample is within the effects under the final weights, so its information is that of the whole fit.
    """
    family = model.distribution
    newton = Newton(family, outcome, range(len(sample.design.layout.names)), model.max_iterations)
    sample, search, remarks = _without_separation(newton, sample)
    iterations, theta_se = search.iterations, math.nan
    for _ in range(MOST_ROUNDS):
        maximum = solve(replace(model.problem(newton.within(sample, search.point)), loss=newton.family))
        if not model.free_theta:
            break
        maximum, theta_se = with_theta(maximum, family.link)
        if _same_theta(newton.family, family_of(maximum)):
            break
        newton = replace(newton, family=family_of(maximum))
        search = newton.search(sample, search.point)
        iterations += search.iterations
    else:
        raise AblineError(
            "θ did not converge beside the absorbed effects. Fix theta, or use family='poisson'."
        )
    if not maximum.point.converged:
        raise AblineError(
            "The fit with absorbed effects did not converge. Try another link or a simpler model."
        )
    maximum = replace(maximum, point=replace(maximum.point, iterations=iterations))
    return Absorbed(maximum, theta_se, [*remarks, *_bias_remarks(model, maximum)])


def _without_separation(newton: Newton, sample: Sample) -> tuple[Sample, Search, list[Remark]]:
    family, separated = newton.family, None
    pulls = (lambda batch: family.pulls(outcome(batch).y)) if family.can_separate else None
    while True:
        rows, remarks = informative(sample, pulls, separated)
        search = newton.search(rows)
        if search.separated is None:
            break
        separated = search.separated if separated is None else np.union1d(separated, search.separated)
    if separated is not None:
        text = (
            f"There is separation: the model predicts {sample.design.response} perfectly in "
            f"{count(len(separated), 'row')}, left out as the limit of the fit. A coefficient that rests on "
            "those alone has no finite estimate, and is NaN."
        )
        remarks.append(Remark.warning("separated_rows", text, rows=separated.tolist()))
    return rows, search, remarks


def _same_theta(a: Distribution, b: Distribution) -> bool:
    assert isinstance(a, NegativeBinomial) and isinstance(b, NegativeBinomial)
    return math.isclose(a.theta, b.theta, rel_tol=1e-8)


def _bias_remarks(model: GlmModel, maximum: Maximum) -> list[Remark]:
    """The problem of incidental parameters (Neyman and Scott), which least squares and Poisson escape."""
    sample, family = maximum.problem.sample, family_of(maximum)
    binomial = isinstance(family, Binomial)
    size = (maximum.survey.weight if binomial else sample.census.used) / sample.design.absorbed_rank
    if size >= SHORT_GROUPS or not (binomial or model.free_theta):
        return []
    if binomial:
        harm = (
            "the coefficients are biased away from zero however many groups there are, and their intervals "
            "may miss. A linear model of the same response has no such bias"
        )
    else:
        harm = (
            "θ is too large however many groups there are, and so the model's own standard errors are too "
            "small. Use family='poisson' with cluster="
        )
    text = f"With {number(size, 2)} {'trials' if binomial else 'rows'} for each absorbed effect, {harm}."
    return [Remark.warning("incidental_parameters", text, rows=size)]
