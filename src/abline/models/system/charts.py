"""The plots of a system: those of its equations."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from abline.models.iv.charts import instrumented_charts
from abline.models.iv.fit import IvFit
from abline.models.system.fit import SystemFit
from abline.models.system.member import EquationFit
from abline.results.chart import Chart

ROW_CHARTS = ("diagnostics", "fit", "effects", "added_variable", "partial_residual", "influence")


def kinds(fit: SystemFit | EquationFit) -> dict[str, Callable[..., Chart]]:
    if isinstance(fit, SystemFit):
        return {kind: partial(chart_of_equations, fit, kind) for kind in ROW_CHARTS}
    return instrumented_charts(fit, fit.single.first) if isinstance(fit.single, IvFit) else {}


def chart_of_equations(fit: SystemFit, kind: str, equation: str | None = None, **options: Any) -> Chart:
    """One equation's plot, or the panels of them all."""
    if equation is not None:
        return fit.equation(equation).chart(kind, **options)
    drawn = {
        name: own
        for name, own in fit.equations.items()
        if kind == "diagnostics" or own.sample.design.layout.terms
    }
    charts = {name: own.chart(kind, **options) for name, own in (drawn or fit.equations).items()}
    panels = [
        replace(panel, title=f"{name}: {panel.title}" if panel.title else name)
        for name, chart in charts.items()
        for panel in chart.panels
    ]
    first = next(iter(charts.values()))
    title = "The data and the fit" if kind == "fit" else first.title
    reading = f"{first.reading} Other predictors are at typical values." if kind == "fit" else first.reading
    if kind == "fit" and any(isinstance(own.single, IvFit) for own in fit.equations.values()):
        reading += " Along an instrumented predictor, a sound fit need not follow the points."
    return Chart(panels, title, reading, columns=4 if kind == "diagnostics" else None)
