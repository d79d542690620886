"""Stratified: a mixed model's cross-products when each stratum of rows has its own residual variance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from abline.numerics.covariance.effects import Grouping, Solved, System, times


@dataclass(frozen=True)
class Stratified:
    """Its parameters, `logs`, are the logarithms of each later stratum's σ over the first's."""

    build: Callable[[Sequence[Grouping], np.ndarray], System]
    groupings: Sequence[Grouping]
    columns: np.ndarray
    codes: np.ndarray
    count: int

    def solve(self, roots: Sequence[np.ndarray], logs: np.ndarray) -> tuple[Solved, np.ndarray, np.ndarray]:
        """Also the derivatives in `logs` of the log determinant, and of the products."""
        each = np.append(0.0, logs)[self.codes]
        shrink = np.exp(-each)
        groupings, columns = (
            [replace(z, columns=z.columns * shrink) for z in self.groupings],
            self.columns * shrink,
        )
        solved = self.build(groupings, columns).solve(roots)
        loaded = [replace(z, columns=root.T @ z.columns) for z, root in zip(groupings, roots, strict=True)]
        modes = [np.tensordot(root.T, own, 1) for root, own in zip(roots, solved.scores, strict=True)]
        residuals = columns - times(loaded, modes)
        of_determinant = 2 * np.bincount(self.codes, 1 - solved.posterior.variances(loaded), self.count)[1:]
        parts = (residuals[:, self.codes == stratum] for stratum in range(1, self.count))
        of_products = np.array([-2 * own @ own.T for own in parts])
        return (
            replace(solved, log_determinant=solved.log_determinant + 2 * each.sum()),
            of_determinant,
            of_products,
        )
