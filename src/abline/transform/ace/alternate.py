"""The algorithms of Breiman and Friedman (1985) and Tibshirani (1988), on arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from abline.numerics.lowess import Polyline
from abline.numerics.standardise import standardised
from abline.numerics.supersmoother import Abscissae, supersmooth

Form: TypeAlias = Literal["smooth", "monotone", "linear", "categorical"]

MOST_ROUNDS, MOST_SWEEPS = 50, 20
BASS = 5
VARIANCE_SPANS = (0.3, 0.4, 0.5, 0.6, 0.7, 1.0)
NEARLY_BEST = 1.02  # the widest span whose error is within this factor of the least is taken
SETBACK = 1.2


class Variable:
    """One column, ready for conditional expectations. A categorical one holds any numbers as labels."""

    def __init__(self, x: np.ndarray, form: Form, weights: np.ndarray | None) -> None:
        self.x, self.form, self.weights, self.order = x, form, weights, np.argsort(x)
        self.at = Abscissae(x[self.order], None if weights is None else weights[self.order])

    def expectation(self, values: np.ndarray) -> np.ndarray:
        """E(values | x) within the form, less its mean."""
        if self.form == "linear":
            line = standardised(self.x, self.weights)
            return line * np.average(line * values, weights=self.weights)
        y, out = values[self.order], np.empty(len(values))
        smooth = self.at.pooled(y) if self.form == "categorical" else supersmooth(self.at, y, BASS)
        out[self.order] = self._monotone(smooth) if self.form == "monotone" else smooth
        out -= np.average(out, weights=self.weights)
        return out

    def function(self, values: np.ndarray) -> Transformation:
        """The transformation that has these values in the fitted rows."""
        distinct = self.order[self.at.firsts]
        x, y = self.x[distinct], values[distinct]
        slope = float((y[-1] - y[0]) / (x[-1] - x[0])) if self.form == "linear" and len(x) > 1 else 0.0
        return Transformation(self.form, Polyline(x, y, (slope, slope)))

    def _monotone(self, smooth: np.ndarray) -> np.ndarray:
        from scipy.optimize import isotonic_regression

        y, weights = smooth[self.at.firsts], self.at.tie_weights
        both = (isotonic_regression(y, weights=weights, increasing=rises).x for rises in (True, False))
        return np.repeat(min(both, key=lambda fit: weights @ np.square(fit - y)), self.at.counts)


@dataclass(frozen=True)
class Transformation:
    """A smooth one stays level beyond the data, and an unseen category gets the mean, which is zero."""

    form: Form
    curve: Polyline

    def __call__(self, x: np.ndarray) -> np.ndarray:
        order, out = np.argsort(x), np.empty(len(x))
        out[order] = self.curve(x[order])  # interpolation is several times quicker in order
        return np.where(np.isin(x, self.curve.x), out, 0.0) if self.form == "categorical" else out


@dataclass(frozen=True)
class Solution:
    """The response's transformation comes first, and has mean 0 and variance 1."""

    functions: tuple[Transformation, ...]
    r2: float
    rounds: int
    converged: bool

    def sides(self, columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The transformed response, and the sum of the transformed predictors."""
        left, *right = (function(x) for function, x in zip(self.functions, columns, strict=True))
        return left, np.sum(right, axis=0)


def alternate(
    columns: Sequence[np.ndarray],
    forms: Sequence[Form],
    weights: np.ndarray | None,
    stabilise: bool,
    tolerance: float,
) -> Solution:
    """ACE or, with `stabilise`, AVAS. It stops when three rounds agree on R² to within the tolerance.

    AVAS also stops if a round made the spread less even, or it could stretch a floor for ever.
    """
    response, *predictors = (Variable(x, form, weights) for x, form in zip(columns, forms, strict=True))
    target = _start(response, predictors)
    parts = _straight_parts(target, predictors)
    history, unevenness = [_backfit(target, parts, predictors, tolerance if stabilise else np.inf)], np.inf
    settled = False
    while len(history) < MOST_ROUNDS and not settled:
        better = target
        if stabilise and response.form != "linear":
            before, (better, unevenness) = unevenness, _stabilised(target, parts.sum(axis=0), weights)
            if settled := unevenness > SETBACK * before:
                break
        elif response.form != "linear":
            better = response.expectation(parts.sum(axis=0))
        target = standardised(better, weights) if np.ptp(better) > 1e-12 else target
        history.append(_backfit(target, parts, predictors, tolerance))
        settled = len(history) > 3 and max(history[-3:]) - min(history[-3:]) < tolerance
    sign = -1.0 if np.average(target * standardised(response.x, weights), weights=weights) < 0 else 1.0
    functions = (v.function(sign * t) for v, t in zip([response, *predictors], [target, *parts], strict=True))
    return Solution(tuple(functions), history[-1], len(history), settled)


def held_out_r2(
    columns: Sequence[np.ndarray],
    forms: Sequence[Form],
    weights: np.ndarray | None,
    stabilise: bool,
    tolerance: float,
    folds: Sequence[np.ndarray],
) -> float:
    """R² in the rows of each fold, with every transformation, the response's too, learned from the others."""
    missed = spread = 0.0
    for held in folds:
        kept = np.ones(len(columns[0]), dtype=bool)
        kept[held] = False
        solution = alternate(
            [x[kept] for x in columns],
            forms,
            None if weights is None else weights[kept],
            stabilise,
            tolerance,
        )
        left, right = solution.sides([x[held] for x in columns])
        shares = np.ones(len(held)) if weights is None else weights[held]
        missed, spread = missed + shares @ np.square(left - right), spread + shares @ np.square(left)
    return float(1 - missed / spread) if spread else np.nan


def _start(response: Variable, predictors: Sequence[Variable]) -> np.ndarray:
    """The response itself or, as the order of categories is arbitrary, their best linear scores."""
    weights = response.weights
    if response.form != "categorical":
        return standardised(response.x, weights)
    codes = np.unique(response.x, return_inverse=True)[1]
    target = standardised(np.sqrt(codes + 1.0), weights)
    for _ in range(MOST_SWEEPS):
        parts = _straight_parts(target, predictors)
        total = parts.sum(axis=0)
        total += sum(v.expectation(target - total) for v in predictors if v.form == "categorical")
        if np.ptp(scores := response.expectation(total)) > 1e-12:
            target = standardised(scores, weights)
    return target


def _straight_parts(target: np.ndarray, predictors: Sequence[Variable]) -> np.ndarray:
    """Least squares as a start spares backfitting its slow progress among correlated predictors."""
    weights = predictors[0].weights
    lines = np.array([standardised(v.x, weights) * (v.form != "categorical") for v in predictors])
    weighted = lines if weights is None else lines * weights
    return lines * np.linalg.lstsq(weighted @ lines.T, weighted @ target, rcond=1e-10)[0][:, None]


def _backfit(
    target: np.ndarray, parts: np.ndarray, predictors: Sequence[Variable], tolerance: float
) -> float:
    """Improve `parts` in place, and return R²."""
    weights, residuals = predictors[0].weights, target - parts.sum(axis=0)
    error = float(np.average(residuals**2, weights=weights))
    for _ in range(MOST_SWEEPS if len(predictors) > 1 else 1):
        before = error
        for part, variable in zip(parts, predictors, strict=True):
            residuals += part
            part[:] = variable.expectation(residuals)
            residuals -= part
        error = float(np.average(residuals**2, weights=weights))
        if before - error < tolerance:
            break
    return 1 - error


def _stabilised(
    target: np.ndarray, fitted: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """The integral of 1 / σ(u) up to each value of `target`, and the variance of log σ(u).

    σ(u) is the spread of the residuals where the fitted value is u.
    """
    order = np.argsort(fitted)
    u, sizes = fitted[order], np.abs(target - fitted)[order]
    if sizes.max() < 1e-9:
        return target, 0.0
    at = Abscissae(u, None if weights is None else weights[order])
    # A residual that happens to be zero must not pull the logarithms down without limit.
    smooths = at.cross_validated(np.log(np.maximum(sizes, 1e-3 * sizes.mean())), VARIANCE_SPANS)
    errors = np.array([at.weighted(error) @ error for _, error in smooths])
    logs = smooths[np.flatnonzero(errors <= NEARLY_BEST * errors.min())[-1]][0][at.firsts]
    u, slopes = u[at.firsts], np.exp(logs.min() - logs)
    integral = np.append(0.0, np.cumsum(np.diff(u) * (slopes[1:] + slopes[:-1]) / 2))
    stabiliser = Transformation("smooth", Polyline(u, integral, (slopes[0], slopes[-1])))
    return stabiliser(target), float(np.var(smooths[0][0]))
