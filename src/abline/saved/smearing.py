"""Undoing a transformed response without the residuals: Gauss's quadrature rule for their distribution."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE
from abline.inference.retransform import Smearing
from abline.models.abilities import Response
from abline.models.fit import Fit
from abline.models.model import Member
from abline.models.prediction import is_transformed
from abline.results.errors import AblineError
from abline.saved.codec import ARRAY, NUMBER, record

MOST_NODES, ROWS_A_NODE = 12, 3  # with a node for each row, the nodes would be the residuals
TRIED = np.sinh(np.linspace(-5, 5, 401))  # predictions, close together near a reciprocal's pole

SMEARING = record(
    dict, nodes=("errors", ARRAY), weights=("shares", ARRAY), scale_error=NUMBER, shift_error=NUMBER
)


def summarised(fit: Fit) -> Smearing | None:
    """None unless the rule gives Duan's estimate at any prediction, as it does for logarithms and roots."""
    if not isinstance(fit, Response) or Member.ORIGINAL_SCALE in fit.model.lacks:
        return None
    if isinstance(fit.sample.design.kinds.get(RESPONSE), Factor):
        return None
    try:
        whole = fit.smearing() if is_transformed(fit.sample.design) else None
    except AblineError:  # there is no inverse, or the data has changed since the fit
        return None
    if whole is None or not np.isfinite(whole.errors).all():
        return None
    size = min(MOST_NODES, max(fit.sample.census.used // ROWS_A_NODE, 1))
    nodes, weights = gauss_rule(whole.errors, whole.shares, size)
    with np.errstate(all="ignore"):
        exact = whole.inverse(TRIED[:, None] + whole.errors) @ whole.shares
        near = whole.inverse(TRIED[:, None] + nodes) @ weights
    agree = np.allclose(near, exact, rtol=1e-9, atol=0, equal_nan=True)
    return replace(whole, errors=nodes, shares=weights) if agree else None


def gauss_rule(values: np.ndarray, shares: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights with the same first 2 × size − 1 moments, by Lanczos's iteration."""
    basis = np.sqrt(shares)[None]
    while len(basis) < size:
        following = values * basis[-1]
        for _ in range(2):
            following = following - (basis @ following) @ basis
        if (length := np.linalg.norm(following)) <= 1e-12 * np.abs(values).max():
            break
        basis = np.vstack([basis, following / length])
    nodes, vectors = np.linalg.eigh((basis * values) @ basis.T)
    return nodes, vectors[0] ** 2
