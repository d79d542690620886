"""Stata, SPSS and SAS files, with their value labels."""

from __future__ import annotations

from collections import Counter
from typing import Any

import polars as pl

from abline.data.convert import level_text
from abline.data.files.columnar import Columnar, Saved
from abline.data.files.dates import durations
from abline.data.files.file import File, explaining
from abline.data.files.options import Reading, option
from abline.data.room import require_memory
from abline.results.errors import AblineError, require_package
from abline.results.wording import listing

READERS = {
    "a Stata file": "read_dta",
    "an SPSS file": "read_sav",
    "an SPSS portable file": "read_por",
    "a SAS file": "read_sas7bdat",
    "a SAS transport file": "read_xport",
}


def read_labelled(file: File, kind: str, reading: Reading) -> Saved:
    library = require_package("pyreadstat", f"Reading {kind}", "stats-files")
    read = getattr(library, READERS[kind])
    options = {"output_format": "polars"} | ({"encoding": reading.encoding} if reading.encoding else {})

    mend = "If its text is the trouble, name the encoding with encoding= or --encoding."
    with explaining(file.name, library.ReadstatError, library.PyreadstatError, mend=mend):
        about = read(file.origin(), metadataonly=True, **options)[1]
        require_memory(about.number_rows or 0, 2 * about.number_columns, f"Reading {file.name}")
        frame, about = read(file.origin(), **options)
        if times := frame.select(pl.col(pl.Time)).columns:  # as times of day, they wrap at 24 hours
            ticks = read(file.origin(), usecols=times, disable_datetime_conversion=True, **options)[0]
            frame = frame.with_columns(map(durations, ticks / (1000 if kind == "a Stata file" else 1)))
        labels = about.variable_value_labels
        if "SAS" in kind and (catalog := reading.catalog or _catalog_beside(file)):
            formats = library.read_sas7bcat(catalog, **options)[1].value_labels
            labels = {name: formats[key] for name, key in about.variable_to_label.items() if key in formats}
    frame = frame.fill_nan(None).with_columns(pl.col(pl.String).replace("", None))
    return Saved(file, frame.lazy(), labels=labels if reading.value_labels else {})


class Labelled(Columnar):
    """Codes are labelled after the files are stacked, since one file may lack some codes, or the labels."""

    def _plain(self, name: str) -> pl.Expr:
        column = super()._plain(name)
        if not any(name in each.labels for each in self.saved):
            return column
        codes = self._distinct(column)
        labels = {code: label for code in codes if (label := self._label(name, code)) is not None}
        if labels and (len(labels) == len(codes) or codes.dtype == pl.String):
            self.saved[0].notes[name] = (
                f"Column {name!r} was read as its value labels. For its codes, use "
                f"{option('value_labels', False)}."
            )
            levels = [labels.get(code, code) for code in codes]
            times = Counter(levels)
            apart = [  # codes that share a label stay apart
                level if times[level] == 1 else f"{level} ({level_text(code)})"
                for code, level in zip(codes, levels, strict=True)
            ]
            return column.replace_strict(codes, apart, return_dtype=pl.Enum(apart))
        if named := listing(f"{level_text(code)} is {label!r}" for code, label in labels.items()):
            self.saved[0].notes[name] = (
                f"Column {name!r} was read as numbers, since only some values have labels: {named}. "
                "If any of them means missing, set it so."
            )
        return column

    def _label(self, name: str, code: Any) -> str | None:
        found = {s.labels[name][code]: s.file.name for s in self.saved if code in s.labels.get(name, ())}
        if len(found) > 1:
            raise AblineError(
                f"In column {name!r}, {level_text(code)} means "
                f"{listing(f'{label!r} in {file}' for label, file in found.items())}. Read each file alone "
                f"and stack them; or if only the wording differs, use {option('value_labels', False)}."
            )
        return next(iter(found), None)


def _catalog_beside(file: File) -> str | None:
    """SAS keeps value labels in a file of their own."""
    paths = (file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat"))
    return next((str(path) for path in paths if path.is_file()), None)
