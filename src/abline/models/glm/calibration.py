"""Calibration: observed against expected responses, in groups of rows with similar fitted values."""

from typing import NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.models.glm.fit import GlmFit
from abline.models.glm.response import outcome

GROUPS = 10
MOST_RANKED = 100_000  # rows from which the cuts between groups are taken


class Groups(NamedTuple):
    """`residual` is each group's weighted sum of residuals, and `covariance` allows for the fitting."""

    weight: np.ndarray
    expected: np.ndarray
    observed: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray

    @property
    def residual(self) -> np.ndarray:
        return (self.observed - self.expected) * self.weight


def groups_of(fit: GlmFit) -> Groups:
    means, basis = fit.mean(fit.sample.draw(MOST_RANKED)), fit.estimates.basis
    cuts = np.unique(np.nanquantile(means, np.arange(1, GROUPS) / GROUPS, method="lower"))
    cuts = cuts + 1e-9 * np.abs(cuts)  # rows that differ by rounding stay together

    def sums(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        response, eta, link = outcome(batch), fit.predictor.linear(batch), fit.distribution.link
        mean, prior = link.inverse(eta), np.ones(len(batch)) * response.prior
        group = np.searchsorted(cuts, mean)
        with np.errstate(all="ignore"):
            slope = np.where(np.isfinite(eta), link.slope(eta), 0.0) * prior
        terms = (prior, prior * mean, prior * response.y, prior * fit.distribution.variance(mean))
        leaning = np.zeros((len(cuts) + 1, basis.rank))
        x = fit.predictor.matrix(batch)
        for rows in x.blocks(basis.rank):
            members = group[rows] == np.arange(len(cuts) + 1)[:, None]
            leaning += (members * slope[rows]) @ basis.whiten(x[rows])
        return np.array([np.bincount(group, term, len(cuts) + 1) for term in terms]), leaning

    totals, leaning = fit.sample.total(sums)
    used = totals[0] > 0
    (weight, expected, observed, variance), leaning = totals[:, used], leaning[used]
    covariance = (np.diag(variance) - leaning @ leaning.T) * fit.dispersion
    return Groups(weight, expected / weight, observed / weight, variance * fit.dispersion, covariance)
