"""The report of fits at several quantiles."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from abline.diagnose.plain_words import plain_words
from abline.diagnose.report import PROVISIONAL
from abline.models.quantile.charts import fits_chart, path_chart
from abline.models.quantile.fit import QuantileFit
from abline.results.chart import Chart
from abline.results.document import Block, Document, Heading, Page, Section, Text, remarks
from abline.results.errors import AblineError


def path_page(fits: Sequence[QuantileFit], summary: Document, warnings: Sequence[str]) -> Page:
    verdict, others, concerned = remarks(warnings=warnings), list[Block](), False
    for fit in fits:
        diagnosis, heading = fit.check(), f"At tau = {fit.tau:g}"
        verdict += [Text(f"{heading}: {diagnosis.verdict()}"), *diagnosis.concern_blocks()[1:]]
        others += [Heading(heading), *diagnosis.other_blocks()]
        concerned |= bool(diagnosis.concerns)
    words: list[Block | Chart] = [PROVISIONAL] if concerned else []
    words += map(Text, _path_words(fits))
    with suppress(AblineError):  # the lines need one numeric predictor
        words.append(fits_chart(fits))
    sections = [
        Section("Verdict", verdict, "bad" if concerned or warnings else "good"),
        Section("The model in plain words", [*words, path_chart(fits, 0.95)]),
        Section("Tables", summary.blocks, folded=True),
        Section("The other checks", others, folded=True),
    ]
    return Page(summary.title, sections)


def _path_words(fits: Sequence[QuantileFit]) -> list[str]:
    """Of the lowest, the middle and the highest quantile, predictor by predictor, with nothing said twice."""
    ordered = sorted(fits, key=lambda fit: fit.tau)
    chosen = [ordered[k] for k in sorted({0, len(fits) // 2, len(fits) - 1})]
    paragraphs = zip_longest(*map(plain_words, chosen), fillvalue="")
    return [" ".join(filter(None, dict.fromkeys(alike))) for alike in paragraphs]
