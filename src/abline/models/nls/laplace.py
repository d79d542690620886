"""The likelihood of y = f(x, β + Λu) + ε, with u and ε normal of variance σ², by Laplace's method.

As in Pinheiro and Bates (1995), each group's integral uses the Gauss–Newton curvature at its mode:

    deviance = Σ log det(I + Λ'J'JΛ) + n (1 + log(2π r²/n)),    r² = min over u of |y − f|² + |u|²,

where J is ∂f/∂β's columns for the random parameters. The groups are solved side by side.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.models.nls.curve import Curve
from abline.numerics.line_search import step_halving

MOST_STEPS = 60
SETTLED = 1e-7  # the standard errors left to a mode
NUDGE = 1e-4  # standard errors, for differences of exact derivatives


class Modes(NamedTuple):
    """The groups at their modes, for G groups, p parameters and q random ones.

    Attributes:
        root: Λ, (q, q).
        u: (G, q).
        squares: r².
        products: Of ∂f/∂β with itself, (G, p, p).
        gradient: Of the deviance in β, and in Λ.
    """

    beta: np.ndarray
    root: np.ndarray
    u: np.ndarray
    squares: float
    deviance: float
    products: np.ndarray
    gradient: tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Grouped:
    """
    Attributes:
        batch, groups: The rows, in the order of their groups' numbers.
        random: The places of the random parameters.
        errors: Roughly, their standard errors from one group's rows.
    """

    curve: Curve
    batch: Batch
    groups: np.ndarray
    random: list[int]
    errors: np.ndarray

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.groups, prepend=-1))

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.ones(len(self.batch)) if self.batch.weights is None else np.sqrt(self.batch.weights)

    def at(
        self, beta: np.ndarray, root: np.ndarray, u: np.ndarray | None = None, held: float | None = None
    ) -> Modes | None:
        """By Newton's method from `u`. None if the curve is undefined, or some mode is not found.

        σ² is `held`, or else at its best.
        """
        own, identity = self.random, np.eye(len(root))
        u = np.zeros((len(self._firsts), len(root))) if u is None else u
        residuals, squares = self._residuals(beta, root, u)
        for _ in range(MOST_STEPS):
            if not np.isfinite(squares).all():
                return None
            slopes, bends = self._derivatives(self._parameters(beta, root, u))
            products, pull = (
                self._sums(slopes[:, :, None] * slopes[:, None]),
                self._sums(slopes * residuals[:, None]),
            )
            exact = products[:, own] - self._sums(bends * residuals[:, None, None])
            if not (np.isfinite(exact).all() and np.abs(products).max() < 1e200):
                return None
            gauss = identity + root.T @ products[:, own][:, :, own] @ root
            newton = identity + root.T @ exact[:, :, own] @ root
            convex = np.linalg.eigvalsh(newton - 0.05 * gauss)[:, :1, None] > 0
            curvature, score = np.where(convex, newton, gauss), pull[:, own] @ root - u
            step = np.linalg.solve(curvature, score[..., None])[..., 0]
            variance = held or squares.sum() / len(residuals)
            if (step * score).sum(axis=1).max() <= SETTLED**2 * variance + self._rounding:
                break
            u, residuals, squares = self._descended(beta, root, u, step, squares, variance)
        else:
            return None
        # The determinant moves with the parameters, directly and through the modes.
        inverse, total = np.linalg.inv(gauss), float(squares.sum())
        leverage = np.einsum("nk,nkl->nl", slopes[:, own], (root @ inverse @ root.T)[self.groups])
        direct = 2 * self._sums(np.einsum("nk,nkp->np", leverage, bends))
        adjoint = np.linalg.solve(newton, (direct[:, own] @ root)[..., None])[..., 0]
        through = direct - np.einsum("gk,gkp->gp", adjoint @ root.T, exact) - 2 * pull / variance
        of_root = 2 * (products[:, own][:, :, own] @ root @ inverse).sum(axis=0)
        of_root += through[:, own].T @ u + pull[:, own].T @ adjoint
        deviance = np.linalg.slogdet(gauss)[1].sum() - 2 * np.log(self._roots).sum()
        deviance += total / variance + len(residuals) * math.log(2 * math.pi * variance)
        return Modes(beta, root, u, total, float(deviance), products, (through.sum(axis=0), of_root))

    @cached_property
    def _rounding(self) -> float:
        return 1e-28 * float(self._sums(np.square(self.batch.y * self._roots)).max())

    def _descended(
        self,
        beta: np.ndarray,
        root: np.ndarray,
        u: np.ndarray,
        step: np.ndarray,
        squares: np.ndarray,
        variance: float,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each group halves its own step until it gains, as far as rounding lets one tell."""
        ceiling = squares + 1e-10 * variance + np.sqrt(self._rounding * squares)
        for _ in range(30):
            residuals, after = self._residuals(beta, root, u + step)
            if not (worse := ~(after <= ceiling)).any():
                return u + step, residuals, after
            step = np.where(worse[:, None], step / 2, step)
        return u, residuals, np.full(len(u), np.inf)

    def _parameters(self, beta: np.ndarray, root: np.ndarray, u: np.ndarray) -> list:
        return shifted(beta, self.random, (u @ root.T)[self.groups])

    def _residuals(self, beta: np.ndarray, root: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And each group's part of r²."""
        residuals = (
            self.batch.y - self.curve.values(self.batch, self._parameters(beta, root, u))
        ) * self._roots
        return residuals, self._sums(residuals**2) + np.square(u).sum(axis=1)

    def _derivatives(self, parameters: list) -> tuple[np.ndarray, np.ndarray]:
        """∂f/∂β, (n, p), and its derivatives in the random parameters, (n, q, p)."""
        slopes, bends = self.curve.jacobian(self.batch, parameters), []
        for place, error in zip(self.random, self.errors, strict=True):
            nudged, nudge = list(parameters), NUDGE * error + 1e-9 * np.abs(parameters[place]).max()
            nudged[place] = parameters[place] + nudge
            bends.append((self.curve.jacobian(self.batch, nudged) - slopes) / nudge)
        return slopes * self._roots[:, None], np.stack(bends, axis=1) * self._roots[:, None, None]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._firsts)


def shifted(beta: np.ndarray, random: list[int], effects: np.ndarray) -> list:
    """The parameters, with a value in each row for the random ones. `effects` is (rows, q)."""
    parameters = list(beta)
    for place, own in zip(random, effects.T, strict=True):
        parameters[place] = beta[place] + own
    return parameters


def conditional(modes: Modes, random: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """In units of σ²: each group's covariance of its effects given the data, and the information about β."""
    root, across = modes.root, modes.products[:, random]
    covariance = root @ np.linalg.solve(np.eye(len(root)) + root.T @ across[:, :, random] @ root, root.T)
    return covariance, (modes.products - across.mT @ covariance @ across).sum(axis=0)


def maximum(problem: Grouped, first: Modes, free: np.ndarray) -> tuple[Modes, bool]:
    """From `first`, over β and the `free` entries of Λ; and whether it converged.

    Λ is not constrained, so a variance of zero is a smooth minimum like any other.
    """
    search = _Search(problem, first, free)
    for _ in range(3):
        search.descend()
        if search.finish():
            return search.best, True
        search = _Search(problem, search.best, free)
    return search.best, False


class _Search:
    """In coordinates whose units are about the standard errors at the start."""

    def __init__(self, problem: Grouped, first: Modes, free: np.ndarray) -> None:
        self.problem, self.first, self.free, self.best = problem, first, free, first
        sigma, information = (
            math.sqrt(first.squares / len(problem.batch)),
            conditional(first, problem.random)[1],
        )
        sizes = np.sqrt(first.products.sum(axis=0).diagonal()) + 1e-300
        values, axes = np.linalg.eigh(information / np.outer(sizes, sizes))
        self.of_beta = sigma * axes / np.sqrt(np.maximum(values, 1e-14)) / sizes[:, None]
        units = np.hypot(problem.errors / sigma, np.linalg.norm(first.root, axis=1)) / math.sqrt(
            2 * len(first.u)
        )
        self.of_root = units[np.nonzero(free)[0]]
        self.place = np.zeros(len(sizes) + len(self.of_root))

    def modes(self, place: np.ndarray) -> Modes | None:
        beta, root = self.first.beta + self.of_beta @ place[: len(self.of_beta)], self.first.root.copy()
        root[self.free] += self.of_root * place[len(self.of_beta) :]
        try:
            return self.problem.at(beta, root, self.best.u)
        except np.linalg.LinAlgError:  # far out, a group's curvature can be singular to rounding
            return None

    def gradient(self, modes: Modes | None) -> np.ndarray:
        if modes is None:
            return np.full(len(self.place), np.nan)
        return np.append(modes.gradient[0] @ self.of_beta, modes.gradient[1][self.free] * self.of_root) / 2

    def descend(self) -> None:
        from scipy.optimize import minimize

        def objective(place: np.ndarray) -> tuple[float, np.ndarray]:
            if (modes := self.modes(place)) is None:
                return 1e10, np.zeros(len(place))
            if modes.deviance < self.best.deviance:
                self.best, self.place = modes, place.copy()
            return (modes.deviance - self.first.deviance) / 2, self.gradient(modes)

        minimize(objective, self.place, jac=True, method="BFGS", options={"gtol": 1e-3, "maxiter": 200})

    def finish(self) -> bool:
        """Newton's steps, which leave a saddle and show a maximum."""
        for _ in range(20):
            gradient, nudges = self.gradient(self.best), 1e-3 * np.eye(len(self.place))
            hessian = (
                np.array([self.gradient(self.modes(self.place + own)) for own in nudges]) - gradient
            ) / 1e-3
            if not np.isfinite(hessian).all():
                return False
            values, axes = np.linalg.eigh((hessian + hessian.T) / 2)
            step = -axes @ (gradient @ axes / np.maximum(np.abs(values), 1e-4))
            if saddle := values[0] < -1e-2:
                step -= math.copysign(0.5, gradient @ axes[:, 0]) * axes[:, 0]
            gain = -gradient @ step

            def attempt(length: float, step: np.ndarray = step) -> tuple[Modes, np.ndarray] | None:
                modes = self.modes(place := self.place + length * step)
                return (modes, place) if modes and modes.deviance <= self.best.deviance + 1e-6 else None

            if (better := step_halving(attempt, 12)) is None:
                return bool(gain < 1e-4)
            self.best, self.place = better
            if gain < 1e-7 and not saddle:
                return True
        return False
