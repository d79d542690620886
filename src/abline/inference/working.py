"""What sandwiches and deletion statistics need of a fit's rows: their scores and weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from abline.formula.design import Batch
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.numerics.stack import Stack

UNIT_LEVERAGE = 1 - 1e-10
WHOLE = 1 - 1e-8  # the same for a cluster, whose leverages are eigenvalues of sums

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}  # a squared score is divided by 1 − leverage to this power


class Meat(NamedTuple):
    """Some rows' part of an HC covariance. Each is 0 if there is none.

    Attributes:
        whitened: Σ s s' of the corrected scores, in the basis's coordinates.
        unwhitened: The same for the columns themselves, where group sums make that quicker.
        blind: Σ u u' of the unit directions of the rows that have leverage 1, which are `alone`.
    """

    whitened: np.ndarray | float = 0.0
    unwhitened: np.ndarray | float = 0.0
    blind: np.ndarray | float = 0.0
    alone: Sequence[int] = ()


class Terms(NamedTuple):
    """Rows with m linear predictors. Each adds left' scores to the equations and left' right to minus their
    derivative, in the basis's coordinates.

    Attributes:
        scores: (rows, m).
        left, right: (rows, m, rank).
        scales: (rows,), as in Working.
    """

    scores: np.ndarray
    left: np.ndarray
    right: np.ndarray
    scales: np.ndarray | None = None


class RowScores(Protocol):
    """Each row's term in the estimating equations. In the basis's coordinates their derivative is −I."""

    def blocks(self, basis: Basis) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of rows, and their scores in the basis's coordinates: (rows, rank)."""

    def meat(self, basis: Basis, kind: str, rows: int) -> Meat:
        """For HC0 to HC3, in a fit to so many `rows`."""

    def terms(self, basis: Basis) -> Terms:
        """For the leverages of clusters."""


ScoresOf = Callable[[Batch], RowScores]


def inflation(kind: str, rows: int, rank: int) -> float:
    """HC1's factor on the meat, n / (n − p)."""
    return rows / (rows - rank) if kind == "HC1" else 1.0


@dataclass(frozen=True)
class Working:
    """The weighted least-squares problem that a fit solves, exactly or to first order.

    Row i adds `scores[i]` × x to the estimating equations and `weights[i]` × x x' to their derivative.
    The fit's basis must be orthonormal under these weights.

    Attributes:
        prior_weights: Whether the weights are the user's, which a robust covariance does not take for
            inverse variances.
        variances: Those of the responses, up to a factor, if the model makes them differ.
        solved: If rows are correlated, V⁻¹X in the basis's coordinates, which replaces `weights` × x.
    """

    matrix: Matrix
    weights: np.ndarray | None
    scores: np.ndarray
    prior_weights: bool = False
    variances: np.ndarray | None = None
    solved: np.ndarray | None = None

    @classmethod
    def of_residuals(cls, matrix: Matrix, weights: np.ndarray | None, residuals: np.ndarray) -> "Working":
        """In least squares, the score is weight × residual."""
        return cls(matrix, weights, residuals if weights is None else weights * residuals, prior_weights=True)

    @property
    def scales(self) -> np.ndarray | None:
        """What CR2's working model needs of each row: its prior weight, or else its variance."""
        return self.weights if self.prior_weights else self.variances

    def leverage(self, basis: Basis) -> np.ndarray:
        leverage = basis.squared_lengths(self.matrix) * (1.0 if self.weights is None else self.weights)
        return np.where(leverage > UNIT_LEVERAGE, 1.0, leverage)

    def pearson(self) -> np.ndarray:
        """Residuals on the scale on which all have one variance."""
        if self.weights is None:
            return self.scores
        return self.scores / np.sqrt(np.where(self.weights > 0, self.weights, np.nan))

    def whitened_scores(self, basis: Basis) -> np.ndarray:
        return basis.whiten(self.matrix) * self.scores[:, None]

    def blocks(self, basis: Basis) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in self.matrix.blocks(basis.rank):
            yield rows, basis.whiten(self.matrix[rows]) * self.scores[rows, None]

    def terms(self, basis: Basis) -> Terms:
        z, scores = basis.whiten(self.matrix)[:, None], self.scores[:, None]
        if self.solved is not None:
            return Terms(scores, z, self.solved[:, None])
        if self.weights is None:
            return Terms(scores, z, z)
        return Terms(scores, z, z * self.weights[:, None, None], self.scales)

    def meat(self, basis: Basis, kind: str, rows: int) -> Meat:
        squares, found = self.scores**2 * inflation(kind, rows, basis.rank), Meat()
        if power := LEVERAGE_POWERS.get(kind):
            room = 1 - self.leverage(basis)
            squares = squares / np.where(room > 0, room, np.inf) ** power
            if (alone := np.flatnonzero(room == 0)).size:
                directions = basis.whiten(self.matrix[alone])
                directions /= np.linalg.norm(directions, axis=1, keepdims=True)
                found = Meat(blind=directions.T @ directions, alone=alone.tolist())
        if self.matrix.sparse and not basis.precise:
            return found._replace(unwhitened=self.matrix.cross_products(squares, basis.origin))
        corrected = Working(self.matrix, None, np.sqrt(squares))
        return found._replace(whitened=sum(block.T @ block for _, block in corrected.blocks(basis)))


@dataclass(frozen=True)
class StackedWorking:
    """The same for m linear predictors: `scores` is (m, rows) and `weights` is (m, m, rows).

    With Z (m, rank) a row's derivatives of η in the basis's coordinates, its score is Z's, and its block of
    the hat matrix is W Z Z'.
    """

    matrix: Stack
    weights: np.ndarray
    scores: np.ndarray

    def blocks(self, basis: Basis) -> Iterator[tuple[slice, np.ndarray]]:
        for rows, z, _, scores in self._rows(basis):
            yield rows, np.einsum("nk,nkr->nr", scores, z)

    def meat(self, basis: Basis, kind: str, rows: int) -> Meat:
        if kind not in LEVERAGE_POWERS:
            return Meat(sum(s.T @ s for _, s in self.blocks(basis)) * inflation(kind, rows, basis.rank))
        total = np.zeros((basis.rank, basis.rank))
        for _, z, weights, scores in self._rows(basis):
            # With Z' = Q R, the corrected score Z'(I − W Z Z')^−a s is Q (I − R W R')^−a R s.
            q, r = np.linalg.qr(z.mT)
            leverages, axes = np.linalg.eigh(r @ weights @ r.mT)
            factors = np.where(leverages < UNIT_LEVERAGE, 1 - leverages, np.inf) ** (
                -LEVERAGE_POWERS[kind] / 2
            )
            corrected = (q @ (axes @ (factors[..., None] * (axes.mT @ (r @ scores[..., None])))))[..., 0]
            total += corrected.T @ corrected
        return Meat(total)

    def terms(self, basis: Basis) -> Terms:
        z = np.ascontiguousarray(basis.whiten(self.matrix).transpose(1, 0, 2))
        return Terms(self.scores.T, z, self.weights.transpose(2, 0, 1) @ z)

    def without_each(self, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
        """Each row's leverage, 1 − det(I − W Z Z'), and one Newton step's change (rows, rank) without it."""
        leverage, changes = np.empty(self.matrix.rows), np.empty((self.matrix.rows, basis.rank))
        for rows, z, weights, scores in self._rows(basis):
            room = np.eye(len(self.scores)) - UNIT_LEVERAGE * weights @ (z @ z.mT)
            leverage[rows] = np.clip(1 - np.linalg.det(room), 0, 1)
            changes[rows] = (z.mT @ np.linalg.solve(room, scores[..., None]))[..., 0]
        return leverage, changes

    def _rows(self, basis: Basis) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """Runs of rows with their Z, W and s, the rows first."""
        for rows in self.matrix.blocks(2 * basis.rank):
            z = basis.whiten(self.matrix[rows]).transpose(1, 0, 2)
            yield rows, z, self.weights[..., rows].transpose(2, 0, 1), self.scores[:, rows].T
