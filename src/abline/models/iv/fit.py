"""IvFit: a fit by two-stage least squares."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.inference.wald import selecting, wald_statistic, wald_test
from abline.inference.working import Working
from abline.models.fit import Fit, Vcov
from abline.models.iv.anderson_rubin import anderson_rubin
from abline.models.iv.charts import instrumented_charts
from abline.models.iv.deletion import deletion_columns, scaled_changes
from abline.models.iv.evidence import WEAK, Evidence, classical_evidence, robust_evidence
from abline.models.iv.stages import INSTRUMENTS, FirstStage, endogenous_names, excluded_names
from abline.models.linear import LinearFit
from abline.models.remarks import residual_summary
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import count, listing, number, p_value

WEAKNESS = "The instruments are weak"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IvFit(Fit):
    """A fit by instrumental variables. Residuals and predictions use the predictors' own values.

    Attributes:
        ols: The same model by ordinary least squares, on the same rows and with the same covariance.
        products: The weighted cross-products of the first-stage residuals, and last the fit's own.
    """

    verb: ClassVar[str] = "iv"
    kind: ClassVar[str] = "Instrumental variables"

    ols: LinearFit
    first: FirstStage
    products: np.ndarray
    robust: Evidence | None = None

    @property
    def formula(self) -> str:
        return f"{self.sample.design.formula} | {self.sample.specification.parts[INSTRUMENTS].text}"

    @property
    def df_residual(self) -> int:
        return self.ols.df_residual

    @property
    def rss(self) -> float:
        return float(self.products[-1, -1])

    @property
    def dispersion(self) -> float:
        return self.rss / self.df_residual

    @cached_property
    def evidence(self) -> Evidence:
        return self.robust or classical_evidence(self)

    def diagnostics(self) -> Table:
        """Tests of the instruments: `test df df_residual statistic p_value`.

        A first-stage F for each endogenous column; Wu and Hausman's test that ordinary least squares would
        do; and Sargan's that the instruments agree, which is NaN unless there are more than are needed. Under
        a robust covariance the first two use it, and the last is Hansen's J.
        """
        evidence = self.evidence
        tests = [*evidence.strength, evidence.endogeneity, evidence.overidentification]
        degrees = [test.df if isinstance(test.df, tuple) else (test.df, math.nan) for test in tests]
        columns = {
            "test": [test.method for test in tests],
            "df": [df for df, _ in degrees],
            "df_residual": [df for _, df in degrees],
            "statistic": [test.statistic for test in tests],
            "p_value": [test.p_value for test in tests],
        }
        notes = ["There are no spare instruments, so their validity cannot be tested."] * (not degrees[-1][0])
        headers = {"test": "", "df": "df1", "df_residual": "df2", "p_value": "p-value"}
        return Table(columns, title="Diagnostic tests", headers=headers, notes=notes, blank="")

    def anderson_rubin(self, level: float = 0.95) -> Table:
        """A confidence set for each endogenous coefficient that holds with weak instruments.

        The table `term lower upper` has a row for each interval of the set. Its ends may be infinite, and are
        NaN if the set is empty.
        """
        return anderson_rubin(self, level)

    def residual(self, batch: Batch) -> np.ndarray:
        return super().residual(batch) if self.rss else np.zeros(len(batch))

    def working(self, batch: Batch) -> Working:
        residual, weights = self.residual(batch), batch.weights
        return Working(
            self.first.projected(batch), weights, residual if weights is None else weights * residual
        )

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        return deletion_columns(self, batch)

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return scaled_changes(self, batch)

    def statistics(self) -> dict[str, Any]:
        rows, intercept, overall = (
            self.sample.census.used,
            self.sample.design.layout.intercept,
            self._overall_test,
        )
        total = self.ols.solution.rss + float(np.square(self.ols.solution.effects[intercept:]).sum())
        return {
            "nobs": rows,
            "df_residual": self.df_residual,
            "sigma": math.sqrt(self.dispersion),
            "r2": 1 - self.rss / total if total else math.nan,
            "adj_r2": 1 - self.dispersion * (rows - intercept) / total if total else math.nan,
            "statistic": overall.statistic,
            "df": self.estimates.basis.rank - intercept,
            "p_value": overall.p_value,
            "deviance": self.rss,
            "first_stage_f": self.evidence.weakest,
        }

    def plain_words(self) -> list[str] | None:
        tidy, ordinary = self.tidy().to_dict(), self.ols.estimates.values
        sentences = [
            f"One more unit of {tidy[k]['term']} changes {self.sample.design.response} by "
            f"{number(tidy[k]['estimate'], 3)} (95% interval {number(tidy[k]['conf_low'], 3)} to "
            f"{number(tidy[k]['conf_high'], 3)}), where ordinary least squares says {number(ordinary[k], 3)}."
            for k in self.first.roles.endogenous
        ]
        return [
            *sentences,
            "That is a causal effect only if nothing but "
            f"{listing(endogenous_names(self.sample, self.first))} links "
            f"{listing(excluded_names(self.sample, self.first))} to {self.sample.design.response}, given the "
            "other predictors. The data cannot show this.",
        ]

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return instrumented_charts(self, self.first)

    def blocks_before(self) -> list[Block]:
        title = "Weighted residuals" if WEIGHTS in self.sample.design.variables else "Residuals"
        roles = (
            f"Endogenous: {listing(endogenous_names(self.sample, self.first))}\n"
            f"Excluded instruments: {listing(excluded_names(self.sample, self.first))}"
        )
        return [Text(roles), *residual_summary(self.sample, self.normalised_residual, title)]

    def blocks_after(self) -> list[Block]:
        found, own, ordinary = self.statistics(), self.estimates, self.ols.estimates
        beside = Table(
            {
                "term": own.names,
                "2SLS": own.values,
                "se": own.se,
                "OLS": ordinary.values,
                "ols_se": ordinary.se,
            },
            title="Beside ordinary least squares",
            headers={"term": "", "se": "Std. Error", "ols_se": "Std. Error"},
        )
        blocks: list[Block] = [beside, self.diagnostics()]
        if self.evidence.weak:
            try:
                blocks.append(self.anderson_rubin())
            except AblineError as error:
                blocks.append(Text(str(error), "note"))
        lines = (
            f"Residual standard error: {number(found['sigma'])} on {count(self.df_residual, 'degree')} of "
            "freedom",
            f"R-squared: {number(found['r2'])},  Adjusted R-squared: {number(found['adj_r2'])}",
            f"Wald test: {number(found['statistic'])} on {found['df']} and {own.df} DF,  "
            f"{p_value(found['p_value'])}",
        )
        return [*blocks, Text("\n".join(lines))]

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        fit = super().under_covariance(vcov, cluster=cluster, lags=lags)
        arguments = fit.choice.arguments if fit.choice else {"vcov": "classical"}
        robust = robust_evidence(fit, arguments) if fit.choice else None
        return replace(fit, robust=robust, ols=fit.ols.under_covariance(**arguments)).with_weakness()

    def with_weakness(self) -> Self:
        """With a warning if the instruments are weak, and otherwise without."""
        warnings = [warning for warning in self.warnings if not warning.startswith(WEAKNESS)]
        if self.evidence.weak:
            warnings.append(
                f"{WEAKNESS} (first-stage F = {number(self.evidence.weakest, 3)}, below {WEAK:g}), so the "
                "estimates lean towards ordinary least squares and their intervals are too narrow. Use "
                "anderson_rubin()."
            )
        return replace(self, warnings=tuple(warnings))

    @property
    def _overall_test(self) -> Test:
        estimates = self.estimates
        slopes = selecting(estimates, range(self.sample.design.layout.intercept, len(estimates.names)))
        return wald_test("Wald test", wald_statistic(estimates, slopes), len(slopes), float(estimates.df))
