"""Fitting a ridge regression."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.formula.sample import Sample
from abline.models.estimation import Estimation
from abline.models.model import Functions, Member, Model
from abline.models.predictor import Predictor
from abline.models.remarks import basis_warnings
from abline.models.ridge.fit import RidgeFit
from abline.models.ridge.standardised import Standardised
from abline.models.shrunken import LACKS, ShrunkenEstimates, checked_penalties
from abline.results.errors import AblineError
from abline.results.remark import Remark

MOST_PENALTIES = 100_000
LEAST_DF = 1.0


def ridge(
    formula: str,
    data: Any,
    penalty: float | Sequence[float] | None = None,
    *,
    weights: Any = None,
    frequency: Any = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Functions | None = None,
) -> RidgeFit:
    """Fit a linear model whose coefficients are shrunk towards zero, for many or collinear predictors.

    Args:
        formula: An R formula, such as `mpg ~ .`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        penalty: The multiple of the squared coefficients of the standardised columns that is added to the
            sum of squares. By default, or among several, generalised cross-validation chooses.
        weights: A column, or an array, of weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return RidgeModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgeModel(Model[RidgeFit]):
    verb = "ridge"
    kind = "Ridge regression"

    penalty: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.penalty is not None:
            penalties = checked_penalties(self.penalty, MOST_PENALTIES)
            object.__setattr__(self, "penalty", penalties if len(penalties) > 1 else penalties[0])

    @property
    def lacks(self) -> Mapping[Member, str]:
        return LACKS

    def fit(self, sample: Sample, start: RidgeFit | None = None) -> RidgeFit:
        problem, candidates = (
            Standardised.of(sample),
            None if self.penalty is None else checked_penalties(self.penalty, MOST_PENALTIES),
        )
        penalty, remarks = _chosen(problem, candidates)
        at, names, basis = np.array([penalty]), sample.design.layout.names, problem.basis(penalty)
        edf, rss = problem.intercept + problem.spectrum.df(at)[0], problem.unit * problem.spectrum.rss(at)[0]
        df = float(problem.rows - edf)
        remarks += basis_warnings(names, basis)
        if df < LEAST_DF - 1e-9:
            text = (
                "The fit passes almost through every row, so nothing is left to estimate the error. "
                "Give a larger penalty, or more rows."
            )
            remarks.append(Remark.warning("saturated", text))
        elif not problem.spectrum.unexplained and problem.spectrum.room > problem.spectrum.rank:
            text = (
                f"The predictors fit {sample.design.response} exactly. Check that none of them restates it."
            )
            remarks.append(Remark.warning("exact", text))
        variance = float(rss / df) if df >= LEAST_DF - 1e-9 else math.nan
        estimates = ShrunkenEstimates(names, problem.coefficients(at)[0], problem.centred(at)[0], basis)
        return RidgeFit(
            model=self,
            sample=sample,
            estimation=Estimation(estimates, df, tuple(remarks), variance, float(rss)),
            predictor=Predictor(sample.design, estimates, variance),
            penalty=penalty,
            candidates=candidates,
            problem=problem,
            edf=float(edf),
        )


def _chosen(problem: Standardised, penalties: tuple[float, ...] | None) -> tuple[float, list[Remark]]:
    spectrum = problem.spectrum
    if penalties is None:
        penalty, end = spectrum.best_penalty()
        useless = "No penalty is too large: the predictors do not help to predict, so all is shrunk away."
        least = "GCV favours a fit through every row, so this is the least penalty that leaves any residuals."
        if end > 0 or (end < 0 and spectrum.room == spectrum.rank):
            return penalty, [Remark.note("penalty_at_end", useless if end > 0 else least, end=end)]
        return penalty, []
    if penalties[0] == 0 and spectrum.rank < len(spectrum.values):
        raise AblineError(
            "With a penalty of 0 the coefficients are not determined, since some columns are combinations of "
            "others. Give a positive penalty, or use lm."
        )
    best = int(np.argmin(np.nan_to_num(spectrum.gcv(np.array(penalties)), nan=np.inf)))
    at_end = len(penalties) > 1 and best in (0, len(penalties) - 1) and penalties[best] > 0
    text = "The best penalty is at an end of those given; try more beyond it."
    return penalties[best], [Remark.note("penalty_at_end", text)] if at_end else []
