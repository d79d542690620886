"""Documents as HTML fragments, for notebooks and pages."""

import html
import re

from abline.present.cells import PREFIXES, Cells, at_point, cells
from abline.present.direction import RIGHT_TO_LEFT
from abline.results.document import Block, Document, Heading
from abline.results.table import Numeral, Table

# A p-value, and a number that a browser would break at the minus of its exponent.
UNBROKEN = re.compile(r"\bp (?:=|&lt;) \d[\d.]*(?:e-\d+)?|\d[\d.]*e-\d+")


def escape(text: str) -> str:
    """For the content of an element."""
    return RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", html.escape(text))


def to_html(document: Document, abridged: bool = False) -> str:
    title = [f"<h3>{escape(document.title)}</h3>"] if document.title else []
    body = "\n".join([*title, *(block_html(block, abridged) for block in document.blocks)])
    # The extra classes stop a notebook from reading users' dollar signs as mathematics.
    return f'<div class="abline tex2jax_ignore mathjax_ignore">\n{body}\n</div>\n'


def block_html(block: Block, abridged: bool = False) -> str:
    if isinstance(block, Heading):
        return f"<h4>{escape(block.text)}</h4>"
    if isinstance(block, Table):
        return _table(block, abridged)
    if block.tone == "code":
        return f"<pre><code>{escape(block.text)}</code></pre>"
    text = escape(PREFIXES.get(block.tone, "") + block.text).replace("\n", "<br>")
    text = UNBROKEN.sub(r'<span style="white-space:nowrap">\g<0></span>', text)
    return f'<p class="{block.tone}">{text}</p>'


def _table(table: Table, abridged: bool) -> str:
    laid = cells(table, abridged)

    widths = [laid.widths(place) for place in range(len(laid.header))]
    pairs = zip(laid.ragged, laid.numeric, strict=True)
    sides = ["center" if ragged else "right" if numeric else "left" for ragged, numeric in pairs]

    kinds = ["numbers" if numeric else "words" for numeric in laid.numeric]
    starts = [f'class="{kind}" style="text-align:{side}' for kind, side in zip(kinds, sides, strict=True)]

    def content(place: int, text: str) -> str:
        if not (laid.ragged[place] and isinstance(text, Numeral)):
            return escape(text)
        return "".join(map(_box, at_point(text), widths[place], ("right", "left")))

    def row(tag: str, texts: list[str], ruled: bool = False) -> str:
        rule = ";border-top:1px solid" if ruled else ""
        items = (
            f'<{tag} {starts[place]}{rule}">{content(place, text)}</{tag}>'
            for place, text in enumerate(texts)
        )
        return f"<tr>{''.join(items)}</tr>"

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    body = "\n".join(row("td", texts, place in laid.rules) for place, texts in enumerate(laid.rows))
    notes = "".join(f'\n<p class="aside">{escape(note)}</p>' for note in laid.notes)
    grid = f"<table>{caption}\n<thead>{row('th', laid.header)}</thead>\n<tbody>\n{body}\n</tbody></table>"
    return f'<div class="table" style="overflow-x:auto;--characters:{_characters(laid)}">{grid}</div>{notes}'


def _characters(laid: Cells) -> int:
    """The least width of a table, from which a page chooses the size of its type. Only words wrap."""
    total = 0
    for place, header in enumerate(laid.header):
        column = laid.column(place)
        pieces = column if laid.numeric[place] else [word for text in column for word in text.split()]
        total += max([sum(laid.widths(place)), *map(len, pieces), *map(len, header.split())]) + 2
    return total


def _box(text: str, width: int, side: str) -> str:
    return f'<span style="display:inline-block;min-width:{width}ch;text-align:{side}">{escape(text)}</span>'
