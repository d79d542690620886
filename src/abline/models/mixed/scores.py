"""Evidence against a mixed model's assumptions that needs no second fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abline.formula.design import Batch
from abline.models.correlated.groups import Groups
from abline.models.mixed.fit import MixedFit
from abline.numerics import tails

MOST_PREDICTORS = 20
INFORMATIVE = 1e-8


@dataclass(frozen=True)
class Contextual:
    """A predictor's slopes if its means in some groups were a predictor too (Mundlak, 1978)."""

    name: str
    groups: Groups
    within: float
    between: float
    statistic: float
    p_value: float


def contextual_effects(fit: MixedFit, batch: Batch) -> list[Contextual]:
    """For each numeric main effect and grouping factor, with the variance components as they are."""
    layout, estimates, known = fit.sample.design.layout, fit.estimates, fit.effects.known(batch)
    working, weights = fit.given_others(batch), 1.0 if batch.weights is None else batch.weights
    numeric = [
        t
        for t in layout.terms
        if len(t.columns) == 1 and t.label in layout.kinds.keys() - layout.factors.keys()
    ]
    found = []
    for term in [term for term in numeric if estimates.basis.kept[term.columns.start]][:MOST_PREDICTORS]:
        column = term.columns.start
        values = batch.x.times(np.eye(len(layout.names))[column], estimates.basis.origin)
        for groups, own in zip(fit.groupings, known, strict=True):
            means = (np.bincount(own.codes, values) / np.bincount(own.codes))[own.codes]
            weighed = means * weights
            total = weighed @ means - fit.effects.posterior.form([z.sums(weighed[None])[:, 0] for z in known])
            along = working.matrix.transpose_times(means * working.weights)
            left = total - along @ along
            if left > INFORMATIVE * (weighed @ means) and means.var() > INFORMATIVE * values.var():
                gap = working.scores @ means / left
                within = estimates.values[column] - estimates.basis.root[column] @ along * gap
                statistic = float(gap * np.sqrt(left) / fit.sigma)
                p_value = float(tails.two_sided(statistic, np.inf))
                found.append(Contextual(term.label, groups, within, within + gap, statistic, p_value))
    return found


def serial_correlation(fit: MixedFit, batch: Batch) -> tuple[float, int]:
    """Of residuals of successive rows with the same groups, less what the fit induces; and how many pairs."""
    known = fit.effects.known(batch)
    order = np.lexsort([z.codes for z in known])
    alike = np.all([np.diff(z.codes[order]) == 0 for z in known], axis=0)
    first, second = order[:-1][alike], order[1:][alike]
    if not len(first):
        return np.nan, 0
    roots = np.ones(len(batch)) if batch.weights is None else np.sqrt(batch.weights)
    working = fit.given_others(batch)
    assert working.weights is not None
    residuals, fixed = working.scores / roots, working.matrix.to_array() * (working.weights / roots)[:, None]

    def explained(sign: int) -> float:
        """The hat matrix's quadratic form in the sum, or the difference, of each pair's indicators."""
        parts = [
            replace(
                z,
                codes=z.codes[first],
                columns=z.columns[:, first] * roots[first] + sign * z.columns[:, second] * roots[second],
            )
            for z in known
        ]
        return (
            fit.effects.posterior.variances(parts).sum()
            + np.square(fixed[first] + sign * fixed[second]).sum()
        )

    together, apart = 2 * len(first) - explained(1), 2 * len(first) - explained(-1)
    sums, differences = (np.square(residuals[first] + sign * residuals[second]).sum() for sign in (1, -1))
    observed, expected = (sums - differences) / (sums + differences), (together - apart) / (together + apart)
    return float(observed - expected), len(first)
