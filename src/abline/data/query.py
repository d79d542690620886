"""A polars LazyFrame as a stored table."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence

import polars as pl

from abline.data import stored
from abline.data.files.file import explaining
from abline.data.source import MANY_LEVELS
from abline.data.stored import Part, Stored, ahead

FIRST_ROWS = 8 * MANY_LEVELS


class Query(Stored):
    _few_levels: Mapping[str, bool] = {}

    def __init__(self, frame: pl.LazyFrame) -> None:
        super().__init__(())
        self.frame = frame.clone()
        with explaining(self.name):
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

    def parts(self, names: Sequence[str], coded: bool = False) -> Generator[Part]:
        with explaining(self.name):
            if not names:
                if self.rows is None:
                    self.rows = self.frame.select(pl.len()).collect().item()
                yield Part([], self.rows or 0, 1.0)
                return
            query, rows = self.selected(names), 0
            if coded:
                query = self._coded(query)
            for frame in ahead(iter(query.collect_batches(engine="streaming"))):
                rows += frame.height
                yield Part(frame.get_columns(), frame.height, rows / self.rows if self.rows else None)
            if not rows:
                yield Part(query.collect_schema().to_frame().get_columns(), 0, 1.0)

    def first(self, names: Sequence[str]) -> Part:
        """A query that is merely abandoned goes on reading far ahead."""
        if not names:
            return super().first(names)
        with explaining(self.name):
            top = self.selected(names).head(FIRST_ROWS).collect()
        return Part(top.get_columns(), top.height, None)

    def _coded(self, query: pl.LazyFrame) -> pl.LazyFrame:
        """Coding within the query costs nothing for Parquet, but would hold every value of an identifier."""
        texts = [name for name, dtype in query.collect_schema().items() if dtype == pl.String]
        if unknown := [name for name in texts if name not in self._few_levels]:
            top = query.select(by_name(unknown)).head(FIRST_ROWS).collect()
            self._few_levels = {
                **self._few_levels,
                **{each.name: each.n_unique() < MANY_LEVELS for each in top},
            }
        return query.with_columns(
            by_name([name]).cast(pl.Categorical(pl.Categories.random()))
            for name in texts
            if self._few_levels[name]
        )


def by_name(names: Sequence[str]) -> pl.Expr:
    """Unlike pl.col, this takes no name for a pattern."""
    return pl.selectors.by_name(*names)
