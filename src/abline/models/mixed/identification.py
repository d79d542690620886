"""Whether the data can tell a model's random terms from each other and from its fixed effects."""

from collections.abc import Sequence

import numpy as np

from abline.formula.sample import Sample
from abline.models.mixed.factors import RandomFactor
from abline.models.mixed.terms import MixedFormula
from abline.numerics.covariance.effects import Grouping
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import listing

ABSORBED = 1 - 1e-10


def require_free_of_fixed(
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


def identification(factors: Sequence[RandomFactor], places: Sequence[int], residual: bool) -> list[Remark]:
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


def factor_notes(model: MixedFormula, sample: Sample) -> list[Remark]:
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
