"""Order statistics of pairwise slopes by randomised interval contraction, in O(n log n) expected time.

A cut at slope t counts what lies below t. A random sample of what lies between two cuts suggests closer
ones, until so little is left that it can be listed (Matoušek, 1991; Matoušek, Mount and Netanyahu, 1998).
Chance affects the time, not the answer.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from abline.numerics.inversions import earlier_larger, inverted_slopes, partners
from abline.numerics.slope_cuts import neighbouring_slopes, order_at
from abline.numerics.threads import map_threads

ROUNDING = 2.0**-51  # a computed slope is nearer than this to the true one, relatively
TINY, HUGE = 1e-290, 1e299
LISTED_A_POINT = 8

# The estimated value at some ranks, moved by so many standard errors.
Guess = Callable[[np.ndarray, float], np.ndarray]


@dataclass(frozen=True)
class Cut:
    """`medians` has each point's median slope if the cut reveals it, else ±infinity for its side."""

    slope: float
    order: np.ndarray
    below: int
    medians: np.ndarray


class Search(ABC):
    """Points must be sorted by x and then y, with |x| at most 1. `others` counts each one's slopes."""

    def __init__(self, x: np.ndarray, y: np.ndarray, others: np.ndarray) -> None:
        self.x, self.y, self.others = x, y, others
        self.random = np.random.default_rng(0)

    @abstractmethod
    def cut(self, slope: float) -> Cut: ...

    @abstractmethod
    def survey(self, low: Cut, high: Cut) -> np.ndarray | Guess:
        """All the values between two cuts if they are few, else guesses from a sample."""

    def select(self, ranks: np.ndarray) -> np.ndarray:
        """The values at these ascending ranks, from 0."""
        return self._between(ranks, self.cut(-np.inf), self.cut(np.inf), stalled=False)

    def _between(self, ranks: np.ndarray, low: Cut, high: Cut, stalled: bool) -> np.ndarray:
        found, local = self.survey(low, high), ranks - low.below
        if isinstance(found, np.ndarray):
            local = np.minimum(local, len(found) - 1)
            found.partition(local)
            return found[local]
        centres = found(local, 0.0)
        slopes = [] if stalled else _brackets(found(local, -1.0), found(local, 1.0), low, high)
        # Where ties keep the brackets wide, cutting on both sides of the guess itself splits them off.
        slopes = slopes or _brackets(centres, centres, low, high)
        if not slopes or high.slope - low.slope <= 3 * _slack(centres).min():
            return centres
        values, pending = np.empty(len(ranks)), np.ones(len(ranks), dtype=bool)
        for left, right in pairwise([low, *map_threads(self.cut, slopes, len(self.x)), high]):
            if (inside := pending & (ranks < right.below)).any():
                slow = 2 * (right.below - left.below) > high.below - low.below
                values[inside] = self._between(ranks[inside], left, right, slow and not stalled)
                pending &= ~inside
        return values

    def slopes(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return (self.y[first] - self.y[second]) / (self.x[first] - self.x[second])


class PairSearch(Search):
    """Among the slopes of all pairs."""

    def cut(self, slope: float) -> Cut:
        order = order_at(self.x, self.y, slope)
        if math.isinf(slope):
            return Cut(slope, order, int(self.others.sum()) // 2 * (slope > 0), np.empty(0))
        return Cut(slope, order, int(earlier_larger(order).sum()), np.empty(0))

    def survey(self, low: Cut, high: Cut) -> np.ndarray | Guess:
        total, size = high.below - low.below, len(self.x) + 16
        if math.isinf(low.slope) and math.isinf(high.slope):
            points, picks = _owners(self.others, np.sort(self.random.integers(2 * total, size=size)))
            equal = len(self.x) - self.others[points]  # a run of the sorted x, which the picks skip
            sample = self.slopes(points, picks + equal * (self.x[picks] >= self.x[points]))
        else:
            moves = _moves(low, high)
            counts = earlier_larger(moves)
            if (crossings := int(counts.sum())) <= LISTED_A_POINT * size:
                return inverted_slopes(moves, self.x[high.order], self.y[high.order], crossings)
            places, picks = _owners(counts, np.sort(self.random.integers(crossings, size=size)))
            sample = self.slopes(low.order[places], high.order[partners(moves, counts, places, picks)])
        sample.sort()

        def guess(ranks: np.ndarray, side: float) -> np.ndarray:
            return sample[_place((ranks + 0.5) / total, size, 2.5 * side)]

        return guess


class MedianSearch(Search):
    """Among the points' median slopes.

    A median of an even count averages two slopes, which may lie far apart. A cut that falls between them
    settles that median from the point's neighbouring slopes, so the open points have both between the cuts.
    """

    def cut(self, slope: float) -> Cut:
        order, size = order_at(self.x, self.y, slope), len(self.x)
        if math.isinf(slope):
            return Cut(slope, order, size * (slope > 0), np.full(size, -slope))
        excess = 2 * _crossings(order) - self.others[order]
        ranked = np.where(excess > 0, -np.inf, np.inf)
        if (split := excess == 0).any():
            below, above = neighbouring_slopes(self.x[order], self.y[order])
            ranked[split] = (below[split] + above[split]) / 2
        medians = np.empty(size)
        medians[order] = ranked
        return Cut(slope, order, int((ranked < slope).sum()), medians)

    def survey(self, low: Cut, high: Cut) -> np.ndarray | Guess:
        inside = (low.medians >= low.slope) & (high.medians < high.slope)
        known = np.where(np.isfinite(low.medians), low.medians, high.medians)
        places = np.flatnonzero((inside & np.isinf(known))[low.order])
        known = known[inside & np.isfinite(known)]
        if not len(places):
            return known
        moves, points, size = _moves(low, high), low.order[places], len(self.x)
        larger = earlier_larger(moves)
        counts = 2 * larger[places] + moves[places] - places
        # Where each open point's median stands among its slopes between the cuts.
        middles = (self.others[points] - 1) / 2 - _crossings(low.order)[places]
        if counts.sum() <= 2 * size:
            owners, picks = _owners(counts, np.arange(counts.sum()))
            slopes = self.slopes(points[owners], high.order[partners(moves, larger, places[owners], picks)])
            slopes, starts = slopes[np.lexsort((slopes, owners))], np.cumsum(counts) - counts
            ends = [np.clip(side(middles), 0, counts - 1).astype(int) for side in (np.floor, np.ceil)]
            return np.append(known, (slopes[starts + ends[0]] + slopes[starts + ends[1]]) / 2)
        rows = min(len(places), math.isqrt(size) + 4)
        chosen, width = np.sort(self.random.choice(len(places), rows, replace=False)), size // rows + 16
        owners = np.repeat(chosen, width)
        others = partners(moves, larger, places[owners], self.random.integers(counts[owners]))
        sample = np.sort(self.slopes(points[owners], high.order[others]).reshape(rows, width))
        shares = (middles[chosen] + 0.5) / counts[chosen]
        weights = np.append(np.ones(len(known)), np.full(rows, len(places) / rows))
        doubt = len(places) * math.sqrt((1 - rows / len(places)) / rows)

        def guess(ranks: np.ndarray, side: float) -> np.ndarray:
            values = np.append(known, sample[np.arange(rows), _place(shares, width, side)])
            order = np.argsort(values)
            at = np.searchsorted(np.cumsum(weights[order]), ranks + 0.5 + side * doubt)
            return values[order[np.minimum(at, len(values) - 1)]]

        return guess


def _slack(slopes: np.ndarray) -> np.ndarray:
    return np.maximum(ROUNDING * np.abs(slopes), TINY)


def _brackets(lows: np.ndarray, highs: np.ndarray, low: Cut, high: Cut) -> list[float]:
    """The ends of these ascending intervals that lie between the cuts, after joining those that overlap."""
    lows, highs = np.clip(lows, -HUGE, HUGE), np.clip(highs, -HUGE, HUGE)
    lows, highs = lows - _slack(lows), highs + _slack(highs)
    apart = lows[1:] > highs[:-1]
    ends = np.union1d(lows[np.append(True, apart)], highs[np.append(apart, True)])
    return ends[(ends > low.slope) & (ends < high.slope)].tolist()


def _place(shares: np.ndarray, size: int, errors: float) -> np.ndarray:
    """Where these quantiles stand in a sorted sample, moved by so many standard errors."""
    shift = errors * np.sqrt(size * np.clip(shares * (1 - shares), 0, None) + 1)
    return np.clip(shares * size + shift, 0, size - 1).astype(int)


def _moves(low: Cut, high: Cut) -> np.ndarray:
    """Where each place of one cut goes in the other. Its inversions are the slopes between them."""
    places = np.empty(len(high.order), dtype=np.int64)
    places[high.order] = np.arange(len(places))
    return places[low.order]


def _crossings(permutation: np.ndarray) -> np.ndarray:
    """How many inversions each place has a part in."""
    return 2 * earlier_larger(permutation) + permutation - np.arange(len(permutation))


def _owners(counts: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With items numbered through groups of these sizes, each one's group and its number there."""
    ends = np.cumsum(counts)
    groups = np.searchsorted(ends, numbers, side="right")
    return groups, numbers - ends[groups] + counts[groups]
