"""Arrays with about 32 significant digits, as unevaluated sums of two float64 (Dekker, 1971).

Matrix products go through BLAS: each operand is cut into slices so short that their products and sums are
exact (Ozaki, Ogita, Oishi and Rump, 2012).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

SPLITTER = 2.0**27 + 1


class DoubleDouble:
    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that `array * self` comes here

    def __init__(self, high: Any, low: Any = None) -> None:
        self.high = high
        self.low = np.zeros_like(high) if low is None else low

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.high)

    @property
    def T(self) -> DoubleDouble:
        return DoubleDouble(self.high.T, self.low.T)

    def copy(self) -> DoubleDouble:
        return DoubleDouble(self.high.copy(), self.low.copy())

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, key: Any) -> DoubleDouble:
        return DoubleDouble(self.high[key], self.low[key])

    def __setitem__(self, key: Any, value: Extended | float) -> None:
        self.high[key], self.low[key] = _parts(value)

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.high, -self.low)

    def __add__(self, other: Extended | float) -> DoubleDouble:
        high, low = _parts(other)
        total = self.high + high
        virtual = total - self.high
        return _renormalised(total, ((self.high - (total - virtual)) + (high - virtual)) + (self.low + low))

    __radd__ = __add__

    def __sub__(self, other: Extended | float) -> DoubleDouble:
        return self + -other

    def __rsub__(self, other: Extended | float) -> DoubleDouble:
        return -self + other

    def __mul__(self, other: Extended | float) -> DoubleDouble:
        high, low = _parts(other)
        product = self.high * high
        (a, b), (c, d) = _halves(self.high), _halves(high)
        error = ((a * c - product) + a * d + b * c) + b * d
        return _renormalised(product, error + (self.high * low + self.low * high))

    __rmul__ = __mul__

    def __truediv__(self, other: Extended | float) -> DoubleDouble:
        first = self.high / rounded(other)
        return _renormalised(first, (self - extended(other) * first).high / rounded(other))

    def __rtruediv__(self, other: Extended | float) -> DoubleDouble:
        return extended(other) / self

    def __pow__(self, exponent: int) -> DoubleDouble:
        if exponent < 1:
            return 1.0 / self**-exponent if exponent else DoubleDouble(np.ones_like(self.high))
        if exponent == 1:
            return self
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def sqrt(self) -> DoubleDouble:
        root = np.sqrt(self.high)
        return _renormalised(root, (self - DoubleDouble(root) * root).high / np.where(root > 0, 2 * root, 1))

    def scaled(self, powers_of_two: np.ndarray) -> DoubleDouble:
        return DoubleDouble(self.high * powers_of_two, self.low * powers_of_two)

    def __matmul__(self, other: Extended) -> DoubleDouble:
        a0, a1, a2, a3 = _slices(self)
        b0, b1, b2, b3 = (part.T for part in _slices(extended(other).T))
        tail = a0 @ b3 + a1 @ (b2 + b3) + a2 @ (b1 + b2 + b3) + a3 @ rounded(other)
        return _total([tail, a0 @ b2, a1 @ b1, a2 @ b0, a0 @ b1, a1 @ b0, a0 @ b0])

    def __rmatmul__(self, other: np.ndarray) -> DoubleDouble:
        return DoubleDouble(other) @ self

    def gram(self) -> DoubleDouble:
        """`self @ self.T`, in half the work."""
        a0, a1, a2, a3 = _slices(self)
        rest = a2 + a3
        tail, second, first = a0 @ a3.T + a1 @ rest.T, a0 @ a2.T, a0 @ a1.T
        return _total([tail + tail.T + rest @ rest.T, second, second.T, a1 @ a1.T, first, first.T, a0 @ a0.T])

    def group_sums(self, groups: np.ndarray, count: int) -> DoubleDouble:
        """`np.bincount` of a vector."""
        return _total([np.bincount(groups, part, count) for part in reversed(_slices(self))])


Extended: TypeAlias = np.ndarray | DoubleDouble


def extended(value: Any) -> DoubleDouble:
    return value if isinstance(value, DoubleDouble) else DoubleDouble(np.asarray(value, dtype=float))


def rounded(value: Any) -> Any:
    return value.high if isinstance(value, DoubleDouble) else value


def _parts(value: Any) -> tuple[Any, Any]:
    return (value.high, value.low) if isinstance(value, DoubleDouble) else (value, 0.0)


def _halves(value: Any) -> tuple[Any, Any]:
    spread = SPLITTER * value
    high = spread - (spread - value)
    return high, value - high


def _renormalised(large: Any, small: Any) -> DoubleDouble:
    high = large + small
    return DoubleDouble(high, small - (high - large))


def _total(terms: Sequence[np.ndarray]) -> DoubleDouble:
    return reduce(DoubleDouble.__add__, terms[1:], DoubleDouble(terms[0].astype(float, copy=False)))


def _slices(value: DoubleDouble) -> list[np.ndarray]:
    """Three slices whose inner products along the last axis are exact, and the remainder."""
    bits = min((53 - value.shape[-1].bit_length()) // 2, 24)
    _, exponent = np.frexp(np.abs(value.high).max(axis=-1, keepdims=True, initial=0.0))
    # Adding and subtracting this rounds to a multiple of 2^(exponent - bits).
    rounder = np.ldexp(1.5, exponent + 52 - bits)
    slices, rest = [], value.high
    for last in (False, False, True):
        piece = (rest + value.low if last else rest) + rounder
        piece -= rounder
        slices.append(piece)
        rest, rounder = rest - piece, rounder * 2.0**-bits
    return [*slices, rest + value.low]
