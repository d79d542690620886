"""Finding start values.

Given the others, the parameters that enter linearly follow from least squares (Golub and Pereyra, 1973). So
only the others are searched: on a grid, and then downhill from its best points.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.formula.design import Batch
from abline.formula.syntax import Call
from abline.models.nls.curve import Curve, is_linear_in
from abline.models.nls.profile import Search
from abline.models.nls.standard import CURVES, arguments_of, self_started
from abline.numerics.nonlinear import Point, minimise
from abline.numerics.scatter import scatter

MOST_ROWS = 2000
TRIED = 3  # of the grid's best points
MULTIPLES = 10.0 ** np.arange(-12, 6.5, 0.5)


@dataclass(frozen=True)
class Projection:
    """The sum of squares, with the linear parameters at their best."""

    search: Search
    batch: Batch

    @classmethod
    def of(cls, search: Search, batch: Batch) -> "Projection":
        return cls(search, batch.take(np.flatnonzero(scatter(range(len(batch))) * len(batch) < MOST_ROWS)))

    @cached_property
    def linear(self) -> np.ndarray:
        curve, chosen = self.search.curve, list[str]()
        for name, unbounded in zip(
            curve.names, np.isinf(self.search.lower) & np.isinf(self.search.upper), strict=True
        ):
            if unbounded and is_linear_in(curve.expression, {*chosen, name}):
                chosen.append(name)
        return np.isin(curve.names, chosen)

    def completed(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, and the residuals, which are infinite where the curve is undefined."""
        problem = self.search.problem(self.batch)
        at = np.where(self.linear, 0.0, np.clip(at, problem.lower, problem.upper))
        residuals = problem.residuals(at)
        if self.linear.any() and np.isfinite(residuals).all():
            columns = problem.jacobian(at)[:, self.linear]
            sizes = np.abs(columns).max(axis=0)
            if not ((sizes > 1e-140) & (sizes < 1e140)).all():
                return at, np.full(len(residuals), np.inf)
            at[self.linear] = np.linalg.lstsq(columns / sizes, -residuals, rcond=1e-10)[0] / sizes
            residuals = residuals + columns @ at[self.linear]
        return at, np.nan_to_num(residuals, nan=np.inf, posinf=np.inf, neginf=np.inf)

    def ranked(self, points: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The best first, without those at which the curve is undefined."""
        sizes = np.array([np.linalg.norm(self.completed(at)[1]) for at in points])
        return [points[k] for k in np.argsort(sizes, kind="stable") if sizes[k] < np.inf]

    def refined(self, at: np.ndarray) -> np.ndarray:
        from scipy.optimize import least_squares

        (at, residuals), free = self.completed(at), np.flatnonzero(~self.linear)
        if not free.size or not (size := np.linalg.norm(residuals)):
            return at
        units = np.where(at[free] != 0, np.abs(at[free]), 1.0)

        def moved(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            trial = at.copy()
            trial[free] = step * units
            return self.completed(trial)

        found = least_squares(
            lambda step: np.clip(moved(step)[1] / size, -1e10, 1e10),
            at[free] / units,
            method="lm",
            x_scale="jac",
            max_nfev=30 * (len(free) + 1),
        )
        return moved(found.x)[0]


def from_grids(search: Search, batch: Batch, calls: Sequence[Call], wanted: Collection[str]) -> Point | None:
    """Where the search ends from the standard curves' own grids of the `wanted` parameters."""
    projection, names, points = Projection.of(search, batch), search.curve.names, [search.start]
    with np.errstate(all="ignore"):
        for call in calls:
            curve, arguments, own = CURVES[call.function], arguments_of(call), self_started(call)
            inputs = [
                Curve(arguments[slot], names).values(projection.batch, points[0]) for slot in curve.inputs
            ]
            known = np.isfinite(inputs).all(axis=0)  # a dose of zero has no logarithm
            if not known.any():
                return None
            grid = np.array(list(curve.grid(projection.batch.y[known], *(x[known] for x in inputs))))
            trials = np.tile(points[0], (len(grid), 1))
            for slot, values in zip(curve.searched, grid.T, strict=True):
                if own.get(slot) in wanted:
                    trials[:, names.index(own[slot])] = values
            points = projection.ranked(list(np.unique(trials, axis=0))) or points
        return _best(projection, batch, points)


def from_multiples(search: Search, batch: Batch) -> Point | None:
    """The same for any curve, with each parameter in turn at other sizes, and at values of the columns."""
    projection, points = Projection.of(search, batch), [search.start]
    columns = [own for key in batch.design.layout.kinds if isinstance(own := batch[key], np.ndarray)]
    places = [value for column in columns for value in np.quantile(column, [0.1, 0.3, 0.5, 0.7, 0.9])]
    free = np.flatnonzero(~projection.linear)
    with np.errstate(all="ignore"):
        for k in [*free, *free] if len(free) > 1 else free:
            values = (search.start[k] or 1.0) * MULTIPLES
            trials = np.tile(points[0], (2 * len(values) + len(places) + 1, 1))
            trials[1:, k] = [*values, *-values, *places]
            points = projection.ranked(list(trials)) or points
        return _best(projection, batch, points)


def _best(projection: Projection, batch: Batch, points: Sequence[np.ndarray]) -> Point | None:
    """A minimum counts only if the search has seen nothing lower."""
    problem, lowest = projection.search.problem(batch), None
    for start in _distinct(projection, points):
        if problem.size(start) == np.inf:
            continue
        point = minimise(problem, start)
        if lowest is None or point.size < lowest.size * (1 + 1e-6 if point.converged else 1):
            lowest = point
        if lowest.converged:
            break
    return lowest


def _distinct(projection: Projection, points: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """The best few, refined. Among those that fit equally, the grid's order decides."""
    refined = [projection.refined(at) for at in projection.ranked(points[:TRIED])]
    sizes = [float(np.linalg.norm(projection.completed(at)[1])) for at in refined]
    while refined:
        best = next(k for k, size in enumerate(sizes) if size <= min(sizes) * (1 + 1e-6))
        sizes.pop(best)
        yield refined.pop(best)
