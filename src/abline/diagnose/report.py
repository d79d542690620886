"""What the report of a fit says, and in what order."""

from functools import cache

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

KINDS = ("fit", "diagnostics", "coefficients", "effects", "added_variable", "partial_residual", "influence")
MOST_SENSITIVITY_ROWS = 150


def fit_page(fit: Fit) -> Page:
    diagnosis = fit.check()
    verdict = [*remarks(warnings=fit.warnings), *diagnosis.concern_blocks()]
    caution = (
        [Text("This is the model as it stands; the concerns above may change it.", "aside")]
        if diagnosis.concerns
        else []
    )
    ran = any(finding.status != "skipped" for finding in diagnosis)
    tables: list[Block] = list(fit.document().blocks)
    try:
        tables += [fit.anova(type=2)] if fit.sample.design.layout.terms else []
    except AblineError as error:
        tables.append(Text(str(error), "note"))
    try:
        fit.require(Member.COEFFICIENTS)
        table = sensitivity(fit, diagnosis)
        shown = [table] if len(table) <= MOST_SENSITIVITY_ROWS else remarks(table.notes[1:])
        sensitive: list[Block | Chart] = [Text(table.notes[0]), table.chart(), *shown]
        table.notes, table.title = table.notes[1:], ""
    except AblineError as error:
        sensitive = [Text(str(error), "note")]
    return Page(
        fit.title,
        [
            Section(
                "Verdict",
                verdict,
                "bad" if diagnosis.concerns or fit.warnings else "good" if ran else "plain",
            ),
            Section("The model in plain words", [*caution, *map(Text, plain_words(fit))]),
            Section("Tables", tables),
            Section("Do the conclusions hold under other fits?", sensitive),
            Section("Plots", _charts(fit)),
            Section("The other checks", diagnosis.other_blocks()),
        ],
    )


def _charts(fit: Fit) -> list[Block | Chart]:
    own, view = registry.piece(fit.verb, "charts")(fit), cache(lambda: View.of(fit))
    charts: list[Chart] = []
    refusals: list[str] = []
    for kind in dict.fromkeys([*own, *KINDS]):
        try:
            charts.append(fit_chart(fit, kind, view() if kind in OF_ROWS and kind not in own else None))
        except AblineError as error:
            refusals.append(str(error))
    return [*charts, *remarks(dict.fromkeys(refusals))]
