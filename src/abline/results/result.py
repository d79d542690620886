"""The base of everything that abline returns: describe it once, and it has every format."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abline.results.chart import Chart, with_options
from abline.results.document import Document, Page, Section, Text
from abline.results.errors import AblineError
from abline.results.seam import reach
from abline.results.waiting import long

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from abline.results.table import Table


class Result:
    """A subclass supplies `document`, and `chart` if it has a picture.

    A dataclass that inherits from it must pass `repr=False`.
    """

    def document(self) -> Document:
        """The content that `print` and the `to_` methods lay out."""
        raise NotImplementedError

    def chart(self, *args: Any, **options: Any) -> Chart:
        """The content that `plot` draws."""
        raise AblineError("This result has no plot.")

    def has_chart(self) -> bool:
        return type(self).chart is not Result.chart

    def page(self) -> Page:
        """The content that `report` writes."""
        document = self.document()
        charts = [self.chart()] if self.has_chart() else []
        return Page(document.title, [Section("", [*document.blocks, *charts])])

    def main_table(self) -> Table:
        """The table that `to_csv` writes."""
        return self._tables()[0]

    def to_dict(self) -> Any:
        """The plain lists and mappings that `to_json` writes."""
        document = self.document()
        return {
            "title": document.title,
            "tables": [{"title": table.title, "rows": table.to_dict()} for table in self._tables()],
            "notes": [block.text for block in document.blocks if isinstance(block, Text)],
        }

    @long("Drawing")
    def plot(self, *args: Any, ax: Axes | None = None, **options: Any) -> Figure:
        """Draw the result, into `ax` if it is one panel, and return the Matplotlib figure."""
        return reach("draw")(with_options(self.chart, *args, **options), ax)

    @long("Writing the report")
    def report(self, path: str | PathLike[str]) -> Path:
        """Write one self-contained HTML page."""
        return reach("write_page")(self.page(), path)

    def to_markdown(self) -> str:
        return reach("to_markdown")(self.document())

    def to_latex(self) -> str:
        return reach("to_latex")(self.document())

    def to_html(self) -> str:
        return reach("to_html")(self.document())

    def to_csv(self) -> str:
        return reach("to_csv")(self.main_table())

    def to_pandas(self) -> pd.DataFrame:
        """The table that `to_csv` writes, as a pandas frame."""
        return self.main_table().to_pandas()

    def to_polars(self) -> pl.DataFrame:
        """The table that `to_csv` writes, as a polars frame."""
        return self.main_table().to_polars()

    def to_json(self) -> str:
        return reach("to_json")(self.to_dict())

    def __repr__(self) -> str:
        return reach("to_text")(self.document())

    def _repr_html_(self) -> str:
        return reach("to_html")(self.document(), abridged=True)

    def _tables(self) -> list[Table]:
        from abline.results.table import Table

        return [block for block in self.document().blocks if isinstance(block, Table)]
