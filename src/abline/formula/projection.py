"""Regressing columns on the absorbed effects. One effect takes a pass; several hold the columns in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from abline.formula.absorbed import Absorbed, Within, less_effects
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.numerics.cores import sparing_cores
from abline.numerics.double_double import rounded
from abline.numerics.dummies import Dummies, Means, centred
from abline.numerics.matrix import INPUT_ROUNDING, Atom, Monomial
from abline.numerics.threads import map_threads
from abline.results.errors import AblineError

# A bound on the relative error of what is left of a column, when several effects are solved for.
DIRECT_ERROR, ITERATED_ERROR = 1e-9, 1e-7

# Some columns of a batch, and its weights.
Columns = Callable[[Batch], tuple[Sequence[np.ndarray], np.ndarray | None]]


class Projection(NamedTuple):
    """For each column:

    Attributes:
        tables: Its coefficients, (columns, levels).
        within, total: Its weighted squares about the effects, and about its mean.
        noise: The length of what rounding and the solver may have left of it.
    """

    tables: np.ndarray
    within: np.ndarray
    total: np.ndarray
    noise: np.ndarray
    dummies: Dummies

    def monomials(self) -> list[Monomial]:
        """By these the solver finds a column aliased if no more than noise is left of it."""
        lengths = np.sqrt(self.within)
        shares = np.divide(self.noise, lengths, out=np.ones(len(lengths)), where=lengths > self.noise)
        # Far more than 1 for a column of mere noise, as its length depends on the weights.
        shares[shares == 1] = 10.0
        return [(Atom(f"within {place}", share),) for place, share in enumerate(shares.tolist())]


def absorbed_of(rows: Sample | Batch) -> Absorbed:
    if rows.design.absorbed is None:
        raise AblineError("The fit has no absorbed effects. Give them as in y ~ x | firm + year.")
    return rows.design.absorbed


def within_of(rows: Sample | Batch) -> Within:
    within = absorbed_of(rows).within
    assert within is not None
    return within


def held_columns(sample: Sample, columns: Callable[[Batch], Sequence[Any]], width: int) -> list[np.ndarray]:
    """Some arrays of every batch, joined. A row with a frequency comes once."""
    if not sample.is_drawn:
        sample.source.require_room(2 * width, "Absorbing more than one effect")
    parts = list(sample.map(columns, repeated=False))
    return [own[0] if len(own) == 1 else np.concatenate(own) for own in zip(*parts, strict=True)]


def project(sample: Sample, columns: Columns, width: int, rough: bool = False) -> Projection:
    """If `rough`, a few digits will do."""
    spans = absorbed_of(sample).spans
    size = spans[-1].stop

    def weighted(batch: Batch) -> tuple[Sequence[np.ndarray], np.ndarray | None]:
        values, weights = columns(batch)
        if (frequency := batch.frequency) is not None:
            weights = frequency * (1.0 if weights is None else weights)
        return values, weights

    if len(spans) == 1:
        means = sample.reduce_distinct(
            lambda batch: Means.of(batch.effect_codes[0], size, *weighted(batch)), Means.merge
        )
        return _projection(means, means.means, means.squares, 0.0, Dummies(spans, means.totals))

    def arrays(batch: Batch) -> list[np.ndarray]:
        values, weights = weighted(batch)
        return [*batch.effect_codes, *values, *([] if weights is None else [weights])]

    held = held_columns(sample, arrays, width + len(spans))
    codes, values = held[: len(spans)], held[len(spans) : len(spans) + width]
    dummies = Dummies.of(spans, codes, held[-1] if len(held) > len(spans) + width else None)
    means, left = centred(codes[dummies.largest], size, values, dummies.weights)
    del held, values
    tables = dummies.solve(left, rough)

    def remainder(place: int) -> float:
        own = less_effects(left[place], tables[place], codes)
        return np.einsum("i,i", own, own if dummies.weights is None else own * dummies.weights)

    squares = np.array(map_threads(remainder, range(width), len(codes[0])))
    error = DIRECT_ERROR if dummies.is_direct else ITERATED_ERROR
    return _projection(means, means.means + tables, squares, error, dummies)


def _projection(
    means: Means, tables: np.ndarray, within: np.ndarray, error: float, dummies: Dummies
) -> Projection:
    noise = 2 * INPUT_ROUNDING * np.sqrt(means.total_squares(about_mean=False)) + error * np.sqrt(
        means.squares
    )
    return Projection(tables, within, means.total_squares(about_mean=True), noise, dummies)


def within_effects(
    sample: Sample, response: Callable[[Batch], tuple[np.ndarray, np.ndarray | None]]
) -> tuple[Sample, Projection]:
    """The sample with every model matrix, and the `response`, taken within the effects under its weights.

    The response is the projection's last column.
    """
    layouts = sample.design.layouts

    def columns(batch: Batch) -> tuple[list[np.ndarray], np.ndarray | None]:
        y, weights = response(batch)
        return [*(rounded(c) for part in layouts for c in batch.plain_matrix(part).dense), y], weights

    ends = np.cumsum([0, *(len(layout.names) for layout in layouts.values())]).tolist()
    with sparing_cores(ends[-1]):
        projection = project(sample, columns, ends[-1] + 1)
    tables, monomials = projection.tables, projection.monomials()
    places = {part: slice(ends[k], ends[k + 1]) for k, part in enumerate(layouts)}
    within = Within(
        {part: tables[place] for part, place in places.items()},
        {part: monomials[place] for part, place in places.items()},
        np.where(projection.dummies.totals > 0, tables[-1], np.nan),
        projection.dummies,
    )
    return sample.absorbing(replace(absorbed_of(sample), within=within)), projection
