"""IvFit: a fit by two-stage least squares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.formula.design import Batch
from abline.inference.absorbed import with_effects
from abline.inference.working import Working
from abline.models.abilities import Deletion, Scores
from abline.models.absorbed.fit import AbsorbingFit
from abline.models.iv.anderson_rubin import anderson_rubin, has_anderson_rubin, with_anderson_rubin
from abline.models.iv.deletion import deletion_columns, scaled_changes
from abline.models.iv.evidence import WEAK, Evidence, classical_evidence, robust_evidence
from abline.models.iv.stages import FirstStage, endogenous_names
from abline.models.linear import LinearFit
from abline.models.record import Statistics
from abline.results.remark import Remark
from abline.results.table import Table
from abline.results.wording import listing, number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IvFit(AbsorbingFit, Scores, Deletion):
    """A fit by instrumental variables. Residuals and predictions use the predictors' own values.

    Attributes:
        ordinary: The same model by ordinary least squares, on the same rows.
        products: The weighted cross-products of the first-stage residuals, and last the fit's own.
    """

    ordinary: LinearFit
    first: FirstStage
    products: np.ndarray

    @property
    def df_residual(self) -> int:
        return self.ordinary.df_residual

    @property
    def rss(self) -> float:
        return float(self.products[-1, -1])

    @cached_property
    def ols(self) -> LinearFit:
        """The same model by ordinary least squares, with the same covariance."""
        return self.ordinary.under(self.covariance)

    @cached_property
    def evidence(self) -> Evidence:
        return robust_evidence(self) if self.covariance.robust else classical_evidence(self)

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
        notes = (
            [] if degrees[-1][0] else ["There are no spare instruments, so their validity cannot be tested."]
        )
        headers = {"test": "", "df": "df1", "df_residual": "df2", "p_value": "p-value"}
        return Table(columns, title="Diagnostic tests", headers=headers, notes=notes, blank="")

    def anderson_rubin(self, level: float = 0.95) -> Table:
        """A confidence set for each endogenous coefficient that holds with weak instruments.

        The table `term lower upper` has a row for each interval of the set. Its ends may be infinite, and are
        NaN if the set is empty.
        """
        return anderson_rubin(self, level)

    def coefficient_table(self, level: float) -> Table:
        return (
            with_anderson_rubin(self, level)
            if self.evidence.weak and self.rss
            else super().coefficient_table(level)
        )

    def working(self, batch: Batch) -> Working:
        working = Working.of_residuals(self.first.projected(batch), batch.weights, self.residual(batch))
        return with_effects(working, batch)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        return deletion_columns(self, batch)

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return scaled_changes(self, batch)

    def statistics(self) -> Statistics:
        rows, intercept, overall = (
            self.sample.census.used,
            self.sample.design.layout.intercept,
            self.estimates.overall_test(self.intercepts()),
        )
        total, absorbed = self.ordinary.total_squares, self.sample.design.absorbed is not None
        within = self.ordinary.within_squares
        of_effects = {"r2_within": 1 - self.rss / within if within else math.nan} if absorbed else {}
        return {
            "nobs": rows,
            "df_residual": self.df_residual,
            "sigma": math.sqrt(self.dispersion),
            "r2": 1 - self.rss / total if total else math.nan,
            "adj_r2": 1 - self.dispersion * (rows - (intercept or absorbed)) / total if total else math.nan,
            **of_effects,
            "statistic": overall.statistic,
            "df": self.estimates.basis.rank - intercept,
            "p_value": overall.p_value,
            "deviance": self.rss,
            "first_stage_f": self.evidence.weakest,
        }

    def covariance_remarks(self) -> Sequence[Remark]:
        if not self.evidence.weak:
            return ()
        f = self.evidence.weakest
        story = (
            f"The instruments are weak (first-stage F = {number(f, 3)}, below {WEAK:g}), so the estimates "
            "lean towards ordinary least squares and their standard errors cannot be trusted."
        )
        names = listing(endogenous_names(self.sample, self.first))
        where = "In the summary, tidy() and ab.table"
        if has_anderson_rubin(self):
            rest = (
                f"{where}, the test and interval for {names} are Anderson and Rubin's, which still hold. "
                "Other tests and intervals may not."
            )
        else:
            rest = (
                f"{where}, there is no test or interval for {names}. Other tests and intervals may not hold."
            )
        text = f"{story} {rest}" if self.rss else story
        return [Remark.warning("weak_instruments", text, story=story, f=f)]
