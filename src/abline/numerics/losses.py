"""The losses ρ of robust regression, with ψ = ρ′, and the scale that the bisquare defines."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

NORMAL_MAD = 0.6745


@dataclass(frozen=True)
class Huber:
    tuning: float = 1.345
    convex: ClassVar[bool] = True

    def rho(self, u: np.ndarray) -> np.ndarray:
        # Capped, so that one wild response cannot drown the other rows' changes in rounding error.
        inner = self.psi(u)
        return inner * (np.clip(u, -1e8, 1e8) - inner / 2)

    def psi(self, u: np.ndarray) -> np.ndarray:
        return np.clip(u, -self.tuning, self.tuning)

    def weight(self, u: np.ndarray) -> np.ndarray:
        """ψ(u) / u."""
        return self.tuning / np.maximum(np.abs(u), self.tuning)

    def curvature(self, u: np.ndarray) -> np.ndarray:
        """ψ′(u)."""
        return (np.abs(u) <= self.tuning).astype(float)


@dataclass(frozen=True)
class Bisquare:
    tuning: float = 4.685
    convex: ClassVar[bool] = False

    def share(self, u: np.ndarray) -> np.ndarray:
        """ρ as a share of its greatest value."""
        room = self._room(u)
        return 1 - room * room * room

    def rho(self, u: np.ndarray) -> np.ndarray:
        return self.share(u) * (self.tuning**2 / 6)

    def psi(self, u: np.ndarray) -> np.ndarray:
        return np.clip(u, -self.tuning, self.tuning) * self.weight(u)

    def weight(self, u: np.ndarray) -> np.ndarray:
        return np.square(self._room(u))

    def curvature(self, u: np.ndarray) -> np.ndarray:
        room = self._room(u)
        return room * (5 * room - 4)

    def _room(self, u: np.ndarray) -> np.ndarray:
        return 1 - np.square(np.clip(u / self.tuning, -1, 1))


Loss: TypeAlias = Huber | Bisquare
HALF_BREAKDOWN = Bisquare(1.54764)  # its mean share is 1/2 at the standard normal


def s_scales(
    residuals: np.ndarray, rank: int, floor: float, steps: int = 100, guess: np.ndarray | None = None
) -> np.ndarray:
    """For each row of `residuals`, the s at which the shares of r/s sum to (n − rank) / 2.

    It is zero if no more residuals than that exceed `floor`.
    """
    sizes, target = np.abs(residuals), (residuals.shape[1] - rank) / 2
    exact = np.count_nonzero(sizes > floor, axis=1) <= target
    if guess is None:
        place = min(int(sizes.shape[1] - target), sizes.shape[1] - 1)
        guess = np.partition(sizes, place, axis=1)[:, place] / NORMAL_MAD
    reach = HALF_BREAKDOWN.tuning * np.maximum(guess, floor)
    most = np.ones(len(reach))
    previous = np.zeros(len(reach))
    for _ in range(steps):
        squares = np.minimum(sizes, reach[:, None])
        squares *= 1 / reach[:, None]
        squares *= squares
        room = 1 - squares
        weights = room * room
        excess = sizes.shape[1] - np.vecdot(weights, room) - target
        # Newton's method on log s, with a bound on the step that shrinks whenever it overshoots.
        most[excess * previous < 0] /= 2
        step = np.clip(excess / (6 * np.vecdot(weights, squares) + 1e-9), -most, most)
        step[exact], previous = 0.0, excess
        reach *= np.exp(step)
        if np.abs(step).max() < 1e-7:
            break
    return np.where(exact, 0.0, reach / HALF_BREAKDOWN.tuning)
