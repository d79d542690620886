"""Lines over their points, and the constructions behind them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from abline.models.line.fit import LineFit
from abline.models.line.methods import GEOMETRIC, METHODS, Straight, groups, median_points
from abline.models.line.points import Scatter
from abline.results.chart import Axis, Chart, Colour, Line, Mark, Panel, Points, Rule, Segments
from abline.results.errors import AblineError, require_choice
from abline.results.wording import number

GROUPS = {"brown_mood": 2, "three_group": 3}
MOST_DISTANCES = 400
GROUP_READING = (
    "Dashed rules part the rows by x, and the large points are each group's medians. The three-group line "
    "is parallel to the base of their triangle; a tall triangle means that the relation is curved."
)
DISTANCE_READING = (
    "Least squares minimises the squared vertical distances, the reverse line the horizontal ones, and the "
    "orthogonal line the perpendicular ones, which look square only when both axes have one scale."
)


def comparison_chart(points: Scatter, found: Mapping[str, Straight], kind: str = "lines") -> Chart:
    require_choice("kind", kind, ("lines", "groups", "distances"))
    if kind != "lines":
        draw, methods = (group_chart, GROUPS) if kind == "groups" else (distance_chart, GEOMETRIC)
        charts = [draw(points, found[method], method) for method in methods if method in found]
        if not charts:
            raise AblineError("Neither line through medians exists for these points.")
        return replace(charts[0], panels=[chart.panels[0] for chart in charts], panel_size=(4.4, 4.0))
    marks = [
        _drawn(points, straight, list(METHODS).index(method), method, dashed=method in GEOMETRIC)
        for method, straight in found.items()
    ]
    return Chart(
        [_panel(points, [Points(points.x, points.y, "muted"), *marks], "Resistant and geometric lines")],
        reading="The solid lines resist outliers and the dashed ones do not. If ols stands apart from the "
        "solid ones, a few rows are steering it. The reverse line nears ols as the correlation nears ±1.",
        panel_size=(8.0, 4.6),
    )


def line_chart(points: Scatter, straight: Straight, method: str) -> Chart:
    marks = [Points(points.x, points.y), _drawn(points, straight, "alert", method)]
    if method != "ols":
        marks.append(_drawn(points, points.line("ols"), "muted", "ols", dashed=True))
    return Chart(
        [_panel(points, marks, f"{METHODS[method].title} line")],
        reading=f"The slope is {METHODS[method].meaning}. The points should scatter evenly about the line.",
    )


def group_chart(points: Scatter, straight: Straight, method: str) -> Chart:
    parts = [points.x[rows] for rows in groups(points.x, GROUPS[method])]
    across, up = median_points(points.x, points.y, len(parts))
    marks: list[Mark] = [Rule(x=(parts[k][-1] + parts[k + 1][0]) / 2) for k in range(len(parts) - 1)]
    marks += [Points(points.x, points.y), _drawn(points, straight, "alert", method)]
    if len(parts) == 3:
        marks.append(Line(np.append(across, across[0]), np.append(up, up[0]), "ink", width=0.6))
    marks.append(Points(across, up, "ink", "group medians", size=3.0))
    return Chart([_panel(points, marks, f"{METHODS[method].title} line")], reading=GROUP_READING)


def distance_chart(points: Scatter, straight: Straight, method: str) -> Chart:
    shown = np.random.default_rng(0).permutation(len(points.x))[:MOST_DISTANCES]
    x, y = points.x[shown], points.y[shown]
    name, share = "vertical", 0.0  # of the residual that is made up by moving along x
    if method == "reverse":
        name, share = "horizontal", 1 / straight.slope
    elif method == "orthogonal":
        name, share = "perpendicular", straight.slope / (1 + straight.slope**2)
    feet = x + share * (y - straight.at(x))
    ends = np.array([min(points.x.min(), feet.min()), max(points.x.max(), feet.max())])
    marks: list[Mark] = [Segments(x, y, feet, straight.at(feet), width=0.6), Points(points.x, points.y)]
    some = f" of {len(x)} rows" if len(x) < len(points.x) else ""
    title = f"{METHODS[method].title} line: {name} distances{some}"
    panel = _panel(points, [*marks, Line(ends, straight.at(ends))], title)
    heights = np.append(points.y, straight.at(feet))
    panel, spans = (
        replace(panel, y=_axis(points.y_name, heights, np.ptp(heights))),
        (np.ptp(ends), np.ptp(heights)),
    )
    if method == "orthogonal" and max(spans) <= 10 * min(spans):
        panel = replace(panel, x=_axis(points.x_name, ends, max(spans)), equal=True)
        panel = replace(panel, y=_axis(points.y_name, heights, max(spans)))
    return Chart([panel], reading=DISTANCE_READING)


def _drawn(points: Scatter, straight: Straight, colour: Colour, method: str, dashed: bool = False) -> Mark:
    ends, legend = np.array([points.x.min(), points.x.max()]), f"{method}: slope {number(straight.slope, 3)}"
    # When x has the wider spread, the orthogonal line all but covers that of least squares.
    return Line(
        ends, straight.at(ends), colour, legend, dashed, 0.6 if dashed and method == "orthogonal" else 1.0
    )


def _axis(name: str, values: np.ndarray, span: float) -> Axis:
    middle = (values.min() + values.max()) / 2
    return Axis(name, limits=(middle - 0.56 * span, middle + 0.56 * span) if span else None)


def _panel(points: Scatter, marks: Sequence[Mark], title: str) -> Panel:
    """The points set the limits, so that a steep line cannot squash them."""
    return Panel(marks, Axis(points.x_name), _axis(points.y_name, points.y, np.ptp(points.y)), title)


def kinds(fit: LineFit) -> dict[str, Callable[..., Chart]]:
    given = fit.points, fit.straight, fit.method
    own: dict[str, Callable[..., Chart]] = {
        "line": partial(line_chart, *given),
        "distances": partial(distance_chart, *given),
    }
    if fit.method in GROUPS:
        own["line"] = own["groups"] = partial(group_chart, *given)
    return own
