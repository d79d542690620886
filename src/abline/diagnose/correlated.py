"""The usual checks, adapted to fits whose rows are correlated within groups."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from abline.diagnose import additive, patterns
from abline.diagnose.bad_rows import outlier_finding
from abline.diagnose.causes import find_causes
from abline.diagnose.conclusions import quiet_refit
from abline.diagnose.excerpt import EXCERPT_ROWS, excerpt
from abline.diagnose.mends import WithCovariance
from abline.diagnose.remedies import METHODS
from abline.diagnose.trial import trial_of
from abline.formula.design import Batch
from abline.inference.covariance import Cluster
from abline.models.correlated.fit import CorrelatedFit
from abline.results.finding import Finding, Mend

STILL_FAR = 3.5  # standard deviations
SERIAL_THRESHOLD = f"p < {patterns.LEVEL} and its size is {patterns.CORRELATION} or more"

Own = TypeVar("Own", bound=CorrelatedFit)
# Numbers the flagged rows so that those which could have dragged each other along share a number.
Neighbourhoods = Callable[[Batch], np.ndarray]


def usual_findings(fit: Own, skip: Mapping[str, str], near: Neighbourhoods) -> tuple[dict[str, Finding], Own]:
    """The findings, and the fit without any outliers, since they distort all their groups' residuals."""
    found = {finding.code: finding for finding in additive.findings(fit, skip)}
    if fit.independent or not found["outlier"].rows:
        return found, fit
    if len(found["outlier"].rows) > 1:
        found["outlier"] = _without_bystanders(fit, skip, near) or found["outlier"]
    cleaned = quiet_refit(fit, found["outlier"].rows)
    if cleaned is None:
        return found, fit
    again = {own.code: own for own in additive.findings(cleaned, skip) if own.code in METHODS}
    return found | again, cleaned


def _without_bystanders(fit: CorrelatedFit, skip: Mapping[str, str], near: Neighbourhoods) -> Finding | None:
    """A wild row shifts what is expected of its neighbours. Keep those that are far out without it too."""
    rows = excerpt(fit, EXCERPT_ROWS)
    causes = find_causes(trial_of(fit, rows), skip)
    flagged = np.flatnonzero(causes.bad)
    batch = rows.batch.take(flagged)
    places, suspects, guilty = near(batch), np.ones(len(flagged), bool), np.zeros(len(flagged), bool)
    latest: CorrelatedFit | None = fit
    while latest is not None and suspects.any():
        left = np.flatnonzero(suspects)
        distances = np.nan_to_num(np.abs(latest.deletion(batch.take(left))["std_residual"]))
        suspects[left] = (distances > STILL_FAR) | (latest is fit)
        ranked = left[np.argsort(-distances)]
        ranked = ranked[suspects[ranked]]
        worst = ranked[np.unique(places[ranked], return_index=True)[1]]
        guilty[worst], suspects[worst] = True, False
        if suspects.any():
            latest = quiet_refit(fit, batch.positions[guilty].tolist())
    if (guilty | suspects).all():
        return None
    bad = np.zeros_like(causes.bad)
    bad[flagged[guilty | suspects]] = True
    return outlier_finding(fit, rows, replace(causes, bad=bad))[0]


def clustering(fit: CorrelatedFit) -> Mend | str:
    """Cluster-robust standard errors, if they can be had."""
    column = fit.cluster_column()
    return WithCovariance(Cluster(column)) if column else ""


def allowed_for(finding: Finding, fit: CorrelatedFit) -> Finding:
    """Clustered standard errors hold whatever the covariance within the clusters."""
    if finding.status != "concern" or not isinstance(fit.covariance, Cluster):
        return finding
    message = f"It is there, but the {fit.covariance.name} standard errors allow for it."
    return finding.cleared(message)
