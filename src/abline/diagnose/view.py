"""View: the rows of a fit that plots draw, and the pieces that several plots share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import ndtri

from abline.data.columns import Column, Labels
from abline.diagnose.excerpt import Excerpt, excerpt, largest
from abline.formula.design import Batch
from abline.models.abilities import Deletion, Response
from abline.models.axes import briefly
from abline.models.fit import Fit, ResponseFit
from abline.models.line.fit import LineFit
from abline.models.quantile.fit import QuantileFit
from abline.numerics.lowess import Neighbourhoods, lowess
from abline.results.chart import Colour, Line, Mark, Points
from abline.results.errors import AblineError

MOST_ROWS = 100_000
MOST_PANELS = 36
TREND_ROWS = 4000
NAMED = 3
FAR = 3.5  # robust standard deviations, the usual limit of a modified z-score


@dataclass(frozen=True)
class View:
    """All the rows or, of a long table, a random excerpt with the extreme rows added."""

    fit: ResponseFit
    rows: Excerpt

    @classmethod
    def of(cls, whole: Fit) -> View:
        fit = cast(ResponseFit, whole.able(Response))
        width = max(len(fit.estimates.names), 50)
        return cls(fit, excerpt(fit, max(MOST_ROWS * 50 // width, 2000)))

    @property
    def batch(self) -> Batch:
        return self.rows.batch

    @property
    def caveat(self) -> str:
        shown = (
            f" Shown are {len(self.batch):,} of {self.rows.total:,} rows: a random excerpt, and the extremes."
        )
        return "" if self.rows.whole else shown

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The data as the user gave it."""
        return self.fit.sample.source.take(self.batch.positions, self.fit.sample.design.columns)

    @cached_property
    def deletion(self) -> dict[str, np.ndarray] | None:
        try:
            return self.fit.able(Deletion).deletion(self.batch)
        except AblineError:
            return None

    def labels(self, name: str) -> Labels:
        """A column that splits a plot."""
        if not isinstance(name, str):
            raise AblineError(f"by must be the name of a column, not {type(name).__name__}.")
        self.fit.sample.source.require([name])
        column = (
            self.columns[name]
            if name in self.columns
            else self.fit.sample.source.take(self.batch.positions, [name])[name]
        )
        labels = briefly(column.as_labels().tidied())
        if len(labels.levels) > MOST_PANELS:
            raise AblineError(
                f"{name} has {len(labels.levels):,} values, and a plot has room for {MOST_PANELS} panels."
            )
        return labels

    def groups(self, by: str | None) -> list[tuple[str, np.ndarray]]:
        """A title and the rows for each panel."""
        if by is None:
            return [("", np.arange(len(self.batch)))]
        labels = self.labels(by)
        groups = [
            (f"{by} = {level}", np.flatnonzero(labels.codes == code))
            for code, level in enumerate(labels.levels)
        ]
        return (
            [*groups, (f"{by} missing", np.flatnonzero(labels.missing))] if labels.missing.any() else groups
        )

    @cached_property
    def misfit(self) -> np.ndarray:
        """The size of each row's residual, in standard deviations."""
        if self.deletion and not self.fit.unit_residuals:
            return np.abs(self.deletion["std_residual"])
        residual = self.fit.normalised_residual(self.batch)
        sizes = np.abs(residual if self.fit.unit_residuals else self.in_deviations(residual))
        # A quantile residual is drawn at random, and can be large for an ordinary row.
        return np.fmin(sizes, np.abs(self.deletion["std_residual"])) if self.deletion else sizes

    def in_deviations(self, values: np.ndarray) -> np.ndarray:
        """Values about zero, over their root mean square."""
        usual = values[self.rows.drawn & np.isfinite(values)]
        return values / (np.sqrt(usual @ usual / max(len(usual), 1)) or 1.0)

    @cached_property
    def unusual(self) -> float:
        """Chauvenet's criterion: a normal sample of this size expects half a row so many deviations out."""
        return float(-ndtri(0.25 / self.rows.total))

    @property
    def unusual_cooks(self) -> float:
        """About the Cook's distance of an unusual residual at twice the mean leverage."""
        return min(2 * self.unusual**2 / self.rows.total, 0.5)

    def names(self, rows: np.ndarray, scores: np.ndarray, above: float, count: int = NAMED) -> dict[int, str]:
        """Labels, by place in `rows`, for the highest scores above a limit. A repeated row is named once."""
        high = np.flatnonzero(scores[rows] > above)
        positions, first = np.unique(self.batch.positions[rows[high]], return_index=True)
        top = largest(scores[rows[high[first]]], count)
        names = self.fit.sample.source.row_names(positions[top].tolist())
        return dict(zip(high[first[top]].tolist(), names, strict=True))

    def outliers(self, rows: np.ndarray, count: int = NAMED) -> dict[int, str]:
        return self.names(rows, self.misfit, self.unusual, count)

    @property
    def tau(self) -> float | None:
        """The quantile of the residuals that the fit puts at zero, if it is not their middle."""
        return self.fit.tau if isinstance(self.fit, QuantileFit) else None

    @cached_property
    def binary(self) -> bool:
        return np.array_equal(np.unique(self.fit.observed(self.batch)), [0, 1])

    @cached_property
    def rejected(self) -> np.ndarray:
        """The rows to which a robust fit gives no weight, or that lie far from a resistant line."""
        if isinstance(self.fit, LineFit) and self.fit.resistant:
            return np.abs(self.fit.residual(self.batch)) > FAR * (self.fit.sigma or np.inf)
        return (self.deletion or {}).get("weight", np.ones(len(self.batch))) == 0

    @property
    def smoother_note(self) -> str:
        if self.tau is not None:
            return f" The smoother of the residuals follows their {self.fit.predictor.estimand}."
        return " The smoothers leave out the rows that the fit rejects." if self.rejected.any() else ""

    def scatter(
        self,
        rows: np.ndarray,
        x: np.ndarray,
        residual: np.ndarray,
        log_x: bool = False,
        part: np.ndarray | None = None,
        signed: bool = True,
    ) -> list[Mark]:
        """Points with the outliers named, and a smoother. The arrays have an entry for every row.

        The model's own `part` is added after smoothing, which would flatten its bends.
        """
        drawn = rows[self.rows.drawn[rows] & ~self.rejected[rows]]
        drawn = drawn[np.argsort(x[drawn], kind="stable")]
        along, part = np.log(x[drawn]) if log_x else x[drawn], np.zeros(len(x)) if part is None else part
        marks: list[Mark] = [Points(x[rows], (part + residual)[rows], names=self.outliers(rows))]
        for line in trend(along, residual[drawn], tau=self.tau if signed else None):
            heights = line.y + np.interp(np.asarray(line.x), along, part[drawn])
            marks.append(replace(line, x=np.exp(line.x) if log_x else line.x, y=heights))
        return marks


def trend(x: np.ndarray, y: np.ndarray, colour: Colour = "alert", tau: float | None = None) -> Sequence[Line]:
    """Lowess, as in R's diagnostic plots. It resists outliers only if the values are not skewed or tied.

    With `tau`, it smooths that quantile of each row's neighbours.
    """
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    known = known[:: len(known) // TREND_ROWS + 1]
    known = known[np.argsort(x[known], kind="stable")]
    x, y = x[known], y[known]
    if len(x) < 8 or np.ptp(x) <= 1e-12 * np.abs(x).max():
        return []
    if tau is not None:
        half = max(len(y) // 8, min(int(2 / min(tau, 1 - tau)), len(y)))
        places = np.linspace(0, len(y) - 1, 50).astype(int)
        local = [np.quantile(y[max(k - half, 0) : k + half + 1], tau) for k in places]
        y = np.interp(np.arange(len(y)), places, local)
    lopsided = abs(np.mean(y > np.clip(y, *np.quantile(y, [0.02, 0.98])).mean()) - 0.5) > 0.1
    curve = lowess(Neighbourhoods.of(x, 2 / 3, 0.01 * np.ptp(x)), y, iterations=0 if lopsided else 3)
    return [Line(curve.x, curve.y, colour)]
