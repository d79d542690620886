"""A bounded excerpt of a fit's rows, the same whether the data is in memory, streamed or on a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np

from abline.data.memory import MemorySource
from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.frequency import times_drawn, written_out
from abline.formula.rows import joined
from abline.models.abilities import Deletion
from abline.models.fit import Fit, ResponseFit
from abline.numerics.scatter import scatter
from abline.results.errors import AblineError

EXCERPT_ROWS = 10_000
RUN = 16  # rows are drawn in runs, so that neighbours stay neighbours
EXTREMES, SMALL_LEVEL = 200, 100


@dataclass(frozen=True)
class Excerpt:
    """Rows in their order: those `drawn` at random, and the most extreme of the rest."""

    batch: Batch
    drawn: np.ndarray
    total: int
    ordered: bool = True  # rows with frequencies have no order

    @property
    def whole(self) -> bool:
        return len(self.batch) == self.total

    def at_random(self) -> Excerpt:
        """Without the extremes that were added."""
        rows = np.flatnonzero(self.drawn)
        return (
            self if self.drawn.all() else replace(self, batch=self.batch.take(rows), drawn=self.drawn[rows])
        )


_kept: ContextVar[dict[tuple[Fit, int], Excerpt] | None] = ContextVar("excerpts", default=None)


@contextmanager
def keeping_excerpts() -> Iterator[None]:
    """Within it, the many checks of one fit share one pass over its rows."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def excerpt(fit: ResponseFit, most: int) -> Excerpt:
    """Every row or, if there are more than `most`, about that many."""
    kept = _kept.get()
    if kept is None:
        return _excerpt(fit, most)
    if (fit, most) not in kept:
        kept[fit, most] = _excerpt(fit, most)
    return kept[fit, most]


def _excerpt(fit: ResponseFit, most: int) -> Excerpt:
    total, ordered = fit.sample.census.used, not fit.sample.census.repeats
    if total <= most:
        return Excerpt(
            joined(list(fit.sample.map(lambda batch: batch))), np.ones(total, dtype=bool), total, ordered
        )

    absorbed = fit.sample.design.absorbed
    sizes = [effect.size for effect in absorbed.effects] if absorbed else [0]

    def times(batch: Batch) -> np.ndarray:
        keys = batch.positions // RUN if ordered else batch.positions
        if (
            absorbed and ordered and max(sizes) * SMALL_LEVEL >= total
        ):  # a row alone in its level says nothing
            keys = absorbed.codes(batch.values)[int(np.argmax(sizes))]
        return times_drawn(batch, most / total, scatter(keys))

    def pick(batch: Batch) -> tuple[Batch, np.ndarray]:
        return thinned(batch, extremeness(fit, batch))

    def thinned(batch: Batch, scores: np.ndarray) -> tuple[Batch, np.ndarray]:
        keep = times(batch) > 0
        for score in scores:
            keep[largest(score, EXTREMES)] = True
        rows = np.flatnonzero(keep)
        return batch.take(rows), scores[:, rows]

    def merge(
        a: list[tuple[Batch, np.ndarray]], b: list[tuple[Batch, np.ndarray]]
    ) -> list[tuple[Batch, np.ndarray]]:
        return a + b if len(a) + len(b) < 16 else [combined(a + b)]

    def combined(parts: list[tuple[Batch, np.ndarray]]) -> tuple[Batch, np.ndarray]:
        return thinned(joined([batch for batch, _ in parts]), np.hstack([scores for _, scores in parts]))

    batch, _ = combined(fit.sample.reduce_distinct(lambda batch: [pick(batch)], merge))
    drawn = times(batch)
    shown = np.maximum(drawn, 1)
    return Excerpt(written_out(batch, shown), np.repeat(drawn > 0, shown), total, ordered)


def extremeness(fit: ResponseFit, batch: Batch) -> np.ndarray:
    """Scores × rows: how high and how low each residual is, and the row's leverage and influence if known."""
    try:
        deletion = fit.able(Deletion).deletion(batch)
        residual = deletion["std_residual"]
        scores = np.array([residual, -residual, deletion["leverage"], deletion["cooks_d"]])
    except AblineError:
        residual = fit.normalised_residual(batch)
        scores = np.array([residual, -residual])
    scores[np.isnan(scores)] = -np.inf
    return scores


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Where the largest values are, largest first, and the earliest first among equals."""
    floor = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    candidates = np.flatnonzero(values >= floor)
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def extract(fit: Fit, positions: np.ndarray) -> Source:
    """Some rows of the fit's columns as a table in memory.

    A repeat is a row, so frequencies are done with.
    """
    return MemorySource.of_columns(fit.sample.source.take(positions, fit.sample.design.columns))
