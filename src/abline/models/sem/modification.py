"""Modification indices: the score test of each parameter that the model fixes or leaves out."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from abline.models.sem.problem import Problem, State
from abline.models.sem.ram import Cells
from abline.models.sem.structure import Structure
from abline.models.sem.syntax import Relation

IDENTIFIED = 1e-7  # the share of a parameter's information that the others must leave


def modifications(problem: Problem, state: State) -> list[tuple[Relation, float, float]]:
    """Each candidate, the fall in chi-squared if it is freed, and its expected change. Largest first."""
    rows = _candidates(problem.structure)
    cells = Cells.of(rows, problem.structure.places)
    slopes, patterns = state.implied.slopes(cells), problem.moments.patterns
    own, across, among = (
        np.zeros(len(rows)),
        np.zeros((len(rows), len(problem.span))),
        0.0 * problem.span.T @ problem.span,
    )
    for seen, share in zip(patterns.observed, patterns.counts / patterns.size, strict=True):
        precision, block = np.zeros_like(state.precision), np.ix_(seen, seen)
        precision[block] = np.linalg.inv(state.implied.observed_cov[block])
        own += share * slopes.own_information(precision)
        across += share * slopes.information(state.slopes, precision)
        among += share * problem.information(state.slopes, precision)
    across = across @ problem.span
    left = own - np.sum(across * np.linalg.solve(among, across.T).T, axis=1)
    score, units = (
        slopes.score(state.precision, state.implied.observed_cov, state.found),
        cells.units(problem.scale),
    )
    found = [
        (rows[k], float(patterns.size * score[k] ** 2 / left[k]), float(units[k] * score[k] / left[k]))
        for k in np.flatnonzero(left > IDENTIFIED * own)
    ]
    return sorted(found, key=lambda entry: -entry[1])


def _candidates(structure: Structure) -> list[Relation]:
    def cell(row: Relation) -> tuple[object, ...]:
        if row.operator == "~~":
            return (frozenset((row.left, row.right)),)
        return (row.right, row.left) if row.operator == "=~" else (row.left, row.right)

    stated = [row for row in structure.rows if row.value is not None and row.left not in structure.given]
    found = {cell(row): row for row in [*_conceivable(structure), *stated]}
    free = {cell(row) for row in structure.rows if row.value is None}
    return [row for key, row in found.items() if key not in free]


def _conceivable(structure: Structure) -> Iterator[Relation]:
    """Cross-loadings, covariances, and paths among the variables that take part in regressions."""
    measures = {row.right for row in structure.rows if row.operator == "=~"}
    regressed = {name for row in structure.rows if row.operator == "~" for name in (row.left, row.right)}
    own = [name for name in structure.observed if name not in structure.predictors]
    structural = [name for name in structure.variables if name in regressed or name in structure.latent]
    if regressed:
        yield from (
            Relation(a, "~", b) for a, b in permutations(structural, 2) if a not in structure.predictors
        )
    yield from (
        Relation(latent, "=~", name) for latent in structure.latent for name in own if name in measures
    )
    yield from (Relation(a, "~~", b) for group in (own, structure.latent) for a, b in combinations(group, 2))
