"""The covariances of M- and MM-estimates, as square roots in the coordinates of their own curvature."""

from dataclasses import dataclass

import numpy as np

from abline.inference.estimates import square_root
from abline.inference.working import UNIT_LEVERAGE
from abline.models.robust.rows import WhitenedRows
from abline.numerics.losses import HALF_BREAKDOWN, Loss
from abline.numerics.m_estimation import Minimum
from abline.numerics.whitened import Block, inverse_root, total


@dataclass(frozen=True)
class Curvature:
    """Transforms of the coordinates that make them orthonormal under ψ′ and under the weights."""

    of_loss: np.ndarray
    of_weights: np.ndarray
    flat: np.ndarray  # the columns of `of_loss` along which the loss does not curve upwards

    @classmethod
    def at(cls, rows: WhitenedRows, minimum: Minimum, loss: Loss) -> "Curvature":
        scale = minimum.scale or rows.floor

        def grams(block: Block) -> tuple[np.ndarray, np.ndarray]:
            u = (block.y - block.times(minimum.coordinates)) / scale
            return block.gram(loss.curvature(u)), block.gram(loss.weight(u))

        hessian, gram = total(rows, grams)
        root, positive = inverse_root(hessian)
        return cls(root, inverse_root(gram)[0], ~positive)


def of_m_estimate(rows: WhitenedRows, minimum: Minimum, loss: Loss, curvature: Curvature) -> np.ndarray:
    """Huber's (1981, section 7.6) multiple of (X'X)⁻¹, with his correction for small samples."""

    def sums(block: Block) -> tuple[float, float, float]:
        u = (block.y - block.times(minimum.coordinates)) / minimum.scale
        psi, slope = loss.psi(u), loss.curvature(u)
        return psi @ psi, slope.sum(), slope @ slope

    squares, slopes, slope_squares = total(rows, sums)
    n, rank = len(rows), len(minimum.coordinates)
    mean = slopes / n
    correction = 1 + rank * (slope_squares - n * mean**2) / (n - 1) / (n * mean**2)
    sigma = minimum.scale * np.sqrt(squares / (n - rank)) * correction / mean
    return sigma * np.linalg.inv(curvature.of_loss)


def of_mm_estimate(
    rows: WhitenedRows, minimum: Minimum, start: Minimum, loss: Loss, curvature: Curvature
) -> tuple[np.ndarray, int]:
    """Croux, Dhaene and Hoorelbeke's (2003) sandwich, which allows for the scale being estimated.

    Also how many rows have leverage 1. Their residuals are zero whatever their errors, so they are given the
    other rows' mean score.
    """
    scale, root, of_weights = minimum.scale, curvature.of_loss, curvature.of_weights

    def sums(block: Block) -> tuple[np.ndarray | float, ...]:
        u, initial = ((block.y - block.times(m.coordinates)) / scale for m in (minimum, start))
        psi, share = loss.psi(u), HALF_BREAKDOWN.share(initial)
        fitted = block.take(np.flatnonzero(np.abs(u) < 1e-6)).z
        alone = fitted[:, np.square(of_weights.T @ fitted).sum(axis=0) > UNIT_LEVERAGE]
        return (
            *(block.gram(psi * psi), block.sums(psi * share), block.sums(loss.curvature(u) * u)),
            *(HALF_BREAKDOWN.psi(initial) @ initial, share @ share, psi @ psi),
            *(alone @ alone.T, alone.shape[1]),
        )

    meat, joint, pull, slope, shares, squares, alone, lone_rows = total(rows, sums)
    n = len(rows)
    pull = root.T @ pull / (slope * 6 / HALF_BREAKDOWN.tuning**2)
    cross = np.outer(pull, root.T @ joint)
    meat = root.T @ (meat + alone * squares / (n - lone_rows)) @ root - cross - cross.T
    covariance = meat + (shares - n / 4) * np.outer(pull, pull)
    if np.linalg.eigvalsh(covariance)[0] < 0:
        # Their variance of the shares takes the mean to be 1/2, and can be negative when rows are few.
        covariance = meat + (shares - (n - len(root)) ** 2 / (4 * n)) * np.outer(pull, pull)
    return scale * square_root(covariance), int(lone_rows)
