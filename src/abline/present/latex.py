"""Documents as LaTeX fragments. Tables need the booktabs package."""

from abline.present.cells import PREFIXES, cells
from abline.present.text import printable
from abline.results.document import Block, Document, Heading
from abline.results.table import Table

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # after \\ or a rule these would be options
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"−": "$-$", "≤": r"$\le$", "≥": r"$\ge$", "√": r"$\surd$", "∞": r"$\infty$", "χ": r"$\chi$"}
    | {"σ": r"$\sigma$", "λ": r"$\lambda$", "τ": r"$\tau$", "ρ": r"$\rho$", "θ": r"$\theta$"}
)


def to_latex(document: Document) -> str:
    title = [rf"\subsection*{{{_escaped(document.title)}}}"] if document.title else []
    return "\n\n".join([*title, *map(_block, document.blocks)]) + "\n"


def _escaped(text: str) -> str:
    return printable(text).translate(ESCAPES)


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return rf"\subsubsection*{{{_escaped(block.text)}}}"
    if isinstance(block, Table):
        return _table(block)
    lines = (PREFIXES.get(block.tone, "") + block.text).split("\n")
    text = " \\\\\n".join(_escaped(line) for line in lines if line.strip())
    return rf"\texttt{{{text}}}" if block.tone == "code" else text


def _table(table: Table) -> str:
    laid = cells(table)
    header, *rows = [" & ".join(map(_escaped, row)) + r" \\" for row in [laid.header, *laid.rows]]
    alignment = "".join("r" if right else "l" for right in laid.numeric)
    grid = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    title = [rf"\textbf{{{_escaped(table.title)}}}"] if table.title else []
    return "\n\n".join([*title, "\n".join([*grid, r"\end{tabular}"]), *map(_escaped, laid.notes)])
