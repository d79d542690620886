"""The checks of a ridge fit."""

from abline.diagnose import additive
from abline.models.ridge.fit import RidgeFit
from abline.results.finding import Finding

ROWS_A_COLUMN = 1.5


def findings(fit: RidgeFit) -> list[Finding]:
    skip = {"collinearity": "The penalty steadies the coefficients of collinear predictors."}
    if fit.sample.census.used < ROWS_A_COLUMN * len(fit.estimates.names):
        reason = "With so many columns for the rows, the residuals cannot show this."
        skip |= dict.fromkeys(additive.RESIDUAL_CODES, reason)
    return additive.findings(fit, skip)
