"""The data with the fit along one predictor, and the others held at typical values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.data.columns import Column, Labels, Numbers
from abline.data.memory import MemorySource
from abline.diagnose.term_charts import JITTER, chosen, jittered
from abline.diagnose.view import View
from abline.effects import curves
from abline.effects.charts import MOST_COLOURS, level_axis
from abline.formula.design import Design
from abline.models.axes import as_factor, predictor_axis, response_name
from abline.models.correlated.groups import lies_within
from abline.models.fit import ResponseFit
from abline.models.model import Member
from abline.results.chart import Axis, Band, Chart, Colour, Line, Mark, Panel, Points, Segments
from abline.results.errors import AblineError, gathered_warnings
from abline.results.wording import listing, number

GRID_POINTS = 80
MOST_JITTER = 0.04  # of the range

Setting = Mapping[str, int]  # for each column, the row of the view whose value it takes


@dataclass(frozen=True)
class Settings:
    """Makes predictions at settings that are made of the data's own values, so that they are always valid."""

    view: View
    level: float
    population: bool = True

    @property
    def fit(self) -> ResponseFit:
        return self.view.fit

    @cached_property
    def needs(self) -> Design:
        return self.fit.predictor.targeting(self.population, new_row=False).needs

    @cached_property
    def columns(self) -> list[str]:
        return self.needs.columns

    def levels(self, name: str) -> Labels | None:
        return as_factor(self.needs, name, self.view.columns[name])

    @cached_property
    def typical(self) -> Setting:
        """The median of each number, and the commonest level of each factor."""
        rows = {}
        for name in self.columns:
            labels = self.levels(name)
            rows[name] = (
                self._quantile_row(name, 0.5)
                if labels is None
                else int(np.argmax(labels.codes == labels.counts().argmax()))
            )
        return rows

    def _quantile_row(self, name: str, share: float) -> int:
        values = self.view.columns[name].values  # type: ignore[union-attr]
        return int(np.argmax(values == np.nanquantile(values, share, method="nearest")))

    def held(self, *varied: str | None) -> str:
        fixed = [
            f"{name} = {_brief(self.view.columns[name], row)}"
            for name, row in self.typical.items()
            if name not in varied
        ]
        return f" at {listing(fixed, most=4)}" if fixed else ""

    def marks(
        self,
        name: str,
        rows: np.ndarray,
        setting: Setting,
        colour: Colour,
        legend: str = "",
        dodge: float = 0.0,
    ) -> list[Mark]:
        """The prediction and its interval over the values that `name` takes in some rows."""
        column, labels = self.view.columns[name], self.levels(name)
        if labels is not None:
            x, first = np.unique(labels.codes[rows], return_index=True)
            estimate, low, high = self._predicted(setting, name, column[rows[first]])
            return [
                Segments(x + dodge, low, x + dodge, high, colour, width=1.6),
                Points(x + dodge, estimate, colour, legend, size=1.8),
            ]
        assert isinstance(column, Numbers)
        values, spaced = column.values[rows], np.geomspace if self.axis(name).log else np.linspace
        x = np.unique(
            np.append(
                spaced(np.nanmin(values), np.nanmax(values), GRID_POINTS),
                np.nanquantile(values, np.linspace(0, 1, 20)),
            )
        )
        try:
            estimate, low, high = self._predicted(setting, name, Numbers(x, unit=column.unit))
        except AblineError:  # the model is only defined at the values that occur
            x = np.unique(np.nanquantile(values, np.linspace(0, 1, GRID_POINTS), method="nearest"))
            estimate, low, high = self._predicted(setting, name, Numbers(x, unit=column.unit))
        return [Band(x, low, high, colour), Line(x, estimate, colour, legend, edged=True)]

    def _predicted(self, setting: Setting, name: str, values: Column) -> list[np.ndarray]:
        rows = {**self.typical, **setting}
        held = {other: self.view.columns[other][np.full(len(values), rows[other])] for other in self.columns}
        grid = MemorySource.of_columns(held | {name: values})
        with gathered_warnings():  # what is not estimable is a gap in the line
            try:
                table = self.fit.interval(grid, level=self.level, population=self.population)
            except AblineError:
                return [
                    self.fit.predict(grid, population=self.population),
                    *np.full((2, len(values)), np.nan),
                ]
        return [table[column] for column in ("estimate", "lower", "upper")]

    def axis(self, name: str) -> Axis:
        labels, column = self.levels(name), self.view.columns[name]
        if labels is not None:
            return level_axis(name, labels.levels)
        assert isinstance(column, Numbers)
        return predictor_axis(self.needs, name, column)

    def panels_by(self, by: str | None) -> list[tuple[str, np.ndarray, Setting]]:
        shared = self.shared_within(by)
        return [(title, rows, dict.fromkeys(shared, int(rows[0]))) for title, rows in self.view.groups(by)]

    def shared_within(self, by: str | None) -> list[str]:
        """The columns that each panel sets. A group's own line also takes what is constant in the group."""
        if by is None or self.population:
            return [by] if by and by in self.columns else []
        groups, columns = self.view.labels(by).codes, self.view.columns
        return [name for name in self.columns if lies_within(groups, columns[name].as_labels().codes)]


def _brief(column: Column, row: int) -> str:
    if isinstance(column, Numbers) and column.unit == "number":
        return number(float(column[row : row + 1].values[0]))
    return column.show(row)


def _spread_out(values: np.ndarray, seed: int) -> np.ndarray:
    """Each moved a little, but never near the next distinct value."""
    distinct = np.unique(values[np.isfinite(values)])
    reach = (
        min(JITTER * np.diff(distinct).min(), MOST_JITTER * np.ptp(distinct)) if len(distinct) > 1 else 0.0
    )
    return values + np.random.default_rng(seed).uniform(-reach, reach, len(values))


def effects(view: View, by: str | None, terms: Sequence[str] | None = None, level: float = 0.95) -> Chart:
    lacks = view.fit.model.lacks
    if Member.COEFFICIENTS in lacks and Member.INTERVALS not in lacks:  # a smoother, whose band is its own
        return data_and_fit(view, by, level=level)
    return curves.effects(view.fit, by, terms, level)


def data_and_fit(view: View, by: str | None, x: str | None = None, level: float = 0.95) -> Chart:
    settings = Settings(view, level)
    usable = [name for name in settings.columns if name != by] or view.fit.refuse(
        "plot of the fit", "it has no predictors"
    )
    if by not in settings.columns and by in view.fit.predictor.needs.columns:  # a mixed model's groups
        settings = Settings(view, level, population=False)
        usable = [name for name in usable if name not in settings.shared_within(by)] or usable
    factors = {name: labels for name in usable if (labels := settings.levels(name)) is not None}
    x = chosen(usable, x)[0][0] if x else next((name for name in usable if name not in factors), usable[0])
    hue = next(
        (name for name, labels in factors.items() if name != x and len(labels.levels) <= MOST_COLOURS), None
    )
    across = jittered(factors[x].codes) if x in factors else view.columns[x].values  # type: ignore[union-attr]
    observed = view.fit.observed(view.batch)
    binary = view.binary
    if moved := binary or 2 * len(np.unique(across + 1j * observed)) < len(observed):
        observed = _spread_out(observed, 1)
        across = across if x in factors or settings.axis(x).log else _spread_out(across, 2)
    panels = []
    for title, rows, setting in settings.panels_by(by):
        marks: list[Mark] = []
        named = {int(rows[k]): name for k, name in view.outliers(rows).items()}
        shades = factors[hue].levels if hue else [""]
        for k, shade in enumerate(shades):
            own = rows[factors[hue].codes[rows] == k] if hue else rows
            dodge = 0.7 * (k - (len(shades) - 1) / 2) / len(shades) * (x in factors)
            if own.size:
                places = (
                    across[own]
                    if x not in factors
                    else factors[x].codes[own] + dodge + (across[own] - factors[x].codes[own]) / len(shades)
                )
                names = {int(np.searchsorted(own, row)): name for row, name in named.items() if row in own}
                marks.append(Points(places, observed[own], k, f"{hue} = {shade}" if hue else "", names))
                marks += settings.marks(
                    x,
                    own,
                    {**setting, **({hue: int(own[0])} if hue else {})},
                    "ink" if x in factors else k if hue else "alert",
                    dodge=dodge,
                )
        panels.append(Panel(marks, settings.axis(x), Axis(response_name(view.fit.sample.design)), title))
    held = settings.held(x, hue, *settings.shared_within(by))
    drawn = [mark for panel in panels for mark in panel.marks]
    ends = [m.lower if isinstance(m, Band) else m.y0 for m in drawn if isinstance(m, Band | Segments)]
    interval = f" with its {100 * level:g}% interval" if any(np.isfinite(end).any() for end in ends) else ""
    reading = f"The data, and the fitted {view.fit.predictor.estimand}{interval}. "
    if moved:
        reading += "Points that would coincide are moved a little. "
    reading += (
        "Good is more points at 1 where it is high." if binary else "Good is points that follow its shape."
    )
    if held:
        reading += " Rows differ in the other predictors, so they can stray from a good fit."
    if by is not None and by not in settings.columns:
        reading += f" The model does not use {by}, so every panel has the same fit."
    if view.fit.sample.design.absorbed_rank:
        reading += (
            " The fit holds the absorbed effects fixed, so its slope need not be that of the whole cloud."
        )
    title = f"The data and the fit{held}"
    return Chart(panels, title, reading + view.caveat, share_x=by is not None, share_y=by is not None)
