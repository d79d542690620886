"""How a fit by instrumental variables describes itself."""

from abline.models.absorbed.fit import absorbed_lines
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import endogenous_names, excluded_names
from abline.models.summary import degrees_of, residual_error, weighted_residuals
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import listing, number, p_value


def blocks(fit: IvFit) -> list[Block]:
    found, own, ordinary = fit.statistics(), fit.estimates, fit.ols.estimates
    beside = Table(
        {
            "term": own.names,
            "2SLS": own.values,
            "se": own.se,
            "OLS": ordinary.values,
            "ols_se": ordinary.se,
        },
        title="Beside ordinary least squares",
        headers={"term": "", "se": "Std. Error", "ols_se": "Std. Error"},
    )
    roles = (
        f"Endogenous: {listing(endogenous_names(fit.sample, fit.first))}\n"
        f"Excluded instruments: {listing(excluded_names(fit.sample, fit.first))}"
    )
    blocks: list[Block] = [
        Text(roles),
        *weighted_residuals(fit),
        own.summary_table(),
        beside,
        fit.diagnostics(),
    ]
    if fit.evidence.weak:
        try:
            blocks.append(fit.anderson_rubin())
        except AblineError as error:
            blocks.append(Text(str(error), "note"))
    within = f",  Within R-squared: {number(found['r2_within'])}" if "r2_within" in found else ""
    lines = (
        *absorbed_lines(fit.sample),
        residual_error(found["sigma"], fit.df_residual),
        f"R-squared: {number(found['r2'])},  Adjusted R-squared: {number(found['adj_r2'])}{within}",
        f"Wald test: {number(found['statistic'])} on {degrees_of(own.overall_test(fit.intercepts()))},  "
        f"{p_value(found['p_value'])}",
    )
    return [*blocks, Text("\n".join(lines))]


def plain_words(fit: IvFit) -> list[str]:
    endogenous = listing(endogenous_names(fit.sample, fit.first))
    return [
        f"The effect of {endogenous} is causal only if nothing else links "
        f"{listing(excluded_names(fit.sample, fit.first))} to {fit.sample.design.response}, given the other "
        "predictors."
    ]
