"""The best cut of every feature in every node of one depth of a tree, by one sort."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

BATCH = 65_536  # entries sorted at once: a small table's features go together, a long one's singly
LONG = 20_000  # rows, from which a compiled scan of each number repays loading it
SCANNED_SHARE = 0.1  # with fewer of the rows still to split, sorting those is quicker than scanning all
MOST_ENUMERATED = 12  # levels whose every division is tried, for three classes or more
TIED, NO_GAIN = 1e-9, 1e-12


@dataclass(frozen=True, eq=False)
class Features:
    """Predictors as ranks, features × rows, which index the distinct `values` of all features end to end.

    `levels` is 0 for a number. For an unordered factor it is the number of levels, and its values are codes.
    """

    ranks: np.ndarray
    values: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, levels: Sequence[int] | np.ndarray) -> Features:
        """`x` is rows × features, without NaN."""
        ranks, values, start = np.empty(x.shape[::-1], dtype=np.intp), [np.zeros(0)], 0
        for place, column in enumerate(x.T):
            distinct, inverse = np.unique(column, return_inverse=True)
            ranks[place], start = start + inverse, start + len(distinct)
            values.append(distinct)
        return cls(ranks, np.concatenate(values), np.array(levels, dtype=np.intp))

    def __getitem__(self, rows: np.ndarray) -> Features:
        return replace(self, ranks=np.ascontiguousarray(self.ranks[:, rows]))

    @cached_property
    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """For each feature, the rows in rising order of it, and their ranks."""
        order = np.argsort(self.ranks, axis=1)
        return order.astype(np.int32), np.take_along_axis(self.ranks, order, axis=1)


@dataclass(frozen=True, eq=False)
class Cuts:
    """An entry for each feature and node that has a cut, in order of feature.

    Attributes:
        gain: The fall in the sum of squares.
        choices: How many distinct values the node has, less one.
        left_share: Of the node's weight.
        left_value: The mean on the left, cuts × outcomes; `value` is that of the whole node.
        sides: For some of the entries, each level's side; None for a number.
    """

    feature: np.ndarray
    node: np.ndarray
    below: np.ndarray
    above: np.ndarray
    gain: np.ndarray
    choices: np.ndarray
    left_share: np.ndarray
    left_value: np.ndarray
    sides: Callable[[np.ndarray], np.ndarray]
    rows: np.ndarray
    value: np.ndarray

    def in_units(self, rows: np.ndarray, value: np.ndarray, impurity: np.ndarray, weight: np.ndarray) -> Cuts:
        """From each node's standardised scale to that of the response. The arguments are by node."""
        node = self.node
        left = value[node] + self.left_value * np.sqrt(impurity[node] / weight[node])[:, None]
        gain = self.gain * impurity[node]
        return replace(self, gain=gain, left_value=left, rows=rows[node], value=value[node])


def best_cuts(
    features: Features, rows: np.ndarray, node: np.ndarray, share: np.ndarray, pull: np.ndarray, least: int
) -> Iterator[Cuts]:
    """Cuts with `least` rows on each side, a batch of features at a time.

    Within a node, `share` sums to 1, and `pull` is the share times the standardised response.
    """
    if not len(rows):
        return
    step, amounts = max(BATCH // len(rows), 1), np.vstack([np.ones(len(rows)), share, pull.T])
    if (total := features.ranks.shape[1]) >= LONG and len(rows) >= SCANNED_SHARE * total:
        yield from _scanned(features, rows, node, amounts, least)
        return
    for first in range(0, len(features.ranks), step):
        yield _batch(features, first, features.ranks[first : first + step, rows], node, amounts, least)


def _scanned(
    features: Features, rows: np.ndarray, node: np.ndarray, amounts: np.ndarray, least: int
) -> Iterator[Cuts]:
    """The same cuts, a feature at a time."""
    from abline.numerics.cart_scan import scan

    total, width, counts = features.ranks.shape[1], len(amounts) - 1, np.bincount(node)
    node_of, by_row = np.full(total, -1, dtype=np.int32), np.zeros((total, width))
    node_of[rows], by_row[rows] = node, amounts[1:].T
    for feature, (order, ranks) in enumerate(zip(*features.in_order, strict=True)):
        if features.levels[feature]:
            yield _batch(features, feature, features.ranks[feature : feature + 1, rows], node, amounts, least)
            continue
        gain, cut = np.zeros(len(counts)), np.zeros((len(counts), 3), dtype=np.intp)
        left = np.zeros((len(counts), width))
        scan(order, ranks, node_of, by_row, counts, least, TIED, NO_GAIN, gain, cut, left)
        nodes = np.flatnonzero(gain)
        yield Cuts(
            feature=np.full(len(nodes), feature),
            node=nodes,
            below=features.values[cut[nodes, 0]],
            above=features.values[cut[nodes, 1]],
            gain=gain[nodes],
            choices=cut[nodes, 2],
            left_share=left[nodes, 0],
            left_value=left[nodes, 1:] / left[nodes, :1],
            sides=lambda chosen: np.full(len(chosen), None),
            rows=counts[nodes],
            value=np.zeros((len(nodes), width - 1)),
        )


def _batch(
    features: Features, first: int, ranks: np.ndarray, node: np.ndarray, amounts: np.ndarray, least: int
) -> Cuts:
    """A cell is a distinct value of a feature in a node, and a run is all the cells of the two."""
    nodes, span = int(node.max()) + 1, len(features.values)
    keys = ((np.arange(len(ranks))[:, None] * nodes + node) * span + ranks).ravel()
    order = np.argsort(keys)
    keys = keys[order]
    heads = _heads(keys)
    sums = amounts.take(order % len(node), axis=1)  # rows, share and pulls
    if len(heads) < len(keys):
        sums = np.add.reduceat(sums, heads, axis=1)
    pair, rank = np.divmod(keys[heads], span)
    starts = _heads(pair)
    sizes = np.diff(starts, append=len(pair))
    run, feature = np.repeat(np.arange(len(starts)), sizes), first + pair[starts] // nodes
    unordered = features.levels[feature] > 0
    if unordered.any():
        order = _level_order(sums, run, starts, sizes, unordered, least)
        sums, rank = sums[:, order], rank[order]
    left = np.cumsum(sums, axis=1)
    left -= np.repeat(left[:, starts] - sums[:, starts], sizes, axis=1)
    gain = _gains(left, np.repeat(left[0, starts + sizes - 1], sizes), least)
    top = np.maximum.reduceat(gain, starts)
    cells = np.flatnonzero((gain > NO_GAIN) & (gain >= top[run] * (1 - TIED)))
    cells = cells[_heads(run[cells])]
    runs = run[cells]

    def sides(chosen: np.ndarray) -> np.ndarray:
        found = np.full(len(chosen), None)
        for place in np.flatnonzero(unordered[runs[chosen]]):
            cell, own = cells[chosen[place]], runs[chosen[place]]
            members = np.arange(starts[own], starts[own] + sizes[own])
            found[place] = np.full(features.levels[feature[own]], -1, dtype=np.int8)
            found[place][features.values[rank[members]].astype(np.intp)] = members > cell
        return found

    below, above = features.values[rank[cells]], features.values[rank[cells + 1]]
    means = (left[2:, cells] / left[1, cells]).T
    return Cuts(
        feature=feature[runs],
        node=pair[cells] % nodes,
        below=below,
        above=above,
        gain=gain[cells],
        choices=sizes[runs] - 1,
        left_share=left[1, cells],
        left_value=means,
        sides=sides,
        rows=left[0, starts + sizes - 1][runs],
        value=np.zeros(means.shape),
    )


def _heads(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts."""
    new = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new[1:])
    return np.flatnonzero(new)


def _gains(left: np.ndarray, rows: np.ndarray | float, least: int) -> np.ndarray:
    """The share of the node's sum of squares that lies between the sides, from the sums on the left."""
    balance = left[1] * (1 - left[1])
    allowed = (left[0] >= least) & (rows - left[0] >= least) & (balance > NO_GAIN)
    return np.divide(np.square(left[2:]).sum(axis=0), balance, out=np.zeros(len(balance)), where=allowed)


def _level_order(
    sums: np.ndarray,
    run: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    unordered: np.ndarray,
    least: int,
) -> np.ndarray:
    """The cells, with each factor's in an order of which the best division is a cut.

    For a number or two classes that is the order of the means (Fisher, 1958).
    """
    scores = np.where(unordered[run], sums[-1] / sums[1], 0.0)
    if len(sums) > 4:
        for own in np.flatnonzero(unordered & (sizes > 2)):
            cells = slice(starts[own], starts[own] + sizes[own])
            scores[cells] = _class_scores(sums[:, cells], least)
    return np.lexsort((scores, run))


def _class_scores(sums: np.ndarray, least: int) -> np.ndarray:
    """For three classes or more: the best of all divisions, or else a principal component of the shares.

    The second is the heuristic of Coppersmith, Hong and Hosking (1999).
    """
    if sums.shape[1] <= MOST_ENUMERATED:
        divisions = _divisions(sums.shape[1])
        return 1 - divisions[:, _gains(sums @ divisions, sums[0].sum(), least).argmax()]
    means = sums[2:] / sums[1]
    return np.linalg.eigh(means @ sums[2:].T)[1][:, -1] @ means


@cache
def _divisions(levels: int) -> np.ndarray:
    """Levels × divisions, with 1 on the left, where the first level always is."""
    return ((2 * np.arange(2 ** (levels - 1) - 1) + 1) >> np.arange(levels)[:, None] & 1).astype(float)
