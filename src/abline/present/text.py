"""Documents as plain text for a terminal."""

import re
import textwrap
import unicodedata

from abline.present.cells import PREFIXES, Cells, at_point, cells
from abline.present.spelling import backslashed, spelt_out
from abline.results.document import Block, Document, Heading, Text
from abline.results.table import Numeral, Table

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
    columns = [_column(laid, place) for place in range(len(laid.header))]
    rows = list(zip(*columns, strict=True))
    widths = [max(map(_width, column)) for column in columns]
    lines = [f"{_shown(table.title)}:"] if table.title else []
    for place, row in enumerate(rows, start=-1):
        if place in laid.rules:
            lines.append("-" * (sum(widths) + 2 * (len(widths) - 1)))
        padded = [
            " " * (width - _width(cell)) + cell if right else cell + " " * (width - _width(cell))
            for cell, width, right in zip(row, widths, laid.numeric, strict=True)
        ]
        lines.append("  ".join(padded).rstrip())
    if laid.notes:
        lines += ["---", *map(_wrapped, laid.notes)]
    return "\n".join(lines)


def _column(laid: Cells, place: int) -> list[str]:
    """The heading and the cells. In a ragged column, words are centred and decimal points line up."""
    given = [laid.header[place], *laid.column(place)]
    texts = [_shown(cell).replace("\n", "\\n") for cell in given]
    if not laid.ragged[place]:
        return texts
    before, after = laid.widths(place)
    for row, cell in enumerate(given):
        if isinstance(cell, Numeral):
            whole, rest = at_point(cell)
            texts[row] = whole.rjust(before) + rest.ljust(after)
    width = max(map(_width, texts))
    return [text + " " * ((width - _width(text)) // 2) for text in texts]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
