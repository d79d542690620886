"""How a generalised linear fit describes itself: its statistics, its ratios, and sentences."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.inference.wald import selecting, wald_statistic, wald_test
from abline.models.glm.deviance import deviance_test
from abline.models.glm.families import Binomial, NegativeBinomial, Poisson
from abline.models.glm.response import success_level
from abline.results.document import Block, Text
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import count, number

if TYPE_CHECKING:
    from abline.models.glm.fit import GlmFit

MOST_SENTENCES = 12


def statistics(fit: GlmFit) -> dict[str, Any]:
    record, rows = fit.record, fit.sample.census.used
    intercept = int(fit.sample.design.layout.intercept)
    overall = deviance_test(record.null_deviance - record.deviance, record.rank - intercept, fit)
    if fit.choice or record.free_theta:  # the null deviance would need its own θ
        overall = _overall_wald_test(fit, intercept)
    found = {
        "nobs": rows,
        "df_residual": fit.df_residual,
        "deviance": record.deviance,
        "null_deviance": record.null_deviance,
        "df_null": rows - intercept,
        "dispersion": record.dispersion,
        "pseudo_r2": 1 - record.deviance / record.null_deviance if record.null_deviance else math.nan,
        "statistic": overall.statistic if record.converged else math.nan,
        "df": record.rank - intercept,
        "p_value": overall.p_value if record.converged else math.nan,
        "loglik": record.loglik,
        "aic": 2 * record.parameters - 2 * record.loglik,
        "bic": math.log(rows) * record.parameters - 2 * record.loglik,
    }
    if isinstance(fit.distribution, NegativeBinomial):
        found |= {"theta": fit.distribution.theta, "theta_se": record.theta_se}
    return found | {"iterations": record.iterations, "converged": record.converged}


def _overall_wald_test(fit: GlmFit, intercept: int) -> Test:
    contrasts = selecting(fit.estimates, range(intercept, len(fit.estimates.names)))
    statistic = math.nan if fit.separation else wald_statistic(fit.estimates, contrasts)
    return wald_test("Wald test", statistic, len(contrasts), fit.denominator_df(contrasts))


def blocks(fit: GlmFit) -> list[Block]:
    found, record = fit.statistics(), fit.record
    how = "estimated as" if fit.distribution.free_dispersion else "taken to be"
    lines = [
        f"Dispersion: {how} {number(record.dispersion)}",
        f"Null deviance: {number(record.null_deviance, 5)} on {count(found['df_null'], 'degree')} of freedom",
        f"Residual deviance: {number(record.deviance, 5)} on {count(fit.df_residual, 'degree')} of freedom",
    ]
    if "theta" in found:
        se = "" if math.isnan(record.theta_se) else f", standard error {number(record.theta_se, 3)}"
        lines.append(f"Theta: {number(found['theta'])}{se if record.free_theta else ', fixed'}")
    if not math.isnan(record.loglik):
        lines.append(f"AIC: {number(found['aic'], 5)}")
    slopes = np.asarray(fit.se)[fit.sample.design.layout.intercept :]
    shown = [ratios(fit, 0.95, remarks=False)] if _ratio_name(fit) and np.isfinite(slopes).any() else []
    return [*shown, Text("\n".join(lines))]


def with_estimates(table: Table, estimates: np.ndarray) -> Table:
    columns = {name: table[name] for name in table} | {"estimate": estimates}
    return Table(columns, title=table.title, notes=table.notes, headers=table.headers, stars=table.stars)


def ratios(fit: GlmFit, level: float, remarks: bool = True) -> Table:
    if not (name := _ratio_name(fit)):
        fit.refuse("ratios under this link", "they need the logit, log or cloglog link")
    tidy, slopes = fit.tidy(level), slice(int(fit.sample.design.layout.intercept), None)
    with np.errstate(over="ignore"):
        columns = {key: np.exp(tidy[key][slopes]) for key in ("estimate", "conf_low", "conf_high")}
    tail = 50 * (1 - level)
    headers = {"term": "", "estimate": "Ratio", "conf_low": f"{tail:.4g}%", "conf_high": f"{100 - tail:.4g}%"}
    tests = {"p_value": tidy["p_value"][slopes]} if remarks else {}
    return Table(
        {"term": tidy["term"][slopes], **columns, **tests},
        title=f"{name.capitalize()} ratios",
        headers=headers,
        notes=tidy.notes if remarks else (),
    )


def plain_words(fit: GlmFit) -> list[str] | None:
    design, name, link = fit.sample.design, _ratio_name(fit), fit.distribution.link.name
    if link == "identity":
        return None
    if not name:
        return [
            f"The coefficients are slopes of the {link.replace('_', ' ')} of the mean of {design.response}"
            + (", so a positive one lowers the mean" if link.startswith("inverse") else "")
            + ". The effect plots show them on the scale of the response."
        ]
    rows = {row["term"]: row for row in ratios(fit, 0.95).to_dict()}
    crossed = {v for term in design.layout.terms if len(term.variables) > 1 for v in term.variables}
    outcome = f"the {name} of {design.response}"
    if level := success_level(design):
        outcome = f"the {name} of {design.response} being {level}"
    sentences = []
    for term in design.layout.terms:
        variable, factor = term.variables[0], design.layout.factors.get(term.label)
        plain = factor.contrast == "treatment" and not term.full[0] if factor else len(term.columns) == 1
        if variable in crossed or not plain:
            continue
        for place, column in enumerate(term.columns, start=1):
            row = rows[design.layout.names[column]]
            if math.isfinite(row["conf_high"]):
                change = f"One unit more of {variable}"
                if factor:
                    change = f"{variable} being {factor.levels[place]} rather than {factor.levels[0]}"
                sentences.append(
                    f"{change} multiplies {outcome} by {number(row['estimate'], 3)} (95% interval "
                    f"{number(row['conf_low'], 3)} to {number(row['conf_high'], 3)})"
                    f"{', other things being equal' * (len(design.layout.terms) > 1)}."
                )
    general = (
        f"Each coefficient is the logarithm of a ratio of {outcome}; the effect plots show what they add up "
        "to."
    )
    return sentences[:MOST_SENTENCES] + [general] * (
        bool(crossed) or not 0 < len(sentences) <= MOST_SENTENCES
    )


def _ratio_name(fit: GlmFit) -> str:
    distribution = fit.distribution
    if isinstance(distribution, Binomial):
        return {"logit": "odds", "log": "risk", "cloglog": "hazard"}.get(distribution.link.name, "")
    return ("rate" if isinstance(distribution, Poisson) else "mean") * (distribution.link.name == "log")
