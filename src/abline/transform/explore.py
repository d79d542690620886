"""An offline page on which a slider moves the power of the response."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from abline.diagnose import qq
from abline.diagnose.view import trend
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.numerics.shapiro_wilk import MOST_VALUES, shapiro_wilk
from abline.results import wording
from abline.results.chart import Chart
from abline.results.document import Document, Text
from abline.results.errors import require_seed, warn
from abline.results.result import Result
from abline.results.seam import reach
from abline.results.table import Table
from abline.results.waiting import long
from abline.transform.boxcox import BoxCox
from abline.transform.powers import PowerFamily

DRAWN_ROWS, DRAWN_EXTREMES = 800, 20
MOST_STOPS = 120


@long("Exploring")
def explore(
    formula: str,
    data: Any,
    output: str | PathLike[str] = "explore.html",
    *,
    family: PowerFamily | None = None,
    weights: Any = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    seed: int | None = 0,
) -> Exploration:
    """Write a page whose QQ plot, residual plot and Shapiro's p follow a slider for the power.

    Args:
        formula: An R formula.
        data: A table or a path.
        output: The page to write. It replaces an earlier page from explore, but no other file.
        family: The powers. The default is `boxcox` if the response is positive, else `yeo_johnson`.
        weights: A column, or an array, of weights inversely proportional to the variances.
        functions: Your own functions for the formula, by name.
        seed: For the rows that are drawn and tested when there are very many.
    """
    require_seed(seed)
    sample = Sample.learn(Specification(parse_formula(formula), weights, None, functions), data).announced()
    batch = sample.collect("explore")
    best = BoxCox.of(sample, batch, family or ("boxcox" if batch.y.min() > 0 else "yeo_johnson"), 0.95)
    slider = Slider.of(best, np.random.default_rng(seed))
    path = reach("write_explorer")(slider, output)
    warn(*best.warnings)
    return Exploration(path, best, slider)


@dataclass(frozen=True)
class Frame:
    """The model at one power. The arrays are standardised, and rise with the response at every power."""

    power: float
    formula: str
    shapiro: str
    loglik: float  # less the greatest
    fitted: np.ndarray
    residuals: np.ndarray
    trend: Sequence[Any]  # x and y, or nothing
    ordered: np.ndarray
    qq_line: tuple[float, float]


@dataclass(frozen=True)
class Slider:
    """All that the page shows. `stops` are `step` apart; `landmarks` are named and may lie between them."""

    title: str
    step: float
    stops: Sequence[Frame]
    landmarks: Mapping[str, Frame]
    start: Frame
    normal: np.ndarray
    interval: tuple[float, float]
    notes: Sequence[str]

    @classmethod
    def of(cls, best: BoxCox, random: np.random.Generator) -> Slider:
        rows, (lowest, highest) = len(best.likelihood.powers.y), best.likelihood.powers.limits
        shuffled, notes = random.permutation(rows), [*best.notes, *best.warnings]
        if rows > DRAWN_ROWS:
            notes.append(
                f"The residual plot has a random {DRAWN_ROWS} of the {rows:,} rows, and the extremes."
            )
        if rows > MOST_VALUES:
            notes.append(
                f"Shapiro's test is of a random {MOST_VALUES:,} residuals, the most it is valid for."
            )
        ends = [end for end in (-2, 2, best.power, *best.interval) if math.isfinite(end)]
        low, high = max(min(ends), lowest), min(max(ends), highest)
        step = _round_step((high - low) / MOST_STOPS)
        powers = [float(k * step) for k in range(math.floor(low / step), math.ceil(high / step) + 1)]
        named: dict[str, Fraction | float] = {
            "None: 1": 1,
            "Logarithm: 0": 0,
            f"Simplest: {best.simple}": best.simple,
            f"Best: {best.power:.3g}": float(f"{best.power:.3g}"),
        }
        stops = [_frame(best, power, shuffled) for power in powers if lowest <= power <= highest]
        landmarks = {name: _frame(best, p, shuffled) for name, p in named.items() if lowest <= p <= highest}
        normal = qq.normal_quantiles(qq.ranks_to_draw(rows), rows)
        start = landmarks.get("None: 1", stops[len(stops) // 2])
        return cls(best.title, float(step), stops, landmarks, start, normal, best.interval, notes)


def _round_step(least: float) -> Fraction:
    unit = Fraction(10) ** math.floor(math.log10(least))
    return next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)


def _frame(best: BoxCox, power: Fraction | float, shuffled: np.ndarray) -> Frame:
    profile = best.likelihood
    values = profile.powers.values(float(power))
    values = (values - values.mean()) / np.ptp(values)
    residuals = profile.projection.residuals(values)
    fitted = values - residuals / profile.projection.roots
    fitted = (fitted - fitted.mean()) / max(fitted.std(), 1e-9)
    residuals /= max(math.sqrt(residuals @ residuals / (len(values) - profile.projection.rank)), 1e-9)
    shapiro, tested = "undefined, as the fit is exact", residuals[shuffled[:MOST_VALUES]]
    if np.ptp(tested) > 1e-3:
        statistic, p_value = shapiro_wilk(tested)
        shapiro = f"W = {statistic:.3f}, {wording.p_value(p_value)}"
    ordered, drawn = np.sort(residuals), np.sort(shuffled[:DRAWN_ROWS])
    smooth = [array for line in trend(fitted[drawn], residuals[drawn]) for array in (line.x, line.y)]
    if len(values) > DRAWN_ROWS:
        drawn = np.union1d(drawn, np.argpartition(np.abs(residuals), -DRAWN_EXTREMES)[-DRAWN_EXTREMES:])
    return Frame(
        float(power),
        str(best.formula_at(power)),
        shapiro,
        profile.loglik(float(power)) - profile.top,
        fitted[drawn],
        residuals[drawn],
        smooth,
        ordered[qq.ranks_to_draw(len(values))],
        qq.quartile_line(ordered),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Exploration(Result):
    """A written page.

    Attributes:
        path: Where it is.
        boxcox: The best power, as `ab.boxcox` gives it.
    """

    path: Path
    boxcox: BoxCox
    slider: Slider

    def document(self) -> Document:
        summary = self.boxcox.document()
        where = Text(f"Wrote {self.path}. Open it in a browser and move the slider; it needs no network.")
        return Document(summary.title, [*summary.blocks, where])

    def main_table(self) -> Table:
        table = self.boxcox.main_table()
        return Table({name: table[name] for name in table} | {"page": [str(self.path)]})

    def to_dict(self) -> dict[str, Any]:
        return {"page": str(self.path)} | self.boxcox.to_dict()

    def chart(self, kind: str = "profile") -> Chart:
        return self.boxcox.chart(kind)

    def report(self, path: str | PathLike[str]) -> Path:
        """Write the page again, elsewhere."""
        return reach("write_explorer")(self.slider, path)
