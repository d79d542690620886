"""Newton's method for a generalised model with absorbed effects: each step is least squares within them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from abline.formula.absorbed import sum_of_effects
from abline.formula.design import MAIN, Batch
from abline.formula.projection import absorbed_of, within_effects, within_of
from abline.formula.sample import Sample
from abline.likelihood.families import Distribution
from abline.likelihood.loss import Outcome
from abline.numerics.line_search import step_halving
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import chosen
from abline.results.errors import AblineError
from abline.results.wording import count

TOLERANCE = 1e-12  # on the squared length of a step, as a share of one row's deviance
STALLED = 1e-7  # a step this short that does not shrink is rounding error
ROUGH = 1e-7  # the relative error that a step may have
LEAST_WEIGHT = 1e-200
SEPARATING = 1e-7  # the most that a separating step moves other rows, as a share of its longest move
MOVED = 0.01


class Coefficients(NamedTuple):
    """β, (p,), and α, (levels,); or a step in them."""

    beta: np.ndarray
    alpha: np.ndarray

    def times(self, batch: Batch) -> np.ndarray:
        """Xβ + Dα."""
        return batch.plain_matrix() @ self.beta + sum_of_effects(self.alpha, batch.effect_codes)

    def plus(self, step: Coefficients, length: float) -> Coefficients:
        return Coefficients(self.beta + length * step.beta, self.alpha + length * step.alpha)


class Search(NamedTuple):
    """Where it ended: at the maximum or, if some rows are `separated`, on the way to infinity."""

    point: Coefficients
    deviance: float
    rank: int
    iterations: int
    separated: np.ndarray | None = None


class _Move(NamedTuple):
    """A step's squared length, and the most that it moves a row towards its edge and any other way."""

    decrement: float
    towards: float
    otherwise: float

    def merge(self, other: _Move) -> _Move:
        longest = max(self.towards, other.towards), max(self.otherwise, other.otherwise)
        return _Move(self.decrement + other.decrement, *longest)


@dataclass(frozen=True)
class Newton:
    """`columns` are those of the model matrix that count."""

    family: Distribution
    outcome: Callable[[Batch], Outcome]
    columns: Sequence[int]
    max_iterations: int

    def search(self, sample: Sample, start: Coefficients | None = None) -> Search:
        """Raise unless it converges, or finds rows that are separated."""
        point, deviance = (start, self.deviance(sample, start)) if start else self._start(sample)
        previous = math.inf
        for iteration in range(1, self.max_iterations + 1):
            step, rank = self._step(sample, lambda batch, point=point: self._working(batch, point))  # type: ignore[misc]
            move = self._measured(sample, point, step)
            if move.towards > MOVED and move.otherwise <= SEPARATING * move.towards:
                return Search(
                    point, deviance, rank, iteration, self._moved(sample, step, MOVED * move.towards)
                )
            scale = deviance / sample.census.used
            settled = move.decrement <= TOLERANCE * scale or previous / 2 <= move.decrement <= STALLED * scale
            if not move.decrement or (move.towards <= MOVED and (settled or _is_rounding(move, point))):
                return Search(point.plus(step, 1.0), max(deviance - move.decrement, 0.0), rank, iteration)
            if (
                better := self._descended(sample, point, step, deviance * (1 + 1e-11) + STALLED * scale)
            ) is None:
                break
            (point, deviance), previous = better, move.decrement
        mend = "Raise max_iterations, or try" if iteration == self.max_iterations else "Try"
        raise AblineError(
            f"The fit with absorbed effects did not converge in {count(iteration, 'iteration')}. {mend} "
            "another link or a simpler model."
        )

    def deviance(self, sample: Sample, point: Coefficients) -> float:
        def of_batch(batch: Batch) -> float:
            response = self.outcome(batch)
            with np.errstate(all="ignore"):
                eta = point.times(batch) + batch.plain_offset
                return float(np.sum(response.prior * self.family.deviance(response.y, eta)))

        return sample.total(of_batch)

    def within(self, sample: Sample, point: Coefficients) -> Sample:
        """The sample within the effects under Fisher's weights, with this point's effects as its offset."""

        def information(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
            response = self.outcome(batch)
            with np.errstate(all="ignore"):
                weights = self.family.scoring(response.y, point.times(batch) + batch.plain_offset)[1]
            return np.zeros(len(batch)), np.fmax(weights * response.prior, LEAST_WEIGHT)

        sample = within_effects(sample, information)[0]
        within = within_of(sample)
        effects = within.effects + point.alpha + point.beta @ within.projections[MAIN]
        return sample.absorbing(replace(absorbed_of(sample), within=replace(within, effects=effects)))

    def _start(self, sample: Sample) -> tuple[Coefficients, float]:
        """One step of scoring from the responses, drawn towards a constant mean if it leaves the range."""
        family, spans = self.family, absorbed_of(sample).spans

        def working(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
            response = self.outcome(batch)
            eta = family.link(family.start(response.y, response.prior))
            scores, weights = family.scoring(response.y, eta)
            return eta - batch.plain_offset + scores / weights, weights * response.prior

        def sums(batch: Batch) -> np.ndarray:
            response = self.outcome(batch)
            columns = np.broadcast_arrays(1.0, response.y, batch.plain_offset)
            return np.sum(np.array(columns) * response.prior, axis=1)

        point = self._step(sample, working)[0]
        if math.isfinite(deviance := self.deviance(sample, point)):
            return point, deviance
        weight, total, offset = sample.total(sums)
        constant = Coefficients(0 * point.beta, 0 * point.alpha)
        constant.alpha[spans[0]] = (
            family.link(family.start(np.array([total / weight]), weight)) - offset / weight
        )
        if found := self._descended(sample, constant, point.plus(constant, -1.0), math.inf):
            return found
        raise AblineError(
            f"No coefficients were found that keep every mean in the range of the {family.name} family under "
            f"the {family.link.name} link. Check the offset, or use another link."
        )

    def _working(self, batch: Batch, point: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """Working residuals and weights: Newton's, or Fisher's in a row whose deviance is not convex."""
        response, family = self.outcome(batch), self.family
        with np.errstate(all="ignore"):
            eta = point.times(batch) + batch.plain_offset
            scores, weights = family.scoring(response.y, eta)
            if not family.scoring_is_newton:
                curvature = family.curvature(response.y, eta)
                weights = np.where(curvature > 1e-3 * weights, curvature, weights)
        weights = np.fmax(weights, LEAST_WEIGHT)
        return scores / weights, weights * response.prior

    def _step(
        self, sample: Sample, working: Callable[[Batch], tuple[np.ndarray, np.ndarray]]
    ) -> tuple[Coefficients, int]:
        """The weighted regression on the columns and the effects, and the rank of those columns."""
        sample = within_effects(sample, working)[0]
        within, columns = within_of(sample), list(self.columns)
        effects, beta = np.nan_to_num(within.effects), np.zeros(len(sample.design.layout.names))

        def problem(batch: Batch) -> tuple[Matrix, np.ndarray]:
            y, weights = working(batch)
            return chosen(batch.x, columns).beside(y - sum_of_effects(effects, batch.effect_codes)), weights

        solution = sample.least_squares(problem, tolerance=ROUGH)
        beta[columns] = solution.coefficients[:, 0]
        return Coefficients(beta, effects - beta @ within.projections[MAIN]), solution.basis.rank

    def _measured(self, sample: Sample, point: Coefficients, step: Coefficients) -> _Move:
        def of_batch(batch: Batch) -> _Move:
            moves = step.times(batch)
            decrement = float(self._working(batch, point)[1] @ np.square(moves))
            towards = np.maximum(self._pulls(batch) * moves, 0.0)
            return _Move(decrement, towards.max(), (np.abs(moves) - towards).max())

        return sample.gather(of_batch, _Move.merge)

    def _pulls(self, batch: Batch) -> np.ndarray | float:
        return self.family.pulls(self.outcome(batch).y) if self.family.can_separate else 0.0

    def _moved(self, sample: Sample, step: Coefficients, least: float) -> np.ndarray:
        return sample.reduce_distinct(
            lambda batch: batch.positions[self._pulls(batch) * step.times(batch) > least], np.union1d
        )

    def _descended(
        self, sample: Sample, point: Coefficients, step: Coefficients, ceiling: float
    ) -> tuple[Coefficients, float] | None:
        def attempt(length: float) -> tuple[Coefficients, float] | None:
            trial = point.plus(step, length)
            deviance = self.deviance(sample, trial)
            return (trial, deviance) if deviance < ceiling else None

        return step_halving(attempt)


def _is_rounding(move: _Move, point: Coefficients) -> bool:
    """Whether a step is within the rounding of the linear predictor, as it ends up in an exact fit."""
    return max(move.towards, move.otherwise) <= 1e-13 * np.abs(point.alpha).max()
