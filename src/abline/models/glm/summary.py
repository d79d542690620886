"""How a generalised linear fit describes itself: its summary, and sentences."""

import math

from abline.models.absorbed.fit import absorbed_lines
from abline.models.glm.fit import GlmFit
from abline.models.summary import ratio_blocks
from abline.results.document import Block, Text
from abline.results.wording import count, number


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
