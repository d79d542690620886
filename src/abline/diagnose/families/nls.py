"""The checks of a nonlinear fit: the usual ones, and whether the data can tell its parameters apart."""

from dataclasses import replace

import numpy as np

from abline.diagnose import additive
from abline.diagnose.correlated import allowed_for, clustering, usual_findings
from abline.diagnose.mends import Plot, refit
from abline.diagnose.symptoms import as_symptom
from abline.models.nls.fit import NonlinearFit
from abline.models.nls.mixed_fit import NonlinearMixedFit
from abline.results.finding import Finding
from abline.results.wording import listing

CORRELATION = 0.99
PRECISE_ANYWAY = 3.0  # |t|


def findings(fit: NonlinearFit | NonlinearMixedFit) -> list[Finding]:
    own = {"collinearity": lambda _: _entanglement(fit), "nonlinearity": _lack_of_fit}
    if isinstance(fit, NonlinearMixedFit):
        usual = [*usual_findings(fit, {}, fit.effects.groups.numbers)[0].values(), _singular(fit)]
        own["heteroscedasticity"] = lambda found: _unequal_spread(found, fit)
    else:
        usual = additive.findings(fit)
    first = next((found.code for found in usual if found.status == "concern"), "")
    if first == "nonlinearity":  # rows that the wrong curve misses are not at fault
        usual = [as_symptom(one, first) if one.code in ("outlier", "influence") else one for one in usual]
    return [own.get(found.code, lambda same: same)(found) for found in usual]


def _unequal_spread(found: Finding, fit: NonlinearMixedFit) -> Finding:
    if found.status != "concern":
        return found
    call = clustering(fit)
    last = "Or use standard errors that allow for it:" if call else "See:"
    remedy = f"Take logarithms of both sides, or give weights=. {last}"
    return allowed_for(replace(found, remedy=remedy, mend=call or Plot("residuals")), fit)


def _singular(fit: NonlinearMixedFit) -> Finding:
    method, threshold = "rank of the effects' covariance", "a variance is zero or a correlation is ±1"
    remark = next((remark for remark in fit.remarks if remark.code == "singular"), None)
    if remark is None:
        return Finding(
            "singular", "clear", method, "Every variance component is inside its range.", threshold
        )
    part = fit.effects.part
    varying = tuple(name for name, sd in zip(part.names, fit.effects.sd, strict=True) if sd)
    simpler = replace(part, names=varying, correlated=part.correlated and varying != part.names)
    return Finding(
        "singular",
        "concern",
        method,
        f"The random parameters are more than the data can support: {remark.values['cause']}.",
        threshold,
        remedy="Keep them if the design calls for it. Otherwise simplify:",
        mend=refit(fit, random=str(simpler) if varying else None),
    )


def _lack_of_fit(found: Finding) -> Finding:
    if found.status != "concern":
        return found
    along = listing(found.terms) or "the fitted values"
    return replace(
        found,
        message=f"The formula misses the shape of the data along {along}: it is too high in some ranges and "
        "too low in others. The parameters then do not mean what they should.",
        remedy="See where it misses, and try other start values or another curve:",
        mend=Plot("fit"),
    )


def _entanglement(fit: NonlinearFit | NonlinearMixedFit) -> Finding:
    method = "correlations of the estimates"
    threshold = f"one is over {CORRELATION} and a parameter of the pair is imprecise"
    root, estimates = fit.estimates.basis.root, fit.estimates
    units = root / np.maximum(np.linalg.norm(root, axis=1, keepdims=True), 1e-300)
    sizes = np.abs(np.triu(units @ units.T, 1))
    vague = np.abs(estimates.values) < PRECISE_ANYWAY * estimates.se
    harmful = sizes * (vague | vague[:, None])
    if harmful.max() <= CORRELATION:
        message = "No two estimates are both imprecise and nearly interchangeable."
        return Finding("collinearity", "clear", method, message, threshold, float(sizes.max()))
    pair = [estimates.names[k] for k in np.unravel_index(np.argmax(harmful), sizes.shape)]
    return Finding(
        "collinearity",
        "concern",
        method,
        f"The estimates of {listing(pair)} have a correlation of {harmful.max():.4f} in size: a change in "
        "one makes up for a change in the other, and their symmetric intervals may mislead.",
        threshold,
        float(harmful.max()),
        terms=pair,
        remedy="Centre the predictors, or gather data over a wider range. For better intervals:",
        mend="fit.profile()" if isinstance(fit, NonlinearFit) else "fit.bootstrap(200)",
    )
