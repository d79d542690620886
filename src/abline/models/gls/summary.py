"""The summary of a GLS fit."""

from collections.abc import Iterator

from abline.models.gls.fit import GlsFit
from abline.models.gls.structure import TIME, name_of
from abline.models.gls.variances import Power, Strata
from abline.models.summary import likelihood_line, residual_error, residual_summary
from abline.numerics.covariance.correlations import Serial
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import count, number

MOST_SHOWN = 30


def blocks(fit: GlsFit) -> list[Block]:
    found = fit.statistics()
    lines = (
        residual_error(found["sigma"], found["df_residual"]),
        likelihood_line(fit, "Restricted log-likelihood" if fit.reml else "Log-likelihood"),
    )
    residuals = residual_summary(fit.sample, fit.standardised, "Normalised residuals")
    title = "Coefficients"
    if len(fit.point) and not fit.covariance.robust:
        title += ", with Satterthwaite’s degrees of freedom"
    return [*residuals, *_errors(fit), fit.estimates.summary_table(title), Text("\n".join(lines))]


WALK = (
    "The errors are a random walk, so the slopes are those of the changes from row to row. The residual "
    "standard error is that of one step, and the intercept only sets the first row's level."
)


def _errors(fit: GlsFit) -> list[Block]:
    found = fit.error_parameters()
    if fit.walks and not len(found):
        return [Text(WALK)]
    if not len(found):
        return [Text("The errors are independent and of one variance, as in lm.")]
    headers = {"parameter": "", "estimate": "Estimate", "conf_low": "2.5 %", "conf_high": "97.5 %"}
    notes = [f"error_parameters() has {len(found) - MOST_SHOWN:,} more."] if len(found) > MOST_SHOWN else []
    shown = Table(
        {name: found[name][:MOST_SHOWN] for name in found}, title="Errors", headers=headers, notes=notes
    )
    return [shown, Text("\n".join(_descriptions(fit)))]


def _descriptions(fit: GlsFit) -> Iterator[str]:
    groups, variances = fit.arrangement.groups, fit.variances
    within = f" within {count(len(groups), 'level')} of {groups.name}" if groups else ""
    if isinstance(fit.arrangement.family, Serial):
        clock = name_of(fit.sample, TIME) if TIME in fit.sample.design.variables else "the order of the rows"
        uneven = "" if fit.arrangement.family.signed else " With such uneven times it cannot be negative."
        yield f"Correlation: AR(1) in {clock}{within}.{uneven}"
    elif fit.walks:
        yield WALK
    elif groups:
        yield f"Correlation: exchangeable{within}."
    if isinstance(variances, Power):
        yield f"Standard deviation: {number(fit.sigma)} × |fitted / {number(variances.unit)}|^power."
    if isinstance(variances, Strata):
        reference = variances.groups.levels(fit.sample.design)[variances.reference]
        yield f"Standard deviation: by {variances.groups.name}; the residual standard error is {reference}'s."
