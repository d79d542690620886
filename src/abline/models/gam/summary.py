"""How a GAM describes itself."""

import math

from abline.models.gam.fit import GamFit
from abline.models.glm.summary import theta_lines
from abline.models.summary import residual_error
from abline.results.document import Block, Text
from abline.results.wording import number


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
