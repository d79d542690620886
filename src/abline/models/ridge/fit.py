"""A ridge fit, and its path over the penalties."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from abline.formula.design import Batch
from abline.inference.working import Working
from abline.models import testing
from abline.models.fit import Fit
from abline.models.remarks import residual_summary
from abline.models.ridge.standardised import Standardised
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import number

PATH_POINTS, NAMED_PATHS, MOST_PATHS = 100, 6, 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RidgeFit(Fit):
    """A ridge fit with its `penalty`, and `edf`, the effective number of coefficients.

    Its covariance is the Bayesian one, σ² (X'X + penalty)⁻¹, so intervals allow for the bias of shrinking.
    """

    verb: ClassVar[str] = "ridge"
    kind: ClassVar[str] = "Ridge regression"
    default_chart: ClassVar[str] = "path"

    penalty: float
    candidates: tuple[float, ...] | None
    problem: Standardised
    edf: float
    rss: float
    variance: float

    @property
    def dispersion(self) -> float:
        return self.variance

    def path(self) -> Table:
        """A row for each penalty: `penalty edf gcv`, and a column for each coefficient."""
        penalties, spectrum = self._path_penalties(), self.problem.spectrum
        columns = {
            "penalty": penalties,
            "edf": self.problem.intercept + spectrum.df(penalties),
            "gcv": spectrum.gcv(penalties),
        }
        names = [f"`{name}`" if name in columns else name for name in self.estimates.names]
        return Table(columns | dict(zip(names, self.problem.coefficients(penalties).T, strict=True)))

    def options(self) -> dict[str, Any]:
        return {"penalty": self.penalty} if self._fixed else {}

    def working(self, batch: Batch) -> Working:
        residual = self.residual(batch)
        return Working(batch.x, batch.weights, residual * (1.0 if batch.weights is None else batch.weights))

    def statistics(self) -> dict[str, Any]:
        spectrum = self.problem.spectrum
        total = self.problem.unit * (spectrum.unexplained + spectrum.effects @ spectrum.effects)
        return {
            "nobs": self.sample.census.used,
            "df_residual": self.sample.census.used - self.edf,
            "penalty": self.penalty,
            "edf": self.edf,
            "gcv": float(spectrum.gcv(np.array([self.penalty]))[0]),
            "sigma": math.sqrt(self.variance),
            "r2": float(1 - self.rss / total) if total else math.nan,
            "deviance": self.rss,
        }

    def blocks_before(self) -> list[Block]:
        return residual_summary(self.sample, self.normalised_residual)

    def blocks_after(self) -> list[Block]:
        found = {name: number(value) for name, value in self.statistics().items()}
        lines = [
            f"Penalty: {found['penalty']}{'' if self._fixed else ', by generalised cross-validation'},  "
            f"Effective coefficients: {found['edf']} of {self.estimates.basis.rank:,}",
            f"Residual standard error: {found['sigma']} on {found['df_residual']} degrees of freedom",
            f"R-squared: {found['r2']},  GCV: {found['gcv']}",
        ]
        caution = (
            "These standard errors leave out the bias of shrinking, so intervals may miss the true values."
            if self.choice
            else "The standard errors are Bayesian: they allow for the bias of shrinking, at this penalty."
        )
        return [Text("\n".join(lines)), Text(caution, "aside")]

    def for_anova(self, type: int) -> Self:
        if testing.codings_for_anova(self, type) is not None:
            self.refuse("Type III tests", "sum coding would change the penalty, and so the fit. Use type=2")
        return self

    def require_within(self, larger: Self) -> None:
        self.refuse("test against another", "penalised fits are not nested. Use fit.test, or ab.compare")

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return {"path": self._path_chart}

    @property
    def _fixed(self) -> bool:
        return len(self.candidates or ()) == 1

    def _path_penalties(self) -> np.ndarray:
        if self.candidates and not self._fixed:
            return np.array(self.candidates)
        low, high = self.problem.spectrum.span(100, 2)
        if self.penalty:
            low, high = min(low, self.penalty / 10), max(high, self.penalty * 10)
        return np.union1d(np.geomspace(low, high, PATH_POINTS), [self.penalty])

    def _path_chart(self) -> Chart:
        spectrum, penalties = self.problem.spectrum, self._path_penalties()
        penalties = penalties[penalties > 0]
        slopes = spectrum.slopes(penalties).T
        names = np.array(self.estimates.names)[self.problem.scales > 0]
        order = np.argsort(-np.abs(spectrum.slopes(np.array([self.penalty]))[0]))[:MOST_PATHS]
        paths: list[Mark] = [Line(penalties, slopes[k], "faint") for k in order[NAMED_PATHS:]]
        paths += [Line(penalties, slopes[k], c, str(names[k])) for c, k in enumerate(order[:NAMED_PATHS])]
        scores: list[Mark] = [Line(penalties, spectrum.gcv(penalties), 0)]
        if self.penalty:
            paths.append(Rule(x=self.penalty))
            scores += [Rule(x=self.penalty), Points([self.penalty], [self.statistics()["gcv"]], "alert")]
        across = Axis("Penalty", log=True)
        panels = [
            Panel([Rule(), *paths], across, Axis("Effect of one standard deviation"), "Coefficients"),
            Panel(scores, across, Axis("GCV"), "Generalised cross-validation"),
        ]
        reading = (
            "A larger penalty shrinks the coefficients. Those that swing or change sign early are poorly "
            "determined. The vertical line is this fit's penalty; the lowest GCV predicts best."
        )
        return Chart(panels, f"Ridge path: {self.formula}", reading)
