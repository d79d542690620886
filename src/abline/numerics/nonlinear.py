"""Nonlinear least squares: SciPy's searches, then a test of our own that they ended at a minimum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

EPSILON = float(np.finfo(float).eps)
OFFSET = 1e-5  # the greatest relative offset at a minimum
OFFSET_AT_CORNER = 1e-3
SINGULAR = 1e-11
EVALUATIONS = 500  # for each parameter


@dataclass(frozen=True)
class Problem:
    """Minimise the squares of `residuals`, which are fit − response. A norm below `floor` is rounding."""

    residuals: Callable[[np.ndarray], np.ndarray]
    jacobian: Callable[[np.ndarray], np.ndarray]
    lower: np.ndarray
    upper: np.ndarray
    floor: float
    has_corners: bool = False

    def size(self, parameters: np.ndarray) -> float:
        inside = ((self.lower <= parameters) & (parameters <= self.upper)).all()
        size = float(np.linalg.norm(self.residuals(parameters))) if inside else np.inf
        return size if np.isfinite(size) else np.inf


@dataclass(frozen=True)
class Point:
    """Some parameters, and the linear least-squares problem that the model is near them.

    Attributes:
        size: The residuals' norm.
        free: Which parameters are not pressed against a bound.
        root: Parameters × free ones, with `root @ root.T` the inverse of J'J.
        effects: The residuals' coordinates in the tangent plane, which vanish at a minimum.
        tangled: Which parameters have derivatives that are zero, not finite, or dependent on the others'.
        corner: Whether it is a minimum at a corner of the model.
    """

    parameters: np.ndarray
    size: float
    free: np.ndarray
    root: np.ndarray
    effects: np.ndarray
    tangled: np.ndarray
    converged: bool
    corner: bool = False

    @classmethod
    def at(cls, problem: Problem, parameters: np.ndarray) -> Point:
        residuals, jacobian = problem.residuals(parameters), problem.jacobian(parameters)
        pull, size = residuals @ jacobian, problem.size(parameters)
        free = ~(((parameters <= problem.lower) & (pull > 0)) | ((parameters >= problem.upper) & (pull < 0)))
        lengths = np.linalg.norm(jacobian, axis=0)
        tangled, root = free & ~((lengths > 0) & (lengths < np.inf)), np.zeros((len(free), free.sum()))
        if tangled.any() or size == np.inf:
            return cls(parameters, size, free, root, root[0], tangled, False)
        left, values, right = np.linalg.svd(jacobian[:, free] / lengths[free], full_matrices=False)
        tangled[free] = np.linalg.norm(right[values < SINGULAR], axis=0) > 1e-3
        root[free] = right.T / np.maximum(values, SINGULAR) / lengths[free, None]
        effects = residuals @ left
        # Bates and Watts (1981): the step left to take, as a share of the confidence region's radius.
        radius = size * np.sqrt(len(free) / max(len(residuals) - len(free), 1))
        floor = problem.floor + 4 * EPSILON * np.abs(parameters[free]) @ lengths[free]
        converged = not tangled.any() and np.linalg.norm(effects) <= OFFSET * radius + floor
        return cls(parameters, size, free, root, effects, tangled, bool(converged))


def minimise(problem: Problem, start: np.ndarray) -> Point:
    """A minimum or, failing that, the lowest point reached."""
    found = []
    with np.errstate(all="ignore"):
        for method in ("trf",) if np.isfinite([problem.lower, problem.upper]).any() else ("lm", "trf"):
            point = _polished(problem, _searched(problem, start, method))
            if not point.converged and problem.has_corners and not point.tangled.any():
                point = _at_corner(problem, point)
            if point.converged:
                return point
            found.append(point)
    return min(found, key=lambda point: point.size)


def _searched(problem: Problem, start: np.ndarray, method: str) -> np.ndarray:
    """Parameters and residuals are made to be near 1, since SciPy's tolerances are not free of units."""
    from scipy.optimize import least_squares

    size = problem.size(start)
    if size <= problem.floor:
        return start
    lengths = np.linalg.norm(problem.jacobian(start), axis=0)
    units = np.where(start != 0, np.abs(start), np.where(lengths > 0, size / lengths, 1.0))
    result = least_squares(
        lambda at: np.clip(np.nan_to_num(problem.residuals(at * units) / size, nan=np.inf), -1e50, 1e50),
        start / units,
        lambda at: np.nan_to_num(problem.jacobian(at * units) * (units / size), posinf=0, neginf=0),
        (problem.lower / units, problem.upper / units),
        method,
        ftol=1e-14,
        xtol=1e-14,
        gtol=1e-14 if method == "lm" else None,
        x_scale="jac" if method == "lm" else 1.0,
        max_nfev=EVALUATIONS * len(start),
    )
    found = result.x * units
    for bound in (problem.lower, problem.upper):  # the search stays strictly inside
        moved = np.where(np.abs(found - bound) < 1e-9 * units, bound, found)
        if problem.size(moved) <= problem.size(found) * (1 + 1e-9):
            found = moved
    return found


def _polished(problem: Problem, parameters: np.ndarray) -> Point:
    """Gauss–Newton steps, which go on gaining digits after the sum of squares has ceased to show it."""
    point = Point.at(problem, parameters)
    for _ in range(20):
        if point.tangled.any() or np.linalg.norm(point.effects) <= 1e-11 * point.size:
            break
        step = point.root @ point.effects
        after = Point.at(problem, np.clip(point.parameters - step, problem.lower, problem.upper))
        nearer = np.linalg.norm(after.effects) < np.linalg.norm(point.effects)
        if after.tangled.any() or not nearer or after.size > point.size * (1 + 1e-10) + problem.floor:
            break
        point = after
    return point


def _at_corner(problem: Problem, point: Point) -> Point:
    """Search without derivatives. At a minimum, some mixture of the gradients around it is zero."""
    from scipy.optimize import minimize, nnls

    parameters, rank = point.parameters, point.root.shape[1]
    radius = point.size / np.sqrt(len(problem.residuals(parameters)))
    axes, random = point.root * radius, np.random.default_rng(0)
    for _ in range(5):
        simplex = np.vstack([np.zeros(rank), np.linalg.qr(random.normal(size=(rank, rank))).Q])
        step = minimize(
            lambda step, origin=parameters: problem.size(origin + axes @ step) / point.size,
            simplex[0],
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": 1e-8, "fatol": 1e-14, "maxfev": 1000 * rank},
        ).x
        parameters = parameters + axes @ step
        if (smooth := _polished(problem, parameters)).converged:
            return smooth
        around = parameters + 1e-5 * random.normal(size=(10 * rank, rank)) @ axes.T
        gradients = np.array([problem.residuals(at) @ problem.jacobian(at) @ point.root for at in around])
        mixing = np.vstack([np.nan_to_num(gradients.T / radius, nan=1e9), np.ones(len(around))])
        if nnls(mixing, np.eye(rank + 1)[-1])[1] < OFFSET_AT_CORNER:
            found = Point.at(problem, parameters)
            return replace(found, converged=not found.tangled.any(), corner=True)
    return point
