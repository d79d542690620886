"""What absorbed effects add to the leverage of rows and of clusters, and take from the degrees of freedom."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from abline.formula.absorbed import sum_of_effects
from abline.formula.design import Batch
from abline.formula.projection import absorbed_of, project, within_of
from abline.formula.sample import Sample
from abline.inference.sandwich import ScoresOf
from abline.inference.working import UNIT_LEVERAGE, Meat, Working, inflation
from abline.numerics.dummies import Dummies
from abline.numerics.scatter import scatter
from abline.numerics.solution import Basis

MOST_WRITTEN, MOST_WRITTEN_CELLS = 500, 2_000_000  # of the dummies that CR2 writes out, and of their rows
PROBE_ERROR = 0.004  # the standard error of a share of variance that random probes find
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
        lost: In the coordinates of the fit's basis, the share that is left to make up for, if any.
    """

    scores: ScoresOf
    basis: Basis
    lost: np.ndarray | None = None

    @classmethod
    def of(cls, sample: Sample, role: str, scores: ScoresOf, basis: Basis, weighted: bool) -> Crossing:
        if sample.design.absorbed is None:
            return cls(scores, basis)
        dummies, nested = within_of(sample).dummies, nested_effects(sample, role)
        rows, every = sample.census.used - sample.census.repeats, sum(dummies.sizes)
        room = min(MOST_WRITTEN, MOST_WRITTEN_CELLS // rows)
        # Under weights a nested effect does change CR2, though only to second order in the leverages.
        whole = not nested[dummies.largest] or (weighted and every <= room)
        if all(nested) and not whole:
            return cls(scores, basis)
        if (every if whole else dummies.other_levels) > room:
            return cls(scores, basis, _lost_share(sample, role, scores, basis))

        def wider(batch: Batch) -> Working:
            working = _single(scores, batch)
            return replace(working, matrix=working.matrix.beside(*_coordinates(dummies, batch, whole)))

        width = sample.design.absorbed_rank - (0 if whole else max(dummies.sizes))
        places = np.split(np.arange(len(basis.root) + width), [len(basis.root)])
        return cls(wider, Basis.side_by_side([basis, Basis.of_root(np.eye(width))], places))

    def made_up(self, totals: np.ndarray) -> np.ndarray:
        """Clusters' scores, scaled so that their squares have the right mean under the working model."""
        if self.lost is None:
            return totals
        shares, axes = np.linalg.eigh(self.lost)
        return totals @ (axes / np.sqrt(1 - np.minimum(shares, 0.9))) @ axes.T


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


def _lost_share(sample: Sample, role: str, scores: ScoresOf, basis: Basis) -> np.ndarray:
    """Σ Z'H Z over the clusters' blocks of the effects' hat matrix H, by Hutchinson's random probes."""
    total, squares, done = np.zeros((basis.rank, basis.rank)), np.zeros(basis.rank), 0
    while done < MOST_PROBES:
        seeds = range(done, done + (MORE_PROBES if done else FIRST_PROBES))
        sums = _probed(sample, role, scores, basis, seeds)
        total, squares, done = total + sums @ sums.T, squares + np.square(sums * sums).sum(axis=1), seeds.stop
        # A normal square's variance is 2/3 of its own mean square.
        if np.sqrt(squares.max() * 2 / 3) / done <= PROBE_ERROR:
            break
    return total / done


def _probed(sample: Sample, role: str, scores: ScoresOf, basis: Basis, seeds: range) -> np.ndarray:
    """The clusters' scores if the residuals were the effects' fit to noise: (rank, clusters × seeds)."""

    def noise(batch: Batch) -> tuple[list[np.ndarray], np.ndarray | None]:
        weights = _single(scores, batch).weights
        precision = (1.0 if weights is None else weights) * (
            1 if batch.frequency is None else batch.frequency
        )
        signs = (np.sign(scatter(batch.places, seed) - 0.5) for seed in seeds)
        return [own / np.sqrt(precision + 1e-300) for own in signs], weights

    tables = project(sample, noise, len(seeds), rough=True).tables
    size = len(sample.design.factor(role).levels)

    def sums(batch: Batch) -> np.ndarray:
        working, clusters = _single(scores, batch), batch[role].codes
        weights = (1.0 if working.weights is None else working.weights) * (
            1 if batch.frequency is None else batch.frequency
        )
        fitted = [weights * sum_of_effects(table, batch.effect_codes) for table in tables]
        columns = basis.whiten(working.matrix).T
        return np.array(
            [np.concatenate([np.bincount(clusters, z * u, size) for u in fitted]) for z in columns]
        )

    return sample.reduce_distinct(sums, np.add)
