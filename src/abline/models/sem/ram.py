"""McArdle and McDonald's reticular action model: v = A v + u, where u has mean m and covariance S."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from abline.dependence.gaussian_ml import Expectation
from abline.models.sem.syntax import Relation

PATH, COVARIANCE, MEAN = range(3)


@dataclass(frozen=True, eq=False)
class Cells:
    """Where parameters stand: A[target, source], S[target, source] or m[target]."""

    kind: np.ndarray
    target: np.ndarray
    source: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Relation], places: Mapping[str, int]) -> Cells:
        kinds = {"=~": PATH, "~": PATH, "~~": COVARIANCE, "~1": MEAN}
        ends = [
            (row.right, row.left) if row.operator == "=~" else (row.left, row.right or row.left)
            for row in rows
        ]
        target, source = np.array([(places[a], places[b]) for a, b in ends], dtype=int).reshape(-1, 2).T
        return cls(np.array([kinds[row.operator] for row in rows], dtype=int), target, source)

    def __getitem__(self, rows: np.ndarray) -> Cells:
        return Cells(self.kind[rows], self.target[rows], self.source[rows])

    @property
    def variance(self) -> np.ndarray:
        return (self.kind == COVARIANCE) & (self.target == self.source)

    def units(self, scale: np.ndarray) -> np.ndarray:
        """Each parameter's unit, when each variable's is `scale`."""
        other = scale[self.source]
        return scale[self.target] * np.where(
            self.kind == PATH, 1 / other, np.where(self.kind == MEAN, 1, other)
        )


@dataclass(frozen=True, eq=False)
class Implied:
    """The moments of all the variables, of which the first `width` are observed."""

    total: np.ndarray  # (I − A)⁻¹
    disturbances: np.ndarray  # S
    mean: np.ndarray
    cov: np.ndarray
    width: int

    @classmethod
    def of(cls, cells: Cells, values: np.ndarray, size: int, width: int) -> Implied:
        matrices = np.zeros((3, size, size), dtype=values.dtype)
        matrices[cells.kind, cells.target, cells.source] = values
        spread = matrices[COVARIANCE] + matrices[COVARIANCE].T - np.diag(matrices[COVARIANCE].diagonal())
        total = np.linalg.inv(np.eye(size) - matrices[PATH])
        return cls(total, spread, total @ matrices[MEAN].diagonal(), total @ spread @ total.T, width)

    @property
    def observed_cov(self) -> np.ndarray:
        return self.cov[: self.width, : self.width]

    def slopes(self, cells: Cells) -> Slopes:
        total, path = self.total[: self.width], cells.kind == PATH
        halved = np.where(cells.variance, 0.5, cells.kind == COVARIANCE)
        second = np.where(path, self.cov[: self.width, cells.source], total[:, cells.source] * halved)
        return Slopes(
            total[:, cells.target], second, np.where(path, self.mean[cells.source], cells.kind == MEAN)
        )


@dataclass(frozen=True, eq=False)
class Slopes:
    """Parameter k moves the observed covariance by u v' + v u' and the mean by w u, for column k of each.

    So the score and the information need no derivative of every moment by every parameter.
    """

    u: np.ndarray
    v: np.ndarray
    w: np.ndarray

    def score(self, precision: np.ndarray, cov: np.ndarray, found: Expectation) -> np.ndarray:
        """Of one row on average. With missing values it is the expected score of the complete row."""
        pulled = precision @ self.u
        return np.sum(((found.scatter - cov) @ pulled) * (precision @ self.v), axis=0) + self.w * (
            found.shift @ pulled
        )

    def information(self, other: Slopes, precision: np.ndarray) -> np.ndarray:
        """Fisher's, of one row, between these parameters and the other's."""
        u, v = self.u.T @ precision, self.v.T @ precision
        return (u @ other.u) * (v @ other.v + np.outer(self.w, other.w)) + (u @ other.v) * (v @ other.u)

    def own_information(self, precision: np.ndarray) -> np.ndarray:
        """The diagonal of the information among these parameters."""
        u, v = precision @ self.u, precision @ self.v
        uu, vv, uv = (np.sum(a * b, axis=0) for a, b in ((u, self.u), (v, self.v), (u, self.v)))
        return uu * (vv + self.w**2) + uv**2
