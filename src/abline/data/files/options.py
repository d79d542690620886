"""The options that settle what a file leaves open, and how messages spell them."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from abline.results.errors import AblineError, require_choice, require_count, suggestion
from abline.results.wording import listing

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Reading(SimpleNamespace):
    """The keyword arguments of `read`, checked. `changed` names those that differ from their defaults."""

    @classmethod
    def of(cls, options: Mapping[str, Any], usual: Mapping[str, Any]) -> Reading:
        for name in options.keys() - usual.keys():
            raise AblineError(f"There is no reading option {name!r}. {suggestion(name, usual, 'options')}")
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if usual[name] == ():
                several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
                given[name] = tuple(several if name == "skip" else map(str, several))
            elif name == "separator":
                given[name] = SEPARATOR_NAMES.get(str(value), str(value))
        reading = cls(**{**usual, **given}, changed=[name for name in given if given[name] != usual[name]])
        reading._check()
        return reading

    def _check(self) -> None:
        require_choice("decimal", self.decimal, (".", ",", None))
        require_choice("dates", self.dates, ("dmy", "mdy", "ymd", None))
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
