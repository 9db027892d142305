"""One reader for every kind of file."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.tables.frames import Frame, resolve, to_polars
from matchwise.tables.options import ReadOptions

__all__ = ["ReadOptions", "load", "read", "scan"]

FilePath = str | os.PathLike[str]


def read(path: FilePath, *, text: Iterable[str] = (), **options: Any) -> pl.DataFrame:
    """Read a table from a file."""
    return load(path, ReadOptions(**options), text=text)


def load(
    source: FilePath | Frame, options: ReadOptions | None = None, *, text: Iterable[str] = ()
) -> pl.DataFrame:
    """Return a file or any frame as polars."""
    if not isinstance(source, str | os.PathLike):
        return to_polars(source)
    if not Path(source).is_file():
        raise MatchwiseError(f"There is no file {str(source)!r}.")
    if Path(source).suffix == ".parquet":
        return pl.read_parquet(source)
    names = pl.read_csv(source, n_rows=0).columns
    kept = {resolve(name, names): pl.String for name in text}
    return pl.read_csv(
        source, schema_overrides=kept, infer_schema_length=None, try_parse_dates=True
    )


def scan(
    path: FilePath, options: ReadOptions | None = None, *, text: Iterable[str] = ()
) -> pl.LazyFrame:
    """Open a file lazily where its format allows."""
    if Path(path).suffix == ".parquet":
        return pl.scan_parquet(path)
    return load(path, options, text=text).lazy()
