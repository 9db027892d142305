"""What a reader needs to rerun a result: settings, inputs' checksums and versions."""

import hashlib
import platform
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from matchwise import __version__
from matchwise.io.exports.columns import map_columns, pandas_columns
from matchwise.io.frames import Frame, is_pandas, to_polars
from matchwise.io.reading import distinct_names
from matchwise.reporting.blocks import (
    Block,
    Code,
    Section,
    Table,
    Text,
    View,
    public_fields,
)
from matchwise.reporting.cells import printable

_LIBRARIES = ("numpy", "scipy", "polars", "numba", "scikit-learn")
_MOST_ITEMS = 2_000
_MOST_FILES = 500


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def frame_checksum(data: Frame) -> str:
    """Return the SHA-256 of a table's names and rows, whatever their order."""
    table = pandas_columns(data) if is_pandas(data) else to_polars(data)
    digest = hashlib.sha256(repr(table.columns).encode())
    row_hashes = map_columns(table, _hashable).hash_rows(seed=0)
    digest.update(row_hashes.sort().to_numpy().tobytes())
    return digest.hexdigest()


def rerun_section(view: View, files: Sequence[Path] = (), study: str = "") -> Section:
    """Describe a result's origins. Files' folders appear only where their names repeat."""
    blocks: list[Block] = []
    if view.settings:
        blocks.append(_settings_table(view.settings))
    if study:
        advice = "Save this as study.toml beside the input, then run: matchwise run study.toml"
        blocks += [Text(advice), Code(study)]
    if files:
        blocks.append(_files_table(files))
    elif view.inputs:
        blocks.append(_frames_table(view.inputs))
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    python = platform.python_version()
    blocks.append(Text(f"Made with matchwise {__version__} on Python {python} ({libraries})."))
    return Section("Rerunning this study", blocks)


def _hashable(column: pl.Series) -> pl.Series:
    """An object's text may hold its address, which differs from run to run, so it is left out."""
    if column.dtype == pl.Object:
        return pl.zeros(len(column), pl.Int8, eager=True)
    return column


def _files_table(files: Sequence[Path]) -> Table:
    columns = {
        "Input file": list(map(printable, distinct_names(files))),
        "Bytes": [file.stat().st_size for file in files],
        "SHA-256": [file_checksum(file) for file in files],
    }
    return Table(columns, max_rows=_MOST_FILES)


def _frames_table(frames: Mapping[str, Frame]) -> Table:
    columns = {
        "Input table": list(frames),
        "Rows": [len(frame) for frame in frames.values()],
        "Checksum": [frame_checksum(frame) for frame in frames.values()],
    }
    note = "A table's checksum ignores row order, and repeats under the same polars version."
    return Table(columns, note=note)


def _settings_table(settings: Mapping[str, object]) -> Table:
    chosen = {name: value for name, value in settings.items() if value is not None}
    values = [printable(_setting(value)) for value in chosen.values()]
    return Table({"Setting": list(chosen), "Value": values})


def _setting(value: Any) -> str:
    """Write a setting for a table: as code, but without its outermost quotes or brackets."""
    if isinstance(value, str):
        return " ".join(value.split())
    if not _is_short_collection(value):
        return _as_code(value)
    if isinstance(value, Mapping):
        return _entries(value) or "none"
    return ", ".join(_setting(item) for item in value) or "none"


def _as_code(value: Any) -> str:
    """Write an options object as the call that makes it. Data is named by its type only."""
    if isinstance(value, str):
        return repr(value)
    if isinstance(value, Path):
        return value.name
    if is_dataclass(value):
        options = public_fields(value).items()
        arguments = [f"{name}={_as_code(item)}" for name, item in options if item is not None]
        return f"{type(value).__name__}({', '.join(arguments)})"
    if _is_short_collection(value):
        if isinstance(value, Mapping):
            return "{" + _entries(value) + "}"
        return "[" + ", ".join(_as_code(item) for item in value) + "]"
    if getattr(value, "shape", ()) or isinstance(value, Mapping | list | tuple):
        return f"<{type(value).__name__}>"
    return " ".join(str(value).split())


def _entries(mapping: Mapping[Any, Any]) -> str:
    return ", ".join(f"{key!r}: {_as_code(item)}" for key, item in mapping.items())


def _is_short_collection(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) and len(value) <= _MOST_ITEMS
