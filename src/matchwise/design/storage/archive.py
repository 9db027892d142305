"""The container of a saved design, and its version."""

import io
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.destinations import check_destination, whole_file
from matchwise.io.reading import Decision, files_of
from matchwise.runtime import memory

SUFFIX = ".mw"
FORMAT = "matchwise design"
VERSION = 3
_RECORD = "design.json"
# Parquet's columns take about this many times their compressed size in memory.
_EXPANSION = 4


def destination(path: str | os.PathLike[str], reading: Iterable[Decision]) -> Path:
    """Where to save a design, which must be none of the files that were read for it."""
    if not isinstance(path, str | os.PathLike):
        raise MatchwiseError(f"save needs a path to write to, not a {type(path).__name__}.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111
    check_destination(file, (SUFFIX,), files_of(reading))
    return file


def write_archive(
    path: Path, record: Mapping[str, Any], tables: Mapping[str, pl.DataFrame]
) -> None:
    """Members carry no date, so saving a design twice gives the same bytes."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **record}, indent=1, allow_nan=False)
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_RECORD), text)
        for name, table in tables.items():
            buffer = io.BytesIO()
            table.write_parquet(buffer)
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), buffer.getbuffer())


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
    """The record and the tables. The zip format's checksums reveal any damage."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        memory.require(_EXPANSION * size, f"Loading '{path}'", "Use a larger machine.")
        record = json.loads(archive.read(_RECORD))
        if record["format"] != FORMAT:
            raise ValueError("another format")
        if record["version"] > VERSION:
            raise MatchwiseError(
                f"'{path}' was saved by a newer matchwise, in version {record['version']} of the "
                f"format; this one reads up to version {VERSION}. Upgrade matchwise to open it."
            )
        names = [name for name in archive.namelist() if name.endswith(".parquet")]
        tables = {
            name.removesuffix(".parquet"): pl.read_parquet(archive.read(name)) for name in names
        }
    return record, tables
