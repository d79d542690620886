"""Ordering the rows and columns of a table by correspondence analysis (Hill, 1974)."""

import numpy as np


def correspondence_order(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of a non-negative table, by their scores on its first axis.

    That draws the large entries towards the diagonal. Parts that share no row or column have no common axis,
    so each is ordered alone. Empty rows and columns come last.
    """
    from scipy.sparse.csgraph import connected_components

    used = (table > 0).astype(float)
    parts, labels = connected_components(used.T @ used > 0, directed=False)
    rows, columns = [], []
    for part in range(parts):
        across = np.flatnonzero(labels == part)
        down = np.flatnonzero(used[:, across].any(axis=1))
        if len(down):
            row_scores, column_scores = _first_axis(table[np.ix_(down, across)])
            rows.append(down[np.argsort(row_scores, kind="stable")])
            columns.append(across[np.argsort(column_scores, kind="stable")])
    rows.append(np.flatnonzero(~used.any(axis=1)))
    columns.append(np.flatnonzero(~used.any(axis=0)))
    return np.concatenate(rows), np.concatenate(columns)


def _first_axis(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = table / table.sum()
    row_mass, column_mass = shares.sum(axis=1), shares.sum(axis=0)
    expected = np.outer(row_mass, column_mass)
    residuals = (shares - expected) / np.sqrt(expected)
    scores = np.linalg.eigh(residuals.T @ residuals)[1][:, -1] / np.sqrt(column_mass)
    if scores[0] > scores[-1]:  # the sign is arbitrary: keep nearer to the given order
        scores = -scores
    return shares @ scores / row_mass, scores
