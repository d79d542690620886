"""The files that a path, a glob or a stream stands for, and what kind each is."""

from __future__ import annotations

import glob
import io
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from abline.data.forking import require_polars
from abline.data.inputs import remember
from abline.results.errors import AblineError, suggestion

COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\xfd7zXZ": "lzma"}
# Content decides, not the name, so that standard input and misnamed exports are read too.
SIGNATURES = {
    rb"PAR1[\x00\x15]": "parquet",
    rb"ARROW1\x00": "arrow",
    rb"\xff\xff\xff\xff": "arrow stream",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": "dta",
    rb"\$FL[23]": "sav",
    rb"\x00{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
}
UNREAD = {
    rb"RD[XA][23]\n|X\n\x00\x00": "an R data file",
    rb"%PDF-": "a PDF",
    rb"SQLite format": "a database",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "HTML or XML",
    rb'\s*(\[\s*)?\{\s*"': "JSON",
}


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # as messages call it
    stamp: tuple[int, int]
    compression: str | None = None
    folders: tuple[str, ...] = ()  # those that a glob matched, or that lie within a folder of Parquet

    @classmethod
    def at(cls, path: Path, name: str, folders: tuple[str, ...] = ()) -> File:
        with _explaining(name), path.open("rb") as stream:
            remember(path)
            return cls(path.absolute(), name, _stamp(path), _match(COMPRESSIONS, stream.read(8)), folders)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, uncompressed."""
        opener: Any = import_module(self.compression).open if self.compression else open
        with _explaining(self.name), opener(self.path, "rb") as stream:
            yield stream

    def start(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def share_read(self, stream: IO[bytes]) -> float:
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR) / max(self.stamp[0], 1)

    def size(self, most: int) -> int:
        """The uncompressed size, or some number above `most`."""
        return len(self.start(most + 1)) if self.compression else self.stamp[0]

    def kind(self) -> str:
        start = self.start(64)
        if what := _match(UNREAD, start):
            raise AblineError(
                f"{self.name} is {what}, which abline does not read. Save the table as CSV or Parquet."
            )
        return _match(SIGNATURES, start) or "text"

    def require_unchanged(self) -> None:
        if not self.path.exists():
            raise AblineError(f"{self.name} was moved or deleted after the fit, and is needed for this.")
        if _stamp(self.path) != self.stamp:
            raise AblineError(f"{self.name} has changed since it was first read. Fit the model again.")


def locate(path: Any) -> list[File]:
    require_polars("Reading a file")
    if hasattr(path, "read"):
        return [_spooled(path, "the input")]
    if not isinstance(path, str | os.PathLike):
        raise AblineError(f"path must be a file's name, a glob or an open file, not {type(path).__name__}.")
    name = os.fsdecode(path)
    if "\n" in name or "\0" in name or not name:
        raise AblineError("A path is needed, not a table's text. Wrap text in io.StringIO for ab.read.")
    full = os.path.expanduser(name)
    if os.path.isdir(full):
        found = _matches(os.path.join(glob.escape(full), "**", "*.parquet"))
        if not found:
            example = os.path.join(name, "*.csv")
            raise AblineError(f"{name} is a folder. Name a file, or several with a glob such as {example!r}.")
    elif os.path.isfile(full):
        return [File.at(Path(full), name)]
    elif os.path.exists(full):  # a pipe, which can be read only once
        with _explaining(name), open(full, "rb") as stream:
            return [_spooled(stream, name)]
    elif not (found := _matches(full)):
        raise AblineError(_absent(name, full))
    named = set(Path(full).parts)
    return [
        File.at(Path(match), match, tuple(part for part in Path(match).parent.parts if part not in named))
        for match in found
    ]


def _matches(pattern: str) -> list[str]:
    """In natural order, so that part 2 precedes part 10."""

    def natural(name: str) -> list[Any]:
        return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", name))]

    return sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)), key=natural)


def _absent(name: str, full: str) -> str:
    if "://" in name:
        return f"{name} is an address, and abline reads only local files. Download it first."
    if re.search(r"[*?]", name):
        return f"No file matches {name!r}."
    beside = glob.glob(os.path.join(glob.escape(os.path.dirname(full)), "*"))
    near = suggestion(os.path.basename(full), map(os.path.basename, beside), "files")
    return f"There is no file {name!r}." + f" {near}" * near.endswith("?")


def _spooled(stream: Any, name: str) -> File:
    """A copy on disk, which lasts as long as the File."""
    handle, path = tempfile.mkstemp(prefix="abline-")
    try:
        with _explaining(name), open(handle, "wb") as copy:
            if isinstance(stream, io.TextIOBase):
                copy.writelines(line.encode() for line in stream)
            else:
                shutil.copyfileobj(stream, copy)
        file = File.at(Path(path), name)
    except BaseException:
        os.unlink(path)
        raise
    weakref.finalize(file, file.path.unlink, missing_ok=True)
    return file


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    import lzma

    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise AblineError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _match(signatures: dict[bytes, str], start: bytes) -> str | None:
    return next((meaning for pattern, meaning in signatures.items() if re.match(pattern, start)), None)
