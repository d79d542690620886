"""The values that a method puts in the gaps of some variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abline.incomplete.chained import Chains, run_chains
from abline.incomplete.plan import Plan
from abline.incomplete.single import caution, fill_once
from abline.incomplete.tables import Fill
from abline.incomplete.variables import Variable, Variables, names_of
from abline.numerics.cores import sparing_cores
from abline.results.wording import count

Method = Literal["pmm", "flexible", "tree", "em", "mean", "median", "interpolate"]
METHODS = {
    "pmm": "chained equations",
    "flexible": "chained equations with splines",
    "tree": "chained equations with trees",
    "em": "Gaussian expectation",
    "mean": "the mean",
    "median": "the median",
    "interpolate": "linear interpolation",
}
MULTIPLE = ("pmm", "flexible", "tree")


@dataclass(frozen=True)
class Settings:
    method: str
    m: int
    iterations: int | None
    donors: int
    seed: int | None
    kinds: Mapping[str, str]  # which numbers each column can hold


@dataclass(frozen=True, eq=False)
class Filling:
    fills: Mapping[Variable, Sequence[Fill]]  # one for each imputation
    models: Mapping[Variable, str]
    chains: Chains | None
    notes: Sequence[str]
    warnings: Sequence[str]

    def values(self, variable: Variable) -> np.ndarray:
        """Imputations × gaps: numbers, or a factor's codes."""
        fills = self.fills[variable]
        return np.array([f.numbers if f.donors is None else variable.values[f.donors] for f in fills])


def fill(variables: Variables, settings: Settings) -> Filling:
    notes, warnings = variables.identifier_notes(), []
    if empty := [variable for variable in variables.all if not len(variable.present)]:
        warnings.append(f"Every value of {names_of(empty)} is missing, so nothing can be filled there.")
    if left := [variable for variable in variables.incomplete if variable.identifier]:
        warnings.append(
            f"The gaps in {names_of(left)} are not filled: other columns cannot predict identifiers."
        )
    if len(empty) + len(left) == len(variables.incomplete):
        return Filling({}, {}, None, notes, warnings)
    if settings.method not in MULTIPLE:
        once, remarks = fill_once(variables, settings.method, settings.kinds)
        warnings += [caution(settings.method)] * (settings.method in ("mean", "median"))
        fills = {variable: [each] for variable, each in once.items()}
        return Filling(fills, dict.fromkeys(once, settings.method), None, [*notes, *remarks], warnings)
    plan = Plan.of(variables, settings.method)
    with sparing_cores(len(variables.all)):
        chains = run_chains(plan, settings.m, settings.iterations, settings.donors, settings.seed)
    if chains.drifting:
        warnings.append(
            f"After {count(chains.iterations, 'iteration')} the imputations of {names_of(chains.drifting)} "
            "were still drifting, so they have not converged. Look at plot('trace'), and raise iterations=."
        )
    fills = {
        v: [Fill(v.absent, row) for row in chains.donors[v]] for v in variables.all if v in chains.donors
    }
    models = {step.variable: str(step.model) for step in plan.steps}
    return Filling(fills, models, chains, [*notes, *plan.notes], [*plan.warnings, *warnings])
