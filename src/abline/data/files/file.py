"""One file: its bytes, uncompressed, and the format that they show."""

from __future__ import annotations

import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import polars as pl

from abline.data.inputs import remember
from abline.results.errors import AblineError

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\xfd7zXZ": "lzma",
    rb"\x28\xb5\x2f\xfd": zstd.__name__,
}
OF_UNPACKING = (EOFError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)
FAILURES = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException, *OF_UNPACKING)
# Content decides, not the name, so that standard input and misnamed exports are read too.
SIGNATURES = {
    rb"PAR1[\x00\x15]": "Parquet",
    rb"ARROW1\x00": "Arrow",
    rb"\xff\xff\xff\xff": "an Arrow stream",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": "a Stata file",
    rb"\$FL[23]": "an SPSS file",
    rb"(?s).{40}.{0,40}SPSS PORT FILE": "an SPSS portable file",
    rb"\x00{12}\xc2\xea\x81\x60": "a SAS file",
    rb"HEADER RECORD\*{7}LIB": "a SAS transport file",
    rb"RD[XA][23]\n": "an R workspace",
    rb"X\n\x00\x00": "an R file",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*"|\[\s*\[)': "JSON",
}


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # as messages call it
    stamp: tuple[int, int]
    compression: str | None = None  # the module that undoes it
    member: str | None = None  # its name within a zip archive
    folders: tuple[str, ...] = ()  # those below the folder that the user named
    keeper: object = None  # of a temporary copy

    @classmethod
    def at(cls, path: Path, name: str, folders: tuple[str, ...] = ()) -> File:
        with explaining(name), path.open("rb") as stream:
            remember(path)
            compression = _match(COMPRESSIONS, stream.read(8))
            return cls(path.absolute(), name, _stamp(path), compression, folders=folders)

    @property
    def is_packed(self) -> bool:
        return bool(self.compression or self.member)

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The bytes uncompressed, and as they are on disk."""
        with explaining(self.name), ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            raw = stream
            if self.member:
                stream = stack.enter_context(ZipFile(raw).open(self.member))
            elif self.compression:
                stream = stack.enter_context(import_module(self.compression).open(raw))
            yield stream, raw

    def start(self, size: int = -1) -> bytes:
        with self.open() as (stream, _):
            return stream.read(size)

    def origin(self) -> str | IO[bytes]:
        """What a library can read: the path, or else the unpacked bytes."""
        return io.BytesIO(self.start()) if self.is_packed else str(self.path)

    def size(self, most: int) -> int:
        """The uncompressed size, or some number above `most`."""
        return len(self.start(most + 1)) if self.is_packed else self.stamp[0]

    def kind(self) -> str:
        if self.path.parent.name == "_delta_log":  # the latest entry of the log stands for the table
            return "a Delta table"
        return _match(SIGNATURES, self.start(128)) or "text"

    def require_unchanged(self) -> None:
        if not self.path.exists():
            raise AblineError(f"{self.name} was moved or deleted after the fit, and is needed for this.")
        if _stamp(self.path) != self.stamp:
            raise AblineError(f"{self.name} has changed since it was first read. Fit the model again.")


@contextmanager
def explaining(name: str, *failures: type[Exception], mend: str = "") -> Iterator[None]:
    """A library's failure, as an error that names the file."""
    try:
        yield
    except AblineError:
        raise
    except UnicodeError as error:
        raise not_text(name) from error
    except (*FAILURES, *failures) as error:
        reason = (getattr(error, "strerror", None) or str(error)).strip().partition("\n")[0].rstrip(".")
        if "dictionary key must fit" in reason:
            reason = "polars fails on a pandas categorical with missing values in Arrow. Save it as Parquet"
        raise AblineError(f"{name} cannot be read: {reason}. {mend}".strip()) from error


def not_text(file: str) -> AblineError:
    return AblineError(
        f"{file} is not a table in a format that abline knows, or its text is in another encoding than it "
        "seemed. If so, name the encoding with encoding= or --encoding."
    )


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _match(signatures: dict[bytes, str], start: bytes) -> str | None:
    return next((meaning for pattern, meaning in signatures.items() if re.match(pattern, start)), None)
