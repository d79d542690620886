"""Table: named columns of equal length."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from abline.results.chart import Chart, with_options
from abline.results.document import Document
from abline.results.errors import AblineError, require_package, suggestion
from abline.results.result import Result
from abline.results.seam import reach

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class UnknownName(AblineError, KeyError):
    """A failed lookup by name, which `except KeyError` and `Mapping.get` also catch."""

    __str__ = AblineError.__str__


class Numeral(str):
    """A number as a table writes it, such as `-0.0682***` or `(0.0101)`. A spreadsheet gets its `value`."""

    value: float

    @classmethod
    def of(cls, value: float, text: str) -> Numeral:
        numeral = cls(text)
        numeral.value = value
        return numeral


class Table(Result):
    """Named NumPy columns that print well and convert to other formats.

    Args:
        columns: The values, by name.
        index: If there is a row for each row of some data, their labels, from `Source.index`.
        title: A heading for display.
        notes: Sentences shown beneath.
        headers: Other names for columns in display, such as `Std. Error`.
        stars: Whether display marks the `p_value` column as R does.
        blank: How display writes NaN.
        decimals: How many display gives every column; by default each gets what it needs.
        rules: The rows that have a line above them, from 0.
        chart: Makes the table's picture. It must pickle, so use a function or a `partial` of one.
    """

    def __init__(
        self,
        columns: Mapping[str, Any],
        *,
        index: Any = None,
        title: str = "",
        notes: Sequence[str] = (),
        headers: Mapping[str, str] | None = None,
        stars: bool = False,
        blank: str = "NaN",
        decimals: int | None = None,
        rules: Sequence[int] = (),
        chart: Callable[..., Chart] | None = None,
    ) -> None:
        self._columns = {name: _as_column(values) for name, values in columns.items()}
        if len({len(column) for column in self._columns.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(column)}" for name, column in self._columns.items())
            raise AblineError(f"The columns of a table must be equally long, but {lengths}.")
        self.index = index
        self.title = title
        self.notes = tuple(notes)
        self.headers = dict(headers or {})
        self.stars = stars
        self.blank = blank
        self.decimals = decimals
        self.rules = tuple(rules)
        self._chart = chart

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __getitem__(self, name: str) -> np.ndarray:
        if not isinstance(name, str) or name not in self._columns:
            raise UnknownName(f"The table has no column {name!r}. {suggestion(name, self, 'columns')}")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def indexed(self, index: Any) -> Table:
        """This table, with a row for each of these labels."""
        table = copy(self)
        table.index = index
        return table

    def index_at(self, rows: np.ndarray) -> Any:
        """The labels of some rows, for a table that repeats or reorders them."""
        if self.index is None:
            return None
        return rows if isinstance(self.index, range) else self.index[rows]

    def document(self) -> Document:
        return Document("", [self])

    def chart(self, *args: Any, **options: Any) -> Chart:
        if self._chart is None:
            raise AblineError("This table has no plot.")
        return with_options(self._chart, *args, **options)

    def has_chart(self) -> bool:
        return self._chart is not None

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the table in the format that the name ends in: `.tex .md .html .csv .docx` or `.xlsx`."""
        return reach("save_table")(self, path)

    def to_dict(self) -> list[dict[str, Any]]:
        """A mapping a row."""
        lists = [column.tolist() for column in self._columns.values()]
        return [dict(zip(self._columns, row, strict=True)) for row in zip(*lists, strict=True)]

    def to_pandas(self) -> pd.DataFrame:
        return require_package("pandas", "to_pandas").DataFrame(self._columns, index=self.index)

    def to_polars(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(
            {name: c.tolist() if c.dtype == object else c for name, c in self._columns.items()}, strict=False
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_polars().__arrow_c_stream__(requested_schema)


def _as_column(values: Any) -> np.ndarray:
    column = np.asarray(values)
    # Fixed-width text would silently cut a longer value assigned later.
    return np.array(values, dtype=object) if column.dtype.kind == "U" else column
