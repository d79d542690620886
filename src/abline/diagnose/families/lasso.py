"""The checks of a lasso fit."""

from abline.diagnose import additive
from abline.diagnose.families.ridge import ROWS_A_COLUMN
from abline.diagnose.general import missing_rows, skipped
from abline.models.lasso.fit import LassoFit
from abline.results.finding import Finding

SKIPPED = {
    "influence": "No formula leaves a row out of a lasso.",
    "collinearity": "Among predictors that are alike, the lasso's choice is partly chance.",
}


def findings(fit: LassoFit) -> list[Finding]:
    if fit.model.family != "gaussian":
        reason = "Check the same formula as a glm."
    elif fit.sample.census.used < ROWS_A_COLUMN * len(fit.estimates.names):
        reason = "With so many columns for the rows, the residuals cannot show this."
    elif fit.span()[1].aliases:
        reason = "Some columns are constant, or combinations of others. Remove them to check this."
    else:
        return additive.findings(fit, SKIPPED)
    reasons = dict.fromkeys(additive.RESIDUAL_CODES, reason) | SKIPPED
    return [*(skipped(code, why) for code, why in reasons.items()), missing_rows(fit)]
