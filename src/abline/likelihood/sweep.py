"""One pass over the rows: the deviance and its derivatives at given coefficients."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from abline.likelihood.families import Distribution
from abline.likelihood.links import Identity, Power
from abline.likelihood.loss import Loss
from abline.likelihood.problem import Objective, Rows
from abline.numerics.double_double import Extended, rounded
from abline.numerics.matrix import Matrix
from abline.numerics.stack import Stack


class Sums(NamedTuple):
    """With score s, information W and Hessian H of each row, weighted by its prior:

    Attributes:
        pearson: Σ s²/W, for one linear predictor.
        size: Σ W η², by which the rounding of η is judged.
        gradient: X's, (p,).
        fisher: X'WX, (p, p).
        observed: X'HX, or 0 if H is W.
    """

    deviance: float
    pearson: float
    size: float
    rows: int
    gradient: np.ndarray
    fisher: np.ndarray
    observed: np.ndarray | float

    @property
    def sound(self) -> bool:
        return all(
            np.isfinite(part).all() for part in (self.deviance, self.gradient, self.fisher, self.observed)
        )

    def moved(self, step: np.ndarray) -> "Sums":
        """Those of a quadratic loss, a `step` of the coefficients further on."""
        gradient = self.gradient - self.fisher @ step
        deviance = self.deviance - float(step @ (self.gradient + gradient))
        return self._replace(deviance=deviance, pearson=deviance, gradient=gradient)


def sweep(problem: Objective, centred: Extended, origin: np.ndarray, whitener: Extended | None) -> Sums:
    """The derivatives are for x − `origin`, times `whitener` if there is one."""
    loss = problem.loss

    def of_rows(rows: Rows) -> tuple[Any, ...]:
        if isinstance(rows.x, Stack):
            parts = list(_stacked_terms(loss, rows, centred, origin, whitener))
        elif whitener is None and (rows.x.sparse or not rows.x.width):
            return _terms(loss, rows, rows.x.times(centred, origin), rows.x, origin)
        else:
            blocks = _blocks(rows.x, centred, origin, whitener)
            parts = [_terms(loss, rows.responses(some), eta, block, origin) for some, eta, block in blocks]
        return tuple(sum(part[k] for part in parts) for k in range(len(Sums._fields)))

    return Sums(*problem.total(of_rows))


def quick_sweep(
    problem: Objective, centred: np.ndarray, origin: np.ndarray, informed: bool, precision: type
) -> tuple[Any, Any]:
    """The gradient without the deviance and, if `informed`, the information. Dense rows use `precision`."""
    loss = problem.loss

    def scoring(rows: Rows, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        eta += rows.offset
        scores, weights = loss.scoring(rows.y.astype(eta.dtype, copy=False), eta)
        if isinstance(rows.prior, np.ndarray):
            prior = rows.prior.astype(eta.dtype, copy=False)
            return scores * prior, weights * prior
        return scores, weights

    def of_block(rows: Rows, x: np.ndarray) -> tuple[Any, Any]:
        scores, weights = scoring(rows, centred.astype(precision) @ x)
        gradient = x.dot(scores).astype(float)
        if not informed:
            return gradient, 0.0
        x *= np.sqrt(weights)
        return gradient, x.dot(x.T).astype(float)

    def of_stack(rows: Rows, x: _DenseStack) -> tuple[Any, Any]:
        eta = x.times(centred.astype(precision))
        prior = np.asarray(rows.prior, eta.dtype)
        eta += rows.offset
        if not informed:
            return x.gradient(loss.score(rows.y, eta) * prior), 0.0
        scores, weights = loss.scoring(rows.y, eta)
        return x.gradient(scores * prior), x.information(weights * prior)

    def of_rows(rows: Rows) -> tuple[Any, Any]:
        x = rows.x
        if isinstance(x, Stack):
            parts = [
                of_stack(rows.responses(some), _DenseStack.of(x[some], origin, precision))
                for some in x.blocks(_cells(x))
            ]
        elif x.sparse:
            scores, weights = scoring(rows, x.times(centred, origin))
            return x.transpose_times(scores, origin), x.cross_products(weights, origin) if informed else 0.0
        else:
            blocks = x.dense_blocks(origin, precision)
            parts = [of_block(rows.responses(some), block) for some, block in blocks]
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
    loss: Loss, rows: Rows, eta: np.ndarray, x: Matrix | np.ndarray, origin: np.ndarray
) -> tuple[Any, ...]:
    eta += rows.offset
    deviance, scores, weights = loss.expansion(rows.y, eta)
    if isinstance(rows.prior, np.ndarray):
        scores, weights, deviance = scores * rows.prior, weights * rows.prior, deviance * rows.prior
    pearson = scores @ (scores / (weights + 1e-300))
    scale_free = isinstance(loss, Distribution) and isinstance(loss.link, Identity | Power)
    size = (weights * eta) @ eta + (0.0 if scale_free else weights.sum())
    curvature = None if loss.scoring_is_newton else rows.prior * loss.curvature(rows.y, eta)
    products = (_of_matrix if isinstance(x, Matrix) else _of_block)(x, origin, scores, weights, curvature)
    return float(deviance.sum()), float(pearson), float(size), len(eta), *products


def _of_block(
    block: Any, origin: np.ndarray, scores: np.ndarray, weights: np.ndarray, curvature: Any
) -> tuple:
    gradient, observed = block.dot(scores), 0.0 if curvature is None else (block * curvature).dot(block.T)
    block *= np.sqrt(weights)
    return gradient, block.dot(block.T), observed


def _of_matrix(x: Any, origin: np.ndarray, scores: np.ndarray, weights: np.ndarray, curvature: Any) -> tuple:
    observed = 0.0 if curvature is None else x.cross_products(np.maximum(curvature, 0), origin)
    if curvature is not None and (curvature < 0).any():
        observed = observed - x.cross_products(np.maximum(-curvature, 0), origin)
    return x.transpose_times(scores, origin), x.cross_products(weights, origin), observed


def _stacked_terms(
    loss: Loss, rows: Rows, centred: Extended, origin: np.ndarray, whitener: Extended | None
) -> Iterator[tuple[Any, ...]]:
    """The same for several linear predictors, a run of rows at a time."""
    stack: Stack = rows.x
    for some in stack.blocks(_cells(stack) if whitener is None else 3 * stack.width):
        own, x = rows.responses(some), stack[some]
        if whitener is None:
            dense = _DenseStack.of(x, origin)
            eta = dense.times(rounded(centred)) + own.offset
        else:
            eta = x.times(centred, origin) + own.offset
        deviance, scores, weights = loss.expansion(own.y, eta)
        if isinstance(own.prior, np.ndarray):
            scores, weights, deviance = scores * own.prior, weights * own.prior, deviance * own.prior
        size = np.abs(np.einsum("kkn,kn->", weights, 1 + eta * eta))
        if whitener is None:
            products = dense.gradient(scores), dense.information(weights)
        else:
            z = x.times(whitener, origin)  # (m, rows, rank)
            weighted = np.einsum("jkn,knr->jnr", weights, z)
            products = np.tensordot(scores, z, 2), np.tensordot(z, weighted, ([0, 1], [0, 1]))
        yield float(deviance.sum()), 0.0, float(size), x.rows, *products, 0.0


def _cells(stack: Stack) -> int:
    """About how many numbers a pass holds for each row and linear predictor."""
    return 4 * max(len(stack.matrices), *(matrix.width for matrix in stack.matrices))


class _DenseStack(NamedTuple):
    """For each run of predictors that share a matrix: the run, and the matrix as columns × rows."""

    runs: list[range]
    arrays: list[np.ndarray]
    spans: list[slice]

    @classmethod
    def of(cls, stack: Stack, origin: np.ndarray, precision: type = np.float64) -> "_DenseStack":
        runs, spans = stack.runs(), stack.spans
        arrays = [_columns(stack.matrices[run.start], origin[spans[run.start]], precision) for run in runs]
        return cls(runs, arrays, spans)

    def span(self, run: range) -> slice:
        return slice(self.spans[run.start].start, self.spans[run.stop - 1].stop)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        pairs = zip(self.runs, self.arrays, strict=True)
        return np.vstack([coefficients[self.span(run)].reshape(len(run), len(x)) @ x for run, x in pairs])

    def gradient(self, scores: np.ndarray) -> np.ndarray:
        pairs = zip(self.runs, self.arrays, strict=True)
        return np.concatenate([(scores[run.start : run.stop] @ x.T).ravel() for run, x in pairs], dtype=float)

    def information(self, weights: np.ndarray) -> np.ndarray:
        """Its block (j, k) is X_j' diag(weights[j, k]) X_k."""
        pairs, width = list(zip(self.runs, self.arrays, strict=True)), self.spans[-1].stop
        if len(pairs) == 1 and 0 < len(self.arrays[0]) < len(weights) * (len(weights) + 1):
            return _kronecker_sum(weights, self.arrays[0])
        lower = np.zeros((width, width))
        for j, own in ((j, x) for run, x in pairs for j in run):
            for run, x in pairs:
                if earlier := range(run.start, min(run.stop, j + 1)):
                    weighted = weights[j, earlier.start : earlier.stop, None] * x
                    lower[self.spans[j], self.span(earlier)] = own @ weighted.reshape(-1, x.shape[1]).T
        return np.tril(lower) + np.tril(lower, -1).T


def _columns(x: Matrix, origin: np.ndarray, precision: type) -> np.ndarray:
    """Columns × rows of x − `origin`."""
    if x.sparse:
        return x.to_array(origin).T.astype(precision, copy=False)
    out: np.ndarray = np.empty((x.width, x.rows), precision)
    for place, column in zip(x.dense_at, x.dense, strict=True):
        np.subtract(rounded(column), origin[place], out=out[place])
    return out


def _kronecker_sum(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Σ_i W_i ⊗ x_i x_i' from (m, m, n) and (p, n). Both are symmetric, so only their triangles are used."""
    m, p = len(weights), len(x)
    squares = np.empty((p * (p + 1) // 2, x.shape[1]), x.dtype)
    for i, column in enumerate(x):
        np.multiply(x[: i + 1], column, out=squares[i * (i + 1) // 2 :][: i + 1])
    sums = (squares @ weights[np.tril_indices(m)].T).T.astype(float)
    return sums[_in_triangle(m)[:, None, :, None], _in_triangle(p)[:, None]].reshape(m * p, m * p)


def _in_triangle(size: int) -> np.ndarray:
    """Where each entry of a symmetric matrix lies in its lower triangle, read by rows."""
    low, high = np.sort(np.indices((size, size)), axis=0)
    return high * (high + 1) // 2 + low
