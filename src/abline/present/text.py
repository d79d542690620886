"""Documents as plain text for a terminal."""

import re
import textwrap
import unicodedata

from abline.present.cells import PREFIXES, cells
from abline.present.spelling import backslashed, spelt_out
from abline.results.document import Block, Document, Heading, Text
from abline.results.table import Table

WIDTH = 100
# Control and bidirectional characters in users' text could rewrite the terminal.
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def to_text(document: Document) -> str:
    text, previous = _shown(document.title), None
    for block in document.blocks:
        text += ("" if not text else "\n" if _follows_closely(previous, block) else "\n\n") + _block(block)
        previous = block
    return text


def printable(text: str) -> str:
    return CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def _shown(text: str) -> str:
    return spelt_out(printable(text))


def _follows_closely(previous: Block | None, block: Block) -> bool:
    return isinstance(previous, Heading) or (isinstance(previous, Text) and isinstance(block, Text))


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return _shown(block.text)
    if isinstance(block, Table):
        return _table(block)
    if block.tone == "code":
        return textwrap.indent(backslashed(printable(block.text)), "    ")
    return _wrapped(PREFIXES.get(block.tone, "") + block.text)


def _wrapped(text: str) -> str:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(line) for line in _shown(text).split("\n"))


def _table(table: Table) -> str:
    laid = cells(table, abridged=True)
    rows = [[_shown(cell).replace("\n", "\\n") for cell in row] for row in [laid.header, *laid.rows]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = [f"{_shown(table.title)}:"] if table.title else []
    for row in rows:
        padded = [
            " " * (width - _width(cell)) + cell if right else cell + " " * (width - _width(cell))
            for cell, width, right in zip(row, widths, laid.numeric, strict=True)
        ]
        lines.append("  ".join(padded).rstrip())
    if laid.notes:
        lines += ["---", *map(_wrapped, laid.notes)]
    return "\n".join(lines)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
