"""`abline predict`: a saved model's predictions for a file, a chunk at a time."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np
import polars as pl
from click.core import ParameterSource

from abline.cli.options import Several, options_of
from abline.data.columns import Chunk, Column, Numbers
from abline.data.inputs import remember
from abline.data.read import read, scan
from abline.data.source import Source
from abline.models.fit import Fit
from abline.models.prediction import predictor_of
from abline.present.frames import csv_pieces, parquet_pieces
from abline.present.output import output_path, write_whole
from abline.present.text import printable
from abline.results.errors import AblineError, gathered_warnings
from abline.results.wording import count
from abline.saved.fit import SavedPool, members
from abline.saved.loading import load

READING = "read_"
WRITERS = {".csv": csv_pieces, ".parquet": parquet_pieces}
MOST_NOTES = 10


class Piece(Source):
    """One chunk as a table of its own, whose rows keep their names in the whole."""

    def __init__(self, chunk: Chunk, whole: Source) -> None:
        self.chunk, self.whole, self.names = chunk, whole, list(chunk.columns)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        yield Chunk({name: self.chunk.columns[name] for name in names}, 0, self.chunk.size)

    def row_labels(self, positions: Sequence[int]) -> list[str]:
        return self.whole.row_names([self.chunk.start + position for position in positions])


@dataclass
class Scoring:
    """The options of the verb, and what it has to say afterwards."""

    fit: Fit
    interval: Any
    level: float
    original_scale: bool
    population: bool
    weights: str | None
    keep: Sequence[str]
    notes: list[str] = field(default_factory=list)
    blank: int = 0

    def frames(self, source: Source) -> Iterator[pl.DataFrame]:
        new_row = self.interval == "prediction"
        needs = [predictor_of(own).targeting(self.population, new_row).needs for own in members(self.fit)]
        names = [*(name for own in needs for name in own.columns), *self.keep, *filter(None, [self.weights])]
        source.require(names)
        if clash := next((name for name in self.keep if name in self.headings), None):
            raise AblineError(f"--keep {clash} would share its name with a column of predictions. Rename it.")
        calls = {call.function for own in needs for node in own.variables.values() for call in node.calls}
        for chunk in source.chunks(list(dict.fromkeys(names))):
            if chunk.start and "seq_along" in calls:
                raise AblineError(
                    "seq_along numbers the rows of a whole table. Predict so long a one in Python."
                )
            with gathered_warnings() as doubts:
                values = (
                    self._values(Piece(chunk, source)) if chunk.size else np.zeros((0, len(self.headings)))
                )
            rows = f"In rows {chunk.start + 1:,} to {chunk.start + chunk.size:,}"
            self.notes += [f"{rows}: {doubt}" for doubt in doubts]
            self.blank += int(np.isnan(values).any(axis=1).sum())
            kept = [_series(name, chunk.columns[name]) for name in dict.fromkeys(self.keep)]
            pairs = zip(self.headings, values.T, strict=True)
            yield pl.DataFrame([*kept, *(pl.Series(name, own, nan_to_null=True) for name, own in pairs)])

    @property
    def headings(self) -> list[str]:
        outcomes = predictor_of(self.fit.fits[0] if isinstance(self.fit, SavedPool) else self.fit).outcomes
        names = ["estimate", "lower", "upper"] if self.interval else ["estimate"]
        return [f"{name}_{outcome}" for outcome in outcomes for name in names] or names

    def _values(self, rows: Piece) -> np.ndarray:
        options = {"original_scale": self.original_scale, "population": self.population}
        if not self.interval:
            return self.fit.predict(rows, **options).reshape(rows.chunk.size, -1)
        table = self.fit.interval(rows, self.interval, self.level, self.weights, **options)
        return np.column_stack([table[name] for name in ("estimate", "lower", "upper")]).reshape(
            rows.chunk.size, -1
        )


def _series(name: str, column: Column) -> pl.Series:
    if not isinstance(column, Numbers) or column.unit != "number":
        return pl.Series(name, column.as_labels().texts().tolist(), dtype=pl.String)
    series = pl.Series(name, column.stored, nan_to_null=True)
    return series if column.absent is None else series.scatter(np.flatnonzero(column.absent), None)


def run(model: Path, file: str, output: Path | None, **options: Any) -> None:
    reading = {
        name.removeprefix(READING): options.pop(name) for name in list(options) if name.startswith(READING)
    }
    options["keep"] = options["keep"] or ()
    if output and output.suffix.lower() not in WRITERS:
        raise AblineError(f"--output must end in .csv or .parquet, and {str(output)!r} does not.")
    if options["weights"] and options["interval"] != "prediction":
        raise AblineError("--weights is for --interval prediction.")
    given_level = click.get_current_context().get_parameter_source("level") is ParameterSource.COMMANDLINE
    if given_level and not options["interval"]:
        raise AblineError("--level is for --interval. Add --interval confidence or --interval prediction.")
    with gathered_warnings() as doubts:
        scoring = Scoring(load(model), **options)
        remember(model)
        given = {name: value for name, value in reading.items() if value is not None}
        source = scan(sys.stdin.buffer if file == "-" else file, **given)
    if output:
        write_whole(output_path(output), WRITERS[output.suffix.lower()](scoring.frames(source)))
    else:
        for piece in csv_pieces(scoring.frames(source)):
            click.echo(piece, nl=False)
    notes = [*doubts, *source.notes, *scoring.notes[:MOST_NOTES]]
    if more := scoring.notes[MOST_NOTES:]:
        notes.append(f"{count(len(more), 'further warning is', 'further warnings are')} not shown.")
    if scoring.blank:
        notes.append(
            f"{count(scoring.blank, 'row has', 'rows have')} empty cells: missing, withheld or not estimable."
        )
    for note in dict.fromkeys(notes):
        click.echo(f"Note: {printable(note)}", err=True)


def command(summary: str) -> click.Command:
    path = click.Path(dir_okay=False, readable=False, path_type=Path)
    parameters = [
        click.Argument(["model"], type=path),
        click.Argument(["file"], type=click.Path(allow_dash=True, readable=False)),
        click.Option(
            ["--output", "-o"], type=path, help="Write a .csv or .parquet file, rather than print CSV."
        ),
        click.Option(
            ["--interval"],
            type=click.Choice(["confidence", "prediction"]),
            help="Add the ends of an interval: for the mean, or for a new observation.",
        ),
        click.Option(["--level"], default=0.95, show_default=True, help="The coverage of the intervals."),
        click.Option(
            ["--keep"], type=Several(click.STRING, or_one=False), help="Columns to copy, such as an id."
        ),
        click.Option(["--original-scale"], is_flag=True, help="Undo a logarithm or root of the response."),
        click.Option(
            ["--population"], is_flag=True, help="In a mixed model, predict the mean over all groups."
        ),
        click.Option(["--weights"], help="The column of the new rows' weights, for prediction intervals."),
        *options_of(read, skip=1, prefix=READING),
    ]
    usage = "MODEL is a file from --save. FILE is a table, a glob of tables, or - for standard input."
    return click.Command(
        "predict", callback=run, params=parameters, help=f"{summary}\n\n{usage}", short_help=summary
    )
