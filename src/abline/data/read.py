"""Files as tables."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import accumulate
from os import PathLike
from typing import IO, Any, Literal

import polars as pl

from abline.data.files.arrow import read_arrow, read_delta
from abline.data.files.columnar import Columnar
from abline.data.files.delimited import read_texts
from abline.data.files.labelled import READERS, Labelled, read_labelled
from abline.data.files.locate import locate
from abline.data.files.objects import read_json
from abline.data.files.options import Reading
from abline.data.files.rfile import read_r
from abline.data.files.typed import Loaded, Streamed
from abline.data.files.workbook import read_sheet
from abline.data.forking import require_polars
from abline.data.progress import progress
from abline.data.room import require_memory
from abline.data.source import Source
from abline.data.stored import Stored, joined
from abline.data.streamed import source_of
from abline.results.errors import AblineError
from abline.results.waiting import long
from abline.results.wording import listing

SMALL_BYTES = 32 << 20  # no more text than this is simply loaded
FOR_VALUES = ("decimal", "na", "not_na", "text", "numbers", "dates")
FOR_ROWS = (*FOR_VALUES, "header", "names", "skip", "row_names", "keep_totals")
OPTIONS = {  # those that have an effect on each format
    "text": (*FOR_ROWS, "separator", "encoding", "pad"),
    "a workbook": (*FOR_ROWS, "sheet"),
    "JSON": FOR_VALUES,
    **dict.fromkeys(("Parquet", "Arrow", "an Arrow stream"), ("row_names",)),
    **dict.fromkeys(("an R file", "an R workspace"), ("sheet", "row_names")),
    **{kind: ("encoding", "value_labels", "catalog" if "SAS" in kind else "") for kind in READERS},
}
LOADERS = {"a workbook": read_sheet, "JSON": read_json}


def read(
    path: str | PathLike[str] | IO[Any],
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    header: int | None = None,
    names: Sequence[str] = (),
    skip: Sequence[int] = (),
    pad: bool = False,
    na: Sequence[str] = (),
    not_na: Sequence[str] = (),
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    row_names: bool | None = None,
    keep_totals: bool = False,
    value_labels: bool = True,
    catalog: str | None = None,
) -> pl.DataFrame:
    """Read a table from delimited text, JSON, Parquet, Arrow, Delta, Excel, Stata, SPSS, SAS or R.

    No option is needed unless the file is ambiguous, and then the error names the one that settles it. What
    was skipped or interpreted is printed on standard error, through the logger `abline`. Row names come as
    a column `(row)`, which models use to name rows and never as a variable.

    Args:
        path: A file, a glob of files, a folder of Parquet files, or an open file.
        sheet: The workbook's sheet or R's data frame, by name or by number from 1.
        separator: The character between cells, or tab or space.
        decimal: The file's decimal mark; the other one then separates thousands.
        encoding: The text's encoding, if it is not UTF-8, UTF-16 or cp1252.
        header: The line that holds the column names, from 1; or 0 if there is none.
        names: Names for all the columns, in place of the file's.
        skip: Lines of the file to leave out, numbered from 1, such as a row of units.
        pad: Fill rows that have too few cells with missing values.
        na: Further cells that mean missing, such as -99.
        not_na: Cells that do not mean missing after all, such as NA for Namibia.
        text: Columns that hold labels, though they look like numbers or dates.
        numbers: Columns that hold numbers, though they look like codes: 007, or 12 p with a flag.
        dates: The order of day, month and year in dates such as 01/02/2024.
        row_names: Whether the first column names the rows. By default it does if it has no name,
            as does a saved index.
        keep_totals: Keep a row that looks like a total.
        value_labels: Read labelled codes from Stata, SPSS and SAS as factors.
        catalog: The SAS catalog of value labels, if it is not beside the data.

    Raises:
        AblineError: If the file cannot be read, or could be read in two ways.
    """
    table = _stored(**locals())
    columns = table.whole(table.names) if table.small else _gathered(table)
    ranked = [
        f"Polars has no ordered factors: in a formula, write ordered({name})." for name in table.ordered
    ]
    for note in [*table.notes, *ranked]:
        logging.getLogger("abline").warning("Note: %s", note)
    return pl.DataFrame(columns)


def scan(path: str | PathLike[str] | IO[Any], **options: Any) -> Source:
    """Open a file with reading options, to pass as any model's `data`.

    `ab.lm(formula, ab.scan(path))` is the same as `ab.lm(formula, path)`: a large file is streamed, only the
    formula's columns are interpreted, and the reader's notes are printed with the fit.

    Args:
        path: A file, a glob of files, a folder of Parquet files, or an open file.
        **options: The options of `read`.
    """
    return source_of(_stored(path, **options))


@long("Reading")
def _stored(path: Any, **options: Any) -> Stored:
    reading = Reading.of(options, read.__kwdefaults__ or {})
    require_polars("Reading a file")
    files, left_out = locate(path)
    (kind, file), *others = {file.kind(): file for file in files}.items()
    if others:
        raise AblineError(
            f"{file.name} is {kind}, but {others[0][1].name} is {others[0][0]}. Narrow the glob."
        )
    for name in set(reading.changed).difference(OPTIONS.get(kind, ())):
        raise AblineError(f"The option {name} does not apply to {file.name}, which is {kind}. Leave it out.")
    table: Stored
    if kind == "text" and any(size > SMALL_BYTES for size in accumulate(f.size(SMALL_BYTES) for f in files)):
        table = Streamed(files, reading)
    elif kind == "text":
        table = Loaded(files, reading, read_texts(files, reading))
    elif kind in LOADERS:
        table = Loaded(files, reading, (LOADERS[kind](file, reading) for file in files))
    elif kind in READERS:
        table = Labelled([read_labelled(file, kind, reading) for file in files], reading)
    elif kind in ("an R file", "an R workspace"):
        table = Columnar([read_r(file, kind, reading) for file in files], reading)
    else:
        table = Columnar([read_delta(file)] if kind == "a Delta table" else read_arrow(files, kind), reading)
    if left_out:
        table.remarks[f"Left out, as hidden or not Parquet: {listing(left_out, most=3)}."] = None
    return table


def _gathered(table: Stored) -> list[pl.Series]:
    parts, rows = [], 0
    with progress(table.name) as report:
        for part in table.parts(table.names):
            parts.append(part)
            rows += part.rows
            if len(parts) == 1:  # the first part shows about how long the table is
                expected = table.rows or round(rows / (part.done or 1))
                require_memory(expected, -(-len(table.names) // 2), "ab.read, unlike ab.scan,")
            report(rows, part.done)
    return joined(parts)
