"""The checks of a lasso fit."""

from abline.diagnose.general import missing_rows
from abline.models.lasso.fit import LassoFit
from abline.results.finding import Finding


def findings(fit: LassoFit) -> list[Finding]:
    return [missing_rows(fit)]
