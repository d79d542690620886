"""Generalised least squares across equations, from one pass of cross-products.

Each equation is first fitted alone. The joint estimate is a correction to those fits, found from their
residuals in their own orthonormal coordinates, so it loses no digits to offsets or units.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.models.iv.fit import IvFit
from abline.models.linear import LinearFit
from abline.models.system.equations import Equation
from abline.results.errors import AblineError
from abline.results.wording import listing

MOST_ITERATIONS = 1000
TOLERANCE = 1e-10  # in standard errors
DEPENDENT = 1e-11  # the least eigenvalue of the residuals' correlations

Single = LinearFit | IvFit


@dataclass(frozen=True)
class Parts:
    """The equations, and the fit of each alone."""

    equations: tuple[Equation, ...]
    singles: tuple[Single, ...]

    @property
    def ranks(self) -> np.ndarray:
        return np.array([single.estimates.basis.rank for single in self.singles])

    @property
    def owner(self) -> np.ndarray:
        """The equation of each coordinate."""
        return np.repeat(np.arange(len(self.singles)), self.ranks)

    @property
    def spans(self) -> list[slice]:
        """The coordinates of each equation."""
        return [slice(*ends) for ends in pairwise(accumulate(self.ranks.tolist(), initial=0))]

    @property
    def instrumented(self) -> bool:
        return isinstance(self.singles[0], IvFit)

    def columns(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows × coordinates of the projected predictors and of the actual, and rows ×
        residuals; weighted.
        """
        projected, actual, residuals = [], [], []
        for equation, single in zip(self.equations, self.singles, strict=True):
            own, basis = equation.batch(batch), single.estimates.basis
            actual.append(basis.whiten(own.x))
            projected.append(
                basis.whiten(single.first.projected(own)) if isinstance(single, IvFit) else actual[-1]
            )
            residuals.append(single.residual(own))
        scale = 1.0 if batch.weights is None else np.sqrt(batch.weights)[:, None]
        return np.hstack(projected) * scale, np.hstack(actual) * scale, np.column_stack(residuals) * scale


@dataclass(frozen=True)
class Joint:
    """
    Attributes:
        shift: The correction to the single fits, in their coordinates.
        root: The inverse of the derivative of the estimating equations is `root @ root.T`.
        spread: The classical covariance of the estimates in the coordinates of `root`.
        weighting: The inverse of the covariance that weighted the equations; diagonal if fitted apart.
        first_products: The cross-products of the single fits' residuals.
        products: Those of the final residuals.
    """

    shift: np.ndarray
    root: np.ndarray
    spread: np.ndarray
    weighting: np.ndarray
    first_products: np.ndarray
    products: np.ndarray
    iterations: int = 1
    converged: bool = True


def solve_jointly(sample: Sample, parts: Parts, weighted: bool, iterate: bool) -> Joint:
    owner, size = parts.owner, len(parts.owner)

    def products(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        total = np.zeros((size, size + len(parts.singles))), np.zeros((size + len(parts.singles),) * 2)
        for rows in batch.x.blocks(4 * size):
            projected, actual, residuals = parts.columns(batch.take(rows))
            both = np.hstack([actual, residuals])
            total[1][...] += both.T @ both
            if parts.instrumented:
                total[0][...] += projected.T @ both
        return total

    of_projected, of_actual = sample.total(products)
    of_projected = of_projected if parts.instrumented else of_actual[:size]
    gram, moments, first = of_projected[:, :size], of_projected[:, size:], of_actual[size:, size:]
    gram, pairs = (gram + gram.T) / 2, np.ix_(owner, owner)
    divisor = divisors(sample.census.used, parts.ranks)
    if not weighted:
        covariance = first / divisor
        deviations = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
        spread = gram * (covariance / np.outer(deviations, deviations))[pairs]
        return Joint(
            np.zeros(size), np.diag(deviations[owner]), spread, np.diag(deviations**-2), first, first
        )
    shift, residual_products, iteration, settled = np.zeros(size), first, 0, False
    while not settled and iteration < MOST_ITERATIONS:
        iteration += 1
        weighting = _inverse(residual_products / divisor, parts.equations)
        factor = np.linalg.cholesky(gram * weighting[pairs]).T
        root, before = np.linalg.inv(factor), shift
        shift = root @ ((moments * weighting[owner]).sum(axis=1) @ root)
        combination = np.vstack([-shift[:, None] * np.eye(len(first))[owner], np.eye(len(first))])
        residual_products = combination.T @ of_actual @ combination
        settled = not iterate or bool(np.linalg.norm(factor @ (shift - before)) <= TOLERANCE)
    return Joint(shift, root, np.eye(size), weighting, first, residual_products, iteration, settled)


def divisors(rows: int, ranks: np.ndarray) -> np.ndarray:
    """The geometric means of the equations' residual degrees of freedom."""
    roots = np.sqrt(rows - ranks)
    return np.outer(roots, roots)


def _inverse(covariance: np.ndarray, equations: Sequence[Equation]) -> np.ndarray:
    names, deviations = (
        np.array([equation.name for equation in equations]),
        np.sqrt(covariance.diagonal().clip(0)),
    )
    if not deviations.all():
        raise AblineError(
            f"The equation {listing(names[deviations == 0])} holds exactly, so it has no error to weight by. "
            "Leave identities out of the system."
        )
    scales = np.outer(deviations, deviations)
    values, vectors = np.linalg.eigh(covariance / scales)
    if values[0] < DEPENDENT:
        raise AblineError(
            f"The residuals of {listing(names[np.abs(vectors[:, 0]) > 1e-4])} are linearly dependent, as "
            "when shares add up to one or there are too few rows. Drop one of these equations."
        )
    return (vectors / values) @ vectors.T / scales


def correlations(products: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.nan))
    return products / np.outer(lengths, lengths)
