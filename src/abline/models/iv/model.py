"""The function `iv`, and the estimator behind it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Call, Chain, Dot, Formula, Group, Node, Unary
from abline.models.fit import Vcov
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import INSTRUMENTS, excluded_names, first_stage, second_stage
from abline.models.linear import fit_linear
from abline.models.precision import wants_precise_columns
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.results.wording import listing


def iv(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> IvFit:
    """Fit a linear model with endogenous predictors, by two-stage least squares.

    Args:
        formula: `y ~ x + w | z + w`, with every exogenous variable after the bar, where a dot stands for the
            predictors. `y ~ w | x | z` lists the exogenous, the endogenous and the instruments instead.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        weights: A column, or an array, of weights inversely proportional to the variances.
        vcov: The covariance of the coefficients, which the diagnostics use too.
        cluster: A column, or an array, of groups for clustered standard errors.
        lags: The lags of Newey–West standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    model, instruments = _split(parse_formula(formula))
    specification = Specification(model, weights, contrasts, functions, parts={INSTRUMENTS: instruments})
    return fit_iv(Sample.learn(specification, data)).announced(vcov, cluster, lags)


def fit_iv(sample: Sample) -> IvFit:
    fit = two_stages(sample)
    if not fit.first.roles.endogenous:
        raise AblineError(
            "No predictor is endogenous: each is among the instruments, or follows from them. Leave the "
            "endogenous ones out after the |, or use lm."
        )
    return fit


def two_stages(sample: Sample) -> IvFit:
    """With no endogenous column this is ordinary least squares."""
    rows = sample.cached()
    ols = fit_linear(rows)
    if wants_precise_columns(sample, ols.estimates.basis):
        return two_stages(sample.precisely())
    first = first_stage(rows, ols.estimates.basis.kept)
    if wants_precise_columns(sample, first.solution.basis):
        return two_stages(sample.precisely())
    estimates = second_stage(rows, first, ols.estimates.basis)
    exact = bool(ols.solution.exact[0])
    if exact:
        estimates = replace(estimates, values=ols.estimates.values, centred=ols.estimates.centred)

    def products(batch: Batch) -> np.ndarray:
        residual = (batch.target - estimates.times(batch.x)) * (not exact)
        return Matrix.of(first.errors(batch).T).beside(residual).cross_products(batch.weights)

    sums, idle = rows.total(products), excluded_names(sample, first, redundant=True)
    implied = [f"Left out of the instruments, as the others imply them: {listing(idle)}."] * bool(idle)
    return IvFit(
        sample=sample,
        estimates=replace(estimates, mixing=math.sqrt(sums[-1, -1] / ols.df_residual), df=ols.df_residual),
        estimator=fit_iv,
        notes=(*sample.notes(), *implied),
        warnings=ols.warnings,
        ols=replace(ols, sample=sample),
        first=first,
        products=sums,
    ).with_weakness()


def _split(formula: Formula) -> tuple[Formula, Node]:
    right = formula.right
    if not isinstance(right, Chain) or set(right.operators) != {"|"} or len(right.operands) > 3:
        raise AblineError(
            "iv needs the instruments after a bar, as in y ~ x + w | z + w, where z is the instrument for x "
            "and w is exogenous."
        )
    predictors, *rest = right.operands
    if len(rest) == 2:
        predictors, instruments = (_sum(predictors, part) for part in rest)
    else:
        instruments = _with_dot_as(rest[0], Group(predictors))
    require_no_offset(rest[-1])
    return Formula(formula.response, predictors), instruments


def require_no_offset(instruments: Node) -> None:
    if any(isinstance(node, Call) and node.function == "offset" for node in instruments.walk()):
        raise AblineError("An offset is no instrument. Put it among the predictors only.")


def _sum(a: Node, b: Node) -> Node:
    return parse_formula(f"~ {a.text} + {b.text}").right


def _with_dot_as(node: Node, meaning: Node) -> Node:
    if isinstance(node, Chain):
        return Chain(tuple(_with_dot_as(operand, meaning) for operand in node.operands), node.operators)
    if isinstance(node, Group):
        return Group(_with_dot_as(node.inner, meaning))
    if isinstance(node, Unary):
        return Unary(node.operator, _with_dot_as(node.operand, meaning))
    return meaning if isinstance(node, Dot) else node
