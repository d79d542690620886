"""A generalised mixed model's predictions: in known groups, and averaged over unknown ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from abline.formula.design import Batch
from abline.inference.estimates import Estimates
from abline.likelihood.quantiles import NODES, predictive_quantile
from abline.models.glm.predictor import BLOCK_ROWS, GlmPredictor
from abline.models.mixed.predictor import MixedPredictor
from abline.numerics import tails
from abline.numerics.solution import Basis

REACH = 7.0  # standard deviations
POLE_REACH = 4.0


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmmPredictor(MixedPredictor, GlmPredictor):
    """μ is link⁻¹(η) averaged over the effects that are not known: all for the population, or a new level's.

    Attributes:
        root_errors: For each factor, errors × k × k: how its root moves with each independent error in the
            estimates. The first errors are the coefficients', in the basis's coordinates.
    """

    root_errors: tuple[np.ndarray, ...]

    def unknown_sd(self, batch: Batch) -> np.ndarray:
        """The standard deviation of the effects that each row's mean is averaged over."""
        effects = self.effects
        return np.sqrt(sum(effects.of_new_groups(batch) if self.scope == "own" else effects.variances(batch)))

    def predict(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return self._averaged(self.link.inverse, self.linear(batch, beta), self.unknown_sd(batch))[:, None]

    def pullback(self, batch: Batch, weights: np.ndarray, beta: np.ndarray | None = None) -> np.ndarray:
        """With the variance components held."""
        eta = self.linear(batch, beta)
        slopes = np.where(np.isfinite(eta), self._averaged(self.link.slope, eta, self.unknown_sd(batch)), 0.0)
        return self.matrix(batch, beta).transpose_times(weights[:, 0] * slopes)

    @property
    def further_errors(self) -> int:
        return len(self.root_errors[0]) - self.estimates.basis.rank

    def coordinates(self, batch: Batch, weights: np.ndarray, basis: Basis) -> np.ndarray:
        """The mean over all groups moves with their variances, too."""
        found = np.pad(super().coordinates(batch, weights, basis), (0, self.further_errors))
        if self.scope == "own":
            return found
        eta, link = self.linear(batch), self.link
        bends = self._averaged(lambda at: link.slope(at) * link.bend(at), eta, self.unknown_sd(batch))
        return found + (weights[:, 0] * np.where(np.isfinite(eta), bends, 0.0) / 2) @ self._variance_errors(
            batch
        )

    def interval(
        self, batch: Batch, estimates: Estimates, level: float, weight: np.ndarray | float | None = None
    ) -> np.ndarray:
        """A new level's effects are part of the uncertainty, unless the mean is over all levels."""
        if self.scope == "mean":
            return self._mean_interval(batch, estimates, level)
        eta, (variance, df) = self.linear(batch), self.variance(batch, estimates)
        half_width = tails.critical(level, df) * np.sqrt(variance)
        if weight is None:
            return np.column_stack([self.predict(batch), self.bounds(eta, half_width)[:, 1:]])
        spread, found = half_width / tails.critical(level, np.inf), np.full((len(batch), 2), np.nan)
        size = np.full(len(batch), weight / self.dispersion if self.family.free_dispersion else 1.0)
        usable = np.flatnonzero(np.isfinite(eta + spread + size))
        for rows in np.array_split(usable, len(usable) // BLOCK_ROWS + 1):
            with np.errstate(all="ignore"):
                means = np.clip(self._mean_near(eta[rows, None], spread[rows, None] * NODES), 1e-300, 1e300)
                for side, tail in enumerate(((1 - level) / 2, (1 + level) / 2)):
                    found[rows, side] = predictive_quantile(self.family, means, size[rows, None], tail)
        return np.column_stack([self.predict(batch), found])

    def _mean_interval(self, batch: Batch, estimates: Estimates, level: float) -> np.ndarray:
        """The delta method, with the variances' error expressed as the change in η of the same effect."""
        eta, sd, link = self.linear(batch), self.unknown_sd(batch), self.link
        coordinates = estimates.basis.whiten(batch.x)
        of_variance = self._averaged(lambda at: link.slope(at) * link.bend(at), eta, sd) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            exchange = np.nan_to_num(of_variance / self._averaged(link.slope, eta, sd))
        errors = exchange[:, None] * self._variance_errors(batch)
        errors[:, : coordinates.shape[1]] += estimates.mixed(coordinates)
        half_width = tails.critical(level, estimates.df_of(coordinates)) * np.linalg.norm(errors, axis=1)
        half_width[~np.isfinite(eta)] = np.nan
        ends = [self._averaged(link.inverse, eta + side * half_width, sd) for side in (-1, 1)]
        centre = self._averaged(link.inverse, eta, sd)
        return np.column_stack([centre, np.minimum(*ends), np.maximum(*ends)])

    def _variance_errors(self, batch: Batch) -> np.ndarray:
        """How the variance of each row's effects moves with each independent error: rows × errors."""
        parts = zip(self.effects.factors, self.effects.loadings(batch), self.root_errors, strict=True)
        return 2 * np.sum(
            [np.einsum("ai,eab,bi->ie", factor.columns(batch), errors, own) for factor, own, errors in parts],
            0,
        )

    def _averaged(
        self, function: Callable[[np.ndarray], np.ndarray], eta: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        """The mean of the inverse link, or of a derivative of it, at η + sd × a standard normal."""
        name, widest = self.link.name, float(np.nanmax(sd, initial=0.0))
        with np.errstate(all="ignore"):
            if not widest or name == "identity":
                return function(eta)
            if name == "log":
                return function(eta + sd**2 / 2)
            if (
                name == "inverse"
            ):  # no mean exists, so this is that of the effects which stay clear of the pole
                nodes, sd = (
                    np.linspace(-POLE_REACH, POLE_REACH, 33),
                    np.where(eta > POLE_REACH * sd, sd, np.nan),
                )
            else:  # the trapezoidal rule converges geometrically once its step resolves the link
                step = 0.5 / max(1.0, 1.0 if name == "sqrt" else widest)
                half = math.ceil((REACH + min(widest, 8.0)) / step)
                nodes = np.linspace(-half * step, half * step, 2 * half + 1)
            shares = np.exp(-(nodes**2) / 2)
            total = sum(share * function(eta + node * sd) for node, share in zip(nodes, shares, strict=True))
            return total / shares.sum()
