"""Rows that occurred several times. A family sees them repeated, and so needs to know nothing of them."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeVar

import numpy as np

from abline.formula.design import FREQUENCY, SERIAL, Batch

T = TypeVar("T")
FEW_ROWS = 20_000  # up to so many, repeating the rows is quicker than doubling


def copies(batch: Batch, most: int) -> Iterator[Batch]:
    """Each row as often as it occurred, in order, in batches of at most so many rows."""
    frequency = batch.frequency
    if frequency is None:
        yield batch
        return
    plain, ends = batch.having(**{FREQUENCY: None}), np.cumsum(frequency)
    first_serial = int(batch.places[0]) // 64 << 40
    for first in range(0, ends[-1], most):
        numbers = np.arange(first, min(first + most, ends[-1]))
        yield plain.take(np.searchsorted(ends, numbers, "right")).having(**{SERIAL: first_serial + numbers})


def gathered(task: Callable[[Batch], T], merge: Callable[[T, T], T], batch: Batch) -> T:
    """The merged results of `task` on the repeated rows, if their order does not matter.

    A frequency is a sum of powers of two, and merging a result with itself doubles its rows. So the work
    grows with the logarithm of the frequencies.
    """
    frequency = batch.frequency
    if frequency is None:
        return task(batch)
    if frequency.sum() <= FEW_ROWS:
        return reduce(merge, map(task, copies(batch, FEW_ROWS)))
    plain = batch.having(**{FREQUENCY: None})
    highest, *lower = reversed(range(int(frequency.max()).bit_length()))
    result = task(plain.take(np.flatnonzero(frequency >> highest)))
    for bit in lower:
        result = merge(result, result)
        if (rows := np.flatnonzero((frequency >> bit) & 1)).size:
            result = merge(result, task(plain.take(rows)))
    return result


def times_drawn(batch: Batch, share: float, uniform: np.ndarray) -> np.ndarray:
    """How many of each row's occurrences are among a random `share` of them all."""
    expected = share * (1 if batch.frequency is None else batch.frequency)
    return np.ceil(expected - uniform).astype(np.int64)


def written_out(batch: Batch, times: np.ndarray) -> Batch:
    """Each row so many times, in place of its frequency."""
    if batch.frequency is None or not times.any():
        return batch.having(**{FREQUENCY: None, SERIAL: batch.serials}).repeated(times)
    return next(copies(batch.repeated(times), int(times.sum())))
