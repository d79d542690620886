"""Fitting a generalised mixed model: from the peak of its likelihood to estimates and effects."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.likelihood.families import Binomial, Gamma, NegativeBinomial
from abline.likelihood.integrated.search import DIFFERENCE, Grouped, Peak, Search
from abline.models.estimation import Estimation, Likelihood
from abline.models.glm.response import success_level
from abline.models.glmm.fit import GlmmFit
from abline.models.glmm.freedom import GlmmEstimates, corrections
from abline.models.glmm.predictor import GlmmPredictor
from abline.models.glmm.start import Start, prepare
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.factors import RandomFactor
from abline.models.mixed.intervals import Profiled, Value
from abline.numerics.covariance.charts import Block, Charts
from abline.numerics.covariance.descent import FLAT
from abline.numerics.covariance.effects import Grouping
from abline.numerics.covariance.intervals import Landscape
from abline.results.errors import AblineError
from abline.results.remark import Remark

if TYPE_CHECKING:
    from abline.models.mixed.model import MixedModel

# Standard deviations of the effects, on the scale of a link to a probability.
LAPLACE_SD, ENDLESS_SD = 5.0, 50.0


def _searched(start: Start) -> tuple[Search, Peak]:
    search = Search(start.problem, start.parameters)
    try:
        peak = search.peak(start.points)
    except np.linalg.LinAlgError:
        raise AblineError(
            f"Under the {start.problem.density.family.link.name} link, the effects of some groups take their "
            "means to the edge of the range, where the likelihood cannot be integrated. Use the default link."
        ) from None
    endless = isinstance(peak.density.family, Binomial) and _effects_sd(peak) > ENDLESS_SD
    return search, replace(peak, converged=False) if endless else peak


def _effects_sd(peak: Peak) -> float:
    """That of all the effects in an average row."""
    return math.sqrt(sum(np.square(own.columns).sum(axis=0).mean() for own in peak.mode.z))


def profiled(model: MixedModel, sample: Sample) -> Profiled:
    """A fit keeps no rows, so this searches again."""
    start = prepare(model, sample)
    search, peak = _searched(start)

    def roots(point: np.ndarray) -> list[np.ndarray]:
        return [start.of_z * root for root in search.parameters(point).roots]

    def spread(point: np.ndarray) -> float:
        return search.parameters(point).spread or 0.0

    others: list[tuple[str, Value, float]] = []
    if peak.density.has_spread:
        others = [
            ("dispersion", spread, 1.0) if isinstance(peak.density.family, Gamma) else ("theta", spread, -1.0)
        ]
    return Profiled(Landscape(search.objective, search.point), roots, others)


def row_scores(model: MixedModel, sample: Sample) -> np.ndarray:
    """For the rows that are not separated, in the fit's coordinates. Like `profiled`, it searches again."""
    start = prepare(model, sample)
    search, peak = _searched(start)
    p = len(start.problem.columns)
    with np.errstate(all="ignore"):
        return search.row_scores(search.point) @ _errors(peak, p)[:, :p]


def fit_generalised(model: MixedModel, sample: Sample) -> GlmmFit:
    start = prepare(model, sample)
    problem, peak = start.problem, _searched(start)[1]
    errors, density, rows = _errors(peak, len(problem.columns)), peak.density, sample.census.used
    estimates = _estimates(problem, peak, start.estimates, errors, start.of_x)
    effects = _effects(problem, peak, start.factors, errors, start.of_z)
    remarks = [*_notes(sample, peak), *start.remarks, *_warnings(peak, effects, start.binary)]
    variances = len(peak.hessian) - len(problem.columns)
    parameters = start.plain.frame.rank + variances
    likelihood = Likelihood(peak.loglik, parameters, rows)
    return GlmmFit(
        model=model,
        sample=sample,
        estimation=Estimation(
            estimates,
            rows - parameters,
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
            density.family.link,
            family=density.family,
            separation=start.plain.separation,
            parts=model.parts,
            effects=effects,
            root_errors=_root_errors(peak.charts, errors[len(problem.columns) :], start.of_z),
        ),
        reml=False,
        sigma=1.0,
        covariance_parameters=variances,
        parts=model.parts,
        effects=effects,
        points=peak.points,
        binary=start.binary,
    )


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


def _root_errors(charts: Charts, errors: np.ndarray, unit: float) -> tuple[np.ndarray, ...]:
    steps = DIFFERENCE * errors[: len(charts.centre)].T
    up, down = (
        zip(*(charts.roots(charts.centre + sign * step) for step in steps), strict=True) for sign in (1, -1)
    )
    return tuple(np.subtract(a, b) * (unit / (2 * DIFFERENCE)) for a, b in zip(up, down, strict=True))


def _estimates(
    problem: Grouped, peak: Peak, start: Estimates, errors: np.ndarray, unit: np.ndarray
) -> Estimates:
    """With a basis that is orthonormal under the inverse of their covariance."""
    p, basis, mode = len(problem.columns), start.basis, peak.mode
    shift, root = unit @ peak.parameters.coefficients, unit @ errors[:p, :p]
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
        penalised = problem.factorise(mode.z, weights)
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


def _warnings(peak: Peak, effects: RandomEffects, binary: bool) -> Iterator[Remark]:
    vast = isinstance(peak.density.family, Binomial) and _effects_sd(peak) > LAPLACE_SD
    if not peak.converged:
        cause = "Simplify the random terms, or use the default link."
        if vast:
            cause = (
                "The variances grow very large, as under separation within groups, where groups and "
                "predictors together predict the response perfectly. Use fewer terms."
            )
        text = (
            "The fit did not converge: these estimates do not maximise the likelihood, and have no standard "
            f"errors. {cause}"
        )
        yield Remark.warning("not_converged", text)
        return
    if vast and binary and peak.points == 1:
        text = (
            "The random effects are so large that many groups have one outcome throughout. Laplace's method "
            "is then badly biased. A model with one scalar effect can use quadrature instead."
        )
        yield Remark.warning("laplace", text)
    if not peak.accurate:
        text = (
            f"The quadrature had not settled at {peak.points} points, so the estimates are approximate. Most "
            "groups have one outcome throughout, which says little about how far apart they are."
        )
        yield Remark.warning("quadrature", text)
    yield from (Remark.warning("singular", text) for text in effects.boundary_warnings())
