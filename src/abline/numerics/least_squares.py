"""Least squares over any number of rows, in as much precision as the problem needs.

One pass of float64 cross-products settles most problems. Its error is estimated from its own result, and if
that is too large the rows are read again: in the first pass's orthonormal coordinates (Cholesky QR, twice)
if that is enough, else in double-double.
"""

from collections.abc import Callable

import numpy as np

from abline.numerics.accumulator import Accumulator
from abline.numerics.matrix import Matrix
from abline.numerics.precise_solve import rounding_of, solve_precisely
from abline.numerics.solution import Basis, Solution

EPSILON = float(np.finfo(float).eps)
TOLERANCE = 3e-13
WIDE = 100  # beyond so many columns the tolerance widens, since any method's error does
MANY_ROWS = 10_000  # with fewer, double-double costs little
LONG_ALLOWANCE = 5  # with more, the roundings of separate blocks average out below the estimate
NEGLIGIBLE = 1 / 10  # a coefficient that explains less than this share of σ is judged against that size

Accumulate = Callable[[Matrix, np.ndarray | None], Accumulator]
# Reads every row: merges `accumulate(matrix, weights)`, with derived columns in double-double if asked.
Passes = Callable[[Accumulate, bool], Accumulator]


def least_squares(
    passes: Passes, responses: int = 1, tolerance: float = TOLERANCE, first: Accumulator | None = None
) -> Solution:
    """Regress the last `responses` columns on the others. `first` is the first pass, if it is done."""
    sums = first or passes(Accumulator.of, False)
    many = sums.rows >= MANY_ROWS
    tolerance *= max(1.0, len(sums.origin) / WIDE) ** 2 * (LONG_ALLOWANCE if many else 1)
    factor = _cholesky(sums.products)
    if factor is not None:
        solution = _solution(sums, factor, responses)
        error = _relative_error(solution)
        if error <= tolerance:
            return solution
        # A second pass in whitened coordinates has the square root of the first's growth of error.
        if many and np.sqrt(error * EPSILON) <= tolerance:
            refined = _refined(passes, sums, factor, tolerance)
            if refined is not None:
                return _solution(sums, refined, responses)
    return solve_precisely(passes(sums.again, True), responses)


def solve_matrix(
    matrix: Matrix, weights: np.ndarray | None = None, responses: int = 1, tolerance: float = TOLERANCE
) -> Solution:
    """`least_squares` for rows that are all at hand."""
    return least_squares(lambda accumulate, _: accumulate(matrix, weights), responses, tolerance)


def _cholesky(products: np.ndarray) -> np.ndarray | None:
    if not products.size or not all(1e-200 < square < 1e200 for square in products.diagonal().tolist()):
        return None
    try:
        return np.linalg.cholesky(products).T
    except np.linalg.LinAlgError:
        return None


def _refined(passes: Passes, sums: Accumulator, factor: np.ndarray, tolerance: float) -> np.ndarray | None:
    """A better factor. Sparse columns stay as they are, so it fails if they are the trouble."""
    transform = np.eye(len(factor))
    transform[:, sums.dense_at] = np.linalg.inv(factor)[:, sums.dense_at]
    products = passes(lambda matrix, weights: sums.transformed(matrix, weights, transform), False).products
    correction = _cholesky(products)
    if correction is None:
        return None
    growth = (products.diagonal() @ np.square(np.linalg.inv(correction))).max()
    return correction @ np.linalg.inv(transform) if growth * EPSILON <= tolerance else None


def _solution(sums: Accumulator, factor: np.ndarray, responses: int) -> Solution:
    p = len(factor) - responses
    whitener = np.linalg.inv(factor[:p, :p])
    effects, remainder, origin = factor[:p, p:], factor[p:, p:], sums.origin[:p]
    slopes = whitener.dot(effects)
    root, centred, coefficients = whitener.copy(), slopes.copy(), slopes
    if sums.intercept:
        centred[0] += sums.origin[p:]
        coefficients = centred.copy()
        coefficients[0] -= origin.dot(centred)
        root[0] -= origin.dot(whitener)
    condition = float(np.sqrt(sums.products.diagonal()[:p]).dot(np.abs(whitener)).max(initial=1))
    basis = Basis(root, whitener, origin, (), condition)
    return Solution(
        basis,
        coefficients,
        centred,
        slopes,
        effects,
        remainder.T.dot(remainder),
        np.zeros(responses, bool),
        sums,
    )


def _relative_error(solution: Solution) -> float:
    """The first-order effect on the results of a relative error of one ulp in each cross-product."""
    sums, root, p = solution.sums, solution.basis.root, solution.basis.rank
    whitener, squares = np.asarray(solution.basis.whitener), sums.products.diagonal()
    slopes, rss = np.asarray(solution.slopes), solution.residual_products.diagonal()
    # If the input's own rounding could explain a pivot, only the precise solve can decide the rank.
    noise = rounding_of(sums.monomials) * sums.raw_norms()
    of_pivots = noise[:p].dot(np.abs(whitener))
    of_residuals = noise[p:] + noise[:p].dot(np.abs(slopes))
    if np.count_nonzero(of_pivots >= 0.1) or np.count_nonzero(of_residuals * of_residuals >= rss):
        return np.inf
    variances = np.vecdot(root, root)
    spread = root.dot(whitener.T * np.sqrt(squares[:p]))
    reach = np.vecdot(spread, spread)
    size = squares[:p].dot(slopes * slopes) + squares[p:]
    scale = np.maximum(np.square(solution.coefficients), variances[:, None] * (NEGLIGIBLE**2 * rss))
    of_coefficients = np.sqrt(reach[:, None] * size / scale)
    return EPSILON * np.concatenate([reach / variances, size / rss, of_coefficients.ravel()]).max(initial=1)
