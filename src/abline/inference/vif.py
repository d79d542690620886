"""Generalised variance inflation factors (Fox and Monette, 1992)."""

import numpy as np

from abline.formula.layout import Layout
from abline.inference.estimates import Estimates


def inflation_factors(estimates: Estimates, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each term's factor and degrees of freedom, among the columns that are not aliased."""
    kept = estimates.basis.kept
    kept[: layout.intercept] = kept[len(layout.names) :] = False
    # A term's factor is the determinant of its block of the covariance times that of the inverse.
    spread = (
        np.dot(estimates.basis.root, estimates.mixing) if np.ndim(estimates.mixing) else estimates.basis.root
    )
    spread = spread[kept] / np.linalg.norm(spread[kept], axis=1, keepdims=True)
    dual, place = np.linalg.pinv(spread, rtol=1e-15).T, np.cumsum(kept) - 1
    rows = [[place[column] for column in term.columns if kept[column]] for term in layout.terms]
    factors = [np.exp(_log_volume(spread[own]) + _log_volume(dual[own])) if own else np.inf for own in rows]
    return np.array(factors), np.array([len(own) for own in rows])


def _log_volume(rows: np.ndarray) -> float:
    return float(2 * np.log(np.abs(np.linalg.qr(rows.T).R.diagonal())).sum())
