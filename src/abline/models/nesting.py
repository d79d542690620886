"""Whether one fit is a special case of another, on the same rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.formula.design import Batch
from abline.results.errors import AblineError
from abline.results.wording import listing

if TYPE_CHECKING:
    from abline.models.abilities import Response


def require_same_data(a: Response, b: Response) -> None:
    rows = a.sample.census.used, b.sample.census.used
    mend = "Remove the rows that lack any variable of either model, and fit both again."
    if rows[0] != rows[1]:
        raise AblineError(
            f"The fits use different rows: {a.formula} has {rows[0]:,} and {b.formula} has {rows[1]:,}. "
            f"{mend}"
        )
    mine, theirs = (
        _in_order(fit, lambda batch, fit=fit: [batch.positions, fit.observed(batch), _weights(batch)])
        for fit in (a, b)
    )
    same_table = a.sample.census.total == b.sample.census.total
    if same_table and not np.array_equal(mine[0], theirs[0]):
        raise AblineError(f"The fits use different rows, though each has {rows[0]:,}. {mend}")
    if not np.allclose(mine[1], theirs[1], rtol=1e-12, atol=0):
        responses = a.sample.design.response, b.sample.design.response
        if responses[0] == responses[1]:
            raise AblineError(
                f"The fits use different rows: their values of the response {responses[0]} differ."
            )
        raise AblineError(
            f"The fits have different responses, {listing(responses)}. ab.compare can compare those."
        )
    if not np.allclose(mine[2], theirs[2], rtol=1e-12, atol=0):
        raise AblineError("The fits have different weights, so they cannot be compared by a test.")


def require_nested(smaller: Response, larger: Response) -> None:
    require_same_data(smaller, larger)
    if not is_within(smaller, larger, lambda fit: fit.span(), lambda batch: batch.offset):
        raise AblineError(
            f"The models are not nested: {smaller.formula} is not a special case of {larger.formula}. "
            "Compare them by AIC, or with ab.compare."
        )


def is_within(
    smaller: Response, larger: Response, span: Callable[[Any], tuple], offset_of: Callable[[Batch], Any]
) -> bool:
    """A random linear predictor that the smaller model allows must be one that the larger allows too."""
    (columns, basis), wider = span(smaller), span(larger)[0]
    direction = basis.whitener @ np.random.default_rng(0).uniform(1, 2, (basis.rank, 1))
    mean, offset = _in_order(
        smaller, lambda batch: [columns(batch).times(direction, basis.origin)[:, 0], offset_of(batch)]
    )
    positions, other_offset = _in_order(larger, lambda batch: [batch.positions, offset_of(batch)])
    for part in (mean, offset - other_offset):
        if not part.any():
            continue
        solution = larger.sample.least_squares(
            lambda batch, part=part: (
                wider(batch).beside(part[np.searchsorted(positions, batch.positions)]),
                None,
            )  # type: ignore[misc]
        )
        if solution.rss > 1e-14 * (part @ part):
            return False
    return True


def _weights(batch: Batch) -> np.ndarray | float:
    return 1.0 if batch.weights is None else batch.weights


def _in_order(fit: Response, columns: Callable[..., list]) -> np.ndarray:
    """Some values for each usable row: columns × rows."""
    fit.sample.require_room(8, "Comparing fits")
    return np.hstack(
        list(fit.sample.map(lambda batch: np.array([np.broadcast_to(c, len(batch)) for c in columns(batch)])))
    )
