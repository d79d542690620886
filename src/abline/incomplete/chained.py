"""Multiple imputation by chained equations. Every gap takes the value of a donor: a row that has one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from abline.incomplete import draws
from abline.incomplete.convergence import FIRST_ITERATIONS, MOST_ITERATIONS, unsettled
from abline.incomplete.donors import draw_levels, nearest_donors
from abline.incomplete.leaves import leaf_donors
from abline.incomplete.plan import Plan, Step
from abline.incomplete.variables import Variable

STATISTICS = ("Mean", "Standard deviation", "Share explained")
ROWS_A_COEFFICIENT = 10
CURVATURE_LIFE = 5  # the most iterations that one information matrix of a logit serves


@dataclass(frozen=True, eq=False)
class Chains:
    """What the chains came to.

    Attributes:
        donors: For each variable, imputations × gaps.
        traces: For each variable, imputations × iterations × STATISTICS.
        transformations: For each flexibly matched variable, its observed values' scores in a few chains.
        drifting: The variables whose chains were still moving together.
        entropy: The seed of any later draws, which are thus the same each time.
    """

    donors: dict[Variable, np.ndarray]
    traces: dict[Variable, np.ndarray]
    transformations: dict[Variable, np.ndarray]
    drifting: Sequence[Variable]
    iterations: int
    entropy: int


def run_chains(plan: Plan, m: int, iterations: int | None, donors: int, seed: int | None) -> Chains:
    """Without `iterations`, their number doubles until the chains stop drifting."""
    parent = np.random.default_rng(seed)
    chains = [_Chain(plan, donors, random) for random in parent.spawn(m)]
    feedback = any(len(other.absent) for step in plan.steps for other in step.predictors)
    done, goal, matrix = 0, iterations or (FIRST_ITERATIONS if feedback else 1), plan.matrix.copy()
    while True:
        for chain in chains:
            chain.advance(matrix, goal - done)
        traces = {v: np.array([chain.traces[v] for chain in chains]) for v in chains[0].traces}
        last = bool(iterations) or goal >= MOST_ITERATIONS
        drifting = [v for v, trace in traces.items() if feedback and unsettled(trace, surely=last)]
        if last or not drifting:
            break
        done, goal = goal, 2 * goal
    found = {v: np.array([chain.donors[v] for chain in chains]) for v in traces}
    shapes = {
        v: np.array([chain.transformations[v] for chain in chains[:5]]) for v in chains[0].transformations
    }
    return Chains(found, traces, shapes, drifting, goal, int(parent.integers(1 << 62)))


class _Chain:
    """Its state is the donors alone, so that all chains can take turns in one matrix."""

    def __init__(self, plan: Plan, neighbours: int, random: np.random.Generator) -> None:
        self.steps, self.neighbours, self.random = plan.steps, neighbours, random
        self.own = {step.variable: step.own for step in plan.steps}
        self.donors = {v: random.choice(v.present, len(v.absent)) for v in self.own}
        self.traces: dict[Variable, list[tuple[float, float, float]]] = {v: [] for v in self.own}
        self.transformations: dict[Variable, np.ndarray] = {}
        self.modes: dict[Step, draws.Mode] = {}

    def advance(self, matrix: np.ndarray, iterations: int) -> None:
        for variable, own in self.own.items():
            matrix[variable.absent[:, None], own] = matrix[self.donors[variable][:, None], own]
        gram = matrix.T @ matrix
        for left in reversed(range(iterations)):
            if left % CURVATURE_LIFE == 0:  # so the draws that are kept have their own
                self.modes = {step: draws.Mode(mode.coefficients) for step, mode in self.modes.items()}
            explained = {step.variable: self._update(step, matrix, gram) for step in self.steps}
            for variable, share in explained.items():
                filled = variable.values[self.donors[variable]]
                self.traces[variable].append((filled.mean(), filled.std(), share))

    def _update(self, step: Step, matrix: np.ndarray, gram: np.ndarray) -> float:
        """Draw new donors, and keep `gram` the cross-products of `matrix` at the cost of the gaps alone."""
        variable = step.variable
        if step.model == "constant":
            return 1.0
        lacking = matrix.take(variable.absent, axis=0)
        products = lacking.T @ lacking
        gram -= products
        wanting = lacking if len(step.gaps) == len(lacking) else lacking[step.gaps]
        if step.model == "tree":
            donors, share = self._by_tree(step, matrix)
        elif step.model.endswith("matching"):
            donors, share = self._match(step, matrix, gram, wanting)
        else:
            donors, share = self._classify(step, matrix, gram, wanting)
        self.donors[variable][step.gaps] = donors
        own = slice(step.own[0], step.own[-1] + 1)
        matrix[variable.absent, own] = lacking[:, own] = matrix[self.donors[variable], own]
        products[own] = lacking[:, own].T @ lacking
        products[:, own] = products[own].T
        gram += products
        return share

    def _by_tree(self, step: Step, matrix: np.ndarray) -> tuple[np.ndarray, float]:
        x = np.empty((len(step.variable.gaps), len(step.predictors)), order="F")
        for column, other in zip(x.T, step.predictors, strict=True):
            column[:] = other.values
            if len(other.absent):
                column[other.absent] = other.values[self.donors[other]]
        wanting = step.variable.absent[step.gaps]
        # With few rows to a coefficient, a linear prediction fits its own rows so well that it misleads.
        has_line = len(step.own) == 1 and ROWS_A_COEFFICIENT * len(step.columns) <= len(step.variable.present)
        linear = matrix[:, step.columns] if has_line else None
        return leaf_donors(step.variable, step.predictors, x, linear, wanting, self.neighbours, self.random)

    def _match(
        self, step: Step, matrix: np.ndarray, gram: np.ndarray, wanting: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Donors are scored by the estimated coefficients and gaps by drawn ones (van Buuren's type 1)."""
        target = self._target(step, matrix)
        products = gram[:, step.own] @ target
        estimate, drawn = np.zeros((2, len(gram)))
        estimate[step.columns], drawn[step.columns], share = draws.draw_linear(
            gram[np.ix_(step.columns, step.columns)],
            products[step.columns],
            products[step.own] @ target,
            self.random,
        )
        present, neighbours = step.variable.present, 1 if step.exact else self.neighbours
        pool = (matrix @ estimate).take(present)
        return present[nearest_donors(pool, wanting @ drawn, neighbours, self.random)], share

    def _target(self, step: Step, matrix: np.ndarray) -> np.ndarray:
        """The combination of the variable's own columns that is matched."""
        variable = step.variable
        if not variable.numeric:  # the ranks of ordered levels, about that of the commonest
            commonest = np.bincount(variable.values[variable.present].astype(int)).argmax()
            return np.delete(np.arange(len(variable.levels)), commonest) - float(commonest)
        if step.model == "matching":
            return np.eye(len(step.own))[0]
        seen = matrix.take(variable.present, axis=0)
        resampled = seen * np.sqrt(self.random.standard_exponential(len(seen)))[:, None]
        weights = draws.best_transformation(resampled.T @ resampled, step.columns[1:], step.own)
        weights *= math.copysign(1.0, weights[0])
        self.transformations[variable] = seen[:, step.own] @ weights
        return weights

    def _classify(
        self, step: Step, matrix: np.ndarray, gram: np.ndarray, wanting: np.ndarray
    ) -> tuple[np.ndarray, float]:
        present = step.variable.present
        x = matrix.T[step.columns].take(present, axis=1).T
        levels, examples = step.variable.by_frequency
        if step.model == "discriminant":
            drawn, share = draws.draw_discriminant(x, levels, self.random)
        else:
            self.modes[step], drawn, share = draws.draw_logistic(x, levels, self.random, self.modes.get(step))
            drawn = np.column_stack([np.zeros(len(drawn)), drawn])
        return examples[draw_levels(wanting[:, step.columns] @ drawn, self.random)], share
