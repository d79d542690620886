"""A Sample's regression with its columns centred and scaled, as the ridge penalty sees it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.formula.sample import Sample
from abline.numerics.double_double import rounded
from abline.numerics.matrix import INPUT_ROUNDING
from abline.numerics.shrinkage import Spectrum
from abline.numerics.solution import Alias, Basis
from abline.results.errors import AblineError

WIDE = 2  # with fewer rows a column than this, the rows are decomposed themselves


@dataclass(frozen=True)
class Standardised:
    """Weights are taken relative to their mean, `unit`, so that their scale does not change the penalty's.

    `origin` and `scales` have an entry for every column. The scale is zero for the intercept and any other
    constant column, which the spectrum leaves out.
    """

    spectrum: Spectrum
    origin: np.ndarray
    centre: float
    scales: np.ndarray
    rows: int
    unit: float
    intercept: bool

    @classmethod
    def of(cls, sample: Sample) -> Standardised:
        layout, rows = sample.design.layout, sample.census.used
        reduced = _from_rows if rows < WIDE * len(layout.names) else _from_cross_products
        matrix, response, unexplained, means, weight = reduced(sample)
        scales = np.hypot.reduce(matrix, axis=0, initial=0.0) / np.sqrt(weight)
        scales[scales <= INPUT_ROUNDING * np.abs(means[:-1])] = 0.0
        scales[: layout.intercept] = 0.0
        if not scales.any():
            raise AblineError(
                f"The model {sample.design.formula} has no varying predictor to shrink. Use lm."
            )
        unit, varying = weight / rows, scales > 0
        spectrum = Spectrum.of(
            matrix[:, varying] / (scales[varying] * np.sqrt(unit)),
            response / np.sqrt(unit),
            unexplained / unit,
            rows,
            layout.intercept,
        )
        return cls(spectrum, means[:-1], float(means[-1]), scales, rows, unit, layout.intercept)

    def centred(self, penalties: np.ndarray) -> np.ndarray:
        """Penalties × coefficients, about the origin."""
        out, varying = np.zeros((len(penalties), len(self.scales))), self.scales > 0
        out[:, varying] = self.spectrum.slopes(penalties) / self.scales[varying]
        out[:, 0] += self.centre
        return out

    def coefficients(self, penalties: np.ndarray) -> np.ndarray:
        values = self.centred(penalties)
        values[:, 0] -= values @ self.origin
        values[:, self._constant] = np.nan
        return values

    def basis(self, penalty: float) -> Basis:
        """Orthonormal under the cross-products plus the penalty."""
        spectrum, varying = self.spectrum, self.scales > 0
        whitener = np.zeros((len(varying), self.intercept + len(spectrum.values)))
        whitener[varying, self.intercept :] = (
            spectrum.axes / np.sqrt(self.unit * (spectrum.values**2 + penalty)) / self.scales[varying, None]
        )
        whitener[: self.intercept, 0] = 1 / np.sqrt(self.unit * self.rows)
        root = whitener.copy()
        root[0] -= self.origin @ whitener
        aliases = tuple(
            Alias(
                int(k),
                (0,) * bool(self.origin[k]),
                np.eye(1, len(varying), k)[0],
                1e-12 * abs(self.origin[k]),
            )
            for k in self._constant
        )
        return Basis(root, whitener, self.origin, aliases)

    @property
    def _constant(self) -> np.ndarray:
        return np.flatnonzero(self.scales == 0)[self.intercept :]


# Centred columns and response with the cross-products of the weighted rows, the sum of squares that they
# leave out, the means with the response's last, and the sum of the weights.
Reduced = tuple[np.ndarray, np.ndarray, float, np.ndarray, float]


def _from_rows(sample: Sample) -> Reduced:
    batch = sample.collect("Ridge regression")
    weights = np.ones(len(batch)) if batch.weights is None else batch.weights
    both, means = batch.x.beside(batch.target).to_array(), np.zeros(batch.x.width + 1)
    if sample.design.layout.intercept:
        first = both[0].copy()  # subtracted first, so that a constant column is exactly zero
        both -= first
        means = np.average(both, axis=0, weights=weights)
        both -= means
        means += first
        means[0] = 0.0
    both *= np.sqrt(weights)[:, None]
    return both[:, :-1], both[:, -1], 0.0, means, float(weights.sum())


def _from_cross_products(sample: Sample) -> Reduced:
    """The triangular factor, without the intercept's row."""
    solution, intercept = sample.least_squares(), sample.design.layout.intercept
    basis, kept = solution.basis, solution.basis.kept
    triangle = np.zeros((basis.rank, len(kept)))
    triangle[:, kept] = np.linalg.inv(rounded(basis.whitener)[kept])
    for alias in basis.aliases:
        if set(alias.parents) - ({0} if intercept else set()):
            triangle[:, alias.column] = -triangle[:, kept] @ alias.direction[kept]
    weight = solution.sums.weight
    if not intercept:
        weight = sample.total(lambda batch: len(batch) if batch.weights is None else batch.weights.sum())
    return triangle[intercept:], solution.effects[intercept:, 0], solution.rss, solution.sums.mean, weight
