"""The checks and plots of a tree, which assumes little that could be checked."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from abline.diagnose.additive import RESIDUAL_CODES
from abline.diagnose.charts import OF_ROWS
from abline.diagnose.general import missing_rows, skipped
from abline.diagnose.view import View
from abline.models.tree import charts
from abline.models.tree.fit import TreeFit
from abline.results.chart import Chart
from abline.results.finding import Finding


def findings(fit: TreeFit) -> list[Finding]:
    lost = missing_rows(fit)
    if lost.status == "concern":  # trees cannot be pooled, so the usual mend is not one
        message = (
            f"{lost.statistic:.0%} of the rows went unused, for missing values: {', '.join(lost.terms)}."
        )
        remedy = "The tree describes the complete rows. See how the others differ:"
        lost = replace(lost, message=message, remedy=remedy, mend="ab.missing(data)")
    reason = "This check is for a model with coefficients."
    return [lost, *(skipped(code, reason) for code in (*RESIDUAL_CODES, "collinearity"))]


def kinds(fit: TreeFit) -> dict[str, Callable[..., Chart]]:
    def refuse() -> Chart:
        fit.refuse("plots but tree, pruning, importance and, for one numeric prediction, fit and effects")

    def along_data(by: str | None = None, x: str | None = None) -> Chart:
        chart = OF_ROWS["fit"](View.of(fit), by, x)
        return replace(chart, reading=f"The data, and the tree's steps.{View.of(fit).caveat}")

    def effects(by: str | None = None, terms: Sequence[str] | None = None) -> Chart:
        return OF_ROWS["effects"](View.of(fit), by, terms)

    shared = {} if fit.predictor.outcomes else {"fit": along_data, "effects": effects}
    return charts.kinds(fit) | dict.fromkeys(OF_ROWS, refuse) | shared
