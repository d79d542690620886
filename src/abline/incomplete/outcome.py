"""The model of the response under which predictors are imputed. It need only contain the one being fitted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.data.columns import Labels
from abline.incomplete import draws
from abline.likelihood.categories import Multinomial
from abline.likelihood.loss import Loss
from abline.likelihood.newton import Point, newton
from abline.likelihood.problem import Arrays, Rows
from abline.models.fit import Fit
from abline.models.glm.fit import GlmFit
from abline.models.glm.response import outcome
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis

UNBOUNDED_LINKS = ("log", "logit", "probit", "cloglog")
PENALTY = 0.04  # on standardised coefficients, against separation


@dataclass(frozen=True)
class Draw:
    """Coefficients, columns × linear predictors, and the dispersion that goes with those drawn."""

    estimate: np.ndarray
    drawn: np.ndarray
    dispersion: float = 1.0


@dataclass(frozen=True)
class Outcome:
    """A GLM's own distribution, a multinomial logit for labels, or else normal errors, when `loss` is None.

    Arrays have an entry for each row of the table, and `y` is NaN where the row does not count.

    Attributes:
        start: The linear predictor of a GLM's first fit.
    """

    loss: Loss | None
    y: np.ndarray
    prior: np.ndarray
    start: np.ndarray | None = None
    dispersion: float = 1.0

    @classmethod
    def of(cls, fit: Fit, unknown: np.ndarray) -> Outcome | None:
        """None if the response is several numbers that it cannot take as one."""
        sample, ones = fit.sample, np.ones(len(unknown))
        if isinstance(fit, GlmFit) and fit.distribution.link.name in UNBOUNDED_LINKS:
            y = sample.per_row(lambda batch: outcome(batch).y)
            prior = sample.per_row(lambda batch: outcome(batch).prior * np.ones(len(batch)))
            start = np.clip(sample.per_row(fit.predictor.linear), -30, 30)
            return cls(fit.distribution, np.where(unknown, np.nan, y), prior, start, fit.dispersion)
        head = next(sample.map(lambda batch: batch.y))
        if not isinstance(head, Labels | np.ndarray):
            return None
        y = sample.per_row(lambda batch: batch.y.codes if isinstance(head, Labels) else batch.y)
        y[unknown] = np.nan
        known = ~np.isnan(y)
        values, codes = np.unique(y[known], return_inverse=True)
        if len(values) < 2:
            return None
        if not isinstance(head, Labels):
            return cls(None, y, ones)
        y[known] = codes
        return cls(Multinomial(len(values)), y, ones)

    @property
    def known(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.y))

    def draw(self, x: np.ndarray, offset: np.ndarray, random: np.random.Generator) -> Draw:
        """From the `known` rows of `x`, whose first column is ones and whose others may be aliased."""
        known = self.known
        x, y, offset = x[known], self.y[known], offset[known]
        transform = _standardising(x)
        z, dispersion = x @ transform, self.dispersion
        if self.loss is None:
            y = y - offset
            centre, y = y.mean(), y - y.mean()
            estimate, drawn, _ = draws.draw_linear(z.T @ z, y @ z, y @ y, random)
            dispersion = np.square(y - z @ drawn).sum() / random.chisquare(len(y))
            estimate[0], drawn[0] = estimate[0] + centre, drawn[0] + centre
        elif isinstance(self.loss, Multinomial):
            mode, drawn, _ = draws.draw_logistic(z, y.astype(np.intp), random)
            estimate = mode.coefficients
        else:
            assert self.start is not None
            rows, penalty = (
                Rows(Matrix.of(z), y, self.prior[known], offset),
                np.r_[0, [PENALTY] * (z.shape[1] - 1)],
            )
            start = np.nan_to_num(self.start[known] - offset) @ z / len(z)
            problem = Arrays(
                loss=self.loss, rows=rows, penalty=penalty * dispersion, rough=draws.SETTLED * dispersion
            )
            point = newton(problem, Point.at(Basis.of_root(np.eye(len(start))), start))
            estimate = point.place
            drawn = estimate + dispersion**0.5 * point.rotation @ random.standard_normal(len(start))
        estimate, drawn = (transform @ own.reshape(len(own), -1) for own in (estimate, drawn))
        return Draw(estimate, drawn, dispersion)

    def loglik(self, rows: np.ndarray, eta: np.ndarray, dispersion: float) -> np.ndarray:
        """Up to a constant for each row, given `eta`, rows × linear predictors. Zero where y is unknown."""
        out, known = np.zeros(len(rows)), ~np.isnan(self.y[rows])
        y, prior, eta = self.y[rows[known]], self.prior[rows[known]], eta[known]
        with np.errstate(all="ignore"):
            if self.loss is None:
                deviance = np.square(y - eta[:, 0])
            elif isinstance(self.loss, Multinomial):
                deviance = self.loss.deviance(y.astype(np.intp), eta.T)
            else:
                deviance = self.loss.deviance(y, eta[:, 0])
            out[known] = -prior * deviance / (2 * dispersion)
        return np.where(np.isnan(out), -np.inf, out)


def _standardising(x: np.ndarray) -> np.ndarray:
    """T such that x @ T is the ones, and then uncorrelated columns of mean 0 and variance 1."""
    means = x.mean(axis=0)
    centred = x - means
    sizes = np.linalg.norm(centred, axis=0)
    sizes[sizes <= 1e-12 * np.abs(means) * len(x) ** 0.5] = np.inf
    centred /= sizes
    others = draws.inverse_root(centred.T @ centred) / sizes[:, None] * len(x) ** 0.5
    others[0] = -means @ others
    return np.column_stack([np.eye(len(means))[0], others])
