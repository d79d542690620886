"""What the report of a fit says, and in what order."""

import math
from functools import cache

import numpy as np

from abline.diagnose.charts import OF_ROWS, fit_chart
from abline.diagnose.plain_words import plain_words
from abline.diagnose.sensitivity import sensitivity
from abline.diagnose.view import View
from abline.models import registry
from abline.models.fit import Fit
from abline.models.model import Member
from abline.results.chart import Chart
from abline.results.document import Block, Page, Section, Text, remarks
from abline.results.errors import AblineError
from abline.results.finding import Diagnosis
from abline.results.table import Numeral, Table

KINDS = ("fit", "effects", "diagnostics", "coefficients", "added_variable", "partial_residual", "influence")
# Kinds that show the answer better than the shared ones, where a family has them.
OWN_PICTURES = ("line", "tree", "curves")
MOST_SENSITIVITY_ROWS = 150
PROVISIONAL = Text("This is the model as it stands; the concerns above may change it.", "aside")


def fit_page(fit: Fit) -> Page:
    diagnosis = fit.check()
    verdict = [*remarks(warnings=fit.warnings), *diagnosis.concern_blocks()]
    ran = any(finding.status != "skipped" for finding in diagnosis)
    words: list[Block | Chart] = [*map(Text, plain_words(fit))]
    if diagnosis.concerns:
        words.insert(0, PROVISIONAL)
    charts, refusals = _charts(fit)
    if main := _main_picture(fit, charts):
        words.append(charts.pop(main))
    return Page(
        fit.title,
        [
            Section(
                "Verdict",
                verdict,
                "bad" if diagnosis.concerns or fit.warnings else "good" if ran else "plain",
            ),
            Section("The model in plain words", words),
            Section("Tables", _tables(fit), folded=True),
            Section("Do the conclusions hold under other fits?", _sensitivity(fit, diagnosis), folded=True),
            Section("More plots", [*charts.values(), *remarks(refusals)], folded=True),
            Section("The other checks", diagnosis.other_blocks(), folded=True),
        ],
    )


def _charts(fit: Fit) -> tuple[dict[str, Chart], list[str]]:
    """Each kind that the fit has, and why it has not the others."""
    own, view = registry.piece(fit.verb, "charts")(fit), cache(lambda: View.of(fit))
    charts: dict[str, Chart] = {}
    refusals: list[str] = []
    for kind in dict.fromkeys([*own, *KINDS]):
        try:
            chart = fit_chart(fit, kind, view() if kind in OF_ROWS and kind not in own else None)
        except AblineError as error:
            refusals.append(str(error))
            continue
        if all((chart.title, chart.reading) != (other.title, other.reading) for other in charts.values()):
            charts[kind] = chart
    return charts, list(dict.fromkeys(refusals))


def _main_picture(fit: Fit, charts: dict[str, Chart]) -> str | None:
    """The data with the fit if that shows all the predictors, and otherwise the effect of each."""
    effects = charts.get("effects")
    whole = effects is None or (len(effects.panels) == 1 and not (fit.predictor and fit.predictor.outcomes))
    kinds = (*OWN_PICTURES, "fit" if whole else "effects", "effects", "coefficients")
    return next((kind for kind in kinds if kind in charts), None)


def _tables(fit: Fit) -> list[Block]:
    tables: list[Block] = list(fit.document().blocks)
    try:
        return [*tables, fit.anova(type=2)] if fit.sample.design.layout.terms else tables
    except AblineError as error:
        return [*tables, Text(str(error), "note")]


def _sensitivity(fit: Fit, diagnosis: Diagnosis) -> list[Block | Chart]:
    try:
        fit.require(Member.COEFFICIENTS, Member.SENSITIVITY)
        table = sensitivity(fit, diagnosis)
    except AblineError as error:
        return [Text(str(error), "note")]
    return [Text(table.notes[0]), table.chart(), _for_reading(table)]


def _for_reading(table: Table) -> Table:
    """Each term named once, and its numbers to the digits that its standard error warrants."""
    terms, notes = list(dict.fromkeys(table["term"])), list(table.notes[1:])
    room = MOST_SENSITIVITY_ROWS * len(terms) // len(table)
    if len(terms) > room:
        notes.append(
            f"These are {room} of {len(terms):,} coefficients, first those that change. "
            "sensitivity() gives them all."
        )
        changed = set(table["term"][table["change"] != ""])
        terms = sorted(terms, key=lambda term: term not in changed)[:room]
    rows = np.array([np.flatnonzero(table["term"] == term) for term in terms])  # terms × fits
    shown, errors = rows.ravel(), np.repeat(table["std_error"][rows[:, 0]], rows.shape[1])
    columns = {
        "term": np.where(np.isin(shown, rows[:, 0]), table["term"][shown], ""),
        "fit": table["fit"][shown],
    }
    for name in ("estimate", "conf_low", "conf_high"):
        columns[name] = np.array(list(map(_rounded, table[name][shown], errors)), dtype=object)
    columns["p_value"] = table["p_value"][shown]
    if any(table["change"][shown]):
        columns["change"] = table["change"][shown]
    headers = {"term": "", "fit": "Fit", "estimate": "Estimate", "conf_low": "2.5 %", "conf_high": "97.5 %"}
    return Table(columns, headers=headers | {"p_value": "p-value", "change": "Change"}, notes=notes, blank="")


def _rounded(value: float, error: float) -> Numeral | float:
    if not math.isfinite(value):
        return float(value)
    decimals = 2 - math.floor(math.log10(error)) if 1e-6 < error < 1e9 else None
    return Numeral.of(value, f"{value:.4g}" if decimals is None else f"{value:z.{max(decimals, 0)}f}")
