"""How a GAM describes itself."""

import math

from abline.models.gam.fit import GamFit
from abline.models.glm.summary import theta_lines
from abline.models.summary import residual_error
from abline.results.document import Block, Text
from abline.results.wording import number

STRAIGHT = 1.05  # effective degrees of freedom


def blocks(fit: GamFit) -> list[Block]:
    found, family = fit.statistics(), fit.distribution
    shown: list[Block] = [Text(f"Family: {family.name}, with the {family.link.name} link")]
    if plain := range(len(fit.reported())):
        shown.append(fit.estimates.summary_table("Parametric coefficients", plain))
    if fit.curves:
        shown.append(fit.smooths())
    df = float(found["df_residual"])
    if fit.is_linear:
        spread = residual_error(math.sqrt(fit.dispersion), df)
    elif family.free_dispersion:
        spread = residual_error(fit.dispersion, df, "Dispersion")
    else:
        spread = "Dispersion: taken to be 1"
    lines = (
        spread,
        *theta_lines(fit),
        f"Adjusted R-squared: {number(fit.adj_r2, 3)},  Deviance explained: "
        f"{number(100 * found['deviance_explained'], 3)}%",
        f"Effective degrees of freedom: {number(found['edf'], 3)} by REML,  Rows: {found['nobs']:,}",
    )
    return [*shown, Text("\n".join(lines))]


def plain_words(fit: GamFit) -> list[str]:
    sentences = []
    for curve, p_value in zip(fit.curves, fit.smooths()["p_value"], strict=True):
        shape = (
            "straight" if curve.edf < STRAIGHT else f"curved, on {number(curve.edf, 2)} degrees of freedom"
        )
        verdict = "differs from no effect" if p_value < 0.05 else "cannot be told from no effect"
        sentences.append(f"With the other terms held fixed, {curve.smooth.label} is {shape}, and {verdict}.")
    scale = {"logit": "the log odds", "log": "the logarithm of the mean"}.get(fit.distribution.link.name)
    return [*sentences, f"Curves and coefficients add up to {scale}."] if scale else sentences
