"""The function `sem`, and the estimator behind it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.estimates import Estimates
from abline.models.estimation import Estimation
from abline.models.model import Member, Model
from abline.models.sem.arithmetic import linearised
from abline.models.sem.fit import SemEstimates, SemFit
from abline.models.sem.indices import fit_indices
from abline.models.sem.maximise import covariance_root, maximise
from abline.models.sem.moments import Levels, Moments, levels_of, moments_of, specification_of
from abline.models.sem.problem import Problem, State
from abline.models.sem.structure import Structure
from abline.models.sem.syntax import parse_model
from abline.numerics.solution import Basis
from abline.results.errors import require_choice
from abline.results.remark import Remark
from abline.results.wording import count, listing, number


def sem(
    model: str,
    data: Any,
    *,
    frequency: Any = None,
    missing: Literal["listwise", "complete", "ml"] = "listwise",
    std_lv: bool = False,
    fixed_x: bool = True,
    meanstructure: bool = False,
) -> SemFit:
    """Fit a structural equation model by maximum likelihood.

    Args:
        model: Statements in lavaan's syntax, on lines or between semicolons: `f =~ a + b + c` for indicators,
            `y ~ f` for a regression, `a ~~ b` for a covariance, and `ab := a * b` for a function of labels.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        frequency: A column, or an array, of how many times each row occurred.
        missing: `listwise`, or `complete`, uses the complete rows. `ml` is full-information maximum
            likelihood, which uses every value and allows them to be missing at random.
        std_lv: Scale latent variables by a variance of 1, not by a first loading of 1.
        fixed_x: Condition on the observed variables that only predict. Otherwise their moments are estimated,
            and `ml` can use the rows that lack them.
        meanstructure: Estimate intercepts too. `ml`, or any `~ 1`, implies it.
    """
    arguments = dict(locals())
    return SemModel.call(formula=arguments.pop("model"), **arguments)


@dataclass(frozen=True, eq=False, kw_only=True)
class SemModel(Model[SemFit]):
    """Its `formula` is in lavaan's syntax."""

    verb = "sem"
    kind = "Structural equation model"

    missing: str = "listwise"
    std_lv: bool = False
    fixed_x: bool = True
    meanstructure: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.missing, str) and self.missing == "fiml"):
            require_choice("missing", self.missing, ("listwise", "complete", "ml"))
        object.__setattr__(self, "missing", "ml" if self.missing in ("ml", "fiml") else "listwise")
        for name in ("std_lv", "fixed_x", "meanstructure"):
            require_choice(name, getattr(self, name), (True, False))

    @cached_property
    def structure(self) -> Structure:
        means = self.meanstructure or self.missing == "ml"
        return Structure.of(parse_model(self.formula), self.std_lv, self.fixed_x, means)

    @property
    def text(self) -> str:
        return self.structure.syntax.text

    @property
    def title(self) -> str:
        latent = f" and {len(self.structure.latent)} latent" if self.structure.latent else ""
        return f"{self.kind} of {len(self.structure.observed)} observed{latent} variables"

    @property
    def lacks(self) -> Mapping[Member, str]:
        instead = "see scores(), implied() and residual_correlations()"
        return {
            Member.PREDICTIONS: instead,
            Member.ROW_STATISTICS: instead,
            Member.TERMS: "its parameters are not terms. Use test(), or ab.anova of two fits",
        }

    def specification(self, source: Source) -> Specification:
        return specification_of(self.structure, source, self.missing)

    def edited(self, formula: str) -> str:
        """A statement that is only a dot stands for the old model."""
        return re.sub(r"(?m)(?:^|(?<=;))\s*\.\s*(?=;|$)", lambda _: f"{self.formula}\n", formula)

    def fit(self, sample: Sample, start: SemFit | None = None) -> SemFit:
        structure, levels = self.structure, levels_of(self.structure, sample)
        moments = moments_of(sample, structure, levels, self.missing)
        problem = Problem.of(structure, moments)
        state = maximise(problem)
        root = covariance_root(problem, state, observed=self.missing == "ml")
        estimates = _estimates(problem, state, root)
        remarks = [*_notes(structure, sample, moments, levels, self.missing), *_improprieties(problem, state)]
        if undefined := np.array(estimates.names)[np.isnan(estimates.values)].tolist():
            remarks.append(
                Remark.warning(
                    "undefined", f"{listing(undefined)} is undefined at the estimates.", terms=undefined
                )
            )
        indices = fit_indices(problem, state)
        return SemFit(
            model=self,
            sample=sample,
            estimation=Estimation(estimates, indices["df_residual"], tuple(remarks)),
            predictor=None,
            problem=problem,
            state=state,
            root=root,
            levels=levels,
            indices=indices,
        )


def _estimates(problem: Problem, state: State, root: np.ndarray) -> Estimates:
    """The free parameters, and then the defined ones by the delta method."""
    structure, free = problem.structure, problem.structure.free
    values, spread = problem.values(state.point, root)
    names = [row.name for row in structure.rows if row.value is None] + list(structure.syntax.definitions)
    others: dict[str, tuple[float, np.ndarray]] = {}
    for row, value, own in zip(structure.rows, values.tolist(), spread, strict=True):
        reverse = f"{row.right}~~{row.left}" if row.operator == "~~" else None
        others |= dict.fromkeys(filter(None, [row.name, row.label, reverse]), (value, own))
    if structure.syntax.definitions:
        defined, slopes = linearised(structure.defined, values, spread)
        values, spread = np.append(values[free], defined), np.vstack([spread[free], slopes])
    else:
        values, spread = values[free], spread[free]
    unknown = ~np.isfinite(spread).all(axis=1)
    basis = Basis.of_root(np.where(unknown[:, None], 0.0, spread))
    return SemEstimates(
        tuple(names),
        values,
        np.nan_to_num(values),
        basis,
        1.0,
        np.inf,
        unknown=unknown,
        others=others,
        labels=list(structure.labels),
    )


def _notes(
    structure: Structure, sample: Sample, moments: Moments, levels: Levels, missing: str
) -> list[Remark]:
    notes = [
        Remark.note("coding", f"{name} is 0 for {first} and 1 for {second}.")
        for name, (first, second) in levels.items()
    ]
    if missing == "listwise":
        return notes
    patterns = moments.patterns
    if incomplete := int(patterns.counts[~patterns.observed.all(axis=1)].sum()):
        notes.append(
            Remark.note(
                "incomplete_rows",
                f"{count(incomplete, 'incomplete row')} used, as if their values are missing at random.",
            )
        )
    if empty := sample.census.used - moments.size:
        notes.append(
            Remark.note("empty_rows", f"{count(empty, 'row')} left out for having none of the variables.")
        )
    if (set(structure.given) - set(levels)) & set(sample.census.missing_by_column):
        notes.append(
            Remark.note("fixed_x", "To use the rows that lack a numeric predictor, give fixed_x=False.")
        )
    return notes


def _improprieties(problem: Problem, state: State) -> list[Remark]:
    """Heywood cases: estimates that no population could have."""
    names, spread = np.array(problem.structure.variables, dtype=object), state.implied.disturbances
    variances, cause = spread.diagonal(), "The model may be wrong, or the sample too small for it."
    if (negative := variances < -1e-8).any():
        found = zip(names[negative], (variances * problem.scale**2)[negative], strict=True)
        listed = listing(f"{name} ({number(value, 3)})" for name, value in found)
        return [
            Remark.warning(
                "improper", f"The estimated variance of {listed} is negative, which is impossible. {cause}"
            )
        ]
    values, vectors = np.linalg.eigh(spread)
    if values[0] < -1e-8:
        tied = names[np.linalg.norm(vectors[:, values < -1e-8], axis=1) > 0.1]
        return [
            Remark.warning(
                "improper",
                f"The estimated covariances among {listing(tied)} are impossible, as a correlation beyond 1 "
                "is: "
                f"they may be one variable. {cause}",
            )
        ]
    return []
