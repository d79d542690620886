"""The plots and the report of a structural equation model."""

from collections.abc import Callable
from functools import partial

import numpy as np

from abline.models.sem.diagram import path_diagram
from abline.models.sem.fit import SemFit
from abline.models.sem.summary import NOTABLE_INDEX, plain_words
from abline.results.chart import Axis, Chart, Grid, Panel
from abline.results.document import Page, Section, Text, remarks


def kinds(fit: SemFit) -> dict[str, Callable[..., Chart]]:
    residuals = partial(residual_chart, fit)
    return {
        "diagram": partial(path_diagram, fit),
        "residuals": residuals,
        "diagnostics": residuals,
    }


def residual_chart(fit: SemFit) -> Chart:
    residuals, names = fit.correlation_residuals(), fit.structure.observed
    limit = max(float(np.abs(residuals).max()), 0.2)
    grid = Grid(residuals, "diverging", (-limit, limit), legend="Observed less implied")
    panel = Panel([grid], Axis(ticks=names), Axis(ticks=names, limits=(len(names) - 0.5, -0.5)))
    reading = "Good is pale throughout. A cell beyond 0.1 is a pair whose correlation the model misses."
    return Chart([panel], "Residual correlations", reading)


def page(fit: SemFit) -> Page:
    diagnosis, charts = fit.check(), kinds(fit)
    verdict = [*remarks(warnings=fit.warnings), *diagnosis.concern_blocks()]
    sections = [
        Section("Verdict", verdict, "bad" if diagnosis.concerns or fit.warnings else "good"),
        Section("The model in plain words", [*map(Text, plain_words(fit)), charts["diagram"]()]),
        Section("Tables", fit.document().blocks, folded=True),
        Section(
            "Where it misses", [charts["residuals"](), fit.modification_indices(NOTABLE_INDEX)], folded=True
        ),
        Section("The other checks", diagnosis.other_blocks(), folded=True),
    ]
    return Page(fit.title, sections)
