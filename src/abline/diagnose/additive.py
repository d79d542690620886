"""The usual checks, for any model of the form response = mean + error."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from abline.diagnose.bad_rows import AN_OUTCOME, are_an_outcome, influence_finding, outlier_finding
from abline.diagnose.causes import Causes, find_causes
from abline.diagnose.excerpt import EXCERPT_ROWS, Excerpt, excerpt
from abline.diagnose.general import collinearity, missing_rows, skipped
from abline.diagnose.remedies import METHODS, Writer
from abline.diagnose.trial import MOST_COLUMNS, Trial, trial_of
from abline.models.abilities import Deletion
from abline.models.fit import ResponseFit
from abline.models.linear import LinearFit, fit_linear
from abline.results.errors import AblineError
from abline.results.finding import Finding

RESIDUAL_CODES = (
    "outlier",
    "influence",
    "nonlinearity",
    "heteroscedasticity",
    "non_normality",
)
LEAST_DF = 4
FARTHEST = 1e6  # σ; beyond this an outlier costs the other rows' residuals their digits
NOUNS = {
    "outlier": "the outliers",
    "nonlinearity": "the missing curve",
    "heteroscedasticity": "the unequal spread",
    "non_normality": "the shape of the errors",
}


def findings(fit: ResponseFit, skip: Mapping[str, str] | None = None) -> list[Finding]:
    """The findings, the likeliest root cause first. `skip` gives the reason for each check left out."""
    skip = dict(skip or {})
    found = _residual_findings(fit, skip) | {
        "collinearity": skipped("collinearity", "") if "collinearity" in skip else collinearity(fit),
        "missing_rows": missing_rows(fit),
    }
    return [skipped(code, skip[code]) if code in skip else finding for code, finding in found.items()]


def _residual_findings(fit: ResponseFit, skip: Mapping[str, str]) -> dict[str, Finding]:
    try:
        rows = excerpt(fit, EXCERPT_ROWS)
        trial = trial_of(fit, rows)
    except AblineError as error:
        return {code: skipped(code, str(error)) for code in RESIDUAL_CODES}
    if trial.df < LEAST_DF or trial.exact:
        reason = (
            "The fit is exact."
            if trial.df >= LEAST_DF
            else "There are too few rows for the residuals to show this."
        )
        return {code: skipped(code, reason) for code in RESIDUAL_CODES}
    causes = _causes(fit, rows, trial, skip)
    outcome = are_an_outcome(fit, rows, causes.outliers.flagged)
    if outcome:
        causes = find_causes(trial, skip, trimming=False)
    writer = Writer(fit, rows, causes)
    order = [code for code in causes.order if code not in writer.cured[1:]]
    if "outlier" not in order:
        causes = replace(causes, bad=np.zeros_like(causes.bad))
    outlier, cleaned = outlier_finding(fit, rows, causes)
    if outcome:
        outlier = replace(outlier, message=AN_OUTCOME)
    found = {"outlier": outlier} | {
        code: writer.finding(code, cleaned) for code in METHODS if code not in skip
    }
    for code in causes.symptoms | set(writer.cured[1:]):
        cause = "the scale of the response" if code in writer.cured else NOUNS[order[0]]
        message = f"There are signs of this, but they come from {cause}."
        found[code] = found[code].cleared(message)
    if "influence" not in skip:
        found["influence"] = influence_finding(
            cleaned, rows if cleaned is fit else None, () if cleaned is fit else outlier.rows
        )
        if (
            found["influence"].rows
            and "nonlinearity" in order
            and _at_the_ends(fit, rows, found["influence"].rows)
        ):
            message = "The rows at the ends weigh heavily, but that is the missing curve."
            found["influence"] = found["influence"].cleared(message)
    return {
        code: found.get(code) or skipped(code, skip[code])
        for code in dict.fromkeys([*order, *RESIDUAL_CODES])
    }


def _causes(fit: ResponseFit, rows: Excerpt, trial: Trial, skip: Mapping[str, str]) -> Causes:
    """If a vast outlier has swamped the residuals, look again from the fit without it, with it drawn in."""
    causes = find_causes(trial, skip)
    if not isinstance(fit, LinearFit) or fit.estimates.basis.rank > MOST_COLUMNS:
        return causes
    variance = fit.dispersion
    while causes.bad.any() and np.abs(causes.outliers.distance).max() > FARTHEST:
        cleaned = fit_linear(fit.sample.holding(rows.batch.take(np.flatnonzero(rows.drawn & ~causes.bad))))
        if not 0 < cleaned.dispersion < variance / 2:
            break
        variance, residual = cleaned.dispersion, cleaned.residual(rows.batch)
        excess = np.maximum(np.abs(residual) * trial.scale / (FARTHEST * np.sqrt(variance)), 1.0)
        subject = replace(trial.subject, fitted=cleaned.predictor.linear(rows.batch))
        causes = find_causes(replace(trial, subject=subject, y=residual / excess), skip)
        causes = replace(
            causes, outliers=replace(causes.outliers, distance=causes.outliers.distance * excess)
        )
    return causes


def _at_the_ends(fit: ResponseFit, rows: Excerpt, positions: Sequence[int]) -> bool:
    """Whether these rows are influential by their residuals more than by their leverage."""
    batch = rows.batch.take(np.flatnonzero(np.isin(rows.batch.positions, positions)))
    return bool(len(batch) and fit.able(Deletion).deletion(batch)["leverage"].max() < 0.5)
