"""The checks of a lasso fit."""

from abline.diagnose import additive
from abline.diagnose.families.ridge import ROWS_A_COLUMN
from abline.models.lasso.fit import LassoFit
from abline.results.finding import Finding


def findings(fit: LassoFit) -> list[Finding]:
    skip = {}
    if fit.model.family != "gaussian":
        skip = dict.fromkeys(additive.RESIDUAL_CODES, "Check the same formula as a glm.")
    elif fit.sample.census.used < ROWS_A_COLUMN * len(fit.estimates.names):
        reason = "With so many columns for the rows, the residuals cannot show this."
        skip = dict.fromkeys(additive.RESIDUAL_CODES, reason)
    skip["collinearity"] = "Among predictors that are alike, the lasso's choice is partly chance."
    skip["influence"] = "No formula leaves a row out of a lasso."
    return additive.findings(fit, skip)
