"""The one place that writes files: whole or not at all, and never over data."""

import os
import shutil
import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain
from os import PathLike
from pathlib import Path

from abline.data.inputs import is_input
from abline.results.errors import AblineError

SIGNATURE_BYTES = 15  # as many as in <!doctype html>


def output_path(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise AblineError(f"The name of a file to write is needed, not {path!r}.")
    target = Path(path).expanduser()
    if is_input(target):
        raise AblineError(
            f"{str(path)!r} is the data file of an analysis, so it was left alone. Choose another name for "
            "the output."
        )
    return target


def write_whole(
    path: str | PathLike[str], content: bytes | Iterable[bytes], endings: Collection[str] = ()
) -> Path:
    """Write `content`, replacing only a file of its own kind.

    Args:
        path: A link is written through, and not replaced.
        content: The whole file, or its pieces in turn.
        endings: Those that files of this kind have, if the ending of `path` did not choose the kind.
    """
    target, rest = output_path(path), iter([content] if isinstance(content, bytes) else content)
    try:
        first = next(rest, b"")
        pieces = chain([first], rest)
        if target.exists() and not target.is_file():  # a pipe or a device; a folder raises
            with target.open("wb") as file:
                file.writelines(pieces)
            return target
        destination = Path(os.path.realpath(target))
        if destination.exists():
            _require_replaceable(target, destination, first, endings or [target.suffix.lower()])
        _replace(destination, pieces)
    except OSError as error:
        raise AblineError(f"Cannot write {str(path)!r}: {error.strerror}.") from error
    return target


def _require_replaceable(target: Path, destination: Path, content: bytes, endings: Collection[str]) -> None:
    """Data that another library read is unknown to us, but is not of the kind that is being written."""
    with destination.open("r+b") as file:  # which raises for a read-only file, as renaming over it would not
        start = file.read(SIGNATURE_BYTES)
    if destination.suffix.lower() not in endings and start not in (b"", content[:SIGNATURE_BYTES]):
        raise AblineError(
            f"{str(target)!r} exists and is another kind of file, which may hold data, so it was left alone. "
            "Choose another name for the output."
        )


def _replace(destination: Path, pieces: Iterable[bytes]) -> None:
    draft = destination.parent / f".{uuid.uuid4().hex}.part"
    try:
        with draft.open("xb") as file:
            if destination.exists():  # before any content, so that a private file is never readable
                if os.name == "posix":
                    with suppress(PermissionError):
                        os.chown(draft, -1, destination.stat().st_gid)
                shutil.copymode(destination, draft)
            file.writelines(pieces)
        os.replace(draft, destination)
    finally:
        draft.unlink(missing_ok=True)
