"""Diagnostic plots for fits with endogenous predictors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from abline.formula.design import Batch
from abline.models.fit import Fit
from abline.models.iv.stages import FirstStage
from abline.results.chart import Chart


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Projected(Fit):
    """A fit's residuals, beside the part of its fitted values that the instruments explain."""

    verb = "iv"
    fit: Fit
    first: FirstStage

    def mean(self, batch: Batch) -> np.ndarray:
        return self.estimates.times(self.first.projected(batch)) + batch.offset

    def residual(self, batch: Batch) -> np.ndarray:
        return self.fit.residual(batch)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        return self.fit.deletion(batch)


def instrumented_charts(fit: Fit, first: FirstStage) -> dict[str, Callable[..., Chart]]:
    """Against the usual fitted values, the residuals of a sound model would show a trend."""

    def diagnostics(by: str | None = None) -> Chart:
        projected = _Projected(sample=fit.sample, estimates=fit.estimates, fit=fit, first=first)
        chart = projected.chart("diagnostics", by=by)
        return replace(chart, reading=f"{chart.reading} The fitted values are those of the second stage.")

    return {"diagnostics": diagnostics}
