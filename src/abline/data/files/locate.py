"""The files that a path, a glob, a folder, an archive or a stream stands for."""

from __future__ import annotations

import glob
import os
import re
import tempfile
import weakref
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from abline.data.files.file import File, explaining
from abline.results.errors import AblineError
from abline.results.wording import listing

HIDDEN = re.compile(r"[._][^=]*")  # how Spark, Hive and Dask mark what is unfinished, or is no data
LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def locate(path: Any) -> tuple[list[File], list[str]]:
    """The files, and the names of those that were found with them but left out."""
    if hasattr(path, "read"):
        return _members(_spooled(path, "the input")), []
    if not isinstance(path, str | os.PathLike):
        raise AblineError(f"path must be a file's name, a glob or an open file, not {type(path).__name__}.")
    name = os.fsdecode(path)
    if "\n" in name or "\0" in name or not name:
        raise AblineError("A path is needed, not a table's text. Wrap text in io.StringIO for ab.read.")
    full = os.path.expanduser(name)
    if commits := sorted(glob.glob(os.path.join(glob.escape(full), "_delta_log", "*.json"))):
        return [File.at(Path(commits[-1]), name)], []
    if os.path.isdir(full):
        return _parquet_in(Path(full))
    if os.path.isfile(full):
        return _members(File.at(Path(full), name)), []
    if os.path.exists(full):  # a pipe, which can be read only once
        with explaining(name), open(full, "rb") as stream:
            return _members(_spooled(stream, name)), []
    if (within := re.fullmatch(r"(?i)(.+\.zip)[/\\](.+)", full)) and os.path.isfile(within[1]):
        return _members(File.at(Path(within[1]), within[1]), within[2]), []
    root = Path(*takewhile(lambda part: not re.search(r"[*?[]", part), Path(full).parts))
    files, hidden = _matches(full, root)
    if not files:
        raise AblineError(_absent(name, full))
    return [member for file in files for member in _members(file)], hidden


def _matches(pattern: str, root: Path) -> tuple[list[File], list[str]]:
    """In natural order, so that part 2 precedes part 10; and apart, those in hidden folders."""

    def natural(name: str) -> list[Any]:
        return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", name))]

    files, hidden = [], []
    for match in sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)), key=natural):
        folders = Path(match).relative_to(root).parent.parts
        if any(map(HIDDEN.fullmatch, folders)):
            hidden.append(match)
        else:
            files.append(File.at(Path(match), match, folders))
    for folder in {folder for file in files for folder in file.path.parents}:
        for log, table in LOGS.items():
            if os.path.exists(folder / log.partition("/")[0]) and any(folder.glob(log)):
                raise AblineError(
                    f"{folder} is {table} table, where only a log says which files are current. Give "
                    f"{'that folder itself' if log == '_delta_log' else 'a polars LazyFrame of it'} as data."
                )
    return files, hidden


def _parquet_in(folder: Path) -> tuple[list[File], list[str]]:
    found, hidden = _matches(os.path.join(glob.escape(str(folder)), "**", "*"), folder)
    found = [file for file in found if not HIDDEN.fullmatch(file.path.name)]
    # A damaged part is known by its name, and must fail rather than be left out.
    suffixes = {file.path.suffix for file in found if file.kind() == "Parquet"}
    if not suffixes:
        example = str(folder / "*.csv")
        raise AblineError(f"{folder} is a folder. Name a file, or several with a glob such as {example!r}.")
    others = [file.name for file in found if file.path.suffix not in suffixes]
    return [file for file in found if file.path.suffix in suffixes], hidden + others


def _members(file: File, pattern: str | None = None) -> list[File]:
    """The files in a zip archive. Any other file, such as a workbook, stands for itself."""
    if file.compression or file.start(4) != b"PK\x03\x04":
        return [file]
    with explaining(file.name), ZipFile(file.path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
    if "[Content_Types].xml" in names or "mimetype" in names:
        return [file]
    chosen = [name for name in names if not pattern or name == pattern or fnmatchcase(name, pattern)]
    if not chosen or (len(chosen) > 1 and not pattern):
        raise AblineError(
            f"{file.name} holds {listing(names) or 'nothing'}. Name a file or a glob within it, as in "
            f"{file.name + '/' + min(names, default='table.csv')!r}."
        )
    return [replace(file, name=f"{file.name}/{name}", member=name) for name in chosen]


def _absent(name: str, full: str) -> str:
    if "://" in name:
        return f"{name} is an address, and abline reads only local files. Download it first."
    if re.search(r"[*?]", name):
        return f"No file matches {name!r}."
    near = get_close_matches(Path(full).name, [path.name for path in Path(full).parent.glob("*")], n=1)
    return f"There is no file {name!r}." + (f" Did you mean {near[0]!r}?" if near else "")


class _Copy:
    """A temporary file, which lasts as long as some File holds this."""

    def __init__(self) -> None:
        self.handle, self.path = tempfile.mkstemp(prefix="abline-")
        weakref.finalize(self, Path(self.path).unlink, missing_ok=True)


def _spooled(stream: Any, name: str) -> File:
    copy = _Copy()
    with explaining(name), open(copy.handle, "wb") as target:
        while block := stream.read(1 << 20):
            target.write(block.encode() if isinstance(block, str) else block)
    return replace(File.at(Path(copy.path), name), keeper=copy)
