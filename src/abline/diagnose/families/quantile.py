"""The checks of a quantile fit. It assumes only that each row falls below it with the same chance."""

from dataclasses import replace

import numpy as np

from abline.diagnose import patterns
from abline.diagnose.conclusions import effect_of, quiet_refit
from abline.diagnose.excerpt import EXCERPT_ROWS, excerpt, largest
from abline.diagnose.general import collinearity, missing_rows, skipped
from abline.diagnose.mends import Plot, Without, refit, spelt
from abline.diagnose.trial import trial_of
from abline.formula.design import Batch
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
    rows = excerpt(fit, EXCERPT_ROWS)
    below = fit.below(rows.batch)
    if min((below[rows.drawn] == side).sum() for side in (0, 1)) < LEAST_BEYOND:
        reason = "Too few rows lie on one side of the fit."
        found = [skipped("nonlinearity", reason)]
    else:
        trial = replace(trial_of(fit, rows), y=below - fit.tau)
        found = [_nonlinearity(fit, patterns.curvature(trial))]
    unneeded = [skipped(code, reason) for code, reason in NOT_ASSUMED.items()]
    return [_influence(fit), *found, collinearity(fit), missing_rows(fit), *unneeded]


def _nonlinearity(fit: QuantileFit, curve: patterns.Pattern | str) -> Finding:
    if isinstance(curve, str):
        return skipped("nonlinearity", curve)
    finding = Finding(
        "nonlinearity",
        "clear",
        "score tests of added curves and interactions, Bonferroni-adjusted",
        f"The share of rows below the fit was not found to stray from {100 * fit.tau:g}% anywhere.",
        f"p < {patterns.LEVEL} and one explains {patterns.CURVE_SHARE:.0%} of which side rows are on",
        curve.statistic,
        curve.p_value,
    )
    if not curve.matters:
        return finding
    call: Mend | str
    advice, call = "Add a curve:", Plot("calibration")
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
