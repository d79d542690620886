"""Minimising Σ ρ(r/s): reweighted least squares until the minimum is near, then Newton's method."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from abline.numerics.losses import Loss, s_scales
from abline.numerics.whitened import WIDE, Block, MapBlocks, inverse_root, is_positive, total

MOST_ITERATIONS, PATIENCE = 1000, 30
NEAR = 0.02  # in scales; from further off, Newton's method could leap to another local minimum

ScaleRule = Callable[[np.ndarray], float]  # the scale that goes with some coefficients


@dataclass(frozen=True)
class Minimum:
    """A scale of zero means that most rows lie exactly on the fit."""

    coordinates: np.ndarray
    scale: float
    iterations: int
    converged: bool


def s_rule(blocks: MapBlocks, floor: float) -> ScaleRule:
    def scale(coordinates: np.ndarray) -> float:
        residuals = np.concatenate(list(blocks(lambda block: block.y - block.times(coordinates))))
        return float(s_scales(residuals[None], len(coordinates), floor)[0])

    return scale


def descend(
    blocks: MapBlocks,
    start: np.ndarray,
    loss: Loss,
    rule: ScaleRule,
    rows: int,
    floor: float,
    tolerance: float = 1e-9,
    most: int = MOST_ITERATIONS,
) -> Minimum:
    """Iterate until the fitted values move by `tolerance` scales. Residuals below `floor` are rounding."""
    coordinates, scale, moved = start, rule(start), np.inf
    stride, most_stride, change = 1.0, 1000.0 if loss.convex else 1.0, 0.0
    if scale <= floor:
        return Minimum(coordinates, 0.0, 0, True)
    for iteration in range(1, most + 1):
        newton = _newton(blocks, coordinates, scale, loss) if loss.convex or moved < NEAR else None
        step, length = newton or _reweighted(blocks, coordinates, scale, loss)
        coordinates, moved = coordinates + scale * step, length / math.sqrt(rows)
        if (found := rule(coordinates)) <= floor:
            return Minimum(coordinates, 0.0, iteration, True)
        previous, change = change, math.log(found / scale)
        if max(moved, abs(change)) <= tolerance + floor / found / 30:
            return Minimum(coordinates, found, iteration, True)
        # The median absolute residual can swing for ever between two rows, or creep.
        if change * previous < 0 and stride > 1:
            stride, most_stride = stride / 2, max(most_stride / 2, 1.0)
        elif iteration > PATIENCE and abs(change) > abs(previous) / 2:
            stride = max(stride / 2, 1 / 64) if change * previous < 0 else min(stride * 1.2, most_stride)
        scale *= math.exp(min(stride, max(1, 0.5 / abs(change or 1))) * change)
    return Minimum(coordinates, scale, most, False)


def _standardised(block: Block, coordinates: np.ndarray, scale: float) -> np.ndarray:
    return (block.y - block.times(coordinates)) / scale


def _reweighted(
    blocks: MapBlocks, coordinates: np.ndarray, scale: float, loss: Loss
) -> tuple[np.ndarray, float]:
    """A step, in scales, that cannot raise the loss, and its length. What no row determines stays."""

    def sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
        u = _standardised(block, coordinates, scale)
        weights = loss.weight(u)
        return block.sums(weights * u), block.gram(weights)

    gradient, gram = total(blocks, sums)
    root, positive = inverse_root(gram)
    effects = gradient @ root * positive
    return root @ effects, float(np.linalg.norm(effects))


def _newton(
    blocks: MapBlocks, coordinates: np.ndarray, scale: float, loss: Loss
) -> tuple[np.ndarray, float] | None:
    """The same by Newton's method, if the loss curves upwards and the step does lower it."""

    def sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
        u = _standardised(block, coordinates, scale)
        # A little of the weights gives curvature to a level whose rows are all on the straight part.
        return block.sums(loss.psi(u)), block.gram(loss.curvature(u) + 1e-6 * loss.weight(u))

    gradient, hessian = total(blocks, sums)
    if len(hessian) > WIDE and not is_positive(hessian):  # which is quicker to see than where it is not
        return None
    root, positive = inverse_root(hessian)
    if not positive.all():
        return None
    effects = gradient @ root
    step, length = root @ effects, float(np.linalg.norm(effects))
    if length < 1e-4:  # too short to overshoot, or to show in the loss
        return step, length
    for share in (1.0, 0.3):

        def gain(block: Block, share: float = share) -> tuple[float]:
            u = _standardised(block, coordinates, scale)
            return (float(np.sum(loss.rho(u) - loss.rho(u - block.times(share * step)))),)

        if total(blocks, gain)[0] > 0.1 * share * length**2:
            return share * step, length
    return None
