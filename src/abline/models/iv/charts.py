"""Diagnostic plots for fits with endogenous predictors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from abline.formula.design import Batch
from abline.models.abilities import Deletion
from abline.models.fit import ResponseFit
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import FirstStage, endogenous_names
from abline.models.linear import LinearModel
from abline.results.chart import Band, Chart, Line, Mark, Points, Segments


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
    return {**instrumented_charts(fit, fit.first), "fit": partial(beside_ols, fit)}


def beside_ols(fit: IvFit, by: str | None = None, x: str | None = None, level: float = 0.95) -> Chart:
    """The shared plot of the data and the fit, along an endogenous predictor, with least squares added."""
    design, endogenous = fit.sample.design, set(endogenous_names(fit.sample, fit.first))
    terms = [t for t in design.layout.terms if endogenous & {design.layout.names[k] for k in t.columns}]
    x = x or next((name for term in terms for name in design.columns_of(*term.variables) if name != by), None)
    # Under the linear model's name, the fit gets the shared chart and not this one.
    own, ordinary = (
        each.chart("fit", by=by, x=x, level=level) for each in (replace(fit, model=fit.ols.model), fit.ols)
    )
    panels = [
        replace(panel, marks=[*_named(panel.marks), *_ols_marks(other.marks)])
        for panel, other in zip(own.panels, ordinary.panels, strict=True)
    ]
    reading = (
        f"The fit by two-stage least squares (2SLS) with its {100 * level:g}% interval, beside ordinary "
        "least squares (OLS). Only OLS need follow the points. If the instruments are valid, the gap "
        "between the two estimates its bias."
    )
    return replace(own, panels=panels, reading=reading)


def _estimates(marks: Sequence[Mark]) -> dict[int, Line | Points]:
    """By place, the lines and points that follow an interval."""
    return {
        place: mark
        for place, (before, mark) in enumerate(pairwise(marks), start=1)
        if isinstance(before, Band | Segments) and isinstance(mark, Line | Points)
    }


def _named(marks: Sequence[Mark]) -> list[Mark]:
    named = list(marks)
    for place, mark in list(_estimates(marks).items())[:1]:
        named[place] = replace(mark, legend="2SLS")
    return named


def _ols_marks(marks: Sequence[Mark]) -> list[Mark]:
    found = list(_estimates(marks).values())
    return [
        Line(mark.x, mark.y, mark.colour if len(found) > 1 else "ink", "" if k else "OLS", dashed=True)
        for k, mark in enumerate(found)
    ]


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
