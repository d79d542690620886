"""How a line describes itself."""

from abline.inference.estimates import Estimates
from abline.models.line.fit import LineFit
from abline.models.line.methods import METHODS
from abline.models.line.uncertainty import ResampledEstimates
from abline.models.summary import residual_summary
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import count, number


def blocks(fit: LineFit) -> list[Block]:
    scale = "Residual scale (MAD)" if fit.resistant else "Residual standard error"
    return [
        *residual_summary(fit.sample, fit.residual),
        coefficient_table(fit.estimates),
        Text(f"{scale}: {number(fit.sigma)} from {count(len(fit.points.x), 'row')}"),
        Text(f"The slope is {METHODS[fit.method].meaning}."),
    ]


def coefficient_table(estimates: Estimates) -> Table:
    headers = {"term": "", "estimate": "Estimate", "std_error": "Std. Error"}
    headers |= {"conf_low": "2.5 %", "conf_high": "97.5 %", "p_value": "p-value"}
    columns = estimates.tidy()
    notes = estimates.evidence.notes() if isinstance(estimates, ResampledEstimates) else []
    return Table(
        {name: columns[name] for name in headers}, title="Coefficients", headers=headers, notes=notes
    )


def plain_words(fit: LineFit) -> list[str]:
    return [f"The line's slope is {METHODS[fit.method].meaning}."]
