"""Maximising the likelihood by Fisher scoring, and refusing what the data cannot identify."""

from collections.abc import Iterator

import numpy as np

from abline.models.sem.problem import Problem, State
from abline.models.sem.ram import MEAN
from abline.numerics.bfgs import updated_inverse
from abline.numerics.line_search import step_halving
from abline.results.errors import AblineError
from abline.results.wording import count, listing

MOST_ITERATIONS, RESTARTS = 400, 6
CONVERGED, STALLED = 1e-17, 1e-11  # twice the gain of one more step, for an average row
NEAR = 1e-3  # from here on the steps learn the curvature that Fisher's information misses
FLAT = 1e-11  # the least eigenvalue of an information matrix with unit diagonal
RUNAWAY = 1e4  # in standard units


def maximise(problem: Problem) -> State:
    _require_identified(problem)
    best = None
    for start in _starts(problem):
        state, converged = _climb(problem, start)
        # A maximum that is lower than a point seen on another climb is only a local one.
        if converged and (best is None or state.loglik > best.loglik - 1e-8):
            return state
        best = state if best is None or state.loglik > best.loglik else best
    if best is None:
        raise AblineError(
            "The model cannot imply a positive definite covariance matrix. Check its fixed values: a "
            "variance may be fixed at zero or below, or a covariance too high."
        )
    sizes = np.abs(problem.span @ (best.point - problem.start)) * (problem.cells.kind != MEAN)
    raise AblineError(
        f"The fit did not converge: {_names(problem, sizes >= 0.1 * sizes.max())} grow without settling. The "
        "data hardly determine them: a factor's indicators may be nearly uncorrelated, or its first one "
        "weak. Simplify the model, or put the strongest indicator first."
    )


def covariance_root(problem: Problem, state: State, observed: bool) -> np.ndarray:
    """A square root of the covariance of the point, from the expected or the observed information."""
    information = problem.information(state.slopes, state.precision)
    root, flat = _inverse_root(information)
    if flat.size:
        raise AblineError(
            f"These data do not identify {_involved(problem, flat)}: other values fit as well. A factor with "
            "two indicators must correlate with another variable, and a factor's variance must not be zero."
        )
    if observed and root.size:
        # Differences along directions of equal expected information need no tuning of the step.
        step = 1e-5 / np.maximum(np.abs(root).max(axis=0), 1.0)
        ends = [[problem.at(state.point + side * way) for way in (root * step).T] for side in (-1, 1)]
        scores = np.array([[end.score if end else np.nan * state.score for end in row] for row in ends])
        curvature = np.nan_to_num((scores[0] - scores[1]) @ root / (2 * step[:, None]))
        correction, flat = _inverse_root((curvature + curvature.T) / 2, 1e-7)
        if flat.size:
            raise AblineError(f"The observed values do not identify {_involved(problem, root @ flat)}.")
        root = root @ correction
    return root / np.sqrt(problem.moments.size)


def _require_identified(problem: Problem) -> None:
    """At a point with nothing special about it, no direction may leave the moments unchanged."""
    structure, random = problem.structure, np.random.default_rng(0)
    try:
        implied = problem.implied(problem.start + random.uniform(0.1, 0.3, len(problem.start)))
    except np.linalg.LinAlgError:
        raise AblineError(
            "The fixed paths form a loop with no equilibrium. Free one, or change its value."
        ) from None
    slopes = implied.slopes(problem.cells)
    # Large means make slopes and intercepts look alike, though they are told apart.
    slopes.w[:] /= np.where(problem.cells.kind == MEAN, 1.0, max(np.abs(implied.mean).max(), 1.0))
    with np.errstate(all="ignore"):
        flat = _inverse_root(np.nan_to_num(problem.information(slopes, np.eye(implied.width))))[1]
    if flat.size:
        raise AblineError(
            f"The model is not identified: {_involved(problem, flat)} can change without changing the fit, "
            f"so it needs {count(flat.shape[1], 'more constraint')}. Fix or equate some of them"
            + (
                ". Each latent variable needs a fixed loading or variance, and three indicators or two and a "
                "relation to another variable."
                if structure.latent
                else ", or remove a path."
            )
        )


def _starts(problem: Problem) -> Iterator[State]:
    random, variances = np.random.default_rng(0), problem.span.T @ problem.cells.variance
    for attempt in range(RESTARTS):
        point = problem.start * random.normal(1, 0.15 * attempt, len(problem.start))
        for extra in (0, *4.0 ** np.arange(-1, 12)):
            try:
                state = problem.at(problem.with_fitted_means(point + extra * variances))
            except np.linalg.LinAlgError:
                state = None
            if state:
                yield state
                break


def _climb(problem: Problem, state: State) -> tuple[State, bool]:
    """Scoring converges only linearly under misfit or missing values, so near the top BFGS refines it."""
    learned = None
    for _ in range(MOST_ITERATIONS):
        inverse = learned
        if inverse is None:
            root = _inverse_root(problem.information(state.slopes, state.precision))[0]
            inverse = root @ root.T
        step = inverse @ state.score
        gain = float(step @ state.score)
        if gain < CONVERGED:
            return state, True
        moved = _line_search(problem, state, step, gain)
        if moved is None:
            if learned is None or gain < STALLED:
                return state, gain < STALLED
            learned = None
            continue
        if (
            np.abs(problem.span @ (moved.point - problem.start))[problem.cells.kind != MEAN].max(initial=0)
            > RUNAWAY
        ):
            return moved, False
        change = state.score - moved.score
        learned = updated_inverse(inverse, moved.point - state.point, change) if gain < NEAR else None
        state = moved
    return state, False


def _line_search(problem: Problem, state: State, step: np.ndarray, gain: float) -> State | None:
    rounding = 1e-14 * (1 + abs(state.loglik))

    def attempt(length: float) -> State | None:
        moved = problem.at(state.point + length * step)
        return moved if moved and moved.loglik >= state.loglik + 0.1 * length * gain - rounding else None

    return step_halving(attempt, most=30)


def _inverse_root(information: np.ndarray, least: float = FLAT) -> tuple[np.ndarray, np.ndarray]:
    """A root of the pseudo-inverse, and the directions without information."""
    sizes = np.sqrt(np.where(information.diagonal() > 1e-24, information.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
    kept = values > least
    return vectors[:, kept] / np.sqrt(values[kept]) / sizes[:, None], vectors[:, ~kept]


def _involved(problem: Problem, flat: np.ndarray) -> str:
    shares = np.linalg.norm(problem.span @ flat, axis=1)
    return _names(problem, shares > 1e-3 * shares.max())


def _names(problem: Problem, chosen: np.ndarray) -> str:
    return listing((problem.structure.rows[place].name for place in np.flatnonzero(chosen)), most=12)
