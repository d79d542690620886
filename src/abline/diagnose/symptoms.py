"""Findings that another concern would explain."""

from abline.results.finding import Finding

CAUSES = {
    "nonlinearity": "the missing curve",
    "calibration": "a wrong link",
    "heteroscedasticity": "the unequal spread",
    "overdispersion": "the overdispersion",
    "weak_instruments": "the weak instruments",
}


def as_symptom(finding: Finding, cause: str) -> Finding:
    """Put off, if there is a `cause`: the code of the concern to mend first."""
    return finding.put_off(CAUSES[cause]) if cause and finding.status == "concern" else finding
