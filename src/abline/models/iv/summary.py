"""How a fit by instrumental variables describes itself."""

from abline.models.absorbed.fit import absorbed_lines
from abline.models.iv.anderson_rubin import has_anderson_rubin
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import endogenous_names, excluded_names
from abline.models.summary import degrees_of, residual_error, weighted_residuals
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import listing, number, p_value


def blocks(fit: IvFit) -> list[Block]:
    found, own, ordinary = fit.statistics(), fit.estimates, fit.ols.estimates
    weak = fit.evidence.weak and fit.rss > 0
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
        _under_weak_instruments(fit) if weak else own.summary_table(),
        beside,
        fit.diagnostics(),
    ]
    within = f",  Within R-squared: {number(found['r2_within'])}" if "r2_within" in found else ""
    lines = [
        *absorbed_lines(fit.sample),
        residual_error(found["sigma"], fit.df_residual),
        f"R-squared: {number(found['r2'])},  Adjusted R-squared: {number(found['adj_r2'])}{within}",
    ]
    if not weak:
        degrees = degrees_of(own.overall_test(fit.intercepts()))
        lines.append(f"Wald test: {number(found['statistic'])} on {degrees},  {p_value(found['p_value'])}")
    return [*blocks, Text("\n".join(lines))]


def _under_weak_instruments(fit: IvFit) -> Table:
    """`tidy`'s intervals and p-values, in place of t."""
    tidy, covariance = fit.coefficient_table(0.95), fit.estimates.covariance
    headers = {"term": "", "estimate": "Estimate", "std_error": "Std. Error"}
    headers |= {"conf_low": "2.5 %", "conf_high": "97.5 %", "p_value": "p-value"}
    title, notes = f"Coefficients ({covariance})" if covariance else "Coefficients", list(tidy.notes)
    if has_anderson_rubin(fit):
        names = listing(endogenous_names(fit.sample, fit.first))
        notes.insert(
            0, f"The interval and p-value for {names} are Anderson and Rubin's; any others are Wald's."
        )
    columns = {name: tidy[name] for name in headers}
    return Table(columns, title=title, headers=headers, notes=notes, stars=True)


def plain_words(fit: IvFit) -> list[str]:
    endogenous = listing(endogenous_names(fit.sample, fit.first))
    sentences = [
        f"The effect of {endogenous} is causal only if nothing else links "
        f"{listing(excluded_names(fit.sample, fit.first))} to {fit.sample.design.response}, given the other "
        "predictors."
    ]
    if fit.evidence.weak:
        sentences.insert(0, "The instruments are weak, so the intervals in these sentences may not hold.")
    return sentences
