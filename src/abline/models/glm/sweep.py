"""One pass over the rows: the deviance and its derivatives at given coefficients."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from abline.models.glm.families import Distribution
from abline.models.glm.links import Identity, Power
from abline.models.glm.problem import Problem, Rows
from abline.numerics.double_double import Extended
from abline.numerics.matrix import Matrix


class Sums(NamedTuple):
    """`size` is the weighted square of η, and `observed` is 0 where it would equal `fisher`."""

    deviance: float
    pearson: float
    size: float
    rows: int
    gradient: np.ndarray
    fisher: np.ndarray
    observed: Any

    @property
    def sound(self) -> bool:
        return all(
            np.isfinite(part).all() for part in (self.deviance, self.gradient, self.fisher, self.observed)
        )


def sweep(problem: Problem, centred: Extended, origin: np.ndarray, whitener: Extended | None) -> Sums:
    """The derivatives are for x − `origin`, times `whitener` if there is one."""
    distribution = problem.distribution

    def of_rows(rows: Rows) -> tuple[Any, ...]:
        if whitener is None and (rows.x.sparse or not rows.x.width):
            return _terms(distribution, rows, rows.x.times(centred, origin), rows.x, origin)
        blocks = _blocks(rows.x, centred, origin, whitener)
        parts = [_terms(distribution, rows.take(some), eta, block, origin) for some, eta, block in blocks]
        return tuple(sum(part[k] for part in parts) for k in range(len(Sums._fields)))

    return Sums(*problem.total(of_rows))


def quick_sweep(
    problem: Problem, centred: np.ndarray, origin: np.ndarray, informed: bool, precision: type
) -> tuple[Any, Any]:
    """The gradient without the deviance and, if `informed`, the information. Dense rows use `precision`."""
    distribution = problem.distribution

    def scoring(rows: Rows, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        eta += rows.offset
        scores, weights = distribution.scoring(rows.y.astype(eta.dtype, copy=False), eta)
        if np.ndim(rows.prior):
            prior = rows.prior.astype(eta.dtype, copy=False)
            return scores * prior, weights * prior
        return scores, weights

    def of_block(rows: Rows, x: np.ndarray) -> tuple[Any, Any]:
        scores, weights = scoring(rows, centred.astype(precision) @ x)
        gradient = (x @ scores).astype(float)
        if not informed:
            return gradient, 0.0
        x *= np.sqrt(weights)
        return gradient, (x @ x.T).astype(float)

    def of_rows(rows: Rows) -> tuple[Any, Any]:
        x = rows.x
        if x.sparse:
            scores, weights = scoring(rows, x.times(centred, origin))
            return x.transpose_times(scores, origin), x.cross_products(weights, origin) if informed else 0.0
        parts = [of_block(rows.take(some), block) for some, block in x.dense_blocks(origin, precision)]
        return sum(part[0] for part in parts), sum(part[1] for part in parts)

    return problem.total(of_rows)


def _blocks(
    x: Matrix, centred: Extended, origin: np.ndarray, whitener: Extended | None
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Runs of rows, their x'β, and their columns × rows in a buffer that may be overwritten."""
    if whitener is None:
        for some, block in x.dense_blocks(origin):
            yield some, centred @ block, block
    else:
        for some in x.blocks(x.width):
            yield some, x[some].times(centred, origin), x[some].times(whitener, origin).T


def _terms(
    distribution: Distribution, rows: Rows, eta: np.ndarray, x: Matrix | np.ndarray, origin: np.ndarray
) -> tuple[Any, ...]:
    eta += rows.offset
    scores, weights = distribution.scoring(rows.y, eta)
    deviance = distribution.deviance(rows.y, eta)
    if np.ndim(rows.prior):
        scores, weights, deviance = scores * rows.prior, weights * rows.prior, deviance * rows.prior
    pearson = scores @ (scores / (weights + 1e-300))
    size = (weights * eta) @ eta + (0.0 if isinstance(distribution.link, Identity | Power) else weights.sum())
    curvature = None if distribution.canonical else rows.prior * distribution.curvature(rows.y, eta)
    products = (_of_matrix if isinstance(x, Matrix) else _of_block)(x, origin, scores, weights, curvature)
    return float(deviance.sum()), float(pearson), float(size), len(eta), *products


def _of_block(
    block: Any, origin: np.ndarray, scores: np.ndarray, weights: np.ndarray, curvature: Any
) -> tuple:
    gradient, observed = block @ scores, 0.0 if curvature is None else (block * curvature) @ block.T
    block *= np.sqrt(weights)
    return gradient, block @ block.T, observed


def _of_matrix(x: Any, origin: np.ndarray, scores: np.ndarray, weights: np.ndarray, curvature: Any) -> tuple:
    observed = 0.0 if curvature is None else x.cross_products(np.maximum(curvature, 0), origin)
    if curvature is not None and (curvature < 0).any():
        observed = observed - x.cross_products(np.maximum(-curvature, 0), origin)
    return x.transpose_times(scores, origin), x.cross_products(weights, origin), observed
