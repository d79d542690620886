"""Whether rows that share a group, or follow each other, have like residuals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from abline.diagnose.trial import orthonormal
from abline.numerics import tails
from abline.numerics.standardise import centred_within, ranks, standardised

CLIP = 3.0  # standard deviations; beyond it a row would make a group of its own


@dataclass(frozen=True)
class Residuals:
    """Those of a weighted regression: `values` are orthogonal to `basis`. `scale` is each weight's root."""

    values: np.ndarray
    basis: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, basis: np.ndarray, scale: np.ndarray) -> "Residuals":
        for _ in range(2):
            values = values - basis @ (values @ basis)
            limit = CLIP * np.sqrt(np.mean(values * values))
            values = np.clip(values, -limit, limit)
        return cls(values - basis @ (values @ basis), basis, scale)

    @property
    def df(self) -> int:
        return len(self.values) - self.basis.shape[1]

    def given(self, columns: np.ndarray) -> "Residuals":
        """With these columns in the regression too."""
        weighted = columns * self.scale[:, None]
        weighted = weighted / np.maximum(np.linalg.norm(weighted, axis=0), 1e-300)
        left = weighted - self.basis @ (self.basis.T @ weighted)
        added = orthonormal(left, 1e-9 / max(np.square(left).sum(), 1e-9))
        values = self.values - added @ (self.values @ added)
        return Residuals(values, np.column_stack([self.basis, added]), self.scale)

    def summed(self, groups: np.ndarray) -> "Residuals":
        """The regression of the groups' means."""
        sizes = np.sqrt(np.bincount(groups, self.scale**2))
        means = (
            sums(groups, np.column_stack([self.values, self.basis]) * self.scale[:, None])
            / sizes[:, None] ** 2
        )
        # A column that varies mostly within the groups is estimated there, and costs their means nothing.
        shares, axes = np.linalg.eigh((between := means[:, 1:] * sizes[:, None]).T @ between)
        basis = orthonormal(means[:, 1:] @ axes[:, shares > 0.5])
        return Residuals.of(means[:, 0], basis, np.ones(len(sizes)))


class Likeness(NamedTuple):
    """`share` is the part of the residual variance that the groups account for."""

    share: float
    p_value: float
    gain: float  # in log-likelihood


def likeness(residuals: Residuals, groups: np.ndarray, along: np.ndarray | None = None) -> Likeness | None:
    """A test that each group has its own level or, `along` a predictor, its own slope.

    The statistic is the share of the residuals that lies between the groups. Its first two moments, given the
    predictors, are exact, and a beta distribution is matched to them.
    """
    z, r, df = residuals.scale, residuals.values, residuals.df
    if along is not None:
        z = z * centred_within(along, groups, z * z)
    z = np.where(np.bincount(groups)[groups] > 1, z, 0.0)
    sizes = np.bincount(groups, z * z)
    present = sizes > 1e-12 * sizes.max()
    if present.sum() < 2 or df < 6 or not r.any():
        return None
    totals = sums(groups, np.column_stack([r, residuals.basis]) * z[:, None])[present] / np.sqrt(
        sizes[present, None]
    )
    between, shadow = totals[:, 0], totals[:, 1:]
    room = 1 - np.einsum("ij,ij->i", shadow, shadow)
    trace = room.sum()
    trace_squared = 2 * trace - len(room) + np.square(shadow.T @ shadow).sum()
    mean, variance = trace / df, 2 * (df * trace_squared - trace**2) / (df * df * (df + 2))
    if trace < 1.5 or df - trace < 4 or variance <= 0:
        return None
    # Rows of unequal variance would give more even if they were independent.
    uneven = max(
        np.mean(np.bincount(groups, np.square(z * r))[present] / sizes[present]) / np.mean(r * r), 1.0
    )
    share = min(float(between @ between / (r @ r) / uneven), 1 - 1e-12)
    ratio, total = share / mean * (1 - mean) / (1 - share), mean * (1 - mean) / variance - 1
    p_value = float(tails.f_tail(ratio, 2 * mean * total, 2 * (1 - mean) * total))
    # The groups' variance over the error's, for a row of the usual weight.
    relative = max(ratio - 1, 0) * trace / (sizes[present] @ room) * np.mean(z * z)
    gain = -(trace * np.log(max(ratio, 1)) + df * np.log(min((1 - share) / (1 - mean), 1))) / 2
    return Likeness(relative / (1 + relative), p_value, float(gain))


class Serial(NamedTuple):
    correlation: float
    p_value: float
    gain: float


def serial(residuals: Residuals, earlier: np.ndarray, later: np.ndarray) -> Serial | None:
    """The correlation of pairs of rows, less its expectation given the predictors."""
    r, basis = residuals.values, residuals.basis
    if len(later) < 9 or residuals.df < 6 or not (r[later].any() and r[earlier].any()):
        return None
    found = r[later] @ r[earlier] / np.sqrt((r[later] @ r[later]) * (r[earlier] @ r[earlier]))
    expected = -np.einsum("ij,ij->", basis[later], basis[earlier]) / residuals.df * len(r) / len(later)
    return serial_of(float(found - expected), len(later))


def serial_of(correlation: float, pairs: int) -> Serial:
    correlation = float(np.clip(correlation, -0.99, 0.99))
    p_value = float(tails.two_sided(correlation * np.sqrt(pairs), np.inf))
    return Serial(correlation, p_value, -pairs / 2 * np.log1p(-(correlation**2)))


def sums(groups: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(groups, columns)"""
    return np.column_stack([np.bincount(groups, column) for column in columns.T])


def combined(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A number from 0 for each pair of codes that occurs."""
    return np.unique(a * (b.max() + 2) + b, return_inverse=True)[1]


def nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether each inner group lies within one outer group."""
    one = np.empty(inner.max() + 1, dtype=outer.dtype)
    one[inner] = outer
    return bool((one[inner] == outer).all())


def trend(values: np.ndarray, degree: int) -> np.ndarray:
    """Columns for a smooth function of the values' order."""
    return standardised(ranks(values))[:, None] ** np.arange(1, degree + 1)


def is_cut_from(groups: np.ndarray, values: np.ndarray, abutting: bool = False) -> bool:
    """Whether each group is one range of the values; if `abutting`, with no gaps between the ranges."""
    order = np.lexsort((groups, values))
    changes = np.flatnonzero(np.diff(groups[order]))
    levels = len(np.unique(groups))
    if not 1 < levels <= len(groups) / 5 or len(changes) != levels - 1:
        return False
    steps = np.diff(values[order])
    if not abutting:
        return True
    near = [steps[max(k - 10, 0) : k + 11] for k in changes]
    return all(steps[k] <= 8 * np.mean(np.sort(own)[:-1]) for k, own in zip(changes, near, strict=True))


def follows_the_response(candidate: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether some columns, or groups, go with the predictors only through the response.

    Then they are more likely its consequence than its cause.
    """
    x = x[:, np.ptp(x, axis=0) > 0][:, :12]
    if not x.size:
        return False
    given = np.column_stack([np.ones(len(y)), standardised(y), trend(y, 3)])
    alone, beside = _p_of(candidate, x, given[:, :1]), _p_of(candidate, x, given)
    return alone < 0.01 and beside > 0.001


def _p_of(candidate: np.ndarray, x: np.ndarray, given: np.ndarray) -> float:
    """F tests of the candidate in the regression of each column of x, Bonferroni-adjusted."""
    both = np.column_stack([*map(standardised, x.T), given])
    fewer = orthonormal(given)
    before = np.square(both[:, : x.shape[1]] - fewer @ (fewer.T @ both[:, : x.shape[1]])).sum(axis=0)
    if candidate.ndim == 1:
        both = np.column_stack([centred_within(column, candidate) for column in both.T])
        more, absorbed = orthonormal(both[:, x.shape[1] :]), candidate.max() + 1
    else:
        more, absorbed = orthonormal(np.column_stack([given, candidate])), 0
    after = np.square(both[:, : x.shape[1]] - more @ (more.T @ both[:, : x.shape[1]])).sum(axis=0)
    df, df_left = more.shape[1] + absorbed - fewer.shape[1], len(x) - more.shape[1] - absorbed
    if df < 1 or df_left < 1:
        return 1.0
    statistic = np.max((before - after) / np.maximum(after, 1e-12 * len(x))) * df_left / df
    return float(tails.f_tail(max(statistic, 0), df, df_left)) * x.shape[1]
