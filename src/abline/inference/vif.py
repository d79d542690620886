"""Generalised variance inflation factors (Fox and Monette, 1992).

A group's factor is the determinant of its block of the covariance, times that of its block of the inverse.
"""

from collections.abc import Sequence

import numpy as np

from abline.formula.layout import Layout
from abline.inference.estimates import Estimates


def inflation_factors(estimates: Estimates, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each term's factor and degrees of freedom, among the columns that are not aliased."""
    root, kept = estimates.basis.root, estimates.basis.kept
    spread = root @ estimates.mixing if isinstance(estimates.mixing, np.ndarray) else root
    if np.ndim(estimates.mixing) and np.linalg.matrix_rank(estimates.mixing) < kept[1:].sum():
        spread = root  # too few clusters for a covariance of full rank
    groups = [
        [column for column in estimates.of_columns(term.columns) if kept[column]] for term in layout.terms
    ]
    rows = spread[[column for group in groups for column in group]]
    return _factors(rows, [len(group) for group in groups]), np.array([len(group) for group in groups])


def inflation_among(root: np.ndarray, layout: Layout, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """The factors of some groups of columns, in a model that has only those. No column may be aliased."""
    first = int(layout.intercept)
    columns = _dual(root[first : len(layout.names)])[[column - first for group in groups for column in group]]
    return _factors(columns, [len(group) for group in groups])


def _factors(rows: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    dual, ends = _dual(rows), np.cumsum(sizes)
    blocks = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
    return np.array(
        [np.exp(_log_volume(rows[b]) + _log_volume(dual[b])) if len(rows[b]) else np.inf for b in blocks]
    )


def _dual(rows: np.ndarray) -> np.ndarray:
    """Rows whose inner products are the inverse of those of `rows`."""
    return np.linalg.inv(np.linalg.qr(rows.T).R) if len(rows) else rows


def _log_volume(rows: np.ndarray) -> float:
    return float(2 * np.log(np.abs(np.linalg.qr(rows.T).R.diagonal())).sum())
