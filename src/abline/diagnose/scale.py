"""Rows that are far out, and patterns, that are only a positive response on the wrong scale."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from abline.diagnose.case import Case
from abline.diagnose.conclusions import quiet_refit
from abline.diagnose.formulas import in_logarithms
from abline.diagnose.mends import Plot, refit
from abline.diagnose.remedies import ON_ANOTHER_SCALE, WITH_THE_PREDICTORS
from abline.diagnose.response import is_normal
from abline.models.fit import Fit, ResponseFit
from abline.results.finding import Finding

DECISIVE = 10.0  # in deviance
SHAPES = ("nonlinearity", "heteroscedasticity", "non_normality")
FAR = 3.5  # standard deviations


def reconsidered(case: Case, findings: Sequence[Finding]) -> Sequence[Finding]:
    """Before rows are deleted, or a pattern is left without a mend, logarithms get their turn."""
    fit = case.fit
    codes = ("influence",) if fit.verb == "quantile" else ("outlier", *SHAPES)
    first = next((own for own in findings if own.status == "concern" and own.code in codes), None)
    if first is None or not isinstance(fit, ResponseFit) or not case.small or not _is_open(fit, first):
        return findings
    if (formula := in_logarithms(fit, case.batch)) is None:
        return findings
    mend = refit(fit, formula)
    if not isinstance(logged := case.tried(mend), ResponseFit):
        return findings
    pair = [case.small, logged]
    if fit.verb in ("robust", "quantile"):  # it has no likelihood, so least squares judges between the scales
        pair = [case.tried(refit(fit, own, "lm")) for own in (case.formula, formula)]  # type: ignore[misc]
    if not all(pair) or _gain(*pair) < DECISIVE:
        return findings
    remedy = ON_ANOTHER_SCALE.format(logged.sample.design.response)
    if logged.estimates.names != case.small.estimates.names:
        remedy = f"{WITH_THE_PREDICTORS} {remedy}"
    if first.code != "outlier":
        return [replace(own, remedy=remedy, mend=mend) if own is first else own for own in findings]
    residual = np.abs(logged.sample.per_row(logged.normalised_residual))
    far = np.count_nonzero(residual > FAR * np.nanmedian(residual) / 0.6745)
    if 2 * far > len(first.rows) and not _suits_the_rest(case, pair, first.rows):
        return findings
    message = (
        f"Some values of {fit.sample.design.response} lie far from the fit, but need be no errors: in "
        "logarithms the model suits all the rows far better."
    )
    scale = Finding(
        "nonlinearity",
        "concern",
        "likelihood of the same model in logarithms",
        message,
        remedy=remedy,
        mend=mend,
    )
    rest = [own for own in findings if own.code != scale.code]
    put_off = ("outlier", "influence", *SHAPES)
    return [
        scale,
        *(
            own.put_off("the scale") if own.status == "concern" and own.code in put_off else own
            for own in rest
        ),
    ]


def _is_open(fit: Fit, finding: Finding) -> bool:
    """A linear model's own checks have tried every simple power already, but only without the outliers."""
    if fit.verb in ("lm", "robust", "quantile"):
        return finding.code not in SHAPES
    normal = fit.verb in ("gls", "mixed", "gam") and is_normal(fit)
    return normal and (finding.code != "nonlinearity" or isinstance(finding.mend, Plot))


def _suits_the_rest(case: Case, pair: Sequence[Fit], outliers: Sequence[int]) -> bool:
    """Whether the other rows by themselves call for logarithms, as they would not beside a mere slip."""
    if case.small is not case.fit:
        return False
    plain, other = (quiet_refit(fit, outliers) for fit in pair)
    return bool(plain and other and _gain(plain, other) > max(DECISIVE, len(case.batch) / 4))


def _gain(fit: Fit, logged: Fit) -> float:
    """With the Jacobian, which REML has once for each residual degree of freedom."""
    rows = logged.sample.census.used
    share = 1 - logged.estimates.basis.rank / rows if logged.statistics().get("reml") else 1.0
    jacobian = share * logged.sample.total(lambda batch: float(batch.y.sum()))
    return 2 * (logged.glance()["loglik"] - jacobian - fit.glance()["loglik"])
