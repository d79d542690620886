"""Matrices of correlation coefficients, each pair of variables on the rows that have both."""

from itertools import combinations

import numpy as np

from abline.dependence.ranks import Ranks
from abline.numerics.threads import map_threads

CANCELLED = 1e-4  # a sum of squares that centring shrinks by more than this is computed again
BLOCK_CELLS = 1 << 21
# Kendall's tau of a small table comes from the signs of all pairs of rows, without compiled code.
DIRECT_ROWS, DIRECT_SIGNS = 1000, 20_000_000


def pair_counts(values: np.ndarray) -> np.ndarray:
    present = ~np.isnan(values)
    if present.all():
        return np.full((values.shape[1],) * 2, len(values))
    marks = present.astype(float)
    return (marks.T @ marks).astype(int)


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and length 1, and zero in their gaps. A constant column is all zero."""
    present = ~np.isnan(values)
    low = np.fmin.reduce(values)
    unit = values - low
    with np.errstate(divide="ignore", invalid="ignore"):
        unit /= np.fmax.reduce(unit)
        unit -= np.sum(unit, axis=0, where=present) / present.sum(axis=0)
    unit[np.isnan(unit)] = 0.0
    lengths = np.sqrt(np.einsum("ij,ij->j", unit, unit))
    unit /= np.where(lengths > 0, lengths, 1.0)
    return unit


def pearson(values: np.ndarray) -> np.ndarray:
    """NaN for a pair in which a variable is constant."""
    unit, present = standardised(values), ~np.isnan(values)
    products = unit.T @ unit
    if present.all():
        return _ratio(products, np.outer(products.diagonal(), products.diagonal()))
    marks = present.astype(float)
    rows, sums, raw = np.maximum(marks.T @ marks, 1), unit.T @ marks, np.square(unit).T @ marks
    squares = raw - sums**2 / rows
    r, shaky = _ratio(products - sums * sums.T / rows, squares * squares.T), squares < CANCELLED * raw
    shaky |= raw < CANCELLED**2 * raw.diagonal()[:, None] * rows / len(values)  # dwarfed by the other rows
    for a, b in np.argwhere(np.triu(shaky | shaky.T, 1) & (rows > 1)):
        r[a, b] = r[b, a] = pearson(values[np.ix_(present[:, a] & present[:, b], [a, b])])[0, 1]
    return r


def spearman(ranks: Ranks) -> np.ndarray:
    """As in R, each pair is ranked afresh on its own rows."""
    present = ranks.first >= 0
    r, step = pearson(ranks.midranks().T), max(BLOCK_CELLS // present.shape[1], 1)
    kinds = np.unique([row.tobytes() for row in np.packbits(present, axis=1)], return_inverse=True)[1]
    for a, kind in enumerate(kinds):
        unlike = np.flatnonzero(kinds[:a] != kind)
        for others in (unlike[start : start + step] for start in range(0, len(unlike), step)):
            kept = present[a] & present[others]
            centre = kept.sum(axis=1, keepdims=True).astype(float)
            u, v = (
                np.where(kept, first - centre + after, 0.0)
                for first, after in (ranks.among(np.full(len(others), a), kept), ranks.among(others, kept))
            )
            r[a, others] = r[others, a] = _ratio(np.vecdot(u, v), np.vecdot(u, u) * np.vecdot(v, v))
    return r


def kendall(ranks: Ranks, n: np.ndarray, tied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tau-b, and the concordant less the discordant pairs. `tied` is Σ t(t − 1)."""
    (width, rows), untied = ranks.first.shape, (n * (n - 1.0) - tied) / 2
    if rows <= DIRECT_ROWS and width * rows**2 <= 2 * DIRECT_SIGNS:
        codes = np.where(ranks.first < 0, np.nan, ranks.first).astype(np.float32)
        first, second = np.triu_indices(rows, 1)
        signs = np.nan_to_num(np.sign(codes[:, first] - codes[:, second]), copy=False)
        score = (signs @ signs.T).astype(float)
    else:
        from abline.numerics.inversions import concordance, earlier_larger

        def scored(pair: tuple[int, int]) -> int:
            a, b = pair
            if n[a, b] < rows or tied[a, b] or tied[b, a]:
                return concordance(ranks.first[a], ranks.first[b], ranks.order[b])
            return (
                untied[a, b] - 2 * earlier_larger(ranks.first[b].take(ranks.order[a]).astype(np.int64)).sum()
            )

        score = np.zeros((width, width))
        score[np.triu_indices(width, 1)] = map_threads(scored, list(combinations(range(width), 2)), rows)
        score += score.T + np.diag(untied.diagonal())
    return _ratio(score, untied * untied.T), score


def _ratio(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
    return np.clip(products / np.sqrt(np.where(squares > 0, squares, np.nan)), -1.0, 1.0)
