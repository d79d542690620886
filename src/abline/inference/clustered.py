"""Covariances that allow for any correlation within clusters, of one kind or of two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from abline.data.columns import Labels
from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.absorbed import Crossing, counted_effects, informed_alone
from abline.inference.cluster_sums import Sums, cluster_sums
from abline.inference.cr2 import bias_reduced
from abline.inference.estimates import VISIBLE, Estimates, square_root
from abline.inference.sandwich import Sandwiched
from abline.inference.working import WHOLE, ScoresOf
from abline.numerics.cores import sparing_cores
from abline.numerics.solution import Basis
from abline.numerics.threads import map_threads
from abline.results.errors import AblineError
from abline.results.remark import Remark
from abline.results.wording import count, listing

CLUSTER, SECOND = "(cluster)", "(second cluster)"
FEW_CLUSTERS = 10
SUSPECT = 0.2  # beside absorbed effects, a cluster with this leverage may inform some direction alone

Way = str | Labels  # a column's name, or a label for each row
Clusters = Way | tuple[str, str]


def clustered(
    estimates: Estimates, sample: Sample, scores: ScoresOf, cluster: Clusters, kind: str
) -> Sandwiched:
    """CR2 with Satterthwaite's degrees of freedom, or `sandwich::vcovCL` of type HC0 or HC1 on G − 1."""
    sample, basis, roles = with_clusters(sample, cluster), estimates.basis, roles_of(cluster)
    if sample.design.absorbed or kind == "CR2":  # there are several passes
        sample = sample.cached()
    groups = [len(sample.design.factor(role).levels) for role in roles]
    by = "" if isinstance(cluster, Labels) else f" by {' and '.join(ways(cluster))}"  # type: ignore[arg-type]
    label = f"{kind} standard errors clustered{by}, {' and '.join(f'{size:,}' for size in groups)} clusters"
    remarks = [remark for remark in sample.remarks() if remark.doubtful]
    if kind == "CR2":
        crossing = Crossing.of(sample, CLUSTER, scores, basis)
        totals, freedom, sums = bias_reduced(sample, CLUSTER, crossing.scores, crossing.basis)
        if crossing.basis is not basis:
            freedom = freedom.through(np.eye(basis.rank, crossing.basis.rank))
        new = estimates.sandwiched(_root(crossing.made_up(totals[:, : basis.rank])), label)
        new, remark = _blinded(new, sample, {CLUSTER: sums}, None if crossing.lost is None else scores)
        return new.with_freedom(freedom), remarks + crossing.remarks() + remark
    rows, absorbed = sample.census.used, sample.design.absorbed
    scale = (rows - 1) / (rows - basis.rank - counted_effects(sample, roles)) if kind == "HC1" else 1.0
    roots, suspects = [], {}
    for role in roles:
        totals, leverage = _totals(sample, role, scores, basis)
        roots.append(_root(totals) * np.sqrt(scale * len(totals) / (len(totals) - 1)))
        if (wanted := leverage > (SUSPECT if absorbed else WHOLE)).any():
            suspects[role] = cluster_sums(sample, role, scores, basis, wanted=wanted)
    mixing = roots[0]
    if len(roles) == 2:
        meat = sum(root @ root.T for root in roots) - scale * _meat_of_cells(sample, scores, basis)
        mixing = _nearest_root(meat, basis)
    new, remark = _blinded(
        estimates.sandwiched(mixing, label, min(groups) - 1), sample, suspects, scores if absorbed else None
    )
    return new, remarks + few_clusters(min(groups), kind) + remark


def few_clusters(groups: int, method: str) -> list[Remark]:
    if groups >= FEW_CLUSTERS:
        return []
    text = f"With only {groups} clusters, {method} standard errors tend to be too small."
    return [Remark.warning("few_clusters", text, clusters=groups)]


def ways(cluster: Clusters) -> Sequence[Way]:
    return cluster if isinstance(cluster, tuple) else [cluster]


def roles_of(cluster: Clusters) -> Sequence[str]:
    return (CLUSTER, SECOND)[: len(ways(cluster))]


def with_clusters(sample: Sample, cluster: Clusters) -> Sample:
    """The same rows, with `batch[CLUSTER]`, and `batch[SECOND]` if there are two ways."""
    grouped = sample
    for role, way in zip(roles_of(cluster), ways(cluster), strict=True):
        grouped = grouped.relearn(groups={**grouped.specification.groups, role: way})
        name = way if isinstance(way, str) else "cluster"
        if lost := sample.census.used - grouped.census.used:
            raise AblineError(
                f"{name} is missing in {count(lost, 'row')} of the fit. Fill it in, or drop those rows first."
            )
        if len(grouped.design.factor(role).levels) < 2:
            raise AblineError(f"{name} has one value only; clustering needs at least two clusters.")
    return grouped.precisely() if sample.design.precise else grouped


def _root(totals: np.ndarray) -> np.ndarray:
    """R with R R' the sum of the rows' outer products."""
    return np.asarray(np.linalg.qr(totals, mode="r")).T


def _summed(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes, and the sum of each one's rows."""
    if np.ptp(codes) < 4 * len(codes):  # counting beats sorting
        steps = codes - (least := codes.min())
        present = np.flatnonzero(np.bincount(steps))
        return present + least, np.column_stack([np.bincount(steps, column)[present] for column in values.T])
    present, local = np.unique(codes, return_inverse=True)
    return present, np.column_stack([np.bincount(local, column) for column in values.T])


def _row_terms(batch: Batch, scores: ScoresOf, basis: Basis) -> np.ndarray:
    """Each row's score and, last, its leverage, times its frequency."""
    terms = scores(batch).terms(basis)
    values = np.empty((len(batch), basis.rank + 1), order="F")
    np.einsum("nk,nkr->nr", terms.scores, terms.left, out=values[:, :-1])
    np.einsum("nkr,nkr->n", terms.left, terms.right, out=values[:, -1])
    return values if batch.frequency is None else values * batch.frequency[:, None]


def _totals(sample: Sample, role: str, scores: ScoresOf, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's sum of scores (G, rank), and of leverages."""
    totals = np.zeros((len(sample.design.factor(role).levels), basis.rank + 1))

    def task(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return _summed(batch[role].codes, _row_terms(batch, scores, basis))

    held = sample.held
    with sparing_cores(basis.rank):
        parts = map_threads(task, held, len(held[0])) if held else sample.map(task, repeated=False)
        for present, part in parts:
            totals[present] += part
    return totals[:, :-1], totals[:, -1]


def _meat_of_cells(sample: Sample, scores: ScoresOf, basis: Basis) -> np.ndarray:
    """Of the rows that share both clusters, which each way has counted once."""
    across = len(sample.design.factor(SECOND).levels)

    def task(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        cells = batch[CLUSTER].codes.astype(np.int64) * across + batch[SECOND].codes
        return _summed(cells, _row_terms(batch, scores, basis)[:, :-1])

    totals = _summed(*map(np.concatenate, zip(*sample.map(task, repeated=False), strict=True)))[1]
    return totals.T @ totals * len(totals) / (len(totals) - 1)


def _nearest_root(meat: np.ndarray, basis: Basis) -> np.ndarray:
    """The coefficients' covariance loses its negative eigenvalues (Cameron and others, 2011)."""
    values = np.linalg.eigvalsh(meat)
    if values[0] >= -1e-12 * values[-1]:
        return square_root(meat)
    root = basis.root[basis.kept]
    values, vectors = np.linalg.eigh(root @ meat @ root.T)
    # Only the negative part goes back to the basis, so the rest keeps its digits.
    own, rest = np.split(np.linalg.qr(root.T, mode="complete").Q, [len(root)], axis=1)  # `rest` is any scale
    lift = np.linalg.solve(root @ own, vectors * np.sqrt(np.maximum(-values, 0)))
    fixed = square_root(own.T @ meat @ own + lift @ lift.T)
    return np.hstack([own @ fixed, rest @ square_root(rest.T @ meat @ rest)])


def _blinded(
    estimates: Estimates, sample: Sample, sums: dict[str, list[Sums]], within: ScoresOf | None
) -> Sandwiched:
    """Along a direction that one cluster alone informs, the scores are zero whatever the errors were.

    The scores are given as `within` if the sums leave out the leverage of absorbed effects.
    """
    directions, names = [], []
    for role, parts in sums.items():
        levels = sample.design.factor(role).levels
        for part in parts:
            if within is not None:
                part = part.take(part.leverage > SUSPECT)
                for code in part.clusters[np.linalg.eigvalsh(part.derivatives[:, 0])[:, -1] > SUSPECT]:
                    directions.append(informed_alone(sample, role, code, within, estimates.basis))
                    names += [levels[code]] if len(directions[-1]) else []
                continue
            part = part.take(part.leverage > WHOLE)
            values, vectors = np.linalg.eigh(part.derivatives[:, 0])
            whole = np.abs(values - 1) < 1 - WHOLE
            lifted = part.lifted(vectors.mT)[..., : estimates.basis.rank]
            whole &= np.linalg.norm(lifted, axis=-1) > VISIBLE  # the rest lie among absorbed effects
            directions.append(lifted[whole])
            names += [levels[code] for code in np.sort(part.clusters[whole.any(axis=1)])]
    if not names:
        return estimates, []
    new = replace(estimates, blind=np.concatenate(directions).T)
    lost = np.array(new.names)[np.isnan(new.se) & ~np.isnan(estimates.se)].tolist()
    if not lost:
        return new, []
    where = f"cluster {names[0]}" if len(names) == 1 else f"single clusters ({listing(names)})"
    text = (
        f"There is no clustered standard error for {listing(lost)}, which "
        f"{'rests' if len(lost) == 1 else 'rest'} on {where}. The fit absorbs such a cluster's own error, "
        "so the residuals cannot show its size."
    )
    return new, [Remark.warning("single_cluster", text, terms=lost, clusters=names)]
