"""What a result has to say, apart from the format that it is said in. All text is plain and unescaped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, Union

if TYPE_CHECKING:
    from abline.results.chart import Chart
    from abline.results.table import Table


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph. Its line breaks are kept, and `code` is never wrapped."""

    text: str
    tone: Literal["plain", "aside", "note", "warning", "code"] = "plain"


Block: TypeAlias = Union[Heading, Text, "Table"]  # a Table holds Documents in turn


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section:
    """A part of an HTML page. `mood` colours a verdict."""

    title: str
    content: Sequence[Block | Chart]
    mood: Literal["plain", "good", "bad"] = "plain"
    folded: bool = False  # until the reader opens or prints it


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]


def remarks(notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> list[Block]:
    return [*(Text(note, "note") for note in notes), *(Text(warning, "warning") for warning in warnings)]
