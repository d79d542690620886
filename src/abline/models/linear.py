"""Linear models by least squares."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from abline.data.source import Source
from abline.formula.design import WEIGHTS, Batch
from abline.formula.projection import within_effects, within_of
from abline.formula.sample import Sample, ordinary
from abline.inference.absorbed import with_effects
from abline.inference.anova import TITLES, comparisons
from abline.inference.covariance import Vcov
from abline.inference.estimates import Estimates
from abline.inference.resamples import Solver, newton_solver
from abline.inference.working import Working
from abline.models import testing
from abline.models.abilities import LeastSquares
from abline.models.absorbed.fit import AbsorbingFit, column_remarks
from abline.models.absorbed.model import AbsorbingModel
from abline.models.absorbed.rows import informative
from abline.models.dummies_first import dummies_first
from abline.models.estimation import Estimation, Likelihood
from abline.models.model import Functions
from abline.models.predictor import Predictor
from abline.models.record import Statistics
from abline.models.remarks import exact_fit
from abline.models.testing import deviance_test
from abline.numerics import tails
from abline.numerics.accumulator import Accumulator
from abline.numerics.matrix import Matrix
from abline.numerics.precise_solve import solve_precisely
from abline.numerics.solution import Solution
from abline.results.errors import AblineError, warn
from abline.results.hypothesis_test import Test
from abline.results.remark import Remark
from abline.results.table import Table
from abline.results.wording import count

WITHIN_TOLERANCE = 1e-11  # columns less their effects have no more digits than this


class FirstPass(NamedTuple):
    sums: Accumulator
    log_weights: float


def lm(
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
) -> LinearFit:
    """Fit a linear model by least squares.

    Args:
        formula: An R formula, such as `weight ~ height * sex`. Factors after a bar, as in
            `y ~ x | firm + year`, are absorbed: their effects are fitted, but not shown.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        absorb: Factors to absorb, such as `firm + year`, in place of the bar.
        weights: A column, or an array, of weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return LinearModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel(AbsorbingModel["LinearFit"]):
    verb = "lm"
    kind = "Linear model"
    cluster_kind = "HC1"

    def fit_to(self, source: Source, omit: tuple[int, ...] = ()) -> LinearFit:
        """The pass that counts the rows also takes their cross-products."""
        if self.absorb:
            sample = Sample.learn(self.whole_specification(source, omit), source, hold=True)
            return self.bound_to(sample).fit(sample)
        sample, first = Sample.learn_while(
            self.whole_specification(source, omit), source, _first_pass, _merged
        )
        return self.bound_to(sample)._solved(sample, *first)

    def fit(self, sample: Sample, start: LinearFit | None = None) -> LinearFit:
        if sample.design.absorbed:
            return self._within_effects(sample)
        return self._solved(sample, *sample.gather(_first_pass, _merged))

    def _solved(self, sample: Sample, sums: Accumulator, log_weights: float) -> LinearFit:
        return self._fit_of(sample, sample.least_squares(first=sums), log_weights)

    def _within_effects(self, sample: Sample) -> LinearFit:
        """By the theorem of Frisch, Waugh and Lovell."""
        sample, remarks = informative(sample)
        sample, projection = within_effects(
            sample, lambda batch: (batch.y - batch.plain_offset, batch.weights)
        )
        of_response = projection.monomials()[-1]

        def problem(batch: Batch) -> tuple[Matrix, np.ndarray | None]:
            return replace(
                batch.x.beside(batch.target), monomials=[*batch.x.monomials, of_response]
            ), batch.weights

        solution = sample.least_squares(problem, tolerance=WITHIN_TOLERANCE)
        log_weights = sample.total(_log_weights) if WEIGHTS in sample.design.variables else 0.0
        between = max(float(projection.total[-1] - projection.within[-1]), 0.0)
        return self._fit_of(sample, solution, log_weights, between, remarks)

    def _fit_of(
        self,
        sample: Sample,
        solution: Solution,
        log_weights: float,
        between: float = 0.0,
        remarks: Sequence[Remark] = (),
    ) -> LinearFit:
        rows = sample.census.used
        names, basis, rss = sample.design.layout.names, solution.basis, solution.rss
        rank = basis.rank + sample.design.absorbed_rank
        df = rows - rank
        variance = rss / df if df else math.nan
        estimates = Estimates.of_solution(names, solution, math.sqrt(variance), df)
        estimates = dummies_first(estimates, sample.design.layout)
        estimation = Estimation(
            estimates,
            df,
            (
                *remarks,
                *column_remarks(sample, names, estimates.basis),
                *_exactness(sample, solution, df, between),
            ),
            dispersion=variance,
            deviance=rss,
            likelihood=Likelihood.of_least_squares(rss, rows, rank, log_weights),
            compared_by="deviance",
        )
        sample = sample.precisely() if basis.precise else sample
        return LinearFit(
            model=self,
            sample=sample,
            estimation=estimation,
            predictor=Predictor(sample.design, estimates, variance),
            solution=solution,
            log_weights=log_weights,
            between=between,
        )


def fit_linear(sample: Sample) -> LinearFit:
    """The linear model that a sample was learned for."""
    return LinearModel.of_sample(sample).fit(sample)


def _first_pass(batch: Batch) -> FirstPass:
    return FirstPass(Accumulator.of(*ordinary(batch)), _log_weights(batch))


def _log_weights(batch: Batch) -> float:
    return 0.0 if batch.weights is None else float(np.log(batch.weights).sum())


def _merged(a: FirstPass, b: FirstPass) -> FirstPass:
    return FirstPass(a.sums.merge(b.sums), a.log_weights + b.log_weights)


def _exactness(sample: Sample, solution: Solution, df: int, between: float) -> list[Remark]:
    response = sample.design.response
    if not df:
        rows = count(sample.census.used, "row")
        text = (
            f"With {rows} and as many coefficients, nothing is left to estimate the error: there are no "
            "tests."
        )
        return [Remark.warning("saturated", text)]
    if not solution.exact[0]:
        return []
    varies = between > 0 or solution.effects[sample.design.layout.intercept :].any()
    return [exact_fit(response, constant=not varies)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(AbsorbingFit, LeastSquares):
    """
    Attributes:
        solution: Within the absorbed effects, if there are any.
        between: The sum of squares that those explain by themselves.
    """

    solution: Solution
    log_weights: float
    between: float = 0.0

    @property
    def least_squares(self) -> bool:  # type: ignore[override]
        return self.sample.design.absorbed is None

    def resample_solver(self, batch: Batch) -> Solver | None:
        if not self.least_squares:
            return None
        weights, residual = _weights(batch), self.residual(batch)
        return newton_solver(
            self.estimates, batch.x, lambda move: (weights * (residual - move), weights), math.inf
        )

    @property
    def df_residual(self) -> int:
        return int(self.estimation.df_residual)

    def residual(self, batch: Batch) -> np.ndarray:
        return self.solution.residuals(batch.x, batch.target)

    def working(self, batch: Batch) -> Working:
        return with_effects(super().working(batch), batch)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        found = super().deletion(batch)
        if absorbed := batch.design.absorbed_rank:  # Cook's distance is for each parameter, absorbed or not
            found["cooks_d"] = (
                np.square(found["std_residual"])
                * found["leverage"]
                / (1 - found["leverage"])
                / (self.estimates.basis.rank + absorbed)
            )
        return found

    def statistics(self) -> Statistics:
        rows, rss, rank = self.sample.census.used, self.solution.rss, self.solution.basis.rank
        intercept, overall = self.sample.design.layout.intercept, self.overall_test
        total, within = self.total_squares, self.within_squares
        r2 = (self.between + self._explained) / total if total else math.nan
        absorbed = self.sample.design.absorbed is not None
        df_total = rows - (intercept or absorbed)
        of_effects = {"r2_within": self._explained / within if within else math.nan} if absorbed else {}
        return {
            "nobs": rows,
            "df_residual": self.df_residual,
            "sigma": math.sqrt(self.dispersion),
            "sigma_ml": math.sqrt(rss / rows),
            "r2": r2,
            "adj_r2": 1 - self.dispersion * df_total / total if total and df_total > self.df_residual else r2,
            **of_effects,
            "statistic": overall.statistic,
            "df": rank - intercept,
            "p_value": overall.p_value,
            **self.estimation.criteria(),
            "deviance": rss,
        }

    def costly_statistics(self) -> Statistics:
        if self.sample.design.absorbed and not within_of(self.sample).dummies.is_direct:
            return {"pred_r2": math.nan}  # the leverages would cost many times the fit
        try:
            return {"pred_r2": self._predictive_r2}
        except AblineError as error:
            warn(f"pred_r2 is NaN, as it needs the rows again. {error}")
            return {"pred_r2": math.nan}

    def test_terms(self, type: int | None) -> Table:
        """The analysis of variance of type 1, 2 or 3: `term df sum_sq statistic p_value`."""
        type = type or 1
        df, sum_sq = np.array(self._sums_of_squares(type)).reshape(-1, 2).T
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = sum_sq / df / np.float64(self.dispersion)
        p_value = tails.f_tail(statistic, df, self.df_residual)
        notes = [] if df.all() else ["A term with no degrees of freedom is aliased with others."]
        if self.covariance.robust:
            tests = testing.term_tests(self, type)
            statistic, p_value = np.reshape([(test.statistic, test.p_value) for test in tests], (-1, 2)).T
            notes.append(f"The tests are Wald tests with {self.estimates.covariance}.")
            if np.isnan(statistic[df > 0]).any():
                notes.append("Where that covariance is singular, unknown or too uncertain, there is no test.")
        columns = {
            "term": [*(term.label for term in self.sample.design.layout.terms), "Residuals"],
            "df": np.append(df, self.df_residual).astype(int),
            "sum_sq": np.append(sum_sq, self.solution.rss),
            "statistic": np.append(statistic, np.nan),
            "p_value": np.append(p_value, np.nan),
        }
        headers = {"term": "", "df": "Df", "sum_sq": "Sum Sq", "statistic": "F value", "p_value": "Pr(>F)"}
        title = f"Analysis of variance of {self.sample.design.response} ({TITLES[type]})"
        return Table(columns, title=title, headers=headers, notes=notes, stars=True, blank="")

    @property
    def total_squares(self) -> float:
        """Of the response about its mean or, without an intercept, about zero."""
        return self.between + self.within_squares

    @property
    def within_squares(self) -> float:
        """The same about the absorbed effects, if there are any."""
        return self._explained + self.solution.rss

    @property
    def _explained(self) -> float:
        return float(np.square(self.solution.effects[self.sample.design.layout.intercept :]).sum())

    @cached_property
    def overall_test(self) -> Test:
        """That every coefficient but the intercept is zero."""
        if self.covariance.robust:
            return self.estimates.overall_test(self.intercepts())
        return deviance_test(
            self._explained, self.solution.basis.rank - len(self.intercepts()), self.estimation
        )

    @cached_property
    def _predictive_r2(self) -> float:
        """1 − PRESS over the same for the mean alone. NaN if a row has leverage 1."""
        sums = self.solution.sums
        weight, centre = sums.weight, sums.mean[-1]

        def target(batch: Batch) -> np.ndarray:
            return batch.y - batch.plain_offset

        if not sums.intercept:
            weight, total = self.sample.total(
                lambda batch: (_weights(batch).sum(), _weights(batch) @ target(batch))
            )
            centre = total / weight

        def squares(batch: Batch) -> tuple[float, float]:
            working, weights = self.working(batch), _weights(batch)
            with np.errstate(divide="ignore", invalid="ignore"):
                errors = working.pearson() / (1 - working.leverage(self.estimates.basis))
                return errors @ errors, weights @ np.square((target(batch) - centre) / (1 - weights / weight))

        press, spread = self.sample.total(squares)
        return float(1 - press / spread) if np.isfinite(press) and self.total_squares else math.nan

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
                contrasts = unit.selecting([*absent, *term.columns])
                found.append((len(term.columns), unit.wald_statistic(contrasts, given=len(absent))))
        return found


def _sequential(solution: Solution, columns: range) -> tuple[int, float]:
    kept = solution.basis.kept
    first, df = int(kept[: columns.start].sum()), int(kept[columns.start : columns.stop].sum())
    return df, float(np.square(solution.effects[first : first + df]).sum())


def _weights(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else batch.weights
