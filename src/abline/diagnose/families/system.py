"""Checks of a system: those of each equation, gathered under each code."""

from dataclasses import replace

from abline.diagnose import additive, series
from abline.diagnose.case import Case
from abline.diagnose.families import iv
from abline.diagnose.general import missing_rows
from abline.diagnose.mends import Without, whole_call
from abline.diagnose.structure import Structure
from abline.models.iv.fit import IvFit
from abline.models.system.fit import SystemFit
from abline.models.system.member import EquationFit
from abline.results.finding import Finding
from abline.results.wording import listing


def findings(fit: SystemFit | EquationFit) -> list[Finding]:
    if isinstance(fit, EquationFit):
        return [*_of_equation(fit), missing_rows(fit.system)]
    by_code: dict[str, dict[str, Finding]] = {}
    for name, equation in fit.equations.items():
        for finding in _of_equation(equation):
            by_code.setdefault(finding.code, {})[name] = finding
    return [*map(_gathered, by_code.values()), missing_rows(fit)]


def _of_equation(fit: EquationFit) -> list[Finding]:
    single = fit.single
    if isinstance(single, IvFit) and single.first.roles.endogenous:
        own = [_by_iv(finding, single) for finding in iv.instrument_findings(single)]
        found = [*own, *iv.residual_findings(fit, single)]
    else:
        found = additive.findings(fit)
    found += [own for own in series.findings(Structure(Case(fit))) if own.code == "autocorrelation"]
    return [finding for finding in found if finding.code != "missing_rows"]


def _by_iv(finding: Finding, single: IvFit) -> Finding:
    """What only `iv` offers is reached by fitting the equation alone."""
    if finding.status != "concern":
        return finding
    member = "anderson_rubin()" if finding.code == "weak_instruments" and single.rss else "diagnostics()"
    return replace(finding, mend=replace(whole_call(single, "iv", contrasts=None), then=member))


def _gathered(found: dict[str, Finding]) -> Finding:
    """The equations at fault or, if none is, those that could be checked."""
    status = next(s for s in ("concern", "clear", "skipped") if any(f.status == s for f in found.values()))
    shown = {name: f for name, f in found.items() if f.status == status or status != "concern"}
    first = next(finding for finding in shown.values() if finding.status == status)
    rows = list(dict.fromkeys(row for finding in shown.values() for row in finding.rows))
    messages: dict[str, list[str]] = {}
    for name, finding in shown.items():
        messages.setdefault(finding.message, []).append(name)
    return replace(
        first,
        message=" ".join(f"In {listing(names)}: {message}" for message, names in messages.items()),
        rows=rows,
        terms=[f"{name}_{term}" for name, finding in shown.items() for term in finding.terms],
        mend=Without(rows, first.code) if isinstance(first.mend, Without) else first.mend,
    )
