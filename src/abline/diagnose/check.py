"""Running the checks that suit a fit's family."""

from abline.diagnose import additive
from abline.diagnose.general import skipped
from abline.models import registry
from abline.models.fit import Fit
from abline.results.finding import Diagnosis


def check(fit: Fit) -> Diagnosis:
    findings, notes = registry.piece(fit.verb, "checks")(fit), []
    if isinstance(findings, Diagnosis):
        return findings
    if fit.sample.census.repeats:
        unordered = skipped("autocorrelation", "Rows with frequencies have no order in time.")
        findings = [unordered if finding.code == unordered.code else finding for finding in findings]
    if fit.sample.census.used > additive.EXCERPT_ROWS:
        notes.append(
            f"Patterns are judged on about {additive.EXCERPT_ROWS:,} rows drawn at random, which is enough "
            "to show any that matter. Every row is searched for extreme residuals and influence."
        )
    return Diagnosis(fit.formula, findings, notes)
