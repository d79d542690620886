"""Which fold each row is in, and the rows inside and outside each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from abline.formula.design import Batch
from abline.likelihood.families import Distribution
from abline.likelihood.problem import Rows
from abline.models.glm.response import outcome
from abline.models.lasso.training import Held, Products, Training
from abline.numerics.accumulator import Accumulator
from abline.numerics.scatter import scatter

GROUP = "(fold group)"


@dataclass(frozen=True)
class Folding:
    """Folds depend on the seed and on a row's place or cluster, and not on how the rows are chunked."""

    folds: int
    seed: int

    def of(self, batch: Batch) -> np.ndarray:
        if GROUP in batch.values:
            clusters = batch[GROUP]
            ranks = np.argsort(scatter(np.arange(len(clusters.levels)), self.seed))
            return (ranks % self.folds)[clusters.codes]
        # Each run of as many rows as there are folds is dealt out from a random fold on, to keep them equal.
        runs, places = np.divmod(batch.serials, self.folds)
        return (places + (self.folds * scatter(runs, self.seed)).astype(np.intp)) % self.folds

    def products(self, batch: Batch) -> FoldProducts:
        """One sort brings each fold's rows together."""
        folds = self.of(batch).astype(np.uint8)
        x, weights, ends = batch.x.beside(batch.target), batch.weights, np.cumsum(np.bincount(folds))
        if self.folds > 1:
            order = np.argsort(folds, kind="stable")
            x, weights = x[order], None if weights is None else weights[order]
        parts = {}
        for fold, (start, end) in enumerate(zip([0, *ends[:-1]], ends, strict=True)):
            if end > start:
                own = None if weights is None else weights[start:end]
                weight = end - start if own is None else own.sum()
                parts[fold] = Products(Accumulator.of(x[start:end], own), float(weight))
        return FoldProducts(parts)


@dataclass(frozen=True)
class FoldProducts:
    """The cross-products of each fold that has rows: all that a Gaussian path and its validation need."""

    parts: dict[int, Products]

    def merge(self, other: FoldProducts) -> FoldProducts:
        both = {fold: own.merge(other.parts[fold]) for fold, own in self.parts.items() if fold in other.parts}
        return FoldProducts(self.parts | other.parts | both)

    def __len__(self) -> int:
        return len(self.parts)

    def whole(self) -> Training:
        return reduce(Products.merge, self.parts.values())

    def splits(self) -> Iterator[tuple[Training, Training]]:
        """The rows outside each fold, and those in it. Subtracting from the whole could lose every digit."""
        for fold, own in self.parts.items():
            yield reduce(Products.merge, (part for k, part in self.parts.items() if k != fold)), own


class FoldRows:
    """The same for rows that are held."""

    def __init__(self, batch: Batch, folding: Folding, loss: Distribution) -> None:
        response = outcome(batch)
        self.rows, self.loss = Rows(batch.x, response.y, response.prior, batch.offset), loss
        self.folds = folding.of(batch)

    def __len__(self) -> int:
        return len(np.unique(self.folds))

    def whole(self) -> Training:
        return Held(self.rows, self.loss)

    def splits(self) -> Iterator[tuple[Training, Training]]:
        for fold in np.unique(self.folds):
            outside, inside = np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)
            yield Held(self.rows.take(outside), self.loss), Held(self.rows.take(inside), self.loss)
