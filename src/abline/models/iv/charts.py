"""Diagnostic plots for fits with endogenous predictors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from abline.formula.design import Batch
from abline.models.abilities import Deletion
from abline.models.fit import ResponseFit
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import FirstStage
from abline.models.linear import LinearModel
from abline.results.chart import Chart


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Projected(ResponseFit, Deletion):
    """A fit's residuals, beside the part of its fitted values that the instruments explain."""

    fit: ResponseFit
    first: FirstStage

    def mean(self, batch: Batch) -> np.ndarray:
        return self.estimates.times(self.first.projected(batch)) + batch.offset

    def residual(self, batch: Batch) -> np.ndarray:
        return self.fit.residual(batch)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        return self.fit.able(Deletion).deletion(batch)

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return self.fit.able(Deletion).deletion_changes(batch)


def kinds(fit: IvFit) -> dict[str, Callable[..., Chart]]:
    return instrumented_charts(fit, fit.first)


def instrumented_charts(fit: ResponseFit, first: FirstStage) -> dict[str, Callable[..., Chart]]:
    """Against the usual fitted values, the residuals of a sound model would show a trend."""

    def diagnostics(by: str | None = None) -> Chart:
        projected = _Projected(
            model=LinearModel.of_sample(fit.sample),
            sample=fit.sample,
            estimation=fit.estimation,
            predictor=fit.predictor,
            fit=fit,
            first=first,
        )
        chart = projected.chart("diagnostics", by=by)
        return replace(chart, reading=f"{chart.reading} The fitted values are those of the second stage.")

    return {"diagnostics": diagnostics}
