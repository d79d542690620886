"""A Dask frame as a Source: tasks go to the partitions, and only their results come back."""

from __future__ import annotations

import functools
import io
import pickle
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

import cloudpickle
import dask
import numpy as np

from abline.data import source
from abline.data.columns import Chunk, Column, Labels, Numbers
from abline.data.convert import to_column
from abline.data.fingerprint import Fingerprint, Watch
from abline.data.progress import progress
from abline.data.room import require_memory
from abline.data.source import Source
from abline.results.errors import AblineError

T = TypeVar("T")
FAN_IN = 8  # results merged by one task
NAME = "The Dask frame"


class DaskSource(Source):
    """Runs on the current `distributed.Client` if there is one, else on Dask's own scheduler."""

    def __init__(self, frame: Any) -> None:
        self.frame = _with_fixed_partitions(frame)
        self.names = [str(key) for key in frame.columns]
        self._keys = dict(zip(self.names, frame.columns, strict=True))
        self._sizes: list[int] | None = None
        self._kinds: dict[str, Column] = {}  # an empty column of each one's kind
        self._watch: Watch = Watch(NAME, "Call .persist() on it, or write it to Parquet")

    def __repr__(self) -> str:
        return f"<{NAME}: {self.frame.npartitions:,} partitions, {len(self.names):,} columns>"

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return self.map(lambda chunk: chunk, names)

    def map(self, task: Callable[[Chunk], T], names: Sequence[str]) -> Iterator[T]:
        if not names or not self.count_rows():
            yield from map(task, self._without_data(names))
            return
        seen, jobs = Fingerprint(), self._jobs(task, None, names)
        with progress(NAME) as report, closing(_results(jobs)) as results:
            for outputs, fingerprint in results:
                seen += fingerprint
                yield from outputs
                report(seen.rows, seen.rows / self.count_rows())
        self._watch.require_same(seen, in_order=True)

    def reduce(self, task: Callable[[Chunk], T], merge: Callable[[T, T], T], names: Sequence[str]) -> T:
        if not names or not self.count_rows():
            return functools.reduce(merge, map(task, self._without_data(names)))
        level = leaves = self._jobs(task, merge, names)
        merging = _shipped(merge)
        while len(level) > 1:
            groups = (level[first : first + FAN_IN] for first in range(0, len(level), FAN_IN))
            level = [dask.delayed(_merged)(merging, *group) for group in groups]
        counts, rows = [dask.delayed(_rows_of)(leaf) for leaf in leaves], 0
        with progress(NAME) as report, closing(_results([*counts, level[0]], together=True)) as results:
            for _ in counts:
                rows += next(results)
                report(rows, rows / self.count_rows())
            (result,), seen = next(results)
        self._watch.require_same(seen, in_order=False)
        return result

    def head(self, names: Sequence[str]) -> Chunk:
        first = next((number for number, size in enumerate(self._lengths()) if size), None)
        if first is None or not names:
            return next(self._without_data(names))[:256]
        self._learn_kinds(names)
        (rows,) = _results([dask.delayed(_first_rows)(self._partitions(names)[first])])
        return _chunk(rows, 0, {name: self._kinds[name] for name in names})

    def count_rows(self) -> int:
        return sum(self._lengths())

    def index(self) -> Any:
        first, *others = _results([dask.delayed(_index)(part) for part in self._partitions(self.names[:1])])
        return first.append(others)

    def row_labels(self, positions: Sequence[int]) -> list[str] | None:
        if not len(positions) or not self._is_labelled():
            return None
        starts = np.array([0, *accumulate(self._lengths())])
        numbers, partitions = np.searchsorted(starts, positions, "right") - 1, self._partitions([])
        wanted = {n: (np.asarray(positions)[numbers == n] - starts[n]).tolist() for n in np.unique(numbers)}
        jobs = [dask.delayed(_labels)(partitions[number], rows) for number, rows in wanted.items()]
        found = dict(zip(wanted, map(iter, _results(jobs)), strict=True))
        return [next(found[number]) for number in numbers]

    def require_room(self, cells_a_row: int, purpose: str) -> None:
        require_memory(self.count_rows(), cells_a_row, purpose)

    def _is_labelled(self) -> bool:
        """Unnamed integers often start again in every partition, unless Dask knows their divisions."""
        index, ends = self.frame._meta.index, self.frame.divisions
        if index.name is not None or index.dtype.kind not in "iu":
            return True
        return self.frame.known_divisions and (ends[0], ends[-1]) != (0, self.count_rows() - 1)

    def _partitions(self, names: Sequence[str]) -> list[Any]:
        self.require(names)
        for name in names:
            if self.names.count(name) > 1:
                raise AblineError(f"The data has several columns named {name!r}. Rename all but one.")
        with _untuned():
            return self.frame[[self._keys[name] for name in dict.fromkeys(names)]].to_delayed()

    def _lengths(self) -> list[int]:
        if self._sizes is None:
            jobs = [dask.delayed(len)(part) for part in self._partitions(self.names[:1])]
            self._sizes = list(_results(jobs, together=True))
        return self._sizes

    def _without_data(self, names: Sequence[str]) -> Iterator[Chunk]:
        if rows := self.count_rows():
            return Chunk({}, 0, rows).split(source.CHUNK_ROWS)
        self.require(names)
        return iter(
            [Chunk({name: to_column(self.frame._meta[self._keys[name]], name) for name in names}, 0, 0)]
        )

    def _learn_kinds(self, names: Sequence[str]) -> None:
        """From the dtypes; but a column of objects shows its kind only where it has values."""
        self.require(names)
        for name in (name for name in names if name not in self._kinds):
            empty = self.frame._meta[self._keys[name]]
            unknown = empty.dtype == "category" and not self.frame[self._keys[name]].cat.known
            if empty.dtype == object or unknown:
                examples = (dask.delayed(_some_values)(part) for part in self._partitions([name]))
                found = (values for example in examples for values in [*_results([example])])
                empty = next((values for values in found if len(values)), empty)
            kind = to_column(empty, name)[:0]
            # Categories that each partition found for itself are sorted there, and declare no order.
            if unknown and isinstance(kind, Labels) and not kind.ordered:
                categories = empty.cat.categories
                if categories.is_monotonic_increasing:
                    kind = replace(kind, order="numeric" if categories.dtype.kind in "iuf" else "text")
            self._kinds[name] = kind

    def _jobs(self, task: Callable[[Chunk], Any], merge: Any, names: Sequence[str]) -> list[Any]:
        self._learn_kinds(names)
        partitions, sizes = self._partitions(names), self._lengths()
        if len(partitions) != len(sizes):
            raise self._watch.changed("has other partitions than it had")
        kinds = {name: self._kinds[name] for name in names}
        work = _shipped(
            _Work(task, merge, kinds, source.CHUNK_ROWS, self._watch.changed("has other rows than it had"))
        )
        return [
            dask.delayed(_run)(work, partition, start, size)
            for partition, start, size in zip(partitions, accumulate(sizes, initial=0), sizes, strict=False)
        ]


def _untuned() -> Any:
    """Tuning would fuse partitions by how many columns are read, and so move the rows between passes."""
    return dask.config.set({"optimization.tune.active": False})


def _with_fixed_partitions(frame: Any) -> Any:
    """Partitions of a size in bytes would be cut anew for each choice of columns."""
    steps = (step for step in frame.expr.walk() if "partition_size" in step._parameters)
    if not any(step.operand("partition_size") for step in steps):
        return frame.copy()
    from dask.dataframe import from_delayed

    with _untuned():
        return from_delayed(frame.to_delayed(), meta=frame._meta, verify_meta=False)


def _client() -> Any:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "compute") else None


Outcome = tuple[list[Any], Fingerprint]  # results in row order, and what they were made from


@dataclass(frozen=True)
class _Work:
    task: Callable[[Chunk], Any]
    merge: Callable[[Any, Any], Any] | None
    kinds: Mapping[str, Column]
    chunk_rows: int
    if_changed: AblineError


def _run(parcel: bytes, partition: Any, start: int, size: int) -> Outcome:
    work: _Work = pickle.loads(parcel)
    if len(partition) != size:
        raise work.if_changed
    whole = _chunk(partition, start, work.kinds)
    results = map(work.task, whole.split(work.chunk_rows))
    outputs = [functools.reduce(work.merge, results)] if work.merge and size else list(results)
    return outputs, Fingerprint.of(whole)


def _merged(parcel: bytes, *outcomes: Outcome) -> Outcome:
    results = [result for outputs, _ in outcomes for result in outputs]
    seen = sum((fingerprint for _, fingerprint in outcomes), Fingerprint())
    return [functools.reduce(pickle.loads(parcel), results)] if results else [], seen


def _chunk(partition: Any, start: int, kinds: Mapping[str, Column]) -> Chunk:
    columns = {
        name: _of_kind(to_column(partition.iloc[:, place], name), kind, name)
        for place, (name, kind) in enumerate(kinds.items())
    }
    return Chunk(columns, start, len(partition))


def _of_kind(column: Column, kind: Column, name: str) -> Column:
    if isinstance(column, Labels) and isinstance(kind, Labels) and column.logical == kind.logical:
        return replace(column, order=kind.order, ordered=kind.ordered)
    if isinstance(column, Numbers) and isinstance(kind, Numbers) and column.unit == kind.unit:
        return column
    if not column.missing.all():
        raise AblineError(
            f"Column {name!r} is of another type in some partitions, where it holds values such as "
            f"{column.show(int(np.argmin(column.missing)))!r}. Give it one type with .astype()."
        )
    if isinstance(kind, Labels):
        return replace(kind, codes=np.full(len(column), -1, dtype=np.intp))
    return Numbers(np.full(len(column), np.nan), None, kind.unit)


def _rows_of(outcome: Outcome) -> int:
    return outcome[1].rows


def _first_rows(partition: Any) -> Any:
    return partition.head(256)


def _some_values(partition: Any) -> Any:
    return partition.iloc[:, 0].dropna().head(256)


def _index(partition: Any) -> Any:
    return partition.index


def _labels(partition: Any, rows: list[int]) -> list[str]:
    return [str(label) for label in partition.index[rows]]


def _results(jobs: Sequence[Any], together: bool = False) -> Generator[Any]:
    """The results in order. With no cluster to hold them, a few are made at a time unless `together`."""
    client = _client()
    if client is None:
        step = len(jobs) if together else FAN_IN
        for first in range(0, len(jobs), step):
            yield from dask.compute(*jobs[first : first + step])
        return
    futures = client.compute(list(jobs))[::-1]
    try:
        while futures:
            result = futures[-1].result()
            futures.pop()
            yield result
    finally:
        if futures:  # after an error or Ctrl-C the cluster is left idle
            client.cancel(futures)


def _shipped(value: Any) -> Any:
    """Pickled once for all partitions. A task often holds a fit, but never needs the fit's data."""
    stream = io.BytesIO()
    _Packer(stream).dump(value)
    return dask.delayed(stream.getvalue(), pure=False, traverse=False)


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Source) and not value.in_memory:
            return _LeftBehind, (list(value.names),)
        return super().reducer_override(value)


class _LeftBehind(Source):
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        raise RuntimeError("A task on a worker tried to read the whole table.")
