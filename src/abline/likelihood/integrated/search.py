"""The maximum of an integrated likelihood over the coefficients, the covariances and any spread, jointly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from abline.likelihood.families import Gamma
from abline.likelihood.integrated.density import Density
from abline.likelihood.integrated.integral import Integral, Mode, find_mode, integrate
from abline.numerics.covariance.charts import ZERO, Block, Charts
from abline.numerics.covariance.descent import Effort, Minimum, Objective, approach, minimise
from abline.numerics.covariance.effects import Grouping, sums, times
from abline.numerics.covariance.penalised import Factorise, Penalised

EFFORT = Effort(aim=1e-11, converged=1e-9, difference=1e-5, central=False)
ROUGH = 1e-2  # a gain in deviance
RULES = (7, 11, 17, 25, 41, 65, 101, 161, 251)
AGREEMENT = 1e-3  # in standard errors, between the estimates under one rule and the next
DIFFERENCE = 1e-5


@dataclass(frozen=True)
class Grouped:
    """η = `base` + γ'`columns` + ZΛu.

    The columns are scaled so that a coefficient of 1 is a large step. For X that is the standard error of one
    row or, if it is more, of the estimate. For Z it is that of an average level.
    """

    density: Density
    base: np.ndarray
    columns: np.ndarray
    groupings: Sequence[Grouping]
    blocks: Sequence[Block]
    factorise: Factorise

    def loaded(self, roots: Sequence[np.ndarray]) -> list[Grouping]:
        """ZΛ."""
        return [replace(z, columns=root.T @ z.columns) for z, root in zip(self.groupings, roots, strict=True)]

    def information(self, z: Sequence[Grouping], weights: np.ndarray, penalised: Penalised) -> np.ndarray:
        """X'V⁻¹X, in the working linear model that has these weights."""
        weighed = self.columns * weights
        totals = [own.sums(weighed) for own in z]
        pairs = zip(totals, penalised.solve(totals), strict=True)
        return weighed @ self.columns.T - sum(np.tensordot(a, b, ([0, 2], [0, 2])) for a, b in pairs)


@dataclass(frozen=True)
class Parameters:
    """`spread` is the coefficient of μ² in a row's variance, if the family has one to estimate."""

    coefficients: np.ndarray
    roots: Sequence[np.ndarray]
    spread: float | None = None


@dataclass(frozen=True)
class Peak:
    """
    Attributes:
        hessian: Of the deviance, in the coefficients, the `charts`' parameters, and that of any spread.
        points: Of the quadrature; 1 is Laplace's method.
        accurate: False if even the longest rule disagreed with the one before.
    """

    parameters: Parameters
    density: Density
    mode: Mode
    loglik: float
    hessian: np.ndarray
    charts: Charts
    points: int
    converged: bool
    accurate: bool = True


class Search:
    """The gamma's spread is searched on the log scale, and 1/θ, which may be zero, as a variance is."""

    def __init__(self, problem: Grouped, start: Parameters) -> None:
        self.problem, self.points = problem, 1
        self.free, self.logarithmic = start.spread is not None, isinstance(problem.density.family, Gamma)
        self.unit = 1 / max(float(problem.density.outcome.y.mean()), 1.0)
        self.mode: Mode | None = None
        self.roots, self.curvatures = start.roots, np.ones(1)
        self.point = self._centred(start)

    def peak(self, points: int | None) -> Peak:
        """With so many points or, for None, with as many as change the estimates."""
        self.points, rules = points or 1, iter(RULES)
        if points is None:
            self.point = approach(self._recentre, self.point, self._guess, ROUGH)
            self.points = next(rules)
        while True:
            longer = None if points else next(rules, None)
            if longer:
                self.point = approach(self._recentre, self.point, self._guess, ROUGH)
                if not self._agrees(longer):
                    self.points = longer
                    continue
            found = minimise(self._recentre, self.point, EFFORT, self._guess)
            return self._finished(found, accurate=bool(points or longer))

    def _agrees(self, longer: int) -> bool:
        own = self.points
        try:
            with np.errstate(all="ignore"):
                value, gradient = self.objective(self.point)
                self.points = longer
                other, slope = self.objective(self.point)
                gap = slope - gradient
                distance = np.sum(gap**2 / (2 * np.maximum(np.abs(self.curvatures), 1.0))) ** 0.5
        except np.linalg.LinAlgError:
            return True  # the search will report it
        finally:
            self.points = own
        size = len(self.problem.base)
        return bool(distance < AGREEMENT and abs(other - value) < AGREEMENT * max(1.0, size / 1000))

    def _finished(self, found: Minimum, accurate: bool) -> Peak:
        self.point = found.point
        parameters = self.parameters(found.point)
        with np.errstate(all="ignore"):
            density, mode = self._mode(parameters)
        return Peak(
            parameters,
            density,
            mode,
            -found.value / 2,
            found.hessian,
            self.charts,
            self.points,
            found.converged,
            accurate,
        )

    def _centred(self, at: Parameters) -> np.ndarray:
        self.charts, last = Charts(self.problem.blocks, at.roots), []
        if at.spread is not None:
            root = math.sqrt(at.spread / self.unit)
            last = [math.log(at.spread) if self.logarithmic else math.asinh(root) if root > ZERO else 0.0]
        return np.concatenate([at.coefficients, self.charts.centre, last])

    def _recentre(self, point: np.ndarray) -> tuple[Objective, np.ndarray]:
        return self.objective, self._centred(self.parameters(point))

    def _spread(self, parameter: float) -> float:
        return math.exp(parameter) if self.logarithmic else self.unit * math.sinh(parameter) ** 2

    def parameters(self, point: np.ndarray) -> Parameters:
        p = len(self.problem.columns)
        roots = self.charts.roots(point[p : p + len(self.charts.centre)])
        return Parameters(point[:p], roots, self._spread(point[-1]) if self.free else None)

    def _mode(self, at: Parameters) -> tuple[Density, Mode]:
        problem, last = self.problem, self.mode
        density = problem.density if at.spread is None else problem.density.with_spread(at.spread)
        fixed = problem.base + at.coefficients @ problem.columns
        z, mode = problem.loaded(at.roots), None
        if last is not None:
            with suppress(np.linalg.LinAlgError):
                start = self._predicted(last, fixed, z, at.roots)
                mode = find_mode(density, fixed, z, problem.factorise, start)
        if mode is None:
            mode = find_mode(density, fixed, z, problem.factorise, [np.zeros((o.width, o.levels)) for o in z])
        self.mode, self.roots = mode, at.roots
        return density, mode

    def _predicted(
        self, last: Mode, fixed: np.ndarray, z: Sequence[Grouping], roots: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """The mode under the last one's quadratic model. Its factor serves again for nearby roots."""
        score = last.score - last.curvature * (fixed - last.eta)
        if not all(np.allclose(a, b, rtol=0.01, atol=1e-3) for a, b in zip(roots, self.roots, strict=True)):
            return self.problem.factorise(z, last.curvature).solve(sums(z, score))
        score -= last.curvature * times(z, last.effects)
        pulls = [total - own for total, own in zip(sums(z, score), last.effects, strict=True)]
        return [own + step for own, step in zip(last.effects, last.penalised.solve(pulls), strict=True)]

    def _integral(self, point: np.ndarray) -> Integral:
        (density, mode), change = self._mode(self.parameters(point)), None
        if self.free:
            below, above = (
                density.with_spread(self._spread(point[-1] + h)) for h in (-DIFFERENCE, DIFFERENCE)
            )
            change = below, above
        return integrate(density, mode, self.problem.groupings, self.points, change)

    def row_scores(self, point: np.ndarray) -> np.ndarray:
        """Each row's term in the log-likelihood's gradient: rows × parameters."""
        found, p = self._integral(point), len(self.problem.columns)
        pairs = zip(self.problem.groupings, found.of_z, strict=True)
        of_roots = [np.einsum("ai,bi->iab", z.columns, own) for z, own in pairs]
        terms = [
            (self.problem.columns * found.of_eta).T,
            self.charts.pull(point[p : p + len(self.charts.centre)], of_roots),
        ]
        return -np.column_stack([*terms, found.of_change / (2 * DIFFERENCE)] if self.free else terms)

    def objective(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        found, p = self._integral(point), len(self.problem.columns)
        of_roots = [z.columns @ own.T for z, own in zip(self.problem.groupings, found.of_z, strict=True)]
        gradient = [
            self.problem.columns @ found.of_eta,
            self.charts.pull(point[p : p + len(self.charts.centre)], of_roots),
            [np.sum(found.of_change) / (2 * DIFFERENCE)] if self.free else [],
        ]
        return 2 * found.value, 2 * np.concatenate(gradient)

    def _guess(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The working linear model's Hessian in the coefficients, and differences for the rest."""
        assert self.mode is not None
        mode, p, hessian = self.mode, len(self.problem.columns), np.empty((len(point),) * 2)
        hessian[:p, :p] = 2 * self.problem.information(mode.z, mode.curvature, mode.penalised)
        for place in range(p, len(point)):
            moved = self.objective(point + EFFORT.difference * np.eye(len(point))[place])[1]
            hessian[place] = hessian[:, place] = (moved - gradient) / EFFORT.difference
        self.curvatures = hessian.diagonal()
        return hessian
