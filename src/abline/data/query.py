"""A polars LazyFrame as a stored table."""

from __future__ import annotations

from collections.abc import Generator, Sequence

import polars as pl

from abline.data import stored
from abline.data.stored import Part, Stored, explaining_polars


class Query(Stored):
    name = "The LazyFrame"

    def __init__(self, frame: pl.LazyFrame) -> None:
        self.frame = frame.clone()
        with explaining_polars(self.name):
            self.names = frame.collect_schema().names()

    def loaded_if_small(self) -> pl.DataFrame | None:
        """Run once, a small query need not be repeatable. None if it is large, or if some column fails."""
        most = stored.SMALL_CELLS // max(len(self.names), 1)
        try:
            rows = self.frame.head(most + 1).select(pl.len()).collect().item()
            return self.frame.collect() if rows <= most else None
        except pl.exceptions.PolarsError:
            return None

    def selected(self, names: Sequence[str]) -> pl.LazyFrame:
        return self.frame.select(by_name(names))

    def parts(self, names: Sequence[str]) -> Generator[Part]:
        with explaining_polars(self.name):
            if not names:
                if self.rows is None:
                    self.rows = self.frame.select(pl.len()).collect().item()
                yield Part([], self.rows or 0, 1.0)
                return
            query, rows = self.selected(names), 0
            for frame in query.collect_batches(engine="streaming"):
                rows += frame.height
                yield Part(frame.get_columns(), frame.height, rows / self.rows if self.rows else None)
            if not rows:
                yield Part(query.collect_schema().to_frame().get_columns(), 0, 1.0)


def by_name(names: Sequence[str]) -> pl.Expr:
    """Unlike pl.col, this takes no name for a pattern."""
    return pl.selectors.by_name(*names)
