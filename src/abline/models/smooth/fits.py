"""The fits that `smooth` returns. They have a curve in place of coefficients."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from abline.data.open import open_source
from abline.formula.design import Batch
from abline.formula.sample import Sample, new_rows
from abline.models.fit import Fit
from abline.models.remarks import residual_summary
from abline.numerics import tails
from abline.numerics.conditional_mode import ConditionalMode
from abline.numerics.kernel_mean import KernelMean
from abline.numerics.lowess import Neighbourhoods, Polyline, Precision, outlier_shares
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel, Points
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import count, number

PLOTTED, PRINTED = 400, 9
MOST_PANELS = 36
BAND_NOTE = (
    "The intervals allow for noise, but not for the bias of smoothing, which is greatest at peaks and ends."
)


def predictor_of(batch: Batch) -> np.ndarray:
    return batch.x.to_array()[:, 1]


def scatter(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and the weights, in order of x."""
    batch = sample.collect("A smooth")
    x = predictor_of(batch)
    order = np.argsort(x)
    if not np.diff(x[order]).all():
        order = np.argsort(x, kind="stable")
    return x[order], batch.y[order], np.ones(len(x)) if batch.weights is None else batch.weights[order]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SmoothFit(Fit):
    """A curve. It has `fitted`, `predict`, `glance` and `plot`; `along` lists points on it."""

    verb: ClassVar[str] = "smooth"
    glance_at_once: ClassVar[bool] = True
    default_chart: ClassVar[str] = "fit"

    curve: Callable[[np.ndarray], np.ndarray]
    arguments: Mapping[str, Any]

    @property
    def predictor(self) -> str:
        return self.sample.design.layout.terms[0].label

    def options(self) -> dict[str, Any]:
        return dict(self.arguments)

    def tuning(self) -> dict[str, float]:
        """The settings in force, whether given or chosen."""
        raise NotImplementedError

    def linear_predictor(self, batch: Batch) -> np.ndarray:
        return self.curve(predictor_of(batch))

    def statistics(self) -> dict[str, Any]:
        _, y, weights = self._scatter
        shares = weights / weights.sum()
        rss, centred = float(weights @ self._errors**2), y - y[0] - shares @ (y - y[0])
        total = float(weights @ centred**2)
        r2 = 1 - rss / total if total else math.nan
        return {"nobs": len(y), **self.tuning(), "r2": r2, "deviance": rss}

    def along(self, points: int = 100) -> Table:
        """The curve at evenly spaced values of x."""
        x = self._grid(points)
        return Table({"x": x, "estimate": self.curve(x)}, title="The curve", headers=self._headers)

    def main_table(self) -> Table:
        return self.along()

    def to_dict(self) -> dict[str, Any]:
        notes = [*self.notes, *self.warnings]
        return {"coefficients": [], "fit": self.glance(), "notes": notes, "curve": self.along().to_dict()}

    def blocks_before(self) -> list[Block]:
        return residual_summary(self.sample, self.normalised_residual)

    def coefficient_blocks(self) -> list[Block]:
        return [self.along(PRINTED)]

    def blocks_after(self) -> list[Block]:
        settings = (
            f"{name} {number(value)}" + " (cross-validated)" * ("band" in name and name not in self.arguments)
            for name, value in self.tuning().items()
        )
        return [Text(f"{count(self.sample.census.used, 'row')}; {', '.join(settings)}")]

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return {"fit": self._fit_chart, "coefficients": self.no_coefficients}

    def deletion(self, batch: Batch) -> NoReturn:
        self.refuse("closed form for leaving a row out", "use fitted and residuals, or without()")

    def no_coefficients(self, *args: Any, **options: Any) -> NoReturn:
        self.refuse(
            "coefficients", "it is a curve. Use along() or predict() for its values, and gam for tests"
        )

    coef = se = vcov = property(no_coefficients)  # type: ignore[assignment]
    tidy = test = anova = vif = bootstrap = dfbetas = sensitivity = no_coefficients
    under_covariance = require_within = term_layout = no_coefficients

    def _marks(self, x: np.ndarray) -> tuple[list[Mark], str]:
        """What the plot draws over the points, and how to read it."""
        raise NotImplementedError

    def _fit_chart(self, by: str | None = None) -> Chart:
        batch = self.sample.collect("A plot")
        x, (marks, reading) = predictor_of(batch), self._marks(self._grid(PLOTTED))
        axes = Axis(self.predictor), Axis(self.sample.design.response)
        panels = [
            Panel([Points(x[rows], batch.y[rows]), *marks], *axes, title)
            for title, rows in self._groups(batch, by).items()
        ]
        reading += " Every panel shows the one curve that was fitted to all the rows." * (by is not None)
        return Chart(panels, self.title, reading, share_x=True, share_y=True)

    def _groups(self, batch: Batch, by: str | None) -> dict[str, Any]:
        if by is None:
            return {"": slice(None)}
        self.sample.source.require([by])
        labels = self.sample.source.take(batch.positions, [by])[by].as_labels().tidied()
        if len(labels.levels) > MOST_PANELS:
            raise AblineError(f"{by} has {len(labels.levels):,} values, too many for {MOST_PANELS} panels.")
        groups = {f"{by} = {level}": labels.codes == code for code, level in enumerate(labels.levels)}
        return groups | ({f"{by} missing": labels.missing} if labels.missing.any() else {})

    def _grid(self, points: int) -> np.ndarray:
        if not isinstance(points, int | np.integer) or not 2 <= points <= 1_000_000:
            raise AblineError(f"points must be a whole number from 2 to 1,000,000, not {points!r}.")
        return np.linspace(self._scatter[0][0], self._scatter[0][-1], points)

    @property
    def _headers(self) -> dict[str, str]:
        return {"x": self.predictor, "estimate": self.sample.design.response}

    @cached_property
    def _scatter(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return scatter(self.sample)

    @cached_property
    def _errors(self) -> np.ndarray:
        return self._scatter[1] - self.curve(self._scatter[0])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearSmoothFit(SmoothFit):
    """A curve that is a weighted sum of the responses, which gives it degrees of freedom and a band."""

    def leverage(self, x: np.ndarray) -> np.ndarray:
        """The share of a row of weight 1 in its own fitted value."""
        raise NotImplementedError

    def unit_variances(self, x: np.ndarray) -> np.ndarray:
        """The variance of the curve if `dispersion` is 1."""
        raise NotImplementedError

    @property
    def dispersion(self) -> float:
        return float(self._scatter[2] @ self._errors**2) / self._degrees[1] if self._degrees[1] else math.nan

    def statistics(self) -> dict[str, Any]:
        edf, df_residual = self._degrees
        found = super().statistics()
        return found | {"edf": edf, "df_residual": df_residual, "sigma": math.sqrt(self.dispersion)}

    def interval_table(self, new: Any, kind: str, level: float, weights: Any) -> Table:
        """Predictions with pointwise intervals, which leave out the bias of smoothing."""
        table = super().interval_table(new, kind, level, weights)
        return Table({name: table[name] for name in table}, notes=[*table.notes, BAND_NOTE])

    def interval_variance(self, batch: Batch, noise: np.ndarray | float) -> tuple[np.ndarray, Any]:
        variance = self._band_scale**2 * self.unit_variances(predictor_of(batch))
        return variance + noise, self._degrees[1] or math.nan

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        lines = (
            f"Residual standard error: {number(found['sigma'])} on {number(found['df_residual'])} degrees of "
            f"freedom\nEffective degrees of freedom: {number(found['edf'], 3)},  R-squared: "
            f"{number(found['r2'])}"
        )
        return [*super().blocks_after(), Text(lines)]

    @cached_property
    def _band_scale(self) -> float:
        return math.sqrt(self.dispersion)

    def _marks(self, x: np.ndarray) -> tuple[list[Mark], str]:
        centre = self.curve(x)
        reach = tails.critical(0.95, self._degrees[1]) * self._band_scale * np.sqrt(self.unit_variances(x))
        reading = f"The curve follows the typical response, with a pointwise 95% band. {BAND_NOTE}"
        return [Band(x, centre - reach, centre + reach), Line(x, centre)], reading

    @cached_property
    def _degrees(self) -> tuple[float, float]:
        """The trace of the smoother S, and that of (I − S)'(I − S)."""
        x, _, weights = self._scatter
        edf = float(weights @ self.leverage(x))
        left = len(x) - 2 * edf + float(weights @ self.unit_variances(x))
        return edf, left if left > 1e-6 else 0.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LowessFit(LinearSmoothFit):
    kind: ClassVar[str] = "Lowess"

    curve: Polyline
    near: Neighbourhoods
    span: float
    iterations: int

    def tuning(self) -> dict[str, float]:
        return {"span": self.span, "iterations": self.iterations}

    def plain_words(self) -> list[str]:
        outliers = " Rows far from the curve count for little or nothing." * bool(self.iterations)
        return [
            f"At each {self.predictor}, the curve is a line through the nearest {self.span:.0%} of the rows."
            + outliers
        ]

    def leverage(self, x: np.ndarray) -> np.ndarray:
        return self._precision.leverage(x)

    def unit_variances(self, x: np.ndarray) -> np.ndarray:
        return self._precision.variances(x)

    @cached_property
    def _band_scale(self) -> float:
        """With discounting, the scale of an M-estimate: the spread of ψ(residual) over the mean of ψ′."""
        residuals = self._errors * np.sqrt(self._scatter[2])
        shares = outlier_shares(residuals) if self.iterations and self._degrees[1] else None
        if shares is None:
            return math.sqrt(self.dispersion)
        room = 1 - shares**2
        spread = math.sqrt(np.square(residuals * room**2).sum() / self._degrees[1])
        return spread / float(np.mean(room * (5 * room - 4)))

    @cached_property
    def _precision(self) -> Precision:
        return Precision.of(self.near, self._scatter[2])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KernelFit(LinearSmoothFit):
    kind: ClassVar[str] = "Kernel mean"

    curve: KernelMean

    def tuning(self) -> dict[str, float]:
        return {"bandwidth": self.curve.bandwidth}

    def plain_words(self) -> list[str]:
        return [
            f"At each {self.predictor}, the curve is a mean of {self.sample.design.response} in which rows "
            f"further than {number(2 * self.curve.bandwidth, 2)} away count for little."
        ]

    def leverage(self, x: np.ndarray) -> np.ndarray:
        return self.curve.leverage(x)

    def unit_variances(self, x: np.ndarray) -> np.ndarray:
        return self.curve.variances(x)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModeFit(SmoothFit):
    """`fitted` and `predict` follow the highest mode, and `modes` lists every branch."""

    kind: ClassVar[str] = "Conditional mode"

    curve: ConditionalMode

    def tuning(self) -> dict[str, float]:
        return {"bandwidth": self.curve.bandwidth, "y_bandwidth": self.curve.y_bandwidth}

    def plain_words(self) -> list[str]:
        return [f"The curve is the likeliest {self.sample.design.response} at each {self.predictor}."]

    def modes(self, new: Any = None) -> Table:
        """A row for each branch at each x, the highest first: `x estimate density share`.

        Args:
            new: A table with the predictor; rows that lack it are left out. The default is 100 even steps.
        """
        if new is None:
            return self.along()
        x = new_rows(self.prediction_design(), open_source(new)).per_row(predictor_of)
        lost = int(np.isnan(x).sum())
        notes = [f"{count(lost, 'row')} without {self.predictor} left out."] * bool(lost)
        return self._modes_at(x[~np.isnan(x)], notes)

    def along(self, points: int = 100) -> Table:
        """The modes at evenly spaced values of x. `share` is the probability of a branch, given x."""
        return self._modes_at(self._grid(points), [])

    def branching(self) -> float:
        """The share of the rows at whose x there is more than one mode."""
        x = np.quantile(self.curve.x, np.linspace(0.005, 0.995, 100))
        return float(np.mean([len(modes) > 1 for modes in self.curve.branches(x)]))

    def blocks_after(self) -> list[Block]:
        if not (share := self.branching()):
            return super().blocks_after()
        note = (
            f"{self.sample.design.response} has more than one mode for {share:.0%} of the rows. The fitted "
            "values follow the highest; modes() and plot() show every branch."
        )
        return [*super().blocks_after(), Text(note, "note")]

    def interval(self, *args: Any, **options: Any) -> NoReturn:
        self.refuse("intervals for a mode", "it can jump between branches. modes() gives the share of each")

    def predict(self, new: Any = None, original_scale: bool = False) -> np.ndarray:
        """The highest mode at each x; NaN where x is missing."""
        if original_scale and self.sample.design.response != self.sample.design.columns[0]:
            self.refuse("mean on the original scale", "it estimates a mode. Smooth the response itself")
        return super().predict(new)

    def _modes_at(self, x: np.ndarray, notes: list[str]) -> Table:
        branches = self.curve.branches(x)
        found = np.array([mode for modes in branches for mode in modes]).reshape(-1, 3)
        columns = {"x": np.repeat(x, [len(modes) for modes in branches])}
        columns |= dict(zip(("estimate", "density", "share"), found.T, strict=True))
        return Table(columns, title="The modes", headers=self._headers, notes=notes)

    def _marks(self, x: np.ndarray) -> tuple[list[Mark], str]:
        reading = (
            "Each line follows a peak in the density of the response. Where there are several, no single "
            "value is typical, and a mean would fall between them."
        )
        across, up = self.curve.traced(x)
        return [Line(across, up, width=1.3)], reading
