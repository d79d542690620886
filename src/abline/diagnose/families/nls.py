"""The checks of a nonlinear fit: the usual ones, and whether the data can tell its parameters apart."""

from dataclasses import replace

import numpy as np

from abline.diagnose import additive
from abline.models.nls.fit import NonlinearFit
from abline.results.finding import Finding
from abline.results.wording import listing

CORRELATION = 0.99
PRECISE_ANYWAY = 3.0  # |t|


def findings(fit: NonlinearFit) -> list[Finding]:
    own = {"collinearity": lambda _: _entanglement(fit), "nonlinearity": _lack_of_fit}
    return [own.get(found.code, lambda same: same)(found) for found in additive.findings(fit)]


def _lack_of_fit(found: Finding) -> Finding:
    if found.status != "concern":
        return found
    along = listing(found.terms) or "the fitted values"
    return replace(
        found,
        message=f"The formula misses the shape of the data along {along}: it is too high in some ranges and "
        "too low in others. The parameters then do not mean what they should.",
        remedy="See where it misses, and try other start values or another curve:",
        mend='fit.plot("fit")',
    )


def _entanglement(fit: NonlinearFit) -> Finding:
    method = "correlations of the estimates"
    threshold = f"one is over {CORRELATION} and a parameter of the pair is imprecise"
    root, estimates = fit.estimates.basis.root, fit.estimates
    units = root / np.maximum(np.linalg.norm(root, axis=1, keepdims=True), 1e-300)
    sizes = np.abs(np.triu(units @ units.T, 1))
    vague = np.abs(estimates.values) < PRECISE_ANYWAY * estimates.se
    harmful = sizes * (vague | vague[:, None])
    if harmful.max() <= CORRELATION:
        message = "The data tell the parameters apart."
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
        mend="fit.profile()",
    )
