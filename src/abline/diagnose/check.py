"""Running the checks that suit a fit's family."""

from importlib import import_module
from importlib.util import find_spec

from abline.diagnose import additive
from abline.models.fit import Fit
from abline.results.finding import Diagnosis


def check(fit: Fit) -> Diagnosis:
    own = f"abline.diagnose.families.{fit.verb}"
    findings = import_module(own).findings if find_spec(own) else additive.findings
    notes = []
    if fit.sample.census.used > additive.EXCERPT_ROWS:
        notes.append(
            f"Patterns are judged on about {additive.EXCERPT_ROWS:,} rows drawn at random, which is enough "
            "to show any that matter. Every row is searched for extreme residuals and influence."
        )
    return Diagnosis(fit.formula, findings(fit), notes)
