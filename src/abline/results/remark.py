"""Remark: something that a fit says about itself, as a code with values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Remark:
    """Code acts on `code` and `values`. Only people read `text`.

    Attributes:
        doubtful: Whether it makes a number doubtful, and so is raised as a warning as well as printed.
    """

    code: str
    text: str
    doubtful: bool = False
    values: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def note(cls, code: str, text: str, **values: object) -> Remark:
        return cls(code, text, False, values)

    @classmethod
    def warning(cls, code: str, text: str, **values: object) -> Remark:
        return cls(code, text, True, values)

    def about(self, subject: str) -> Remark:
        """The same, said of one part of a larger result."""
        return replace(self, text=f"{subject}: {self.text}")


def notes_of(remarks: Iterable[Remark]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(remark.text for remark in remarks if not remark.doubtful))


def warnings_of(remarks: Iterable[Remark]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(remark.text for remark in remarks if remark.doubtful))
