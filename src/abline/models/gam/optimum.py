"""Optimum: a penalised maximum as the REML criterion needs it, in the solver's coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.likelihood.links import Identity, Power
from abline.likelihood.newton import inverse_root, penalty_on
from abline.likelihood.problem import Rows
from abline.likelihood.solve import Maximum
from abline.models.glm.goodness import family_of

DIFFERENCE = 2e-4  # in η, for the derivatives of Newton's weights


@dataclass(frozen=True)
class Drift:
    """How X'WX changes as the coefficients move along some directions.

    Attributes:
        grams: Its derivative along each direction.
        pull: The gradient, in the coefficients, of log|X'WX + penalty|.
        bend: The trace of the inverse times its second derivative, along each pair of directions.
    """

    grams: list[np.ndarray]
    pull: np.ndarray
    bend: np.ndarray


@dataclass(frozen=True)
class Optimum:
    """`gram` is X'WX with Newton's weights, and `root @ root.T` is (gram + diag(penalty))⁻¹."""

    maximum: Maximum
    penalty: np.ndarray
    gram: np.ndarray
    root: np.ndarray

    @classmethod
    def of(cls, maximum: Maximum) -> Optimum:
        last, penalty = maximum.point.last, penalty_on(maximum.problem, maximum.point.frame)
        if last is not None and last.sums.sound:
            for products in (last.sums.observed, last.sums.fisher):
                if isinstance(products, np.ndarray):
                    gram = last.in_frame(products)
                    if (root := inverse_root(gram + np.diag(penalty))) is not None:
                        return cls(maximum, penalty, gram, root)
        raise np.linalg.LinAlgError

    @property
    def coefficients(self) -> np.ndarray:
        return self.maximum.point.place

    @property
    def objective(self) -> float:
        return self.maximum.point.deviance + float(self.penalty @ self.coefficients**2)

    @property
    def inverse(self) -> np.ndarray:
        return self.root @ self.root.T

    def drift(self, directions: np.ndarray) -> Drift | None:
        """Along the columns of `directions`. There is none if the weights do not depend on η."""
        family, frame = family_of(self.maximum), self.maximum.point.frame
        if family.quadratic:
            return None
        back = np.linalg.inv(self.root)
        whitener, along = (
            frame.whitener @ self.root,
            (back @ np.column_stack([self.coefficients, directions])).T,
        )

        def weights(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
            return family.scoring(y, eta)[1] if family.scoring_is_newton else family.curvature(y, eta)

        def sums(rows: Rows) -> tuple[np.ndarray, ...]:
            size, count = len(back), len(along) - 1
            grams, pull, bend = np.zeros((count, size, size)), np.zeros(size), np.zeros((count, count))
            for some in rows.x.blocks(8 * size):
                z, own = rows.x[some].times(whitener, frame.origin).T, rows.responses(some)
                eta, changes = along[0] @ z + own.offset, along[1:] @ z
                h = DIFFERENCE * (np.abs(eta) if isinstance(family.link, Identity | Power) else 1.0)
                below, here, above = (own.prior * weights(own.y, eta + side * h) for side in (-1, 0, 1))
                first, second = np.nan_to_num([(above - below) / (2 * h), (above - 2 * here + below) / h**2])
                lengths = np.einsum("ij,ij->j", z, z)
                for gram, change in zip(grams, changes, strict=True):
                    gram += (z * (first * change)) @ z.T
                pull += z @ (lengths * first)
                bend += (changes * (lengths * second)) @ changes.T
            return grams, pull, bend

        grams, pull, bend = self.maximum.problem.total(sums)
        return Drift([back.T @ gram @ back for gram in grams], back.T @ pull, bend)
