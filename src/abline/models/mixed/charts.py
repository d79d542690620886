"""Plots of the groups' effects."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.correlated import charts as shared
from abline.models.mixed.grouped import GroupedFit
from abline.results.chart import Axis, Band, Chart, Line, Mark, Panel, Points, Rule, Segments

MOST_NAMED, MOST_DRAWN = 50, 400
REACH = 1.96


def caterpillar(fit: GroupedFit, by: str | None = None) -> Chart:
    """`by` is a grouping factor; the default is all of them."""
    panels, tallest = [], 0
    for place in _places(fit, by):
        groups, (names, modes, sds) = fit.groupings[place], fit.effects.of_levels(place)
        named = len(groups) <= MOST_NAMED
        tallest = max(tallest, len(groups) * named)
        for name, mode, sd in zip(names, modes, sds, strict=True):
            # Named levels keep one order in all panels, so that a level can be followed across them.
            order = np.argsort(modes[0] if named else mode, kind="stable")
            axis = Axis(f"{groups.name}, in order of the effect")
            if named:
                axis = Axis(
                    groups.name, np.array(groups.levels(fit.sample.design), dtype=object)[order].tolist()
                )
            panels.append(Panel(_intervals(mode[order], sd[order]), Axis(f"Effect on {name}"), axis))
    return Chart(
        panels,
        f"Random effects: {fit.formula}",
        "Each level's departure from the fixed effect, with its 95% interval. Levels whose intervals miss "
        "zero differ from the average. The points should form a smooth S, with none far from the rest.",
        panel_size=(4.0, max(3.2, 1 + 0.16 * tallest)),
    )


def _intervals(mode: np.ndarray, sd: np.ndarray) -> list[Mark]:
    ranks = np.unique(np.linspace(0, len(mode) - 1, MOST_DRAWN).round().astype(int))
    mode, half_width, thin = mode[ranks], REACH * sd[ranks], len(ranks) > MOST_NAMED
    bars = Segments(mode - half_width, ranks, mode + half_width, ranks, width=0.4 if thin else 1.0)
    return [Rule(x=0.0), bars, Points(mode, ranks, size=0.5 if thin else 1.0)]


def normal_plot(fit: GroupedFit, by: str | None = None) -> Chart:
    from scipy.special import betaincinv, ndtri

    panels = []
    for place in _places(fit, by):
        groups = fit.groupings[place]
        for name, scores in fit.effects.standardised(place).items():
            values = np.sort(scores[np.isfinite(scores)])
            count, ranks = len(values), np.arange(1, len(values) + 1)
            normal, some = ndtri((ranks - 0.5) / count), (ranks % (count // 200 + 1) == 0) | (ranks <= 20)
            some |= some[::-1]
            ends = [ndtri(betaincinv(ranks[some], count + 1 - ranks[some], p)) for p in (0.025, 0.975)]
            marks: list[Mark] = [Band(normal[some], ends[0], ends[1], "muted"), Points(normal, values)]
            marks.append(Line(normal[some], normal[some], "muted", dashed=True, width=0.6))
            title = f"{name} in {groups.name}{'' if count else ' (no variance)'}"
            panels.append(Panel(marks, Axis("Normal quantile"), Axis("Standardised effect"), title))
    return Chart(
        panels,
        f"Normality of the random effects: {fit.formula}",
        "If the groups' effects are normal, the points follow the line and keep mostly within the band.",
    )


def _places(fit: GroupedFit, by: str | None) -> list[int]:
    return list(range(len(fit.groupings))) if by is None else [fit.effects.place_of(by)]


def kinds(fit: GroupedFit) -> dict[str, Callable[..., Chart]]:
    return {
        **shared.kinds(fit),
        "caterpillar": partial(caterpillar, fit),
        "random_qq": partial(normal_plot, fit),
    }
