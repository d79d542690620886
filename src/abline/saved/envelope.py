"""The file around a model: its format's name and version, its checksum and its limit."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from abline import __version__
from abline.results.errors import AblineError

FORMAT, VERSION = "abline model", 1
MOST_BYTES = 256 * 2**20
HEAD_BYTES = 4096  # within which the format's name stands


def checksum(content: Any) -> str:
    """Of the values and their order, so that other line ends or indentation do not matter."""
    return hashlib.sha256(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


def sealed(content: Mapping[str, Any]) -> bytes:
    head = {"format": FORMAT, "version": VERSION, "written_by": f"abline {__version__}"}
    text = "{" + _laid_out({**head, "sha256": checksum(content), "content": content}, "\n")[1:].lstrip()
    found = (text + "\n").encode(errors="backslashreplace")
    if len(found) > MOST_BYTES:
        raise AblineError(
            f"The model would take {len(found) >> 20:,} MB, and the limit for a saved model is "
            f"{MOST_BYTES >> 20} MB. Give it fewer coefficients: absorb a factor of many levels."
        )
    return found


def _laid_out(value: Any, margin: str) -> str:
    """A line for each field, and one for a whole list of numbers."""
    inner = margin + " "
    if isinstance(value, dict) and value:
        fields = (f"{inner}{_laid_out(key, inner)}: {_laid_out(own, inner)}" for key, own in value.items())
        return "{" + ",".join(fields) + margin + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[" + ", ".join(_laid_out(own, margin) for own in value) + "]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def opened(path: str | PathLike[str]) -> Any:
    """The content of a whole, unchanged file of a version that is known."""
    if not isinstance(path, str | PathLike):
        raise AblineError(f"load takes the name of a saved model's file, not a {type(path).__name__}.")
    name, text = repr(str(path)), _text(path)
    try:
        whole = json.loads(text)
        version, stated = whole["version"], whole.get("sha256")
        if type(version) is int and version > VERSION:
            raise AblineError(
                f"{name} is in version {version} of the format, and abline {__version__} reads up to version "
                f"{VERSION}. Upgrade abline."
            )
        intact = whole["format"] == FORMAT and version == VERSION and checksum(whole["content"]) == stated
    except AblineError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise AblineError(
            f"{name} is cut short or damaged. Copy it again, or save the model again."
        ) from None
    if not intact:
        raise AblineError(
            f"{name} has been changed since it was saved: its checksum or its version does not match. Use "
            "the original, or save the model again."
        )
    return whole["content"]


def _text(path: str | PathLike[str]) -> bytes:
    name, target = repr(str(path)), Path(path).expanduser()
    too_large = AblineError(f"{name} is larger than the limit of {MOST_BYTES >> 20} MB for a saved model.")
    try:
        if target.stat().st_size > MOST_BYTES:
            raise too_large
        with target.open("rb") as file:
            head = file.read(HEAD_BYTES)
            if f'"{FORMAT}"'.encode() not in head:
                raise AblineError(
                    f"{name} is not a saved model, as fit.save and --save write, or is cut short."
                )
            text = head + file.read(MOST_BYTES + 1 - len(head))  # a pipe has no size
    except OSError as error:
        raise AblineError(f"Cannot read {name}: {error.strerror}.") from None
    if len(text) > MOST_BYTES:
        raise too_large
    return text
