"""What absorbed effects add to the leverage of rows and of clusters, and take from the degrees of freedom."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from abline.formula.absorbed import less_effects, sum_of_effects
from abline.formula.design import WEIGHTS, Batch
from abline.formula.projection import absorbed_of, project, within_of
from abline.formula.sample import Sample
from abline.inference.working import UNIT_LEVERAGE, WHOLE, Meat, ScoresOf, Working, inflation
from abline.numerics.dummies import Dummies
from abline.numerics.matrix import Matrix
from abline.numerics.scatter import scatter
from abline.numerics.solution import Basis
from abline.results.remark import Remark

MOST_WRITTEN, MOST_WRITTEN_CELLS = 500, 2_000_000  # of the dummies that CR2 writes out, and of their rows
PROBE_ERROR = 0.004  # the standard error of a share of variance that random probes find
NOTABLE = 0.02  # a smaller share of variance moves a standard error by under 1%
FIRST_PROBES, MORE_PROBES, MOST_PROBES = 2, 16, 400


@dataclass(frozen=True, kw_only=True)
class WithinWorking(Working):
    """Its matrix is within the effects, so the leverages of the two add up."""

    batch: Batch

    @cached_property
    def effects_leverage(self) -> np.ndarray:
        variances = within_of(self.batch).dummies.variances(self.batch.effect_codes)
        return variances if self.weights is None else variances * self.weights

    def leverage(self, basis: Basis) -> np.ndarray:
        leverage = super().leverage(basis) + self.effects_leverage
        return np.where(leverage > UNIT_LEVERAGE, 1.0, leverage)

    def meat(self, basis: Basis, kind: str, rows: int) -> Meat:
        if kind in ("HC0", "HC1"):
            scale = inflation(kind, rows, basis.rank + self.batch.design.absorbed_rank)
            return Working(self.matrix, self.weights, self.scores * scale**0.5).meat(basis, "HC0", rows)
        # A row that the effects alone fit exactly is zero within them, and adds nothing.
        informs = np.flatnonzero(self.effects_leverage <= UNIT_LEVERAGE)
        if len(informs) == len(self.scores):
            return super().meat(basis, kind, rows)
        weights = None if self.weights is None else self.weights[informs]
        rest = WithinWorking(
            self.matrix[informs], weights, self.scores[informs], batch=self.batch.take(informs)
        )
        meat = rest.meat(basis, kind, rows)
        return meat._replace(alone=informs[list(meat.alone)].tolist())


def with_effects(working: Working, batch: Batch) -> Working:
    """The same rows' problem, with the leverage of the batch's absorbed effects if it has any."""
    if batch.design.absorbed is None:
        return working
    return WithinWorking(
        **{field.name: getattr(working, field.name) for field in fields(Working)}, batch=batch
    )


def nested_effects(sample: Sample, role: str) -> list[bool]:
    """For each absorbed effect, whether every level lies within one of the clusters in `batch[role]`."""
    absorbed, mixed = absorbed_of(sample), -2
    size = absorbed.spans[-1].stop

    def homes(batch: Batch) -> np.ndarray:
        """Each level's cluster: −1 if it has no rows."""
        found, clusters = np.full(size, -1), batch[role].codes
        for codes in batch.effect_codes:
            found[codes] = clusters
            found[codes[found[codes] != clusters]] = mixed
        return found

    def merge(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(a == -1, b, np.where((b == -1) | (a == b), a, mixed))

    found = sample.reduce_distinct(homes, merge)
    return [not (found[span] == mixed).any() for span in absorbed.spans]


def counted_effects(sample: Sample, roles: Sequence[str]) -> int:
    """The parameters that HC1 counts. As in fixest, an effect nested in the clusters counts for none."""
    if sample.design.absorbed is None:
        return 0
    nested, rank = (
        np.any([nested_effects(sample, role) for role in roles], axis=0),
        sample.design.absorbed_rank,
    )
    sizes = np.array(within_of(sample).dummies.sizes)
    return min(1 + int((sizes[~nested] - 1).sum()), rank)


class Crossing(NamedTuple):
    """How CR2 allows for the absorbed effects.

    An effect nested in the clusters changes nothing (Pustejovsky and Tipton, 2018). Others are written out as
    further columns if they are few; else the scores are scaled up by the share of variance that they take.

    Attributes:
        scores, basis: With the further columns last.
        lost: What is left to make up for, if anything.
    """

    scores: ScoresOf
    basis: Basis
    lost: _Loss | None = None

    @classmethod
    def of(cls, sample: Sample, role: str, scores: ScoresOf, basis: Basis) -> Crossing:
        if sample.design.absorbed is None:
            return cls(scores, basis)
        dummies, nested = within_of(sample).dummies, nested_effects(sample, role)
        rows, every = sample.census.used - sample.census.repeats, sum(dummies.sizes)
        room = min(MOST_WRITTEN, MOST_WRITTEN_CELLS // rows)
        # Under weights a nested effect does change CR2, though only to second order in the leverages.
        weighted = (
            every <= room and sample.total(lambda batch: int(_single(scores, batch).weights is not None)) > 0
        )
        whole = not nested[dummies.largest] or weighted
        if all(nested) and not whole:
            return cls(scores, basis)
        if (every if whole else dummies.other_levels) > room:
            return cls(scores, basis, _loss(sample, role, scores, basis))

        def wider(batch: Batch) -> Working:
            working = _single(scores, batch)
            return replace(working, matrix=working.matrix.beside(*_coordinates(dummies, batch, whole)))

        width = sample.design.absorbed_rank - (0 if whole else max(dummies.sizes))
        places = np.split(np.arange(len(basis.root) + width), [len(basis.root)])
        return cls(wider, Basis.side_by_side([basis, Basis.of_root(np.eye(width))], places))

    def remarks(self) -> list[Remark]:
        if self.lost is None or np.linalg.eigvalsh(self.lost.share)[-1] < NOTABLE:
            return []
        text = (
            "The absorbed effects that cross the clusters are too many for CR2 to allow for cluster by "
            "cluster, so it allows for their leverage on average."
        )
        return [Remark.note("average_leverage", text)]

    def made_up(self, totals: np.ndarray) -> np.ndarray:
        """Clusters' scores, scaled so that their squares have the right mean under the working model."""
        if self.lost is None:
            return totals
        shares, axes = np.linalg.eigh(self.lost.share)
        stretch, root = (axes / np.sqrt(1 - np.minimum(shares, 0.9))) @ axes.T, self.lost.root
        return totals @ (root @ stretch @ np.linalg.inv(root)).T


def _single(scores: ScoresOf, batch: Batch) -> Working:
    working = scores(batch)
    assert isinstance(working, Working)
    return working


def _coordinates(dummies: Dummies, batch: Batch, whole: bool) -> list[np.ndarray]:
    """Orthonormal columns that span the effects; unless `whole`, only what the others add to the largest."""
    codes, columns = batch.effect_codes, []
    if whole:
        span = dummies.spans[dummies.largest]
        for level in span.start + np.flatnonzero(dummies.totals[span]):
            columns.append((codes[dummies.largest] == level) / np.sqrt(dummies.totals[level]))
    if len(codes) > 1:
        columns += list((dummies.beyond_largest(codes) @ dummies.schur.root).T)
    return columns


class _Loss(NamedTuple):
    """Under the working model, the clusters' squared scores should sum to `root` times its transpose.

    `share` is what the effects take, in the coordinates that make that sum the identity.
    """

    share: np.ndarray
    root: np.ndarray


def _loss(sample: Sample, role: str, scores: ScoresOf, basis: Basis) -> _Loss:
    """From Hutchinson's random probes of the effects' hat matrix H, until the share is sure enough."""

    def variance(batch: Batch) -> tuple[np.ndarray, int]:
        working = _single(scores, batch)
        weights = np.ones(len(batch)) if working.weights is None else working.weights
        z, equal = Matrix.of(basis.whiten(working.matrix)), working.prior_weights
        return z.cross_products(np.square(weights) if equal else weights), int(equal)

    mean, equal = sample.total(variance) if WEIGHTS in sample.design.variables else (np.eye(basis.rank), 0)
    root = np.linalg.cholesky(mean)
    total, squares, done = np.zeros_like(mean), np.zeros(basis.rank), 0
    while done < MOST_PROBES:
        seeds = range(done, done + (MORE_PROBES if done else FIRST_PROBES))
        own, *others = np.linalg.inv(root) @ _probed(sample, role, scores, basis, seeds, bool(equal))
        if equal:  # (I − H)(I − H)' is I − H − H' + HH'
            weighted, plain = others
            total += own @ weighted.T + weighted @ own.T - plain @ plain.T
            terms = 2 * own * weighted - plain * plain
        else:
            total += own @ own.T
            terms = own * own
        squares, done = squares + np.square(terms).sum(axis=1), seeds.stop
        if np.sqrt(squares.max()) / done <= PROBE_ERROR:
            break
    return _Loss(total / done, root)


def _probed(
    sample: Sample, role: str, scores: ScoresOf, basis: Basis, seeds: range, equal: bool
) -> np.ndarray:
    """The clusters' scores if the residuals were u, the effects' fit to noise of variance 1/w.

    Under a working model of `equal` variances there follow those for wu, and for the fit to noise of variance
    1. The shape is (1 or 3, rank, clusters × seeds).
    """

    def noise(batch: Batch) -> tuple[list[np.ndarray], np.ndarray | None]:
        weights, times = _single(scores, batch).weights, 1 if batch.frequency is None else batch.frequency
        plain = [np.sign(scatter(batch.places, seed) - 0.5) / np.sqrt(times) for seed in seeds]
        scaled = plain if weights is None else [own / np.sqrt(weights + 1e-300) for own in plain]
        return scaled + plain if equal else scaled, weights

    tables = project(sample, noise, len(seeds) * (2 if equal else 1), rough=True).tables
    size = len(sample.design.factor(role).levels)

    def sums(batch: Batch) -> np.ndarray:
        working, clusters = _single(scores, batch), batch[role].codes
        weights = 1.0 if working.weights is None else working.weights
        columns = basis.whiten(working.matrix).T * (
            weights if batch.frequency is None else weights * batch.frequency
        )
        fitted = np.array([sum_of_effects(table, batch.effect_codes) for table in tables])
        own = fitted[: len(seeds)]
        kinds = [own, own * weights, fitted[len(seeds) :]] if equal else [own]
        found = [[[np.bincount(clusters, z * u, size) for u in kind] for z in columns] for kind in kinds]
        return np.reshape(found, (len(kinds), basis.rank, -1))

    return sample.reduce_distinct(sums, np.add)


def informed_alone(sample: Sample, role: str, cluster: int, scores: ScoresOf, basis: Basis) -> np.ndarray:
    """Rows of directions that only this cluster informs, as when one state is treated beside year effects.

    The effects spread such a column over every cluster, so its leverage does not show it. Without the cluster
    they determine it.
    """
    absorbed = absorbed_of(sample)
    own = sample.reduce_distinct(lambda batch: batch.positions[batch[role].codes == cluster], np.append)
    left_out = own if absorbed.separated is None else np.append(absorbed.separated, own)
    others = sample.absorbing(replace(absorbed, separated=left_out)).cached()

    def columns(batch: Batch) -> tuple[list[np.ndarray], np.ndarray | None]:
        working = _single(scores, batch)
        return list(basis.whiten(working.matrix).T), working.weights

    tables = project(others, columns, basis.rank).tables

    def products(batch: Batch) -> np.ndarray:
        values, weights = columns(batch)
        left = [less_effects(z, table, batch.effect_codes) for z, table in zip(values, tables, strict=True)]
        return Matrix.of(np.array(left).T).cross_products(weights)

    information, directions = np.linalg.eigh(others.total(products))
    return directions.T[information < 1 - WHOLE]
