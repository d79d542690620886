"""The checks of a fit, in an expert's order: the table, the response, the structure, and then the model.

Each stage assumes that those before it are sound, so a concern puts off the later ones that it could cause.
"""

from collections.abc import Sequence
from dataclasses import replace

from abline.diagnose import groups, scale, series, table
from abline.diagnose.case import Case
from abline.diagnose.excerpt import EXCERPT_ROWS, keeping_excerpts
from abline.diagnose.families import glm_form
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot, Refit, Update, WithCovariance, Without, refit
from abline.diagnose.response import response
from abline.diagnose.structure import Structure
from abline.models import registry
from abline.models.abilities import Derived, Response
from abline.models.categories.fit import CategoryFit
from abline.models.fit import Fit
from abline.results.finding import Diagnosis, Finding
from abline.results.waiting import long
from abline.results.wording import count

# The root causes, in order, as "which ... could cause" names them.
ROOTS = {
    "missing_code": "the code for missing values",
    "duplicates": "the repeated rows",
    "leak": "the predictor that restates the response",
    "response": "the wrong family",
    "exposure": "the missing offset",
    "grouping": "the groups",
    "random_slope": "the slopes that vary",
    "non_stationary": "the wandering or the trend",
    "autocorrelation": "the autocorrelation",
    "excess_zeros": "the excess of zeros",
    "link": "the wrong link",
}
STANDING = (
    "missing_code",
    "duplicates",
    "leak",
    "collinearity",
    "missing_rows",
    "separation",
    "convergence",
    "weak_instruments",
    "few_groups",
)
FORMS = ("link", *scale.SHAPES)
WEAK_ORDER = 0.5  # a correlation of neighbours; a stronger one can itself look like a curve
LEAST_DF = 6
MOST_DELETED, DELETED_SHARE = 4, 0.05


@long("Checking")
def check(fit: Fit, imputed: bool = False) -> Diagnosis:
    """`imputed` says that gaps in the fit's table were filled in."""
    with keeping_excerpts():
        own = registry.piece(fit.verb, "checks")(fit)
        if isinstance(own, Diagnosis):
            return replace(own, findings=[_of_derived(fit, finding) for finding in own])
        case = Case(fit, imputed)
        own = scale.reconsidered(case, own)
        findings = _in_order(_shared(case, own), own)
        findings = [replace(_offered(case, finding), fit=fit) for finding in findings]
    notes = []
    if fit.sample.census.used > EXCERPT_ROWS:
        notes.append(
            f"Patterns are judged, and mends tried, on about {EXCERPT_ROWS:,} rows drawn at random. Every "
            "row "
            "is searched for extreme residuals and influence."
        )
    return Diagnosis(fit.formula, findings, notes)


def _shared(case: Case, own: Sequence[Finding]) -> list[Finding]:
    """The checks of table, response and structure, which do not depend on the family."""
    fit, concerns = case.fit, {finding.code: finding for finding in own if finding.status == "concern"}
    found = [table.missing_code(case), table.duplicates(case), table.leak(case)]
    if not isinstance(fit, Response | CategoryFit) or fit.verb == "tree":
        return found
    outliers = concerns["outlier"].rows if "outlier" in concerns else ()
    outliers = outliers if len(outliers) <= _cap(fit) else ()
    curve = next((finding for finding in own if finding.code == "nonlinearity"), None)
    found += [response(case, outliers), *glm_form.findings(case, curve)]
    dependent = bool(getattr(fit, "groupings", ())) and not getattr(fit, "independent", False)
    dependent = dependent or bool(fit.options().get("correlation"))
    codes = ["grouping"] if dependent else ["grouping", "non_stationary", "autocorrelation"]
    if fit.verb == "robust":  # rows that it gives no weight say nothing of its errors
        outliers = next((finding.rows for finding in own if finding.code == "outlier"), ())
    structure = Structure(case, outliers)
    if (
        not fit.estimation.converged
        or fit.estimation.exact
        or structure.trial.exact
        or structure.trial.df < LEAST_DF
    ):
        reason = "The fit is exact or did not converge, or there are too few rows."
        return found + [skipped(code, reason) for code in codes]
    in_time = [] if dependent else series.findings(structure)
    serial = any(finding.status == "concern" for finding in in_time)
    found.append(groups.grouping(structure, serial))
    if "overdispersion" in concerns:
        found.append(groups.with_units(structure, concerns["overdispersion"]))
    if fit.verb == "mixed":
        found.append(groups.random_slope(structure))
    rival = "the outliers" if "outlier" in concerns else ""
    if "nonlinearity" in concerns and series.is_sorted_by_a_predictor(structure):
        rival = "the missing curve"
    reshaped = any(one.code in FORMS and isinstance(one.mend, Update) for one in [*found, *own])
    return found + [_behind_rivals(finding, rival, reshaped) for finding in in_time]


def _behind_rivals(finding: Finding, rival: str, reshaped: bool) -> Finding:
    """An order of the rows that may mean nothing must not hide a fault of the model itself."""
    if finding.values.get("timely", True):
        return finding
    if reshaped and abs(finding.statistic) < WEAK_ORDER:
        rival = rival or "the form of the model"
    return finding.put_off(rival) if rival else finding


def _in_order(shared: Sequence[Finding], own: Sequence[Finding]) -> list[Finding]:
    """The root causes first, and then the family's own findings in its own order."""
    by_code = {finding.code: finding for finding in shared}
    roots = [by_code[code] for code in ROOTS if code in by_code]
    rest = [by_code.get(one.code, one) for one in own if one.code not in ROOTS or one.code not in by_code]
    rest.sort(key=_only_describes_the_errors)
    root = next((finding for finding in roots if finding.status == "concern"), None)
    return [
        finding.put_off(ROOTS[root.code])
        if root and finding is not root and finding.status == "concern" and finding.code not in STANDING
        else finding
        for finding in [*roots, *rest]
    ]


def _only_describes_the_errors(finding: Finding) -> bool:
    """With nothing to change, it must not stand before a fault that biases the fit or has a mend."""
    shape = finding.status == "concern" and finding.code in ("heteroscedasticity", "non_normality")
    return shape and isinstance(finding.mend, Plot | str)


def _offered(case: Case, finding: Finding) -> Finding:
    """A mend is offered only once it has been run, and if it deletes rows, only within the cap."""
    fit, mend = case.fit, finding.mend
    if finding.status != "concern":
        return finding
    if isinstance(mend, Without) and finding.code not in ROOTS:
        deleted = len({*fit.omitted, *mend.earlier, *mend.rows})
        if deleted <= _cap(fit):
            return finding
        remedy = f"Leaving these out would make {count(deleted, 'row')} deleted, too many to pass for slips. "
        if fit.verb == "lm" and (robust := case.first_sound(refit(fit, verb="robust"))):
            remedy += (
                "Find what they have in common. For a fit that describes the other rows, and keeps these:"
            )
            return replace(finding, remedy=remedy, mend=robust)
        return replace(finding, remedy=f"{remedy}Find what they have in common:", mend=Plot("diagnostics"))
    if isinstance(mend, Refit) and mend.imputed and not case.can_impute(mend):
        return replace(finding, remedy="See what the missing rows have in common:", mend="ab.missing(data)")
    if isinstance(mend, Refit) and (mend.imputed or mend.then):
        return finding
    if isinstance(mend, Refit | Update | WithCovariance) and case.small and not case.tried(mend):
        remedy = "The usual mend was tried on these data, and failed or left a coefficient undefined."
        return replace(finding, remedy=remedy, mend="")
    return finding


def _cap(fit: Fit) -> float:
    return max(MOST_DELETED, DELETED_SHARE * fit.sample.census.total)


def _of_derived(fit: Fit, finding: Finding) -> Finding:
    """The finding is that of one imputation, and its mend is for them all."""
    if isinstance(fit, Derived) and isinstance(finding.mend, Refit):
        return replace(finding, mend=replace(finding.mend, imputed=True))
    return replace(finding, fit=fit)
