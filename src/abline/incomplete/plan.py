"""Which variables predict which in chained equations, and by what model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abline.data.columns import Labels
from abline.dependence.gaussian_ml import never_together
from abline.incomplete.collinear import derived_variables
from abline.incomplete.variables import Variable, Variables, names_of, strongest
from abline.numerics.splines import natural_spline
from abline.results.wording import count, listing

Model = Literal[
    "matching", "flexible matching", "tree", "logistic", "multinomial", "discriminant", "constant"
]

KNOTS = (0.05, 0.35, 0.65, 0.95)  # Harrell's quantiles for a restricted cubic spline
ROWS_FOR_SPLINE = 30
MOST_LOGISTIC_COEFFICIENTS = 200


@dataclass(frozen=True, eq=False)
class Step:
    """One model, and the gaps that it fills.

    Attributes:
        gaps: Which of the variable's `absent` rows.
        own: The variable's columns in the plan's matrix.
        columns: Those of its predictors, the ones first.
        exact: Whether the predictors determine it, so that only the nearest donor will do.
    """

    variable: Variable
    model: Model
    gaps: np.ndarray
    own: np.ndarray
    columns: np.ndarray
    predictors: Sequence[Variable]
    exact: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """`matrix` is a column of ones and then every variable's columns, with NaN in the gaps."""

    matrix: np.ndarray
    steps: Sequence[Step]
    notes: Sequence[str]
    warnings: Sequence[str]

    @classmethod
    def of(cls, variables: Variables, method: str) -> Plan:
        used, flexible = variables.informative(), method == "flexible"
        derived, blocks = derived_variables(used), [_block(variable, flexible) for variable in used]
        edges = np.cumsum([1, *(block.shape[1] for block in blocks)])
        places = {variable: np.arange(edges[k], edges[k + 1]) for k, variable in enumerate(used)}
        planner = _Planner(
            np.hstack([np.ones((variables.size, 1)), *blocks]), places, derived, method == "tree"
        )
        # Fewest gaps first, as the later models then lean on better values. Derived variables come last.
        targets = sorted(variables.incomplete, key=lambda v: (v in derived, len(v.absent)))
        steps = [step for v in targets if len(v.present) and not v.identifier for step in planner.steps(v)]
        notes = [
            f"{variable.name} is determined by {names_of(parents)}, so it is set aside as a predictor"
            + (" and filled from them." if len(variable.absent) else ".")
            for variable, parents in derived.items()
        ]
        return cls(planner.matrix, steps, notes, planner.warnings())


class _Planner:
    def __init__(
        self,
        matrix: np.ndarray,
        places: dict[Variable, np.ndarray],
        derived: dict[Variable, list[Variable]],
        trees: bool,
    ) -> None:
        self.matrix, self.places, self.derived, self.trees = matrix, places, derived, trees
        self.crowded: list[Variable] = []

    def steps(self, variable: Variable) -> list[Step]:
        every = np.arange(len(variable.absent))
        if variable.constant:
            return [Step(variable, "constant", every, every[:0], every[:0], [])]
        if variable in self.derived:
            return [self._step(variable, every, self.derived[variable], exact=True)]
        steps, pending = [], np.ones(len(every), dtype=bool)
        for child, parents in self.derived.items():
            if variable in parents and child.numeric == variable.numeric:
                # Where the rest of a dependent set is observed, it says what this member must be.
                others = [child, *(parent for parent in parents if parent is not variable)]
                known = pending & ~np.any([other.gaps[variable.absent] for other in others], axis=0)
                pending &= ~known
                steps += [self._step(variable, every[known], others, exact=True)] if known.any() else []
        return (
            [*steps, self._step(variable, every[pending], self._predictors(variable))]
            if pending.any()
            else steps
        )

    def warnings(self) -> list[str]:
        found, used = [], list(self.places)
        incomplete = [variable for variable in used if len(variable.absent)]
        if len(incomplete) > 1:
            present = ~np.column_stack([variable.gaps for variable in incomplete])
            if pairs := never_together(present, [variable.name for variable in incomplete]):
                found.append(
                    f"No row has {listing(pairs, last='or')}. They are imputed as if unrelated given the "
                    "other columns, which the data cannot confirm: do not estimate their relation."
                )
        if self.crowded:
            found.append(
                f"There are too many columns for the rows that have {names_of(self.crowded)} "
                f"({count(len(used), 'column')}, and as few as "
                f"{count(min(len(v.present) for v in self.crowded), 'row')}). Each is imputed from the "
                "columns most correlated with it, which weakens its relation to the rest. Choose with "
                "columns=."
            )
        return found

    def _predictors(self, variable: Variable) -> list[Variable]:
        others = [
            other
            for other in self.places
            if other is not variable and other not in self.derived and not other.gaps[variable.present].all()
        ]
        room = max(2 * len(variable.present) // 3 - 1, 0)
        if self.trees or sum(len(self.places[other]) for other in others) <= room:
            return others
        self.crowded.append(variable)
        return [
            others[k]
            for k in strongest(variable.block, [self.matrix[:, self.places[o]] for o in others], room)
        ]

    def _step(
        self, variable: Variable, gaps: np.ndarray, predictors: Sequence[Variable], exact: bool = False
    ) -> Step:
        own = self.places[variable]
        columns = np.concatenate([[0], *(self.places[other] for other in predictors)]).astype(np.intp)
        model: Model = "matching"
        if self.trees and not exact:
            model = "tree"
        elif variable.numeric:
            model = "flexible matching" if len(own) > 1 and not exact and predictors else model
        elif exact or (len(own) > 1 and len(own) * len(columns) > MOST_LOGISTIC_COEFFICIENTS):
            model = "discriminant"
        elif len(own) == 1:
            model = "logistic"
        elif isinstance(variable.column, Labels) and not variable.column.ordered:
            model = "multinomial"
        return Step(variable, model, gaps, own, columns, predictors, exact)


def _block(variable: Variable, flexible: bool) -> np.ndarray:
    """A number's first column is always the number itself; a spline adds what is not linear in it."""
    block = variable.block
    if not flexible or not variable.numeric or len(variable.present) < ROWS_FOR_SPLINE:
        return block
    seen = block[variable.present, 0]
    knots = np.unique(np.quantile(seen, KNOTS))
    if len(knots) < 3:
        return block
    basis = natural_spline(seen, knots[1:-1], knots[[0, -1]], intercept=False)
    basis -= basis.mean(axis=0) + np.outer(seen, seen @ basis) / len(seen)
    bends, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    kept = np.flatnonzero(sizes[: len(knots) - 2] > 1e-6 * np.sqrt(len(seen)))
    curved = np.full((len(block), len(kept)), np.nan)
    curved[variable.present] = bends[:, kept] * np.sqrt(len(seen))
    return np.hstack([block, curved])
