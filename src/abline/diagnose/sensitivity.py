"""How much the conclusions depend on the choice of method and on a few rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from abline.diagnose.conclusions import change, paired
from abline.diagnose.excerpt import excerpt
from abline.diagnose.term_charts import interval_panel
from abline.models.abilities import Scores
from abline.models.fit import Fit
from abline.models.linear import LinearFit
from abline.results.chart import Chart
from abline.results.errors import AblineError
from abline.results.finding import Diagnosis
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing

AS_GIVEN = "as given"
ROBUST_ROWS, ROBUST_COLUMNS = 200_000, 200
MOST_PANELS = 12
COLUMNS = ("estimate", "std_error", "p_value", "conf_low", "conf_high")


@long("Fitting")
def sensitivity(fit: Fit, diagnosis: Diagnosis | None = None) -> Table:
    flagged = sorted(
        {
            row
            for concern in (diagnosis or fit.check()).concerns
            if concern.code in ("outlier", "influence")
            for row in concern.rows
        }
    )
    notes = [] if flagged else ["No row is flagged, so there is no fit without such rows."]
    sandwiches = fit.sandwiches() if isinstance(fit, Scores) else {}
    makers: dict[str, Callable[[], Fit]] = {name: partial(fit.under, own) for name, own in sandwiches.items()}
    if isinstance(fit, LinearFit) and fit.estimates.names:
        makers["robust"] = partial(_robust, fit, notes)
    if flagged:
        makers["without flagged rows"] = lambda: fit.refit(lambda sample: sample.without(flagged))
        notes.append(f"The flagged rows: {listing(fit.sample.source.row_names(flagged[:9]) + flagged[9:])}.")
    if fit.verb == "gam":
        notes.append("Only the coefficients are compared, not the curves.")
    if isinstance(fit, LinearFit) and fit.covariance.dependent_rows:
        notes.append("HC3 treats the rows as independent, so its tests show only what that would claim.")
    fits = {AS_GIVEN: fit}
    for name, make in makers.items():
        try:
            fits[name] = make()
        except AblineError as error:
            notes.append(
                f"There is no {name} fit. {error}"
                if name != "without flagged rows"
                else f"The fit without those rows failed. {error}"
            )
    if not fit.reported():
        fit.refuse("sensitivity analysis", "it has no coefficients to compare")
    if getattr(fit, "curves", ()) and set(fit.reported()) <= set(_intercepts(fit)):
        raise AblineError("Only coefficients are compared, and this fit's predictors are all in curves.")
    if len(fits) == 1:
        why = "the fit without its flagged rows failed" if flagged else "check has no concern about any row"
        fit.refuse("sensitivity analysis", f"there is no other fit to compare, as {why}")
    notes += [
        f"{name}: {warning}"
        for name, other in fits.items()
        for warning in other.warnings
        if warning not in fit.warnings
    ]
    columns = _columns(fits)
    slopes = [term for term in fit.reported() if term not in _intercepts(fit)] or list(fit.reported())
    return Table(
        columns,
        title="Sensitivity",
        notes=[_verdict(fits), *notes],
        blank="",
        chart=partial(_chart, columns, slopes),
    )


def _robust(fit: LinearFit, notes: list[str]) -> Fit:
    from abline.models.robust.model import fit_robust

    if len(fit.estimates.names) > ROBUST_COLUMNS:
        raise AblineError(f"It is left out for models of more than {ROBUST_COLUMNS} columns.")
    if fit.sample.census.used <= ROBUST_ROWS:
        robust = fit_robust(fit.sample)
        return robust.under(fit.covariance) if fit.covariance.dependent_rows else robust
    rows = excerpt(fit, ROBUST_ROWS)
    notes.append(
        f"The robust fit is to {count(int(rows.drawn.sum()), 'row')} drawn at random, and takes them as "
        "independent, so only its estimates can be compared."
    )
    return fit_robust(fit.sample.holding(rows.batch.take(np.flatnonzero(rows.drawn))))


def _intercepts(fit: Fit) -> list[str]:
    return [fit.estimates.names[place] for place in fit.intercepts()]


def _columns(fits: dict[str, Fit]) -> dict[str, list[Any]]:
    tables = {name: {row["term"]: row for row in fit.tidy().to_dict()} for name, fit in fits.items()}
    rows, judged = [], {row["term"] for row, _ in paired(fits[AS_GIVEN], fits[AS_GIVEN])}
    # Where a threshold lies depends on the predictors' origins, so that its test against zero means nothing.
    thresholds = _intercepts(fits[AS_GIVEN]) if fits[AS_GIVEN].verb == "ordinal" else []
    for term in fits[AS_GIVEN].reported():
        given = tables[AS_GIVEN][term]
        for name, table in tables.items():
            row = table.get(term, dict.fromkeys(COLUMNS, np.nan))
            if np.isnan(given["std_error"]):  # what kept this fit from having one holds for the others
                row = row | dict.fromkeys(COLUMNS[1:], np.nan)
            if term in thresholds:
                row = row | {"p_value": np.nan}
            rows.append(
                [
                    term,
                    name,
                    *(row[column] for column in COLUMNS),
                    _difference(given, row) if term in judged and term not in thresholds else "",
                ]
            )
    return dict(zip(("term", "fit", *COLUMNS, "change"), map(list, zip(*rows, strict=True)), strict=True))


def _difference(given: dict, row: dict) -> str:
    moved = row["estimate"] < given["conf_low"] or row["estimate"] > given["conf_high"]
    return change(given, row) or ("leaves its 95% interval" if moved else "")


def _verdict(fits: dict[str, Fit]) -> str:
    changes: dict[str, list[str]] = {}
    for name, other in fits.items():
        for given, row in paired(fits[AS_GIVEN], other):
            if verdict := _difference(given, row):
                changes.setdefault(f"{given['term']} {verdict}", []).append(name)
    if not changes:
        return (
            "No conclusion about a predictor changes: every verdict at the 5% level holds, and no estimate "
            "leaves its interval."
        )
    told = [f"{what} ({', '.join(names)})" for what, names in changes.items()]
    more = "; and more" if len(told) > MOST_PANELS else ""
    return f"Conclusions that change: {'; '.join(told[:MOST_PANELS])}{more}."


def _chart(columns: dict[str, list[Any]], terms: list[str]) -> Chart:
    table, panels = Table(columns), []
    changed = set(table["term"][table["change"] != ""])
    shown = set(sorted(terms, key=lambda term: term not in changed)[:MOST_PANELS])
    for term in filter(shown.__contains__, terms):
        own = table["term"] == term
        estimate, low, high = (table[name][own] for name in ("estimate", "conf_low", "conf_high"))
        panels.append(interval_panel(table["fit"][own].tolist(), estimate, low, high, 0.95, term))
    reading = "Good is intervals that agree with each other."
    if len(terms) > MOST_PANELS:
        reading += f" These are {MOST_PANELS} of {len(terms):,} coefficients, changed ones by preference."
    return Chart(panels, "Each coefficient under other fits", reading, panel_size=(4.4, 1.7))
