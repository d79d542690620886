"""Documents as LaTeX fragments. Tables need the booktabs package."""

from abline.present.cells import PREFIXES, Cells, at_point, cells
from abline.present.tex_text import escaped
from abline.results.document import Block, Document, Heading
from abline.results.table import Numeral, Table

ROWS_A_PAGE = 45
PAPER_WIDTH, CHARACTER_WIDTH = 210, 1.8  # millimetres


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


def latex_file(table: Table) -> str:
    """A file that compiles by itself, and that a paper can `\\input`."""
    laid = cells(table)
    long = len(laid.rows) > ROWS_A_PAGE
    packages = "booktabs,longtable" if long else "booktabs"
    characters = sum(max(map(len, [name, *laid.column(k)])) + 3 for k, name in enumerate(laid.header))
    paper = max(PAPER_WIDTH, round(characters * CHARACTER_WIDTH) + 40)
    lines = [
        rf"% Compile this file, or \input it in a document that has \usepackage{{{packages}}}.",
        r"\expandafter\ifx\csname @nodocument\endcsname\relax\else % no document has begun",
        rf"  \documentclass{{article}}\usepackage{{{packages}}}",
        rf"  \usepackage[paperwidth={paper}mm,paperheight=297mm,margin=20mm]{{geometry}}",
        r"  \pagestyle{empty}\def\ablineend{\end{document}}\begin{document}",
        r"\fi",
        r"\begingroup\centering",
        *_title(table),
        _grid(laid, "longtable" if long else "tabular"),
        r"\par\smallskip\footnotesize\raggedright",
        *(rf"{escaped(note)}\par" for note in laid.notes),
        r"\endgroup",
        r"\csname ablineend\endcsname",
    ]
    return "\n".join(lines) + "\n"


def _table(table: Table) -> str:
    laid = cells(table)
    return "\n\n".join([*_title(table), _grid(laid, "tabular"), *map(escaped, laid.notes)])


def _title(table: Table) -> list[str]:
    return [rf"\textbf{{{escaped(table.title)}}}\par\smallskip"] if table.title else []


def _grid(laid: Cells, environment: str) -> str:
    columns = [_column(laid, place) for place in range(len(laid.header))]
    header, *rows = [" & ".join(row) + r" \\" for row in zip(*(c[1] for c in columns), strict=True)] or [""]
    lines = [
        rf"\begin{{{environment}}}{{{''.join(c[0] for c in columns)}}}",
        r"\toprule",
        header,
        r"\midrule",
    ]
    if environment == "longtable":
        lines.append(r"\endhead")
    for place, row in enumerate(rows):
        lines += [r"\midrule", row] if place in laid.rules else [row]
    return "\n".join([*lines, r"\bottomrule", rf"\end{{{environment}}}"])


def _column(laid: Cells, place: int) -> tuple[str, list[str]]:
    """Its alignment, and its heading and cells. Unequal decimals make it two that meet at the point."""
    given = [laid.header[place], *laid.column(place)]
    parts = {row: at_point(cell) for row, cell in enumerate(given) if isinstance(cell, Numeral)}
    if not laid.numeric[place]:
        return "l", [escaped(cell) for cell in given]
    if not laid.ragged[place] and len({len(rest) for _, rest in parts.values()}) <= 1:
        return "r", [_number(cell) if row in parts else escaped(cell) for row, cell in enumerate(given)]
    texts = [rf"\multicolumn{{2}}{{c}}{{{escaped(cell)}}}" if cell else "&" for cell in given]
    for row, (whole, rest) in parts.items():
        texts[row] = f"{_number(whole)}&{_number(rest)}"
    # TeX gives all the room that a wide heading needs to the right half, so the left half asks for its share.
    if (spare := max(map(len, given)) - sum(laid.widths(place))) > 0:
        widest = max(parts, key=lambda row: len(parts[row][0]))
        texts[widest] = rf"\hspace{{{spare / 4:g}em}}{texts[widest]}"
    return "r@{}l", texts


def _number(text: str) -> str:
    digits = text.rstrip("*")
    stars = text.removeprefix(digits)
    return escaped(digits.replace("-", "−")) + (f"$^{{{stars}}}$" if stars else "")
