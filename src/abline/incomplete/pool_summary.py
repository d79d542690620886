"""The summary, checks, plots and report of a pooled fit."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from abline.diagnose.charts import OF_ROWS
from abline.diagnose.check import check
from abline.diagnose.plain_words import plain_words
from abline.effects.curves import effects
from abline.incomplete.pool import PooledFit
from abline.models import registry
from abline.models.summary import ratio_blocks
from abline.results.chart import Chart
from abline.results.document import Block, Page, Section, Text
from abline.results.errors import AblineError
from abline.results.finding import Diagnosis
from abline.results.table import Table
from abline.results.wording import number

MOST_CHECKED = 5


def blocks(fit: PooledFit) -> list[Block]:
    found = fit.statistics()
    labels = {"sigma": "Residual standard error", "r2": "R-squared", "adj_r2": "Adjusted R-squared"}
    parts = [
        f"Rows: {found['nobs']:,}",
        *(f"{labels[k]}: {number(found[k])}" for k in labels if k in found),
    ]
    text = "fmi is the share of a coefficient's information that the missing values took."
    if (advised := 10 * np.ceil(10 * found["fmi"])) > 2 * found["m"]:
        text += f" With so much missing, about m={advised:.0f} would make the p-values repeatable."
    plain, tidy = fit.estimates.summary_table(), fit.tidy()
    columns = {name: tidy[name] for name in (*plain.columns[:4], "fmi", *plain.columns[4:])}
    try:
        ratios = ratio_blocks(fit.ratios())
    except AblineError:
        ratios = []
    return [
        Table(columns, title=plain.title, headers=plain.headers, stars=True),
        *ratios,
        Text(",  ".join(parts)),
        Text(text, "aside"),
    ]


def diagnosis(fit: PooledFit) -> Diagnosis:
    """The checks of the first few imputations; each finding is one that most of them agree with."""
    each = [check(own, imputed=True) for own in fit.fits[:MOST_CHECKED]]
    findings = []
    for code in dict.fromkeys(finding.code for diagnosis in each for finding in diagnosis):
        found = [finding for diagnosis in each for finding in diagnosis if finding.code == code]
        usual = Counter(finding.status for finding in found).most_common(1)[0][0]
        findings.append(next(finding for finding in found if finding.status == usual))
    note = f"Each finding is that of one imputation, and its status that of most of the first {len(each)}."
    return Diagnosis(fit.title, findings, [note])


def kinds(fit: PooledFit) -> dict[str, Callable[..., Chart]]:
    """But for the coefficients and the effects, the plots are those of the first imputation."""

    def of_first(kind: str, **options: object) -> Chart:
        chart = fit.fits[0].chart(kind, **options)
        return replace(chart, title=f"{chart.title} (first imputation only)")

    own = registry.piece(fit.fits[0].verb, "charts")(fit.fits[0])
    found = {kind: partial(of_first, kind) for kind in (*OF_ROWS, *own) if kind != "coefficients"}
    return {**found, "effects": partial(effects, fit)}


def page(fit: PooledFit) -> Page:
    diagnosis = fit.check()
    sections = [
        Section("Verdict", diagnosis.concern_blocks(), "bad" if diagnosis.concerns else "good"),
        Section("The model in plain words", [*map(Text, plain_words(fit)), fit.chart()]),
        Section("Tables", fit.document().blocks, folded=True),
        Section("The other checks", diagnosis.other_blocks(), folded=True),
    ]
    return Page(fit.title, sections)
