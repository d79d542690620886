"""The schema of what a fit prints: its summary, tables and remarks."""

from __future__ import annotations

from typing import Any

import numpy as np

from abline.results.document import Heading, Text
from abline.results.remark import Remark
from abline.results.table import Table
from abline.saved.codec import (
    ARRAY,
    INTEGERS,
    PLAIN,
    TEXT,
    TEXTS,
    TRUTH,
    TRUTHS,
    by_kind,
    converted,
    list_of,
    map_of,
    optional,
    record,
    require,
    whole,
    word,
)

_CELLS = converted(list_of(PLAIN), list, lambda cells: np.array(cells, dtype=object))


def _vector(values: np.ndarray) -> np.ndarray:
    require(isinstance(values, np.ndarray) and values.ndim == 1, "a column must be a list")
    return values


def _column_kind(values: Any) -> str:
    return values.dtype.kind.replace("u", "i")


COLUMN = by_kind(
    {
        name: (kind, record(_vector, values=(lambda column: column, codec)))
        for name, kind, codec in (
            ("numbers", "f", ARRAY),
            ("integers", "i", INTEGERS),
            ("truths", "b", TRUTHS),
            ("cells", "O", _CELLS),
        )
    },
    _column_kind,
)
TABLE = record(
    Table,
    title=optional(TEXT, ""),
    columns=(lambda table: {name: table[name] for name in table}, map_of(COLUMN)),
    headers=map_of(TEXT),
    notes=optional(TEXTS, ()),
    stars=optional(TRUTH, False),
    blank=optional(TEXT, "NaN"),
    decimals=optional(whole(0, 20)),
    rules=optional(list_of(whole()), ()),
)
BLOCK = by_kind(
    {
        "heading": (Heading, record(Heading, text=TEXT)),
        "text": (Text, record(Text, text=TEXT, tone=word("plain", "aside", "note", "warning", "code"))),
        "table": (Table, TABLE),
    }
)
REMARK = record(Remark, code=TEXT, text=TEXT, warning=("doubtful", TRUTH))
