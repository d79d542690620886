"""The plots of a nonlinear fit's groups, if it has any."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.correlated import charts as shared
from abline.models.fit import Fit
from abline.models.nls.mixed_fit import NonlinearMixedFit
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule, Segments

MOST_PANELS, MOST_LEVELS, GRID_POINTS = 24, 50, 80


def kinds(fit: Fit) -> dict[str, Callable[..., Chart]]:
    if not isinstance(fit, NonlinearMixedFit):
        return {}
    return shared.kinds(fit) | {"curves": partial(curves, fit), "caterpillar": partial(caterpillar, fit)}


def curves(fit: NonlinearMixedFit) -> Chart:
    """Along the first numeric column, with the others as in each group's first row."""
    batch, groups, design = fit.sample.collect("A plot by groups"), fit.effects.groups, fit.sample.design
    numeric = [key for key in design.layout.kinds if isinstance(batch[key], np.ndarray)]
    key = numeric[0] if numeric else fit.refuse("plot of curves", "it has no numeric predictor")
    numbers, levels, panels = groups.numbers(batch), groups.levels(design), list[Panel]()
    x = np.linspace(batch[key].min(), batch[key].max(), GRID_POINTS)
    for group in _spread(len(groups), MOST_PANELS):
        rows = np.flatnonzero(numbers == group)
        grid = batch.take(np.full(len(x), rows[0])).having(**{key: x})
        own, typical = ("", "") if panels else ("Its own", "Typical")
        marks: list[Mark] = [
            Line(x, fit.search.curve.values(grid, fit.estimates.values), "muted", typical, dashed=True),
            Line(x, fit.mean(grid), legend=own),
            Points(batch[key][rows], batch.y[rows]),
        ]
        panels.append(Panel(marks, Axis(design.columns_of(key)[0]), Axis(design.response), levels[group]))
    some = f" ({len(panels)} of {len(groups):,} levels)" if len(panels) < len(groups) else ""
    reading = "Each group's curve, and that of a group with no effects. Good is points that follow their own."
    if len(design.layout.kinds) > 1:
        reading += " The other predictors are as in each group's first row."
    return Chart(
        panels, f"Curves by {groups.name}{some}", reading, panel_size=(2.4, 2.1), share_x=True, share_y=True
    )


def caterpillar(fit: NonlinearMixedFit) -> Chart:
    effects = fit.effects
    order = np.argsort(effects.modes[:, 0], kind="stable")[_spread(len(effects.groups), MOST_LEVELS)]
    levels, ranks, panels = effects.groups.levels(fit.sample.design), np.arange(len(order)), []
    for k, name in enumerate(effects.part.names):
        mode, half_width = effects.modes[order, k], 1.96 * np.sqrt(effects.covariances[order, k, k])
        marks: list[Mark] = [
            Rule(x=0.0),
            Segments(mode - half_width, ranks, mode + half_width, ranks),
            Points(mode, ranks),
        ]
        panels.append(
            Panel(marks, Axis(f"Effect on {name}"), Axis(effects.groups.name, [levels[g] for g in order]))
        )
    reading = "Each level's departure from the parameter, with its 95% interval."
    if len(order) < len(levels):
        reading += f" These are {len(order)} of {len(levels):,} levels, evenly spread in the first effect."
    return Chart(panels, "Random effects", reading, panel_size=(4.0, max(3.2, 1 + 0.16 * len(order))))


def _spread(total: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, total - 1, most).round().astype(int))
