"""How a generalised linear fit describes itself: its summary, and sentences."""

import math

from abline.models.absorbed.fit import absorbed_lines
from abline.models.glm.fit import GlmFit
from abline.models.glm.response import success_level
from abline.models.summary import ratio_blocks
from abline.results.document import Block, Text
from abline.results.wording import count, number

MOST_SENTENCES = 12


def blocks(fit: GlmFit) -> list[Block]:
    found = fit.statistics()
    how = "estimated as" if fit.distribution.free_dispersion else "taken to be"
    lines = [
        *absorbed_lines(fit.sample),
        f"Dispersion: {how} {number(fit.dispersion)}",
        f"Null deviance: {number(found['null_deviance'], 5)} on {count(found['df_null'], 'degree')} of "
        "freedom",
        f"Residual deviance: {number(found['deviance'], 5)} on {count(found['df_residual'], 'degree')} of "
        "freedom",
        *theta_lines(fit),
    ]
    if not math.isnan(found["loglik"]):
        lines.append(f"AIC: {number(found['aic'], 5)}")
    ratios = ratio_blocks(fit.ratios()) if fit.ratio_name else []
    return [fit.estimates.summary_table(), *ratios, Text("\n".join(lines))]


def theta_lines(fit: GlmFit) -> list[str]:
    if not (found := fit.theta_statistics()):
        return []
    se = "" if math.isnan(found["theta_se"]) else f", standard error {number(found['theta_se'], 3)}"
    return [f"Theta: {number(found['theta'])}{se if fit.goodness.free_theta else ', fixed'}"]


def plain_words(fit: GlmFit) -> list[str] | None:
    design, name, link = fit.sample.design, fit.ratio_name, fit.distribution.link.name
    if link == "identity":
        return None
    if not name:
        return [
            f"The coefficients are slopes of the {link.replace('_', ' ')} of the mean of {design.response}"
            + (", so a positive one lowers the mean" if link.startswith("inverse") else "")
            + ". The effect plots show them on the scale of the response."
        ]
    rows = {row["term"]: row for row in fit.ratios().to_dict()}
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
    if crossed or not 0 < len(sentences) <= MOST_SENTENCES:
        return [*sentences[:MOST_SENTENCES], general]
    return sentences
