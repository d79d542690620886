"""Penalised cubic regression splines (Wood, 2017, §5.3.1), in a basis that makes the penalty diagonal."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class RegressionSpline:
    """Natural cubic splines that are orthonormal over the data (Demmler and Reinsch, 1975).

    The bent functions come first, the smoothest leading; then the straight line, and last the constant.

    Attributes:
        pieces: The bent functions, of x mapped from its range to [0, 1].
        roughness: The integral of each one's squared second derivative.
        line: The mean and standard deviation of x on that scale.
    """

    knots: np.ndarray
    pieces: Any
    roughness: np.ndarray
    line: tuple[float, float]

    @classmethod
    def learn(cls, x: np.ndarray, distinct: np.ndarray, size: int) -> "RegressionSpline":
        """With `size` knots, spread evenly through the `distinct` values of x."""
        from scipy.interpolate import CubicSpline

        knots = np.interp(np.linspace(0, len(distinct) - 1, size), np.arange(len(distinct)), distinct)
        at, unit = _unit(knots, knots), _unit(x, knots)
        # One, x and the splines that are 1 at one inner knot span the space; only the last are rough.
        spanning = np.column_stack([np.ones(size), at, np.eye(size)[:, 1:-1]])
        cardinal = CubicSpline(at, spanning, bc_type="natural")
        blocks = [np.linalg.qr(cardinal(part), mode="r") for part in np.array_split(unit, len(x) // 2048 + 1)]
        orthonormal = np.linalg.inv(np.linalg.qr(np.vstack(blocks), mode="r"))[:, 2:] * np.sqrt(len(x))
        # The second derivative is straight between knots, so two Gauss points integrate its square.
        gaps = np.diff(at)
        nodes = (at[:-1] + gaps * (0.5 + np.array([[-1], [1]]) / np.sqrt(12))).ravel()
        root = np.sqrt(np.tile(gaps, 2) / 2)[:, None] * cardinal(nodes, 2)[:, 2:] @ orthonormal[2:]
        _, singular, rotation = np.linalg.svd(root, full_matrices=False)
        values = spanning @ orthonormal @ rotation[::-1].T
        values *= np.where(values[0] < 0, -1.0, 1.0)
        pieces = CubicSpline(at, values, bc_type="natural")
        return cls(knots, pieces, singular[::-1] ** 2, (float(unit.mean()), float(unit.std())))

    def columns(self, x: np.ndarray) -> np.ndarray:
        """Functions × rows. Beyond the outer knots every function is straight."""
        unit = _unit(x, self.knots)
        inside, out = np.clip(unit, 0, 1), np.ones((len(self.knots), len(x)))
        out[:-2] = self.pieces(inside).T
        if (beyond := np.flatnonzero(unit != inside)).size:
            out[:-2, beyond] += self.pieces(inside[beyond], 1).T * (unit - inside)[beyond]
        out[-2] = (unit - self.line[0]) / self.line[1]
        return out


def _unit(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return (x - knots[0]) / (knots[-1] - knots[0])
