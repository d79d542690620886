"""EquationFit: one equation of a system, as a fit of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.working import Working
from abline.models.fit import Fit, Vcov
from abline.models.iv.charts import instrumented_charts
from abline.models.iv.fit import IvFit
from abline.models.system.joint import Single
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import count, number

if TYPE_CHECKING:
    from abline.models.system.fit import SystemFit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EquationFit(Fit):
    """The system's estimates for one equation. Refitting it refits the system."""

    verb: ClassVar[str] = "system"

    system: SystemFit
    place: int

    @classmethod
    def of(cls, system: SystemFit, place: int) -> Self:
        parts, whole = system.parts, system.estimates
        alone, span, columns = parts.singles[place].estimates, parts.spans[place], system.columns[place]
        estimates = replace(
            alone,
            values=whole.values[columns],
            centred=alone.centred + (alone.basis.whitener @ system.joint.shift[span, None])[:, 0],
            mixing=whole.mixed(system.joint.root[span]),
            df=np.broadcast_to(whole.df, len(whole.names))[columns.start].item(),
            covariance=whole.covariance,
            unknown=None if whole.unknown is None else whole.unknown[columns],
        )
        return cls(
            sample=parts.equations[place].sample(system.sample),
            estimates=estimates,
            notes=system.notes,
            warnings=system.warnings,
            choice=system.choice,
            system=system,
            place=place,
        )

    @property
    def name(self) -> str:
        return self.system.parts.equations[self.place].name

    @property
    def single(self) -> Single:
        """The equation fitted alone."""
        return self.system.parts.singles[self.place]

    @property
    def title(self) -> str:
        return f"Equation {self.name}, by {self.system.method.upper()}: {self.formula}"

    @property
    def dispersion(self) -> float:
        return float(self.system.joint.products[self.place, self.place]) / self.single.df_residual

    def residual(self, batch: Batch) -> np.ndarray:
        return super().residual(batch) if self.dispersion else np.zeros(len(batch))

    def statistics(self) -> dict[str, Any]:
        rows, df, intercept = (
            self.sample.census.used,
            self.single.df_residual,
            self.sample.design.layout.intercept,
        )
        solution = getattr(self.single, "ols", self.single).solution  # type: ignore[union-attr]
        total = solution.rss + float(np.square(solution.effects[intercept:]).sum())
        share = self.dispersion / total if total else math.nan
        return {
            "nobs": rows,
            "df_residual": df,
            "sigma": math.sqrt(self.dispersion),
            "r2": 1 - share * df,
            "adj_r2": 1 - share * (rows - intercept),
            "deviance": self.dispersion * df,
        }

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return instrumented_charts(self, self.single.first) if isinstance(self.single, IvFit) else {}

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        return [
            Text(
                f"Residual standard error: {number(found['sigma'])} on "
                f"{count(found['df_residual'], 'degree')} of freedom,  R-squared: {number(found['r2'])}"
            )
        ]

    def working(self, batch: Batch) -> Working:
        """Only where the equations are fitted apart is a row's score that of one equation."""
        if self.system.weighted:
            self.refuse(
                f"deletion statistics under {self.system.method.upper()}", "a row acts through every equation"
            )
        return self.single.working(batch)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        self.working(batch.take(slice(1)))
        return self.single.deletion(batch)

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        self.working(batch.take(slice(1)))
        return self.single.deletion_changes(batch)

    def bootstrap(
        self, n: int = 2000, *, level: float = 0.95, cluster: Any = None, seed: int | None = 0
    ) -> Table:
        table, rows = (
            self.system.bootstrap(n, level=level, cluster=cluster, seed=seed),
            self.system.columns[self.place],
        )
        return Table(
            {name: table[name][rows] for name in table} | {"term": self.estimates.names}, notes=table.notes
        )

    def refit(self, sample: Sample) -> Self:
        return self.of(self.system.refit(sample), self.place)

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        return self.of(self.system.under_covariance(vcov, cluster=cluster, lags=lags), self.place)
