"""The panels that several plots of transformations share."""

from collections.abc import Sequence

import numpy as np

from abline.models.linear import LinearFit
from abline.results.chart import Axis, Chart, Line, Panel, Points, Rule

QQ_POINTS, QQ_TAIL = 400, 50
TREND_POINTS, TREND_ROWS = 40, 5000


def qq_ranks(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The ranks worth drawing, with both tails whole, and their normal quantiles as in R's qqnorm."""
    from scipy.special import ndtr, ndtri

    ranks = np.arange(size)
    if size > QQ_POINTS + 2 * QQ_TAIL:
        edge = -ndtri(QQ_TAIL / size)
        middle = (size * ndtr(np.linspace(-edge, edge, QQ_POINTS))).astype(int)
        ranks = np.unique(np.concatenate([ranks[:QQ_TAIL], middle, ranks[-QQ_TAIL:]]))
    shift = 0.375 if size <= 10 else 0.5
    return ranks, ndtri((ranks + 1 - shift) / (size + 1 - 2 * shift))


def quartile_line(values: np.ndarray) -> tuple[float, float]:
    """The intercept and slope of the line through the quartiles of a normal QQ plot."""
    lower, upper = np.quantile(values, [0.25, 0.75])
    return float((lower + upper) / 2), float((upper - lower) / 1.3489795003921634)


def qq_panel(values: np.ndarray, label: str, title: str = "") -> Panel:
    ranks, normal = qq_ranks(len(values))
    ordered = np.sort(values)
    intercept, slope = quartile_line(ordered)
    marks = (Points(normal, ordered[ranks]), Rule(y=intercept, slope=slope))
    return Panel(marks, Axis("Normal quantile"), Axis(label), title)


def trend(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tricube-weighted local lines through the nearest two thirds of the points, to guide the eye."""
    some = slice(None, None, len(x) // TREND_ROWS + 1)
    x, y = x[some], y[some]
    if len(x) < 6 or len(np.unique(x)) < 3:
        return np.empty(0), np.empty(0)
    grid = np.unique(np.quantile(x, np.linspace(0, 1, TREND_POINTS), method="nearest"))
    gaps = (x - grid[:, None]) / np.ptp(x)
    reach = np.quantile(np.abs(gaps), 2 / 3, axis=1, keepdims=True) * 1.001 + 1e-12
    weights = np.maximum(1 - np.abs(gaps / reach) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = np.vecdot(weights, gaps)
    spread = gaps - centre[:, None]
    slope = (weights * spread) @ (y - y.mean()) / (np.vecdot(weights, spread**2) + 1e-20)
    return grid, weights @ y - slope * centre


def before_and_after(before: LinearFit, after: LinearFit) -> Chart:
    rows = [_residual_panels(fit, when) for fit, when in ((before, "Before"), (after, "After"))]
    return Chart(
        [panel for row in rows for panel in row],
        f"From {before.formula} to {after.formula}",
        "A good scale leaves the residuals in an even, level band, and on the line of the QQ plot.",
        columns=2,
    )


def _residual_panels(fit: LinearFit, when: str) -> Sequence[Panel]:
    used, name = ~np.isnan(fit.fitted), fit.sample.design.response
    fitted, residuals = fit.fitted[used], fit.sample.per_row(fit.normalised_residual)[used]
    marks = (Points(fitted, residuals), Rule(), Line(*trend(fitted, residuals)))
    return (
        Panel(marks, Axis(f"Fitted {name}"), Axis("Residual"), f"{when}: residuals of {name}"),
        qq_panel(residuals, "Residual", f"{when}: normal QQ plot"),
    )
