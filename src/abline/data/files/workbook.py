"""A sheet of an Excel or OpenDocument workbook, as cells."""

from __future__ import annotations

import io
import re
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from abline.data.files.cells import Cells, spelt
from abline.data.files.file import File, explaining
from abline.data.files.header import SAMPLE_ROWS, VALUE, Header, Record, find_header, footnotes
from abline.data.files.options import Reading, chosen, option
from abline.results.wording import count, listing

ABOUT = (
    r"(?i)(read.?me|notes?|info(rmation)?|about|cover|contents|instructions|legend|meta.?data|code.?book)\b"
)
DAY_ZERO = datetime(1899, 12, 31)


def read_sheet(file: File, reading: Reading) -> tuple[Header, Cells]:
    content = io.BytesIO(file.start())
    with explaining(file.name, CalamineError, mend="If it is a workbook, save it again."):
        book = CalamineWorkbook.from_filelike(content)
        names, name = book.sheet_names, _likeliest(book) if reading.sheet is None else reading.sheet
        sheet = book.get_sheet_by_name(chosen(names, name, file.name, "sheet"))
        grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    place, notes = file.name if len(names) == 1 else f"{file.name} (sheet {sheet.name})", []
    if reading.sheet is None and (others := [other for other in names if other != sheet.name]):
        notes.append(
            f"Read the sheet {sheet.name!r}, not {listing(map(repr, others), last='or')}. For another, use "
            f"{option('sheet', others[0])}."
        )
    errors, formulas = _valueless(content, names.index(sheet.name))
    if errors:
        notes.append(f"Read {count(len(errors), 'error cell')} as missing: {listing(errors, most=3)}.")
    width = max([len(row) for row in grid[:1]] + [column + 1 for _, column in formulas], default=0)
    grid += [[] for _ in range(len(grid), max((row + 1 for row, _ in formulas), default=0))]
    grid = [row + [""] * (width - len(row)) for row in grid]
    for (row, column), address in formulas.items():
        grid[row][column] = f"the formula in {address}"
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in range(top + 1, min(bottom + 1, len(grid))) if left < width else ():
            grid[row][left] = grid[top][left]
    used = [column for column in range(width) if any(row[column] != "" for row in grid)]
    rows = {line: [row[column] for column in used] for line, row in enumerate(grid, 1)}
    lines = [n for n, row in rows.items() if n not in reading.skip and any(str(cell).strip() for cell in row)]

    def records(some: list[int]) -> list[Record]:
        return [Record(line, line, list(map(spelt, rows[line]))) for line in some]

    header = find_header(records(lines[: SAMPLE_ROWS + (reading.header or 0)]), reading, place, "row")
    lines = [line for line in lines if line > header.lines]
    end, below = footnotes(records(lines[-SAMPLE_ROWS:]), header, reading, "row")
    lines = [line for line in lines if line < end]
    if blank := len(set(range(header.lines + 1, max(lines, default=0))) - {*lines, *reading.skip}):
        below.append(f"Skipped {count(blank, 'blank row')}.")
    columns = [_with_durations([rows[line][k] for line in lines]) for k in range(len(used))]
    seconds = [[v.total_seconds() if isinstance(v, timedelta) else v for v in column] for column in columns]
    cells, kept = Cells.of_values(seconds, lines, place, "row"), set(lines)
    cells.durations.update(k for k, column in enumerate(columns) if timedelta in map(type, column))
    for k in cells.durations:
        if plain := [row for row, value in enumerate(columns[k]) if type(value) in (int, float) and value]:
            cells.faults[k] = (
                f"A column of times has the plain number {spelt(columns[k][plain[0]])} in "
                f"{cells.place(plain[0])}, whose unit is unknown. Give all its cells one format."
            )
    for (row, column), address in reversed(formulas.items()):
        if row + 1 in kept:
            cells.faults[used.index(column)] = (
                f"Cell {address} of {place} holds a formula whose value was never saved. Open the workbook "
                "in a spreadsheet program, recalculate it and save it."
            )
    padded = header.names + [""] * (len(used) - len(header.names))
    return header._replace(names=padded, notes=notes + header.notes + below), cells


def _likeliest(book: CalamineWorkbook) -> str:
    """The first visible sheet that has rows of numbers, and is not named as notes about the data are."""

    def merit(about: Any) -> tuple[bool, bool, bool]:
        top = book.get_sheet_by_name(about.name).to_python(nrows=SAMPLE_ROWS)
        rows = [cells for row in top if any(cells := list(map(spelt, row)))]
        with_values = sum(any(map(VALUE.fullmatch, cells)) for cells in rows)
        is_table = with_values > 2 and 2 * with_values > len(rows)
        return (
            about.visible == SheetVisibleEnum.Visible and bool(rows),
            not re.match(ABOUT, about.name),
            is_table,
        )

    sheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    return max(sheets, key=merit).name if len(sheets) > 1 else (sheets or book.sheets_metadata)[0].name


def _valueless(content: io.BytesIO, number: int) -> tuple[list[str], dict[tuple[int, int], str]]:
    """Error cells, and formulas that were never calculated. The library gives both as empty, or as 0."""
    archive = ZipFile(content) if is_zipfile(content) else None
    if archive is None or "xl/workbook.xml" not in archive.namelist():
        return [], {}
    book, links = (archive.read(f"xl/{part}") for part in ("workbook.xml", "_rels/workbook.xml.rels"))
    sheet = ElementTree.fromstring(book).findall(".//{*}sheet")[number]
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in ElementTree.fromstring(links) if each.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    cells = ElementTree.fromstring(xml).findall(".//{*}c[@r]") if re.search(rb'[<:]f[ >]|t="e"', xml) else []
    errors = [f"{cell.findtext('{*}v')} in {cell.get('r')}" for cell in cells if cell.get("t") == "e"]
    values = {
        c.attrib["r"]: c.findtext("{*}v") or c.get("t") == "str" for c in cells if c.find("{*}f") is not None
    }
    stand_ins = b'fullCalcOnLoad="1"' in book and set(values.values()) == {"0"}  # as XlsxWriter saves them
    return errors, {_place(address): address for address, value in values.items() if stand_ins or not value}


def _place(address: str) -> tuple[int, int]:
    letters = address.rstrip("0123456789")
    column = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(address[len(letters) :]) - 1, column - 1


def _with_durations(values: list[Any]) -> list[Any]:
    """Times are durations too. Under a format such as h:mm, a day or more comes as a date in 1900."""
    early = all((value.year, value.month) < (1900, 3) for value in values if isinstance(value, date))

    def duration(value: Any) -> Any:
        if isinstance(value, time):
            return datetime.combine(DAY_ZERO, value) - DAY_ZERO
        if early and isinstance(value, date):
            return datetime.fromisoformat(value.isoformat()) - DAY_ZERO
        return value

    return list(map(duration, values))
