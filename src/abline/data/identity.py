"""Which row is which: matching a pandas index to a table's rows, and finding the rows that a user means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.data.convert import library_of, to_column
from abline.results.errors import AblineError
from abline.results.wording import count, listing

if TYPE_CHECKING:
    from abline.data.source import Source


def index_of(values: Any) -> Any:
    """The index of a pandas or Dask series, else None."""
    if library_of(values) == "dask" and hasattr(values, "index"):
        return values.index.compute()
    return values.index if library_of(values) == "pandas" and hasattr(values, "iloc") else None


def is_numbered(index: Any) -> bool:
    """Whether the labels are only the positions: 0, 1, 2 and so on."""
    if isinstance(index, range):
        return True
    if type(index).__name__ == "RangeIndex":
        return index.start == 0 and index.step == 1
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def shared_index(columns: Mapping[str, Any]) -> Any:
    """The one index of the series among these columns; None if there is no series."""
    indexes = {name: index for name, values in columns.items() if (index := index_of(values)) is not None}
    if not indexes:
        return None
    (first, shared), *others = indexes.items()
    for name, index in others:
        if not index.equals(shared):
            raise AblineError(
                f"The series {first!r} and {name!r} have different indexes. Align them in a DataFrame, or "
                "pass .to_numpy() of each to match rows by position."
            )
    return shared


def require_aligned(source: Source, values: Any, role: str) -> None:
    """Refuse a series for which matching rows by label and by position could differ."""
    given = index_of(values)
    if given is None or len(given) != source.count_rows():  # a wrong length has a message of its own
        return
    own = source.index()
    by_position = "pass .to_numpy() to match rows by position"
    if isinstance(own, range):
        if given.dtype.kind in "iumM" and given.is_monotonic_increasing:
            return
        raise AblineError(
            f"{role} has an index that may put its rows in another order, and the data has no index to "
            f"match it to. Make it a column of the data, or {by_position}."
        )
    if library_of(own) == "pandas" and given.equals(own):
        return
    ours, theirs = _keys(own, own), _keys(given, own)
    if ours == theirs:
        return
    if Counter(ours) == Counter(theirs):
        raise AblineError(f"{role} has the data's index in another order. Reindex it, or {by_position}.")
    # A series made from an array is numbered, which claims nothing unless the data's rows have numbers too.
    if is_numbered(given) and (own.dtype.kind not in "iu" or len(set(ours)) < len(ours)):
        return
    row = next(row for row, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b)
    raise AblineError(
        f"{role} has another index than the data: it has {theirs[row]!r} where the data has {ours[row]!r}. "
        f"Take it from the same rows, or {by_position}."
    )


def same_rows(a: Source, b: Source) -> bool:
    """Whether two tables are equally long and, if both have labels, have the same ones in the same order."""
    ours, theirs = a.index(), b.index()
    if isinstance(ours, range) or isinstance(theirs, range):
        return len(ours) == len(theirs)
    return list(map(str, ours)) == list(map(str, theirs))


def positions_of(source: Source, rows: Any, total: int) -> np.ndarray:
    """The rows meant by positions from 0, by a boolean mask, or by labels: a pandas Index, or text."""
    if library_of(rows) == "pandas" and hasattr(rows, "get_indexer") and rows.dtype.kind != "b":
        return _labelled(source, rows)
    values = np.atleast_1d(list(rows) if isinstance(rows, Set) else rows)
    if not values.size:
        return np.array([], dtype=np.intp)
    if values.ndim == 1:
        if values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < total:
            return values
        if values.dtype == bool or any(isinstance(value, bool | np.bool_) for value in values):
            require_aligned(source, rows, "The mask")
            return _masked(values, total)
        if all(isinstance(value, str) for value in values):
            return _labelled(source, values)
    raise AblineError(
        f"rows must be positions from 0 to {total - 1:,}, a boolean mask, or a pandas Index of labels."
    )


def _masked(mask: np.ndarray, total: int) -> np.ndarray:
    if len(mask) != total:
        raise AblineError(f"The mask has {count(len(mask), 'value')}, but the data has {total:,} rows.")
    if mask.dtype != bool and (gaps := int(to_column(mask, "The mask").missing.sum())):
        raise AblineError(f"The mask has {count(gaps, 'missing value')}. Make each True or False.")
    return np.flatnonzero(mask)


def _labelled(source: Source, labels: Any) -> np.ndarray:
    own = source.index()
    wanted, keys = Counter(_keys(labels, own)), _keys(own, own)
    positions = [position for position, key in enumerate(keys) if key in wanted]
    found = Counter(keys[position] for position in positions)
    if absent := [repr(key) for key in wanted if key not in found]:
        raise AblineError(
            f"The data's index has no {listing(absent)}. A pandas Index holds labels; give positions as a "
            "list."
        )
    for key, times in found.items():
        if times > wanted[key]:
            raise AblineError(
                f"The data's index has {key!r} in {times:,} rows, so that label does not say which is "
                "meant. Give a boolean mask."
            )
    return np.array(positions, dtype=np.intp)


def _keys(labels: Any, own: Any) -> list[Any]:
    """Labels as they compare with the data's own, which in a file may be text, or times without a zone."""
    if isinstance(own, np.ndarray) and own.dtype.kind == "M" == labels.dtype.kind:
        return list(np.asarray(labels, "datetime64[ns]"))
    keys = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    return list(map(str, keys)) if isinstance(own, np.ndarray) and own.dtype.kind in "OU" else keys
