"""Fitting a generalised mixed model. The GLM of its fixed terms gives the start, rank and separation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.likelihood.families import Binomial, Gamma, NegativeBinomial
from abline.likelihood.integrated.density import Density
from abline.likelihood.integrated.search import Grouped, Parameters, Peak, Search
from abline.likelihood.problem import Problem
from abline.likelihood.solve import Maximum, solve
from abline.models.correlated.groups import lies_within
from abline.models.estimation import Estimation, Likelihood
from abline.models.glm.goodness import is_exact, tally
from abline.models.glm.response import outcome, success_level
from abline.models.glmm.fit import GlmmFit
from abline.models.glmm.freedom import GlmmEstimates, corrections
from abline.models.glmm.predictor import GlmmPredictor
from abline.models.maximum_likelihood import separation_remarks
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.factors import RandomFactor, learn_factors
from abline.models.mixed.identification import factor_notes, identification, require_free_of_fixed
from abline.models.remarks import basis_warnings
from abline.numerics.covariance.charts import Block
from abline.numerics.covariance.components import confounded
from abline.numerics.covariance.descent import FLAT
from abline.numerics.covariance.effects import Grouping, overlaps
from abline.results.errors import AblineError
from abline.results.remark import Remark

if TYPE_CHECKING:
    from abline.models.mixed.model import MixedModel


def fit_generalised(model: MixedModel, sample: Sample) -> GlmmFit:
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
    plain = solve(Problem(sample=sample.holding(batch), loss=family, outcome=outcome)).with_limits()
    start = plain.estimates(sample.design.layout.names)
    what = "{} perfectly" if isinstance(family, Binomial) else "that {} is 0"
    separated = separation_remarks(plain, start, what.format(sample.design.response))
    _require_start(plain, separated)
    rows = batch.take(np.flatnonzero(~plain.problem.dropped(batch.x))) if plain.problem.dropped else batch
    problem, first, units = _scaled(rows, Density(family, outcome(rows)), start, factors, blocks)
    if binary:
        _require_mixed_groups(factors, problem, sample)
    confusion = confounded(overlaps(problem.groupings), blocks, len(rows), residual=isinstance(family, Gamma))
    try:
        peak = Search(problem, first).peak(model.quadrature if scalar else 1)
    except np.linalg.LinAlgError:
        raise AblineError(
            f"Under the {family.link.name} link, the effects of some groups take their means to the edge of "
            "the range, where the likelihood cannot be integrated. Use the default link."
        ) from None
    errors = _errors(peak, len(problem.columns))
    estimates = _estimates(problem, peak, start, errors, units[0])
    effects = _effects(problem, peak, factors, errors, units[1])
    remarks = [
        *_notes(sample, peak),
        *factor_notes(model.parts, sample),
        *basis_warnings(estimates.names, plain.frame),
        *(
            replace(own, text=f"{own.values['story']} Merge rare levels, or gather more rows.")
            for own in separated
        ),
        *identification(factors, *confusion),
        *_warnings(peak, effects),
    ]
    variances = len(peak.hessian) - len(problem.columns)
    parameters = plain.frame.rank + variances
    likelihood = Likelihood(peak.loglik, parameters, len(batch))
    density, p, own = peak.density, len(problem.columns), peak.charts
    moved = [
        (own.roots(own.centre + 1e-6 * e), own.roots(own.centre - 1e-6 * e))
        for e in errors[p : p + len(own.centre)].T
    ]
    root_errors = tuple(
        np.array([(up[f] - down[f]) * (units[1] / 2e-6) for up, down in moved]) for f in range(len(factors))
    )
    return GlmmFit(
        model=model,
        sample=sample,
        estimation=Estimation(
            estimates,
            len(batch) - parameters,
            tuple(remarks),
            density.dispersion,
            -2 * peak.loglik,
            likelihood,
            "likelihood",
            converged=peak.converged,
        ),
        predictor=GlmmPredictor(
            sample.design,
            estimates,
            density.dispersion,
            family.link,
            family=density.family,
            separation=plain.separation,
            parts=model.parts,
            effects=effects,
            root_errors=root_errors,
        ),
        reml=False,
        sigma=1.0,
        covariance_parameters=variances,
        parts=model.parts,
        effects=effects,
        points=peak.points,
        binary=binary,
    )


def _scaled(
    rows: Batch, density: Density, start: Estimates, factors: Sequence[RandomFactor], blocks: Sequence[Block]
) -> tuple[Grouped, Parameters, tuple[float, float]]:
    """The problem, its start, and the factors on the whitened columns of X and of Z."""
    base, spread = start.times(rows.x) + rows.offset, None
    columns = np.ascontiguousarray(start.basis.whiten(rows.x).T)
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
    problem = Grouped(density, base, columns * of_x, groupings, blocks)
    return problem, Parameters(np.zeros(len(columns)), starts, spread), (of_x, of_z)


def _errors(peak: Peak, p: int) -> np.ndarray:
    """A root of all the parameters' covariance, in which only the first p columns move the coefficients."""
    if not peak.converged:
        return np.eye(len(peak.hessian))
    half = peak.hessian / 2
    values, axes = np.linalg.eigh(half[p:, p:])
    known = values > 1e4 * FLAT * values.max(initial=1.0)  # a flat direction is one that nothing depends on
    others = axes * np.where(known, 1 / np.sqrt(np.where(known, values, 1.0)), 0.0)
    follow = -others @ others.T @ half[p:, :p]
    values, axes = np.linalg.eigh(half[:p, :p] + half[:p, p:] @ follow)
    own = axes / np.sqrt(np.maximum(values, FLAT**2)) @ axes.T
    return np.block([[own, np.zeros((p, len(others)))], [follow @ own, others]])


def _estimates(problem: Grouped, peak: Peak, start: Estimates, errors: np.ndarray, unit: float) -> Estimates:
    """With a basis that is orthonormal under the inverse of their covariance."""
    p, basis, mode = len(problem.columns), start.basis, peak.mode
    shift, root = unit * peak.parameters.coefficients, unit * errors[:p, :p]
    values = start.values + basis.root @ shift
    estimates = replace(
        start,
        values=values,
        centred=start.centred + (basis.whitener @ shift[:, None])[:, 0],
        basis=replace(basis, root=basis.root @ root, whitener=basis.whitener @ root),
        mixing=1.0 if peak.converged else math.nan,
        limits=None if start.limits is None else np.where(np.isnan(values), start.limits, values),
    )
    if not peak.converged or not p:
        return estimates
    groupings, blocks, density = list(problem.groupings), list(problem.blocks), peak.density
    weights, penalised = mode.curvature, mode.penalised
    if not density.family.canonical:
        weights = density.information(mode.eta)
        penalised = peak.factorise(mode.z, weights)
    if density.has_spread:
        link, rows = density.family.link, len(weights)
        relative = np.abs(link.inverse(mode.eta) / link.slope(mode.eta)) / np.sqrt(density.outcome.prior)
        blocks.append(Block(len(groupings), slice(0, 1)))
        groupings.append(Grouping(np.arange(rows), rows, relative[None]))
    found = corrections(errors[:p, :p].T @ problem.columns, weights, mode.z, penalised, groupings, blocks)
    return GlmmEstimates.of(estimates, *found)


def _effects(
    problem: Grouped, peak: Peak, factors: Sequence[RandomFactor], errors: np.ndarray, unit: float
) -> RandomEffects:
    p, mode = len(problem.columns), peak.mode
    weighed = errors[:p, :p].T @ problem.columns * mode.curvature
    slopes = mode.penalised.solve([own.sums(weighed) for own in mode.z])
    roots = [unit * root for root in peak.parameters.roots]
    return RandomEffects(factors, roots, mode.effects, slopes, mode.penalised.posterior, 1.0, math.inf)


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


def _notes(sample: Sample, peak: Peak) -> Iterator[Remark]:
    design, family = sample.design, peak.density.family
    if level := success_level(design):
        text = f"The model is for the probability that {design.response} is {level!r}."
        yield Remark.note("success", text, level=level)
    if isinstance(family, NegativeBinomial) and math.isinf(family.theta) and peak.converged:
        text = (
            "Within groups the counts vary no more than Poisson counts, so θ is infinite and this is the "
            "Poisson fit."
        )
        yield Remark.note("infinite_theta", text)


def _warnings(peak: Peak, effects: RandomEffects) -> Iterator[Remark]:
    if not peak.converged:
        text = (
            "The fit did not converge: these estimates do not maximise the likelihood, and have no standard "
            "errors. The groups and predictors together may predict the response perfectly. Simplify the "
            "random terms, or use the default link."
        )
        yield Remark.warning("not_converged", text)
        return
    if not peak.accurate:
        text = (
            f"The quadrature had not settled at {peak.points} points, so the estimates are approximate. Most "
            "groups have one outcome throughout, which says little about how far apart they are."
        )
        yield Remark.warning("quadrature", text)
    yield from (Remark.warning("singular", text) for text in effects.boundary_warnings())
