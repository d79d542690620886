"""An Archimedean copula from the user's own generator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from abline.dependence.copulas.base import Copula
from abline.dependence.copulas.margin import Margin, bisect
from abline.results.errors import AblineError
from abline.results.named import Named

STEP = 0.01
DIGITS = 7  # the rest is the error of the differences
NEAREST_ONE = 18.0  # log odds; beyond this the rounding of t itself swamps the differences


@dataclass(frozen=True, repr=False)
class Archimedean(Copula):
    """C(u, v) = inverse(generator(u) + generator(v)).

    The density, samples, tau and tail dependence come from numerical derivatives.

    Args:
        generator: A function of arrays that is smooth and convex on (0, 1], and falls to 0 at 1.
        inverse: Its inverse.
    """

    family: ClassVar[str] = "archimedean"
    generator: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]

    def __post_init__(self) -> None:
        t = np.linspace(0, 1, 41)[1:]
        try:
            values = self._at(t)
            with np.errstate(all="ignore"):
                back = self.inverse(values)
        except (TypeError, ValueError) as error:
            raise AblineError(f"generator and inverse must be functions of NumPy arrays: {error}") from None
        if values.shape != t.shape or not (abs(values[-1]) < 1e-12 and (np.diff(values) < 0).all()):
            raise AblineError("generator must be finite on (0, 1] and fall to 0 at 1, as -log(t) does.")
        if not (np.diff(values, 2) > -1e-12 * values[:-2]).all():
            raise AblineError("generator must be convex, or some regions would have negative probability.")
        if not np.allclose(back, t, rtol=1e-6):
            raise AblineError("inverse must undo generator: inverse(generator(t)) is not t.")

    def _at(self, t: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(self.generator(t), dtype=float)

    def _derivatives(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """log φ and its two derivatives in the log odds of t, in which generators are nearly straight."""
        odds = np.minimum(special.logit(t), NEAREST_ONE)
        with np.errstate(all="ignore"):
            a, b, c, d, e = (np.log(self._at(special.expit(odds + k * STEP))) for k in range(-2, 3))
            first, second = (a - e + 8 * (d - b)) / 12, (16 * (b + d) - a - e - 30 * c) / 12
            return np.log(self._at(t)), first / STEP, second / STEP**2

    def _log_fall(self, t: np.ndarray) -> np.ndarray:
        """log(−φ′)."""
        level, first, _ = self._derivatives(t)
        with np.errstate(all="ignore"):
            return level + np.log(-first) - np.log(t) - np.log1p(-t)

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        total, ceiling = self._at(u.p) + self._at(v.p), self._at(np.zeros(1))
        with np.errstate(all="ignore"):
            return np.where(total >= ceiling, 0.0, np.minimum(self.inverse(total), np.minimum(u.p, v.p)))

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        t = self.cumulative(u, v)
        _, first, second = self._derivatives(t)
        with np.errstate(all="ignore"):
            bend = np.log(np.maximum(1 - 2 * t - first - second / first, 0.0) / (t * (1 - t)))  # −φ″/φ′
            logs = bend + self._log_fall(u.p) + self._log_fall(v.p) - 2 * self._log_fall(t)
        return np.where(t > 0, logs, -np.inf)

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """C(U, V) has the distribution t − φ/φ′, and φ of it splits at a uniform share."""
        chance, share = random.random((2, n))
        total = self._at(bisect(lambda t: t - self._ratio(t), chance, np.zeros(n), chance))
        if not np.isfinite(total).all():
            raise AblineError("generator overflows near 0, so the copula cannot be sampled.")
        return self.inverse(share * total), self.inverse((1 - share) * total)

    def _ratio(self, t: np.ndarray) -> np.ndarray:
        """φ/φ′, which vanishes where φ overflows."""
        with np.errstate(all="ignore"):
            return np.nan_to_num(t * (1 - t) / self._derivatives(t)[1], neginf=0.0, posinf=0.0)

    @property
    def params(self) -> Named:
        return Named((), ())

    @property
    def tau(self) -> float:
        nodes, weights = np.polynomial.legendre.leggauss(200)
        return round(float(1 + 2 * weights @ self._ratio((nodes + 1) / 2)), DIGITS)

    def corners(self) -> tuple[float, float, float]:
        """From the powers that φ follows as near to 0 and to 1 as it can be computed."""
        near_zero, near_one = (self._derivatives(special.expit(odds))[1] for odds in _towards_the_ends())
        lower, upper = (powers[np.isfinite(powers)][-1] for powers in (near_zero, near_one))
        limits = 2 ** (1 / min(lower, -1e-6)), max(2 - 2 ** (-1 / upper), 0.0)
        return round(float(limits[0]), DIGITS), round(float(limits[1]), DIGITS), 0.0


def _towards_the_ends() -> tuple[np.ndarray, np.ndarray]:
    return -np.geomspace(0.1, 690, 60), np.linspace(0, NEAREST_ONE - 4, 30)
