"""The checks of a GLS fit, which ask whether its normalised residuals are independent and alike."""

from dataclasses import replace
from functools import partial

import numpy as np

from abline.diagnose import patterns
from abline.diagnose.correlated import SERIAL_THRESHOLD, allowed_for, clustering, usual_findings
from abline.diagnose.general import skipped
from abline.diagnose.mends import Plot, WithCovariance, refit
from abline.formula.design import Batch
from abline.formula.syntax import Name
from abline.inference.covariance import HC, Covariance
from abline.models.gls.autocorrelation import correlations, sorted_residuals
from abline.models.gls.fit import GlsFit
from abline.numerics import tails
from abline.results.finding import Finding, Mend

LAGS = 5
LEAST_PAIRS = 10


def findings(fit: GlsFit) -> list[Finding]:
    skip = dict.fromkeys(("outlier", "influence"), "In a random walk a large step is part of the series.")
    found, cleaned = usual_findings(fit, skip if fit.walks else {}, partial(_neighbourhoods, fit))
    if not fit.independent:
        found["autocorrelation"] = allowed_for(_leftover_correlation(cleaned), fit)
    if found["heteroscedasticity"].status == "concern":
        found["heteroscedasticity"] = _with_variance_advice(fit, found["heteroscedasticity"])
    return sorted(found.values(), key=lambda finding: finding.status != "concern")


def _neighbourhoods(fit: GlsFit, batch: Batch) -> np.ndarray:
    places = np.argsort(fit.arrangement.order)[fit.rows.places(batch)]
    if fit.structure.correlation == "exchangeable":
        return fit.arrangement.numbers[places]
    ordered = np.sort(places)
    return np.cumsum(np.diff(ordered, prepend=-2) > 1)[np.searchsorted(ordered, places)]


def _leftover_correlation(fit: GlsFit) -> Finding:
    found, pairs = correlations(sorted_residuals(fit)[1], fit.arrangement.numbers, LAGS)
    found, pairs = found[pairs >= LEAST_PAIRS], pairs[pairs >= LEAST_PAIRS]
    if not len(found):
        return skipped("autocorrelation", "There are too few rows.")
    worst = int(np.argmax(np.abs(found) * np.sqrt(pairs)))
    size = float(found[worst])
    p_value = min(float(tails.two_sided(size * np.sqrt(pairs[worst]), np.inf)) * len(found), 1.0)
    method = f"autocorrelation of the normalised residuals at lags up to {len(found)}, Bonferroni-adjusted"
    clear = Finding(
        "autocorrelation",
        "clear",
        method,
        "No correlation was found beyond the model's.",
        SERIAL_THRESHOLD,
        size,
        p_value,
    )
    if p_value >= patterns.LEVEL or abs(size) < patterns.CORRELATION:
        return clear
    message = (
        f"Normalised residuals at lag {worst + 1} still have a correlation of {size:.2f}, so the correlation "
        "structure does not fit and the standard errors are in doubt."
    )
    call: Mend | str
    if fit.walks:
        if fit.covariance.dependent_rows:
            return replace(
                clear,
                message=f"They are correlated, but the {fit.covariance.name} standard errors allow for it.",
            )
        time = fit.options().get("time")

        advice, call = (
            "Use standard errors that allow for it:",
            WithCovariance(Covariance.of("HAC", time=time)),
        )
    elif fit.structure.correlation == "exchangeable":
        advice, call = "If each group's rows are in order of time, try:", refit(fit, correlation="ar1")
    elif call := clustering(fit):
        advice = "Groups with their own levels or trends call for ab.mixed. Or use robust standard errors:"
    else:
        advice, call = "Look for a season or a trend to add to the formula:", Plot("autocorrelation")
    return replace(clear, status="concern", message=message, remedy=advice, mend=call)


def _with_variance_advice(fit: GlsFit, finding: Finding) -> Finding:
    if fit.walks:  # the first row has leverage 1, which HC3 cannot take
        return replace(
            finding, remedy="Use standard errors that allow for it:", mend=WithCovariance(HC("HC1"))
        )
    factors = [term for term in finding.terms if term in fit.sample.design.layout.factors]
    if (
        fit.variances is None
        and factors
        and isinstance(node := fit.sample.design.variables[factors[0]], Name)
    ):
        return replace(finding, remedy="Give each level its variance:", mend=refit(fit, variance=node.name))
    fitted = fit.fitted[np.isfinite(fit.fitted)]
    if fit.variances is None and not factors and fitted.min() > 0 and fitted.max() > 1.5 * fitted.min():
        advice = "Let the variance be a power of the mean:"
        return replace(finding, remedy=advice, mend=refit(fit, variance="power"))
    if fit.independent:
        return finding
    if call := clustering(fit):
        return replace(finding, remedy="Use standard errors that allow for it:", mend=call)
    advice = "Look at the pattern, and give weights= or transform the response:"
    return replace(finding, remedy=advice, mend=Plot("residuals"))
