"""Checks of a fit by instrumental variables."""

import math
from dataclasses import replace

import numpy as np

from abline.diagnose import additive, patterns
from abline.diagnose.excerpt import EXCERPT_ROWS, excerpt
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot
from abline.diagnose.remedies import METHODS
from abline.diagnose.symptoms import as_symptom
from abline.diagnose.trial import MOST_COLUMNS, Trial, trial_of
from abline.models.fit import ResponseFit
from abline.models.iv.evidence import WEAK, residual_effects
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import INSTRUMENTS, endogenous_names, excluded_names
from abline.results.errors import AblineError
from abline.results.finding import Finding
from abline.results.wording import listing, number, p_value

DISAGREEMENT_LEVEL = 0.01
DISAGREEMENT_SIZE = (
    0.01  # the instruments' effect on the residuals, squared, over that on the endogenous columns
)


def findings(fit: IvFit) -> list[Finding]:
    found = [*instrument_findings(fit), *residual_findings(fit, fit)]
    return sorted(found, key=lambda finding: finding.status != "concern")


def instrument_findings(fit: IvFit) -> list[Finding]:
    return [_weakness(fit), _disagreement(fit)]


def residual_findings(fit: ResponseFit, stages: IvFit) -> list[Finding]:
    """The usual checks of `fit`, but that curves are sought only in what is exogenous."""
    usual = additive.findings(fit, skip={"nonlinearity": ""})
    curve = _curvature(stages)
    causes = dict.fromkeys(
        ("heteroscedasticity", "non_normality"), curve.code if curve.status == "concern" else ""
    )
    if stages.evidence.weak and not stages.estimates.basis.aliases:
        causes["collinearity"] = "weak_instruments"  # the fitted values then follow the exogenous columns
    usual = [_in_the_second_stage(f) if f.code == "collinearity" else f for f in usual]
    return [curve if f.code == curve.code else as_symptom(f, causes.get(f.code, "")) for f in usual]


def _in_the_second_stage(finding: Finding) -> Finding:
    """The inflation is among the first stage's fitted values, and need not be among the data's columns."""
    if finding.status != "concern" or not np.isfinite(finding.statistic):
        return finding
    message = (
        f"In the second stage, the other predictors largely determine {listing(finding.terms)}, which makes "
        f"standard errors up to {number(finding.statistic**0.5, 2)} times as large. Either the predictors "
        "are alike, or the instruments add little to them. A real effect can look like none."
    )
    return replace(finding, message=message)


def _weakness(fit: IvFit) -> Finding:
    evidence, names = fit.evidence, endogenous_names(fit.sample, fit.first)
    method, threshold, f = "first-stage F", f"it is below {WEAK:g}", number(evidence.weakest, 3)
    if len(names) > 1:
        method += ", for each endogenous column and for their worst combination"
    if not evidence.weak:
        message = f"The instruments are strong enough: the first-stage F is {f}."
        return Finding("weak_instruments", "clear", method, message, threshold, evidence.weakest)
    weak = [name for name, test in zip(names, evidence.strength, strict=True) if test.statistic < WEAK]
    what = f"barely move {listing(weak)}" if weak else f"cannot tell {listing(names)} apart"
    try:
        fit.anderson_rubin()
        call = "fit.anderson_rubin()"
    except AblineError:
        call = 'fit.with_vcov("classical").anderson_rubin()' if fit.rss else "fit.diagnostics()"
    return Finding(
        "weak_instruments",
        "concern",
        method,
        f"The excluded instruments ({listing(excluded_names(fit.sample, fit.first))}) {what}: the "
        f"first-stage F is {f}. The estimates lean towards those of ordinary least squares, and their "
        "intervals are too narrow.",
        threshold,
        evidence.weakest,
        terms=weak or names,
        remedy="Find stronger instruments, and report the confidence set that holds with weak ones:",
        mend=call,
    )


def _disagreement(fit: IvFit) -> Finding:
    test, code = fit.evidence.overidentification, "invalid_instruments"
    if math.isnan(test.statistic):
        reason = "There are no spare instruments, so their validity cannot be tested."
        return skipped(code, "The residuals are too few or too small to test this." if test.df else reason)
    first = fit.first
    explained = np.square(first.effects[:, :-1]).sum(axis=0)
    strength = (explained / (explained + fit.products.diagonal()[:-1])).min()
    size = np.square(residual_effects(fit)).sum() / fit.rss / strength
    threshold = f"p < {DISAGREEMENT_LEVEL} and the disagreement is over a tenth of a standardised coefficient"
    clear = Finding(
        code,
        "clear",
        f"{test.method} test of the spare instruments",
        f"The instruments give somewhat different estimates ({p_value(test.p_value)}), which is short of a "
        "concern."
        if test.p_value < 0.05
        else "No disagreement among the instruments was found, though they could all be wrong together.",
        threshold,
        test.statistic,
        test.p_value,
    )
    if test.p_value >= DISAGREEMENT_LEVEL or size < DISAGREEMENT_SIZE:
        return clear
    names = excluded_names(fit.sample, first)
    return replace(
        clear,
        status="concern",
        message=f"The instruments ({listing(names)}) point to different estimates. Some affect "
        f"{fit.sample.design.response} by another path, or the effect differs among the rows that each "
        "moves.",
        terms=names,
        remedy="Fit with each instrument alone, and make any doubtful one a predictor too. The tests are in:",
        mend="fit.diagnostics()",
    )


def _curvature(fit: IvFit) -> Finding:
    """Residuals are related to an endogenous predictor by assumption, so a curve in one would
    mean nothing.
    """
    code, basis, design = "nonlinearity", fit.estimates.basis, fit.sample.design
    if not fit.rss or fit.df_residual < additive.LEAST_DF or basis.rank > MOST_COLUMNS:
        return skipped(code, "The fit is exact, or has too few rows or too many columns for this.")
    rows = excerpt(fit, EXCERPT_ROWS)
    batch, subject, exogenous = rows.batch, trial_of(fit, rows).subject, design.layouts[INSTRUMENTS].kinds
    subject = replace(
        subject,
        numbers={name: values for name, values in subject.numbers.items() if name in exogenous},
        factors={name: codes for name, codes in subject.factors.items() if name in exogenous},
        fitted=fit.estimates.times(projected := fit.first.projected(batch)),
    )
    scale = np.ones(len(batch)) if batch.weights is None else np.sqrt(batch.weights)
    pattern = patterns.curvature(
        Trial(subject, basis.whiten(projected), fit.residual(batch), scale, rows.drawn)
    )
    if isinstance(pattern, str):
        return skipped(code, pattern)
    method, size = METHODS[code]
    evidence = f"p < {patterns.LEVEL} and {size}", pattern.statistic, pattern.p_value
    if not pattern.matters:
        return Finding(
            code, "clear", method, "No missing curve in the exogenous variables was found.", *evidence
        )
    what = "An interaction of" if pattern.shape == "interaction" else "A curve in"
    return Finding(
        code,
        "concern",
        method,
        f"{what} {listing(pattern.terms) or 'the predicted values'} explains {pattern.size:.0%} of the "
        "residual variance, so the equation has the wrong form.",
        *evidence,
        terms=pattern.terms,
        remedy="Add it as a predictor and an instrument; an endogenous curve needs its own instrument:",
        mend=Plot("diagnostics"),
    )
