"""Plots of residuals and influence."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from abline.diagnose import qq
from abline.diagnose.view import View
from abline.results.chart import Axis, Chart, Labels, Line, Mark, Panel, Points, Rule

COOK_CONTOURS = (0.5, 1.0)
SKEWED = 15  # the largest fitted value over their median
WITHOUT_NORMALITY = ("robust", "line", "smooth", "tree", "ridge", "lasso")
_SHRUNKEN = " A penalty tilts the band upwards, so look for a bend."
TILTED = {
    "ridge": _SHRUNKEN,
    "lasso": _SHRUNKEN,
    "orthogonal": " Noise in the predictors tilts the band downwards, so look for a bend.",
}


def diagnostics(view: View, by: str | None) -> Chart:
    fit = view.fit
    fitted, residual = fit.mean(view.batch), fit.normalised_residual(view.batch)
    standard = _standardised(view, residual)
    crushed = fitted.min() > 0 and fitted.max() > SKEWED * np.median(fitted)
    across, sizes = Axis("Fitted value", log=bool(crushed)), np.abs(standard)
    scaled = Axis("Residual" if np.allclose(residual, fit.residual(view.batch)) else "Normalised residual")
    panels = []
    for title, rows in view.groups(by):
        own = [
            Panel(
                [Rule(), *view.scatter(rows, fitted, residual, across.log)],
                across,
                scaled,
                "Residuals against fitted values",
            ),
            qq_panel(view, rows, standard),
            Panel(
                view.scatter(rows, fitted, np.sqrt(sizes), across.log, signed=False),
                across,
                Axis("√|Standardised residual|"),
                "Scale against location",
            ),
            _leverage_panel(view, rows, standard) if view.deletion else _order_panel(view, rows, standard),
        ]
        panels += [replace(panel, title=f"{title}: {panel.title}") if title else panel for panel in own]
    if not view.deletion:
        last = "no drift with the order of the rows"
    elif _cooks_divisor(view.deletion):
        last = "no row beyond the dashed contours of Cook's distance, if they come into view"
    else:
        last = f"no row marked for a Cook's distance over {COOK_CONTOURS[0]:g}"
    reading = (
        "Good is a level, even band about zero; points that stay within the grey envelope, which holds each "
        f"95% of the time; a level line for the scale; and {last}."
    )
    if view.tau is not None:
        reading = (
            f"Good is {100 * view.tau:g}% of the residuals below zero at every fitted value and throughout "
            "the rows. This fit assumes neither normal errors nor an even spread, so the other two panels "
            "only describe them."
        )
    else:
        reading += _about_the_family(view)
    reading += view.smoother_note
    return Chart(panels, "Diagnostic plots", reading + view.caveat, columns=None if by is None else 4)


def _standardised(view: View, residual: np.ndarray) -> np.ndarray:
    if view.fit.unit_residuals:
        return residual
    if view.deletion:
        return view.deletion["std_residual"]
    return view.in_deviations(residual)


def _about_the_family(view: View) -> str:
    if view.fit.unit_residuals:
        return (
            " The residuals are normalised, which makes them about normal if the model's distribution for "
            "the response is right."
        )
    note = TILTED.get(view.fit.verb, "")
    if view.fit.verb in WITHOUT_NORMALITY:
        note += " This fit does not assume normal errors, so points outside the envelope are no fault of it."
    if view.binary:
        note += " A yes-or-no response puts the residuals on two curves, so judge only their smoother."
    return note


def qq_panel(view: View, rows: np.ndarray, standard: np.ndarray) -> Panel:
    rows = rows[np.isfinite(standard[rows])]
    rows = rows[np.argsort(standard[rows], kind="stable")]
    axes = Axis("Normal quantile"), Axis("Standardised residual"), "Normal quantile plot"
    drawn = view.rows.drawn[rows]
    if drawn.sum() < 2:
        return Panel([], *axes)
    # In an excerpt the tails are whole, and each drawn row between them stands for several.
    tail = 0 if view.rows.whole else min(qq.WHOLE_TAIL, len(rows) // 4)
    middle = np.zeros(len(rows), dtype=bool)
    middle[tail : len(rows) - tail] = True
    stands_for = np.where(middle, drawn * view.rows.total / view.rows.drawn.sum(), 1.0)
    rows, stands_for = rows[stands_for > 0], stands_for[stands_for > 0]
    shown = qq.ranks_to_draw(len(rows))
    ranks, size = (np.cumsum(stands_for) - (stands_for + 1) / 2)[shown], stands_for.sum()
    intercept, slope = qq.quartile_line(standard[rows])
    values = standard[rows[shown]]
    points = Points(qq.normal_quantiles(ranks, size), values, names=view.outliers(rows[shown]))
    return Panel([qq.envelope(ranks, size, intercept, slope), points, Rule(y=intercept, slope=slope)], *axes)


def _cooks_divisor(deletion: Mapping[str, np.ndarray]) -> float | None:
    """The p for which Cook's distance is r² h / (p (1 − h)). Without one, it has no contours."""
    leverage, cooks = deletion["leverage"], deletion["cooks_d"]
    known = (cooks > 1e-12) & (leverage < 1)
    divisors = (
        np.square(deletion["std_residual"][known]) * leverage[known] / (1 - leverage[known]) / cooks[known]
    )
    return float(divisors[0]) if known.any() and np.allclose(divisors, divisors[0], rtol=0.05) else None


def _leverage_panel(view: View, rows: np.ndarray, standard: np.ndarray) -> Panel:
    assert view.deletion
    leverage, cooks, standard = (
        view.deletion["leverage"],
        view.deletion["cooks_d"],
        view.deletion["std_residual"],
    )
    right = 1.08 * max(leverage.max(), 1e-12)
    top = 1.15 * np.abs(standard).max(initial=2.0, where=np.isfinite(standard))
    marks: list[Mark] = [Rule(), *_alone(view, rows)]
    grid = np.linspace(right / 200, min(right, 1 - 1e-9), 200)
    divisor = _cooks_divisor(view.deletion) or np.inf
    for distance in COOK_CONTOURS:
        curve = np.sqrt(distance * divisor * (1 - grid) / grid)
        if (inside := np.flatnonzero(curve < 0.9 * top)).size > 12:
            marks += [Line(grid, sign * curve, "muted", dashed=True, width=0.6) for sign in (1, -1)]
            at = inside[len(inside) // 3]
            marks.append(
                Labels(
                    [grid[at]] * 2,
                    [curve[at], -curve[at]],
                    [f"{distance:g}"] * 2,
                    "muted",
                    size=0.85,
                    backed=True,
                )
            )
    names = view.names(rows, cooks, view.unusual_cooks)
    marks.append(Points(leverage[rows], standard[rows], names=names))
    if np.isinf(divisor) and (far := rows[cooks[rows] > COOK_CONTOURS[0]]).size:
        marks.append(
            Points(leverage[far], standard[far], "alert", f"Cook's distance over {COOK_CONTOURS[0]:g}")
        )
    return Panel(
        marks,
        Axis("Leverage", limits=(-right / 50, right)),
        Axis("Standardised residual", limits=(-top, top)),
        "Residuals against leverage",
    )


def _alone(view: View, rows: np.ndarray) -> list[Mark]:
    """Rows of leverage 1 have no standardised residual, but must not vanish."""
    assert view.deletion
    alone = rows[view.deletion["leverage"][rows] == 1]
    ones = np.ones(len(alone))
    names = view.names(alone, view.deletion["leverage"], 0.0)
    return [Points(ones, 0 * ones, "alert", "Leverage 1", names, size=2)] if alone.size else []


def _order_panel(view: View, rows: np.ndarray, standard: np.ndarray) -> Panel:
    marks = [Rule(), *view.scatter(rows, view.batch.positions + 1.0, standard)]
    return Panel(marks, Axis("Row"), Axis("Standardised residual"), "Residuals in the order of the rows")


def influence(view: View, by: str | None) -> Chart:
    deletion = view.deletion or view.fit.refuse(
        "influence plot", "it has no closed form for leaving a row out"
    )
    leverage, student, cooks = (
        deletion["leverage"],
        deletion["student_residual"],
        np.nan_to_num(deletion["cooks_d"]),
    )
    student = np.where(np.isinf(student), deletion["std_residual"], student)
    usual, panels = float(np.nanmean(leverage[view.rows.drawn])), []
    up = Axis(
        "Standardised residual"
        if np.array_equal(student, deletion["std_residual"])
        else "Studentized residual"
    )
    for title, rows in view.groups(by):
        names = view.names(rows, cooks, view.unusual_cooks, 2)
        names |= view.names(rows, np.abs(student), view.unusual, 2)
        names |= view.names(rows, leverage, 3 * usual, 2)
        points = Points(
            leverage[rows], student[rows], names=names, size=0.6 + 20 * cooks[rows] / (cooks.max() or 1)
        )
        rules = [Rule(y=-2), Rule(y=2)]
        if usual < 0.5:
            rules.append(Rule(x=2 * usual))
        panels.append(Panel([points, *_alone(view, rows), *rules], Axis("Leverage"), up, title))
    reading = (
        "Area grows with Cook's distance, and the dashed lines mark ±2 and twice the mean leverage. Good is "
        "no large circle far to the right and far from zero at once."
    )
    return Chart(
        panels, "Influence of each row", reading + view.caveat, share_x=by is not None, share_y=by is not None
    )
