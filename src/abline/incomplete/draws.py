"""The models of one variable given the others, each with its parameters drawn from their posterior.

Predictors come with a leading column of ones. Each function also returns the share of the variable that they
explain, which the trace plots follow.
"""

import math

import numpy as np

from abline.likelihood.categories import Multinomial
from abline.likelihood.newton import Point, newton
from abline.likelihood.problem import Arrays, Rows
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.numerics.stack import Stack

NULL = 1e-10  # a direction with less of the largest eigenvalue is aliased
PRIOR_SD = 3.0  # of a log odds ratio, for a standard deviation of a number or for a level of a factor
SETTLED = 1e-2  # the squared length of Newton's step, in posterior standard deviations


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


def draw_logistic(
    x: np.ndarray, levels: np.ndarray, start: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The posterior mode of a multinomial logistic model and a draw about it: predictors × (levels − 1).

    Level 0 is the baseline. A weak normal prior keeps the coefficients finite under separation.
    """
    width, others = start.shape
    matrix, penalty = Matrix.of(x), np.tile(np.r_[1e-4, np.full(width - 1, PRIOR_SD**-2)], others)
    rows = Rows(Stack([matrix] * others), levels)
    problem = Arrays(loss=Multinomial(others + 1), rows=rows, penalty=penalty, rough=SETTLED)
    point = newton(problem, Point.at(Basis.of_root(np.eye(start.size)), start.ravel("F")))
    drawn = point.place + point.rotation @ random.standard_normal(start.size)
    counts = np.bincount(levels)
    height = -(point.deviance + penalty @ point.place**2) / 2
    share = 1 - height / float(counts @ np.log(counts / len(levels)))
    return point.place.reshape(start.shape, order="F"), drawn.reshape(start.shape, order="F"), share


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
