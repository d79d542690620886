"""Documents as LaTeX fragments. Tables need the booktabs package."""

from abline.present.cells import PREFIXES, cells
from abline.present.tex_text import escaped
from abline.results.document import Block, Document, Heading
from abline.results.table import Table


def to_latex(document: Document) -> str:
    title = [rf"\subsection*{{{escaped(document.title)}}}"] if document.title else []
    return "\n\n".join([*title, *map(_block, document.blocks)]) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return rf"\subsubsection*{{{escaped(block.text)}}}"
    if isinstance(block, Table):
        return _table(block)
    lines = (PREFIXES.get(block.tone, "") + block.text).split("\n")
    text = " \\\\\n".join(escaped(line) for line in lines if line.strip())
    return rf"\texttt{{{text}}}" if block.tone == "code" else text


def _table(table: Table) -> str:
    laid = cells(table)
    header, *rows = [" & ".join(map(escaped, row)) + r" \\" for row in [laid.header, *laid.rows]]
    alignment = "".join("r" if right else "l" for right in laid.numeric)
    grid = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    title = [rf"\textbf{{{escaped(table.title)}}}"] if table.title else []
    return "\n\n".join([*title, "\n".join([*grid, r"\end{tabular}"]), *map(escaped, laid.notes)])
