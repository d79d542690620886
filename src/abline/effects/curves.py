"""Effect plots: the adjusted means along each predictor."""

from collections.abc import Mapping, Sequence

import numpy as np

from abline.data.columns import Column
from abline.diagnose.term_charts import chosen
from abline.effects.charts import MOST_COLOURS, MOST_PANELS, level_axis, level_marks
from abline.effects.grid import Grid, Values
from abline.effects.surface import parts_of
from abline.effects.variables import Variable, distinct
from abline.models.axes import predictor_axis, response_name
from abline.models.fit import Fit
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel
from abline.results.errors import AblineError

POINTS = 60
MOST_LEVELS = 60


def effects(
    fit: Fit, by: str | None = None, terms: Sequence[str] | None = None, level: float = 0.95
) -> Chart:
    grids = {equation: Grid.of(fits) for equation, fits in parts_of(fit).items()}
    if by is not None:
        fit.sample.source.require([by])
    usable = list(dict.fromkeys(n for grid in grids.values() for n in grid.first.predictors if n != by))
    names, left_out = chosen(usable or fit.refuse("effect plot", "it has no predictors"), terms)
    panels = [
        panel
        for grid in grids.values()
        for name in names
        if name in grid.variables
        for panel in _panels(grid, name, by, level)
    ]
    grid = next(iter(grids.values()))
    with_interval = f" with its {100 * level:g}% interval" if grid.first.has_errors else ""
    reading = (
        f"The prediction{with_interval}, where the other numbers are at their means, and the "
        "other factors are averaged equally over their levels."
    )
    if grid.is_undone:
        reading += f" It is found for {grid.first.fit.sample.design.response}, and taken back."
    if by is not None and not any(by in own.variables for own in grids.values()):
        reading += f" The model does not use {by}, so the curves are the same at all its values."
    if len(grid.first.outcomes) > MOST_COLOURS:
        reading += f" These are the first {MOST_COLOURS} of {len(grid.first.outcomes)} outcomes."
    # Without a band, a line that filled its own panel would look as strong as any other.
    shared = len(grids) == 1 and not grid.first.has_errors
    if len(names) > 1 and not (grid.first.outcomes or shared):
        reading += " Each predictor has its own vertical scale."
    return Chart(panels, "Effects", reading + left_out, share_y=shared)


def _shown(grid: Grid) -> str:
    """What the heights are, such as `Geometric mean of wage`."""
    design = grid.first.fit.sample.design
    if not grid.first.outcomes and (name := response_name(design)) != design.response:
        return name
    if grid.first.predictor.estimand == "mean" and not (grid.is_undone or grid.first.is_probability):
        return design.response
    subject = grid.subject.removeprefix("the ")
    return subject[0].upper() + subject[1:]


def points_along(variable: Variable) -> np.ndarray:
    """Evenly over its range and, if it spans orders of magnitude, evenly in its logarithm too."""
    low, high = variable.spread.low, variable.spread.high
    spaced = np.geomspace(low, high, POINTS // 2) if 0 < 20 * low < high else np.zeros(0)
    return np.unique(np.append(np.linspace(low, high, POINTS), spaced))


def _panels(grid: Grid, name: str, by: str | None, level: float) -> list[Panel]:
    """Colour tells the outcomes apart or, if there is one, the values of a column that interacts."""
    variable, outcomes = grid.variables[name].in_two(only_zero_and_one=False), grid.first.outcomes
    partners = [n for n in grid.first.partners(name) if n != by and len(_some(grid, n)) <= MOST_COLOURS]
    hue = partners[0] if partners and not outcomes else None
    splits = _splits(grid, by) if by else [("", {})]
    if outcomes and partners and not by:
        splits = _settings(partners[0], _some(grid, partners[0]))
    lines = _settings(hue, _some(grid, hue)) if hue else [("", {})]
    if variable.levels is None:
        x = points_along(variable)
        along: list[Column] = [variable.numbers([value]) for value in x]
        across = predictor_axis(grid.first.needs, name, variable.numbers(x))
    else:
        along = list(variable.levels.values())[:MOST_LEVELS]
        some = f" (the first {MOST_LEVELS} levels)" if len(variable.levels) > MOST_LEVELS else ""
        across = level_axis((variable.seen_as or name) + some, list(variable.levels)[:MOST_LEVELS])
    label = _shown(grid)
    panels = []
    for title, split in splits:
        curves = []
        for legend, line in lines:
            found = grid.averages([{name: value, **split, **line} for value in along], {})
            for k, outcome in enumerate(outcomes[:MOST_COLOURS] or [legend]):
                curves.append((outcome, grid.taken_back(found[k :: len(outcomes) or 1], level)))
        marks: list[Mark] = []
        for k, (legend, own) in enumerate(curves):
            if variable.levels is None:
                marks += [Band(x, own["conf_low"], own["conf_high"], k), Line(x, own["estimate"], k, legend)]
            else:
                marks += level_marks(own, k, len(curves), legend)
        up = Axis(label, limits=(0, 1)) if outcomes else Axis(label)
        panels.append(Panel(marks, across, up, title))
    return panels


def _settings(name: str, values: Values) -> list[tuple[str, Mapping[str, Column]]]:
    return [(f"{name} = {label}", {name: value}) for label, value in values.items()]


def _some(grid: Grid, name: str) -> Values:
    """A factor's levels, or round numbers near the mean and a standard deviation to each side."""
    variable = grid.variables[name].in_two(only_zero_and_one=False)
    if variable.levels is not None:
        return variable.levels
    found = variable.spread
    digits = -int(np.floor(np.log10(found.sd / 2))) if found.sd else 15
    values = np.round(found.mean + found.sd * np.array([-1, 0, 1]), min(digits, 0) if found.whole else digits)
    return variable.at(np.unique(np.clip(values, found.low, found.high)))


def _splits(grid: Grid, name: str) -> list[tuple[str, Mapping[str, Column]]]:
    """A title and a setting for each value of a column, which the model need not use."""
    variable, needs = grid.variables.get(name), grid.first.needs
    values = variable.levels if variable else None
    labels = list(values or distinct([surface.fit.sample for surface in grid.surfaces], name, "by"))
    if len(labels) > MOST_PANELS:
        raise AblineError(f"{name} has {len(labels):,} values, and a plot has room for {MOST_PANELS} panels.")
    if variable is None:
        return [(f"{name} = {label}", {}) for label in labels]
    return _settings(name, values or variable.read(labels, needs))
