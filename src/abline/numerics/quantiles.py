"""Exact quantiles of values that come in parts, without holding them all."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

MARKERS = 256

# Applies a function to each part's values, which have no NaN.
MapParts = Callable[[Callable[[np.ndarray], Any]], Iterable[Any]]


def quantiles(map_parts: MapParts, probabilities: Sequence[float] | np.ndarray) -> np.ndarray:
    """R's default quantiles. One pass brackets each order statistic, and a second finds it there."""
    summaries = list(map_parts(_markers))
    markers, counts = (np.concatenate(column) for column in zip(*summaries, strict=True))
    total = int(counts.sum())
    if total == len(markers):
        return np.quantile(markers, probabilities) if total else np.full(len(probabilities), np.nan)
    places = np.asarray(probabilities) * (total - 1)
    ranks = np.floor(places).astype(int)
    order = np.argsort(markers)
    markers, reached = markers[order], np.cumsum(counts[order])
    # A marker has at least `reached` values at or below it, and at most one more gap from each part.
    doubt = sum(int(gaps.max(initial=0)) for _, gaps in summaries)
    lows = np.where(ranks > doubt, markers[np.searchsorted(reached, np.maximum(ranks - doubt, 0))], -np.inf)
    highs = markers[np.searchsorted(reached, np.minimum(ranks + 2, total))]

    def inside(values: np.ndarray) -> list[tuple[int, np.ndarray]]:
        pairs = zip(lows, highs, strict=True)
        return [(int((values <= low).sum()), values[(values > low) & (values < high)]) for low, high in pairs]

    found = []
    for k, parts in enumerate(zip(*map_parts(inside), strict=True)):
        below = sum(count for count, _ in parts)
        run = np.concatenate(
            [[lows[k]], np.sort(np.concatenate([values for _, values in parts])), [highs[k]]]
        )
        left, right = run[np.clip(ranks[k] - below + np.array([1, 2]), 0, len(run) - 1)]
        found.append(left + (places[k] - ranks[k]) * (right - left))
    return np.array(found)


def _markers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced order statistics, and how many values each stands for."""
    ends = np.unique(np.linspace(0, len(values), MARKERS + 1).astype(int))
    return np.sort(values)[ends[1:] - 1], np.diff(ends)
