"""Parquet and Arrow files."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import polars as pl

from abline.data import stored
from abline.data.files.locate import File
from abline.data.query import Query, by_name
from abline.data.source import ROW_NAMES
from abline.data.stored import explaining_polars, name_of, require_in_every_file
from abline.results.errors import AblineError
from abline.results.wording import listing

PANDAS_INDEX = "__index_level_0__"


class Columnar(Query):
    """The files may differ in the order of their columns, and in the width of their types."""

    def __init__(self, files: Sequence[File], kind: str) -> None:
        self.files, self.name, self.kind = files, name_of(files), kind
        self._categoricals: dict[str, Any] = {}
        self.scans, self.schemas, rows = [], [], 0
        for file in files:
            with explaining_polars(file.name):
                scan = _scan(file, kind).rename({PANDAS_INDEX: ROW_NAMES}, strict=False)
                self.scans.append(scan)
                self.schemas.append(scan.collect_schema())
                rows += scan.select(pl.len()).collect().item()
        labelled = all(ROW_NAMES in schema for schema in self.schemas)
        names = dict.fromkeys(name for schema in self.schemas for name in schema)
        self.names = [name for name in names if labelled or name != ROW_NAMES]
        self.rows, self.small = rows, rows * len(self.names) <= stored.SMALL_CELLS
        self._loaded: dict[str, pl.Series] = {}
        if self.small:
            self._load()

    @property
    def notes(self) -> list[str]:
        notes = []
        if any(ROW_NAMES in schema for schema in self.schemas):
            notes.append("The index that pandas saved names the rows, and is not a variable.")
        if self._categoricals and not find_spec("pyarrow"):
            notes.append(
                f"The levels of {listing(self._categoricals)} sort as text. To keep an order that pandas or "
                "R saved: pip install pyarrow"
            )
        return notes

    def selected(self, names: Sequence[str]) -> pl.LazyFrame:
        types = {name: self._common_type(name) for name in names}
        return pl.concat([scan.select(by_name(names)).cast(types) for scan in self.scans])  # type: ignore[arg-type]

    def whole(self, names: Sequence[str]) -> list[pl.Series]:
        if all(name in self._loaded for name in names):
            return [self._loaded[name] for name in names]
        return super().whole(names)

    def _load(self) -> None:
        """Every column that the files agree on; the others raise when they are asked for."""
        sound = []
        for name in self.names:
            try:
                self._common_type(name)
            except AblineError:
                continue
            sound.append(name)
        with explaining_polars(self.name):
            self._loaded = self.selected(sound).collect().to_dict() if sound else {}

    def _common_type(self, name: str) -> Any:
        require_in_every_file(name, self.schemas, self.files)  # type: ignore[arg-type]
        holders = {schema[name]: file for schema, file in zip(self.schemas, self.files, strict=True)}
        types: list[Any] = [dtype for dtype in holders if dtype != pl.Null] or [pl.Null]
        if all(isinstance(dtype, pl.Categorical) for dtype in holders) and name != ROW_NAMES:
            return self._categorical(name, types[0])
        if len(types) == 1:
            return types[0]
        if all(isinstance(dtype, pl.Enum) for dtype in types):
            return pl.Enum(dict.fromkeys(level for dtype in types for level in dtype.categories))
        if name == ROW_NAMES or all(_kind(dtype) == "text" for dtype in types):
            return pl.String
        if (other := next((dtype for dtype in types if _kind(dtype) != _kind(types[0])), None)) is not None:
            raise AblineError(
                f"Column {name!r} is {types[0]} in {holders[types[0]].name}, but {other} in "
                f"{holders[other].name}. Save it with one type in all the files."
            )
        if _kind(types[0]) == "number":
            return pl.Int64 if all(dtype.is_integer() for dtype in types) else pl.Float64
        return types[0]

    def _categorical(self, name: str, unordered: Any) -> Any:
        if name not in self._categoricals:
            levels = None
            if find_spec("pyarrow"):
                from abline.data.files.level_order import saved_levels

                levels = saved_levels(self.files, self.kind, name)
            self._categoricals[name] = pl.Enum(levels) if levels else unordered
        return self._categoricals[name]


def _scan(file: File, kind: str) -> pl.LazyFrame:
    if kind == "arrow stream":
        return pl.read_ipc_stream(file.start()).lazy()
    scan: Any = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
    if file.compression:
        return scan(file.start())
    # Folders such as year=2024 are columns, but only below the folder that the user named.
    keys = dict(part.split("=", 1) for part in file.folders if "=" in part)
    frame = scan(file.path, glob=False, hive_partitioning=bool(keys))
    if keys:
        own = scan(file.path, glob=False, hive_partitioning=False).collect_schema()
        return frame.select(by_name(list(dict.fromkeys([*own, *keys]))))
    return frame


def _kind(dtype: Any) -> object:
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    return "number" if dtype.is_numeric() else dtype.base_type()
