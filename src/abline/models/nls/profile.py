"""A curve with its start and bounds, and the profile of its sum of squares."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abline.formula.design import Batch
from abline.models.nls.curve import Curve
from abline.numerics.nonlinear import Problem, minimise

ROUNDING = 1e-14  # of the residuals, relative to the response
MOST_STEPS = 40


@dataclass(frozen=True)
class Search:
    curve: Curve
    start: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def problem(self, batch: Batch, response: np.ndarray | None = None) -> Problem:
        y, curve = batch.y if response is None else response, self.curve
        roots = np.ones(len(batch)) if batch.weights is None else np.sqrt(batch.weights)
        return Problem(
            lambda at: (curve.values(batch, at) - y) * roots,
            lambda at: curve.jacobian(batch, at) * roots[:, None],
            self.lower,
            self.upper,
            ROUNDING * float(np.linalg.norm(y * roots)),
            curve.has_corners,
        )


def profile_end(problem: Problem, best: np.ndarray, k: int, step: float, size: float) -> float:
    """How far parameter k can go, in steps like `step`, until the least residual norm reaches `size`.

    It is the parameter's bound, perhaps infinite, if the norm never does; and NaN if the fits fail first.
    """
    from scipy.optimize import brentq

    bound = (problem.upper if step > 0 else problem.lower)[k]
    inner, others, stuck = best[k], np.delete(best, k), False
    for _ in range(MOST_STEPS):
        outer = min(inner + step, bound) if step > 0 else max(inner + step, bound)
        reached, found, sound = _least_with(problem, others, k, outer)
        if reached < size:
            if outer == bound:
                return float(bound)
            inner, others, step = outer, found, step * (1.0 if stuck else 2.0)
        elif sound:
            return brentq(
                lambda value, others=others: min(_least_with(problem, others, k, value)[0], 2 * size) - size,
                inner,
                outer,
                xtol=1e-10 * abs(step),
            )
        else:
            step, stuck = step / 2, True
    return np.nan if stuck else float(bound)


def _least_with(problem: Problem, others: np.ndarray, k: int, value: float) -> tuple[float, np.ndarray, bool]:
    """The least norm with parameter k at `value`, the other parameters there, and whether it is a minimum."""
    fixed = replace(
        problem,
        residuals=lambda at: problem.residuals(np.insert(at, k, value)),
        jacobian=lambda at: np.delete(problem.jacobian(np.insert(at, k, value)), k, axis=1),
        lower=np.delete(problem.lower, k),
        upper=np.delete(problem.upper, k),
    )
    with np.errstate(all="ignore"):
        size = fixed.size(others)
    if not len(others) or size == np.inf:
        return size, others, size < np.inf
    point = minimise(fixed, others)
    return point.size, point.parameters, point.converged
