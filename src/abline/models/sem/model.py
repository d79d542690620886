"""The function `sem`, and the estimator behind it."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

import numpy as np

from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.models.sem.arithmetic import linearised
from abline.models.sem.fit import SemFit
from abline.models.sem.maximise import covariance_root, maximise
from abline.models.sem.moments import Levels, Moments, learn_sample, moments_of
from abline.models.sem.problem import Problem, State
from abline.models.sem.structure import Structure
from abline.models.sem.syntax import parse_model
from abline.numerics.solution import Basis
from abline.results.errors import require_choice
from abline.results.wording import count, listing, number


def sem(
    model: str,
    data: Any,
    *,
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
        missing: `listwise`, or `complete`, uses the complete rows. `ml` is full-information maximum
            likelihood, which uses every value and allows them to be missing at random.
        std_lv: Scale latent variables by a variance of 1, not by a first loading of 1.
        fixed_x: Condition on the observed variables that only predict. Otherwise their moments are estimated,
            and `ml` can use the rows that lack them.
        meanstructure: Estimate intercepts too. `ml`, or any `~ 1`, implies it.
    """
    missing = "ml" if missing == "fiml" else missing  # type: ignore[comparison-overlap]
    require_choice("missing", missing, ("listwise", "complete", "ml"))
    missing = "listwise" if missing == "complete" else missing
    for name, value in (("std_lv", std_lv), ("fixed_x", fixed_x), ("meanstructure", meanstructure)):
        require_choice(name, value, (True, False))
    options = {"missing": missing, "std_lv": std_lv, "fixed_x": fixed_x, "meanstructure": meanstructure}
    structure = Structure.of(parse_model(model), std_lv, fixed_x, meanstructure or missing == "ml")
    sample, levels = learn_sample(structure, data, missing)
    return fit_sem(structure, levels, options, sample).announced()


def fit_sem(structure: Structure, levels: Levels, options: dict[str, Any], sample: Sample) -> SemFit:
    moments = moments_of(sample, structure, levels, options["missing"])
    problem = Problem.of(structure, moments)
    state = maximise(problem)
    root = covariance_root(problem, state, observed=options["missing"] == "ml")
    estimates = _estimates(problem, state, root)
    undefined = [name for name, v in zip(estimates.names, estimates.values, strict=True) if np.isnan(v)]
    warnings = _improprieties(problem, state)
    warnings += [f"{listing(undefined)} is undefined at the estimates."] * bool(undefined)
    return SemFit(
        sample=sample,
        estimates=estimates,
        estimator=partial(fit_sem, structure, levels, options),
        notes=(*sample.notes(), *_notes(structure, sample, moments, levels, options["missing"])),
        warnings=tuple(warnings),
        problem=problem,
        state=state,
        root=root,
        levels=levels,
        settings=options,
    )


def _estimates(problem: Problem, state: State, root: np.ndarray) -> Estimates:
    """The free parameters, and then the defined ones by the delta method."""
    structure, free = problem.structure, problem.structure.free
    values, spread = problem.values(state.point, root)
    names = [row.name for row in structure.rows if row.value is None] + list(structure.syntax.definitions)
    if structure.syntax.definitions:
        defined, slopes = linearised(structure.defined, values, spread)
        values, spread = np.append(values[free], defined), np.vstack([spread[free], slopes])
    else:
        values, spread = values[free], spread[free]
    unknown = ~np.isfinite(spread).all(axis=1)
    basis = Basis.of_root(np.where(unknown[:, None], 0.0, spread))
    return Estimates(tuple(names), values, np.nan_to_num(values), basis, 1.0, np.inf, unknown=unknown)


def _notes(structure: Structure, sample: Sample, moments: Moments, levels: Levels, missing: str) -> list[str]:
    notes = [f"{name} is 0 for {first} and 1 for {second}." for name, (first, second) in levels.items()]
    if missing == "listwise":
        return notes
    patterns = moments.patterns
    if incomplete := int(patterns.counts[~patterns.observed.all(axis=1)].sum()):
        notes.append(f"{count(incomplete, 'incomplete row')} used, as if their values are missing at random.")
    if empty := sample.census.used - moments.size:
        notes.append(f"{count(empty, 'row')} left out for having none of the variables.")
    if (set(structure.given) - set(levels)) & set(sample.census.missing_by_column):
        notes.append("To use the rows that lack a numeric predictor, give fixed_x=False.")
    return notes


def _improprieties(problem: Problem, state: State) -> list[str]:
    """Heywood cases: estimates that no population could have."""
    names, spread = np.array(problem.structure.variables, dtype=object), state.implied.disturbances
    variances, cause = spread.diagonal(), "The model may be wrong, or the sample too small for it."
    if (negative := variances < -1e-8).any():
        found = zip(names[negative], (variances * problem.scale**2)[negative], strict=True)
        listed = listing(f"{name} ({number(value, 3)})" for name, value in found)
        return [f"The estimated variance of {listed} is negative, which is impossible. {cause}"]
    values, vectors = np.linalg.eigh(spread)
    if values[0] < -1e-8:
        tied = names[np.linalg.norm(vectors[:, values < -1e-8], axis=1) > 0.1]
        return [
            f"The estimated covariances among {listing(tied)} are impossible, as a correlation beyond 1 is: "
            f"they may be one variable. {cause}"
        ]
    return []
