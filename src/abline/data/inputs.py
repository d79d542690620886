"""The files that have been read as data, which no output may replace."""

import os
from contextlib import suppress
from pathlib import Path

_read: set[str] = set()


def remember(path: Path) -> None:
    """A file, or the folder of a Delta table."""
    _read.add(os.path.realpath(path))


def is_input(path: Path) -> bool:
    """By the file's identity, so under any name, link or case of letters."""
    for known in _read.copy():
        with suppress(OSError):
            files = _parts(Path(known)) if os.path.isdir(known) and path.is_file() else [Path(known)]
            if any(path.samefile(file) for file in files):
                return True
    return False


def _parts(table: Path) -> list[Path]:
    """A Delta table's rows and its log, but not a report that was saved beside them."""
    return [*table.rglob("*.parquet"), *table.glob("_delta_log/*")]
