"""Undoing a transformed response without the residuals: a quadrature rule for their distribution."""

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

MOST_NODES, ROWS_A_NODE = 6, 3  # with a node for each row, the nodes would be the residuals
BISECTIONS = 60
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
    exact = whole.inverse(TRIED[:, None] + whole.errors) @ whole.shares
    for nodes, weights in (_one_node(whole), gauss_rule(whole.errors, whole.shares, size)):
        near = whole.inverse(TRIED[:, None] + nodes) @ weights
        if np.allclose(near, exact, rtol=1e-9, atol=0, equal_nan=True):
            return replace(whole, errors=nodes, shares=weights)
    return None


def _one_node(whole: Smearing) -> tuple[np.ndarray, np.ndarray]:
    """The one residual that gives the mean of them all, as it does at every prediction of a logarithm."""
    ends, mean = (
        np.array([whole.errors.min(), whole.errors.max()]),
        whole.inverse(whole.errors) @ whole.shares,
    )
    for _ in range(BISECTIONS):
        low, middle = whole.inverse(np.array([ends[0], ends.mean()])) < mean
        ends[int(low != middle)] = ends.mean()
    return ends[:1], np.ones(1)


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
