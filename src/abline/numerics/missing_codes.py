"""Numbers such as -999 that stand for a missing value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from abline.results.wording import count, listing, number

_NINES = [10**digits - 1 for digits in range(1, 11)] + [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
CODES = np.array([-1, *_NINES, *(-code for code in _NINES)])
# Surveys put these beside the nines, for "refused" and "does not know". Alone they are ordinary numbers.
_BESIDE = [7, 8, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998, 99997, 99998]
COMPANIONS = np.array([-2, -3, *_BESIDE, *(-code for code in _BESIDE)])
LEAST_ORDINARY, NEIGHBOURS = 5, 4


@dataclass(frozen=True)
class MissingCodes:
    """The suspect `values`, the number of `rows` that have them, and the range of the other values."""

    values: tuple[float, ...]
    rows: int
    low: float
    high: float

    def remark(self, name: str) -> str:
        codes = listing((_written(value) for value in self.values), last="or")
        return (
            f"{name} is {codes} in {count(self.rows, 'row')}, and otherwise between {number(self.low)} and "
            f"{number(self.high)}. If that is a code for a missing value, make it missing: here it counts as "
            "a number."
        )


def missing_codes(values: np.ndarray) -> MissingCodes | None:
    """The customary codes at either end of the values that stand apart from the rest. NaN is passed over.

    A code in the midst of the values is not found. Most columns cost only a minimum and a maximum.
    """
    if not values.size or not _among(np.array([np.fmin.reduce(values), np.fmax.reduce(values)]), CODES).any():
        return None
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    customary = _among(distinct, CODES) | _among(distinct, COMPANIONS)
    at_bottom, at_top = (int(np.cumprod(run).sum()) for run in (customary, customary[::-1]))
    # Each end is judged without the other's large codes, which would stretch the range.
    large = customary & (np.abs(distinct) >= 97)
    first, last = int(np.cumprod(large).sum()), len(distinct) - int(np.cumprod(large[::-1]).sum())
    start = _codes_at_end(distinct[:last], counts[:last], at_bottom)
    stop = len(distinct) - _codes_at_end(distinct[first:][::-1], counts[first:][::-1], at_top)
    if start >= stop or stop - start == len(distinct):
        return None
    found = np.r_[:start, stop : len(distinct)]
    return MissingCodes(
        tuple(distinct[found].tolist()), int(counts[found].sum()), distinct[start], distinct[stop - 1]
    )


def code_remarks(names: Sequence[str], columns: Sequence[np.ndarray] | np.ndarray) -> list[str]:
    """A sentence for each column that seems to have a code."""
    pairs = zip(names, map(missing_codes, columns), strict=True)
    return [codes.remark(name) for name, codes in pairs if codes]


def _written(code: float) -> str:
    return f"{code:.0f}" if code == round(code) else f"{code:.6g}"


def _among(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Also after a trip through float32, unless that makes a round number of the code."""
    return np.isin(values, codes) | np.isin(values, codes[np.abs(codes) < 1e7].astype(np.float32))


def _codes_at_end(distinct: np.ndarray, counts: np.ndarray, candidates: int) -> int:
    """How many of the leading values are codes. `distinct` runs from that end inwards."""
    for k in range(min(candidates, len(distinct) - 2), 0, -1):
        if _among(distinct[:k], CODES).any() and _apart(
            distinct[k - 1], int(counts[k - 1]), distinct[k:], counts[k:]
        ):
            return k
    return 0


def _apart(code: float, times: int, rest: np.ndarray, counts: np.ndarray) -> bool:
    """`rest` starts with the ordinary value that is nearest to the code."""
    if counts.sum() < LEAST_ORDINARY or (code < 0) != (code < rest[0]):
        return False
    gap, span = abs(code - rest[0]), np.ptp(rest)
    only_negative = code < 0 <= rest[0]
    if abs(code) < 10:  # these are common as true values, so only a repeated one counts
        if times < 3:
            return False
        if code > 0:  # beyond a short scale, such as 1 to 5
            return bool(gap >= max(span, 3) and (np.diff(rest) == -1).all())
        heaped = len(rest) >= 10 and times >= 5 * np.median(counts[:NEIGHBOURS])
        return bool(only_negative and (gap >= 5 or (gap >= 2 and len(rest) > 2) or heaped))
    if code > 0 and len(rest) > 2 and np.mean(np.floor(rest) % 10 == 9) > 0.5:  # prices
        return False
    if only_negative or gap > (span if times > 1 else 2 * span):
        return True
    near = abs(rest[:NEIGHBOURS][-1] - rest[0])
    return bool(times >= 3 and len(rest) >= 10 and gap > 2 * near and times > counts[:NEIGHBOURS].max())
