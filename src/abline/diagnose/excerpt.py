"""A bounded excerpt of a fit's rows, the same whether the data is in memory, streamed or on a cluster."""

from dataclasses import dataclass

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import joined
from abline.models.fit import Fit
from abline.numerics.scatter import scatter
from abline.results.errors import AblineError

RUN = 16  # rows are drawn in runs, so that neighbours stay neighbours
EXTREMES = 200


@dataclass(frozen=True)
class Excerpt:
    """Rows in their order: those `drawn` at random, and the most extreme of the rest."""

    batch: Batch
    drawn: np.ndarray
    total: int

    @property
    def whole(self) -> bool:
        return len(self.batch) == self.total

    def follows(self) -> np.ndarray:
        """Whether each row comes straight after the one before it."""
        runs = self.batch.positions // RUN
        return np.append(False, np.ones(len(runs) - 1, bool) if self.whole else np.diff(runs) == 0)


def excerpt(fit: Fit, most: int) -> Excerpt:
    """Every row or, if there are more than `most`, about that many."""
    total = fit.sample.census.used
    if total <= most:
        return Excerpt(joined(list(fit.sample.map(lambda batch: batch))), np.ones(total, dtype=bool), total)

    def is_drawn(batch: Batch) -> np.ndarray:
        return scatter(batch.positions // RUN) < most / total

    def pick(batch: Batch) -> tuple[Batch, np.ndarray]:
        return thinned(batch, extremeness(fit, batch))

    def thinned(batch: Batch, scores: np.ndarray) -> tuple[Batch, np.ndarray]:
        keep = is_drawn(batch)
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

    batch, _ = combined(fit.sample.reduce(lambda batch: [pick(batch)], merge))
    return Excerpt(batch, is_drawn(batch), total)


def extremeness(fit: Fit, batch: Batch) -> np.ndarray:
    """Scores × rows: how high and how low each residual is, and the row's leverage and influence if known."""
    try:
        deletion = fit.deletion(batch)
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
