"""The function `line`, and its model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.models.estimation import Estimation
from abline.models.line.fit import LineFit
from abline.models.line.methods import GEOMETRIC, METHODS, MethodName
from abline.models.line.points import Scatter
from abline.models.line.uncertainty import line_estimates
from abline.models.model import Functions, Member, Model
from abline.models.predictor import Predictor
from abline.results.errors import AblineError, require_choice, require_seed
from abline.results.remark import Remark
from abline.results.wording import listing


def line(
    formula: str,
    data: Any,
    method: MethodName = "theil_sen",
    *,
    frequency: Any = None,
    seed: int | None = 0,
    functions: Functions | None = None,
) -> LineFit:
    """Fit one resistant or geometric straight line.

    Args:
        formula: A formula with one predictor, such as `weight ~ height`.
        data: A table, a dict of columns, or a path.
        method: How the line is chosen.
        frequency: A column, or an array, of how many times each row occurred.
        seed: For the bootstrap behind the standard errors. The line itself does not depend on it.
        functions: Your own functions for the formula, by name.
    """
    return LineModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class LineModel(Model[LineFit]):
    verb = "line"
    kind = "Straight line"

    method: str = "theil_sen"
    seed: int | None = 0

    def __post_init__(self) -> None:
        require_seed(self.seed)
        require_choice("method", self.method, list(METHODS))

    @property
    def title(self) -> str:
        return f"{METHODS[self.method].title} line: {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        lacks = {Member.INFLATION: "it has only one predictor"}
        if self.method != "ols":
            lacks[Member.PREDICTION_INTERVALS] = "it has no model of the errors. Use quantile, robust or lm"
        return lacks

    def learn(self, source: Source, omit: tuple[int, ...] = ()) -> Sample:
        sample = super().learn(source, omit)
        layout = sample.design.layout
        if not layout.intercept:
            raise AblineError("These lines always have an intercept. Keep it, or use lm, quantile or robust.")
        if len(layout.names) != 2:
            found = listing(layout.names[1:]) or "none"
            raise AblineError(
                f"A line has one predictor, as in y ~ x, but this formula has {found}. For several, use "
                "robust "
                "or quantile."
            )
        return sample

    def fit(self, sample: Sample, start: LineFit | None = None) -> LineFit:
        points, method = Scatter.of(sample), self.method
        straight, remarks = points.line(method), points.remarks(method)
        if method == "orthogonal":
            text = "The orthogonal line changes with the units: both variables should be on one scale."
            remarks.append(Remark.note("units", text))
        estimates = line_estimates(
            sample.design.layout.names, points.x, points.y, straight, method, self.seed
        )
        df = len(points.x) - 2
        variance = np.square(points.y - straight.at(points.x)).sum() / df if method == "ols" else np.nan
        return LineFit(
            model=self,
            sample=sample,
            estimation=Estimation(estimates, df, tuple(remarks)),
            predictor=Predictor(
                sample.design,
                estimates,
                variance,
                estimand="mean" if method in GEOMETRIC else "typical value",
            ),
            method=method,
            points=points,
            straight=straight,
        )
