"""Smoothing parameters by Newton's method on the Laplace approximation to REML (Wood, 2011)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy import special

from abline.likelihood.families import Gamma, NegativeBinomial
from abline.likelihood.solve import Maximum
from abline.models.gam.optimum import Optimum
from abline.models.glm.goodness import family_of, tally
from abline.numerics.line_search import step_halving

MOST_STEPS, MOST_HALVINGS, MOST_THETA_STEPS = 200, 25, 40
THETA_STEP, LARGEST_THETA = 0.01, 1e7  # the first is for differences in log θ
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
        maximum: The fit at some λ, whose coordinates the search keeps.
        roughness: (smooths, p): the diagonal of each penalty.
        halving: For each smooth, the log λ that would shrink each of its columns by half.
    """

    def __init__(self, maximum: Maximum, roughness: np.ndarray, halving: Sequence[np.ndarray]) -> None:
        family = family_of(maximum)
        self.on_columns, self.roughness = roughness, roughness @ np.square(maximum.point.frame.root)
        self.ranks = (roughness > 0).sum(axis=1)
        self.lowest = np.array([logs.min() - 25 for logs in halving])
        self.highest = np.array([logs.max() + 22 for logs in halving])
        rows, unpenalised = maximum.point.rows, maximum.point.frame.rank - int(self.ranks.sum())
        self.misfit: Callable[[float], tuple[float, float, float]] = _known_dispersion
        # With a small dispersion the gamma is as good as normal, and its own formula would lose digits.
        if isinstance(family, Gamma) and maximum.point.deviance > 1e-4 * rows:
            self.misfit = partial(_gamma_dispersion, rows, unpenalised)
        elif family.free_dispersion:
            self.misfit = partial(_normal_dispersion, rows - unpenalised)

    def solve(self, logs: np.ndarray, near: Maximum) -> Optimum:
        return Optimum.of(near.again(replace(near.problem, penalty=np.exp(logs) @ self.on_columns)))

    def value(self, logs: np.ndarray, optimum: Optimum) -> float:
        """½ (misfit + log|H + S| − log|S|₊), for the Hessian H and the penalty S."""
        misfit = self.misfit(optimum.objective)[0]
        return (misfit - self.ranks @ logs) / 2 - float(np.log(optimum.root.diagonal()).sum())

    def examine(self, logs: np.ndarray, optimum: Optimum) -> Choice:
        penalties, inverse = np.exp(logs)[:, None] * self.roughness, optimum.inverse
        forces = penalties * optimum.coefficients
        directions = -inverse @ forces.T
        slope = forces @ optimum.coefficients
        curve = np.diag(slope) + 2 * forces @ directions
        _, first, bend = self.misfit(optimum.objective)
        slope, curve = first * slope, first * curve + bend * np.outer(slope, slope)
        traces = penalties @ inverse.diagonal()
        if (drift := optimum.drift(directions)) is None:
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

    def minimise(self, logs: np.ndarray, near: Maximum) -> Choice:
        here = self.examine(logs, self.solve(logs, near))
        for _ in range(MOST_STEPS):
            pinned = np.where(here.gradient > 0, here.logs <= self.lowest, here.logs >= self.highest)
            steepest = np.abs(here.gradient[~pinned]).max(initial=0)
            if steepest < TOLERANCE:
                break
            there = self._descend(here, ~pinned & (np.abs(here.gradient) > TOLERANCE / 10))
            if there is None or (there.value >= here.value and steepest < STALLED):
                break
            here = there
        return replace(here, converged=here.optimum.maximum.point.converged and steepest < STALLED)

    def minimise_with_theta(self, logs: np.ndarray, near: Maximum) -> tuple[Choice, float]:
        """The negative binomial's θ minimises the same criterion, in turn with λ. Also θ's standard error."""
        link, sample = family_of(near).link, near.problem.sample

        def at(log_theta: float, choice: Choice) -> tuple[Maximum, float]:
            family, before = NegativeBinomial(link, math.exp(log_theta)), choice.optimum.maximum
            maximum = before.again(replace(before.problem, loss=family))
            saturated = sample.total(lambda batch: tally(batch, family, 1.0)[0])
            return maximum, self.value(choice.logs, Optimum.of(maximum)) - saturated

        for _ in range(MOST_THETA_STEPS):
            choice, theta = self.minimise(logs, near), cast(NegativeBinomial, near.problem.loss).theta
            if math.isinf(theta) or not choice.converged:
                return choice, math.nan
            below, here, above = (at(math.log(theta) + side * THETA_STEP, choice)[1] for side in (-1, 0, 1))
            slope, curve = (above - below) / (2 * THETA_STEP), (above - 2 * here + below) / THETA_STEP**2
            step = float(np.clip(-slope / curve, -2, 2)) if curve > 0 else math.copysign(2, -slope)
            if abs(step) < 1e-4:
                return choice, theta / math.sqrt(curve)
            unbounded = theta > LARGEST_THETA or (step > 0.5 and -slope < 1e-4)
            logs, near = choice.logs, at(math.inf if unbounded else math.log(theta) + step, choice)[0]
        return replace(choice, converged=False), math.nan

    def _descend(self, here: Choice, moving: np.ndarray) -> Choice | None:
        values, vectors = np.linalg.eigh(here.hessian[np.ix_(moving, moving)])
        values = np.maximum(np.abs(values), 1e-9 * np.abs(values).max() + 1e-300)
        step = np.zeros(len(moving))
        step[moving] = -vectors @ (here.gradient[moving] @ vectors / values)
        step *= min(1.0, LONGEST_STEP / np.abs(step).max())
        # Towards a straight line the criterion flattens as 1/λ, and Newton's step would stay at 1 for ever.
        shrunk = np.exp(here.logs) * (self.roughness @ here.optimum.inverse.diagonal())
        straightening = (self.ranks - shrunk < STRAIGHT) & (np.abs(step - 1) < 0.1)

        def attempt(move: np.ndarray) -> Choice | None:
            logs = np.clip(here.logs + move, self.lowest, self.highest)
            try:
                optimum = self.solve(logs, here.optimum.maximum)
            except np.linalg.LinAlgError:
                return None
            lower = optimum.maximum.point.converged and self.value(logs, optimum) < here.value + NOISE
            return self.examine(logs, optimum) if lower else None

        if straightening.any() and (there := attempt(np.where(straightening, LONGEST_STEP, step))):
            return there
        return step_halving(lambda length: attempt(length * step), MOST_HALVINGS)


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


def _known_dispersion(objective: float) -> tuple[float, float, float]:
    """Twice the criterion's part in the penalised deviance, and its first two derivatives."""
    return objective, 1.0, 0.0


def _normal_dispersion(contrasts: int, objective: float) -> tuple[float, float, float]:
    return contrasts * math.log(objective), contrasts / objective, -contrasts / objective**2


def _gamma_dispersion(rows: int, unpenalised: int, objective: float) -> tuple[float, float, float]:
    """The least over the shape ν of D ν − 2n (ν log ν − ν − log Γ(ν)) + M log ν."""
    shape = (rows - unpenalised) / objective
    for _ in range(20):  # from below, Newton's method on this concave slope cannot overshoot
        slope = objective - 2 * rows * (math.log(shape) - special.psi(shape)) + unpenalised / shape
        curve = 2 * rows * (special.zeta(2, shape) - 1 / shape) - unpenalised / shape**2
        shape -= slope / curve
    saturated = rows * (shape * math.log(shape) - shape - math.lgamma(shape))
    return objective * shape - 2 * saturated + unpenalised * math.log(shape), shape, -1 / curve
