"""The exact quantile fit: a simplex method that finishes, and proves, what the interior point method began.

A vertex is a fit through as many rows as there are coordinates. Each pivot frees one and follows that
edge past any number of rows to its lowest point (Barrodale and Roberts, 1973). Other rows on the fit get
random residuals far below rounding error, so no pivot is degenerate and none can cycle.
"""

from dataclasses import dataclass

import numpy as np

from abline.numerics.interior_point import condensed, near_optimum, typical
from abline.numerics.whitened import WIDE, Block, Dense
from abline.results.errors import AblineError

EPSILON = float(np.finfo(float).eps)
INFINITESIMAL = 1e-40
FEW_COLUMNS, FEW_ROWS = 4, 2000  # within these, pivots alone are quicker


@dataclass(frozen=True)
class Vertex:
    coordinates: np.ndarray
    rows: np.ndarray  # those that it passes through
    unique: bool  # false if some edge from it is level
    scores: np.ndarray  # the dual solution: τ above the fit, τ − 1 below it, and between for rows on it


def quantile_fit(rows: Block, lengths: np.ndarray, tau: float, guess: np.ndarray | None = None) -> Vertex:
    """The minimum of Σ ρ(y − z'c). Of several, it is the limit as the quantile rises to `tau`.

    `lengths` are those of the rows of z.
    """
    size, rank = len(rows.y), len(rows.take(slice(1)).z)
    lengths = np.maximum(lengths, 1e-30 * lengths.max())
    if size > FEW_ROWS or rank > FEW_COLUMNS:
        guess = near_optimum(rows, lengths, _just_below(tau, 1e-3 / size), guess)
    residuals = rows.y - (0.0 if guess is None else rows.times(guess))
    basis = _independent(rows, np.abs(residuals) / lengths, rank)
    basis, residuals = _untied(rows, lengths, tau, basis)
    scores, edges = _pivot(rows, lengths, tau, basis, residuals)
    unique = not any(_is_level(rows, lengths, tau, residuals, edge) for edge in edges[:20])
    return Vertex(_through(rows, basis), basis, unique, scores)


def tilted_fit(
    rows: Block, lengths: np.ndarray, tau: float, start: Vertex, tilt: np.ndarray
) -> np.ndarray | None:
    """The c that minimises Σ ρ(y − z'c) − tilt'c, or None if that falls without bound."""
    lengths = np.maximum(lengths, 1e-30 * lengths.max())
    basis, residuals = _untied(rows, lengths, tau, start.rows.copy())
    try:
        _pivot(rows, lengths, tau, basis, residuals, tilt)
    except _Unbounded:
        return None
    return _through(rows, basis)


class _Unbounded(Exception):
    """The tilt is steeper than the loss along some edge."""


def _just_below(tau: float, by: float) -> float:
    return tau - min(by, tau / 2)


def _through(rows: Block, basis: np.ndarray) -> np.ndarray:
    chosen = rows.take(basis)
    coordinates = np.linalg.solve(chosen.z.T, chosen.y)
    return coordinates + np.linalg.solve(chosen.z.T, chosen.y - chosen.times(coordinates))


def _independent(rows: Block, distance: np.ndarray, rank: int) -> np.ndarray:
    """The nearest rows that are independent of each other."""
    chosen: list[int] = []
    free, seen, wanted = np.eye(rank), np.zeros(len(distance), dtype=bool), 2 * rank
    if rank > WIDE:  # near an optimum, one decomposition finds nearly all of them
        places = np.argpartition(distance, rank - 1)[:rank]
        places = places[np.argsort(distance[places], kind="stable")]
        z = rows.take(places).z
        new = np.abs(np.diagonal(np.linalg.qr(z, mode="r"))) > 1e-6 * np.linalg.norm(z, axis=0)
        if new.all():
            return places
        chosen, free = places[new].tolist(), np.linalg.qr(z[:, new], mode="complete").Q[:, new.sum() :].T
    for least in (1e-6, 1e-13):
        seen[:] = False
        while len(chosen) < rank and not seen.all():
            places = np.argpartition(np.where(seen, np.inf, distance), min(wanted, len(seen) - 1))[:wanted]
            places = places[np.argsort(distance[places], kind="stable")]
            seen[places], wanted = True, min(4 * wanted, 1 << 15)
            z = rows.take(places).z
            left = free @ z / np.maximum(np.linalg.norm(z, axis=0), 1e-300)
            while len(chosen) < rank and (new := np.linalg.norm(left, axis=0) > least).any():
                first = int(np.argmax(new))
                direction = left[:, first] / np.linalg.norm(left[:, first])
                chosen.append(int(places[first]))
                left -= np.outer(direction, direction @ left)
                free -= np.outer(direction, direction @ free)
    return np.array(chosen)


def _untied(rows: Block, lengths: np.ndarray, tau: float, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The residuals at a vertex. Where many are zero, sorting them out is itself a quantile regression."""
    coordinates = _through(rows, basis)
    residuals = rows.y - rows.times(coordinates)
    tied = np.abs(residuals) <= 64 * EPSILON * (np.abs(rows.y) + lengths * np.linalg.norm(coordinates))
    tied[basis] = True
    places, rank = np.flatnonzero(tied), len(basis)
    if len(places) < 10 * rank + 100:
        return basis, residuals
    small = condensed(rows, residuals, tied)
    noise = np.random.default_rng(0).uniform(-1, 1, len(places))
    small = Dense(small.z, np.append(noise, [4.0 * len(tied), -4.0 * len(tied)]))
    guess = near_optimum(
        small, np.maximum(small.lengths(), lengths.min()), _just_below(tau, 1e-3 / len(tied))
    )
    small = small.take(slice(-2))
    among = _independent(small, np.abs(noise - small.times(guess)) / lengths[places], rank)
    unit = INFINITESIMAL * (typical(rows.y) or 1.0)
    residuals[places] = unit * (noise - small.times(_through(small, among)))
    return places[among], residuals


def _pivot(
    rows: Block,
    lengths: np.ndarray,
    tau: float,
    basis: np.ndarray,
    residuals: np.ndarray,
    tilt: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Change `basis` and `residuals` until they are optimal. Return the scores and nearly level edges."""
    size, rank = len(residuals), len(basis)
    random, unit = np.random.default_rng(1), INFINITESIMAL * (typical(rows.y) or 1.0)
    lowered = _just_below(tau, 1e-7 * rank / size)
    for _ in range(1000 + 200 * rank):
        zeros = np.flatnonzero(residuals == 0)
        residuals[zeros] = unit * random.uniform(-1, 1, len(zeros))
        residuals[basis] = 0.0
        edges = np.linalg.inv(rows.take(basis).z)  # along edge k, the fit rises by 1 at row basis[k] alone
        sizes = np.linalg.norm(edges, axis=1)
        scores = lowered - (residuals < 0)
        scores[basis] = 0.0
        pull = edges @ (rows.sums(scores) if tilt is None else rows.sums(scores) + tilt)
        slopes = np.minimum(1 - lowered - pull, lowered + pull)
        slack = 1e-10 + EPSILON * np.linalg.norm(lengths) * np.sqrt(size / rank) * sizes
        if (slopes >= -slack).all():
            scores[basis] = -pull
            return scores, edges[slopes < 1e-4]
        edge = int(np.argmin((slopes + slack) / sizes))
        change = rows.times(edges[edge] * (1.0 if pull[edge] > 0.5 - lowered else -1.0))
        change[np.abs(change) < 1e-12 * sizes[edge] * lengths] = 0.0
        descent = -slopes[edge] - slack[edge] / 2
        if tilt is not None and np.abs(change) @ (np.sign(residuals) * change > 0) < descent:
            raise _Unbounded
        entering = _lowest_point(residuals, change, descent)
        before = np.abs(residuals)
        residuals -= residuals[entering] / change[entering] * change
        residuals[np.abs(residuals) < 8 * EPSILON * before] = 0.0
        basis[edge] = entering
    raise AblineError("The quantile fit did not reach its optimum. Rescale variables with extreme values.")


def _lowest_point(residuals: np.ndarray, change: np.ndarray, descent: float) -> int:
    """The row at which the loss stops falling: each one that the fit passes adds its change to the slope."""
    met = np.flatnonzero(np.sign(residuals) * change > 0)
    steps, nearest = residuals[met] / change[met], 256
    while True:
        some = np.argpartition(steps, nearest)[:nearest] if nearest < len(met) else np.arange(len(met))
        some = met[some[np.argsort(steps[some])]]
        passed = int(np.searchsorted(np.cumsum(np.abs(change[some])), descent))
        if passed < len(some) or len(some) == len(met):
            return int(some[min(passed, len(some) - 1)])
        nearest *= 16


def _is_level(rows: Block, lengths: np.ndarray, tau: float, residuals: np.ndarray, edge: np.ndarray) -> bool:
    change = rows.times(edge)
    tied = np.abs(residuals) <= 1e-12 * (np.abs(rows.y) + typical(rows.y))
    slopes = (-way @ (tau - np.where(tied, way > 0, residuals < 0)) for way in (change, -change))
    return min(slopes) < 1e-9 + EPSILON * lengths.sum() * np.linalg.norm(edge)
