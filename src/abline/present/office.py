"""A table as a Word document or an Excel workbook."""

import io
import re
from collections import Counter
from typing import Any

from abline.present.cells import Cells, at_point, cells
from abline.present.text import printable
from abline.results.errors import AblineError, require_package
from abline.results.table import Numeral, Table

WORD_COLUMNS, WORD_CELLS = 63, 100_000
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
CHARACTER, PADDING, MARGIN = 5.5, 12, 72  # points, in Word's type of 10 points
WIDEST = 60  # characters; a longer label wraps
FIGURES = re.compile(r"(\(?)-?\d+(\.\d+)?(e[-+]\d+)?(\)?\**)")


def word_file(table: Table) -> bytes:
    """Ruled above and below, as in a journal, with decimal tabs."""
    docx = require_package("docx", "A Word file", "office")
    if len(table) * len(table.columns) > WORD_CELLS or len((laid := cells(table)).header) > WORD_COLUMNS:
        raise AblineError(
            f"A Word table can have {WORD_COLUMNS} columns and {WORD_CELLS:,} cells, but this has "
            f"{len(table.columns):,} columns of {len(table):,} rows. Save it as .xlsx or .csv."
        )
    points, document = docx.shared.Pt, docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Times New Roman", points(10)
    normal.paragraph_format.space_after, normal.paragraph_format.line_spacing = points(1), 1
    widths = [CHARACTER * characters + PADDING for characters in _characters(laid)]
    page = document.sections[0]
    page.left_margin = page.right_margin = points(MARGIN)
    if points(sum(widths) + 2 * MARGIN) > page.page_width:
        page.orientation = docx.enum.section.WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    if table.title:
        document.add_paragraph().add_run(printable(table.title)).bold = True
    grid = document.add_table(0, len(widths))
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = points(width)
    # Where each column's decimal point stands, so that its numbers are centred together.
    sizes = map(laid.widths, range(len(widths)))
    tabs = [(width - PADDING + CHARACTER * (a - b)) / 2 for width, (a, b) in zip(widths, sizes, strict=True)]
    for place, texts in enumerate([laid.header, *laid.rows], start=-1):
        row = grid.add_row()
        if place < 0:
            row._tr.get_or_add_trPr().append(docx.oxml.OxmlElement("w:tblHeader"))
        for cell, text, numeric, tab in zip(row.cells, texts, laid.numeric, tabs, strict=True):
            paragraph = cell.paragraphs[0]
            if numeric and isinstance(text, Numeral):
                # Word aligns a cell on its decimal tab without a tab character.
                paragraph.paragraph_format.tab_stops.add_tab_stop(
                    points(tab), docx.enum.text.WD_TAB_ALIGNMENT.DECIMAL
                )
            elif numeric:
                paragraph.alignment = docx.enum.text.WD_ALIGN_PARAGRAPH.CENTER
            paragraph.add_run(printable(text))
            if sides := _ruled_sides(laid, place):
                borders = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
                xml = f"<w:tcBorders {docx.oxml.ns.nsdecls('w')}>{borders}</w:tcBorders>"
                cell._tc.get_or_add_tcPr().append(docx.oxml.parse_xml(xml))
    for note in laid.notes:
        document.add_paragraph().add_run(printable(note)).font.size = points(8)
    document.save(out := io.BytesIO())
    return out.getvalue()


def excel_file(table: Table) -> bytes:
    """Headings come first. Each number has all its digits, and a format that shows it as printed."""
    xlsxwriter = require_package("xlsxwriter", "An Excel file", "office")
    if len(table) + len(table.notes) + 4 > EXCEL_ROWS or len(table.columns) + 2 > EXCEL_COLUMNS:
        raise AblineError(
            f"A sheet has {EXCEL_ROWS:,} rows and {EXCEL_COLUMNS:,} columns, too few for {len(table):,} rows "
            f"of {len(table.columns):,} columns and their headings. Save the table as .csv."
        )
    laid, out = cells(table), io.BytesIO()
    book = xlsxwriter.Workbook(out, {"in_memory": True})
    sheet = book.add_worksheet("Table")
    formats: dict[tuple, Any] = {}

    def write(row: int, column: int, text: str, **style: object) -> None:
        if (key := tuple(style.items())) not in formats:
            formats[key] = book.add_format(style)
        if isinstance(text, Numeral):
            sheet.write_number(row, column, text.value, formats[key])
        elif len(text) > EXCEL_CHARACTERS:
            raise AblineError(f"A cell holds {EXCEL_CHARACTERS:,} characters, but {text[:20]!r}… has more.")
        elif text:
            sheet.write_string(row, column, text, formats[key])
        else:
            sheet.write_blank(row, column, None, formats[key])

    for column, characters in enumerate(_characters(laid)):
        sheet.set_column(column, column, characters + 3)
        ragged = laid.ragged[column]
        room: Counter[str] = Counter()
        for cell in laid.column(column) if ragged else ():
            room |= _tail(cell)
        side = "center" if ragged else "right" if laid.numeric[column] else "left"
        for place, text in enumerate([laid.header[column], *laid.column(column)], start=-1):
            style: dict[str, object] = {"bold": place < 0, **dict.fromkeys(_ruled_sides(laid, place), 1)}
            if isinstance(text, Numeral):
                style["num_format"] = _number_format(text, room)
            else:
                style["align"] = side
            write(place + 1, column, "" if text == "NaN" and laid.numeric[column] else text, **style)
    for row, note in enumerate(filter(None, [table.title, *laid.notes]), start=len(laid.rows) + 2):
        write(row, 0, note)
    sheet.freeze_panes(1, 0)
    book.close()
    return out.getvalue()


def _number_format(numeral: Numeral, room: Counter[str]) -> str:
    """Excel's code for a number written so, padded to the width of the characters in `room`."""
    parts = FIGURES.fullmatch(numeral)
    if not parts:  # a p-value below what is printed
        return "0.00E+00"
    opening, decimals, exponent, closing = parts.groups("")
    digits = "0" + re.sub(r"\d", "0", decimals) + ("E+00" if exponent else "")
    before, behind = ("".join(f"\\{sign}" for sign in signs) for signs in (opening, closing))
    return before + digits + behind + "".join(f"_{sign}" for sign in (room - _tail(numeral)).elements())


def _tail(cell: str) -> Counter[str]:
    """A number's characters from the decimal point on. All digits are equally wide."""
    return Counter(re.sub(r"\d", "0", at_point(cell)[1]) if isinstance(cell, Numeral) else "")


def _characters(laid: Cells) -> list[int]:
    """How wide each column must be."""
    return [
        min(max(len(name), sum(laid.widths(place)), *map(len, laid.column(place))), WIDEST)
        for place, name in enumerate(laid.header)
    ]


def _ruled_sides(laid: Cells, place: int) -> list[str]:
    """Of a row of the body, or of the headings at −1."""
    ruled = {"top": place < 0 or place in laid.rules, "bottom": place in (-1, len(laid.rows) - 1)}
    return [side for side, has_rule in ruled.items() if has_rule]
