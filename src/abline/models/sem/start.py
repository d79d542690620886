"""A natural scale for each variable, and starting values in those scales."""

import math

import numpy as np

from abline.models.sem.moments import Moments
from abline.models.sem.ram import COVARIANCE, MEAN, PATH, Cells
from abline.models.sem.structure import Structure

RELIABILITY = 0.85  # a composite correlates more with its own parts than their common factor does


def scales_and_start(
    structure: Structure, cells: Cells, moments: Moments, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each latent variable is stood in for by the first principal component of its indicators."""
    scale, weights = _stand_ins(structure, moments)
    size, width = len(scale), len(structure.observed)
    correlation = weights @ moments.correlation @ weights.T
    shrink = np.where(np.arange(size) < width, 1.0, RELIABILITY)
    correlation *= np.outer(shrink, shrink)
    np.fill_diagonal(correlation, 1.0)
    units, free = cells.units(scale), structure.free
    values = np.array([row.value or 0.0 for row in structure.rows]) / units
    given = np.isnan(values)
    values[given] = correlation[cells.target[given], cells.source[given]]
    means = given & (cells.kind == MEAN)
    values[means] = centre[cells.target[means]]
    paths = cells.kind == PATH
    for target in range(size):
        into = paths & (cells.target == target)
        open_, fixed = cells.source[into & free], cells.source[into & ~free]
        left = correlation[open_, target] - correlation[np.ix_(open_, fixed)] @ values[into & ~free]
        values[into & free] = np.linalg.solve(
            correlation[np.ix_(open_, open_)] + 1e-6 * np.eye(len(open_)), left
        )
        explained = values[into] @ correlation[cells.source[into], target]
        values[cells.variance & free & (cells.target == target)] = np.clip(1 - explained, 0.05, 1.0)
    source = ~np.isin(np.arange(size), cells.target[paths])
    between = free & (cells.kind == COVARIANCE) & source[cells.target] & source[cells.source]
    values[between] = correlation[cells.target[between], cells.source[between]]
    for place, row in enumerate(structure.rows):
        if row.start is not None and free[place]:
            values[place] = row.start / units[place]
    return scale, values


def _stand_ins(structure: Structure, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's scale, and its weights on the standardised observed variables."""
    size, width = len(structure.variables), len(structure.observed)
    scale, weights = np.append(moments.scale, np.ones(size - width)), np.eye(size, width)
    pending = {name: [structure.places[i] for i in structure.indicators(name)] for name in structure.latent}
    variances = {
        row.left: row.value for row in structure.rows if row.operator == "~~" and row.left == row.right
    }
    while pending:
        # Factors of factors wait for theirs.
        name = max(pending, key=lambda name: weights[pending[name]].any(axis=1).mean())
        parts, place = pending.pop(name), structure.places[name]
        values, vectors = np.linalg.eigh(weights[parts] @ moments.correlation @ weights[parts].T)
        if values[-1] <= 0:
            continue
        loadings = vectors[:, -1] * math.sqrt(values[-1]) * (RELIABILITY if len(parts) > 1 else 1.0)
        fixed = [row.value or 0.0 for row in structure.rows if row.operator == "=~" and row.left == name]
        marker = 0 if variances[name] else int(np.argmax(np.array(fixed) != 0))
        weights[place] = vectors[:, -1] @ weights[parts] / math.sqrt(values[-1])
        weights[place] *= math.copysign(1.0, loadings[marker] * (fixed[marker] or 1.0))
        if fixed[marker] or not variances[name]:
            scale[place] = scale[parts[marker]] * max(abs(loadings[marker]), 0.05) / abs(fixed[marker] or 1.0)
        else:
            scale[place] = math.sqrt(abs(variances[name] or 1.0))
    return scale, weights
