"""Findings that another concern would explain."""

from dataclasses import replace

from abline.results.finding import Finding

CAUSES = {
    "nonlinearity": "the missing curve",
    "calibration": "a wrong link",
    "overdispersion": "the overdispersion",
    "weak_instruments": "the weak instruments",
}


def as_symptom(finding: Finding, cause: str) -> Finding:
    """No longer a concern, if there is a `cause`: the code of the concern to mend first."""
    if not cause or finding.status != "concern":
        return finding
    message = f"There are signs of this, which {CAUSES[cause]} could cause. Mend that, and check again."
    return replace(finding.cleared(message), rows=(), terms=())
