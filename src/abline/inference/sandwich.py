"""Covariances that allow for unequal variances, clusters or serial correlation.

In the fit's orthonormal coordinates the bread is the identity, so each is a square root of its meat.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from abline.data.columns import Labels
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates, square_root
from abline.inference.working import Meat, RowScores, StackedWorking, Working
from abline.numerics.solution import Basis
from abline.results.errors import AblineError, require_count
from abline.results.remark import Remark
from abline.results.wording import count, listing

CLUSTER = "(cluster)"
MOST_LAGS = 2000
FEW_CLUSTERS = 10

ScoresOf = Callable[[Batch], RowScores]

Clusters = str | Labels  # a column's name, or a label for each row
Sandwiched = tuple[Estimates, list[Remark]]


def heteroscedastic(estimates: Estimates, sample: Sample, scores: ScoresOf, kind: str) -> Sandwiched:
    """HC0 to HC3, as `sandwich::vcovHC`."""
    basis, rows = estimates.basis, sample.census.used

    def parts(batch: Batch) -> Meat:
        meat = scores(batch).meat(basis, kind, rows)
        return meat._replace(alone=batch.positions[list(meat.alone)].tolist())

    meat, unwhitened, blind, alone = sample.total(parts)
    if np.ndim(unwhitened):
        meat = basis.whitener.T @ unwhitened @ basis.whitener
    new = estimates.sandwiched(square_root(meat), f"{kind} standard errors")
    if not alone:
        return new, []
    values, vectors = np.linalg.eigh(blind)
    new = replace(new, blind=vectors[:, values > 0.5])
    lost = np.array(new.names)[np.isnan(new.se) & ~np.isnan(new.values)].tolist()
    names = listing(sample.source.row_names(alone))
    subject = f"Row {names} has" if len(alone) == 1 else f"Rows {names} have"
    text = f"{subject} leverage 1, so {kind} is undefined for {listing(lost)}, which no other row informs."
    return new, [Remark.warning("unit_leverage", text, rows=alone, terms=lost)]


def clustered(
    estimates: Estimates, sample: Sample, scores: ScoresOf, cluster: Clusters, kind: str
) -> Sandwiched:
    """As `sandwich::vcovCL` of type HC0 or HC1, with t tests on G − 1 degrees of freedom."""
    sample, basis = with_clusters(sample, cluster), estimates.basis
    groups = len(sample.design.factor(CLUSTER).levels)

    def sums(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        present, local = np.unique(batch[CLUSTER].codes, return_inverse=True)
        return present, _cluster_sums(scores(batch), basis, local, len(present), batch.frequency)

    totals = np.zeros((groups, basis.rank))
    for present, part in sample.map(sums, repeated=False):
        totals[present] += part
    rows = sample.census.used
    adjustment = groups / (groups - 1) * ((rows - 1) / (rows - basis.rank) if kind == "HC1" else 1.0)
    by = f" by {cluster}" if isinstance(cluster, str) else ""
    mixing = np.asarray(np.linalg.qr(totals, mode="r")).T * np.sqrt(adjustment)
    new = estimates.sandwiched(
        mixing, f"standard errors clustered{by}, {count(groups, 'cluster')}", groups - 1
    )
    remarks = [
        *(remark for remark in sample.remarks() if remark.doubtful),
        *few_clusters(groups, "clustered"),
    ]
    # Residuals sum to zero within a level, so a coefficient made of whole clusters gets rounding noise.
    hollow = new.se < 1e-7 * estimates.se
    if hollow.any():
        lost = np.array(new.names)[hollow].tolist()
        text = (
            f"The clusters cannot show the variance of {listing(lost)}: the model fits each cluster's mean."
        )
        remarks.append(Remark.warning("cluster_means", text, terms=lost))
        new = replace(new, unknown=hollow if new.unknown is None else hollow | new.unknown)
    if groups <= basis.rank and (partly := _of_cluster_means(basis, sample, scores) & ~hollow).any():
        terms = np.array(new.names)[partly].tolist()
        text = (
            f"The model fits each cluster's mean, so the clustered standard errors of {listing(terms)} miss "
            "the error in those means and are far too small. Those of the other coefficients hold."
        )
        remarks.append(Remark.warning("cluster_means", text, terms=terms))
    return new, remarks


def few_clusters(groups: int, method: str) -> list[Remark]:
    if groups >= FEW_CLUSTERS:
        return []
    text = f"With only {groups} clusters, {method} standard errors tend to be too small."
    return [Remark.warning("few_clusters", text, clusters=groups)]


def _of_cluster_means(basis: Basis, sample: Sample, scores: ScoresOf) -> np.ndarray:
    """If the model fits the mean of every cluster, which coefficients would move with one of those means."""
    groups = len(sample.design.factor(CLUSTER).levels)

    def sums(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        working, codes = scores(batch), batch[CLUSTER].codes
        if isinstance(working, StackedWorking):  # the last linear predictor stands for all
            weights, moved = working.weights[-1, -1], replace(working, scores=working.weights[-1])
            return _cluster_sums(moved, basis, codes, groups), np.bincount(codes, weights, groups)
        if not isinstance(working, Working):
            return np.zeros((groups, basis.rank)), np.zeros(groups)
        weights = np.ones(len(batch)) if working.weights is None else working.weights
        return _cluster_sums(replace(working, scores=weights), basis, codes, groups), np.bincount(
            codes, weights, groups
        )

    # A cluster's indicator is among the columns if its projection on them keeps its whole length.
    projections, sizes = sample.total(sums)
    if not sizes.all() or not np.allclose(np.square(projections).sum(axis=1), sizes, rtol=1e-8, atol=0):
        return np.zeros(len(basis.root), dtype=bool)
    along = np.linalg.norm(basis.root @ (projections.T / np.sqrt(sizes)), axis=1)
    return along > 1e-4 * np.linalg.norm(basis.root, axis=1)


def _cluster_sums(
    scores: RowScores, basis: Basis, codes: np.ndarray, groups: int, frequency: np.ndarray | None = None
) -> np.ndarray:
    """For each cluster, the sum of its rows' scores: (groups, rank)."""
    totals = np.zeros((basis.rank, groups))
    for rows, block in scores.blocks(basis):
        for total, column in zip(totals, block.T, strict=True):
            total += np.bincount(
                codes[rows], column if frequency is None else column * frequency[rows], groups
            )
    return totals.T


def with_clusters(sample: Sample, cluster: Clusters) -> Sample:
    """The same rows, with `batch[CLUSTER]`."""
    grouped = sample.relearn(groups={**sample.specification.groups, CLUSTER: cluster})
    name = cluster if isinstance(cluster, str) else "cluster"
    if lost := sample.census.used - grouped.census.used:
        raise AblineError(
            f"{name} is missing in {count(lost, 'row')} of the fit. Fill it in, or drop those rows first."
        )
    if len(grouped.design.factor(CLUSTER).levels) < 2:
        raise AblineError(f"{name} has one value only; clustering needs at least two clusters.")
    return grouped.precisely() if sample.design.precise else grouped


@dataclass(frozen=True)
class _Run:
    """The meat of consecutive rows, and the scores at each end that extend into neighbouring runs."""

    meat: np.ndarray
    head: np.ndarray
    tail: np.ndarray


def newey_west(estimates: Estimates, sample: Sample, scores: ScoresOf, lags: int | None) -> Estimates:
    """Bartlett weights over the usable rows in their order, without prewhitening or small-sample factor."""
    basis, rows = estimates.basis, sample.census.used
    last_lag = min(int(4 * (rows / 100) ** (2 / 9)), rows - 1) if lags is None else lags
    require_count("lags", last_lag, least=0)
    if last_lag > min(rows - 1, MOST_LAGS):
        raise AblineError(
            f"lags is {last_lag:,}, but it must be below the number of rows and at most {MOST_LAGS:,}."
        )

    def run(batch: Batch) -> _Run:
        terms = np.vstack([block for _, block in scores(batch).blocks(basis)])
        # The Bartlett kernel is the overlap of two windows, so the meat is that of the moving sums.
        running = np.cumsum(np.pad(terms, ((last_lag + 1, last_lag), (0, 0))), axis=0)
        windows = running[last_lag + 1 :] - running[: -last_lag - 1]
        return _Run(windows.T @ windows / (last_lag + 1), terms[:last_lag].copy(), _last(terms, last_lag))

    def joined(a: _Run, b: _Run) -> _Run:
        distance = np.arange(len(a.tail), 0, -1)[:, None] + np.arange(len(b.head))
        across = a.tail.T @ np.maximum(1 - distance / (last_lag + 1), 0) @ b.head
        head, tail = np.vstack([a.head, b.head])[:last_lag], _last(np.vstack([a.tail, b.tail]), last_lag)
        return _Run(a.meat + b.meat + across + across.T, head, tail)

    label = f"Newey–West standard errors, {count(last_lag, 'lag')}"
    return estimates.sandwiched(square_root(sample.reduce(run, joined).meat), label)


def _last(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[max(len(rows) - count, 0) :].copy()
