"""What changes in a fit to imputed tables if values are not missing at random."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.incomplete import tables
from abline.incomplete.fitting import Model, filled_in, fit_each, fit_imputed
from abline.incomplete.variables import Variable
from abline.models.fit import Fit
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule, Segments
from abline.results.errors import AblineError, warn
from abline.results.table import Table
from abline.results.wording import listing

if TYPE_CHECKING:
    from abline.incomplete.impute import Imputation

SHOWN = ("estimate", "std_error", "p_value", "conf_low", "conf_high")
MOST_PANELS = 12


def sensitivity(
    imputation: Imputation, model: Model, formula: Any, shifts: Sequence[float], options: Mapping[str, Any]
) -> Table:
    shifts = list(shifts) if isinstance(shifts, Iterable) else [shifts]
    if not all(isinstance(shift, Real) and math.isfinite(shift) for shift in shifts):
        raise AblineError(
            f"shifts must be numbers of standard deviations, such as (-0.5, 0.5), not {shifts}."
        )
    imputed, imputation = fit_imputed(imputation, model, formula, options)
    fits, notes = {}, []
    try:
        fits["complete cases"] = fit_each([imputation.original], model, formula, options)
    except AblineError as error:
        notes.append(f"The complete cases cannot be fitted. {error}")
    fits["imputed"] = imputed
    filled = filled_in(imputation, imputed)
    movable = [v for v in filled if v.numeric or len(v.levels) == 2]
    for variable, shift in ((variable, shift) for variable in movable for shift in shifts):
        label = f"{variable.name} {shift:+g} " + (
            "SD" if variable.numeric else f"log odds of {variable.levels[1]}"
        )
        fits[label] = fit_each(_shifted(imputation, variable, shift), model, formula, options)
    notes += _changes(fits)
    if movable:
        notes.append(
            "A shift moves one variable's imputed values, but not beyond the range of its observed ones."
        )
    if fixed := [variable.name for variable in filled if variable not in movable]:
        notes.append(f"Factors with more than two levels are not shifted: {listing(fixed)}.")
    warn(*imputed.warnings)
    columns = _stacked(fits)
    title = f"Sensitivity to the missing values of {imputed.formula}"
    return Table(columns, title=title, notes=[*notes, *imputed.warnings], chart=partial(_chart, columns))


def _shifted(imputation: Imputation, variable: Variable, shift: float) -> Iterator[Any]:
    filled, seen = imputation.filling.values(variable), variable.values[variable.present]
    random = np.random.default_rng(0)
    for k, values in enumerate(filled):
        if variable.numeric:
            column = variable.values.copy()
            column[variable.absent] = np.clip(
                values + shift * variable.scale,
                np.minimum(values, seen.min()),
                np.maximum(values, seen.max()),
            )
            yield tables.with_columns(imputation.dataset(k), {variable.name: column})
            continue
        # Labels change at random, as often as multiplies the odds among the imputed rows by exp(shift).
        favoured = int(shift > 0)
        share = np.mean(filled == favoured)
        changing = random.random(len(values)) < 1 - 1 / (1 + share * math.expm1(min(abs(shift), 50)))
        donors = np.full(changing.sum(), variable.present[np.argmax(seen == favoured)])
        yield tables.completed(
            imputation.dataset(k), {variable.name: tables.Fill(variable.absent[changing], donors)}
        )


def _stacked(fits: Mapping[str, Fit]) -> dict[str, list[Any]]:
    rows = [
        row | {"analysis": label, "nobs": fit.statistics()["nobs"]}
        for label, fit in fits.items()
        for row in fit.tidy().to_dict()
    ]
    order = {term: place for place, term in enumerate(fits["imputed"].estimates.names)}
    rows.sort(key=lambda row: order.get(row["term"], len(order)))
    return {name: [row[name] for row in rows] for name in ("term", "analysis", *SHOWN, "nobs")}


def _changes(fits: Mapping[str, Fit]) -> list[str]:
    def verdicts(fit: Fit) -> dict[str, str]:
        return {
            row["term"]: "positive"
            if row["conf_low"] > 0
            else "negative"
            if row["conf_high"] < 0
            else "unclear"
            for row in fit.tidy().to_dict()
        }

    each, notes = {label: verdicts(fit) for label, fit in fits.items()}, []
    for term, verdict in each["imputed"].items():
        others = [
            f"{own[term]} with {label}" for label, own in each.items() if own.get(term, verdict) != verdict
        ]
        if others and term != "(Intercept)":
            notes.append(f"The sign of {term} is {verdict} after imputation, but {listing(others)}.")
    return notes or ["No conclusion about a sign changes, at the 5% level."]


def _chart(columns: Mapping[str, list[Any]]) -> Chart:
    table, panels = Table(columns), []
    terms = [term for term in dict.fromkeys(columns["term"]) if term != "(Intercept)"] or ["(Intercept)"]
    labels = list(dict.fromkeys(columns["analysis"]))
    for term in terms[:MOST_PANELS]:
        rows = table["term"] == term
        y, estimate = np.array([labels.index(a) for a in table["analysis"][rows]]), table["estimate"][rows]
        marks: list[Mark] = [
            Rule(x=estimate[y == labels.index("imputed")].sum(), colour=0, legend="Imputed estimate"),
            Segments(table["conf_low"][rows], y, table["conf_high"][rows], y, 0),
            Points(estimate, y),
        ]
        panels.append(Panel(marks, Axis(term), Axis(ticks=labels, limits=(len(labels) - 0.5, -0.5))))
    reading = (
        "Estimates with 95% intervals. A conclusion that holds in every row does not rest on the imputation."
    )
    rest = f": the first {MOST_PANELS} coefficients" * (len(terms) > MOST_PANELS)
    size = (4.2, 1.3 + 0.28 * len(labels))
    return Chart(panels, f"Sensitivity to the missing values{rest}", reading, panel_size=size)
