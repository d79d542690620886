"""Estimating the covariance matrices of a linear mixed model's random effects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from abline.numerics.covariance.charts import Block, Charts, unit_covariances
from abline.numerics.covariance.descent import FLAT, Minimum, Objective, minimise
from abline.numerics.covariance.effects import Overlap, Solved, System
from abline.numerics.covariance.profile import Profile
from abline.numerics.covariance.strata import Stratified

Solution = tuple[list[np.ndarray], Solved, Profile]

START = 2.0
DEPENDENT = 1e-10
LEVEL, VISIBLE_CHANGE = 1e-5, 0.01  # a curvature of the deviance, and a relative slope of a variance


@dataclass(frozen=True)
class Components:
    """The estimate.

    Attributes:
        roots: Λ for each factor. A direction without variance is a column of zeros.
        derivatives: Matrices D, one for each independent error in the estimate. If coefficients c are in the
            profile's whitened coordinates, one standard error changes their covariance by c D c'.
        ridge: Whether other estimates are as likely, and give the coefficients another covariance.
        simulation_error: The standard error of the log-likelihood, if it was simulated.
    """

    roots: Sequence[np.ndarray]
    solved: Solved
    profile: Profile
    derivatives: np.ndarray
    converged: bool
    search: Search
    point: np.ndarray
    ridge: bool = False
    simulation_error: float = 0.0


class Search:
    """A point is the `charts`' parameters, and then any of the strata."""

    def __init__(
        self,
        system: System,
        blocks: Sequence[Block],
        rows: int,
        reml: bool,
        start: float,
        strata: Stratified | None = None,
    ) -> None:
        self.system, self.blocks, self.rows, self.reml, self.strata = system, blocks, rows, reml, strata
        widths = [overlap.blocks.shape[1] for overlap in _own(system.overlaps)]
        self.charts = Charts(blocks, [start * np.eye(width) for width in widths])
        self.size = len(self.charts.centre)
        self.latest: tuple[np.ndarray, Solution] | None = None
        self.of_determinant, self.of_products = np.zeros(0), np.zeros((0, 1, 1))

    def on(self, system: System) -> Search:
        """The same coordinates, with another way to solve."""
        other = Search(system, self.blocks, self.rows, self.reml, START)
        other.charts = self.charts
        return other

    def run(self) -> Minimum:
        logs = np.zeros(self.strata.count - 1 if self.strata else 0)
        return minimise(self.recentre, np.append(self.charts.centre, logs))

    def finish(self, minimum: Minimum) -> Components:
        roots, solved, profile = self.solve(minimum.point)
        found = Components(roots, solved, profile, np.zeros(0), minimum.converged, self, minimum.point)
        if not minimum.converged:
            return found
        # The delta method on the observed information; σ's error is independent of the others here.
        curvatures, axes = np.linalg.eigh(minimum.hessian)
        changes = np.tensordot(axes.T, self._covariance_slopes(minimum.point, roots, solved, profile), 1)
        known = curvatures > 100 * FLAT * curvatures.max(initial=1.0)
        derivatives = changes[known] * np.sqrt(2 / curvatures[known])[:, None, None]
        of_sigma = np.eye(len(profile.root)) * np.sqrt(2 / profile.df)
        ridge = bool(np.abs(changes[curvatures < LEVEL]).max(initial=0) > VISIBLE_CHANGE)
        return replace(found, derivatives=np.concatenate([derivatives, [of_sigma]]), ridge=ridge)

    def recentre(self, point: np.ndarray) -> tuple[Objective, np.ndarray]:
        self.charts, self.latest = Charts(self.blocks, self.charts.roots(point)), None
        return self.objective, np.append(self.charts.centre, point[self.size :])

    def solve(self, point: np.ndarray) -> Solution:
        if self.latest and np.array_equal(self.latest[0], point):
            return self.latest[1]
        roots, self.latest = self.charts.roots(point), None  # a factor may be too large to hold two of
        if self.strata:
            solved, self.of_determinant, self.of_products = self.strata.solve(roots, point[self.size :])
        else:
            solved = self.system.solve(roots)
        profile = Profile.of(solved.products, solved.log_determinant, self.rows, self.reml)
        self.latest = point.copy(), (roots, solved, profile)
        return self.latest[1]

    def objective(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The deviance with β and σ profiled out, and its gradient."""
        profile = self.solve(point)[2]
        return profile.deviance, self._gradient(point, profile)

    def with_sigma(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The same, with log σ as a last parameter."""
        profile = self.solve(point[:-1])[2]
        ratio = profile.variance * math.exp(-2 * point[-1])
        held = replace(profile, shares=np.append(profile.shares[:-1], profile.df * ratio))
        gradient = np.append(self._gradient(point[:-1], held), 2 * profile.df * (1 - ratio))
        return profile.deviance + profile.df * (ratio - 1 - math.log(ratio)), gradient

    def _gradient(self, point: np.ndarray, profile: Profile) -> np.ndarray:
        (roots, solved, _), weighed, halves = self.solve(point), profile.counted, []
        for root, scores, trace in zip(roots, solved.scores, solved.traces, strict=True):
            flat = (weighed @ scores).reshape(len(root), -1)
            halves.append(trace - flat @ flat.T @ root)
        gradient = 2 * self.charts.pull(point, halves)
        if not self.strata:
            return gradient
        return np.append(gradient, self.of_determinant + np.tensordot(self.of_products, weighed.T @ weighed))

    def _covariance_slopes(
        self, point: np.ndarray, roots: Sequence[np.ndarray], solved: Solved, profile: Profile
    ) -> np.ndarray:
        """For each parameter, the derivative of the whitened coefficients' covariance, with σ profiled."""
        p, gradients = len(profile.root), []
        for root, scores in zip(roots, solved.scores, strict=True):
            flat = (profile.whitener.T @ scores).reshape(len(root) * (p + 1), -1)
            sums = (flat @ flat.T).reshape(len(root), p + 1, len(root), p + 1).transpose(1, 3, 0, 2)
            gradients.append((sums + sums.swapaxes(2, 3)) @ root)
        changes = self.charts.pull(point, gradients).transpose(2, 0, 1)
        if self.strata:
            changes = np.concatenate([changes, -profile.whitener.T @ self.of_products @ profile.whitener])
        return changes[:, :p, :p] - changes[:, p:, p:] * np.eye(p)


def estimate(
    system: System,
    blocks: Sequence[Block],
    rows: int,
    reml: bool,
    starts: Sequence[float],
    strata: Stratified | None = None,
) -> Components:
    """The best of the minima that are reached from these standard deviations."""
    best: tuple[Search, Minimum] | None = None
    for start in starts:
        search = Search(system, blocks, rows, reml, start, strata)
        found = search.run()
        if best is None or (
            found.converged and (not best[1].converged or found.value < best[1].value - 1e-6)
        ):
            best = search, found
    assert best is not None
    return best[0].finish(best[1])


def confounded(
    overlaps: Sequence[Overlap], blocks: Sequence[Block], rows: int, residual: bool = True
) -> tuple[list[int], bool]:
    """The blocks with a parameter that V does not determine, and whether σ, if it has one, is among those.

    V is linear in the variances and covariances, so they are identified if its derivatives are independent.
    """
    own = _own(overlaps)
    owners, units = [], [[] for _ in own]  # type: ignore[var-annotated]
    for place, factor, unit in unit_covariances(blocks, [overlap.blocks.shape[1] for overlap in own]):
        units[factor].append((len(owners), unit))
        owners.append(place)
    gram = np.full((len(owners) + 1,) * 2, float(rows))
    for overlap in overlaps:
        (a, first), (b, second) = (map(np.array, zip(*units[f], strict=True)) for f in overlap.factors)
        flat = overlap.blocks.reshape(len(overlap.blocks), -1)
        sums = (flat.T @ flat).reshape(overlap.blocks.shape[1:] * 2)
        gram[np.ix_(a, b)] = np.tensordot(
            np.tensordot(first, sums, ([1, 2], [0, 2])), second, ([1, 2], [1, 2])
        )
        gram[np.ix_(b, a)] = gram[np.ix_(a, b)].T
        if overlap.factors[0] == overlap.factors[1]:
            gram[a, -1] = gram[-1, a] = np.tensordot(first, overlap.blocks.sum(axis=0))
    if not residual:
        gram[-1, :-1] = gram[:-1, -1] = 0.0
    scales = np.sqrt(np.maximum(gram.diagonal(), DEPENDENT * rows))
    values, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
    involved = np.linalg.norm(vectors[:, values < DEPENDENT], axis=1) > 1e-4
    return sorted({owners[k] for k in np.flatnonzero(involved[:-1])}), bool(involved[-1])


def _own(overlaps: Sequence[Overlap]) -> list[Overlap]:
    return [overlap for overlap in overlaps if overlap.factors[0] == overlap.factors[1]]
