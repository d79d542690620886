"""Fitting a linear mixed model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.models.correlated.coordinates import Coordinates
from abline.models.correlated.model import CorrelatedModel, correlated_estimation
from abline.models.estimation import Likelihood
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.factors import RandomFactor, learn_factors
from abline.models.mixed.fit import MixedFit
from abline.models.mixed.predictor import MixedPredictor
from abline.models.mixed.satterthwaite import SatterthwaiteEstimates
from abline.models.mixed.terms import MixedFormula
from abline.models.model import Functions
from abline.models.remarks import basis_warnings
from abline.numerics.covariance.components import Block, Components, confounded, estimate
from abline.numerics.covariance.effects import Grouping, System
from abline.numerics.covariance.one_factor import OneFactor
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import listing

FEW_LEVELS = 12
LEAST_RESIDUAL_DF = 1e-3
ABSORBED = 1 - 1e-10
RIDGE = (
    "Other variance components are just as likely, and give the fixed effects other standard errors, so the "
    "tests are arbitrary. The groups are too few for these random terms: simplify them."
)


def mixed(
    formula: str,
    data: Any,
    *,
    reml: bool = True,
    weights: Any = None,
    frequency: Any = None,
    cluster: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> MixedFit:
    """Fit a linear mixed model, with Satterthwaite's degrees of freedom for its tests.

    Args:
        formula: A formula with lme4's random terms, such as `y ~ x + (x | g) + (1 | h)`. `(x || g)` has no
            correlation, and `(1 | a/b)` nests b in a.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        reml: Estimate the variances by restricted maximum likelihood, rather than by maximum likelihood.
        weights: A column, or an array, of weights inversely proportional to the residual variances.
        frequency: A column, or an array, of how many times each row occurred.
        cluster: A column, or an array, of clusters of whole groups, for robust standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return MixedModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedModel(CorrelatedModel[MixedFit]):
    verb = "mixed"
    kind = "Linear mixed model"

    @cached_property
    def parts(self) -> MixedFormula:
        return MixedFormula.of(self.parsed)

    def specification(self, source: Source) -> Specification:
        effects = {term.text: term.effects for term in self.parts.terms}
        return Specification(self.parts.fixed, parts=effects, groups=self.parts.roles)

    def with_fixed_terms(self, plain: str) -> str:
        return " + ".join([plain, *(term.text for term in self.parts.terms)])

    def fit(self, sample: Sample, start: MixedFit | None = None) -> MixedFit:
        parts, reml = self.parts, bool(self.reml)
        batch = sample.collect("A mixed model", copies=6)
        factors, groupings = learn_factors(parts.terms, batch)
        coordinates, warnings = Coordinates.of(sample, batch), list[Remark]()
        _require_free_of_fixed(factors, groupings, coordinates.columns[:-1])
        blocks = [Block(place, own.columns) for place, factor in enumerate(factors) for own in factor.blocks]

        def search(within: Coordinates) -> Components:
            system = _system(groupings, within.columns)
            warnings[:] = _identification(factors, *confounded(system.overlaps, blocks, len(batch)))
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
            *_factor_notes(parts, sample),
            *basis_warnings(estimates.names, estimates.basis),
            *warnings,
        ]
        variances = 1 + sum(block.width * (block.width + 1) // 2 for block in blocks)
        parameters = estimates.basis.rank + variances
        likelihood = Likelihood(coordinates.loglik(found.profile, reml), parameters, len(batch))
        sample = sample.precisely() if estimates.basis.precise else sample
        return MixedFit(
            model=self,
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


def _require_free_of_fixed(
    factors: Sequence[RandomFactor], groupings: Sequence[Grouping], fixed: np.ndarray
) -> None:
    """`fixed` is orthonormal. Effects that lie in its span leave no trace in the residuals."""
    for factor, grouping in zip(factors, groupings, strict=True):
        if grouping.levels > len(fixed):
            continue
        shares = np.square(grouping.sums(fixed)).sum(axis=(1, 2)) / np.square(grouping.columns).sum(axis=1)
        for block in factor.blocks:
            if (shares[block.columns] > ABSORBED).any():
                raise AblineError(
                    f"The fixed effects already fit each level of {factor.groups.name}, which leaves nothing "
                    f"for {block.term.text}. Keep {factor.groups.name} as either a fixed or a random effect."
                )


def _identification(factors: Sequence[RandomFactor], places: Sequence[int], residual: bool) -> list[Remark]:
    terms = [block.term.text for factor in factors for block in factor.blocks]
    named = listing(dict.fromkeys(terms[place] for place in places))
    if residual:
        raise AblineError(
            f"The variances of {named} cannot be told from the residual variance: the groups have too few "
            "rows for so many effects. Remove a random slope."
        )
    text = (
        f"The variance components of {named} are not identified: other values fit exactly as well. Two terms "
        "may describe the same groups, or a random slope's variable may not vary within its groups. The "
        "fixed effects are the same for all such values."
    )
    return [Remark.warning("not_identified", text)] if places else []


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


def _factor_notes(model: MixedFormula, sample: Sample) -> list[Remark]:
    return [
        Remark.note(
            "factor_coding",
            f"In {term.text} every column has its own independent effect, so the model depends on the "
            "coding of "
            f"{listing(factors)}. lme4 would let a factor's columns correlate.",
        )
        for term in model.terms
        if not term.correlated and (factors := sample.design.layouts[term.text].factors)
    ]
