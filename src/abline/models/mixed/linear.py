"""Fitting a linear mixed model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from abline.formula.sample import Sample
from abline.models.correlated.coordinates import Coordinates
from abline.models.correlated.model import correlated_estimation
from abline.models.estimation import Likelihood
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.factors import RandomFactor, learn_factors
from abline.models.mixed.fit import MixedFit
from abline.models.mixed.identification import factor_notes, identification, require_free_of_fixed
from abline.models.mixed.intervals import Profiled
from abline.models.mixed.predictor import MixedPredictor
from abline.models.mixed.satterthwaite import SatterthwaiteEstimates
from abline.models.mixed.strata import Strata
from abline.models.mixed.terms import MixedFormula
from abline.models.remarks import basis_warnings
from abline.numerics.covariance.charts import Block
from abline.numerics.covariance.components import START, Components, confounded, estimate
from abline.numerics.covariance.effects import Grouping, Overlap, System, overlaps
from abline.numerics.covariance.intervals import Landscape
from abline.numerics.covariance.one_factor import OneFactor
from abline.numerics.covariance.strata import Stratified
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import number

if TYPE_CHECKING:
    from abline.models.mixed.model import MixedModel

FEW_LEVELS = 12
ITERATE_ABOVE = 1_200  # columns of the dense block
VANISHED = 1e-4  # a stratum's residual standard deviation, over the largest
LEAST_RESIDUAL_DF = 1e-3
RIDGE = (
    "Other variance components are just as likely, and give the fixed effects other standard errors, so the "
    "tests are arbitrary. The groups are too few for these random terms: simplify them."
)


class Searched(NamedTuple):
    factors: Sequence[RandomFactor]
    coordinates: Coordinates
    found: Components
    strata: Strata | None
    warnings: list[Remark]


def searched(model: MixedModel, sample: Sample) -> Searched:
    batch = sample.collect("A mixed model", copies=6)
    factors, groupings = learn_factors(model.parts.terms, batch)
    coordinates, warnings = Coordinates.of(sample, batch), list[Remark]()
    require_free_of_fixed(factors, groupings, coordinates.columns[:-1])
    blocks = [Block(place, own.columns) for place, factor in enumerate(factors) for own in factor.blocks]
    strata = None if model.variance is None else Strata.learn(model.variance, batch)
    pairs = overlaps(groupings) if len(groupings) > 1 else []
    build, dense = _systems(groupings, pairs)
    if strata and build is None:
        raise AblineError(
            f"The crossed factors tie {dense:,} random effects to one another, which is too many for "
            "variance=. Give weights= instead."
        )

    def search(within: Coordinates) -> Components:
        columns, rows, reml = within.columns, len(batch), bool(model.reml)
        system = build(groupings, columns) if build else None
        warnings[:] = identification(factors, *confounded(system.overlaps if system else pairs, blocks, rows))
        if system is None or (dense > ITERATE_ABOVE and not strata):
            from abline.numerics.covariance import average_information
            from abline.numerics.covariance.iterative import Iterative

            return average_information.estimate(
                Iterative(groupings, columns, pairs), system, blocks, rows, reml
            )
        own = None
        if strata and build:
            own = Stratified(build, groupings, columns, strata.groups.numbers(batch), len(strata.groups))
        return estimate(system, blocks, rows, reml, _starts(groupings), own)

    coordinates, found = coordinates.searched(search)
    if strata:
        strata = replace(strata, ratios=np.exp(np.append(0.0, found.point[found.search.size :])))
    return Searched(factors, coordinates, found, strata, warnings)


def profiled(model: MixedModel, sample: Sample) -> Profiled:
    """A fit keeps no cross-products, so this searches again."""
    _, coordinates, found, strata, _ = searched(model, sample)
    search, unit = found.search, 1 / coordinates.transform[-1, -1]

    def roots(point: np.ndarray) -> list[np.ndarray]:
        return [unit * math.exp(point[-1]) * root for root in search.charts.roots(point)]

    def variance(stratum: int, point: np.ndarray) -> float:
        return (unit * math.exp(point[-1] + (point[search.size + stratum - 1] if stratum else 0.0))) ** 2

    terms = [f"sd in {strata.groups.name} = {level}" for level in strata.levels] if strata else ["sd"]
    centre = np.append(found.point, math.log(found.profile.variance) / 2)
    landscape = Landscape(search.with_sigma, centre, quadratic=not search.system.has_determinant)
    return Profiled(landscape, roots, [(term, partial(variance, k), 0.5) for k, term in enumerate(terms)])


def fit_linear(model: MixedModel, sample: Sample) -> MixedFit:
    parts, reml = model.parts, bool(model.reml)
    factors, coordinates, found, strata, warnings = searched(model, sample)
    sigma, batch = coordinates.sigma(found.profile), coordinates.batch
    effects = replace(RandomEffects.of(factors, found, sigma), strata=strata)
    _require_convergence(found, effects, parts, coordinates.rounding)
    if found.simulation_error:
        text = (
            "The crossed factors are too large to factorise, so the variances carry a small "
            f"simulation error. That of the log-likelihood is about {number(found.simulation_error, 1)}."
        )
        warnings.append(Remark.note("simulated", text, error=found.simulation_error))
    if found.ridge:
        warnings.append(Remark.warning("not_identified", RIDGE))
    warnings += [Remark.warning("singular", text) for text in effects.boundary_warnings()]
    estimates = SatterthwaiteEstimates.of(coordinates.estimates(found.profile, sigma), found.derivatives)
    remarks = [
        *factor_notes(parts, sample),
        *basis_warnings(estimates.names, estimates.basis),
        *warnings,
    ]
    variances = 1 + len(found.point)
    parameters = estimates.basis.rank + variances
    likelihood = Likelihood(coordinates.loglik(found.profile, reml), parameters, len(batch))
    sample = sample.precisely() if estimates.basis.precise else sample
    return MixedFit(
        model=model,
        sample=sample,
        estimation=correlated_estimation(estimates, len(batch) - parameters, remarks, sigma, likelihood),
        predictor=MixedPredictor(sample.design, estimates, sigma**2, parts=parts, effects=effects),
        reml=reml,
        sigma=sigma,
        covariance_parameters=variances,
        parts=parts,
        effects=effects,
        ordinary=coordinates.ordinary.basis,
    )


def _systems(
    groupings: Sequence[Grouping], pairs: Sequence[Overlap]
) -> tuple[Callable[[Sequence[Grouping], np.ndarray], System] | None, int]:
    """What makes an exact system for these groups, if one can be held, and the size of its dense block."""
    if len(groupings) == 1:
        return lambda own, columns: OneFactor(own[0], columns), 0
    from abline.numerics.covariance.several_factors import MOST_DENSE, SeveralFactors, arranged

    arrangement = arranged(groupings, pairs)
    dense = arrangement[1].dense_size
    return partial(SeveralFactors, arrangement=arrangement) if dense <= MOST_DENSE else None, dense


def _starts(groupings: Sequence[Grouping]) -> tuple[float, ...]:
    """A likelihood from few groups may have a second peak."""
    return (START, 0.2, 12.0) if max(grouping.levels for grouping in groupings) <= FEW_LEVELS else (START,)


def _require_convergence(
    found: Components, effects: RandomEffects, model: MixedFormula, rounding: float
) -> None:
    strata = effects.strata
    if strata and strata.ratios.min() < VANISHED * strata.ratios.max():
        raise AblineError(
            f"The model fits the rows of {strata.groups.name} = "
            f"{strata.levels[strata.ratios.argmin()]} exactly, "
            "so their residual variance tends to zero. Merge that level with another, or leave variance= out."
        )
    if effects.residual_df < LEAST_RESIDUAL_DF or effects.sigma < rounding:
        raise AblineError(
            f"The random effects of {model.written} fit the response exactly, so the residual variance tends "
            "to zero. If the response is constant within groups, use lm on a row for each; else remove a "
            "random term."
        )
    if not found.converged:
        raise AblineError(
            f"The search for the variances of {model.written} did not converge. The residual variance may be "
            "tiny beside the others, or the random terms too rich for the data: simplify them."
        )
