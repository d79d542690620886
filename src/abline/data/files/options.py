"""The options that settle what a file leaves open, and how messages spell them."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from abline.results.errors import AblineError, require_choice, require_count, suggestion
from abline.results.wording import listing

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Reading:
    """The keyword arguments of `read`, checked."""

    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    names: Sequence[str] = ()
    skip: Sequence[int] = ()
    pad: bool = False
    na: Sequence[str] = ()
    not_na: Sequence[str] = ()
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    dates: str | None = None
    row_names: bool | None = None
    keep_totals: bool = False
    value_labels: bool = True
    catalog: str | None = None

    @classmethod
    def of(cls, **options: Any) -> Reading:
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise AblineError(f"There is no reading option {name!r}. {suggestion(name, known, 'options')}")
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & {"names", "na", "not_na", "text", "numbers"}:
            given[name] = tuple(map(str, _several(given[name])))
        given["skip"] = _several(given.get("skip", ()))
        if "separator" in given:
            given["separator"] = SEPARATOR_NAMES.get(str(given["separator"]), str(given["separator"]))
        return cls(**given)

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (".", ",", None))
        require_choice("dates", self.dates, (*DATE_ORDERS, None))
        if self.header is not None:
            require_count("header, the number of the line that holds the names,", self.header, least=0)
        for line in self.skip:
            require_count("Each line in skip", line)
        mark = self.separator
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
            raise AblineError(f"separator must be one ASCII character, 'tab' or 'space', not {mark!r}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise AblineError(
                f"There is no encoding {self.encoding!r}. Some are utf-8, cp1250 and shift_jis."
            ) from None

    @property
    def codes(self) -> list[float]:
        """The numbers among the cells that mean missing."""
        return [float(cell) for cell in self.na if re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", cell)]

    def require_only(self, allowed: Iterable[str], what: str) -> None:
        """Refuse an option that would have no effect."""
        for field in fields(self):
            if field.name not in allowed and getattr(self, field.name) != field.default:
                raise AblineError(f"The option {field.name} does not apply to {what}. Leave it out.")


def option(name: str, value: Any) -> str:
    """An option as it is typed in Python and on the command line."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"ab.read(path, {name}={value}) or --{'' if value else 'no-'}{flag}"
    typed = str(value)
    if isinstance(value, list):
        typed = ",".join(f'"{item}"' if "," in item else item for item in map(str, value))
    if not typed.replace(",", "").isalnum():
        typed = shlex.quote(typed) if re.search('["$`!]', typed) else f'"{typed}"'
    return f"ab.read(path, {name}={json.dumps(value, ensure_ascii=False)}) or --{flag} {typed}"


def leaving_out(lines: Iterable[int], reading: Reading) -> str:
    """The mend for lines that are no data. Where they are too many to type, it is to edit the file."""
    skip = sorted({*reading.skip, *map(int, lines)})
    return f"use {option('skip', skip)}" if len(skip) <= 30 else "delete such rows from the file"


def chosen(names: Sequence[str], sheet: str | int | None, file: str, noun: str) -> str:
    """The only one, or the one with that name, or that number from 1."""
    if sheet is None and len(names) > 1:
        raise AblineError(f"{file} holds {listing(names)}. Choose one, as with {option('sheet', names[0])}.")
    name = names[0] if sheet is None else str(sheet)
    if name not in names and name.isdecimal() and 1 <= int(name) <= len(names):
        return names[int(name) - 1]
    if name not in names:
        raise AblineError(f"{file} has no {noun} {sheet!r}. {suggestion(name, names, noun + 's')}")
    return name


def shown(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
