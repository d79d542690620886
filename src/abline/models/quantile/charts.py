"""Pictures of quantile fits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from abline.data.columns import Numbers
from abline.models.axes import predictor_axis
from abline.models.linear import fit_linear
from abline.models.quantile.fit import QuantileFit
from abline.models.robust.rows import drawn
from abline.results.chart import Axis, Band, Chart, Labels, Line, Mark, Panel, Points, Rule, Segments
from abline.results.errors import AblineError

MOST_PANELS, MOST_POINTS, MOST_LABELS = 16, 50_000, 9


def calibration_chart(fit: QuantileFit) -> Chart:
    batch, tau = drawn(fit.sample, MOST_POINTS), fit.tau
    fitted, residual, below = fit.mean(batch), fit.residual(batch), fit.below(batch)
    count = int(np.clip(np.sqrt(len(batch) * min(tau, 1 - tau) / 2), 2, 12))
    edges = np.quantile(fitted, np.linspace(0, 1, count + 1)[1:-1])
    groups = np.unique(np.searchsorted(edges, fitted), return_inverse=True)[1]
    sizes = np.bincount(groups)
    x, shares = np.bincount(groups, fitted) / sizes, np.bincount(groups, below) / sizes
    half_width = 2 * np.sqrt(tau * (1 - tau) / sizes)
    chance = Segments(
        x, np.maximum(tau - half_width, 0), x, np.minimum(tau + half_width, 1), "muted", width=1.5
    )
    across = Axis(f"Fitted {fit.predictor.estimand}")
    panels = [
        Panel(
            [Rule(), Points(fitted, residual)], across, Axis("Residual"), "Residuals against fitted values"
        ),
        Panel(
            [Rule(y=tau), chance, Points(x, shares, size=1.8)], across, Axis("Share"), "Rows below the fit"
        ),
    ]
    reading = (
        f"Good is {100 * tau:g}% of the rows below the fit in every range, so that each point on the right "
        "is within its grey bar. An arch means a missing curve. The spread may vary freely."
    )
    return Chart(panels, f"Calibration: {fit.formula}", reading)


def path_chart(fits: Sequence[QuantileFit], level: float) -> Chart:
    taus, tables = [fit.tau for fit in fits], [fit.estimates.tidy(level) for fit in fits]
    estimate, low, high = (
        np.array([t[name] for t in tables]).T for name in ("estimate", "conf_low", "conf_high")
    )
    mean, names = fit_linear(fits[0].sample).estimates, fits[0].estimates.names
    shown = np.flatnonzero(fits[0].estimates.basis.kept)
    panels: list[Panel] = []
    for k in shown[:MOST_PANELS]:
        ends = np.array([mean.values[k], *estimate[k], *low[k], *high[k]])
        least, most = np.percentile(ends[np.isfinite(ends)], [0, 100])
        margin = (most - least) / 10 or 1.0
        edges = (least - margin, most + margin)
        marks: list[Mark] = [
            Band(taus, np.clip(low[k], *edges), np.clip(high[k], *edges), 0),
            Rule(y=mean.values[k], colour="alert", legend="least squares"),
            Line(taus, estimate[k], 0, "quantile"),
            Points(taus, estimate[k]),
        ]
        if (low[k] < 0).any() and (high[k] > 0).any():
            marks.append(Rule())
        panels.append(Panel(marks, Axis("Quantile"), Axis("Coefficient", limits=edges), names[k]))
    some = f" (the first {MOST_PANELS} of {len(shown):,})" if len(shown) > MOST_PANELS else ""
    reading = (
        f"Each coefficient at each quantile, with {100 * level:g}% intervals. If a predictor only shifts the "
        "response, its path is level; a rising path means that it also widens the spread."
    )
    if np.isinf([low[shown], high[shown]]).any():
        reading += " A band that reaches the edge is unbounded."
    if np.isnan(low[shown]).any():
        reading += " A point outside the band has no interval."
    return Chart(panels, f"Coefficients by quantile{some}: {fits[0].formula}", reading)


def fits_chart(fits: Sequence[QuantileFit]) -> Chart:
    sample = fits[0].sample
    columns = fits[0].predictor.needs.columns
    batch = drawn(sample, MOST_POINTS)
    taken = list(sample.source.take(batch.positions, columns).values())
    if len(taken) != 1 or not isinstance(taken[0], Numbers) or sample.design.layout.factors:
        raise AblineError(
            "The fitted quantiles can be drawn together against one numeric predictor only. For one of them, "
            f"use path[{fits[0].tau:g}].plot('effects')."
        )
    x = taken[0].values
    across = predictor_axis(fits[0].predictor.needs, columns[0], taken[0])
    spaced = np.geomspace if across.log else np.linspace
    grid = spaced(x.min(), x.max(), 200)
    curves = [fit.predict({columns[0]: grid}) for fit in fits]
    marks: list[Mark] = [Points(x, batch.y, "muted")]
    marks += [Line(grid, y, "alert" if fit.tau == 0.5 else 0) for fit, y in zip(fits, curves, strict=True)]
    named = slice(None, None, len(fits) // (MOST_LABELS + 1) + 1)
    ends, texts = zip(
        *sorted((y[-1], f"{fit.tau:g}") for fit, y in zip(fits[named], curves[named], strict=True)),
        strict=True,
    )
    # Where the lines end close together, their names are pushed up until they are apart.
    steps = 0.04 * np.ptp(np.append(batch.y, curves)) * np.arange(len(ends))
    heights = np.maximum.accumulate(ends - steps) + steps
    shares = np.array([-0.04, 1.01, 1.1])
    left, beside, right = (
        x.min() * (x.max() / x.min()) ** shares if across.log else x.min() + np.ptp(x) * shares
    )
    marks.append(Labels(beside, heights, texts, align="left"))
    across = replace(across, limits=(left, right))
    reading = "Each line has its share of the points below it. Lines that fan out show a growing spread."
    return Chart(
        [Panel(marks, across, Axis(sample.design.response))], f"Quantiles: {fits[0].formula}", reading
    )


def kinds(fit: QuantileFit) -> dict[str, Callable[..., Chart]]:
    return {"calibration": partial(calibration_chart, fit)}
