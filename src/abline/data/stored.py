"""Stored: a table in files, or behind a query, that polars gives a frame at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import NamedTuple, TypeVar

import polars as pl

from abline.data.files.file import File
from abline.results.errors import AblineError

T = TypeVar("T")
READ_AHEAD = 3
SMALL_CELLS = 8_000_000  # a table of no more cells is simply loaded


class Part(NamedTuple):
    columns: list[pl.Series]
    rows: int
    done: float | None  # the share of the table read so far


class Stored(ABC):
    """`names` includes ROW_NAMES if the rows have labels. `rows` is known at least when it is `small`."""

    names: Sequence[str]
    rows: int | None = None
    small = False

    def __init__(self, files: Sequence[File]) -> None:
        self.files, self.name = files, files[0].name if files else "The LazyFrame"
        if len(files) > 1:
            self.name += f" and {len(files) - 1:,} more"
        self.remarks: dict[str, None] = {}  # the notes that are about no one column
        self.ordered: set[str] = set()  # the ordered factors, among the columns that have been read

    @property
    def notes(self) -> list[str]:
        """What was skipped or interpreted, in the columns that have been read."""
        return list(self.remarks)

    @abstractmethod
    def parts(self, names: Sequence[str], coded: bool = False) -> Generator[Part]:
        """At least one. A column has one kind in all; but if `coded`, text may come as Categorical."""

    def first(self, names: Sequence[str]) -> Part:
        """The first part that has rows, if any has."""
        with closing(self.parts(names, coded=True)) as parts:
            part = next(parts)
            return part if part.rows else next((later for later in parts if later.rows), part)

    def whole(self, names: Sequence[str]) -> list[pl.Series]:
        return joined(list(self.parts(names)))


def joined(parts: Sequence[Part]) -> list[pl.Series]:
    frames = [pl.DataFrame(part.columns) for part in parts]
    return parts[0].columns if len(parts) == 1 else pl.concat(frames, how="vertical_relaxed").get_columns()


def require_in_every_file(name: str, columns: Sequence[Sequence[str]], files: Sequence[File]) -> None:
    having = [name in names for names in columns]
    if not all(having):
        raise AblineError(
            f"{files[having.index(True)].name} has a column {name!r}, but {files[having.index(False)].name} "
            "has not. Give the files the same columns, or narrow the glob."
        )


def ahead(items: Iterator[T]) -> Generator[T]:
    """The same items, made on another thread while earlier ones are in use."""
    yield from islice(items, 1)  # which is often all that is wanted
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, items, None) for _ in range(READ_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
