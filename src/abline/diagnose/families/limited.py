"""The checks of a fit with zeros or limits: whether it has a finite maximum, and the right distribution."""

from dataclasses import replace
from typing import cast

import numpy as np

from abline.diagnose.bad_rows import influence_finding
from abline.diagnose.case import Case
from abline.diagnose.excerpt import Excerpt, excerpt
from abline.diagnose.families.limited_form import LEVEL, form_findings
from abline.diagnose.general import collinearity, missing_rows, skipped
from abline.diagnose.mends import refit
from abline.likelihood.limited import TwoPart
from abline.models.limited.fit import LimitedFit
from abline.numerics import tails
from abline.results.errors import AblineError
from abline.results.finding import Finding, Mend
from abline.results.remark import Remark
from abline.results.wording import number

ROWS = 10_000
EXTRA_VARIANCE = 0.1  # as a share of the Poisson's


def findings(fit: LimitedFit) -> list[Finding]:
    remarks = {remark.code: remark for remark in fit.remarks}
    if not fit.estimation.converged:
        message, more = "The fit did not converge, so there are no standard errors.", fit.model.max_iterations
        remedy, mend = "Simplify the model, or go on:", refit(fit, max_iterations=10 * more)
        stalled = Finding("convergence", "concern", "Newton's method", message, remedy=remedy, mend=mend)
        return [stalled, missing_rows(fit)]
    rows, found = excerpt(fit, ROWS), [_boundary(fit, remarks), _separation(fit)]
    if isinstance(fit.loss, TwoPart) and not fit.loss.ancillary:
        found.insert(0, _overdispersion(fit, rows))
    if fit.supremum.lost.any():
        found += [
            skipped(code, "The fit is not at a finite maximum.") for code in ("nonlinearity", "influence")
        ]
    else:
        found += [*form_findings(fit, rows), influence_finding(fit, rows)]
    return [*found, collinearity(fit), missing_rows(fit)]


def _boundary(fit: LimitedFit, remarks: dict[str, Remark]) -> Finding:
    """Whether the fit has fallen back to a simpler model."""
    method, threshold = "the limit of the likelihood", "the fit is that of a simpler model"
    if "no_excess_zeros" in remarks:
        message = "There are no more zeros than the counts give by themselves, so the zero part is idle."
        mend = refit(fit, verb="glm", family=fit.model.variant)
    elif "theta_infinite" in remarks:
        message = "θ is infinite: the counts vary no more than Poisson counts."
        mend = refit(fit, family="poisson")
    elif "theta_zero" in remarks:
        message = "θ is zero, so the count part's level has no finite estimate."
        if (rival := _as_good(fit)) is None:
            message += (
                " Its slopes and the predictions hold, and neither a plain nor a zero-inflated negative "
                "binomial was found to fit as well."
            )
            return Finding("boundary", "clear", method, message, threshold)
        remedy = (
            "This fits as well by AIC, and is finite. Its coefficients are for all the counts, zeros too:"
        )
        return Finding("boundary", "concern", method, message, threshold, remedy=remedy, mend=rival)
    elif "nothing_censored" in remarks:
        message, mend = "No row is at a limit, so nothing is censored.", refit(fit, verb="lm")
    else:
        return Finding("boundary", "clear", method, "The fit is not that of a simpler model.", threshold)
    return Finding("boundary", "concern", method, message, threshold, remedy="This fits as well:", mend=mend)


def _as_good(fit: LimitedFit) -> Mend | None:
    """A negative binomial whose zeros help to fix θ, if it fits as well."""
    case = Case(fit)
    for verb in ("glm", "zero_inflated"):
        mend = refit(fit, verb=verb, family="negative_binomial")
        other = case.tried(mend)
        if not case.small or not other or not np.isfinite(other.estimates.values).all():
            continue
        if other.glance()["aic"] <= case.small.glance()["aic"] + 2:
            return mend
    return None


def _separation(fit: LimitedFit) -> Finding:
    method, threshold = "the limit of the likelihood", "a coefficient has no finite estimate"
    found = [remark.values for remark in fit.remarks if remark.code == "separation"]
    if not found:
        return Finding("separation", "clear", method, "No term predicts the response perfectly.", threshold)
    return Finding(
        "separation",
        "concern",
        method,
        " ".join(str(values["story"]) for values in found),
        threshold,
        terms=[term for values in found for term in cast(list[str], values["terms"])],
        remedy="Merge rare levels, or leave the term out of that part. Likelihood ratios still test it:",
        mend='fit.with_vcov("classical").anova(2)' if fit.covariance.robust else "fit.anova(2)",
    )


def _overdispersion(fit: LimitedFit, rows: Excerpt) -> Finding:
    """Against the negative binomial, whose θ is on its boundary if the Poisson is right."""
    code, batch = "overdispersion", rows.batch.take(np.flatnonzero(rows.drawn))
    sample = fit.sample.holding(batch)
    try:
        plain = fit if rows.whole else fit.model.fit(sample, fit)
        wider = fit.model.changed(None, {"family": "negative_binomial"}).fit(sample)
    except AblineError as error:
        return skipped(code, str(error))
    if not (plain.estimation.converged and wider.estimation.converged):
        return skipped(code, "The negative binomial fit to compare it with did not converge.")
    inflation = 1.0 if batch.weights is None else batch.weights @ batch.weights / batch.weights.sum()
    statistic = max(plain.estimation.deviance - wider.estimation.deviance, 0.0) / inflation
    p_value, theta = float(tails.chi_squared_tail(statistic, 1)) / 2, wider.statistics()["theta"]
    typical = fit.tally.inner_total / fit.tally.inner_weight
    clear = Finding(
        code,
        "clear",
        "likelihood ratio against the negative binomial",
        "The counts vary about as much as the Poisson allows.",
        f"p < {LEVEL} and the variance is {EXTRA_VARIANCE:.0%} larger",
        statistic,
        p_value,
    )
    if p_value >= LEVEL or typical < EXTRA_VARIANCE * theta:
        return clear
    harm = "the coefficients can be biased"
    if not fit.covariance.robust:
        harm = f"the standard errors are too small, and {harm}"
    return replace(
        clear,
        status="concern",
        message=f"Even with the zeros allowed for, the counts vary more than Poisson counts (θ = "
        f"{number(theta, 3)}), so {harm}.",
        remedy="Allow for it:",
        mend=refit(fit, family="negative_binomial"),
    )
