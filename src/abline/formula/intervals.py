"""R's `cut`: a factor of the intervals in which numbers fall."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from abline.data.columns import Labels
from abline.formula.values import Misuse, Value
from abline.numerics.double_double import Extended, rounded

MOST_DIGITS = 17


@dataclass(frozen=True)
class Intervals:
    """Each is closed on the `right` or on the left; with `closed`, the outermost break belongs too."""

    breaks: np.ndarray
    right: bool
    closed: bool
    names: tuple[str, ...] | None  # None gives the interval's number
    ordered: bool

    def __call__(self, x: Extended) -> Value:
        values, count = rounded(x), len(self.breaks) - 1
        codes = np.searchsorted(self.breaks, values, "left" if self.right else "right") - 1
        if self.closed:
            codes = np.where(values == self.breaks[0], 0, codes)
            codes = np.where(values == self.breaks[-1], count - 1, codes)
        codes = np.where(codes < count, codes, -1)  # NaN sorts last
        if self.names is None:
            return np.where(codes < 0, np.nan, codes + 1.0)
        return Labels.of(codes, self.names, "declared", self.ordered)


def even_breaks(low: float, high: float, count: int) -> np.ndarray:
    """As in R, the outer two move out by a thousandth of the range."""
    if low == high:
        raise Misuse("a constant cannot be cut")
    breaks = np.linspace(low, high, count + 1)
    breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    return breaks


def interval_names(breaks: np.ndarray, right: bool, closed: bool, digits: int) -> tuple[str, ...]:
    """With as many digits as it takes to tell the breaks apart."""
    infinity = " Inf" if breaks[0] == -np.inf else "Inf"  # R pads it to the width of -Inf
    for places in range(digits, MOST_DIGITS + 1):
        texts = [
            {np.inf: infinity, -np.inf: "-Inf"}.get(at, f"{at + 0:.{places}g}") for at in breaks.tolist()
        ]
        if len(set(texts)) == len(texts):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if closed:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return tuple(names)
