"""Fitting a linear mixed model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from abline.formula.sample import Sample
from abline.models.correlated.coordinates import Coordinates
from abline.models.correlated.model import correlated_estimation
from abline.models.estimation import Likelihood
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.factors import learn_factors
from abline.models.mixed.fit import MixedFit
from abline.models.mixed.identification import factor_notes, identification, require_free_of_fixed
from abline.models.mixed.predictor import MixedPredictor
from abline.models.mixed.satterthwaite import SatterthwaiteEstimates
from abline.models.mixed.terms import MixedFormula
from abline.models.remarks import basis_warnings
from abline.numerics.covariance.charts import Block
from abline.numerics.covariance.components import Components, confounded, estimate
from abline.numerics.covariance.effects import Grouping, System
from abline.numerics.covariance.one_factor import OneFactor
from abline.results.errors import AblineError
from abline.results.remark import Remark

if TYPE_CHECKING:
    from abline.models.mixed.model import MixedModel

FEW_LEVELS = 12
LEAST_RESIDUAL_DF = 1e-3
RIDGE = (
    "Other variance components are just as likely, and give the fixed effects other standard errors, so the "
    "tests are arbitrary. The groups are too few for these random terms: simplify them."
)


def fit_linear(model: MixedModel, sample: Sample) -> MixedFit:
    parts, reml = model.parts, bool(model.reml)
    batch = sample.collect("A mixed model", copies=6)
    factors, groupings = learn_factors(parts.terms, batch)
    coordinates, warnings = Coordinates.of(sample, batch), list[Remark]()
    require_free_of_fixed(factors, groupings, coordinates.columns[:-1])
    blocks = [Block(place, own.columns) for place, factor in enumerate(factors) for own in factor.blocks]

    def search(within: Coordinates) -> Components:
        system = _system(groupings, within.columns)
        warnings[:] = identification(factors, *confounded(system.overlaps, blocks, len(batch)))
        return estimate(system, blocks, len(batch), reml, _starts(groupings))

    coordinates, found = coordinates.searched(search)
    sigma = coordinates.sigma(found.profile)
    effects = RandomEffects.of(factors, found, sigma)
    _require_convergence(found, effects, parts, coordinates.rounding)
    if found.ridge:
        warnings.append(Remark.warning("not_identified", RIDGE))
    warnings += [Remark.warning("singular", text) for text in effects.boundary_warnings()]
    estimates = SatterthwaiteEstimates.of(coordinates.estimates(found.profile, sigma), found.derivatives)
    remarks = [
        *factor_notes(parts, sample),
        *basis_warnings(estimates.names, estimates.basis),
        *warnings,
    ]
    variances = 1 + sum(block.width * (block.width + 1) // 2 for block in blocks)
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


def _system(groupings: Sequence[Grouping], columns: np.ndarray) -> System:
    if len(groupings) == 1:
        return OneFactor(groupings[0], columns)
    from abline.numerics.covariance.several_factors import SeveralFactors

    return SeveralFactors(groupings, columns)


def _starts(groupings: Sequence[Grouping]) -> tuple[float, ...]:
    """A likelihood from few groups may have a second peak."""
    return (2.0, 0.2, 12.0) if max(grouping.levels for grouping in groupings) <= FEW_LEVELS else (2.0,)


def _require_convergence(
    found: Components, effects: RandomEffects, model: MixedFormula, rounding: float
) -> None:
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
