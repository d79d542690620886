"""The rootogram: how often each value occurs, against how often the model expects it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from abline.models.limited.fit import LimitedFit
from abline.models.limited.rows import outcome
from abline.results.chart import Axis, Boxes, Chart, Line, Mark, Panel, Points, Rule

MOST_ROWS, MOST_BARS, AMOUNT_BARS = 20_000, 40, 20


class Bars(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    observed: np.ndarray
    expected: np.ndarray


def kinds(fit: LimitedFit) -> dict[str, Callable[..., Chart]]:
    def refused(**_: object) -> Chart:
        fit.refuse("plot of one term's residuals", "its mean is no line in the terms. Use kind='effects'")

    return {"rootogram": partial(rootogram, fit), "added_variable": refused, "partial_residual": refused}


def rootogram(fit: LimitedFit) -> Chart:
    """Hanging, after Tukey, and Kleiber and Zeileis (2016)."""
    bars, response = bars_of(fit), fit.sample.design.response
    middle, top, gap = (bars.left + bars.right) / 2, np.sqrt(bars.expected), (bars.right - bars.left) / 20
    marks: list[Mark] = [
        Boxes(bars.left + gap, bars.right - gap, top - np.sqrt(bars.observed), top, legend="Observed"),
        Rule(),
        Line(middle, top, legend="Expected"),
        Points(middle, top, "alert"),
    ]
    reading = (
        "Each bar is as long as the root of how often its values occur, and hangs from the root of what the "
        "model expects. Good is bars that end within about 1 of zero: one that hangs below it has more rows "
        "than expected. The last bar takes in all larger values."
    )
    if not fit.loss.discrete:
        reading += " The rows at a limit have a bar of their own."
    if fit.sample.census.used > MOST_ROWS:
        reading += f" It shows about {MOST_ROWS:,} rows drawn at random."
    across = Axis(response, _counts(bars) if fit.loss.discrete else None)
    return Chart([Panel(marks, across, Axis("√Frequency"))], f"Rootogram of {response}", reading)


def _counts(bars: Bars) -> dict[float, str]:
    """Ticks that name the counts in some of the bars."""
    first, last = bars.left + 0.5, bars.right - 0.5
    texts = [f"{a:.0f}" if a == b else f"{a:.0f}–{b:.0f}" for a, b in zip(first, last, strict=True)]
    texts[0], texts[-1] = "0", f"{first[-1]:.0f}+"
    step = sum(len(text) + 2 for text in texts) // 55 + 1
    return dict(list(zip(((first + last) / 2).tolist(), texts, strict=True))[::step])


def bars_of(fit: LimitedFit) -> Bars:
    batch, loss = fit.sample.draw(MOST_ROWS), fit.loss
    (low, high), y, eta = loss.support, batch.y, fit.predictor.linear(batch)
    weights = np.broadcast_to(outcome(batch).prior, len(batch))
    weights, sides = weights / weights.mean(), fit.model.sides(batch)
    top = (
        high
        if np.isfinite(high)
        else np.quantile(y[y > low], 0.995, method="higher")
        if (y > low).any()
        else low + 1
    )
    if loss.discrete:
        width = np.ceil(top / MOST_BARS)
        cuts = np.arange(0, top, width)
        edges = np.concatenate([[-width], cuts, [cuts[-1] + width]]) + 0.5
    else:
        cuts, width = np.linspace(low if np.isfinite(low) else y.min(), top, AMOUNT_BARS + 1, retstep=True)
        edges = np.concatenate([[cuts[0] - width], cuts, [top + width]])
        cuts[-1] = np.nextafter(top, -np.inf) if np.isfinite(high) else top
    places = np.select([sides < 0, sides > 0], [0, len(cuts)], np.searchsorted(cuts, y))
    above = [weights.sum(), *(weights @ loss.above(np.full(len(y), cut), eta) for cut in cuts), 0.0]
    return Bars(
        edges[:-1], edges[1:], np.bincount(places, weights, len(cuts) + 1), np.maximum(-np.diff(above), 0)
    )
