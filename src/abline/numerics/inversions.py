"""Counting, picking and listing the inversions of a permutation, for slopes and for Kendall's tau."""

import numpy as np

from abline.numerics.compiled import kernel

ONE = np.uint64(1)


@kernel
def _ones(word: np.uint64) -> np.int64:
    """The number of set bits. The compiler turns this into one instruction."""
    word = word - ((word >> ONE) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def earlier_larger(permutation: np.ndarray) -> np.ndarray:
    """For each place, how many earlier values are larger.

    A pass counts those that first differ from the value in one digit. For the lowest digit, a word marks
    the 64 values that it covers; for the others, it packs a counter for each value of the digit.
    """
    size = len(permutation)
    counts, marks = np.empty(size, np.int64), np.zeros(size // 64 + 1, np.uint64)
    for place in range(size):
        word, bit = np.uint64(permutation[place] >> 6), np.uint64(permutation[place] & 63)
        counts[place] = _ones(marks[word] >> bit)
        marks[word] |= ONE << bit
    shift = 6
    while size >> shift:
        width = shift + (3 if shift <= 6 else 2 if shift <= 19 else 1)  # as many counters as fit in 63 bits
        lanes, every = (1 << (width - shift)) - 1, 0
        for lane in range(lanes):
            every |= 1 << (lane * width)
        counters = np.zeros((size >> width) + 1, np.int64)
        for place in range(size):
            word = np.uint64(permutation[place] >> width)
            start = ((permutation[place] >> shift) & lanes) * width & 63
            counts[place] += (counters[word] >> start) & ((1 << width) - 1)
            counters[word] += every & ((1 << start) - 1)
        shift = width
    return counts


@kernel
def partners(
    permutation: np.ndarray, larger: np.ndarray, places: np.ndarray, picks: np.ndarray
) -> np.ndarray:
    """For each of the ascending `places`, the value that is number `pick` among those inverted with it.

    The earlier and larger values, which `larger` counts, are numbered first, and then the later and smaller
    ones. The values passed so far are marked in words, under a binary tree of counts.
    """
    leaves = 1
    while 64 * leaves < len(permutation):
        leaves *= 2
    marks, tree = np.zeros(leaves, np.uint64), np.zeros(2 * leaves, np.int64)
    found, passed = np.empty(len(places), np.int64), 0
    for query in range(len(places)):
        while passed <= places[query]:
            marks[permutation[passed] >> 6] |= ONE << np.uint64(permutation[passed] & 63)
            up = np.uint64((permutation[passed] >> 6) + leaves)
            while up > ONE:
                tree[up] += 1
                up >>= ONE
            passed += 1
        rank = picks[query] - larger[places[query]]
        unmarked = rank >= 0
        rank, node, span = rank if unmarked else rank + passed, 1, 32 * leaves
        while span >= 64:
            left = span - tree[np.uint64(2 * node)] if unmarked else tree[np.uint64(2 * node)]
            right = (left - 1 - rank) >> 63  # all ones or none: a branch here could not be predicted
            node, rank, span = 2 * node - right, rank - (right & left), span >> 1
        word = marks[node - leaves]
        found[query] = 64 * (node - leaves) + _set_bit(~word if unmarked else word, rank)
    return found


@kernel
def _set_bit(word: np.uint64, rank: int) -> int:
    """The place of the set bit of this rank, from 0."""
    place = 0
    for span in (32, 16, 8, 4, 2, 1):
        left = int(_ones((word >> np.uint64(place)) & ((ONE << np.uint64(span)) - ONE)))
        right = (left - 1 - rank) >> 63
        place, rank = place + (right & span), rank - (right & left)
    return place


@kernel
def inverted_slopes(permutation: np.ndarray, x: np.ndarray, y: np.ndarray, total: int) -> np.ndarray:
    """The slope between the points of each of the `total` inverted pairs, by insertion sort."""
    run, slopes, filled = np.empty(len(permutation), np.int64), np.empty(total), 0
    for place in range(len(permutation)):
        value, slot = permutation[place], place
        while slot and run[slot - 1] > value:
            other = run[slot - 1]
            slopes[filled] = (y[other] - y[value]) / (x[other] - x[value])
            run[slot] = other
            slot, filled = slot - 1, filled + 1
        run[slot] = value
    return slopes


@kernel
def concordance(a: np.ndarray, b: np.ndarray, by_b: np.ndarray) -> int:
    """Concordant less discordant pairs (Knight, 1966).

    `a` and `b` are codes that rise with the values, from 0, or -1 for missing; `by_b` orders the rows by b.
    """
    next_a, next_b = np.zeros(len(a) + 1, np.int32), np.zeros(len(a) + 1, np.int32)
    for row in range(len(a)):
        if a[row] >= 0 and b[row] >= 0:
            next_a[a[row] + 1] += 1
            next_b[b[row] + 1] += 1
    tied = 0
    for code in range(len(a)):
        in_a, in_b = np.int64(next_a[code + 1]), np.int64(next_b[code + 1])
        tied += (in_a * (in_a - 1) + in_b * (in_b - 1)) // 2  # type: ignore[assignment]
        next_a[code + 1] += next_a[code]
        next_b[code + 1] += next_b[code]
    rows = np.int64(next_a[-1])
    sorted_b = np.empty(rows, np.int64)  # in the order of a, and of b within its ties
    for row in by_b:
        if a[row] >= 0 and b[row] >= 0:
            sorted_b[next_a[a[row]]] = b[row]
            next_a[a[row]] += 1
    place = 0
    for code in range(len(a)):
        previous, repeats = -1, 0
        while place < next_a[code]:
            value = sorted_b[place]
            repeats = repeats + 1 if value == previous else 0
            tied -= repeats  # pairs tied in both were counted twice
            sorted_b[place] = next_b[value]  # equal values get rising ranks, and so are not inverted
            next_b[value] += 1
            previous, place = value, place + 1
    return rows * (rows - 1) // 2 - tied - 2 * earlier_larger(sorted_b).sum()
