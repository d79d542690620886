"""What the penalised families share: estimates without standard errors, tests or intervals.

Shrinking biases each coefficient by an amount that depends on its unknown true value, so neither a covariance
nor a resample gives an interval that covers. A family uses `ShrunkenEstimates`, has `LACKS` as its model's
`lacks`, and `coefficients_chart` among its charts.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from abline.inference.estimates import Estimates
from abline.models.fit import Fit
from abline.models.model import Member
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule
from abline.results.errors import AblineError, name_list, require_choice
from abline.results.table import Table
from abline.results.wording import number

MOST_DRAWN = 60
NAMED_PATHS, MOST_PATHS = 6, 200
BIASED = "shrinking biases the estimates by an unknown amount"
LACKS = {
    Member.STANDARD_ERRORS: f"{BIASED}. Use lm or glm for tests",
    Member.INTERVALS: f"{BIASED}. ab.compare measures the error of its predictions",
    Member.BOOTSTRAP: f"{BIASED}, which resamples do not show",
    Member.NESTING: "penalised fits are not nested. Use ab.compare",
    Member.INFLATION: "it has no variances. Use those of lm",
    Member.SENSITIVITY: "it has no tests whose conclusions could change",
}


@dataclass(frozen=True, eq=False)
class ShrunkenEstimates(Estimates):
    """Every variance is NaN, and so is whatever is made from one."""

    mixing: float = math.nan
    df: float = math.nan

    @property
    def covariance_notes(self) -> list[str]:
        return [f"There are no standard errors, tests or intervals: {BIASED}."]

    def summary_table(self, title: str = "Coefficients", rows: Sequence[int] | None = None) -> Table:
        table = super().summary_table(title, rows)
        columns = {name: table[name] for name in ("term", "estimate")}
        return Table(columns, title=title, headers=table.headers, notes=self.covariance_notes)


def checked_penalties(given: Any, most: int) -> tuple[float, ...]:
    """One penalty or several, in rising order."""
    several = isinstance(given, Sequence | np.ndarray) and np.ndim(given) > 0
    values = list(given) if several else [given]
    if not 0 < len(values) <= most:
        raise AblineError(f"penalty must have from 1 to {most:,} values, not {len(values):,}.")
    for value in values:
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise AblineError(f"penalty must be a finite number of at least 0, not {value!r}.")
    return tuple(sorted(set(map(float, values))))


def path_panel(penalties: np.ndarray, paths: Mapping[str, np.ndarray], penalty: float) -> Panel:
    """Standardised slopes along the penalties. The first few `paths` are named."""
    ranked = list(paths.items())[:MOST_PATHS]
    marks: list[Mark] = [Rule(), *(Line(penalties, slopes, "faint") for _, slopes in ranked[NAMED_PATHS:])]
    marks += [Line(penalties, slopes, k, name) for k, (name, slopes) in enumerate(ranked[:NAMED_PATHS])]
    if penalty:
        marks.append(Rule(x=penalty))
    return Panel(marks, Axis("Penalty", log=True), Axis("Effect of one standard deviation"), "Coefficients")


def coefficients_chart(fit: Fit, terms: Sequence[str] | None = None) -> Chart:
    """The estimates alone, in place of the shared chart of intervals."""
    every, intercepts = fit.estimates.names, fit.intercepts()
    slopes = [name for place, name in enumerate(every) if place not in intercepts]
    names = slopes[:MOST_DRAWN] if terms is None else name_list("terms", terms)
    for name in names:
        require_choice("terms", name, every)
    values = np.array([fit.coef[name] for name in names])
    # In other units a slope that is kept would pass for one that is zero.
    small = np.flatnonzero(np.abs(values) <= 0.03 * np.abs(values).max(initial=0.0))
    numbers = {k: number(values[k], 2) if values[k] else "left out" for k in small.tolist()}
    marks: list[Mark] = [Rule(x=0), Points(values, np.arange(len(names)), names=numbers, size=1.5)]
    some = f", the first {len(names)} of {len(slopes):,}" if terms is None and names != slopes else ""
    return Chart(
        [Panel(marks, Axis("Shrunken estimate"), Axis(ticks=names, limits=(len(names) - 0.5, -0.5)))],
        f"Coefficients{some}",
        "Each is per unit of its own column, so sizes are not comparable. None has an interval.",
        panel_size=(6.4, max(2.2, 1.2 + 0.22 * len(names))),
    )
