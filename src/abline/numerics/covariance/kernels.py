"""The loops of a sparse LDL' factorisation whose last columns are dense.

Column j < `first_dense` holds its pivot at `cells[starts[j]]`, and below it the rows `rows[starts[j] + 1:
starts[j + 1]]`, in order. `dense[a, b]`, with a ≤ b, is row b of dense column a.
"""

import numpy as np

from abline.numerics.compiled import kernel


@kernel
def fill_pattern(
    starts: np.ndarray, rows: np.ndarray, dense_share: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """L's pattern from that of A's lower triangle, up to the first column that is too full to keep sparse.

    A column's pattern is its own in A and those of its children in the elimination tree.
    """
    size = len(starts) - 1
    new_starts, new_rows = np.zeros(size + 1, np.int64), np.empty(len(rows) + size, np.int64)
    child, sibling, seen = np.full(size, -1), np.full(size, -1), np.full(size, -1)
    for column in range(size):
        first = end = new_starts[column]
        if first + size - column > len(new_rows):
            new_rows = np.concatenate((new_rows, np.empty_like(new_rows)))
        source, other = rows[starts[column] : starts[column + 1]], child[column]
        while True:
            for row in source:
                if seen[row] != column:
                    seen[row], new_rows[end] = column, row
                    end += 1
            if other < 0:
                break
            source, other = new_rows[new_starts[other] + 1 : new_starts[other + 1]], sibling[other]
        if end - first > dense_share * (size - column) or end > most:
            return new_starts[: column + 1], new_rows[:first]
        new_rows[first:end].sort()
        new_starts[column + 1] = end
        if end - first > 1:
            parent = new_rows[first + 1]
            child[parent], sibling[column] = column, child[parent]
    return new_starts, new_rows[: new_starts[size]]


@kernel
def eliminate(starts: np.ndarray, rows: np.ndarray, cells: np.ndarray, dense: np.ndarray) -> None:
    """Factor the sparse columns in place, which leaves their Schur complement in `dense`."""
    first_dense = len(starts) - 1
    for column in range(first_dense):
        pivot, end = cells[starts[column]], starts[column + 1]
        for a in range(starts[column] + 1, end):
            target, multiplier = rows[a], cells[a] / pivot
            if target >= first_dense:
                line = dense[target - first_dense]
                for b in range(a, end):
                    line[rows[b] - first_dense] -= multiplier * cells[b]
            else:
                at = starts[target]
                for b in range(a, end):
                    while rows[at] != rows[b]:
                        at += 1
                    cells[at] -= multiplier * cells[b]
            cells[a] = multiplier


@kernel
def invert(
    starts: np.ndarray, rows: np.ndarray, factor: np.ndarray, cells: np.ndarray, dense: np.ndarray
) -> None:
    """Takahashi's recurrence: the inverse on L's pattern, into zeroed `cells`, given its dense corner."""
    first_dense = len(starts) - 1
    for column in range(first_dense - 1, -1, -1):
        head, end = starts[column], starts[column + 1]
        diagonal = 1 / factor[head]
        for a in range(head + 1, end):
            target, multiplier = rows[a], factor[a]
            if target >= first_dense:
                line = dense[target - first_dense]
                total = line[target - first_dense] * multiplier
                for b in range(a + 1, end):
                    entry = line[rows[b] - first_dense]
                    total += entry * factor[b]
                    cells[b] -= entry * multiplier
            else:
                at = starts[target]
                total = cells[at] * multiplier
                for b in range(a + 1, end):
                    while rows[at] != rows[b]:
                        at += 1
                    total += cells[at] * factor[b]
                    cells[b] -= cells[at] * multiplier
            cells[a] -= total
            diagonal -= multiplier * cells[a]
        cells[head] = diagonal


@kernel
def forward(starts: np.ndarray, rows: np.ndarray, cells: np.ndarray, right: np.ndarray) -> None:
    """Solve with the sparse columns of L and then D, in place."""
    for column in range(len(starts) - 1):
        for a in range(starts[column] + 1, starts[column + 1]):
            for k in range(right.shape[1]):
                right[rows[a], k] -= cells[a] * right[column, k]
        for k in range(right.shape[1]):
            right[column, k] /= cells[starts[column]]


@kernel
def backward(starts: np.ndarray, rows: np.ndarray, cells: np.ndarray, right: np.ndarray) -> None:
    """Solve with the sparse rows of L', in place."""
    for column in range(len(starts) - 2, -1, -1):
        for a in range(starts[column] + 1, starts[column + 1]):
            for k in range(right.shape[1]):
                right[column, k] -= cells[a] * right[rows[a], k]
