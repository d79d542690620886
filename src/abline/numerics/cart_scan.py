"""The best cut of one number in every node, by a scan of rows that were sorted once.

Importing this imports Numba.
"""

import numpy as np

from abline.numerics.compiled import kernel


@kernel
def scan(
    order: np.ndarray,
    ranks: np.ndarray,
    node: np.ndarray,
    amounts: np.ndarray,
    counts: np.ndarray,
    least: int,
    tied: float,
    no_gain: float,
    gain: np.ndarray,
    cut: np.ndarray,
    left: np.ndarray,
) -> None:
    """Fill `gain`, `cut` and `left`, which come as zeros with a row for each node.

    Args:
        order, ranks: The rows in rising order of the number, and their ranks in that order.
        node: Each row's, or −1.
        amounts: Rows × (share, pulls).
        counts: The rows in each node.
        cut: The ranks below and above the best cut, and how many cuts there are to choose from.
        left: The sums of `amounts` below that cut.
    """
    sums, width = np.zeros(left.shape), amounts.shape[1]
    seen, last = np.zeros(len(counts), np.intp), np.zeros(len(counts), np.intp)
    for place in range(len(order)):
        row, rank = order[place], ranks[place]
        own = node[row]
        if own < 0:
            continue
        if seen[own] and rank != last[own]:
            cut[own, 2] += 1
            balance, between = sums[own, 0] * (1 - sums[own, 0]), 0.0
            for k in range(1, width):
                between += sums[own, k] * sums[own, k]
            better = between * (1 - tied) > max(gain[own], no_gain) * balance
            if better and least <= seen[own] <= counts[own] - least and balance > no_gain:
                gain[own], cut[own, 0], cut[own, 1] = between / balance, last[own], rank
                for k in range(width):
                    left[own, k] = sums[own, k]
        for k in range(width):
            sums[own, k] += amounts[row, k]
        seen[own], last[own] = seen[own] + 1, rank
