"""Documents as HTML fragments, for notebooks and pages."""

from html import escape

from abline.present.cells import PREFIXES, cells
from abline.results.document import Block, Document, Heading
from abline.results.table import Table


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
    return f'<p class="{block.tone}">{text}</p>'


def _table(table: Table, abridged: bool) -> str:
    laid = cells(table, abridged)

    def row(tag: str, texts: list[str]) -> str:
        sides = ("right" if right else "left" for right in laid.numeric)
        pairs = zip(texts, sides, strict=True)
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:{s}">{escape(t)}</{tag}>' for t, s in pairs) + "</tr>"
        )

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    body = "\n".join(row("td", texts) for texts in laid.rows)
    notes = "".join(f'\n<p class="aside">{escape(note)}</p>' for note in laid.notes)
    grid = f"<table>{caption}\n<thead>{row('th', laid.header)}</thead>\n<tbody>\n{body}\n</tbody></table>"
    return f'<div style="overflow-x:auto">{grid}</div>{notes}'
