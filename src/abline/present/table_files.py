"""A table as a file, in the format that its name ends in."""

from collections.abc import Callable
from html import escape
from os import PathLike
from pathlib import Path

from abline.present.latex import latex_file
from abline.present.office import excel_file, word_file
from abline.present.output import output_path, write_whole
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import listing

STYLE = (
    "table{border-collapse:collapse;border-block:2px solid}th{border-bottom:1px solid}"
    "th,td{padding:.1em .7em;white-space:nowrap}caption{font-weight:bold}.aside{font-size:85%;margin:.3em 0}"
)


def _html_file(table: Table) -> str:
    head = f'<meta charset="utf-8">\n<title>{escape(table.title or "Table")}</title>\n<style>{STYLE}</style>'
    return f"<!doctype html>\n{head}\n{table.to_html()}"


FORMATS: dict[str, Callable[[Table], str | bytes]] = {
    ".tex": latex_file,
    ".md": Table.to_markdown,
    ".html": _html_file,
    ".csv": Table.to_csv,
    ".docx": word_file,
    ".xlsx": excel_file,
}


def save_table(table: Table, path: str | PathLike[str]) -> Path:
    ending = output_path(path).suffix.lower()
    if ending not in FORMATS:
        raise AblineError(
            f"The name of a table's file must end in {listing(FORMATS, last='or')}: {str(path)!r}."
        )
    if not table.columns:
        raise AblineError("The table has no columns, so there is nothing to save.")
    content = FORMATS[ending](table)
    return write_whole(path, content.encode() if isinstance(content, str) else content)
