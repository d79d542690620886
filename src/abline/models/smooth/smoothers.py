"""The smoothers as predictors. Each is its rows, and has no coefficients."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abline.formula.design import Batch
from abline.inference.estimates import Estimates
from abline.models.predictor import Predictor
from abline.numerics.conditional_mode import ConditionalMode
from abline.numerics.kernel_mean import KernelMean
from abline.numerics.lowess import Neighbourhoods, Precision, outlier_shares
from abline.numerics.matrix import Matrix

BAND_NOTE = (
    "The intervals allow for noise, but not for the bias of smoothing, which is greatest at peaks and ends."
)


def predictor_of(batch: Batch) -> np.ndarray:
    return batch.x.to_array()[:, 1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Smoother(Predictor):
    """`x`, `y` and `weights` are in order of x."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    curve: Callable[[np.ndarray], np.ndarray]

    def tuning(self) -> dict[str, float]:
        """The settings in force, whether given or chosen."""
        raise NotImplementedError

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        return self.curve(predictor_of(batch))

    def matrix(self, batch: Batch, beta: np.ndarray | None = None) -> Matrix:
        return Matrix.of(np.zeros((len(batch), 0)))

    @cached_property
    def errors(self) -> np.ndarray:
        return self.y - self.curve(self.x)


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearSmoother(Smoother):
    """A curve that is a weighted sum of the responses, which gives it degrees of freedom and a band."""

    interval_notes = (BAND_NOTE,)

    def leverage(self, x: np.ndarray) -> np.ndarray:
        """The share of a row of weight 1 in its own fitted value."""
        raise NotImplementedError

    def unit_variances(self, x: np.ndarray) -> np.ndarray:
        """The variance of the curve if that of the errors is 1."""
        raise NotImplementedError

    @cached_property
    def degrees(self) -> tuple[float, float]:
        """The trace of the smoother S, and that of (I − S)'(I − S)."""
        edf = float(self.weights @ self.leverage(self.x))
        left = len(self.x) - 2 * edf + float(self.weights @ self.unit_variances(self.x))
        return edf, left if left > 1e-6 else 0.0

    @property
    def error_variance(self) -> float:
        return float(self.weights @ self.errors**2) / self.degrees[1] if self.degrees[1] else math.nan

    @cached_property
    def band_scale(self) -> float:
        return math.sqrt(self.error_variance)

    def noise(self, batch: Batch) -> float:
        return self.error_variance

    def variance(
        self, batch: Batch, estimates: Estimates, noise: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, float]:
        return self.band_scale**2 * self.unit_variances(predictor_of(batch)) + noise, self.degrees[
            1
        ] or math.nan


@dataclass(frozen=True, eq=False, kw_only=True)
class LowessSmoother(LinearSmoother):
    near: Neighbourhoods
    span: float
    iterations: int

    def tuning(self) -> dict[str, float]:
        return {"span": self.span, "iterations": self.iterations}

    def leverage(self, x: np.ndarray) -> np.ndarray:
        return self._precision.leverage(x)

    def unit_variances(self, x: np.ndarray) -> np.ndarray:
        return self._precision.variances(x)

    @cached_property
    def band_scale(self) -> float:
        """With discounting, the scale of an M-estimate: the spread of ψ(residual) over the mean of ψ′."""
        residuals = self.errors * np.sqrt(self.weights)
        shares = outlier_shares(residuals) if self.iterations and self.degrees[1] else None
        if shares is None:
            return math.sqrt(self.error_variance)
        room = 1 - shares**2
        spread = math.sqrt(np.square(residuals * room**2).sum() / self.degrees[1])
        return spread / float(np.mean(room * (5 * room - 4)))

    @cached_property
    def _precision(self) -> Precision:
        return Precision.of(self.near, self.weights)


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelSmoother(LinearSmoother):
    curve: KernelMean

    def tuning(self) -> dict[str, float]:
        return {"bandwidth": self.curve.bandwidth}

    def leverage(self, x: np.ndarray) -> np.ndarray:
        return self.curve.leverage(x)

    def unit_variances(self, x: np.ndarray) -> np.ndarray:
        return self.curve.variances(x)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModeSmoother(Smoother):
    curve: ConditionalMode

    def tuning(self) -> dict[str, float]:
        return {"bandwidth": self.curve.bandwidth, "y_bandwidth": self.curve.y_bandwidth}
