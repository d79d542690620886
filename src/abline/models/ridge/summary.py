"""The summary of a ridge fit."""

from abline.models.ridge.fit import RidgeFit
from abline.models.summary import residual_summary
from abline.results.document import Block, Text
from abline.results.wording import number


def blocks(fit: RidgeFit) -> list[Block]:
    found = {name: number(value) for name, value in fit.statistics().items()}
    lines = [
        f"Penalty: {found['penalty']}{'' if fit.fixed else ', by generalised cross-validation'},  "
        f"Effective coefficients: {found['edf']} of {fit.estimates.basis.rank:,}",
        f"Residual standard error: {found['sigma']} on {found['df_residual']} degrees of freedom",
        f"R-squared: {found['r2']},  GCV: {found['gcv']}",
    ]
    return [
        *residual_summary(fit.sample, fit.normalised_residual),
        fit.estimates.summary_table(),
        Text("\n".join(lines)),
    ]
