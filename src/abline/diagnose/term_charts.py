"""Plots of what each coefficient or term contributes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from abline.data.columns import Numbers
from abline.diagnose.view import MOST_PANELS, View
from abline.effects.charts import spelt_out
from abline.formula.layout import INTERCEPT
from abline.inference.working import Working
from abline.models.abilities import Scores
from abline.models.axes import as_factor, predictor_axis, response_name
from abline.models.fit import Fit
from abline.models.model import Member
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points, Rule, Segments
from abline.results.chart import Labels as Words
from abline.results.errors import AblineError, name_list, suggestion

MOST_COEFFICIENTS = 60
MOST_BY_DEFAULT = 12
JITTER = 0.15
BULK = 4  # times the size that 95% of the residuals stay within
SCALES = {
    "ordinal": "They are on the scale of the link, and a positive one favours the higher outcomes.",
    "multinomial": "They are log odds against the first outcome.",
    "hurdle": "Count terms are on the log scale, and zero terms are log odds of being above zero.",
    "zero_inflated": "Count terms are on the log scale, and zero terms are log odds of an excess zero.",
    "censored": "They are for the response as it would be without its limits.",
}
# Fits whose residuals are not made uncorrelated with the predictors.
_SHRUNKEN = "The penalty flattens the model's slopes, so only a bend between the two is a fault."
_INSTRUMENTED = "Along an instrumented predictor their slopes may differ, and only a bend is a fault."
APART = {
    "ridge": _SHRUNKEN,
    "lasso": _SHRUNKEN,
    "iv": _INSTRUMENTED,
    "system": _INSTRUMENTED,
    "gls": "The model weighs the rows by their covariance and the smoother does not, so slopes may differ.",
    "orthogonal": "Noise in a predictor flattens the data's slope, so only a bend is a fault.",
}


def chosen(
    available: Sequence[str], terms: Sequence[str] | str | None, most: int = MOST_BY_DEFAULT
) -> tuple[list[str], str]:
    """The terms to draw, and a sentence if some had to be left out."""
    if terms is None:
        left_out = f" These are the first {most} of {len(available):,}; choose others with terms=."
        return list(available[:most]), left_out if len(available) > most else ""
    terms = name_list("terms", terms)
    for term in terms:
        if term not in available:
            raise AblineError(f"This plot has no term {term!r}. {suggestion(term, available, 'terms')}")
    if not 0 < len(terms) <= max(most, MOST_PANELS):
        raise AblineError(f"terms must name from 1 to {max(most, MOST_PANELS)} terms.")
    return terms, ""


def coefficients(fit: Fit, terms: Sequence[str] | None = None, level: float = 0.95) -> Chart:
    table = fit.tidy(level)
    every = table["term"].tolist()
    # Intercepts and variances would dwarf the slopes.
    aside = {every[place] for place in fit.intercepts()} | {
        name for name in every if name.endswith(INTERCEPT)
    }
    if fit.verb == "sem":
        aside |= {name for name in every if "~~" in name}
    usual = [name for name in fit.reported() if name not in aside] or list(fit.reported()) or every
    names, left_out = chosen(usual if terms is None else every, terms, MOST_COEFFICIENTS)
    rows = [every.index(name) for name in names]
    estimate, low, high = (table[column][rows] for column in ("estimate", "conf_low", "conf_high"))
    reading = "Each is per unit of its own column, so lengths are not comparable."
    if np.isfinite(low).any():
        reading = f"An interval that misses the dashed line is more than chance would usually give. {reading}"
    if fit.verb in SCALES:
        reading += f" {SCALES[fit.verb]}"
    if (
        fit.verb in ("glm", "gam", "mixed")
        and fit.predictor
        and (link := fit.predictor.link.name) != "identity"
    ):
        reading += f" They are on the scale of the {link} link, and not that of the response."
    panel = interval_panel(names, estimate, low, high, level)
    return Chart(
        [panel],
        f"Coefficients, the first {len(names)} of {len(usual):,}" if left_out else "Coefficients",
        reading + left_out,
        panel_size=(6.4, max(2.2, 1.2 + 0.22 * len(names))),
    )


def interval_panel(
    names: Sequence[str],
    estimate: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    level: float,
    title: str = "",
) -> Panel:
    """A line for each estimate, which says so if there is no point to draw."""
    places, absent = np.arange(len(names)), ~np.isfinite(estimate)
    ends = np.concatenate([[0.0], estimate, low, high])
    least, most = np.percentile(ends[np.isfinite(ends)], [0, 100])
    middle, margin = (least + most) / 2, (most - least) / 10
    if not np.isnan(low).all():  # a point without a line would pass for a precise estimate
        cases = [absent, np.isinf(low) | np.isinf(high), np.isnan(low)]
        tags = np.select(cases, ["", " (unbounded)", " (no interval)"], "").tolist()
        names = [name + tag for name, tag in zip(names, tags, strict=True)]
    low, high = np.where(absent, np.nan, np.clip([low, high], least - margin, most + margin))
    marks: list[Mark] = [
        Rule(x=0),
        Segments(low, places, high, places, 0, width=1.5),
        Points(estimate, places, names=spelt_out(estimate, low, high), size=1.5),
    ]
    if absent.any():
        texts = [
            {np.inf: "infinite →", -np.inf: "← infinite"}.get(value, "not estimable")
            for value in estimate[absent]
        ]
        marks.append(Words(middle, places[absent], texts, "alert", backed=True))
    label = f"Estimate and {100 * level:g}% interval" if np.isfinite(low).any() else "Estimate"
    return Panel(marks, Axis(label), Axis(ticks=names, limits=(len(names) - 0.5, -0.5)), title)


def _working(view: View, plot: str) -> Working:
    able = isinstance(view.fit, Scores) and Member.SCORES not in view.fit.model.lacks
    working = view.fit.able(Scores).working(view.batch) if able else None
    if not isinstance(working, Working):
        view.fit.refuse(plot, "it is not a weighted least-squares fit, even to first order")
    return working


def added_variable(view: View, by: str | None, terms: Sequence[str] | None = None) -> Chart:
    estimates, working = view.fit.estimates, _working(view, "added-variable plot")
    residual = view.fit.working_residual(view.batch)
    reported = set(view.fit.reported()) - {INTERCEPT}
    usable = [
        name
        for name, value in zip(estimates.names, estimates.values, strict=True)
        if name in reported and np.isfinite(value)
    ]
    names, left_out = chosen(
        usable
        or view.fit.refuse("added-variable plot", "it has no single coefficient with a finite estimate"),
        terms,
    )
    link, panels = view.fit.predictor.link.name, []
    response = (
        response_name(view.fit.sample.design) if link == "identity" else f"Response on the {link} scale"
    )
    for name in names:
        column = estimates.names.index(name)
        root, slope = estimates.basis.root[column], float(estimates.values[column])
        # What is left of a column after the others is X (X'WX)⁻¹ e, scaled.
        x = working.matrix.times(
            estimates.basis.whitener @ (root / (root @ root))[:, None], estimates.basis.origin
        )[:, 0]
        y = residual + slope * x
        for title, rows in view.groups(by):
            labels = view.names(rows, np.abs(view.in_deviations(x)), view.unusual, 2) | view.outliers(rows, 2)
            ends = np.array([x[rows].min(), x[rows].max()])
            marks: list[Mark] = [Points(x[rows], y[rows], names=labels), Line(ends, slope * ends)]
            panels.append(
                Panel(
                    marks,
                    Axis(f"{name}, given the others"),
                    Axis(f"{response}, given the others"),
                    title,
                )
            )
    reading = (
        "Each line's slope is the coefficient. Good is a slope that the whole cloud supports, not one or "
        "two far points."
    )
    if view.fit.verb == "nls":
        reading += " A parameter's column is the curve's derivative in it."
    if view.fit.verb == "orthogonal":
        reading += (
            " Across are the estimated true values, not those observed, and the residuals are vertical."
        )
    if view.fit.verb == "mixed":
        reading += " The groups' effects are taken out, so the cloud looks surer than the coefficient is."
    panels, beyond = _bulk(view, panels, residual)
    reading += beyond
    if view.tau is not None:
        reading += f" The line follows the {view.fit.predictor.estimand} of the points."
    return Chart(panels, "Added-variable plots", reading + left_out + view.caveat)


def partial_residual(view: View, by: str | None, terms: Sequence[str] | None = None) -> Chart:
    fit, batch = view.fit, view.batch
    layout, design = fit.term_layout("partial residuals"), fit.sample.design
    if fit.predictor.outcomes:
        fit.refuse("partial-residual plot", "it has several outcomes. Use the effects plot")
    residual = fit.working_residual(batch)
    # Terms of one column, such as x and I(x^2), make one curve; one in an interaction has no single curve.
    curves: dict[str, list[int]] = {}
    crossed = {
        c
        for term in layout.terms
        if len(design.columns_of(*term.variables)) > 1
        for c in design.columns_of(*term.variables)
    }
    for term in layout.terms:
        if not crossed.intersection(used := design.columns_of(*term.variables)):
            curves.setdefault(used[0], []).extend(term.columns)
    if not curves:
        fit.refuse(
            "partial-residual plot", "no predictor stands outside an interaction. Use the effects plot"
        )
    names, left_out = chosen(list(curves), terms)
    panels = []
    for name in names:
        slopes = np.zeros(len(layout.names))
        slopes[curves[name]] = np.nan_to_num(fit.estimates.values[curves[name]])
        x = batch.plain_matrix()  # the curve is the term's own, whatever effects are absorbed
        part = x.times(slopes, x.centre())
        part -= part[view.rows.drawn].mean()
        panels += [_partial_panel(view, name, part, residual, *group) for group in view.groups(by)]
    reading = "The black line is the model's, and the orange one the data's. Good is the two together."
    if fit.verb in APART:
        reading += f" {APART[fit.verb]}"
    panels, beyond = _bulk(view, panels, residual)
    reading += view.smoother_note + beyond
    return Chart(panels, "Partial residuals", reading + left_out + view.caveat)


def _bulk(view: View, panels: list[Panel], residual: np.ndarray) -> tuple[list[Panel], str]:
    """Through a link, a row of almost no weight can have a residual that flattens all the others."""
    reach = BULK * np.nanquantile(np.abs(residual), 0.95)
    if view.fit.predictor.link.name == "identity" or not 0 < 2 * reach < np.nanmax(np.abs(residual)):
        return panels, ""
    limited = []
    for panel in panels:
        model = [m.y if isinstance(m, Line) else m.y0 for m in panel.marks if isinstance(m, Line | Segments)][
            -1
        ]
        limits = (float(np.nanmin(model) - reach), float(np.nanmax(model) + reach))
        limited.append(replace(panel, y=replace(panel.y, limits=limits)))
    return limited, " Some rows are beyond the axis, because the link magnifies their residuals."


def _partial_panel(
    view: View, name: str, part: np.ndarray, residual: np.ndarray, title: str, rows: np.ndarray
) -> Panel:
    column, up = view.columns[name], Axis("Component plus residual")
    if (labels := as_factor(view.fit.sample.design, name, column)) is not None:
        places, first = np.unique(labels.codes[rows], return_index=True)
        points = Points(
            jittered(labels.codes[rows]),
            (part + residual)[rows],
            names=view.outliers(rows),
        )
        level = part[rows][first]
        return Panel(
            [points, Segments(places - 0.3, level, places + 0.3, level, "ink", width=1.5)],
            Axis(name, labels.levels),
            up,
            title,
        )
    assert isinstance(column, Numbers)
    x, across = column.values, predictor_axis(view.fit.sample.design, name, column)
    order = rows[np.argsort(x[rows])]
    order = order[np.unique(np.linspace(0, len(order) - 1, 500).astype(int))]
    marks: list[Mark] = [
        *view.scatter(rows, x, residual, across.log, part),
        Line(x[order], part[order], "ink", width=0.8),
    ]
    return Panel(marks, across, up, title)


def jittered(codes: np.ndarray) -> np.ndarray:
    return codes + np.random.default_rng(0).uniform(-JITTER, JITTER, len(codes))
