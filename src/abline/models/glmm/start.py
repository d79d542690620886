"""Start: a generalised mixed model made ready for the search.

The GLM of its fixed terms gives the first coefficients, their rank, and any separation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.likelihood.families import Binomial, Gamma
from abline.likelihood.integrated.density import Density
from abline.likelihood.integrated.search import Grouped, Parameters
from abline.likelihood.problem import Problem
from abline.likelihood.solve import Maximum, solve
from abline.models.correlated.groups import lies_within
from abline.models.glm.goodness import is_exact, tally
from abline.models.glm.response import outcome
from abline.models.maximum_likelihood import separation_remarks
from abline.models.mixed.factors import RandomFactor, learn_factors
from abline.models.mixed.identification import factor_notes, identification, require_free_of_fixed
from abline.models.remarks import basis_warnings
from abline.numerics.covariance.charts import Block
from abline.numerics.covariance.components import confounded
from abline.numerics.covariance.effects import Grouping, overlaps
from abline.numerics.covariance.penalised import factoriser
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import chosen
from abline.results.errors import AblineError
from abline.results.remark import Remark

if TYPE_CHECKING:
    from abline.models.mixed.model import MixedModel


@dataclass(frozen=True)
class Start:
    """
    Attributes:
        plain, estimates: The GLM's.
        of_x, of_z: What turns the whitened columns into the problem's: a symmetric matrix, and a number.
        points: Of the quadrature, or None for as many as it takes.
    """

    problem: Grouped
    parameters: Parameters
    plain: Maximum
    estimates: Estimates
    factors: Sequence[RandomFactor]
    of_x: np.ndarray
    of_z: float
    points: int | None
    binary: bool
    remarks: Sequence[Remark]


def prepare(model: MixedModel, sample: Sample, columns: Sequence[int] | None = None) -> Start:
    """With only some `columns` of the model matrix, it serves for the likelihood alone."""
    family, batch = model.distribution, sample.collect("A mixed model", copies=8)
    response, (_, fractional, grouped) = outcome(batch), tally(batch, model.distribution, 0.0)
    binary = isinstance(family, Binomial) and not grouped
    if fractional and not binary:
        raise AblineError(_fractional(sample, isinstance(family, Binomial)))
    factors, _ = learn_factors(
        model.parts.terms,
        batch.having(**{WEIGHTS: response.weights}),
        not (binary or isinstance(family, Gamma)),
    )
    blocks = [Block(place, own.columns) for place, factor in enumerate(factors) for own in factor.blocks]
    scalar = len(blocks) == 1 and blocks[0].width == 1
    if not scalar and (model.quadrature or 1) > 1:
        raise AblineError(
            f"Quadrature needs a single scalar effect, such as (1 | g), and {model.text} has more. Leave "
            "quadrature out, for Laplace's method."
        )
    plain = solve(Problem(sample=sample.cached(), loss=family, outcome=outcome, columns=columns))
    names, x, separated = sample.design.layout.names, batch.x, []
    if columns is None:
        plain = plain.with_limits()
        start = plain.estimates(names)
        what = "{} perfectly" if isinstance(family, Binomial) else "that {} is 0"
        separated = separation_remarks(plain, start, what.format(sample.design.response))
    else:
        start, x = plain.estimates(tuple(names[column] for column in columns)), chosen(x, columns)
    _require_start(plain, separated)
    rows = batch
    if plain.problem.dropped:
        kept = np.flatnonzero(~plain.problem.dropped(x))
        rows, x = batch.take(kept), x[kept]
    problem, first, (of_x, of_z) = _scaled(rows, x, Density(family, outcome(rows)), start, factors, blocks)
    if binary:
        _require_mixed_groups(factors, problem, sample)
    confusion = confounded(overlaps(problem.groupings), blocks, len(rows), residual=isinstance(family, Gamma))
    remarks = [
        *factor_notes(model.parts, sample),
        *basis_warnings(start.names, plain.frame),
        *separated,
        *identification(factors, *confusion),
    ]
    points = model.quadrature if scalar else 1
    return Start(problem, first, plain, start, factors, of_x, of_z, points, binary, remarks)


def _scaled(
    rows: Batch,
    x: Matrix,
    density: Density,
    start: Estimates,
    factors: Sequence[RandomFactor],
    blocks: Sequence[Block],
) -> tuple[Grouped, Parameters, tuple[np.ndarray, float]]:
    """The problem, its start, and the factors on the whitened columns of X and of Z."""
    base, spread = start.times(x) + rows.offset, None
    columns = np.ascontiguousarray(start.basis.whiten(x).T)
    plain = [Grouping(f.groups.numbers(rows), len(f.groups), f.columns(rows)) for f in factors]
    roots = np.sqrt(density.information(base))
    orthonormal = (
        np.linalg.qr((columns * roots).T).Q.T
        if min(map(len, (f.groups for f in factors))) <= len(columns)
        else columns
    )
    require_free_of_fixed(factors, [replace(z, columns=z.columns * roots) for z in plain], orthonormal)
    if density.has_spread:
        mean = density.family.link.inverse(base)
        noise = 0.0 if isinstance(density.family, Gamma) else mean
        excess = np.sum(density.outcome.prior * (np.square(density.outcome.y - mean) - noise)) / (mean @ mean)
        spread = float(
            np.clip(excess / 2, 1e-12 if isinstance(density.family, Gamma) else 0.1 / mean.mean(), 2.0)
        )
    first = density if spread is None else density.with_spread(spread)
    score, weights = first.score(base), first.information(base)
    information = np.square(columns) @ weights
    of_x = math.sqrt(len(rows) / information.mean()) if len(columns) else 1.0
    of_z = math.sqrt(np.mean(density.outcome.prior) / weights.mean())
    groupings, starts = [replace(z, columns=z.columns * of_z) for z in plain], []
    for z in groupings:  # moment estimates, from each level's score
        sizes = replace(z, columns=np.square(z.columns)).sums(weights[None])[:, 0]
        excess = (np.square(z.sums(score[None])[:, 0]) - sizes).sum(axis=1) / np.square(sizes).sum(axis=1)
        starts.append(np.diag(np.sqrt(np.maximum(excess, 0.25))))
    if density.family.link.name == "log":  # skewed means make those far too large
        starts = [
            np.diag(np.minimum(root.diagonal(), np.mean(np.square(z.columns), axis=1) ** -0.5))
            for root, z in zip(starts, groupings, strict=True)
        ]
    problem = Grouped(density, base, columns * of_x, groupings, blocks, factoriser(groupings))
    loaded = problem.loaded(starts)
    values, axes = np.linalg.eigh(problem.information(loaded, weights, problem.factorise(loaded, weights)))
    stretch = axes / np.sqrt(np.clip(values, 1e-14 * len(rows), 1.0)) @ axes.T
    problem = replace(problem, columns=stretch @ problem.columns)
    return problem, Parameters(np.zeros(len(columns)), starts, spread), (of_x * stretch, of_z)


def _fractional(sample: Sample, binomial: bool) -> str:
    response = sample.design.response
    if binomial:
        return (
            f"The binomial family needs whole numbers of successes, which {response} does not give. Write "
            "cbind(successes, failures), or give the numbers of trials as weights=."
        )
    return (
        f"Some values of {response} are not whole numbers, so they are not counts. For a rate, model the "
        "count with offset(log(exposure)); for positive amounts, use family='gamma'."
    )


def _require_start(plain: Maximum, separated: Sequence[Remark]) -> None:
    response = plain.problem.sample.design.response
    if separated and not plain.point.rows:
        raise AblineError(
            f"{separated[0].values['story']} Nothing is left to estimate the variances from. Use fewer terms."
        )
    if is_exact(plain):
        raise AblineError(
            f"The response {response} is constant or fitted exactly, so it has no variance to model. Remove "
            "any predictor that is made from it."
        )
    if not plain.regular:
        raise AblineError(
            "Even without the random terms, the fit has no maximum inside the range of the mean. Use the "
            "default link, or fewer terms."
        )


def _require_mixed_groups(factors: Sequence[RandomFactor], problem: Grouped, sample: Sample) -> None:
    for factor, z in zip(factors, problem.groupings, strict=True):
        intercept = any(sample.design.layouts[term.text].intercept for term in factor.terms)
        if intercept and lies_within(z.codes, problem.density.outcome.y):
            raise AblineError(
                f"There is separation by groups: {sample.design.response} never varies within a level of "
                f"{factor.groups.name}, so the variance between levels has no finite estimate. Use glm on a "
                "row for each level."
            )
