"""Whether counts and proportions scatter more than their family allows, in a GLM or a GAM."""

from dataclasses import replace

import numpy as np

from abline.diagnose.general import skipped
from abline.diagnose.patterns import LEVEL
from abline.formula.design import Batch
from abline.likelihood.families import Binomial
from abline.models.glm.fit import GlmFit
from abline.models.glm.response import outcome
from abline.numerics import tails
from abline.results.finding import Finding
from abline.results.wording import number

CODE, DISPERSION = "overdispersion", 1.25


def repeats(fit: GlmFit, batch: Batch) -> np.ndarray:
    """The part of each weight that stands for repeated rows, and not for a more precise response."""
    repeated = not fit.goodness.fractional
    if isinstance(fit.distribution, Binomial):
        repeated = fit.goodness.binary or outcome(batch).trials is not None
    return batch.weights if repeated and batch.weights is not None else np.ones(len(batch))


def dispersion_finding(fit: GlmFit, cleaned: GlmFit) -> Finding:
    """`cleaned` lacks the outliers. The caller ends the sentence of a concern, and says what to do."""
    if cleaned.goodness.binary:
        return skipped(
            CODE, "Single trials cannot be overdispersed. If the rows come in groups, use cluster=."
        )
    method = "Pearson's statistic over its degrees of freedom"
    threshold = f"p < {LEVEL} and it is {DISPERSION} or more"
    if fit.distribution.free_dispersion:
        message = f"The standard errors allow for a dispersion of {number(fit.dispersion, 3)}."
        return Finding(CODE, "clear", method, message, threshold, fit.dispersion)
    ratio, p_value = _farrington(cleaned)
    if np.isnan(ratio):
        return skipped(CODE, "Too few rows have more than one trial, or a mean above zero.")
    message = f"The variance is {number(ratio, 3)} times what the {fit.distribution.name} family allows"
    found = Finding(CODE, "concern", f"{method}, in Farrington's form", message, threshold, ratio, p_value)
    if p_value >= LEVEL or ratio < DISPERSION:
        return replace(found, status="clear", message=f"{message}.")
    return found


def _farrington(fit: GlmFit) -> tuple[float, float]:
    """The ratio of the variance to the family's, and its p-value.

    This is Farrington's (1996) form of Pearson's statistic, whose variance is known even for small means.
    """
    distribution = fit.distribution
    bend = -1.0 if isinstance(distribution, Binomial) else 1 / getattr(distribution, "theta", np.inf)  # V''/2

    def sums(batch: Batch) -> tuple[float, float, float]:
        response, mean = outcome(batch), fit.mean(batch)
        size, variance = response.prior / repeats(fit, batch), distribution.variance(mean)
        used = variance * size > 1e-6
        residual, room = (response.y - mean)[used], np.maximum(1 + bend / size[used], 0)
        squares = size[used] * residual**2 - distribution.variance_slope(mean[used]) * residual
        leverage = fit.working(batch).leverage(fit.estimates.basis)[used]
        return float((squares / variance[used] - 1).sum()), float(room @ leverage), float(room.sum())

    excess, spent, room = fit.sample.total(sums)
    if room - spent < 1:
        return np.nan, np.nan
    statistic = max(excess + room, 0.0)
    return statistic / (room - spent), float(tails.chi_squared_tail(statistic, room - spent))
