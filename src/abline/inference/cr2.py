"""CR2: Bell and McCaffrey's (2002) bias-reduced clustered covariance, as in Pustejovsky and Tipton (2018).

A cluster's residuals are multiplied by B^(−1/2), where B is their covariance under a working model. B is the
identity plus L C L', with L of few columns, so all that is needed of the rows is L'L and L'e.

| Working model | L | C |
|---|---|---|
| The fit's own variances | √w Z | −I |
| Equal variances, whatever the weights | Z, w Z | [Z'w²Z, −I; −I, 0] |

Z is the model matrix in the basis's coordinates.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.cluster_sums import Sums, cluster_sums
from abline.inference.cr2_variances import Quadrature
from abline.inference.freedom import Freedom, Shares
from abline.inference.working import WHOLE, ScoresOf, Working
from abline.numerics.solution import Basis

LIGHT = 1e-3  # below this norm of C L'L, two terms of a series give nine digits
SLIGHT = 1e-3  # below this leverage, the choice of Θ moves a cluster's corrected score by under 0.1%
RUN = 4096  # clusters that are corrected at once
MOST_CELLS = 1 << 19  # of the clusters' derivatives, beyond which a GLM's correction is that of Θ = I


class Adjusted(NamedTuple):
    """`totals` (G, rank) are the clusters' corrected scores, and `sums` what they were made from."""

    totals: np.ndarray
    freedom: Freedom
    sums: list[Sums]


class _Scales(NamedTuple):
    least: float = 1.0
    most: float = 1.0
    are_variances: bool = True

    def merge(self, other: _Scales) -> _Scales:
        least, most = min(self.least, other.least), max(self.most, other.most)
        return _Scales(least, most, self.are_variances)


def bias_reduced(sample: Sample, role: str, scores: ScoresOf, basis: Basis) -> Adjusted:
    """For the clusters in `batch[role]`."""
    scales, identity = _scales(sample, scores), np.eye(basis.rank)
    if scales.are_variances or scales.least == scales.most:
        sums, coupling = cluster_sums(sample, role, scores, basis), -identity
        heavy = _worth_quadrature(sums, scales)
        light = [part.take(~heavy[part.clusters]) for part in sums] if heavy.any() else sums
        parts: Iterator[tuple[np.ndarray, Shares]] = map(_under_own_variances, _in_runs(light))
        if heavy.any():
            rule = Quadrature.of(scales.least, scales.most, _least_room(sums))
            rows = sample.in_batches(8 * len(rule.shifts))
            shifted = cluster_sums(rows, role, scores, basis, rule.factors, heavy)
            parts = chain(parts, map(rule.corrected, shifted))
    else:
        unit = np.sqrt(scales.least * scales.most)
        sums = cluster_sums(sample, role, scores, basis, lambda w: np.column_stack([unit / w, w / unit]))
        squares = np.sum([part.total(2) for part in sums], axis=0)
        coupling = np.block([[squares, -identity], [-identity, 0 * identity]])
        parts = (_under_equal_variances(part, squares) for part in _in_runs(sums))
    totals, freedoms = zip(*((total, Freedom.of(shares, coupling)) for total, shares in parts), strict=True)
    return Adjusted(np.concatenate(totals), Freedom.joined(freedoms), sums)


def _in_runs(sums: list[Sums]) -> Iterator[Sums]:
    """So that the arrays of a correction stay in the processor's cache."""
    return (part.take(slice(k, k + RUN)) for part in sums for k in range(0, len(part.clusters), RUN))


def _scales(sample: Sample, scores: ScoresOf) -> _Scales:
    def task(batch: Batch) -> _Scales:
        working = scores(batch)
        if not isinstance(working, Working) or working.scales is None:
            return _Scales()
        positive = working.scales[working.scales > 0]
        return _Scales(positive.min(initial=np.inf), positive.max(initial=0), not working.prior_weights)

    return sample.reduce_distinct(task, _Scales.merge)


def _worth_quadrature(sums: list[Sums], scales: _Scales) -> np.ndarray:
    """For each cluster, whether the differences among its rows' variances could matter."""
    heavy, cells = np.zeros(sum(len(part.clusters) for part in sums), dtype=bool), 0
    if scales.least < scales.most:
        for part in sums:
            heavy[part.clusters] = part.leverage > SLIGHT
            cells += int(heavy[part.clusters].sum()) * part.derivatives[0].size
    return heavy & (cells <= MOST_CELLS)


def _least_room(sums: list[Sums]) -> float:
    """1 less the greatest leverage that is below 1, and at most a half."""
    values = [np.linalg.eigvalsh(part.derivatives[part.leverage > 0.5, 0]).ravel() for part in sums]
    leverages = np.concatenate(values)
    return 1 - leverages[leverages <= WHOLE].max(initial=0.5)


def _under_own_variances(sums: Sums) -> tuple[np.ndarray, Shares]:
    gram = np.ascontiguousarray(sums.derivatives[:, 0])
    return _corrected(sums, gram, sums.scores[:, 0], -np.eye(gram.shape[1])[None])


def _under_equal_variances(sums: Sums, squares: np.ndarray) -> tuple[np.ndarray, Shares]:
    once, plain, twice = sums.derivatives.transpose(1, 0, 2, 3)
    local = squares[None] if sums.axes is None else sums.axes @ squares @ sums.axes.mT
    identity = np.broadcast_to(np.eye(local.shape[1]), local.shape)
    coupling = np.block([[local, -identity], [-identity, 0 * identity]])
    scores = np.hstack([sums.scores[:, 1], sums.scores[:, 0]])
    return _corrected(sums, np.block([[plain, once], [once, twice]]), scores, coupling)


def _corrected(
    sums: Sums, gram: np.ndarray, scores: np.ndarray, coupling: np.ndarray
) -> tuple[np.ndarray, Shares]:
    """From L'L, L'e and C. The last k columns of L are those of the estimating equations."""
    groups, width, k = len(gram), gram.shape[1], sums.scores.shape[2]
    step = coupling @ gram
    # B^(−1/2) L = L (I + C L'L)^(−1/2), and `root` is the last k columns of that power.
    root = 0.375 * (step @ step[..., -k:]) - 0.5 * step[..., -k:] + np.eye(width)[:, -k:]
    own = gram[:, -k:, -k:].copy()
    if (heavy := np.einsum("gij,gij->g", step, step) > LIGHT**2).any():
        values, vectors = np.linalg.eigh(gram[heavy])
        half = vectors * np.sqrt(np.maximum(values, 0))[:, None]
        coupled = np.broadcast_to(coupling, gram.shape)[heavy] @ half
        values, vectors = np.linalg.eigh(half.mT @ coupled)
        ends, fitted = (half[:, -k:] @ vectors).mT, np.abs(1 + values) < 1 - WHOLE
        # ((1 + v)^(−1/2) − 1) / v, where the power is 0 along residuals that the fit makes zero.
        length = np.sqrt(np.where(fitted, 1.0, np.abs(1 + values)))
        gain = np.where(fitted, 1.0, -1 / (length * (1 + length)))
        beyond = ~fitted & (values < -1)  # where some weights are negative, as a robust fit's can be
        gain[beyond] = (1 / length[beyond] - 1) / values[beyond]
        root[heavy] = np.eye(width)[:, -k:] + coupled @ vectors @ (gain[..., None] * ends)
        own[heavy] = ends.mT @ (~fitted[..., None] * ends)
    links = gram @ root
    shares = Shares(sums.axes, own, links.reshape(groups, -1, k, k), links.mT @ coupling @ links)
    return sums.lifted(scores[:, None] @ root)[:, 0], shares
