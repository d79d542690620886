"""The parts of a summary that families share, and the summary of a linear model."""

from collections.abc import Callable

import numpy as np

from abline.formula.design import WEIGHTS, Batch
from abline.formula.sample import Sample
from abline.models.abilities import Response
from abline.models.absorbed.fit import absorbed_lines
from abline.models.fit import Fit
from abline.models.linear import LinearFit
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import count, number


def blocks(fit: Fit) -> list[Block]:
    return [fit.estimates.summary_table()]


def no_charts(fit: Fit) -> dict[str, Callable[..., Chart]]:
    return {}


def no_words(fit: Fit) -> None:
    return None


def linear_blocks(fit: LinearFit) -> list[Block]:
    found, test = fit.statistics(), fit.overall_test
    design = fit.sample.design
    lines = [*absorbed_lines(fit.sample), residual_error(found["sigma"], fit.df_residual)]
    if found["df"] or design.absorbed:
        more = "" if design.layout.intercept else " (about zero, as there is no intercept)"
        if design.absorbed:
            more = f",  Within R-squared: {number(found['r2_within'])}"
        lines.append(
            f"Multiple R-squared: {number(found['r2'])},  Adjusted R-squared: {number(found['adj_r2'])}{more}"
        )
    if found["df"]:
        p_value = "< 2.2e-16" if test.p_value < 2.2e-16 else number(test.p_value)
        name = "F-statistic within the effects" if design.absorbed else "F-statistic"
        if np.isnan(test.statistic) and fit.covariance.robust:
            lines.append(f"{name}: none, as the covariance is singular, unknown or too uncertain")
        else:
            lines.append(f"{name}: {number(test.statistic)} on {degrees_of(test)},  p-value: {p_value}")
    return [*weighted_residuals(fit), *blocks(fit), Text("\n".join(lines))]


def degrees_of(test: Test) -> str:
    """As in "3 and 12.46 DF"."""
    shown = (f"{df:.0f}" if df % 1 == 0 else number(df) for df in np.ravel(test.df or 0))
    return f"{' and '.join(shown)} DF"


def residual_error(sigma: float, df: float, name: str = "Residual standard error") -> str:
    degrees = count(df, "degree") if isinstance(df, int) else f"{number(df)} degrees"
    return f"{name}: {number(sigma)} on {degrees} of freedom"


def weighted_residuals(fit: Response) -> list[Block]:
    title = "Weighted residuals" if WEIGHTS in fit.sample.design.variables else "Residuals"
    return residual_summary(fit.sample, fit.normalised_residual, title)


def residual_summary(
    sample: Sample, residual: Callable[[Batch], np.ndarray], title: str = "Residuals"
) -> list[Block]:
    """The five numbers at the head of R's summary. For a streamed table they would cost two more reads."""
    if not sample.source.in_memory:
        return []
    try:
        parts, frequencies = zip(
            *sample.map(lambda b: (residual(b), b.frequency), repeated=False), strict=True
        )
    except AblineError as error:
        return [Text(f"The residuals cannot be shown. {error}", "note")]
    residuals, shares = np.concatenate(parts), np.linspace(0, 1, 5)
    if sample.census.repeats:
        order, ranks = np.argsort(residuals), shares * (sample.census.used - 1)
        ends = np.cumsum(np.concatenate(frequencies)[order])
        low, high = residuals[order[np.searchsorted(ends, [np.floor(ranks), np.ceil(ranks)], "right")]]
        values = low + ranks % 1 * (high - low)
    else:
        values = np.quantile(residuals, shares)
    names = ("Min", "1Q", "Median", "3Q", "Max")
    values[np.abs(values) < 1e-12 * np.abs(values).max()] = 0.0
    return [Table({name: [value] for name, value in zip(names, values, strict=True)}, title=title)]


def ratio_blocks(ratios: Table) -> list[Block]:
    """Without the p-values and notes that the summary has already."""
    if np.isnan(ratios["conf_low"]).all():
        return []
    columns = {name: ratios[name] for name in ratios if name != "p_value"}
    return [Table(columns, title=ratios.title, headers=ratios.headers)]


def likelihood_line(fit: Fit, name: str = "Log-likelihood") -> str:
    found = fit.estimation.criteria()
    return f"{name}: {found['loglik']:.2f},  AIC: {found['aic']:.2f},  BIC: {found['bic']:.2f}"
