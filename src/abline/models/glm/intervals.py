"""Intervals on the scale of the response."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from abline.data.open import open_source
from abline.formula.design import WEIGHTS, Batch
from abline.formula.sample import new_rows
from abline.models.glm.families import Binomial, Distribution, Gaussian
from abline.models.glm.links import Power
from abline.models.glm.residuals import NODES, predictive_quantile
from abline.numerics.tails import critical
from abline.results.errors import AblineError
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.glm.fit import GlmFit

BLOCK_ROWS = 2048


def mean_near(distribution: Distribution, centre: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The mean at `centre` + `shift`, which stops at a pole of the link and at the edges of the range."""
    eta = centre + shift
    if isinstance(distribution.link, Power):
        eta = np.where(eta * centre <= 0, np.copysign(0.0, centre), eta)
    mean = distribution.link.inverse(eta)
    if isinstance(distribution, Gaussian):
        return mean
    return np.clip(mean, 0.0, 1.0 if isinstance(distribution, Binomial) else np.inf)


def prediction_interval(fit: GlmFit, new: Any, level: float, weights: Any) -> Table:
    """Quantiles of the family's distribution, averaged over the uncertainty of the linear predictor."""
    distribution = fit.distribution
    if isinstance(distribution, Binomial):
        fit.refuse("prediction interval for a binomial response", "use kind='confidence' for its probability")
    if not distribution.has_likelihood:
        fit.refuse("prediction interval for a quasi family", "use family='negative_binomial', which has one")
    weighted = distribution.free_dispersion and WEIGHTS in fit.sample.design.variables
    if weights is not None and not (
        distribution.free_dispersion and isinstance(weights, Real) and float(weights) > 0
    ):
        raise AblineError(
            "Here weights must be one positive number, and only a family with a dispersion takes it."
        )
    if weighted and weights is None and new is not None:
        raise AblineError("The fit is weighted, so say what weight the new rows have, as in weights=1.")
    estimate = fit.interval(new, "confidence", level)["estimate"]
    # An estimated dispersion widens the interval as Student's t does.
    reach = float(critical(level, np.min(fit.estimates.df)))
    share = float(ndtr(-reach)) if distribution.free_dispersion else (1 - level) / 2

    def ends(batch: Batch) -> np.ndarray:
        own: Any = batch.weights if weighted and weights is None else np.full(len(batch), float(weights or 1))
        eta, spread = fit.linear_predictor(batch), np.sqrt(fit.estimates.variances(batch.x))
        size, found = own / fit.dispersion, np.full((len(batch), 2), np.nan)
        with np.errstate(all="ignore"):
            mean = distribution.link.inverse(eta)
            if isinstance(distribution, Gaussian):
                half = reach * np.sqrt(1 / size + np.square(spread * distribution.link.slope(eta)))
                return np.column_stack([mean - half, mean + half])
            usable = np.flatnonzero(np.isfinite(mean + spread + size) & (mean > 0))
            for first in range(0, len(usable), BLOCK_ROWS):
                rows = usable[first : first + BLOCK_ROWS]
                means = np.clip(
                    mean_near(distribution, eta[rows, None], spread[rows, None] * NODES), 1e-300, 1e300
                )
                for side, tail in enumerate((share, 1 - share)):
                    found[rows, side] = predictive_quantile(distribution, means, size[rows, None], tail)
        return found

    rows = fit.sample if new is None else new_rows(fit.prediction_design(), open_source(new))
    bounds = np.broadcast_to(rows.per_row(ends).T, (2, len(estimate)))
    lower, upper = np.where(np.isnan(estimate), np.nan, bounds)
    return Table({"estimate": estimate, "lower": lower, "upper": upper})
