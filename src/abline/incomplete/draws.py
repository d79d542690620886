"""The models of one variable given the others, each with its parameters drawn from their posterior.

Predictors come with a leading column of ones. Each function also returns the share of the variable that they
explain, which the trace plots follow.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

NULL = 1e-10  # a direction with less of the largest eigenvalue is aliased
PRIOR_SD = 3.0  # of a log odds ratio, for a standard deviation of a number or for a level of a factor
SETTLED = 1e-2  # the squared length of Newton's step for each coefficient, in posterior standard deviations
NEAR = 1.0  # the same, within which the curvature need not be found again
CACHED_CELLS = 60_000
SAFE_EXPONENT = 300.0


def inverse_root(gram: np.ndarray) -> np.ndarray:
    """R with R R' the pseudo-inverse, so that nothing is drawn along aliased directions."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > NULL * max(values[-1], 1.0)
    return vectors[:, kept] / np.sqrt(values[kept])


def draw_linear(
    gram: np.ndarray, products: np.ndarray, squares: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The least-squares coefficients and a draw under the usual flat prior, from X'X, X'y and y'y."""
    root, rows = inverse_root(gram), gram[0, 0]
    effects = root.T @ products
    rss, total = max(squares - effects @ effects, 0.0), squares - products[0] ** 2 / rows
    sigma = math.sqrt(rss / random.chisquare(max(round(rows) - len(effects), 1)))
    drawn = root @ (effects + sigma * random.standard_normal(len(effects)))
    return root @ effects, drawn, 1 - rss / total if total > 0 else 0.0


def best_transformation(gram: np.ndarray, predictors: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The combination of a variable's own columns, of unit variance, that the predictors explain best."""
    means = gram[0] / gram[0, 0]
    covariance = gram / gram[0, 0] - np.outer(means, means)
    ours, theirs = (inverse_root(covariance[np.ix_(part, part)]) for part in (own, predictors))
    explained = theirs.T @ covariance[np.ix_(predictors, own)] @ ours
    return ours @ np.linalg.eigh(explained.T @ explained)[1][:, -1]


@dataclass(frozen=True)
class Mode:
    """Coefficients, predictors × (levels − 1), and the Cholesky factor of the information near them."""

    coefficients: np.ndarray
    factor: np.ndarray | None = None


def draw_logistic(
    x: np.ndarray, levels: np.ndarray, random: np.random.Generator, start: Mode | None = None
) -> tuple[Mode, np.ndarray, float]:
    """The posterior mode of a multinomial logistic model and a draw about it: predictors × (levels − 1).

    Level 0 is the baseline. A weak normal prior keeps the coefficients finite under separation. The factor of
    `start` serves again if the mode is near it.
    """
    start = start or Mode(np.zeros((x.shape[1], levels.max())))
    (width, others), x = start.coefficients.shape, np.ascontiguousarray(x.T)
    penalty, every = np.r_[1e-4, np.full(width - 1, PRIOR_SD**-2)], np.arange(others)
    observed = np.array([np.bincount(levels, column, others + 1)[1:] for column in x]).T

    def posterior(beta: np.ndarray) -> tuple[float, np.ndarray]:
        """Its logarithm, and the probabilities of the levels but the first."""
        p = beta @ x  # worked in place, since new memory costs more than the arithmetic
        top = np.zeros(1)
        if p.max() > SAFE_EXPONENT:
            top = np.maximum(p.max(axis=0), 0)
            p -= top
        total = np.exp(p, out=p).sum(axis=0) + np.exp(-top)
        p *= 1 / total
        return np.vdot(beta, observed - penalty * beta / 2) - top.sum() - np.log(total).sum(), p

    def information(p: np.ndarray) -> np.ndarray:
        """Σ (diag p − p p') ⊗ x x', of which the second part is one product. No row's Hessian is formed."""
        size = others * width
        crossed, own, step = np.zeros((size, size)), np.zeros((size, width)), max(CACHED_CELLS // size, 256)
        for first in range(0, len(levels), step):
            part = x[:, first : first + step]
            both = np.einsum("an,in->ain", p[:, first : first + step], part).reshape(size, -1)
            crossed -= both @ both.T
            own += both @ part.T
        blocks = crossed.reshape(others, width, others, width)
        blocks[every, :, every] += own.reshape(others, width, width) + np.diag(penalty)
        return crossed

    beta, factor, decrement = start.coefficients.T, start.factor, math.inf
    height, p = posterior(beta)
    for _ in range(100):
        gradient = observed - p @ x.T - penalty * beta
        if factor is None:
            factor = cholesky(information(p), check_finite=False)
        step = cho_solve((factor, False), gradient.ravel(), check_finite=False).reshape(beta.shape)
        before, decrement = decrement, float(np.vdot(step, gradient))
        if decrement < SETTLED * beta.size:
            beta, height = beta + step, height + decrement / 2
            break
        for length in 0.5 ** np.arange(30):
            if (found := posterior(beta + length * step))[0] >= height:
                break
        beta, (height, p) = beta + length * step, found
        if length < 1 or decrement > min(before / 4, NEAR * beta.size):
            factor = None
    if factor is None:
        factor = cholesky(information(p), check_finite=False)
    noise = solve_triangular(factor, random.standard_normal(beta.size), check_finite=False)
    counts = np.bincount(levels)
    return (
        Mode(beta.T, factor),
        (beta + noise.reshape(beta.shape)).T,
        1 - height / float(counts @ np.log(counts / len(levels))),
    )


def draw_discriminant(
    x: np.ndarray, levels: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Linear discriminants under the Bayesian bootstrap, predictors × levels: cheap for many levels."""
    weights, x = random.standard_exponential(len(x)), x[:, 1:]
    mass = np.bincount(levels, weights)
    means = np.array([np.bincount(levels, weights * column) for column in x.T]).reshape(-1, len(mass)) / mass
    within = x - means.T[levels]
    # The ridge keeps a predictor that is constant within levels, and so tells them apart perfectly.
    covariance = (within.T * weights) @ within / mass.sum() + 1e-4 * np.eye(x.shape[1])
    slopes = np.linalg.solve(covariance, means)
    coefficients = np.vstack([np.log(mass) - np.sum(slopes * means, axis=0) / 2, slopes])
    scores = coefficients[0] + x @ slopes
    own = scores[np.arange(len(x)), levels] - scores.max(axis=1)
    loglik = own.sum() - np.log(np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1)).sum()
    counts = np.bincount(levels)
    return coefficients, 1 - loglik / (counts @ np.log(counts / len(levels)))
