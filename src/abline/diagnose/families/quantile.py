"""The checks of a quantile fit. It assumes only that each row falls below it with the same chance."""

from dataclasses import replace

import numpy as np

from abline.diagnose import additive, patterns
from abline.diagnose.conclusions import effect_of, quiet_refit
from abline.diagnose.excerpt import excerpt, largest
from abline.diagnose.general import collinearity, missing_rows, skipped
from abline.diagnose.mends import WithCovariance, Without, refit, spelt
from abline.diagnose.remedies import SOUND
from abline.diagnose.trial import Trial, trial_of
from abline.formula.design import Batch
from abline.inference.covariance import HAC
from abline.models.quantile.fit import QuantileFit
from abline.results.finding import Finding, Mend
from abline.results.wording import listing, number

NOT_ASSUMED = {
    "outlier": "Only the side of the fit that a row is on matters, not how far off it is.",
    "heteroscedasticity": "A quantile fit and its standard errors allow for unequal spread.",
    "non_normality": "A quantile fit assumes no shape for the errors.",
}
LEAST_BEYOND = 10  # rows on the thinner side
LEVERAGE, USUAL_LEVERAGES, MOST_SUSPECTS = 0.2, 5, 10
MOVED = 2.0  # standard errors


def findings(fit: QuantileFit) -> list[Finding]:
    rows = excerpt(fit, additive.EXCERPT_ROWS)
    below = fit.below(rows.batch)
    if min((below[rows.drawn] == side).sum() for side in (0, 1)) < LEAST_BEYOND:
        reason = "Too few rows lie on one side of the fit."
        found = [skipped("nonlinearity", reason), skipped("autocorrelation", reason)]
    else:
        trial = replace(trial_of(fit, rows), y=below - fit.tau)
        curve = patterns.curvature(trial)
        if not isinstance(curve, str) and curve.matters and curve.mend:
            trial = curve.mend(trial)
        found = [_nonlinearity(fit, curve), _autocorrelation(fit, trial)]
    unneeded = [skipped(code, reason) for code, reason in NOT_ASSUMED.items()]
    return [_influence(fit), *found, collinearity(fit), missing_rows(fit), *unneeded]


def _nonlinearity(fit: QuantileFit, curve: patterns.Pattern | str) -> Finding:
    if isinstance(curve, str):
        return skipped("nonlinearity", curve)
    finding = Finding(
        "nonlinearity",
        "clear",
        "score tests of added curves and interactions, Bonferroni-adjusted",
        f"About {100 * fit.tau:g}% of the rows are below the fit throughout.",
        f"p < {patterns.LEVEL} and one explains {patterns.CURVE_SHARE:.0%} of which side rows are on",
        curve.statistic,
        curve.p_value,
    )
    if not curve.matters:
        return finding
    call: Mend | str
    advice, call = "Add a curve:", 'fit.plot("calibration")'
    if curve.shape == "interaction":
        advice, call = "Add their interaction:", refit(fit, spelt(fit, add=":".join(curve.terms)))
    elif not curve.terms:
        advice = "Transform the response, or add curves. To see the shape:"
    elif curve.shape == "square":
        call = refit(fit, spelt(fit, add=f"I({curve.terms[0]}^2)"))
    else:
        call = refit(fit, spelt(fit, swaps={curve.terms[0]: f"ns({curve.terms[0]}, df = 4)"}))
    return replace(
        finding,
        status="concern",
        message=f"The share of rows below the fit varies with {listing(curve.terms) or 'the fitted values'}, "
        f"so the fit is not the {fit.predictor.estimand} everywhere.",
        terms=curve.terms,
        remedy=advice,
        mend=call,
    )


def _autocorrelation(fit: QuantileFit, trial: Trial) -> Finding:
    run = patterns.serial_correlation(trial)
    if isinstance(run, str):
        return skipped("autocorrelation", run)
    finding = Finding(
        "autocorrelation",
        "clear",
        "correlation of the sides that neighbouring rows are on",
        SOUND["autocorrelation"],
        f"p < {patterns.LEVEL} and its size is {patterns.CORRELATION} or more",
        run.statistic,
        run.p_value,
    )
    if not run.matters:
        return finding
    if fit.covariance.dependent_rows:
        return replace(finding, message=f"It is there, but the {fit.estimates.covariance} allow for it.")
    return replace(
        finding,
        status="concern",
        message=f"The signs of neighbouring residuals have a correlation of {run.statistic:.2f}, "
        f"so the standard errors are probably too {'small' if run.size > 0 else 'large'}.",
        remedy="If the rows come in groups, use cluster=. If they are in order of time:",
        mend=WithCovariance(HAC()),
    )


def _influence(fit: QuantileFit) -> Finding:
    """A row with far-off predictors can capture a quantile fit."""
    least = max(LEVERAGE, min(USUAL_LEVERAGES * fit.estimates.basis.rank / fit.sample.census.used, 0.9))

    def suspects(batch: Batch) -> np.ndarray:
        leverage = fit.leverage(batch)
        return np.array([batch.positions, leverage])[:, leverage > least]

    positions, leverage = np.hstack(list(fit.sample.map(suspects, repeated=False)))
    rows = positions[largest(leverage, MOST_SUSPECTS)].astype(int).tolist()
    method, threshold = (
        "refit without rows of high leverage",
        f"a coefficient moves {MOVED:g} standard errors",
    )
    finding = Finding("influence", "clear", method, "No row of high leverage decides the fit.", threshold)
    if not rows or (other := quiet_refit(fit, rows)) is None:
        return finding
    if other.estimates.names == fit.estimates.names:
        with np.errstate(divide="ignore", invalid="ignore"):
            moves = np.abs(other.estimates.values - fit.estimates.values) / other.estimates.se
        if not (moves > MOVED).any() and other.estimates.basis.rank == fit.estimates.basis.rank:
            return finding
    one = len(rows) == 1
    return replace(
        finding,
        status="concern",
        message=f"{'Row' if one else 'Rows'} {listing(fit.sample.source.row_names(rows))} "
        f"{'has leverage' if one else 'have leverage up to'} {number(leverage.max(), 2)}. Without "
        f"{'it' if one else 'them'}, {effect_of(fit, other)}",
        statistic=float(leverage.max()),
        rows=rows,
        remedy="Quantile fits do not resist outliers in the predictors. Check the values, use ab.robust, or:",
        mend=Without(rows, "influence"),
    )
