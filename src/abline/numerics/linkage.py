"""How rows link the levels of several factors, which gives the rank of their dummies D."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from abline.numerics.dummies import Dummies, centred
from abline.numerics.threads import map_threads


@dataclass(frozen=True, eq=False)
class Structure:
    """Which combinations of levels the rows determine.

    Attributes:
        rank: That of D. Unless `exact`, only the dependences within pairs of factors are known.
        null: A random direction in which the effects can move without changing any fitted value.
        sets: For each factor after the first, the connected set of each of its levels and of the first's.
    """

    rank: int
    exact: bool = True
    null: np.ndarray | None = None
    sets: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, dummies: Dummies) -> Structure:
        spans, codes, size = dummies.spans, dummies.codes, len(dummies.totals)
        if len(spans) == 1:
            return cls(dummies.sizes[0])
        random, null = np.random.default_rng(0), np.zeros(size)
        sets, redundant = [], np.zeros(len(spans), dtype=int)
        pairs = [sorted(pair, key=dummies.sizes.__getitem__) for pair in combinations(range(len(spans)), 2)]
        found = map_threads(
            lambda pair: connected_sets(codes[pair[1]], codes[pair[0]], size), pairs, len(codes[0])
        )
        for (few, many), labels in zip(pairs, found, strict=True):
            i, j = sorted((few, many))

            redundant[j] = max(
                redundant[j], len(np.unique(labels[spans[few]][dummies.totals[spans[few]] > 0]))
            )
            moves = random.uniform(1, 2, size)[labels]
            null[spans[i]] += moves[spans[i]]
            null[spans[j]] -= moves[spans[j]]
            if i == 0:
                sets.append(labels)
        if len(spans) == 2 or not dummies.is_direct:
            return cls(sum(dummies.sizes) - int(redundant.sum()), len(spans) == 2, null, sets)
        # Three factors can be dependent though no two are, as are age, period and cohort.
        null, main = random.uniform(1, 2, size), codes[dummies.largest]
        sums = np.sum([null[own] for own in codes], axis=0)
        means, left = centred(main, size, [sums], dummies.weights)
        null -= means.means[0] + dummies.solve(left)[0]
        return cls(max(dummies.sizes) + len(dummies.schur.levels), True, null, sets)


def connected_sets(many: np.ndarray, few: np.ndarray, size: int) -> np.ndarray:
    """A label for each level of two factors, which is the same if a chain of rows links them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    partner = np.arange(size)
    partner[many] = few
    labels, first, second = np.arange(size), partner.take(many), few
    # A few of the links usually join everything, after which the rest need only be looked at.
    while (apart := np.flatnonzero(first != second)).size:
        some = apart[:: len(apart) // 50_000 + 1]
        graph = coo_array((np.ones(len(some)), (first[some], second[some])), (size, size))
        merged = connected_components(graph, directed=False)[1]
        labels, first, second = merged[labels], merged.take(first), merged.take(second)
    return labels[partner]
