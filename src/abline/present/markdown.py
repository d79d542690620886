"""Documents as GitHub-flavoured Markdown."""

import re
import textwrap

from abline.present.cells import PREFIXES, cells
from abline.present.text import printable
from abline.results.document import Block, Document, Heading
from abline.results.table import Table

# An underscore inside a word is not markup, and is common in names.
INLINE = re.compile(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])")
LINE_START = re.compile(r"^\s*(\d*)([-+=]|(?<=\d)[.)](?=\s))")


def to_markdown(document: Document) -> str:
    title = [f"## {_inline(document.title)}"] if document.title else []
    return "\n\n".join([*title, *map(_block, document.blocks)]) + "\n"


def _inline(text: str) -> str:
    return INLINE.sub(r"\\\g<0>", printable(text)).replace("\n", " ")


def _paragraph(text: str) -> str:
    return "  \n".join(LINE_START.sub(r"\1\\\2", _inline(line.strip())) for line in text.split("\n"))


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {_inline(block.text)}"
    if isinstance(block, Table):
        return _table(block)
    if block.tone == "code":
        return textwrap.indent(printable(block.text), "    ")
    return _paragraph(PREFIXES.get(block.tone, "") + block.text)


def _table(table: Table) -> str:
    laid = cells(table)
    rule = ["---:" if right else ":---" for right in laid.numeric]
    header, *rows = [[_inline(cell) for cell in row] for row in [laid.header, *laid.rows]]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
    title = [f"**{_inline(table.title.strip())}**"] if table.title else []
    return "\n\n".join([*title, grid, *map(_paragraph, laid.notes)])
