"""Writing a file whole or not at all."""

import os
import uuid
from os import PathLike
from pathlib import Path

from abline.results.errors import AblineError


def output_path(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise AblineError(f"The name of a file to write is needed, not {path!r}.")
    return Path(path).expanduser()


def write_whole(path: str | PathLike[str], content: bytes) -> Path:
    target = output_path(path)
    destination = target.resolve()  # through a link, not over it
    draft = destination.parent / f".{uuid.uuid4().hex}.part"
    try:
        try:
            draft.write_bytes(content)
            os.replace(draft, destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AblineError(f"Cannot write {str(path)!r}: {error.strerror}.") from error
    return target
