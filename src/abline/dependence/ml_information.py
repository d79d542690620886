"""How many complete rows each maximum-likelihood correlation is worth."""

import numpy as np

from abline.dependence.gaussian_ml import Patterns

MOST_VARIABLES = 50  # the information matrix has the fourth power of this many entries
BLOCK_PATTERNS = 512


def effective_rows(standard: np.ndarray, r: np.ndarray) -> np.ndarray:
    """The reciprocal of the variance of Fisher's z, from the observed information. With no gaps it is n.

    A pair's own count would not do: if y is seen only where x is large, its rows say far less than so many
    rows drawn at random. `standard` is the data less the estimated means, over the estimated deviations.
    """
    width = len(r)
    a, b = np.triu_indices(width)
    covariance = np.linalg.inv(_information(Patterns.of(standard), r))[width:, width:]
    own, variances, rho = np.arange(len(a)), np.flatnonzero(a == b), r[a, b]
    places = np.array([own, variances[a], variances[b]])
    gradient = np.array([np.ones(len(a)), -rho / 2, -rho / 2])
    variance = np.einsum("ik,ijk,jk->k", gradient, covariance[places[:, None], places[None]], gradient)
    rows = np.empty((width, width))
    rows[a, b] = rows[b, a] = (1 - rho**2) ** 2 / np.where((variance > 0) & (a != b), variance, np.nan)
    return rows


def _information(patterns: Patterns, r: np.ndarray) -> np.ndarray:
    """Minus the Hessian of the log-likelihood in the means and the covariance's upper triangle."""
    width = len(r)
    (a, b), starts = (
        np.triu_indices(width),
        np.searchsorted(patterns.pattern, range(len(patterns.counts) + 1)),
    )
    means, mixed, fourth = np.zeros((width, width)), np.zeros((width,) * 3), np.zeros((width,) * 4)
    for first in range(0, len(patterns.counts), BLOCK_PATTERNS):
        block = slice(first, first + BLOCK_PATTERNS)
        seen, counts = patterns.observed[block], patterns.counts[block]
        both = seen[:, :, None] & seen[:, None, :]
        precisions = np.linalg.inv(np.where(both, r, np.eye(width))) * both
        sums, bends = np.empty(seen.shape), np.empty(both.shape)
        for k, precision in enumerate(precisions):
            rows = slice(starts[first + k], starts[first + k + 1])
            scores = patterns.rows[rows] @ precision
            sums[k], bends[k] = patterns.weights[rows] @ scores, scores.T @ scores - counts[k] * precision / 2
        means += np.tensordot(counts, precisions, 1)
        mixed += np.tensordot(precisions, sums, (0, 0))
        fourth += np.tensordot(precisions, bends, (0, 0))
    # A covariance stands in two cells of the matrix, and a variance in one.
    halves, i, j = np.where(a == b, 0.5, 1.0), a[:, None], b[:, None]
    cross = (mixed[:, a, b] + mixed[:, b, a]) * halves
    inner = fourth[i, a, j, b] + fourth[i, b, j, a] + fourth[j, a, i, b] + fourth[j, b, i, a]
    return np.block([[means, cross], [cross.T, inner * np.outer(halves, halves)]])
