"""Plots of a fit by its groups, after Pinheiro and Bates (2000). `by` is a grouping factor or any column."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from abline.data.columns import Labels
from abline.models.correlated.fit import CorrelatedFit
from abline.results.chart import Axis, Boxes, Chart, Mark, Panel, Points, Rule, Segments
from abline.results.errors import AblineError

MOST_PANELS, MOST_BOXES = 36, 60
STANDARDISED = "Standardised residual"


@dataclass(frozen=True)
class _Split:
    """The rows of some levels of a factor, as indices among the usable rows."""

    name: str
    rows: dict[str, np.ndarray]
    total: int

    @property
    def title(self) -> str:
        if not self.name:
            return ""
        some = f" ({len(self.rows)} of {self.total:,} levels)" if len(self.rows) < self.total else ""
        return f" by {self.name}{some}"


def residuals_against_fitted(fit: CorrelatedFit, by: str | None = None) -> Chart:
    fitted, _, residual = _values(fit)
    split = _Split("", {"": np.arange(len(fitted))}, 1) if by is None else _split(fit, by, MOST_PANELS)
    panels = [
        Panel([Rule(), Points(fitted[rows], residual[rows])], Axis("Fitted"), Axis(STANDARDISED), level)
        for level, rows in split.rows.items()
    ]
    reading = "Each panel should be a band of one width about zero, with nearly all points within ±3."
    return _lattice(panels, f"Residuals against fitted values{split.title}", reading)


def observed_against_fitted(fit: CorrelatedFit, by: str | None = None) -> Chart:
    (fitted, observed, _), split = _values(fit), _split(fit, by, MOST_PANELS)
    axes = Axis("Fitted"), Axis("Observed")
    panels = [
        Panel([Points(fitted[rows], observed[rows]), Rule(slope=1.0)], *axes, level)
        for level, rows in split.rows.items()
    ]
    reading = "Points on the line are fitted exactly. A group that strays or bends from it is fitted badly."
    if fit.unit_residuals:
        reading = "The line is the mean. Good is points whose average follows it, though none need lie on it."
    return _lattice(panels, f"Observed against fitted values{split.title}", reading)


def residuals_by_group(fit: CorrelatedFit, by: str | None = None) -> Chart:
    residual, split = _values(fit)[2], _split(fit, by, MOST_BOXES)
    values = [
        own if (own := residual[rows][np.isfinite(residual[rows])]).size else [0.0]
        for rows in split.rows.values()
    ]
    low, middle, high = np.array([np.quantile(own, [0.25, 0.5, 0.75]) for own in values]).T
    at, every = np.arange(len(values)), np.concatenate(values)
    owner = np.repeat(at, [len(own) for own in values])
    inside = np.abs(every - (low + high)[owner] / 2) <= 2 * (high - low)[owner]
    left, right = low.copy(), high.copy()
    np.minimum.at(left, owner[inside], every[inside])
    np.maximum.at(right, owner[inside], every[inside])
    marks: list[Mark] = [
        Rule(x=0.0),
        Segments(np.r_[left, high], np.r_[at, at], np.r_[low, right], np.r_[at, at]),
        Boxes(low, high, at - 0.32, at + 0.32),
        Segments(middle, at - 0.32, middle, at + 0.32, "ink", width=1.3),
        Points(every[~inside], owner[~inside], "ink", size=0.6),
    ]
    return Chart(
        [Panel(marks, Axis(STANDARDISED), Axis(split.name, list(split.rows), (len(at) - 0.4, -0.6)))],
        f"Residuals{split.title}",
        "The boxes should centre on zero and be about equally long. A long one is a group with more noise.",
        panel_size=(5.5, max(3.0, 1.2 + 0.17 * len(at))),
    )


def _values(fit: CorrelatedFit) -> np.ndarray:
    """The fitted and observed values and standardised residuals of the usable rows."""
    parts = fit.sample.map(
        lambda b: np.array([fit.mean(b), fit.observed(b), fit.normalised_residual(b) / fit.sigma])
    )
    return np.hstack(list(parts))


def _split(fit: CorrelatedFit, by: str | None, most: int) -> _Split:
    """With too many levels, some that are evenly spread among them."""
    name, labels = _labels(fit, by)
    codes = np.where(labels.missing, len(labels.levels), labels.codes)
    present, names = np.flatnonzero(np.bincount(codes)), [*labels.levels, "(missing)"]
    shown = present[np.unique(np.linspace(0, len(present) - 1, most).round().astype(int))]
    return _Split(name, {names[code]: np.flatnonzero(codes == code) for code in shown}, len(present))


def _labels(fit: CorrelatedFit, by: str | None) -> tuple[str, Labels]:
    batch = fit.sample.collect("A plot by groups")
    for groups in fit.plotted_groups:
        if by in (None, groups.name):
            return groups.name, groups.labels(batch)
    if by is None:
        raise AblineError("The fit has no groups to plot by. Name a column with by=.")
    return by, fit.sample.source.collect([by], "A plot by groups")[by][batch.positions].as_labels().tidied()


def _lattice(panels: list[Panel], title: str, reading: str) -> Chart:
    if len(panels) <= 4:
        return Chart(panels, title, reading, share_x=True, share_y=True)
    columns = int(np.ceil(np.sqrt(1.3 * len(panels))))
    panels = [
        replace(
            own, x=own.x if place >= len(panels) - columns else Axis(), y=Axis() if place % columns else own.y
        )
        for place, own in enumerate(panels)
    ]
    return Chart(panels, title, reading, columns, (1.9, 1.7), share_x=True, share_y=True)


def kinds(fit: CorrelatedFit) -> dict[str, Callable[..., Chart]]:
    own = {"residuals": partial(residuals_against_fitted, fit)}
    if fit.plotted_groups:
        own |= {"groups": partial(residuals_by_group, fit), "observed": partial(observed_against_fitted, fit)}
    return dict(own)
