"""What stands in for the rows, which a saved model does not have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.results.errors import AblineError
from abline.results.remark import Remark

WITH_DATA = "a saved model holds no rows. Load it with the table that was fitted: ab.load(path, data=table)"
SMALL_GROUPS = (
    "Rows in a group that had only one or two fitted rows have no interval. It would give away those rows, "
    f"and {WITH_DATA}."
)
MOST_NUMBERS = 2_000_000  # of a part that only intervals and tests need; a larger one is left out


class NeedsRows(AblineError):
    @classmethod
    def for_(cls, what: str) -> NeedsRows:
        return cls(f"The fitted rows are needed for {what}, and {WITH_DATA}.")


class NoRows(Source):
    @property
    def names(self) -> NoReturn:  # type: ignore[override]
        raise NeedsRows.for_("this")

    def chunks(self, names: Sequence[str]) -> NoReturn:
        raise NeedsRows.for_("this")


class NoSample(Sample):
    def remarks(self) -> list[Remark]:
        """They are among the saved ones."""
        return []


class LeftOut:
    """A part that was too large or too revealing to save. Any use of it says what it was needed for."""

    def __init__(self, purpose: str) -> None:
        self.purpose = purpose

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else NeedsRows.for_(self.purpose)
