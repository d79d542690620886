"""Predictions of the response as it is observed, zeros and limits included."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import expit

from abline.formula.design import Batch, Design
from abline.inference.estimates import Estimates
from abline.likelihood.limited import Hurdle, Limited
from abline.models.limited.rows import ZERO_OFFSET, stack_of
from abline.models.predictor import Predictor
from abline.numerics import tails
from abline.numerics.double_double import rounded
from abline.numerics.solution import Basis

NODES, SHARES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6  # Gauss–Hermite
UNBOUNDED = 1e3  # a logarithm or logit with such a standard error is at a limit, and stays there
NEVER = -16.0  # a logit that only separation reaches
BISECTIONS = 50


@dataclass(frozen=True, eq=False, kw_only=True)
class LimitedPredictor(Predictor):
    """The shape or scale is no coefficient, but is the last row of the estimates' `centred` and whitener."""

    loss: Limited

    @cached_property
    def needs(self) -> Design:
        extras = [key for key in self.design.variables if key == ZERO_OFFSET]
        return self.design.for_prediction([part for part in self.loss.parts if part], extras)

    @property
    def weights_are_precisions(self) -> bool:
        return False

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        """η: (m, rows)."""
        stack, offsets = stack_of(self.loss, batch)
        eta = self.estimates.times(stack) + offsets
        if beta is None:
            return eta
        return eta + stack.times(np.pad(self.departure(beta), (0, stack.width - len(beta))))

    def predict(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return self.loss.mean(self.linear(batch, beta))[0][:, None]

    def pullback(self, batch: Batch, weights: np.ndarray, beta: np.ndarray | None = None) -> np.ndarray:
        return self._gradient(batch, weights, beta)[: len(self.estimates.names)]

    def coordinates(self, batch: Batch, weights: np.ndarray, basis: Basis) -> np.ndarray:
        gradient, size = self._gradient(batch, weights, None), len(basis.root)
        return gradient[:size] @ basis.root + gradient[size:] @ rounded(basis.whitener[size:])

    def _gradient(self, batch: Batch, weights: np.ndarray, beta: np.ndarray | None) -> np.ndarray:
        """In the coefficients, and then in the logarithm of the shape or scale."""
        slopes = self.loss.mean(self.linear(batch, beta))[1]
        return stack_of(self.loss, batch)[0].transpose_times(slopes * weights[:, 0])

    def estimable(self, batch: Batch) -> np.ndarray:
        """A row that cannot clear the hurdle is zero whatever the count part says."""
        basis, stack = self.estimates.basis, stack_of(self.loss, batch)[0]
        known = basis.estimable(stack)
        if isinstance(self.loss, Hurdle) and self.estimates.limits is not None:
            of_zeros = tuple(alias for alias in basis.aliases if alias.column >= stack.spans[1].start)
            known |= (self.linear(batch)[1] < NEVER) & replace(basis, aliases=of_zeros).estimable(stack)
        return known

    def interval(
        self, batch: Batch, estimates: Estimates, level: float, weight: np.ndarray | float | None = None
    ) -> np.ndarray:
        """Both kinds allow for the error in the shape or scale, as well as in the coefficients."""
        stack, eta, basis = stack_of(self.loss, batch)[0], self.linear(batch), estimates.basis
        (mean, slopes), covariance = self.loss.mean(eta), np.empty((len(batch), len(eta), len(eta)))
        se, critical = np.empty((2, len(batch)))
        for rows in stack.blocks(3 * basis.rank):
            coordinates = basis.whiten(stack[rows])
            roots = np.array([estimates.mixed(own) for own in coordinates])
            df = estimates.df_of(np.einsum("kn,knr->nr", slopes[:, rows], coordinates))
            critical[rows] = tails.critical(level, df)
            se[rows] = np.linalg.norm(np.einsum("kn,knr->nr", slopes[:, rows], roots), axis=1)
            covariance[rows] = np.einsum("jnr,knr->njk", roots, roots)
        if weight is None:
            return np.column_stack([mean, *_within(self.loss.support, mean, critical * se)])
        return np.column_stack([mean, *self._quantiles(eta, covariance, mean, level)])

    def _quantiles(
        self, eta: np.ndarray, covariance: np.ndarray, mean: np.ndarray, level: float
    ) -> list[np.ndarray]:
        """Of a new row's distribution, averaged over the normal error in η."""
        loss, known = self.loss, np.isfinite(covariance).all(axis=(1, 2))
        covariance = np.where(known[:, None, None], covariance, 0.0)
        unit = np.ones(eta.shape)
        if loss.ancillary == "sigma":
            unit[0] = np.exp(eta[1])
        sizes = np.sqrt(np.einsum("nkk->nk", covariance))
        free = (sizes > 0) & (sizes < UNBOUNDED * unit.T)
        inverse = free / np.where(free, sizes, 1.0)
        values, axes = np.linalg.eigh(covariance * inverse[:, None] * inverse[:, :, None])
        roots = (free * sizes)[:, :, None] * axes * np.sqrt(np.maximum(values, 0))[:, None]
        grid = [
            (SHARES[list(own)].prod(), eta + (roots @ NODES[list(own)]).T)
            for own in product(range(3), repeat=len(eta))
        ]

        def quantile(tail: float) -> np.ndarray:
            def reached(y: np.ndarray) -> np.ndarray:
                y = np.clip(np.floor(y) if loss.discrete else y, *loss.support)
                return np.sum([share * loss.above(y, node) for share, node in grid], axis=0) <= tail

            step = unit[0] if loss.ancillary == "sigma" else mean + 1e-300
            low, high = mean - step, mean + step
            for _ in range(BISECTIONS):
                short, far = ~reached(high), reached(low) & (low > loss.support[0])
                if not (short | far).any():
                    break
                step = 4 * step
                low, high = low - far * step, high + short * step
            for _ in range(BISECTIONS):
                if loss.discrete and (high - low < 1).all():
                    break
                middle = (low + high) / 2
                enough = reached(middle)
                low, high = np.where(enough, low, middle), np.where(enough, middle, high)
            found = np.where(reached(low), low, high)
            return np.where(
                known, np.clip(np.floor(found) if loss.discrete else found, *loss.support), np.nan
            )

        return [quantile((1 + level) / 2), quantile((1 - level) / 2)]


def _within(support: tuple[float, float], mean: np.ndarray, half_width: np.ndarray) -> list[np.ndarray]:
    """Symmetric in the logarithm of the distance from a limit or, between two limits, in the logit."""
    (low, high), sides = support, np.array([[-1], [1]])
    below, above = mean - low, high - mean
    with np.errstate(all="ignore"):
        if np.isinf(high):
            ends = mean + below * np.expm1(sides * half_width / below)
        elif np.isinf(low):
            ends = mean - above * np.expm1(-sides * half_width / above)
        else:
            ends = low + (high - low) * expit(
                np.log(below / above) + sides * half_width * (1 / below + 1 / above)
            )
    return list(np.where((below > 0) & (above > 0), np.clip(ends, low, high), mean + 0 * half_width))
