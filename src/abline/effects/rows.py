"""Passes over a fit's rows as the data has them: a column can be changed before the formula sees it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np

from abline.data.columns import Chunk, Column
from abline.formula.design import RESPONSE, Batch
from abline.formula.rows import BATCH_CELLS, naming_rows
from abline.formula.sample import Sample
from abline.formula.values import Columns
from abline.numerics.double_double import rounded

T = TypeVar("T")
MOST_ROWS = 32_768  # at a time, which stay in the cache over many predictions


@dataclass(frozen=True)
class DataRows:
    """Some columns of some rows, and how much each row counts in an average."""

    columns: Mapping[str, Column]
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def chunk(self) -> Chunk:
        return Chunk(dict(self.columns), 0, len(self))

    def take(self, rows: slice | np.ndarray) -> "DataRows":
        return DataRows({name: column[rows] for name, column in self.columns.items()}, self.weights[rows])

    def having(self, columns: Mapping[str, Column]) -> "DataRows":
        """With these columns in place of its own. One of a single value is repeated."""
        first = np.zeros(len(self), dtype=np.intp)
        full = {name: c if len(c) == len(self) else c[first] for name, c in columns.items()}
        return DataRows({**self.columns, **full}, self.weights)


def gather(
    sample: Sample, names: Sequence[str], task: Callable[[DataRows], T], merge: Callable[[T, T], T]
) -> T:
    """The merged results of `task` on these columns of the fitted rows, which it never holds all at once."""
    design, source, step = sample.design, sample.source, rows_at_a_time(sample)

    def either(a: T | None, b: T | None) -> T | None:
        return b if a is None else a if b is None else merge(a, b)

    def used(chunk: Chunk) -> Iterator[DataRows]:
        for part in chunk.split(step):
            batch = design.apply(part)[0]
            rows = slice(None) if len(batch) == part.size else batch.positions - part.start
            if len(batch):
                yield DataRows({name: part.columns[name][rows] for name in names}, shares_of(batch))

    if sample.is_drawn:
        drawn = (DataRows(source.take(b.positions, names), shares_of(b)) for b in sample.held or ())
        return reduce(merge, map(task, drawn))
    with naming_rows(source):
        found = source.reduce(
            lambda chunk: reduce(either, map(task, used(chunk)), None),
            either,
            list(dict.fromkeys([*design.columns, *names])),
        )
    assert found is not None
    return found


def rows_at_a_time(sample: Sample) -> int:
    width = 1 + sum(layout.dense_width for layout in sample.design.layouts.values())
    return min(max(BATCH_CELLS // width, 1024), MOST_ROWS)


def shares_of(batch: Batch) -> np.ndarray:
    """A row counts by its weight, its frequency and, if the response is two columns of counts, their sum."""
    shares = np.ones(len(batch))
    for factor in (batch.weights, batch.frequency):
        if factor is not None:
            shares = shares * factor
    if isinstance(response := batch.values.get(RESPONSE), Columns):
        shares = shares * sum(rounded(counts) for counts in response.arrays)
    return shares
