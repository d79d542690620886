"""The search for the S-estimate: the fit whose residuals have the least bisquare scale.

It is Salibian-Barrera and Yohai's fast S, on subsets drawn so that they are never singular (Koller and
Stahel), with two additions. Each candidate's factor levels are moved to their median residuals, since no
random subset is clean in every level. And some candidates come from halves of the data that are likely to be
clean, since with many columns no random subset is.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from abline.numerics.losses import HALF_BREAKDOWN, s_scales
from abline.numerics.m_estimation import Minimum, descend, s_rule
from abline.numerics.whitened import Compact, Dense, inverse_root

SUBSETS, SHORTLIST, FINALISTS = 500, 20, 4
WORK = 2e9  # multiplications for one step of all candidates; a wider model gets fewer of them
CELLS = 1 << 16

Rows: TypeAlias = Dense | Compact


def search(
    rows: Rows,
    columns: np.ndarray,
    groupings: Sequence[np.ndarray],
    scales: np.ndarray,
    floor: float,
    random: np.random.Generator,
) -> list[Minimum]:
    """The best local minima, least scale first.

    Args:
        rows: Up to a few thousand rows.
        columns: Their numeric predictors as they were given, columns × rows.
        groupings: For each term of factors, each row's cell.
        scales: The roots of the rows' weights, by which they were multiplied.
        floor: Smaller residuals are rounding error.
        random: The source of the subsets.
    """
    rank, size = rows.z.shape
    subsets = int(np.clip(WORK / (rank**2 * (size + 10 * rank)), 2, SUBSETS))
    halves = np.array([np.ones(size, dtype=bool), *_likely_clean(rows, columns)], dtype=float)
    guesses = _steps(rows, halves, np.broadcast_to(rows.y, halves.shape))
    guesses = _improved(rows, _levelled(rows, guesses, groupings, scales), floor, 4)[0]
    drawn = _levelled(rows, _elemental(rows, subsets, random), groupings, scales)
    drawn, found = _improved(rows, drawn, floor, 1)
    shortlist = np.vstack([guesses, drawn[np.argsort(found)[:SHORTLIST]]])
    shortlist = _improved(rows, shortlist, floor, 3)[0]
    if groupings:
        shortlist = np.vstack([shortlist, _levelled(rows, shortlist, groupings, scales)])
    shortlist, found = _improved(rows, shortlist, floor, 5 if subsets > SHORTLIST else 1)

    starts = [shortlist[place] for place in _distinct(rows, shortlist, found, 0.1)[:FINALISTS]]
    minima = [_settled(rows, start, groupings, scales, floor) for start in starts]
    coordinates, found = np.array([m.coordinates for m in minima]), np.array([m.scale for m in minima])
    return [minima[place] for place in _distinct(rows, coordinates, found, 0.01)]


def _settled(
    rows: Rows, start: np.ndarray, groupings: Sequence[np.ndarray], scales: np.ndarray, floor: float
) -> Minimum:
    """A local minimum that no move of a level to another cluster of its rows can better."""

    def blocks(task: Callable[[Any], Any]) -> list[Any]:
        return [task(rows)]

    def descended(start: np.ndarray) -> Minimum:
        return descend(blocks, start, HALF_BREAKDOWN, s_rule(blocks, floor), len(rows.y), floor, 1e-4, 30)

    best = descended(start)
    for _ in range(5 * bool(groupings and best.scale)):
        moved = _levelled(rows, best.coordinates[None], groupings, scales, best.scale)[0]
        if np.abs(rows.times(moved - best.coordinates)).max() < 0.1 * best.scale:
            break
        if not 0 < (other := descended(moved)).scale < best.scale:
            return other if other.scale < best.scale else best
        best = other
    return best


def _distinct(rows: Rows, candidates: np.ndarray, scales: np.ndarray, apart: float) -> list[int]:
    """In order of scale, those whose fitted values are not within `apart` scales of a better one's."""
    kept: list[int] = []
    for place in np.argsort(scales, kind="stable"):
        gaps = (np.abs(rows.times(candidates[place] - candidates[other])).mean() for other in kept)
        if all(gap > apart * scales[place] for gap in gaps):
            kept.append(int(place))
    return kept


def _elemental(rows: Rows, count: int, random: np.random.Generator) -> np.ndarray:
    """Fits through as many random rows as there are coordinates, each row independent of those before."""
    rank, size = rows.z.shape
    z = rows.z.toarray() if isinstance(rows, Compact) else rows.z
    lengths = np.maximum(np.linalg.norm(z, axis=0), 1e-300)
    units, targets = (z / lengths).T, rows.y / lengths
    fits, free = np.zeros((count, rank)), np.tile(np.eye(rank), (count, 1, 1))
    for _ in range(rank):
        # `free` spans the changes that keep the fit on the rows chosen so far.
        direction = free[:, 0] / np.linalg.norm(free[:, 0], axis=1, keepdims=True)
        chosen = random.integers(size, size=count)
        if (again := np.abs(np.vecdot(units[chosen], direction)) < 1e-6).any():
            reach = np.abs(direction[again] @ units.T)
            eligible = np.cumsum(reach >= 1e-6 * reach.max(axis=1, keepdims=True), axis=1, dtype=np.int32)
            chosen[again] = np.argmax(eligible > random.integers(eligible[:, -1:]), axis=1)
        row = units[chosen]
        pivot = np.vecdot(row, direction)[:, None]
        direction /= np.where(np.abs(pivot) > 1e-12, pivot, np.inf)
        fits += direction * (targets[chosen] - np.vecdot(row, fits))[:, None]
        free = free[:, 1:]
        free -= (free @ row[:, :, None]) * direction[:, None]
    return fits


def _likely_clean(rows: Rows, columns: np.ndarray) -> Iterator[np.ndarray]:
    """The half nearest the medians, and the halves along the way in which a cluster skews the data."""
    both = np.vstack([columns, rows.y])
    both = both - np.median(both, axis=1, keepdims=True)
    spread = np.median(np.abs(both), axis=1)
    both = np.clip(both[spread > 0] / spread[spread > 0, None], -1e6, 1e6)
    if not len(both):
        return
    for part in (both[:-1], both):
        distance = np.square(part).sum(axis=0)
        yield distance <= np.median(distance)
    both -= both.mean(axis=1, keepdims=True)
    root, positive = inverse_root(both @ both.T)
    sphered = root[:, positive].T @ both
    along = np.linalg.norm(sphered, axis=0)
    for _ in range(8):
        along = (sphered @ along**2) @ sphered
        along /= np.abs(along).max() or 1.0
    yield along <= np.median(along)
    yield along >= np.median(along)


def _levelled(
    rows: Rows, candidates: np.ndarray, groupings: Sequence[np.ndarray], scales: np.ndarray, scale: float = 0
) -> np.ndarray:
    """Move each cell to its median residual or, given one candidate's scale, to where its loss is least."""
    if not groupings:
        return candidates
    root, positive = inverse_root(rows.gram(np.ones(len(rows.y))))
    root = root[:, positive]
    for cells in groupings:
        residuals = (rows.y - rows.times(candidates)) / scales
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        for size in np.unique(sizes[sizes > 0]):
            members = order[sizes[cells[order]] == size].reshape(-1, size)  # a row for each cell of this size
            if scale:
                residuals[0, members] = _best_shifts(residuals[0, members], scales[members] / scale)
                continue
            # The lower median, so that the fit stays on one of two rows that disagree.
            middle = (size - 1) // 2
            residuals[:, members] = np.partition(residuals[:, members], middle)[..., middle, None]
        candidates = candidates + rows.sums((residuals * scales).T).T @ root @ root.T
    return candidates


def _best_shifts(residuals: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """From cells × rows, cells × 1."""
    tried = np.sort(residuals)[:, :: residuals.shape[1] // 32 + 1]
    shifts = np.column_stack([np.zeros(len(tried)), tried])[..., None]
    residuals, precisions = residuals[:, None], precisions[:, None]
    for _ in range(3):
        gaps = residuals - shifts
        weights = HALF_BREAKDOWN.weight(gaps * precisions) * precisions**2
        shifts += (np.vecdot(weights, gaps) / (weights.sum(axis=2) + 1e-300))[..., None]
    losses = HALF_BREAKDOWN.share((residuals - shifts) * precisions).sum(axis=2)
    return shifts[np.arange(len(shifts)), losses.argmin(axis=1)]


def _improved(rows: Rows, candidates: np.ndarray, floor: float, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The candidates after some steps of reweighted least squares, and roughly their scales."""
    rank, size = rows.z.shape
    candidates, found = candidates.copy(), np.empty(len(candidates))
    at_once = max(CELLS // size, 1)
    for first in range(0, len(candidates), at_once):
        some = candidates[first : first + at_once]
        residuals = rows.y - rows.times(some)
        scales = s_scales(residuals, rank, floor, 1)
        for _ in range(steps):
            weights = HALF_BREAKDOWN.weight(residuals / np.maximum(scales, floor)[:, None])
            some += _steps(rows, weights, residuals)
            residuals = rows.y - rows.times(some)
            scales = s_scales(residuals, rank, floor, 2, scales)
        found[first : first + at_once] = scales
    return candidates, found


def _steps(rows: Rows, weights: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """A weighted regression for each row of `weights`, with a slight ridge for what has no weight."""
    if isinstance(rows, Compact):
        grams = np.array([rows.gram(own) for own in weights])
    else:
        grams = (rows.z * weights[:, None]) @ rows.z.T
    diagonals = np.einsum("kii->ki", grams)
    diagonals += 1e-11 * diagonals + 1e-14 * diagonals.mean(axis=1, keepdims=True) + 1e-300
    return np.linalg.solve(grams, rows.sums((weights * residuals).T).T[..., None])[..., 0]
