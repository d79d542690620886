"""Calibration: observed against expected responses, in groups of rows with similar fitted values."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.models.glm.families import Binomial
from abline.models.glm.response import outcome
from abline.results.chart import Axis, Chart, Panel, Points, Rule, Segments

if TYPE_CHECKING:
    from abline.models.glm.fit import GlmFit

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
    stride, basis = fit.sample.census.used // MOST_RANKED + 1, fit.estimates.basis
    means = np.concatenate(list(fit.sample.map(lambda batch: fit.mean(batch)[batch.positions % stride == 0])))
    cuts = (
        np.unique(np.nanquantile(means, np.arange(1, GROUPS) / GROUPS, method="lower"))
        if means.size
        else means
    )
    cuts = cuts + 1e-9 * np.abs(cuts)  # rows that differ by rounding stay together

    def sums(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        response, eta, link = outcome(batch), fit.linear_predictor(batch), fit.distribution.link
        mean, prior = link.inverse(eta), np.ones(len(batch)) * response.prior
        group = np.searchsorted(cuts, mean)
        with np.errstate(all="ignore"):
            slope = np.where(np.isfinite(eta), link.slope(eta), 0.0) * prior
        terms = (prior, prior * mean, prior * response.y, prior * fit.distribution.variance(mean))
        leaning = np.zeros((len(cuts) + 1, basis.rank))
        for rows in batch.x.blocks(basis.rank):
            members = group[rows] == np.arange(len(cuts) + 1)[:, None]
            leaning += (members * slope[rows]) @ basis.whiten(batch.x[rows])
        return np.array([np.bincount(group, term, len(cuts) + 1) for term in terms]), leaning

    totals, leaning = fit.sample.total(sums)
    used = totals[0] > 0
    (weight, expected, observed, variance), leaning = totals[:, used], leaning[used]
    covariance = (np.diag(variance) - leaning @ leaning.T) * fit.dispersion
    return Groups(weight, expected / weight, observed / weight, variance * fit.dispersion, covariance)


def calibration_chart(fit: GlmFit) -> Chart:
    groups, binomial = groups_of(fit), isinstance(fit.distribution, Binomial)
    reach = 1.96 * np.sqrt(groups.variance) / groups.weight
    low, high = groups.expected - reach, groups.expected + reach
    if fit.distribution.name != "gaussian":
        low, high = np.maximum(low, 0), np.minimum(high, 1 if binomial else np.inf)
    marks = [
        Rule(slope=1.0),
        Segments(groups.expected, low, groups.expected, high, legend="95% range if the model is right"),
        Points(groups.expected, groups.observed, size=2.0),
    ]
    names = ("Fitted probability", "Observed share") if binomial else ("Fitted mean", "Observed mean")
    return Chart(
        [Panel(marks, Axis(names[0]), Axis(names[1]))],  # type: ignore[arg-type]
        title=f"Calibration of {fit.sample.design.response}",
        reading=(
            "Rows are grouped by their fitted values. In a good fit the points stay within their bars; a "
            "curve about the line points to another link or a missing term."
        ),
    )
