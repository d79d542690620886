"""The kinds of plot that every family shares."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from abline.diagnose import effect_charts, residual_charts, term_charts
from abline.diagnose.view import View
from abline.models import registry
from abline.models.fit import Fit
from abline.results.chart import Chart
from abline.results.errors import AblineError, require_choice, require_fraction
from abline.results.wording import listing

OF_ROWS: dict[str, Callable[..., Chart]] = {
    "diagnostics": residual_charts.diagnostics,
    "fit": effect_charts.data_and_fit,
    "effects": effect_charts.effects,
    "added_variable": term_charts.added_variable,
    "partial_residual": term_charts.partial_residual,
    "influence": residual_charts.influence,
}


def fit_chart(fit: Fit, kind: str | None, view: View | None = None, **options: Any) -> Chart:
    own = {"coefficients": partial(term_charts.coefficients, fit), **registry.piece(fit.verb, "charts")(fit)}
    if kind is None:
        kind = (
            usual
            if (usual := registry.family(fit.verb).default_chart) in {**OF_ROWS, **own}
            else "diagnostics"
        )
    require_choice("The kind of plot", kind, list({**OF_ROWS, **own}))
    draw = own.get(kind) or OF_ROWS[kind]
    parameters = inspect.signature(draw).parameters
    takes = [name for name in parameters if name != "view"]
    options = {name: value for name, value in options.items() if value is not None}
    if "level" in options and "level" in takes:
        require_fraction("level", options["level"])
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if not open_ended and (unknown := options.keys() - set(takes)):
        raise AblineError(
            f"The {kind} plot has no option {listing(sorted(unknown))}. It takes {listing(takes) or 'none'}."
        )
    chart = draw(**options) if kind in own else draw(view or View.of(fit), **{"by": None, **options})
    return replace(chart, share_like=True) if "by" in options else chart
