"""Covariances that allow for unequal variances, clusters or serial correlation.

In the fit's orthonormal coordinates the bread is the identity, so each is a square root of its meat.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.data.convert import to_column
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates, square_root
from abline.inference.working import Working
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.results.errors import AblineError, require_count
from abline.results.wording import count, listing

CLUSTER = "(cluster)"
MOST_LAGS = 2000
FEW_CLUSTERS = 10

WorkingOf = Callable[[Batch], Working]


def heteroscedastic(
    estimates: Estimates, sample: Sample, working: WorkingOf, kind: str
) -> tuple[Estimates, list[str]]:
    """HC0 to HC3, and any warnings."""
    basis, power = estimates.basis, {"HC2": 1, "HC3": 2}.get(kind, 0)

    def parts(batch: Batch) -> tuple[Any, Any, Any, list[int]]:
        problem = working(batch)
        matrix, squares, blind, alone = problem.matrix, problem.scores**2, 0.0, np.array([], dtype=int)
        if power:
            room = 1 - problem.leverage(basis)
            alone = np.flatnonzero(room == 0)
            squares = squares / np.where(room > 0, room, np.inf) ** power
        if alone.size:
            directions = basis.whiten(matrix[alone])
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            blind = directions.T @ directions
        if matrix.sparse and not basis.precise:
            return 0.0, matrix.cross_products(squares, basis.origin), blind, batch.positions[alone].tolist()
        blocks = (
            basis.whiten(matrix[rows]) * np.sqrt(squares[rows, None]) for rows in matrix.blocks(basis.rank)
        )
        return sum(block.T @ block for block in blocks), 0.0, blind, batch.positions[alone].tolist()

    # Group sums are quicker for a factor of many levels, and are whitened once at the end.
    meat, unwhitened, blind, alone = sample.total(parts)
    if np.ndim(unwhitened):
        meat = basis.whitener.T @ unwhitened @ basis.whitener
    if kind == "HC1":
        meat *= sample.census.used / (sample.census.used - basis.rank)
    new = replace(estimates, mixing=square_root(meat), covariance=f"{kind} standard errors")
    if not alone:
        return new, []
    values, vectors = np.linalg.eigh(blind)
    new = replace(new, blind=vectors[:, values > 0.5])
    lost = [
        name
        for name, se, value in zip(new.names, new.se, new.values, strict=True)
        if np.isnan(se) > np.isnan(value)
    ]
    rows = (
        f"Row {sample.source.row_names(alone)[0]} has"
        if len(alone) == 1
        else f"Rows {listing(sample.source.row_names(alone))} have"
    )
    return new, [
        f"{rows} leverage 1, so {kind} is undefined for {listing(lost)}, which no other row informs."
    ]


def clustered(
    estimates: Estimates, sample: Sample, working: WorkingOf, cluster: Any, kind: str
) -> tuple[Estimates, list[str]]:
    """As `sandwich::vcovCL` of type HC0 or HC1, with t tests on G − 1 degrees of freedom."""
    sample, basis = with_clusters(sample, cluster), estimates.basis
    groups = len(sample.design.factor(CLUSTER).levels)

    def sums(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        problem = working(batch)
        present, local = np.unique(batch[CLUSTER].codes, return_inverse=True)
        return present, _cluster_sums(basis, problem.matrix, problem.scores, local, len(present))

    totals = np.zeros((groups, basis.rank))
    for present, part in sample.map(sums):
        totals[present] += part
    rows = sample.census.used
    adjustment = groups / (groups - 1) * ((rows - 1) / (rows - basis.rank) if kind == "HC1" else 1.0)
    by = f" by {cluster}" if isinstance(cluster, str) else ""
    label = f"standard errors clustered{by}, {count(groups, 'cluster')}"
    mixing = np.asarray(np.linalg.qr(totals, mode="r")).T * np.sqrt(adjustment)
    new = replace(estimates, mixing=mixing, df=groups - 1, covariance=label)
    warnings = few_clusters(groups, "clustered")
    # Residuals sum to zero within a level, so a coefficient made of whole clusters gets rounding noise.
    hollow = new.se < 1e-7 * estimates.se
    if hollow.any():
        lost = listing(np.array(new.names)[hollow])
        warnings.append(
            f"The clusters cannot show the variance of {lost}: the model fits each cluster's mean."
        )
        new = replace(new, unknown=hollow)
    if groups <= basis.rank and (partly := _of_cluster_means(basis, sample, working) & ~hollow).any():
        warnings.append(
            f"The model fits each cluster's mean, so the clustered standard errors of "
            f"{listing(np.array(new.names)[partly])} miss the error in those means and are far too small. "
            "Those of the other coefficients hold."
        )
    return new, warnings


def few_clusters(groups: int, method: str) -> list[str]:
    if groups >= FEW_CLUSTERS:
        return []
    return [f"With only {groups} clusters, {method} standard errors tend to be too small."]


def _of_cluster_means(basis: Basis, sample: Sample, working: WorkingOf) -> np.ndarray:
    """If the model fits the mean of every cluster, which coefficients would move with one of those means."""
    groups = len(sample.design.factor(CLUSTER).levels)

    def sums(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        problem, codes = working(batch), batch[CLUSTER].codes
        weights = np.ones(len(batch)) if problem.weights is None else problem.weights
        return _cluster_sums(basis, problem.matrix, weights, codes, groups), np.bincount(
            codes, weights, groups
        )

    # A cluster's indicator is among the columns if its projection on them keeps its whole length.
    projections, sizes = sample.total(sums)
    if not sizes.all() or not np.allclose(np.square(projections).sum(axis=1), sizes, rtol=1e-8, atol=0):
        return np.zeros(len(basis.root), dtype=bool)
    along = np.linalg.norm(basis.root @ (projections.T / np.sqrt(sizes)), axis=1)
    return along > 1e-4 * np.linalg.norm(basis.root, axis=1)


def _cluster_sums(
    basis: Basis, matrix: Matrix, factors: np.ndarray, codes: np.ndarray, groups: int
) -> np.ndarray:
    """For each cluster, the sum of its whitened rows, each times its factor."""
    totals = np.zeros((basis.rank, groups))
    for rows in matrix.blocks(basis.rank):
        for total, column in zip(totals, basis.whiten(matrix[rows]).T, strict=True):
            total += np.bincount(codes[rows], column * factors[rows], groups)
    return totals.T


def with_clusters(sample: Sample, cluster: Any) -> Sample:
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


def kept(cluster: Any) -> Any:
    """The argument in a form that the user's later changes cannot reach."""
    return (
        cluster if cluster is None or isinstance(cluster, str) else to_column(cluster, "cluster").as_labels()
    )


@dataclass(frozen=True)
class _Run:
    """The meat of consecutive rows, and the scores at each end that reach into neighbouring runs."""

    meat: np.ndarray
    head: np.ndarray
    tail: np.ndarray


def newey_west(estimates: Estimates, sample: Sample, working: WorkingOf, lags: int | None) -> Estimates:
    """Bartlett weights over the usable rows in their order, without prewhitening or small-sample factor."""
    basis, rows = estimates.basis, sample.census.used
    reach = min(int(4 * (rows / 100) ** (2 / 9)), rows - 1) if lags is None else lags
    require_count("lags", reach, least=0)
    if reach > min(rows - 1, MOST_LAGS):
        raise AblineError(
            f"lags is {reach:,}, but it must be below the number of rows and at most {MOST_LAGS:,}."
        )

    def run(batch: Batch) -> _Run:
        scores = working(batch).whitened_scores(basis)
        # The Bartlett kernel is the overlap of two windows, so the meat is that of the moving sums.
        running = np.cumsum(np.pad(scores, ((reach + 1, reach), (0, 0))), axis=0)
        windows = running[reach + 1 :] - running[: -reach - 1]
        return _Run(windows.T @ windows / (reach + 1), scores[:reach].copy(), _last(scores, reach))

    def joined(a: _Run, b: _Run) -> _Run:
        distance = np.arange(len(a.tail), 0, -1)[:, None] + np.arange(len(b.head))
        across = a.tail.T @ np.maximum(1 - distance / (reach + 1), 0) @ b.head
        head, tail = np.vstack([a.head, b.head])[:reach], _last(np.vstack([a.tail, b.tail]), reach)
        return _Run(a.meat + b.meat + across + across.T, head, tail)

    label = f"Newey–West standard errors, {count(reach, 'lag')}"
    return replace(estimates, mixing=square_root(sample.reduce(run, joined).meat), covariance=label)


def _last(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[max(len(rows) - count, 0) :].copy()
