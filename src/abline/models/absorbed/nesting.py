"""Whether one fit is a special case of another, when either may have absorbed effects."""

from __future__ import annotations

import numpy as np

from abline.formula.absorbed import less_effects, sum_of_effects
from abline.formula.design import Batch
from abline.formula.projection import held_columns, project
from abline.models import nesting
from abline.models.abilities import Response
from abline.numerics.double_double import rounded
from abline.numerics.least_squares import solve_matrix
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError


def require_nested(smaller: Response, larger: Response) -> None:
    """A random linear predictor that the smaller model allows must be one that the larger allows too."""
    own, other = smaller.sample.design, larger.sample.design
    if own.absorbed is None and other.absorbed is None:
        nesting.require_nested(smaller, larger)
        return
    nesting.require_same_data(smaller, larger)
    random, basis = np.random.default_rng(0), smaller.estimates.basis
    direction = rounded(basis.whitener) @ random.uniform(1, 2, basis.rank)
    effects = random.uniform(1, 2, own.absorbed.spans[-1].stop if own.absorbed else 0)

    def allowed(batch: Batch) -> list[np.ndarray]:
        columns = [batch.x.times(direction, basis.origin), np.zeros(len(batch)) + batch.plain_offset]
        return [*columns, sum_of_effects(effects, batch.effect_codes) if own.absorbed else 0 * columns[0]]

    mean, offset, of_effects = held_columns(smaller.sample, allowed, 3)
    positions, other_offset = held_columns(
        larger.sample, lambda batch: [batch.positions, np.zeros(len(batch)) + batch.plain_offset], 2
    )
    if not all(_spans(larger, positions, part) for part in (mean, offset - other_offset, of_effects)):
        raise AblineError(
            f"The models are not nested: {smaller.title} is not a special case of {larger.title}. "
            "Compare them by AIC, or with ab.compare."
        )
    if larger.covariance.robust and (own.absorbed is None or own.absorbed_rank != other.absorbed_rank):
        raise AblineError(
            "Under a robust covariance, fits are compared by testing coefficients, so they must absorb the "
            "same effects. Use with_vcov('classical'), or write the effects to be tested as terms."
        )


def _spans(fit: Response, positions: np.ndarray, column: np.ndarray) -> bool:
    """Whether a column is a combination of the fit's columns and effects."""

    def of(batch: Batch) -> np.ndarray:
        return column[np.searchsorted(positions, batch.positions)]

    sample, size = fit.sample, column @ column
    if not size:
        return True
    if sample.design.absorbed is None:
        return sample.least_squares(lambda batch: (batch.x.beside(of(batch)), None)).rss <= 1e-14 * size
    kept = np.flatnonzero(fit.estimates.basis.kept).tolist()

    def columns(batch: Batch) -> list[np.ndarray]:
        return [*(rounded(batch.x.dense[k]) for k in kept), of(batch)]

    tables = project(sample, lambda batch: (columns(batch), None), len(kept) + 1).tables

    def within(batch: Batch) -> list[np.ndarray]:
        return [less_effects(c, t, batch.effect_codes) for c, t in zip(columns(batch), tables, strict=True)]

    left = np.column_stack(held_columns(sample, within, len(kept) + 1))
    return solve_matrix(Matrix.of(left)).rss <= 1e-14 * size
