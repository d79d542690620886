"""A JSON file, as cells."""

import json
from codecs import BOM_UTF8

from abline.data.files.cells import Cells
from abline.data.files.file import File
from abline.data.files.header import Header
from abline.data.files.options import Reading
from abline.results.errors import AblineError


def read_json(file: File, reading: Reading) -> tuple[Header, Cells]:
    """Records in a list, under one key or one a line; or columns, as lists or as pandas saves them."""
    content, notes = file.start().removeprefix(BOM_UTF8), []
    try:
        try:
            found = json.loads(content)
        except json.JSONDecodeError:
            found = json.loads(b"[%b]" % b",".join(line for line in content.splitlines() if line.strip()))
    except (ValueError, RecursionError):
        raise AblineError(f"{file.name} starts as JSON does, but is not valid JSON.") from None
    if isinstance(found, dict):
        lists = [key for key, value in found.items() if _all(value, dict)]
        if len(lists) == 1:
            found, notes = found[lists[0]], [f"Read the records under {lists[0]!r}."]
        elif _all(list(found.values()), dict) and all(map(str.isdecimal, found)):
            found = list(found.values())
        elif _all(list(found.values()), dict):
            rows = dict.fromkeys(row for column in found.values() for row in column)
            found = [{name: column.get(row) for name, column in found.items()} for row in rows]
        elif _all(list(found.values()), list) and len(set(map(len, found.values()))) == 1:
            found = [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]
    if not _all(found, dict):
        raise AblineError(
            f'{file.name} is JSON, but no table. Save it as records: [{{"y": 1, "x": 2}}, ...].'
        )
    names = list(dict.fromkeys(name for record in found for name in record))
    columns = [[record.get(name) for record in found] for name in names]
    return Header(names, 0, notes), Cells.of_values(columns, range(1, len(found) + 1), file.name, "record")


def _all(values: object, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)
