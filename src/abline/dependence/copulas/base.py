"""Copula: what every family offers, from a few formulas of its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from abline.dependence.copulas import charts
from abline.dependence.copulas.margin import HIGHEST, LOWEST, Margin
from abline.results.chart import Chart
from abline.results.document import Document, Text
from abline.results.errors import AblineError, require_choice, require_count, require_seed
from abline.results.named import Named
from abline.results.result import Result
from abline.results.table import Table
from abline.results.wording import number

FLIPS = {0: (False, False), 90: (True, False), 180: (True, True), 270: (False, True)}


@dataclass(frozen=True, repr=False)
class Copula(Result):
    """A copula. Its functions take numbers or arrays between 0 and 1, and broadcast them."""

    family: ClassVar[str]

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        raise NotImplementedError

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        raise NotImplementedError

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def corners(self) -> tuple[float, float, float]:
        """The tail dependence at (0, 0), at (1, 1), and the greater of those at the other two corners."""
        return 0.0, 0.0, 0.0

    @property
    def tau(self) -> float:
        """Kendall's tau."""
        raise NotImplementedError

    @property
    def params(self) -> Named:
        """The parameters."""
        names = [field.name for field in fields(self)]
        return Named(names, np.array([getattr(self, name) for name in names], dtype=float))

    @property
    def tail_dependence(self) -> Named:
        """`lower` and `upper`: the limiting chance that one variable is extreme, given that the other is."""
        return Named(("lower", "upper"), self.corners()[:2])

    @property
    def title(self) -> str:
        return f"{self.family.replace('_', ' ').capitalize()} copula"

    def cdf(self, u: ArrayLike, v: ArrayLike) -> Any:
        """P(U ≤ u and V ≤ v)."""

        def bounded(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            low, high = np.minimum(a, b), np.maximum(a, b)
            return np.clip(self.cumulative(Margin.of(a), Margin.of(b)), np.maximum(low - (1 - high), 0), low)

        return _evaluated(bounded, u, v)

    def logpdf(self, u: ArrayLike, v: ArrayLike) -> Any:
        """The logarithm of the density. On an edge of the square it is the value just inside."""
        return _evaluated(lambda a, b: self.log_density(Margin.of(a), Margin.of(b)), u, v)

    def pdf(self, u: ArrayLike, v: ArrayLike) -> Any:
        """The density."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(u, v))

    def sample(self, n: int, seed: int | None = 0) -> np.ndarray:
        """An array of `n` rows (u, v), strictly inside the square."""
        require_seed(seed)
        require_count("n", n)
        return np.clip(np.column_stack(self.draw(n, np.random.default_rng(seed))), LOWEST, HIGHEST)

    def rotated(self, degrees: int) -> Copula:
        """The copula of (1 − U, V) for 90, of (1 − U, 1 − V) for 180, or of (U, 1 − V) for 270."""
        return Rotated(self, degrees) if degrees != 0 else self

    def describe(self) -> str:
        """Its tau and tail dependence, in words."""
        lower, upper, opposite = self.corners()
        tails = f"lower {number(lower, 3)}, upper {number(upper, 3)}"
        tails += f", opposite {number(opposite, 3)}" * bool(opposite)
        return f"Kendall's tau: {number(self.tau)}\nTail dependence: {tails}"

    def document(self) -> Document:
        table = [self.main_table()] * bool(len(self.params))
        return Document(self.title, [*table, Text(self.describe())])

    def main_table(self) -> Table:
        return Table({"parameter": list(self.params.keys()), "value": self.params.values()})

    def chart(self, kind: str = "density", *, scale: str = "uniform", seed: int | None = 0) -> Chart:
        return charts.copula_chart(self, kind, scale, seed)


def require_parameter(copula: Copula, name: str, allowed: Callable[[float], bool], rule: str) -> None:
    value = getattr(copula, name)
    if isinstance(value, bool) or not (
        isinstance(value, Real) and math.isfinite(value) and allowed(float(value))
    ):
        raise AblineError(f"The {copula.title}'s {name} cannot be {value!r}: it must be {rule}.")
    object.__setattr__(copula, name, float(value))


def _evaluated(function: Callable[[np.ndarray, np.ndarray], np.ndarray], u: ArrayLike, v: ArrayLike) -> Any:
    try:
        a, b = np.broadcast_arrays(np.asarray(u, dtype=float), np.asarray(v, dtype=float))
    except (TypeError, ValueError) as error:
        raise AblineError(f"u and v must be numbers, or arrays of equal length: {error}") from None
    if (np.fmin(a, b) < 0).any() or (np.fmax(a, b) > 1).any():
        raise AblineError("u and v must be between 0 and 1. ab.uniformize turns data into such values.")
    out, known = np.full(a.shape, np.nan), ~np.isnan(a + b)
    if known.any():
        out[known] = function(a[known], b[known])
    return out[()]


@dataclass(frozen=True, repr=False)
class Independence(Copula):
    """The copula of independent variables."""

    family: ClassVar[str] = "independence"

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        return u.p * v.p

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        return np.zeros(u.p.shape)

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return random.random(n), random.random(n)

    @property
    def tau(self) -> float:
        return 0.0


@dataclass(frozen=True, repr=False)
class Rotated(Copula):
    """Another copula with one margin reversed, for negative dependence, or both, to swap its tails."""

    base: Copula
    degrees: int

    def __post_init__(self) -> None:
        require_choice("degrees", self.degrees, list(FLIPS))

    @property
    def family(self) -> str:  # type: ignore[override]
        return self.base.family

    @property
    def title(self) -> str:
        return f"{self.base.title} rotated by {self.degrees}°"

    @property
    def params(self) -> Named:
        return self.base.params

    @property
    def tau(self) -> float:
        return -self.base.tau if self.degrees % 180 else self.base.tau

    def rotated(self, degrees: int) -> Copula:
        require_choice("degrees", degrees, list(FLIPS))
        flips = tuple(a != b for a, b in zip(FLIPS[self.degrees], FLIPS[degrees], strict=True))
        return self.base.rotated(next(angle for angle, own in FLIPS.items() if own == flips))

    def _unrotated(self, u: Margin, v: Margin) -> tuple[Margin, Margin]:
        flip_u, flip_v = FLIPS[self.degrees]
        return u.flipped if flip_u else u, v.flipped if flip_v else v

    def cumulative(self, u: Margin, v: Margin) -> np.ndarray:
        own = self.base.cumulative(*self._unrotated(u, v))
        return {0: own, 90: v.p - own, 180: u.p - v.q + own, 270: u.p - own}[self.degrees]

    def log_density(self, u: Margin, v: Margin) -> np.ndarray:
        return self.base.log_density(*self._unrotated(u, v))

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        (u, v), (flip_u, flip_v) = self.base.draw(n, random), FLIPS[self.degrees]
        return 1 - u if flip_u else u, 1 - v if flip_v else v

    def corners(self) -> tuple[float, float, float]:
        lower, upper, opposite = self.base.corners()
        if self.degrees % 180:
            return opposite, opposite, max(lower, upper)
        return (upper, lower, opposite) if self.degrees else (lower, upper, opposite)
