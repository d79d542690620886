"""One straight line as a Fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.models.fit import Fit
from abline.models.line import charts
from abline.models.line.methods import GEOMETRIC, METHODS, MethodName, Straight
from abline.models.line.points import Scatter, learn_points
from abline.models.line.uncertainty import coefficient_table, line_estimates
from abline.models.remarks import residual_summary
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.errors import require_choice, require_seed
from abline.results.table import Table
from abline.results.wording import count, number

NORMAL_QUARTILE = 0.6744897501960817


def line(
    formula: str,
    data: Any,
    method: MethodName = "theil_sen",
    *,
    seed: int | None = 0,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> LineFit:
    """Fit one resistant or geometric straight line.

    Args:
        formula: A formula with one predictor, such as `weight ~ height`.
        data: A table, a dict of columns, or a path.
        method: How the line is chosen.
        seed: For the bootstrap behind the standard errors. The line itself does not depend on it.
        functions: Your own functions for the formula, by name.
    """
    require_seed(seed)
    require_choice("method", method, list(METHODS))
    return fit_line(learn_points(formula, data, functions), method, seed).announced()


def fit_line(sample: Sample, method: str, seed: int | None) -> LineFit:
    points = Scatter.of(sample)
    straight = points.line(method)
    units = ["The orthogonal line changes with the units: both variables should be on one scale."]
    return LineFit(
        sample=sample,
        estimates=line_estimates(sample.design.layout.names, points.x, points.y, straight, method, seed),
        estimator=partial(fit_line, method=method, seed=seed),
        notes=(*sample.notes(), *units * (method == "orthogonal")),
        warnings=tuple(points.warnings(method)),
        method=method,
        points=points,
        straight=straight,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LineFit(Fit):
    """A straight line. Its plots are `line` and `distances`, and `groups` for the lines through medians."""

    verb: ClassVar[str] = "line"
    kind: ClassVar[str] = "Straight line"
    default_chart: ClassVar[str] = "line"

    method: str
    points: Scatter
    straight: Straight

    @property
    def title(self) -> str:
        return f"{METHODS[self.method].title} line: {self.formula}"

    def options(self) -> dict[str, Any]:
        return {"method": self.method}

    def plain_words(self) -> list[str]:
        return [
            f"Along the line, {self.points.y_name} changes by {number(self.straight.slope)} for each unit "
            f"of {self.points.x_name}. This slope is {METHODS[self.method].meaning}."
        ]

    @cached_property
    def sigma(self) -> float:
        """From the median absolute residual for the resistant lines, and else from the mean square."""
        residuals = self.points.y - self.straight.at(self.points.x)
        if self.resistant:
            return float(np.median(np.abs(residuals)) / NORMAL_QUARTILE)
        return float(np.hypot.reduce(residuals)) / (len(residuals) - 2) ** 0.5

    @property
    def dispersion(self) -> float:
        return self.sigma * self.sigma

    @property
    def resistant(self) -> bool:
        """Whether a few wild rows leave the line nearly where it is."""
        return self.method not in GEOMETRIC

    def noise_variance(self, batch: Batch) -> float:
        if self.method != "ols":
            self.refuse("prediction intervals", "it has no model of the errors. Use quantile, robust or lm")
        return self.dispersion

    def statistics(self) -> dict[str, Any]:
        return super().statistics() | {"sigma": self.sigma, "method": self.method}

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each coefficient, with Sen's interval or the bootstrap's; for `ols`, the usual one."""
        return super().tidy(level)

    def vif(self) -> Table:
        self.refuse("variance inflation factors", "it has only one predictor")

    def blocks_before(self) -> list[Block]:
        return residual_summary(self.sample, self.residual)

    def coefficient_blocks(self) -> list[Block]:
        return [coefficient_table(self.estimates)]

    def blocks_after(self) -> list[Block]:
        scale = "Residual scale (MAD)" if self.resistant else "Residual standard error"
        return [
            Text(f"{scale}: {number(self.sigma)} from {count(len(self.points.x), 'row')}"),
            Text(f"The slope is {METHODS[self.method].meaning}."),
        ]

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        given = self.points, self.straight, self.method
        own = {
            "line": partial(charts.line_chart, *given),
            "distances": partial(charts.distance_chart, *given),
        }
        if self.method in charts.GROUPS:
            own["line"] = own["groups"] = partial(charts.group_chart, *given)
        return own
