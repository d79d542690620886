"""Rows that the elastic net is fitted to: as cross-products for least squares, or held for Newton's method.

Coefficients here are those of x − `origin`. The objective is the weighted mean of half the deviance, plus
penalty × (l1_ratio |b|₁ + ½ (1 − l1_ratio) |b|²), where b is the slopes times their columns' `scales`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from abline.likelihood.families import Distribution
from abline.likelihood.problem import Arrays, Rows
from abline.likelihood.sweep import Sums, sweep
from abline.numerics.accumulator import Accumulator
from abline.numerics.double_double import rounded
from abline.numerics.line_search import step_halving
from abline.numerics.matrix import INPUT_ROUNDING
from abline.numerics.rearrange import chosen
from abline.results.errors import AblineError

DESCENT_TOLERANCE = 1e-11  # on the slope of the objective, over the root of the null model's mean deviance
# On a Newton step's fall in deviance, as a share.
ROUGH, EXACT = 1e-5, 1e-13
MOST_STEPS = 100
FEW_COLUMNS = 50  # with no more, screening them costs more than it saves
SHORT = 2000  # rows
CLOSE = 0.75  # penalties within this ratio have fits nearly in line, so the next is guessed from the last two
CANCELLED = 1e-13

Sweeper: TypeAlias = Callable[[np.ndarray], Sums]  # a pass over some columns, at given coefficients


class Solved(NamedTuple):
    centred: np.ndarray
    deviance: float


class Training(ABC):
    """
    Attributes:
        weight: The sum of the weights.
        scales: Each column's standard deviation; zero for the intercept and any other constant.
    """

    intercept: bool
    weight: float
    origin: np.ndarray
    scales: np.ndarray

    @property
    @abstractmethod
    def null(self) -> Solved:
        """The fit without slopes."""

    @abstractmethod
    def gradient(self, centred: np.ndarray) -> np.ndarray:
        """X'(score), where the intercept is at its best."""

    @abstractmethod
    def along(self, penalties: Sequence[float], l1_ratio: float, exact: bool = False) -> Iterator[Solved]:
        """The fit at each of some falling penalties. Unless `exact`, it need only serve to compare them."""

    @abstractmethod
    def deviances(self, centred: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Of these rows under other rows' fits, (fits, p)."""

    @property
    def ridge_unit(self) -> float:
        """What the squared part of the penalty is divided by."""
        return 1.0

    def pulls(self, centred: np.ndarray) -> np.ndarray:
        """For each column, the least L1 penalty that keeps a zero coefficient at zero."""
        return np.abs(self.gradient(centred)) / np.where(self.scales > 0, self.scales, np.inf) / self.weight

    def quadratic(self, columns: np.ndarray, hessian: np.ndarray, gradient: np.ndarray) -> Quadratic:
        """From X'WX and X'(score) of some columns, of which any intercept is the first."""
        first, means, shift = int(self.intercept), np.zeros(len(columns)), 0.0
        if self.intercept:
            means, shift = hessian[0] / hessian[0, 0], gradient[0] / hessian[0, 0]
            hessian, gradient = hessian - np.outer(means, hessian[0]), gradient - means * gradient[0]
        scales = self.scales[columns[first:]]
        return Quadratic(
            self,
            columns[first:],
            hessian[first:, first:] / np.outer(scales, scales) / self.weight,
            gradient[first:] / scales / self.weight,
            means[first:],
            shift,
        )

    def with_intercept(self, slopes: np.ndarray) -> np.ndarray:
        """The places of the intercept, and of the columns in a mask that vary."""
        return np.flatnonzero((slopes & (self.scales > 0)) | (np.arange(len(slopes)) < self.intercept))


class Quadratic(NamedTuple):
    """The loss near some coefficients, in standardised slopes, with the intercept always at its best.

    A change d of the slopes goes with one of `shift` − `means` @ d in the intercept.
    """

    training: Training
    slopes: np.ndarray
    hessian: np.ndarray
    gradient: np.ndarray
    means: np.ndarray
    shift: float

    def minima(self, start: np.ndarray, penalties: Sequence[float], l1_ratio: float) -> Iterator[np.ndarray]:
        from abline.numerics.coordinate_descent import descend

        training, scales = self.training, self.training.scales[self.slopes]
        b, gradient = start[self.slopes] * scales, self.gradient.copy()
        tolerance = DESCENT_TOLERANCE * math.sqrt(training.null.deviance / training.weight)
        for penalty in penalties:
            l1, l2 = penalty * l1_ratio, penalty * (1 - l1_ratio) / training.ridge_unit
            if not descend(self.hessian, gradient, b, float(l1), float(l2), tolerance):
                raise _not_converged(penalty)
            centred = start.copy()
            centred[self.slopes] = b / scales
            centred[0] += self.shift - self.means @ (centred - start)[self.slopes]
            yield centred


@dataclass(frozen=True)
class Products(Training):
    """The cross-products of the columns and, last, of a Gaussian response. They merge."""

    sums: Accumulator
    weight: float

    def merge(self, other: Self) -> Products:
        return Products(self.sums.merge(other.sums), self.weight + other.weight)

    @property
    def intercept(self) -> bool:  # type: ignore[override]
        return self.sums.intercept

    @property
    def origin(self) -> np.ndarray:  # type: ignore[override]
        return self.sums.origin[:-1]

    @cached_property
    def spreads(self) -> np.ndarray:
        """`scales`, and then the response's."""
        sums = self.sums
        return _spreads(sums.products.diagonal() / self.weight, sums.mean - sums.origin, sums.origin)

    @property
    def scales(self) -> np.ndarray:  # type: ignore[override]
        return np.r_[np.zeros(int(self.intercept)), self.spreads[int(self.intercept) : -1]]

    @property
    def ridge_unit(self) -> float:
        return float(self.spreads[-1])

    @cached_property
    def null(self) -> Solved:
        centred = np.zeros(len(self.origin))
        centred[0] = self.sums.mean[-1]
        return Solved(centred, self.weight * self.spreads[-1] ** 2)

    def gradient(self, centred: np.ndarray) -> np.ndarray:
        return self.sums.products[:-1] @ self._residual(centred[None], self.origin)[0]

    def along(self, penalties: Sequence[float], l1_ratio: float, exact: bool = False) -> Iterator[Solved]:
        start, columns = self.null.centred, self.with_intercept(np.ones(len(self.origin), dtype=bool))
        hessian = self.sums.products[np.ix_(columns, columns)]
        quadratic = self.quadratic(columns, hessian, self.gradient(start)[columns])
        found = np.array(list(quadratic.minima(start, penalties, l1_ratio)))
        return map(Solved, found, self.deviances(found, self.origin))

    def deviances(self, centred: np.ndarray, origin: np.ndarray) -> np.ndarray:
        residual = self._residual(centred, origin)
        return np.maximum(np.einsum("ij,ij->i", residual @ self.sums.products, residual), 0.0)

    def _residual(self, centred: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Each fit's residual as a combination of the columns of the cross-products."""
        out = np.column_stack([-centred, np.ones(len(centred))])
        out[:, 0] = (self.sums.origin[-1] - centred[:, 0]) - centred @ (self.origin - origin)
        return out


class Held(Training):
    """Any family's rows, for the proximal Newton method on the columns that the strong rule lets through."""

    def __init__(self, rows: Rows, loss: Distribution) -> None:
        x, prior = rows.x, np.broadcast_to(rows.prior, len(rows.y))
        self.rows, self.loss, self.intercept, self.weight = rows, loss, x.intercept, float(prior.sum())
        self.origin, squares = x.centre(prior), np.zeros(x.width)
        with np.errstate(over="ignore"):
            squares[list(x.dense_at)] = sum(np.square(b) @ prior[k] for k, b in x.dense_blocks(self.origin))
        for part in x.sparse:
            entries = prior if part.values is None else prior * np.square(rounded(part.values))
            squares[part.columns] = np.bincount(part.index, entries, part.width + 1)[:-1]
        means = x.transpose_times(prior, self.origin) / self.weight if x.intercept else np.zeros(x.width)
        self.scales = _spreads(squares / self.weight, means, self.origin)
        self.scales[: int(x.intercept)] = 0.0

    @property
    def ridge_unit(self) -> float:
        return math.sqrt(self.null.deviance / self.weight) if self.loss.quadratic else 1.0

    @cached_property
    def null(self) -> Solved:
        rows, centred = self.rows, np.zeros(len(self.origin))
        if not self.intercept:
            return Solved(centred, float(self.deviances(centred[None], self.origin)[0]))
        mean = np.average(rows.y, weights=np.broadcast_to(rows.prior, len(rows.y)))
        if not np.ptp(rows.y - rows.offset if self.loss.quadratic else rows.y) and (
            self.loss.quadratic or not self.loss.variance(mean)
        ):
            return Solved(centred, 0.0)
        centred[0] = self.loss.link(mean) - np.mean(rows.offset)
        at = self._sweeper(np.arange(1))
        sums = at(centred)
        for _ in range(MOST_STEPS):
            step = np.eye(1, len(centred))[0] * sums.gradient[0] / sums.fisher[0, 0]
            if step[0] * sums.gradient[0] <= EXACT * sums.deviance:
                break
            if not (found := _improved(at, lambda _: 0.0, centred, step, sums)):
                break
            centred, sums = found
        return Solved(centred, sums.deviance)

    def gradient(self, centred: np.ndarray) -> np.ndarray:
        rows, array = self.rows, self._array
        eta = rows.x.times(centred, self.origin) if array is None else array @ centred
        with np.errstate(all="ignore"):
            scores = self.loss.scoring(rows.y, eta + rows.offset)[0] * rows.prior
        return rows.x.transpose_times(scores, self.origin) if array is None else scores @ array

    @cached_property
    def _array(self) -> np.ndarray | None:
        """Many short columns are quicker as one array."""
        return self.rows.x.to_array(self.origin) if self.rows.x.rows <= SHORT else None

    def along(self, penalties: Sequence[float], l1_ratio: float, exact: bool = False) -> Iterator[Solved]:
        solved, screened = self.null, len(self.origin) > FEW_COLUMNS
        pulls, earlier = self.pulls(solved.centred), solved.centred
        previous = pulls.max()
        for place, penalty in enumerate(penalties):
            l1, start = penalty * l1_ratio, solved.centred
            # The strong rule (Tibshirani and others, 2012) can be wrong, so what it leaves out is checked.
            working = (start != 0) | (pulls >= 2 * l1 - previous) | (not screened)
            if place >= 2 and penalty > CLOSE * penalties[place - 2]:
                start = np.where(start != 0, 2 * start - earlier, 0.0)
            earlier = solved.centred
            while True:
                if (columns := self.with_intercept(working)).size > self.intercept:
                    solved = self._newton(columns, start, penalty, l1_ratio, EXACT if exact else ROUGH)
                if screened:
                    pulls = self.pulls(solved.centred)
                if not (missed := (pulls > l1) & ~working).any():
                    break
                working, start = working | missed, solved.centred
            previous = min(l1, previous)
            yield solved

    def deviances(self, centred: np.ndarray, origin: np.ndarray) -> np.ndarray:
        rows, out = self.rows, np.zeros(len(centred))
        for some in rows.x.blocks(8 * len(centred)):
            own, etas = rows.responses(some), rows.x[some].times(centred.T, origin).T
            with np.errstate(all="ignore"):
                out += [np.sum(own.prior * self.loss.deviance(own.y, eta + own.offset)) for eta in etas]
        return np.where(np.isnan(out), np.inf, out)

    def _sweeper(self, columns: np.ndarray) -> Sweeper:
        problem = Arrays(loss=self.loss, rows=self.rows._replace(x=chosen(self.rows.x, columns.tolist())))
        return lambda centred: sweep(problem, centred[columns], self.origin[columns], None)

    def _newton(
        self, columns: np.ndarray, centred: np.ndarray, penalty: float, l1_ratio: float, tolerance: float
    ) -> Solved:
        def cost(trial: np.ndarray) -> float:
            """The penalty, on the scale of the deviance."""
            b = trial * self.scales
            return self.weight * penalty * (2 * l1_ratio * np.abs(b).sum() + (1 - l1_ratio) * (b @ b) / unit)

        at, unit = self._sweeper(columns), self.ridge_unit
        sums = at(centred)
        for _ in range(MOST_STEPS):
            quadratic = self.quadratic(columns, sums.fisher, sums.gradient)
            target = next(quadratic.minima(centred, [penalty], l1_ratio))
            step = (target - centred)[columns]
            if self.loss.quadratic or step @ sums.fisher @ step <= tolerance * sums.deviance:
                return Solved(target, max(sums.moved(step).deviance, 0.0))
            if not (found := _improved(at, cost, centred, target - centred, sums)):
                break
            centred, sums = found
        raise _not_converged(penalty)


def _improved(
    at: Sweeper, cost: Callable[[np.ndarray], float], centred: np.ndarray, step: np.ndarray, sums: Sums
) -> tuple[np.ndarray, Sums] | None:
    """A part of `step` that does not raise the penalised deviance, and the sums there."""
    ceiling = (sums.deviance + cost(centred)) * (1 + EXACT)

    def attempt(length: float) -> tuple[np.ndarray, Sums] | None:
        found = at(trial := centred + length * step)
        return (trial, found) if found.sound and found.deviance + cost(trial) <= ceiling else None

    return step_halving(attempt)


def _spreads(squares: np.ndarray, means: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Standard deviations from mean squares and means about `origin`; zero where they are rounding error."""
    if not np.isfinite(squares).all():
        raise AblineError("Some values are too large to square. Give those columns larger units.")
    variances = squares - means**2
    noise = CANCELLED * squares + np.square(INPUT_ROUNDING * (origin + means))
    return np.sqrt(np.where(variances > noise, variances, 0.0))


def _not_converged(penalty: float) -> AblineError:
    return AblineError(f"The lasso did not converge at a penalty of {penalty:.4g}. Give a larger one.")
