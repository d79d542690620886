"""The two stages of least squares, each a pass over the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.formula.layout import Layout
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.numerics.double_double import DoubleDouble, extended, rounded
from abline.numerics.matrix import Matrix
from abline.numerics.rearrange import abreast, chosen, replaced
from abline.numerics.solution import Basis, Solution
from abline.results.errors import AblineError
from abline.results.wording import count, listing

INSTRUMENTS = "(instruments)"
UNRELATED = 1e-9  # a smaller canonical correlation is rounding error


@dataclass(frozen=True)
class Roles:
    """The columns of the model matrix that are `exogenous` or `endogenous`, and the `excluded`
    instruments.
    """

    exogenous: tuple[int, ...]
    endogenous: tuple[int, ...]
    excluded: tuple[int, ...]

    def instruments(self, batch: Batch) -> Matrix:
        """The exogenous columns, and after them the excluded."""
        return abreast(chosen(batch.x, self.exogenous), chosen(batch.matrix(INSTRUMENTS), self.excluded))

    def instrumented(self, batch: Batch) -> np.ndarray:
        """The endogenous columns, as rows."""
        return chosen(batch.x, self.endogenous).to_array().T


@dataclass(frozen=True)
class FirstStage:
    """The regression of the endogenous columns, and last the response, on all the instruments."""

    roles: Roles
    solution: Solution

    @property
    def rank(self) -> int:
        return self.solution.basis.rank

    @property
    def excluded_rank(self) -> int:
        return int(self.solution.basis.kept[len(self.roles.exogenous) :].sum())

    @property
    def effects(self) -> np.ndarray:
        """The responses' coordinates along what the excluded instruments add to the exogenous columns."""
        return self.solution.effects[self.rank - self.excluded_rank :]

    def errors(self, batch: Batch) -> np.ndarray:
        """The endogenous columns' residuals, as rows."""
        return self._deviations(batch, fitted=False)

    def projected(self, batch: Batch) -> Matrix:
        """The model matrix with fitted values in place of the endogenous columns."""
        return replaced(batch.x, dict(zip(self.roles.endogenous, self._deviations(batch, True), strict=True)))

    def _deviations(self, batch: Batch, fitted: bool) -> np.ndarray:
        solution, instruments = self.solution, self.roles.instruments(batch)
        if not self.roles.endogenous:
            return np.zeros((0, len(batch)))
        part = instruments.times(solution.slopes[:, :-1], solution.basis.origin).T
        origin = solution.sums.origin[instruments.width : -1, None]
        return part + origin if fitted else (self.roles.instrumented(batch) - origin) - part


def first_stage(sample: Sample, kept: np.ndarray) -> FirstStage:
    """`kept` marks the columns of the model matrix that are not aliased."""
    layout, other = sample.design.layout, sample.design.layouts[INSTRUMENTS]
    if layout.intercept and not other.intercept:
        raise AblineError(
            "The model has an intercept but the instruments have none. Remove it from both or neither."
        )
    shared = {own: theirs for own, theirs in _shared_columns(layout, other).items() if kept[own]}
    taken = set(shared.values())
    roles = Roles(
        tuple(sorted(shared)),
        tuple(column for column in np.flatnonzero(kept).tolist() if column not in shared),
        tuple(column for column in range(len(other.names)) if column not in taken),
    )
    if not other.names:
        raise AblineError("There are no instruments. List them after the |.")
    stage = _solved(sample, roles)
    if (exact := stage.solution.exact[:-1]).any():  # the instruments hold these columns under other names
        held = np.array(roles.endogenous)[exact].tolist()
        rest = tuple(column for column in roles.endogenous if column not in held)
        stage = _solved(sample, Roles(tuple(sorted([*roles.exogenous, *held])), rest, roles.excluded))
    _require_identified(sample, stage)
    return stage


def second_stage(sample: Sample, first: FirstStage, ordinary: Basis) -> Estimates:
    """The estimates for an error variance of 1, about the origin of the `ordinary` fit and with
    its aliases.
    """
    kept = np.flatnonzero(ordinary.kept)
    columns = tuple(kept.tolist())
    solution = sample.least_squares(
        lambda batch: (chosen(first.projected(batch), columns).beside(batch.target), batch.weights)
    )
    own = solution.basis
    if own.aliases:
        raise _unrelated(sample, first)

    def embedded(part: Any, moved: bool) -> Any:
        whole = extended(np.zeros((len(ordinary.root), part.shape[1])))
        whole[kept] = part
        if moved and solution.sums.intercept:
            whole[:1] = whole[:1] + (ordinary.origin[kept] - own.origin)[None] @ extended(part)
        return whole if isinstance(part, DoubleDouble) else rounded(whole)

    basis = Basis(
        embedded(own.root, False),
        embedded(own.whitener, True),
        ordinary.origin,
        ordinary.aliases,
        own.condition,
    )
    values = np.where(ordinary.kept, embedded(solution.coefficients, False)[:, 0], np.nan)
    return Estimates(
        sample.design.layout.names, values, embedded(solution.centred, True)[:, 0], basis, 1.0, np.inf
    )


def excluded_names(sample: Sample, first: FirstStage, redundant: bool = False) -> list[str]:
    """The excluded instruments that add something to those before them, or that do not."""
    names, kept = (
        sample.design.layouts[INSTRUMENTS].names,
        first.solution.basis.kept[len(first.roles.exogenous) :],
    )
    return [
        names[column] for column, adds in zip(first.roles.excluded, kept, strict=True) if adds != redundant
    ]


def endogenous_names(sample: Sample, first: FirstStage) -> list[str]:
    return [sample.design.layout.names[column] for column in first.roles.endogenous]


def _shared_columns(layout: Layout, other: Layout) -> dict[int, int]:
    """Where the columns of the terms that are coded alike in both stand in the other."""
    theirs = {(term.variables, term.full): term.columns for term in other.terms}
    shared = {0: 0} if layout.intercept else {}
    for term in layout.terms:
        shared |= zip(term.columns, theirs.get((term.variables, term.full), ()), strict=False)
    return shared


def _solved(sample: Sample, roles: Roles) -> FirstStage:
    def problem(batch: Batch) -> tuple[Matrix, np.ndarray | None]:
        responses = chosen(batch.x, roles.endogenous)
        if responses.sparse:
            responses = replaced(responses, dict(enumerate(roles.instrumented(batch))))
        matrix = abreast(roles.instruments(batch), replace(responses, intercept=False))
        return matrix.beside(batch.target), batch.weights

    return FirstStage(roles, sample.least_squares(problem, responses=len(roles.endogenous) + 1))


def _require_identified(sample: Sample, first: FirstStage) -> None:
    endogenous, excluded = endogenous_names(sample, first), excluded_names(sample, first)
    if first.rank + sample.design.absorbed_rank >= sample.census.used:
        raise AblineError(
            f"With {count(sample.census.used, 'row')}, the instruments fit everything exactly, which is "
            "ordinary least squares. Use fewer instruments."
        )
    if len(excluded) < len(endogenous):
        others = "the others and the absorbed effects" if sample.design.absorbed else "the others"
        idle = excluded_names(sample, first, redundant=True)
        raise AblineError(
            f"There are too few instruments: {count(len(endogenous), 'endogenous column')} "
            f"({listing(endogenous)}), "
            f"but {count(len(excluded), 'excluded instrument')}{f' ({listing(excluded)})' * bool(excluded)}"
            f"{f', not counting {listing(idle)}, which {others} imply' * bool(idle)}. Each endogenous "
            "column "
            "needs one. Exogenous predictors must be listed among the instruments too."
        )
    if endogenous:
        effects = first.effects[:, :-1]
        lengths = np.sqrt(np.square(effects).sum(axis=0) + first.solution.residual_products.diagonal()[:-1])
        if np.linalg.svd(effects / lengths, compute_uv=False).min() < UNRELATED:
            raise _unrelated(sample, first)


def _unrelated(sample: Sample, first: FirstStage) -> AblineError:
    endogenous = endogenous_names(sample, first)
    how = f"{listing(endogenous)}{' apart from each other' * (len(endogenous) > 1)}"
    return AblineError(
        f"The model is not identified: the excluded instruments ({listing(excluded_names(sample, first))}) "
        f"do not move {how} at all. Find other instruments."
    )
