"""The function `iv`, and the estimator behind it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Call, Chain, Dot, Formula, Group, Node
from abline.formula.update import updated, updated_response, updated_terms, with_dot_as
from abline.inference.covariance import Vcov
from abline.models.absorbed.model import AbsorbingModel
from abline.models.estimation import Estimation
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import INSTRUMENTS, excluded_names, first_stage, second_stage
from abline.models.linear import fit_linear
from abline.models.model import Functions
from abline.models.precision import wants_precise_columns
from abline.models.predictor import Predictor
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import listing


def iv(
    formula: str,
    data: Any,
    *,
    absorb: str | None = None,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> IvFit:
    """Fit a linear model with endogenous predictors, by two-stage least squares.

    Args:
        formula: `y ~ x + w | z + w`, with every exogenous variable after the bar, where a dot stands for the
            predictors. `y ~ w | x | z` lists the exogenous, the endogenous and the instruments instead.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        absorb: Factors to absorb, such as `firm + year`: their effects are in both stages, but not shown.
        weights: A column, or an array, of weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients, which the diagnostics use too.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return IvModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class IvModel(AbsorbingModel[IvFit]):
    verb = "iv"
    cluster_kind = "HC1"
    kind = "Instrumental variables"

    @property
    def takes_bar(self) -> bool:
        return False

    @cached_property
    def sides(self) -> tuple[Formula, Node]:
        """The equation, and every exogenous variable."""
        return _split(self.parsed)

    @property
    def text(self) -> str:
        return f"{self.sides[0]} | {self.sides[1].text}"

    def specification(self, source: Source) -> Specification:
        return Specification(self.sides[0], parts={INSTRUMENTS: self.sides[1]})

    def edited(self, formula: str) -> str:
        """A dot stands for the old terms on its own side of the bar. Without a bar, the instruments stay."""
        new, (equation, instruments) = parse_formula(formula), self.sides
        parts = (
            new.right.operands
            if isinstance(new.right, Chain) and "|" in new.right.operators
            else (new.right, Dot())
        )
        if len(parts) > 2:
            return str(Formula(updated_response(equation, new), new.right))
        return (
            f"{updated(equation, Formula(new.response, parts[0]))} | "
            f"{updated_terms(instruments, parts[1]).text}"
        )

    def with_fixed_terms(self, plain: str) -> None:
        return None

    def fit(self, sample: Sample, start: IvFit | None = None) -> IvFit:
        fit = two_stages(self, sample)
        if not fit.first.roles.endogenous:
            if aliased := [remark.text for remark in fit.estimation.remarks if remark.code == "aliased"]:
                raise AblineError(f"No endogenous predictor is left to estimate. {aliased[0]}")
            raise AblineError(
                "No predictor is endogenous: each is among the instruments, or follows from them. Leave the "
                "endogenous ones out after the |, or use lm."
            )
        return fit


def two_stages(model: IvModel, sample: Sample) -> IvFit:
    """With no endogenous column this is ordinary least squares."""
    rows = sample.cached()
    ols = fit_linear(rows)
    if sample.design.absorbed:
        sample = rows = ols.sample.cached()
    if wants_precise_columns(sample, ols.estimates.basis):
        return two_stages(model, sample.precisely())
    first = first_stage(rows, ols.estimates.basis.kept)
    if wants_precise_columns(sample, first.solution.basis):
        return two_stages(model, sample.precisely())
    estimates = second_stage(rows, first, ols.estimates.basis)
    exact = bool(ols.solution.exact[0])
    if exact:
        estimates = replace(estimates, values=ols.estimates.values, centred=ols.estimates.centred)

    def products(batch: Batch) -> np.ndarray:
        residual = np.zeros(len(batch)) if exact else batch.target - estimates.times(batch.x)
        return Matrix.of(first.errors(batch).T).beside(residual).cross_products(batch.weights)

    sums, idle = rows.total(products), excluded_names(sample, first, redundant=True)
    remarks, rss, df = list(ols.estimation.remarks), float(sums[-1, -1]), ols.df_residual
    if idle:
        text = f"Left out of the instruments, as the others imply them: {listing(idle)}."
        remarks.append(Remark.note("redundant_instruments", text, terms=idle))
    estimates = replace(estimates, mixing=math.sqrt(rss / df), df=df)
    return IvFit(
        model=model,
        sample=sample,
        estimation=Estimation(estimates, df, tuple(remarks), rss / df, rss, exact=not rss),
        predictor=Predictor(sample.design, estimates, rss / df),
        ordinary=ols,
        first=first,
        products=sums,
    )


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
        instruments = with_dot_as(rest[0], Group(predictors))
    require_no_offset(rest[-1])
    return Formula(formula.response, predictors), instruments


def require_no_offset(instruments: Node) -> None:
    if any(isinstance(node, Call) and node.function == "offset" for node in instruments.walk()):
        raise AblineError("An offset is no instrument. Put it among the predictors only.")


def _sum(a: Node, b: Node) -> Node:
    return parse_formula(f"~ {a.text} + {b.text}").right
