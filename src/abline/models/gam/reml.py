"""Smoothing parameters by Newton's method on the Laplace approximation to REML (Wood, 2011)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from abline.models.gam.penalised import GaussianProblem, LikelihoodProblem, Optimum

MOST_STEPS, MOST_HALVINGS = 200, 25
LONGEST_STEP = 5.0
TOLERANCE = 1e-6  # on the derivatives in log λ, which are in units of half a degree of freedom
STALLED = 1e-3  # with derivatives below this, a step that gains nothing has met rounding error
NOISE = 1e-7
STRAIGHT = 0.02  # degrees of freedom beyond the line


@dataclass(frozen=True)
class Choice:
    """The fit at some log λ, with the criterion there and its derivatives.

    Attributes:
        directions: Coefficients × smooths: their derivatives in log λ.
    """

    logs: np.ndarray
    optimum: Optimum
    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    directions: np.ndarray
    converged: bool = False


class Criterion:
    """Minus the restricted log-likelihood, up to a constant, with any free dispersion profiled out.

    Args:
        roughness: Smooths × coefficients: the diagonal of each penalty.
        ridge: A further diagonal penalty that does not change.
    """

    def __init__(
        self,
        problem: GaussianProblem | LikelihoodProblem,
        roughness: np.ndarray,
        ridge: np.ndarray,
        free_dispersion: bool,
    ) -> None:
        self.problem, self.roughness, self.ridge = problem, roughness, ridge
        self.ranks = (roughness > 0).sum(axis=1)
        self.contrasts = problem.rows - (roughness.shape[1] - int(self.ranks.sum())) if free_dispersion else 0
        # λ shrinks a column by half at about this value.
        sizes = np.maximum(problem.gram.diagonal(), 1e-9 * problem.gram.diagonal().max(initial=0))
        halving = [np.log(sizes[row > 0] / row[row > 0]) for row in roughness]
        self.start = np.array([np.median(logs) for logs in halving])
        self.lowest = np.array([logs.min() - 25 for logs in halving])
        self.highest = np.array([logs.max() + 22 for logs in halving])

    def solve(self, logs: np.ndarray, near: Optimum | None = None) -> Optimum:
        return self.problem.solve(np.exp(logs) @ self.roughness + self.ridge, near)

    def value(self, logs: np.ndarray, optimum: Optimum) -> float:
        misfit = self.contrasts * math.log(optimum.objective) if self.contrasts else optimum.objective
        return (misfit - self.ranks @ logs) / 2 - float(np.log(optimum.root.diagonal()).sum())

    def examine(self, logs: np.ndarray, optimum: Optimum) -> Choice:
        penalties, inverse = np.exp(logs)[:, None] * self.roughness, optimum.inverse
        forces = penalties * optimum.coefficients
        directions = -inverse @ forces.T
        slope = forces @ optimum.coefficients
        curve = np.diag(slope) + 2 * forces @ directions
        if self.contrasts:
            scale = self.contrasts / optimum.objective
            slope, curve = scale * slope, scale * (curve - np.outer(slope, slope / optimum.objective))
        traces = penalties @ inverse.diagonal()
        if (drift := self.problem.drift(optimum, directions)) is None:
            curve += np.diag(traces) - penalties @ inverse**2 @ penalties.T
        else:
            traces = traces + drift.pull @ directions
            changes = np.array(
                [inverse @ (g + np.diag(p)) for g, p in zip(drift.grams, penalties, strict=True)]
            )
            pulled = inverse @ drift.pull
            mixed = (penalties * pulled) @ directions
            second = np.array([pulled @ g for g in drift.grams]) @ directions + mixed + mixed.T
            curve += np.diag(traces) + drift.bend - second - np.einsum("jab,kba->jk", changes, changes)
        gradient = (slope + traces - self.ranks) / 2
        return Choice(logs, optimum, self.value(logs, optimum), gradient, (curve + curve.T) / 4, directions)

    def fixed(self, logs: np.ndarray) -> Choice:
        """The fit at given values, which are taken as known."""
        optimum, none = self.solve(logs), np.zeros(len(logs))
        directions = np.zeros((len(optimum.coefficients), len(logs)))
        return Choice(logs, optimum, math.nan, none, np.diag(none), directions, optimum.converged)

    def minimise(self) -> Choice:
        if not len(self.start):
            return self.fixed(self.start)
        here = self.examine(self.start, self.solve(self.start))
        for _ in range(MOST_STEPS):
            pinned = np.where(here.gradient > 0, here.logs <= self.lowest, here.logs >= self.highest)
            steepest = np.abs(here.gradient[~pinned]).max(initial=0)
            if steepest < TOLERANCE:
                break
            there = self._descend(here, ~pinned & (np.abs(here.gradient) > TOLERANCE / 10))
            if there is None or (there.value >= here.value and steepest < STALLED):
                break
            here = there
        return replace(here, converged=here.optimum.converged and steepest < STALLED)

    def _descend(self, here: Choice, moving: np.ndarray) -> Choice | None:
        values, vectors = np.linalg.eigh(here.hessian[np.ix_(moving, moving)])
        values = np.maximum(np.abs(values), 1e-9 * np.abs(values).max() + 1e-300)
        step = np.zeros(len(moving))
        step[moving] = -vectors @ (here.gradient[moving] @ vectors / values)
        step *= min(1.0, LONGEST_STEP / np.abs(step).max())
        # Towards a straight line the criterion flattens as 1/λ, and Newton's step would stay at 1 for ever.
        shrunk = np.exp(here.logs) * (self.roughness @ here.optimum.inverse.diagonal())
        straightening = (self.ranks - shrunk < STRAIGHT) & (np.abs(step - 1) < 0.1)
        steps = [np.where(straightening, LONGEST_STEP, step)] if straightening.any() else []
        for trial in [*steps, *(step * 0.5**k for k in range(MOST_HALVINGS))]:
            logs = np.clip(here.logs + trial, self.lowest, self.highest)
            try:
                optimum = self.solve(logs, here.optimum)
            except np.linalg.LinAlgError:
                continue
            if optimum.converged and self.value(logs, optimum) < here.value + NOISE:
                return self.examine(logs, optimum)
        return None


def corrected_edf(choice: Choice, roughness: np.ndarray, dispersion: float) -> float:
    """The degrees of freedom that the uncertainty of λ adds for AIC (Wood, Pya and Säfken, 2016)."""
    optimum = choice.optimum
    values, vectors = np.linalg.eigh(choice.hessian)
    if not (values > 0).any() or not dispersion:
        return 0.0
    values, vectors = values[values > 0], vectors[:, values > 0]
    moves = choice.directions @ vectors
    first = np.einsum("ij,ij->j", moves, optimum.gram @ moves) @ (1 / values) / dispersion
    # The change in the covariance's root. A weak prior on log λ keeps it finite for a straight line.
    inverse, penalties = optimum.inverse, vectors.T @ (np.exp(choice.logs)[:, None] * roughness)
    overlap = inverse * (inverse @ optimum.gram @ inverse)
    second = np.einsum("ij,ij->i", penalties @ overlap, penalties) @ (1 / (values + 0.1)) / 4
    return float(first + second)
