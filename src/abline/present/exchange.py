"""CSV and JSON, with every digit, for other programs to read."""

import csv
import io
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from abline.results.result import Result
from abline.results.table import Table

SPREADSHEET_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def to_csv(table: Table) -> str:
    out = io.StringIO()
    rows = zip(*(table[name].tolist() for name in table.columns), strict=True)
    csv.writer(out, lineterminator="\n").writerows(map(_cell, row) for row in [table.columns, *rows])
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(SPREADSHEET_FORMULA):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value


def to_json(content: Any) -> str:
    return json.dumps(_plain(content), indent=2, allow_nan=False, default=str) + "\n"


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so both become null."""
    if isinstance(value, Result):
        return _plain(value.to_dict())
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
