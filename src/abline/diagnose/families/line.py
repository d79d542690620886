"""The checks of a straight line: the usual ones, judged by what its method and its intervals withstand."""

from dataclasses import replace

from abline.diagnose import additive
from abline.diagnose.mends import Plot, refit
from abline.models.line.fit import LineFit
from abline.results.finding import Finding

# The share of outliers that is a concern: a third of what would break the line down.
WITHSTOOD = {"theil_sen": 0.29 / 3, "siegel": 0.5 / 3, "brown_mood": 0.25 / 3, "three_group": 1 / 18}


def findings(fit: LineFit) -> list[Finding]:
    skip = {}
    if fit.method != "ols":
        skip["non_normality"] = "The intervals of this line do not assume normal errors."
    if fit.method not in ("ols", "theil_sen"):
        skip["heteroscedasticity"] = "The bootstrap of rows allows for unequal spread."
    if fit.resistant:
        skip["influence"] = "The line rests on medians, so no single row decides it."
    return [_adapted(fit, f) if f.status == "concern" else f for f in additive.findings(fit, skip)]


def _adapted(fit: LineFit, finding: Finding) -> Finding:
    if finding.code == "outlier" and fit.resistant:
        share = WITHSTOOD[fit.method]
        finding = replace(finding, threshold=f"such rows are over {share:.0%} of all")
        if len(finding.rows) <= max(share * len(fit.points.x), 1):
            message = f"{finding.message} This line withstands so few."
            return finding.cleared(message)
        return replace(finding, remedy="Find what they have in common:", mend=Plot("line"))
    if finding.code == "heteroscedasticity":
        return replace(finding, remedy="Use intervals that allow for it:", mend="fit.bootstrap()")
    if finding.code == "nonlinearity":
        advice = "Straighten it by transforming a variable, or fit a curve:"
        return replace(finding, remedy=advice, mend=refit(fit, verb="smooth"))
    return finding
