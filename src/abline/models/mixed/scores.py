"""Evidence against a mixed model's assumptions that needs no second fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.models.correlated.groups import Groups
from abline.models.mixed.fit import MixedFit
from abline.models.mixed.grouped import GroupedFit
from abline.numerics import tails
from abline.numerics.covariance.effects import sums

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


class Added(NamedTuple):
    """A further column's coefficient and z, and its products with the others in the basis's coordinates."""

    coefficient: float
    statistic: float
    along: np.ndarray


def added_column(fit: GroupedFit, batch: Batch, values: np.ndarray) -> Added | None:
    """With the variance components as they are. None if the model already has it."""
    working, weights = fit.given_others(batch), fit.working(batch).weights  # type: ignore[attr-defined]
    assert working.weights is not None
    weighed = values if weights is None else values * weights
    total = weighed @ values - fit.effects.posterior.form(sums(fit.effects.known(batch), weighed))
    along = working.matrix.transpose_times(values * working.weights)
    left = total - along @ along
    if not left > INFORMATIVE * (weighed @ values):
        return None
    # At the modes, a generalised model's scores are not quite orthogonal to its own columns.
    drift = fit.estimates.basis.whiten(batch.x).T @ working.scores
    coefficient = (working.scores @ values - along @ drift) / left
    return Added(coefficient, float(coefficient * np.sqrt(left) / fit.sigma), along)


def numeric_columns(fit: GroupedFit, batch: Batch) -> list[tuple[str, int, np.ndarray]]:
    """The name, place and values of the first numeric main effects."""
    layout, basis = fit.sample.design.layout, fit.estimates.basis
    numeric = layout.kinds.keys() - layout.factors.keys()
    terms = [
        t for t in layout.terms if len(t.columns) == 1 and t.label in numeric and basis.kept[t.columns.start]
    ]
    units = np.eye(len(layout.names))
    return [
        (term.label, term.columns.start, batch.x.times(units[term.columns.start], basis.origin))
        for term in terms[:MOST_PREDICTORS]
    ]


def contextual_effects(fit: GroupedFit, batch: Batch) -> list[Contextual]:
    """For each numeric main effect and grouping factor."""
    estimates, found = fit.estimates, []
    for name, column, values in numeric_columns(fit, batch):
        for groups in fit.groupings:
            codes = groups.numbers(batch)
            means = (np.bincount(codes, values) / np.bincount(codes))[codes]
            if means.var() > INFORMATIVE * values.var() and (added := added_column(fit, batch, means)):
                gap = added.coefficient
                within = estimates.values[column] - estimates.basis.root[column] @ added.along * gap
                p_value = float(tails.two_sided(added.statistic, np.inf))
                found.append(Contextual(name, groups, within, within + gap, added.statistic, p_value))
    return found


def serial_correlation(fit: MixedFit, batch: Batch) -> tuple[float, int]:
    """Of residuals of successive rows with the same groups, less what the fit induces; and how many pairs."""
    known = fit.effects.known(batch)
    order = np.lexsort([z.codes for z in known])
    alike = np.all([np.diff(z.codes[order]) == 0 for z in known], axis=0)
    first, second = order[:-1][alike], order[1:][alike]
    if not len(first):
        return np.nan, 0
    roots = np.sqrt(fit.precisions(batch))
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
    totals, differences = (np.square(residuals[first] + sign * residuals[second]).sum() for sign in (1, -1))
    observed, expected = (
        (totals - differences) / (totals + differences),
        (together - apart) / (together + apart),
    )
    return float(observed - expected), len(first)
