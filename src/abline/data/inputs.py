"""The files that have been read as data, which no output may replace."""

import os
from contextlib import suppress
from pathlib import Path

_read: set[str] = set()


def remember(path: Path) -> None:
    _read.add(os.path.realpath(path))


def is_input(path: Path) -> bool:
    """By the file's identity, so under any name, link or case of letters."""
    for known in _read.copy():
        with suppress(OSError):
            if path.samefile(known):
                return True
    return False
