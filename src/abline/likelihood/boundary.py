"""The supremum of a likelihood that is not concave, which may be at infinity.

A mixture has limits that no linear programme finds: a share of excess zeros may vanish where there are zeros.
So Newton's method follows the likelihood out under a vanishing ridge, which stops it where the information is
a small multiple of the ridge's own. Those directions are the ones without a finite maximum.
"""

from dataclasses import dataclass, replace

import numpy as np

from abline.likelihood.newton import Point, newton
from abline.likelihood.problem import Objective

RIDGE = 1e-11
FLAT = 300 * RIDGE  # of the information at the start. A tail exp(−t) ends with t times the ridge's, t < 30
VISIBLE = 1e-4  # a coefficient's least share in a flat direction


@dataclass(frozen=True)
class Supremum:
    """
    Attributes:
        lost: Which parameters have no finite estimate.
        limits: For those, ±∞, or NaN where more than one direction is open to them.
    """

    point: Point
    lost: np.ndarray
    limits: np.ndarray


def supremum(problem: Objective, start: Point) -> Supremum:
    """The start's frame must be orthonormal under roughly the information of a finite maximum."""
    point = newton(problem, start, until_collapse=True)
    if point.collapsed or not point.converged:
        left = problem.max_iterations - point.iterations
        point = newton(replace(problem, ridge=RIDGE, max_iterations=left), point)
    values, root = point.values, point.frame.root
    if not (point.converged and point.collapsed):
        return Supremum(point, np.zeros(len(values), dtype=bool), values)
    axes, spreads, _ = np.linalg.svd(point.rotation)
    flat = spreads**2 > 1 / FLAT
    shares = root @ axes[:, flat]
    sizes = np.linalg.norm(shares, axis=1)
    lost = sizes > VISIBLE * np.linalg.norm(root, axis=1)
    units, variances = shares[lost] / sizes[lost, None], spreads[flat] ** 2
    cosines = np.abs(units @ units.T)
    alone = (np.minimum(cosines, 1 - cosines) < VISIBLE).all(axis=1)
    pushed = units**2 @ variances < 0.3 / RIDGE  # by the likelihood, and not only held by the ridge
    drift = units @ (variances * (point.place @ axes[:, flat]))  # as the ridge goes to zero
    values[lost] = np.where(alone & pushed, np.copysign(np.inf, drift), np.nan)
    return Supremum(point, lost, values)
