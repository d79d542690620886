"""A command for each model family and each workflow."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import abline
from abline.cli import effects
from abline.cli.options import Several, options_of
from abline.data.read import read, scan
from abline.models.fit import Fit
from abline.present.output import output_path
from abline.present.text import printable
from abline.results.document import Document, Heading, Text
from abline.results.errors import AblineError, gathered_warnings
from abline.results.finding import Diagnosis, calls_for_the_shell
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import waiting
from abline.results.wording import flags

READING = "read_"  # marks the options that go to the file reader
FORMATS = ("text", "json", "csv", "markdown", "latex")


@dataclass(frozen=True, repr=False)
class Checked(Result):
    """A fit, and after it the concerns about it."""

    fit: Fit
    diagnosis: Diagnosis

    def document(self) -> Document:
        summary = self.fit.document()
        return Document(
            summary.title, [*summary.blocks, Heading("Checks:"), *self.diagnosis.concern_blocks()]
        )

    def main_table(self) -> Table:
        return self.fit.main_table()

    def to_dict(self) -> dict[str, Any]:
        content = self.fit.to_dict()
        content["notes"] += [f"{c.title}: {c.message} {c.advice}" for c in self.diagnosis.concerns]
        return content


def command(
    verb: str, summary: str, takes_formula: bool, is_model: bool, checked: str = "lm"
) -> click.Command:
    """`checked` is the model that the verb `check` fits."""
    function = getattr(abline, checked if verb == "check" else verb)
    target = click.Path(dir_okay=False, path_type=Path)
    parameters: list[click.Parameter] = [click.Argument(["formula"])] if takes_formula else []
    parameters += [click.Argument(["file"], type=click.Path(allow_dash=True, readable=False))]
    parameters += options_of(function, skip=1 + takes_formula)
    if is_model or verb == "check":
        rows = Several(click.IntRange(min=1), or_one=False)
        parameters.append(
            click.Option(["--without"], type=rows, help="Leave out these rows, numbered from 1.")
        )
    if is_model:
        parameters.append(
            click.Option(["--check/--no-check"], default=True, help="End with the concerns that check finds.")
        )
        parameters.append(click.Option(["--save"], type=target, help="Write the model, for abline predict."))
        parameters += effects.options()
    parameters += [
        click.Option(
            ["--format"], type=click.Choice(FORMATS), default="text", help="How to print the result."
        ),
        click.Option(["--plot"], type=target, help="Write the plot to a .png, .svg or .pdf file."),
        click.Option(["--plot-kind"], metavar="KIND", help="Which plot, where there are several."),
        click.Option(["--report"], type=target, help="Write a self-contained HTML page."),
        *options_of(read, skip=1, prefix=READING),
    ]

    def run(
        file: str, format: str, plot: Path | None, plot_kind: str | None, report: Path | None, **rest: Any
    ) -> None:
        given = {name: value for name, value in rest.items() if value is not None}
        reading = {
            name.removeprefix(READING): given.pop(name) for name in list(given) if name.startswith(READING)
        }
        formula, check = [given.pop("formula")] if takes_formula else [], given.pop("check", False)
        asked, model_file = effects.taken_from(given), given.pop("save", None)
        without = [row - 1 for row in given.pop("without", ())]
        if plot_kind and not plot:
            raise AblineError("--plot-kind needs --plot, with the file to draw in.")
        with waiting("Working"), gathered_warnings() as doubts, calls_for_the_shell([file, *flags(reading)]):
            source = scan(sys.stdin.buffer if file == "-" else file, **reading)
            for output in filter(None, (plot, report, model_file)):
                output_path(output)  # refused before the work, and before the other is written
            result = function(*formula, source, **given)
            if without:
                doubts.clear()  # those of the fit to all the rows
                result = result.without(without)
            if model_file:
                result.save(model_file)
            if asked:
                result = effects.effects_of(result, asked)
            shown = result.check() if verb == "check" else result
            if check and isinstance(result, Fit):
                shown = Checked(result, result.check())
            text = _formatted(shown, format)
            if plot:
                from abline.present.figure import save

                save(result.plot(*filter(None, [plot_kind])), plot)
            if report:
                result.report(report)
        click.echo(text, nl=not text.endswith("\n"))
        for note in _unsaid(shown, format, text, doubts):
            click.echo(f"Note: {printable(note)}", err=True)

    usage = "FILE is a table, a glob of tables, or - for standard input."
    return click.Command(
        verb, callback=run, params=parameters, help=f"{summary}\n\n{usage}", short_help=summary
    )


def _unsaid(shown: Result, format: str, text: str, doubts: Sequence[str]) -> list[str]:
    """The notes and warnings for which the output had no place."""
    if format == "csv":
        return list(dict.fromkeys([*_notes_of(shown), *doubts]))
    said = _letters(json.dumps(json.loads(text), ensure_ascii=False) if format == "json" else repr(shown))
    return [doubt for doubt in dict.fromkeys(doubts) if _letters(doubt) not in said]


def _notes_of(result: Result) -> Sequence[str]:
    if isinstance(result, Fit | Checked):
        return result.to_dict()["notes"]
    if isinstance(result, Table):
        return result.notes
    texts = [block for block in result.document().blocks if isinstance(block, Text)]
    return [block.text for block in texts if block.tone in ("note", "warning")]


def _letters(text: str) -> str:
    """Without line breaks, quotes and escapes, which differ between formats."""
    return re.sub(r"\W", "", text)


def _formatted(result: Result, format: str) -> str:
    return repr(result) if format == "text" else getattr(result, f"to_{format}")()
