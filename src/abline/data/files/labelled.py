"""Stata, SPSS and SAS files, with their value labels."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import polars as pl

from abline.data.columns import number_label
from abline.data.files.locate import File
from abline.data.files.options import Reading, option
from abline.data.room import require_memory
from abline.data.stored import Part, Stored, name_of, require_in_every_file
from abline.results.errors import AblineError, require_package
from abline.results.wording import listing

PROGRAMS = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}


class Labelled(Stored):
    """A column whose every value has a label is a factor, with its levels in the order of the codes."""

    small = True

    def __init__(self, files: Sequence[File], kind: str, reading: Reading) -> None:
        self.files, self.name = files, name_of(files)
        self._frames, labels = zip(*(_load(file, kind, reading) for file in files), strict=True)
        self._labels: Sequence[Mapping[str, Any]] = labels if reading.value_labels else [{}]
        self._notes: dict[str, str] = {}
        self.names = list(dict.fromkeys(name for frame in self._frames for name in frame.columns))
        self.rows = sum(frame.height for frame in self._frames)

    @property
    def notes(self) -> list[str]:
        return list(self._notes.values())

    def parts(self, names: Sequence[str], coded: bool = False) -> Generator[Part]:
        yield Part([self._column(name) for name in names], self.rows or 0, 1.0)

    def _column(self, name: str) -> pl.Series:
        require_in_every_file(name, [frame.columns for frame in self._frames], self.files)
        pieces = [frame.get_column(name).to_frame() for frame in self._frames]
        column = pl.concat(pieces, how="vertical_relaxed").to_series()
        if column.dtype == pl.String:
            column = column.replace("", None)
        elif column.dtype.is_float():
            column = column.fill_nan(None)
        labels: dict[Any, str] = {}
        for of_file in self._labels:
            for code, label in of_file.get(name, {}).items():
                if labels.setdefault(code, label) != label:
                    raise AblineError(
                        f"In column {name!r} the code {code!r} means {labels[code]!r} in one file and "
                        f"{label!r} in another. Recode them, or use {option('value_labels', False)}."
                    )
        return self._labelled(column, labels) if labels else column

    def _labelled(self, column: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
        codes = column.drop_nulls().unique().sort()
        met = {code: labels[code] for code in codes if code in labels}
        if not met:
            return column
        if len(met) < len(codes) and column.dtype != pl.String:
            named = listing(f"{_code(code)} is {label!r}" for code, label in met.items())
            self._notes[column.name] = (
                f"Column {column.name!r} was read as numbers, since only some values have labels: {named}. "
                "If any of them means missing, set it so."
            )
            return column
        times = Counter(met.values())
        levels = [met.get(code, code) for code in codes]
        levels = [
            f"{level} ({_code(code)})" if times[level] > (code in met) else level
            for code, level in zip(codes, levels, strict=True)
        ]
        self._notes[column.name] = (
            f"Column {column.name!r} was read as its value labels. For its codes, use "
            f"{option('value_labels', False)}."
        )
        return column.replace_strict(codes, levels, return_dtype=pl.Enum(levels))


def _load(file: File, kind: str, reading: Reading) -> tuple[pl.DataFrame, dict[str, Any]]:
    library = require_package("pyreadstat", f"Reading a {PROGRAMS[kind]} file", "stats-files")
    read = getattr(library, f"read_{kind}")
    options = {"output_format": "polars"} | ({"encoding": reading.encoding} if reading.encoding else {})

    def origin() -> Any:
        return io.BytesIO(file.start()) if file.compression else str(file.path)

    try:
        about = read(origin(), metadataonly=True, **options)[1]
        require_memory(about.number_rows or 0, 2 * about.number_columns, f"Reading {file.name}")
        frame, about = read(origin(), **options)
        labels = dict(about.variable_value_labels)
        if PROGRAMS[kind] == "SAS" and (catalog := reading.catalog or _catalog_beside(file)):
            formats = library.read_sas7bcat(catalog, **options)[1].value_labels
            labels = {name: formats[key] for name, key in about.variable_to_label.items() if key in formats}
    except (library.ReadstatError, library.PyreadstatError, UnicodeError) as error:
        raise AblineError(
            f"{file.name} cannot be read as a {PROGRAMS[kind]} file: {str(error).rstrip('.')}. If its text "
            f"is the trouble, name the encoding, for example {option('encoding', 'cp1252')}."
        ) from None
    return frame, labels


def _catalog_beside(file: File) -> str | None:
    """SAS keeps value labels in a file of their own."""
    paths = (file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat"))
    return next((str(path) for path in paths if path.is_file()), None)


def _code(code: Any) -> str:
    return number_label(code) if isinstance(code, float) else str(code)
