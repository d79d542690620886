"""`ace` and `avas`: reading their formulas and options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from abline.formula.contrasts import Factor
from abline.formula.design import Design
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import quoted
from abline.results.errors import (
    AblineError,
    name_list,
    require_count,
    require_fraction,
    require_seed,
    suggestion,
    warn,
)
from abline.results.waiting import long
from abline.results.wording import number
from abline.transform.ace.alternate import (
    Form,
    alternate,
    held_out_r2,
)
from abline.transform.ace.result import Transformations, as_numbers, variable_keys, variable_names

LEAST_ROWS = 10
ENOUGH_HELD_OUT = 10_000  # rows; further folds would change the cross-validated R² by less than 0.01
OVERFITTED = 0.2


@long("Fitting")
def ace(
    formula: str,
    data: Any,
    *,
    monotone: Sequence[str] = (),
    linear: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weights: Any = None,
    folds: int = 10,
    tolerance: float = 0.01,
    seed: int | None = 0,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Transformations:
    """Find the transformations of response and predictors under which an additive model has the largest R².

    Args:
        formula: A response and a sum of predictors, such as `y ~ x + z + g`. Either may be a factor.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        monotone: Variables, the response among them, whose transformation may only rise or only fall.
        linear: Variables that are only scaled.
        categorical: Numeric variables in which each value is a category. Factors always are.
        weights: A column, or an array, of weights inversely proportional to the variances.
        folds: For the cross-validated R².
        tolerance: Iteration stops when three rounds agree on R² to within this.
        seed: For the assignment of rows to folds.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    require_seed(seed)
    forms: dict[Form, Any] = {"monotone": monotone, "linear": linear, "categorical": categorical}
    specification = Specification(parse_formula(formula), weights, functions=functions, response="any")
    return _transformations(
        "ACE", Sample.learn(specification, data).announced(), forms, folds, tolerance, seed
    )


@long("Fitting")
def avas(
    formula: str,
    data: Any,
    *,
    monotone: Sequence[str] = (),
    linear: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weights: Any = None,
    folds: int = 10,
    tolerance: float = 0.01,
    seed: int | None = 0,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Transformations:
    """Find transformations under which the model is additive and its errors have one variance.

    The transformation of the response always rises, which suits regression better than `ace`'s.

    Args:
        formula: A numeric response and a sum of predictors, such as `y ~ x + z + g`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        monotone: Predictors whose transformation may only rise or only fall.
        linear: Variables that are only scaled.
        categorical: Numeric predictors in which each value is a category. Factors always are.
        weights: A column, or an array, of weights inversely proportional to the variances.
        folds: For the cross-validated R².
        tolerance: Iteration stops when three rounds agree on R² to within this.
        seed: For the assignment of rows to folds.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    require_seed(seed)
    forms: dict[Form, Any] = {"monotone": monotone, "linear": linear, "categorical": categorical}
    specification = Specification(parse_formula(formula), weights, functions=functions, response="any")
    return _transformations(
        "AVAS", Sample.learn(specification, data).announced(), forms, folds, tolerance, seed
    )


def _transformations(
    method: str, sample: Sample, asked: Mapping[Form, Any], folds: int, tolerance: float, seed: int | None
) -> Transformations:
    require_count("folds", folds, least=2)
    require_fraction("tolerance", tolerance)
    design, stabilise = sample.design, method == "AVAS"
    forms = _forms(method, design, asked)
    if stabilise and forms[0] == "categorical":
        raise AblineError(f"AVAS needs a numeric response, but {design.response} is categorical. Use ace.")
    batch = sample.collect(method, copies=15)
    if len(batch) < LEAST_ROWS:
        raise AblineError(f"{method} needs at least {LEAST_ROWS} usable rows, but the data has {len(batch)}.")
    columns = as_numbers(batch, variable_keys(design))
    for name, x in zip(variable_names(design), columns, strict=True):
        if not np.ptp(x):
            raise AblineError(f"{name} is the same in every usable row, so it has nothing to transform.")
    solution = alternate(columns, forms, batch.weights, stabilise, tolerance)
    parts = np.array_split(np.random.default_rng(seed).permutation(len(batch)), min(folds, len(batch)))
    used = parts[: -(-ENOUGH_HELD_OUT // len(parts[-1]))]
    cv_r2 = held_out_r2(columns, forms, batch.weights, stabilise, tolerance, used)
    warnings = []
    if not solution.converged:
        warnings.append(f"{method} had not settled after {solution.rounds} rounds. Constrain some variables.")
    if not solution.r2 - cv_r2 <= OVERFITTED:
        warnings.append(
            f"R² is {number(solution.r2, 2)} on the fitted rows but {number(cv_r2, 2)} on held-out ones, so "
            "the transformations partly follow noise. Make variables monotone or linear, or use fewer."
        )
    warn(*warnings)
    scheme = f"{len(parts)} folds" if len(used) == len(parts) else f"{len(used)} of {len(parts)} folds"
    return Transformations(method, sample, solution, cv_r2, scheme, tuple(sample.notes()), tuple(warnings))


def _forms(method: str, design: Design, asked: Mapping[Form, Any]) -> list[Form]:
    crossed = any(len(term.variables) > 1 for term in design.layout.terms)
    if crossed or design.offsets or not design.layout.terms:
        raise AblineError(
            f"{method} takes a plain sum of predictors, as in y ~ x + z, not {design.formula}. For a "
            "product, add I(x * z)."
        )
    kinds = dict(
        zip(variable_names(design), (design.kinds[key] for key in variable_keys(design)), strict=True)
    )
    for name, kind in kinds.items():
        if not isinstance(kind, Factor) and len(kind.suffixes) > 1:
            raise AblineError(
                f"{name} has several columns. Give the variable itself: {method} finds its shape."
            )
    forms: dict[str, Form] = {name: "categorical" for name, kind in kinds.items() if isinstance(kind, Factor)}
    for form, names in asked.items():
        for given in name_list(form, names):
            name = given if given in kinds else quoted(given)
            if name not in kinds:
                raise AblineError(
                    f"{form} names {given!r}, which is not in the formula. "
                    f"{suggestion(given, kinds, 'variables')}"
                )
            if forms.setdefault(name, form) != form:
                raise AblineError(f"{name} cannot be both {forms[name]} and {form}.")
    return [forms.get(name, "smooth") for name in kinds]
