"""CR2's correction for rows whose variances Θ differ within a cluster, as in a GLM.

With U the weighted, whitened columns and r Pearson's residuals, Pustejovsky and Tipton's corrected score is
U' B^(−1/2) Θ r, where B = Θ (I − U U') Θ has a row and a column for each row of the cluster. But B^(−1/2) is
an integral of (B + t²)⁻¹ over t, and by Woodbury's identity each of those needs only sums over the rows.
Any positive Θ gives an unbiased estimate; the simpler correction in `cr2` is that of Θ = I.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from abline.inference.cluster_sums import Sums
from abline.inference.freedom import Shares
from abline.inference.working import WHOLE

WIDEST = 1e4  # the greatest ratio of variances that is told apart
STEP, MARGIN = 0.6, 4.0  # in log t, for six digits


@dataclass(frozen=True)
class Quadrature:
    """x^(−1/2) ≈ Σ `weights` / (x + `shifts`). Θ is a row's variance over `unit`."""

    unit: float
    shifts: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, least: float, most: float, room: float) -> Quadrature:
        """For variances of rows in this range, and leverages up to 1 − `room`."""
        unit = max(least, most / WIDEST)
        t = np.exp(np.arange(np.log(room) / 2 - MARGIN, np.log(most / unit) + MARGIN, STEP))
        # Beyond each end the trapezoidal rule's terms are a geometric series, and one node stands for them.
        first, second = 1 / np.expm1(STEP), 1 / np.expm1(3 * STEP)
        shifts = [t[0] ** 2 * second / first, *t**2, t[-1] ** 2 * first / second]
        weights = [t[0] * first, *t, t[-1] * first**2 / second]
        return cls(unit, np.array(shifts), 2 * STEP / np.pi * np.array(weights))

    def factors(self, variances: np.ndarray) -> np.ndarray:
        """Θ⁻¹, Θ⁻², then Θ D and Θ² D for each D = (Θ² + t²)⁻¹."""
        theta = np.maximum(variances / self.unit, 1.0)[:, None]
        once = theta / (theta**2 + self.shifts)
        return np.hstack([1 / theta, theta**-2, once, theta * once])

    def corrected(self, sums: Sums) -> tuple[np.ndarray, Shares]:
        gram, inverse, inverse_square = sums.derivatives[:, :3].transpose(1, 0, 2, 3)
        once, twice = np.split(sums.derivatives[:, 3:], 2, axis=1)
        scores_once, scores_twice = np.split(sums.scores[:, 3:], 2, axis=1)
        solved = np.linalg.solve(np.eye(gram.shape[1]) - twice, once)
        totals = self.weights @ (scores_once + (scores_twice[:, :, None] @ solved)[:, :, 0])
        links = np.einsum("j,gjab->gab", self.weights, solved)
        # Where the fit makes residuals zero, B is singular: along Θ⁻¹ U v, for each axis v of leverage 1.
        values, vectors = np.linalg.eigh(gram)
        fitted = vectors * (values > WHOLE)[:, None]
        lost = inverse @ fitted
        own = gram - lost @ np.linalg.pinv(fitted.mT @ inverse_square @ fitted, hermitian=True) @ lost.mT
        links -= fitted @ (fitted.mT @ links)
        return sums.lifted(totals[:, None])[:, 0], Shares(sums.axes, own, links[:, None], -links.mT @ links)
