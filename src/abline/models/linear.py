"""Linear models by least squares."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample, ordinary
from abline.formula.specification import Specification
from abline.inference.anova import TITLES, comparisons
from abline.inference.estimates import Estimates
from abline.inference.wald import selecting, wald_statistic, wald_test
from abline.inference.working import Working
from abline.models import testing
from abline.models.fit import Fit, Vcov
from abline.models.remarks import basis_warnings, residual_summary
from abline.numerics import tails
from abline.numerics.accumulator import Accumulator
from abline.numerics.precise_solve import solve_precisely
from abline.numerics.solution import Solution
from abline.results.document import Block, Text
from abline.results.errors import AblineError, warn
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import count, number

FirstPass = tuple[Accumulator, float]  # the cross-products, and the sum of the weights' logarithms


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> LinearFit:
    """Fit a linear model by least squares.

    Args:
        formula: An R formula, such as `weight ~ height * sex`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        weights: A column, or an array, of weights inversely proportional to the variances.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors.
        lags: The lags of Newey–West standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    specification = Specification(parse_formula(formula), weights, contrasts, functions)
    return fit_linear(*Sample.learn_while(specification, data, _first_pass, _merged)).announced(
        vcov, cluster, lags
    )


def fit_linear(sample: Sample, first: FirstPass | None = None) -> LinearFit:
    sums, log_weights = first or sample.reduce(_first_pass, _merged)
    solution = sample.least_squares(first=sums)
    names, df = sample.design.layout.names, sample.census.used - solution.basis.rank
    return LinearFit(
        sample=sample.precisely() if solution.basis.precise else sample,
        estimates=Estimates.of_solution(
            names, solution, math.sqrt(solution.rss / df) if df else math.nan, df
        ),
        estimator=fit_linear,
        notes=tuple(sample.notes()),
        warnings=(*basis_warnings(names, solution.basis), *_exactness(sample, solution, df)),
        solution=solution,
        log_weights=log_weights,
    )


def _first_pass(batch: Batch) -> FirstPass:
    log_weights = 0.0 if batch.weights is None else float(np.log(batch.weights).sum())
    return Accumulator.of(*ordinary(batch)), log_weights


def _merged(a: FirstPass, b: FirstPass) -> FirstPass:
    return a[0].merge(b[0]), a[1] + b[1]


def _exactness(sample: Sample, solution: Solution, df: int) -> list[str]:
    response = sample.design.response
    if not df:
        rows = count(sample.census.used, "row")
        return [
            f"With {rows} and as many coefficients, nothing is left to estimate the error: there are no "
            "tests."
        ]
    if not solution.exact[0]:
        return []
    if not solution.effects[sample.design.layout.intercept :].any():
        return [
            f"The response {response} is constant, so there is nothing to explain: R² and the tests are "
            "undefined."
        ]
    return [f"The model fits {response} exactly, so the standard errors are zero and the tests mean nothing."]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(Fit):
    verb: ClassVar[str] = "lm"
    kind: ClassVar[str] = "Linear model"
    least_squares: ClassVar[bool] = True
    cluster_kind: ClassVar[str] = "HC1"

    solution: Solution
    log_weights: float

    @property
    def df_residual(self) -> int:
        return self.sample.census.used - self.solution.basis.rank

    @property
    def dispersion(self) -> float:
        return self.solution.rss / self.df_residual if self.df_residual else math.nan

    def residual(self, batch: Batch) -> np.ndarray:
        return self.solution.residuals(batch.x, batch.target)

    def working(self, batch: Batch) -> Working:
        residual = self.residual(batch)
        return Working(
            batch.x, batch.weights, residual if batch.weights is None else batch.weights * residual
        )

    def statistics(self) -> dict[str, Any]:
        rows, rss, rank = self.sample.census.used, self.solution.rss, self.solution.basis.rank
        intercept, overall = self.sample.design.layout.intercept, self._overall_test
        total = self._explained + rss
        r2 = self._explained / total if total else math.nan
        loglik = (self.log_weights - rows * (math.log(2 * math.pi * rss / rows) + 1)) / 2 if rss else math.inf
        return {
            "nobs": rows,
            "df_residual": self.df_residual,
            "sigma": math.sqrt(self.dispersion),
            "sigma_ml": math.sqrt(rss / rows),
            "r2": r2,
            "adj_r2": 1 - self.dispersion * (rows - intercept) / total if total and rank > intercept else r2,
            "statistic": overall.statistic,
            "df": rank - intercept,
            "p_value": overall.p_value,
            "loglik": loglik,
            "aic": 2 * (rank + 1) - 2 * loglik,
            "bic": math.log(rows) * (rank + 1) - 2 * loglik,
            "deviance": rss,
        }

    def glance(self) -> dict[str, Any]:
        items = list(self.statistics().items())
        try:
            pred_r2 = self._predictive_r2
        except AblineError as error:
            warn(f"pred_r2 is NaN, as it needs the rows again. {error}")
            pred_r2 = math.nan
        return dict([*items[:6], ("pred_r2", pred_r2), *items[6:]])

    def blocks_before(self) -> list[Block]:
        title = "Weighted residuals" if WEIGHTS in self.sample.design.variables else "Residuals"
        return residual_summary(self.sample, self.normalised_residual, title)

    def blocks_after(self) -> list[Block]:
        found, test = self.statistics(), self._overall_test
        lines = [
            f"Residual standard error: {number(found['sigma'])} on {count(self.df_residual, 'degree')} of "
            "freedom"
        ]
        if found["df"]:
            about = "" if self.sample.design.layout.intercept else " (about zero, as there is no intercept)"
            p_value = "< 2.2e-16" if test.p_value < 2.2e-16 else number(test.p_value)
            lines += [
                f"Multiple R-squared: {number(found['r2'])},  Adjusted R-squared: "
                f"{number(found['adj_r2'])}{about}",
                f"F-statistic: {number(test.statistic)} on {found['df']} and {self.estimates.df} DF,  "
                f"p-value: {p_value}",
            ]
        return [Text("\n".join(lines))]

    def anova(self, type: int = 1) -> Table:
        """The analysis of variance of type 1, 2 or 3: `term df sum_sq statistic p_value`."""
        fit = self.for_anova(type)
        df, sum_sq = np.array(fit._sums_of_squares(type)).reshape(-1, 2).T
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = sum_sq / df / np.float64(fit.dispersion)
        notes = [] if df.all() else ["A term with no degrees of freedom is aliased with others."]
        if fit.choice:
            statistic = np.array([test.statistic for test in testing.term_tests(fit, type)])
            notes.append(f"The tests are Wald tests with {fit.estimates.covariance}.")
            if np.isnan(statistic[df > 0]).any():
                notes.append("Where that covariance is singular or unknown, there is no test.")
        columns = {
            "term": [*(term.label for term in fit.sample.design.layout.terms), "Residuals"],
            "df": np.append(df, fit.df_residual).astype(int),
            "sum_sq": np.append(sum_sq, fit.solution.rss),
            "statistic": np.append(statistic, np.nan),
            "p_value": np.append(tails.f_tail(statistic, df, fit.estimates.df), np.nan),
        }
        headers = {"term": "", "df": "Df", "sum_sq": "Sum Sq", "statistic": "F value", "p_value": "Pr(>F)"}
        title = f"Analysis of variance of {fit.sample.design.response} ({TITLES[type]})"
        return Table(columns, title=title, headers=headers, notes=notes, stars=True, blank="")

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.choice:
            return replace(super().test_against(smaller, largest), notes=self.estimates.covariance_notes)
        gain = max(smaller.solution.rss - self.solution.rss, 0.0)
        return wald_test(
            "F test",
            _ratio(gain, largest.dispersion),
            smaller.df_residual - self.df_residual,
            largest.df_residual,
        )

    @property
    def _explained(self) -> float:
        return float(np.square(self.solution.effects[self.sample.design.layout.intercept :]).sum())

    @cached_property
    def _overall_test(self) -> Test:
        intercept = self.sample.design.layout.intercept
        statistic = _ratio(self._explained, self.dispersion)
        if self.choice:
            statistic = wald_statistic(
                self.estimates, selecting(self.estimates, range(intercept, len(self.estimates.names)))
            )
        return wald_test("F test", statistic, self.solution.basis.rank - intercept, float(self.estimates.df))

    @cached_property
    def _predictive_r2(self) -> float:
        """1 − PRESS over the same for the mean alone. NaN if a row has leverage 1."""
        sums = self.solution.sums
        weight, centre = sums.weight, sums.mean[-1]
        if not sums.intercept:
            weight, total = self.sample.total(
                lambda batch: (_weights(batch).sum(), _weights(batch) @ batch.target)
            )
            centre = total / weight

        def squares(batch: Batch) -> tuple[float, float]:
            working, weights = self.working(batch), _weights(batch)
            with np.errstate(divide="ignore", invalid="ignore"):
                errors = working.pearson() / (1 - working.leverage(self.estimates.basis))
                return errors @ errors, weights @ np.square((batch.target - centre) / (1 - weights / weight))

        press, spread = self.sample.total(squares)
        return (
            float(1 - press / spread)
            if np.isfinite(press) and self._explained + self.solution.rss
            else math.nan
        )

    def _sums_of_squares(self, type: int) -> list[tuple[int, float]]:
        solution = self.solution
        unit = Estimates.of_solution(self.estimates.names, solution, 1.0, np.inf)
        found = []
        for term, present, absent in comparisons(self.sample.design.layout, type):
            if type == 1:
                found.append(_sequential(solution, term.columns))
            elif solution.basis.aliases or solution.basis.precise:
                order = [*present, *term.columns, len(self.estimates.names)]
                found.append(
                    _sequential(
                        solve_precisely(solution.sums.subset(order)), range(len(present), len(order) - 1)
                    )
                )
            else:
                contrasts = selecting(unit, [*absent, *term.columns])
                found.append((len(term.columns), wald_statistic(unit, contrasts, given=len(absent))))
        return found


def _sequential(solution: Solution, columns: range) -> tuple[int, float]:
    kept = solution.basis.kept
    first, df = int(kept[: columns.start].sum()), int(kept[columns.start : columns.stop].sum())
    return df, float(np.square(solution.effects[first : first + df]).sum())


def _ratio(gain: float, variance: float) -> float:
    return gain / variance if variance else math.inf if gain else math.nan


def _weights(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else batch.weights
