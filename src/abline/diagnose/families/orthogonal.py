"""The checks of an orthogonal fit: the usual ones, but that it cannot take a curve or an interaction."""

from dataclasses import replace

from abline.diagnose import additive
from abline.diagnose.mends import Plot
from abline.models.orthogonal import OrthogonalFit
from abline.results.finding import Finding


def findings(fit: OrthogonalFit) -> list[Finding]:
    remedy = (
        "A plane cannot bend. Transform the variables until it fits, or fit groups apart. To see the bend:"
    )
    return [
        replace(finding, remedy=remedy, mend=Plot("diagnostics"))
        if finding.code == "nonlinearity" and finding.status == "concern"
        else finding
        for finding in additive.findings(fit)
    ]
