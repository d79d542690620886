"""Fitting a ridge regression."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.estimates import Estimates
from abline.models.fit import Vcov
from abline.models.remarks import basis_warnings
from abline.models.ridge.fit import RidgeFit
from abline.models.ridge.standardised import Standardised
from abline.results.errors import AblineError

MOST_PENALTIES = 100_000
LEAST_DF = 1.0


def ridge(
    formula: str,
    data: Any,
    penalty: float | Sequence[float] | None = None,
    *,
    weights: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> RidgeFit:
    """Fit a linear model whose coefficients are shrunk towards zero, for many or collinear predictors.

    Args:
        formula: An R formula, such as `mpg ~ .`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        penalty: The multiple of the squared coefficients of the standardised columns that is added to the
            sum of squares. By default, or among several, generalised cross-validation chooses.
        weights: A column, or an array, of weights inversely proportional to the variances.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors.
        lags: The lags of Newey–West standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    penalties = None if penalty is None else _penalties(penalty)
    sample = Sample.learn(Specification(parse_formula(formula), weights, contrasts, functions), data)
    return fit_ridge(sample, penalties).announced(vcov, cluster, lags)


def fit_ridge(sample: Sample, penalties: tuple[float, ...] | None = None) -> RidgeFit:
    problem = Standardised.of(sample)
    penalty, remark = _chosen(problem, penalties)
    at, names, basis = np.array([penalty]), sample.design.layout.names, problem.basis(penalty)
    edf, rss = problem.intercept + problem.spectrum.df(at)[0], problem.unit * problem.spectrum.rss(at)[0]
    df, warnings = float(problem.rows - edf), basis_warnings(names, basis)
    if df < LEAST_DF - 1e-9:
        warnings.append(
            "The fit passes almost through every row, so nothing is left to estimate the error and there "
            "are no standard errors. Give a larger penalty, or more rows."
        )
    elif not problem.spectrum.unexplained and problem.spectrum.room > problem.spectrum.rank:
        warnings.append(f"The predictors fit {sample.design.response} exactly, so the tests mean nothing.")
    variance = float(rss / df) if df >= LEAST_DF - 1e-9 else math.nan
    values, centred = problem.coefficients(at)[0], problem.centred(at)[0]
    return RidgeFit(
        sample=sample,
        estimates=Estimates(names, values, centred, basis, math.sqrt(variance), df),
        estimator=partial(fit_ridge, penalties=penalties),
        notes=(*sample.notes(), *remark),
        warnings=tuple(warnings),
        penalty=penalty,
        candidates=penalties,
        problem=problem,
        edf=float(edf),
        rss=float(rss),
        variance=variance,
    )


def _penalties(given: Any) -> tuple[float, ...]:
    several = isinstance(given, Sequence | np.ndarray) and np.ndim(given) > 0
    values = list(given) if several else [given]
    if not 0 < len(values) <= MOST_PENALTIES:
        raise AblineError(f"penalty must have from 1 to {MOST_PENALTIES:,} values, not {len(values):,}.")
    for value in values:
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise AblineError(f"penalty must be a finite number of at least 0, not {value!r}.")
    return tuple(sorted(set(map(float, values))))


def _chosen(problem: Standardised, penalties: tuple[float, ...] | None) -> tuple[float, list[str]]:
    spectrum = problem.spectrum
    if penalties is None:
        penalty, end = spectrum.best_penalty()
        useless = "No penalty is too large: the predictors do not help to predict, so all is shrunk away."
        least = "GCV favours a fit through every row, so this is the least penalty that leaves any residuals."
        return penalty, [useless] * (end > 0) + [least] * (end < 0 and spectrum.room == spectrum.rank)
    if penalties[0] == 0 and spectrum.rank < len(spectrum.values):
        raise AblineError(
            "With a penalty of 0 the coefficients are not determined, since some columns are combinations of "
            "others. Give a positive penalty, or use lm."
        )
    best = int(np.argmin(np.nan_to_num(spectrum.gcv(np.array(penalties)), nan=np.inf)))
    at_end = len(penalties) > 1 and best in (0, len(penalties) - 1) and penalties[best] > 0
    return penalties[best], ["The best penalty is at an end of those given; try more beyond it."] * at_end
