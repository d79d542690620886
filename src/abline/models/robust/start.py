"""The S-estimate that an MM-estimate starts from."""

from dataclasses import replace

import numpy as np

from abline.data.columns import Labels
from abline.formula.design import Batch
from abline.formula.rows import joined
from abline.models.robust.rows import WhitenedRows, root_weights
from abline.numerics.double_double import rounded
from abline.numerics.fast_s import search
from abline.numerics.losses import HALF_BREAKDOWN
from abline.numerics.m_estimation import Minimum, descend, s_rule
from abline.numerics.whitened import Block, Compact, Sparse, evenly
from abline.results.errors import AblineError

SEARCHED_ROWS = 2000
ROWS_A_COLUMN = 15
MOST_COLUMNS = 1000
RIVAL = 1.25  # a minimum whose scale is within this factor of the best may yet win on all the rows


def s_estimate(rows: WhitenedRows, seed: int | None) -> tuple[WhitenedRows, Minimum]:
    """The estimate, and the rows in the coordinates that it is given in."""
    if rows.frame.basis.rank > MOST_COLUMNS:
        raise AblineError(
            f"An MM-estimate takes up to {MOST_COLUMNS:,} coefficients, but the model has "
            f"{rows.frame.basis.rank:,}. Use method='huber', or merge levels."
        )
    rows.passes.source.require_room(6, "An MM-estimate")
    random = np.random.default_rng(seed)
    batch = _searched(rows, random.random())
    block = rows.frame.block(batch)
    searched, into = Compact.of(block) if isinstance(block, Sparse) else (block, None)
    columns = np.array([rounded(column) for column in batch.x.dense]).reshape(-1, len(batch))
    minima = search(searched, columns, _groupings(batch), root_weights(batch), rows.floor, random)
    rivals = [minimum for minimum in minima[:2] if minimum.scale <= RIVAL * minima[0].scale]
    if into is not None:
        rivals = [replace(own, coordinates=np.linalg.solve(into, own.coordinates)) for own in rivals]
    return min((_refined(rows, block, rival) for rival in rivals), key=lambda found: found[1].scale)


def _refined(rows: WhitenedRows, searched: Block, rough: Minimum) -> tuple[WhitenedRows, Minimum]:
    start = rough.coordinates
    accepted = np.abs(searched.y - searched.times(start)) < 10 * rough.scale
    if (searched.lengths()[accepted] > 1e3).any():  # the basis discounted rows that this fit relies on
        triangle = np.linalg.qr(
            np.vstack([searched.take(np.flatnonzero(accepted)).z.T, np.eye(len(start))])
        ).R
        rows, start = rows.turned(np.linalg.inv(triangle)), triangle @ start
    return rows, descend(rows, start, HALF_BREAKDOWN, s_rule(rows, rows.floor), len(rows), rows.floor, 1e-7)


def _searched(rows: WhitenedRows, phase: float) -> Batch:
    """An even sample of the rows, with more of those that a rare level or column depends on."""
    basis = rows.frame.basis
    share = max(SEARCHED_ROWS, ROWS_A_COLUMN * basis.rank) / len(rows)

    def some(batch: Batch) -> Batch:
        if share >= 1:
            return batch
        leverage = rows.frame.block(batch).lengths() ** 2
        # Over 1, the row is one of those far off that the basis discounts.
        chance = np.maximum(share, ROWS_A_COLUMN * np.where(leverage < 1.001, leverage, 0.0))
        return batch.take(evenly(batch.positions, chance, phase))

    return joined(list(rows.passes.map(some)))


def _groupings(batch: Batch) -> list[np.ndarray]:
    """Each row's cell in each term that is made of factors, or of numbers with two values."""
    codes = {}
    for name in batch.design.layout.kinds:
        value = batch[name]
        if isinstance(value, Labels):
            codes[name] = value.codes
        elif isinstance(value, np.ndarray) and len(np.unique(value)) == 2:
            codes[name] = value == value[0]
    return [
        np.unique([codes[name] for name in term.variables], axis=1, return_inverse=True)[1].ravel()
        if len(term.variables) > 1
        else codes[term.variables[0]].astype(np.intp)
        for term in batch.design.layout.terms
        if codes.keys() >= set(term.variables)
    ]
