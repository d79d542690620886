"""Files whose columns have their types, stacked as one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from abline.data import stored
from abline.data.convert import level_text
from abline.data.files.file import File, explaining
from abline.data.files.options import Reading, option
from abline.data.query import Query, by_name
from abline.data.source import ROW_NAMES
from abline.data.stored import require_in_every_file
from abline.results.errors import AblineError
from abline.results.wording import listing


@dataclass
class Saved:
    """A file's table, and what the file says of it that a polars frame cannot."""

    file: File
    frame: pl.LazyFrame
    index: Sequence[str] = ()  # the columns that name the rows
    factors: dict[str, bool] = field(default_factory=dict)  # for each, whether it is ordered
    notes: dict[str, str] = field(default_factory=dict)  # by column, or under "" for the whole file
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)  # of each column's codes

    def levels(self, name: str) -> tuple[Any, ...] | None:
        """A factor's levels, in the order that the file declares."""
        dtype = self.frame.collect_schema()[name]
        return tuple(dtype.categories) if isinstance(dtype, pl.Enum) else None


class Columnar(Query):
    """The files may differ in the order of their columns, and in the width of their types."""

    def __init__(self, saved: Sequence[Saved], reading: Reading) -> None:
        stored.Stored.__init__(self, [each.file for each in saved])
        self.saved, self.frames = saved, [each.frame for each in saved]
        self._reads: dict[str, pl.Expr] = {}
        self._asked = {"": None}
        if all(each.index for each in saved) and reading.row_names is not False:
            self.frames = [_with_row_names(each) for each in saved]
            self.remarks[
                f"The saved index ({listing(saved[0].index)}) names the rows, and is not a variable. To "
                f"make it one, use {option('row_names', False)}."
            ] = None
        with explaining(self.name):
            self.schemas = [frame.collect_schema() for frame in self.frames]
            self.names = list(dict.fromkeys(name for schema in self.schemas for name in schema))
            self.rows = sum(frame.select(pl.len()).collect().item() for frame in self.frames)
            self.small = self.rows * len(self.names) <= stored.SMALL_CELLS
            if self.small:  # all that needs the files is done now, so that fits outlive them
                self.frames = [frame.lazy() for frame in pl.collect_all(self.frames)]
                self._reads = {name: self._factor(name) for name in self.names if self._is_factor(name)}

    @property
    def notes(self) -> list[str]:
        found = (each.notes[name] for name in self._asked for each in self.saved if name in each.notes)
        return [*self.remarks, *dict.fromkeys(found)]

    def selected(self, names: Sequence[str]) -> pl.LazyFrame:
        for name in names:
            if name not in self._reads:
                self._reads[name] = self._factor(name) if self._is_factor(name) else self._plain(name)
            self._asked[name] = None
        reads = [self._reads[name] for name in names]
        return pl.concat([frame.select(reads) for frame in self.frames], how="vertical_relaxed")

    def whole(self, names: Sequence[str]) -> list[pl.Series]:
        with explaining(self.name):
            return self.selected(names).collect().get_columns()

    def _plain(self, name: str) -> pl.Expr:
        require_in_every_file(name, self.schemas, self.files)  # type: ignore[arg-type]
        holders = {schema[name]: file for schema, file in zip(self.schemas, self.files, strict=True)}
        first, *others = [dtype for dtype in holders if dtype != pl.Null] or [pl.Null()]
        if others and (name == ROW_NAMES or {_kind(dtype) for dtype in (first, *others)} == {"text"}):
            if all(isinstance(dtype, pl.Enum) for dtype in holders):
                levels = dict.fromkeys(level for dtype in holders for level in dtype.categories)  # type: ignore[attr-defined]
                return by_name([name]).cast(pl.Enum(list(levels)))
            return by_name([name]).cast(pl.String)
        for other in others:
            if _kind(other) != _kind(first):
                raise AblineError(
                    f"Column {name!r} is {first} in {holders[first].name}, but {other} in "
                    f"{holders[other].name}. Save it with one type in all the files."
                )
        return by_name([name])

    def _distinct(self, column: pl.Expr) -> pl.Series:
        values = pl.concat([frame.select(column) for frame in self.frames], how="vertical_relaxed")
        return values.unique().drop_nulls().collect().to_series().sort()

    def _is_factor(self, name: str) -> bool:
        kinds = {_kind(schema.get(name, pl.Null())) for schema in self.schemas}
        return len(kinds) == 1 and pl.Boolean not in kinds and all(name in s.factors for s in self.saved)

    def _factor(self, name: str) -> pl.Expr:
        """Where the files declare no one order, numbers are put in theirs, and text sorts as usual."""
        column, declared = by_name([name]), {each.levels(name) for each in self.saved}
        levels = declared.pop() if len(declared) == 1 else None
        is_text = _kind(self.schemas[0][name]) == "text"
        if levels is None and is_text:
            self.saved[0].notes[name] = (
                f"The levels of {name} sort as text. The order that was saved is kept if all the parts "
                "agree on it, and pyarrow is installed."
            )
            return column.cast(pl.Categorical)
        if levels is None:
            levels = tuple(self._distinct(column))
        if self.saved[0].factors[name]:
            self.ordered.add(name)
        enum = pl.Enum([level_text(level) for level in levels])
        if is_text:
            return column.cast(enum)
        return column.replace_strict(levels, enum.categories, return_dtype=enum)


def _with_row_names(saved: Saved) -> pl.LazyFrame:
    index = by_name(saved.index)
    labels = index if len(saved.index) == 1 else pl.concat_str(index, separator=", ", ignore_nulls=True)
    return saved.frame.select(labels.alias(ROW_NAMES), ~pl.selectors.by_name(*saved.index))


def _kind(dtype: Any) -> object:
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    return "number" if dtype.is_numeric() else dtype.base_type()
