"""The covariances of M- and MM-estimates, as square roots in the coordinates of their own curvature."""

from dataclasses import dataclass

import numpy as np

from abline.inference.estimates import square_root
from abline.inference.working import UNIT_LEVERAGE
from abline.models.robust.rows import WhitenedRows
from abline.numerics.losses import HALF_BREAKDOWN, Loss
from abline.numerics.m_estimation import Minimum
from abline.numerics.whitened import Block, inverse_root, total

ROWS_A_COLUMN = 25  # with fewer, the residuals of an MM-estimate are noticeably smaller than the errors
NORMAL = np.linspace(-8, 8, 1601)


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
            *(block.gram(psi * psi), block.sums(psi * share)),
            *(share @ share, psi @ psi),
            *(alone @ alone.T, alone.shape[1]),
        )

    meat, joint, shares, squares, alone, lone_rows = total(rows, sums)
    n = len(rows)
    pull = root.T @ scale_influence(rows, minimum, start, loss)
    cross = np.outer(pull, root.T @ joint)
    meat = root.T @ (meat + alone * squares / (n - lone_rows)) @ root - cross - cross.T
    covariance = meat + (shares - n / 4) * np.outer(pull, pull)
    if np.linalg.eigvalsh(covariance)[0] < 0:
        # Their variance of the shares takes the mean to be 1/2, and can be negative when rows are few.
        covariance = meat + (shares - (n - len(root)) ** 2 / (4 * n)) * np.outer(pull, pull)
    return scale * square_root(covariance), int(lone_rows)


def in_small_sample(
    rows: WhitenedRows, minimum: Minimum, loss: Loss, curvature: Curvature
) -> tuple[np.ndarray, int, float]:
    """A sandwich of residuals that are made as variable as the errors, the rows of leverage 1, and the scale.

    The residuals are divided by their relative standard deviations τ and measured by a design-adaptive
    scale, after Koller and Stahel (2011). Each score is divided by τ once more, as HC3 does.
    """
    density = np.exp(-(NORMAL**2) / 2)
    squares, slope = (np.average(f, weights=density) for f in (loss.psi(NORMAL) ** 2, loss.curvature(NORMAL)))
    consistency = np.average(NORMAL**2, weights=density * loss.weight(NORMAL))

    def standardised(block: Block) -> np.ndarray:
        """The residuals over τ, τ, and whether the leverage is 1."""
        residuals = block.y - block.times(minimum.coordinates)
        leverage = loss.weight(residuals / minimum.scale) * block.squared_lengths(curvature.of_weights)
        tau = np.sqrt(1 - leverage * (2 - squares / slope**2))
        return np.array([residuals / tau, tau, leverage > UNIT_LEVERAGE])

    standard, tau, alone = np.hstack(list(rows(standardised)))
    standard, tau, scale = standard[alone == 0], tau[alone == 0], minimum.scale
    for _ in range(200):
        weights = loss.weight(standard / scale) * tau**2
        before, scale = scale, float(np.sqrt(np.average(standard**2, weights=weights) / consistency))
        if not scale or abs(scale - before) < 1e-10 * scale:
            break
    scale = scale or minimum.scale
    usual = np.mean(loss.psi(standard / scale) ** 2)

    def meat(block: Block) -> tuple[np.ndarray]:
        standard, tau, alone = standardised(block)
        return (block.gram(np.where(alone, usual, np.square(loss.psi(standard / scale) / tau))),)

    root = curvature.of_loss
    return scale * square_root(root.T @ total(rows, meat)[0] @ root), int(alone.sum()), scale


def scale_influence(rows: WhitenedRows, minimum: Minimum, start: Minimum, loss: Loss) -> np.ndarray:
    """How much the estimating equations fall for each unit that is added to the S-estimate's shares."""

    def sums(block: Block) -> tuple[np.ndarray, float]:
        u, initial = ((block.y - block.times(m.coordinates)) / minimum.scale for m in (minimum, start))
        return block.sums(loss.curvature(u) * u), HALF_BREAKDOWN.psi(initial) @ initial

    pull, slope = total(rows, sums)
    return pull / (slope * 6 / HALF_BREAKDOWN.tuning**2)
