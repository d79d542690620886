"""Near-optimal quantile fits: Portnoy and Koenker's (1997) interior point method, with preprocessing.

Nothing here needs to be exact, since the simplex method checks and finishes the work on all the rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from abline.numerics.cores import factorising
from abline.numerics.whitened import WIDE, Block, Compact, Dense, Sparse, evenly

GAP = 1e-10
WILD = 1e4  # in typical residuals; only the sign of a larger one matters
FEW_ROWS, ROWS_A_COLUMN = 1500, 25


def interior_point(rows: Dense | Compact, tau: float, gap: float = GAP) -> np.ndarray:
    """Mehrotra's predictor and corrector on the dual: maximise y'a, for a in [0, 1] with Za = (1 − τ) Z1."""
    rank, size = rows.z.shape
    coordinates, unit = np.zeros(rank), np.abs(rows.y).mean()
    if not unit:
        return coordinates
    y, low, high = rows.y / unit, np.full(size, 1 - tau), np.full(size, tau)  # a, and 1 − a
    above, below = np.maximum(y, 0) + 0.1, np.maximum(-y, 0) + 0.1
    enough = gap * size * min(tau, 1 - tau) * max(typical(y), 1e-3)
    for _ in range(100):
        if (distance := above @ high + below @ low) < enough:
            break
        over, under = above / high, below / low
        weights, residuals = 1 / (over + under), above - below
        gram = rows.gram(weights)
        gram.flat[:: rank + 1] *= 1 + 1e-13
        gram.flat[:: rank + 1] += 1e-16 * gram.trace() / rank
        solve = _solver(gram)
        change = weights * (residuals - rows.times(solve(rows.sums(weights * residuals))))
        up, down = over * change - above, -under * change - below
        dual, primal = _longest(low, change, high, -change), _longest(above, up, below, down)
        reached = (above + primal * up) @ (high - dual * change)
        reached += (below + primal * down) @ (low + dual * change)
        barrier = (reached / distance) ** 3 * distance / (2 * size)
        lift, sink = (barrier + up * change) / high, (barrier - down * change) / low
        residuals += sink - lift
        step = solve(rows.sums(weights * residuals))
        change = weights * (residuals - rows.times(step))
        up, down = lift + over * change - above, sink - under * change - below
        dual, primal = _longest(low, change, high, -change), _longest(above, up, below, down)
        low += dual * change
        high -= dual * change
        above += primal * up
        below += primal * down
        coordinates += primal * step
    return coordinates * unit


def near_optimum(rows: Block, lengths: np.ndarray, tau: float, guess: np.ndarray | None = None) -> np.ndarray:
    """Solve for a band of rows about a guess, with those above it and those below each summed into one."""
    if not isinstance(rows, Sparse):
        return _in_band(rows, lengths, tau, guess)
    compact, into = Compact.of(rows)
    return np.linalg.solve(into, _in_band(compact, lengths, tau, None if guess is None else into @ guess))


def _in_band(rows: Dense | Compact, lengths: np.ndarray, tau: float, guess: np.ndarray | None) -> np.ndarray:
    rank, size = rows.z.shape
    band = max(FEW_ROWS, ROWS_A_COLUMN * rank, int(2 * np.sqrt(size)))
    if size <= 2 * band:
        return _from(rows, tau, np.zeros(rank) if guess is None else guess)
    if guess is None:
        chance = np.maximum(band / size, 10 * rank * lengths**2 / (lengths @ lengths))
        guess = _from(rows.take(evenly(np.arange(size), chance)), tau, np.zeros(rank), 1e-2)
    guess, residuals = _smoothed(rows, tau, guess, band)
    inside = np.zeros(size, dtype=bool)
    while 2 * band < size:
        # A row of more leverage is moved further by a change in the coefficients.
        distance = np.abs(residuals) / lengths
        inside |= distance <= np.partition(distance, band)[band]
        unit = typical(residuals)
        for _ in range(3):
            step = interior_point(condensed(rows, np.clip(residuals, -WILD * unit, WILD * unit), inside), tau)
            after = residuals - rows.times(step)
            crossed = ~inside & (after * np.sign(residuals) < -1e-7 * unit)
            if not crossed.any():
                return guess + step
            if np.count_nonzero(crossed) > band:
                break
            inside |= crossed
        if check_loss(after, tau) < check_loss(residuals, tau):
            guess, residuals = guess + step, after
        band *= 3
    return _from(rows, tau, guess)


def condensed(rows: Block | Compact, residuals: np.ndarray, inside: np.ndarray) -> Any:
    """The rows `inside`, then the sum of the others with positive residuals, and the sum of the rest."""
    places = np.flatnonzero(inside)
    sides = np.array([residuals > 0, residuals <= 0], dtype=float)
    sides[:, places] = 0.0
    summed = Dense(np.column_stack([*map(rows.sums, sides)]), sides @ residuals)
    return replace(rows.take(places), y=residuals[places]).joined(summed)


def check_loss(residuals: np.ndarray, tau: float) -> float:
    return float(tau * np.maximum(residuals, 0).sum() - (1 - tau) * np.minimum(residuals, 0).sum())


def typical(values: np.ndarray) -> float:
    """Roughly the median size of those that are not zero."""
    sizes = np.abs(values[:: len(values) // 1000 | 1])
    sizes = sizes[sizes > 0] if sizes.any() else np.abs(values).max(keepdims=True)
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2])


def _from(rows: Dense | Compact, tau: float, guess: np.ndarray, gap: float = GAP) -> np.ndarray:
    residuals = rows.y - rows.times(guess)
    reach = WILD * typical(residuals)
    return guess + interior_point(replace(rows, y=np.clip(residuals, -reach, reach)), tau, gap)


def _smoothed(
    rows: Dense | Compact, tau: float, guess: np.ndarray, band: int
) -> tuple[np.ndarray, np.ndarray]:
    """A better guess and its residuals, by Newton steps on a loss whose corner is rounded less and less."""
    residuals = rows.y - rows.times(guess)
    loss, size = check_loss(residuals, tau), len(residuals)
    for share in (0.2, 0.08, 0.04):
        sizes = np.abs(residuals)
        width = np.quantile(sizes[:: size // 5000 | 1], max(share * min(tau, 1 - tau), band / size / 2))
        near = rows.take(np.flatnonzero(sizes <= width))
        hessian = near.gram(np.ones(len(near.y)))
        if not width or not hessian.any():
            break
        hessian.flat[:: len(guess) + 1] += 0.01 * np.median(hessian.diagonal()) + 1e-9 * hessian.trace()
        step = np.linalg.solve(hessian, rows.sums(np.clip(residuals, -width, width) + (2 * tau - 1) * width))
        change = rows.times(step)
        for length in (1.0, 0.25):
            after = residuals - length * change
            if (lower := check_loss(after, tau)) <= loss:
                guess, residuals, loss = guess + length * step, after, lower
                break
    return guess, residuals


def _solver(gram: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    if len(gram) <= WIDE:
        return np.linalg.inv(gram).dot
    from scipy.linalg import lu_factor, lu_solve

    with factorising(len(gram)):
        return partial(lu_solve, lu_factor(gram, check_finite=False), check_finite=False)


def _longest(a: np.ndarray, a_step: np.ndarray, b: np.ndarray, b_step: np.ndarray) -> float:
    """The share of a step, up to all, that keeps both positive."""
    return 0.9995 / max(-(a_step / a).min(), -(b_step / b).min(), 0.9995)
