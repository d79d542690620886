"""The error that absorbed effects add to a sum of linear predictors, such as an average slope."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from abline.formula.design import Batch
from abline.formula.projection import within_of
from abline.inference.covariance import HC, Cluster
from abline.inference.estimates import Estimates
from abline.inference.working import Working
from abline.models.abilities import Scores
from abline.models.record import Record
from abline.numerics.dummies import Dummies
from abline.numerics.scatter import scatter
from abline.numerics.solution import Basis

MOST_COORDINATES = 512
HOLLOW = 1e-6  # a smaller share of the model's variance means that the clusters cannot show it


@dataclass(frozen=True, eq=False)
class EffectsError:
    """Under the model it is independent of the coefficients' error.

    A robust covariance is followed for the effects' overall level, which is most of it.

    Attributes:
        sd, level_sd: In an orthonormal coordinate of the effects, and in that of their level.
        level_slopes: The regression of the level's error on the coefficients', of which `level_sd` is left.
    """

    dummies: Dummies
    width: int
    sd: float
    level_sd: float
    level_slopes: np.ndarray

    @classmethod
    def of(cls, fit: Record, variance: float) -> EffectsError:
        dummies, rank = within_of(fit.sample).dummies, fit.estimates.basis.rank
        width, sd = min(fit.sample.design.absorbed_rank, MOST_COORDINATES) + 1, variance**0.5
        if fit.covariance.robust and (meat := _meat_with_level(fit, dummies))[-1, -1] > HOLLOW * variance:
            slopes = np.linalg.lstsq(meat[:-1, :-1], meat[:-1, -1])[0]
            return cls(dummies, width, sd, max(meat[-1, -1] - slopes @ meat[:-1, -1], 0.0) ** 0.5, slopes)
        return cls(dummies, width, sd, sd, np.zeros(rank))

    def beside(self, gradient: np.ndarray, batch: Batch, weights: np.ndarray) -> np.ndarray:
        """The gradient of Σ weights × η in the basis's coordinates, and `width` independent errors after it.

        Many levels are folded together with random signs, a count sketch that keeps lengths to about 3%.
        """
        found = self.dummies.coordinates(batch.effect_codes, weights)
        totals = self.dummies.totals[self.dummies.spans[self.dummies.largest]]
        unit = np.sqrt(totals[totals > 0] / totals.sum())
        level = unit @ found[: len(unit)]
        found[: len(unit)] -= level * unit
        places = np.arange(len(found))
        folded = np.bincount(
            places % (self.width - 1), found * np.sign(scatter(places) - 0.5), self.width - 1
        )
        return np.concatenate(
            [gradient + level * self.level_slopes, [level * self.level_sd], folded * self.sd]
        )


def _meat_with_level(fit: Record, dummies: Dummies) -> np.ndarray:
    """The sandwich in the basis's coordinates and, last, that of a constant, with no correction for bias."""
    basis, scores = fit.estimates.basis, fit.able(Scores)
    width, constant = len(basis.root), dummies.totals[dummies.spans[0]].sum() ** -0.5
    wider = Basis.side_by_side([basis, Basis.of_root(np.eye(1))], np.split(np.arange(width + 1), [width]))
    template = Estimates(("",) * (width + 1), np.zeros(width + 1), np.zeros(width + 1), wider, 1.0, np.inf)

    def working(batch: Batch) -> Working:
        own = scores.working(batch)
        assert isinstance(own, Working)
        return Working(own.matrix.beside(np.full(len(batch), constant)), own.weights, own.scores)

    covariance = (
        replace(fit.covariance, kind="HC0") if isinstance(fit.covariance, HC | Cluster) else fit.covariance
    )
    root = np.asarray(covariance.apply(template, fit.sample, working)[0].mixing)
    return root @ root.T
