"""Write a table, or a result's tables, to a file."""

import os
from collections.abc import Collection
from pathlib import Path

import polars as pl

from matchwise.display import Displayable
from matchwise.errors import MatchwiseError
from matchwise.reporting.blocks import View
from matchwise.reporting.destinations import check_destination, whole_file
from matchwise.reporting.formats import SUFFIXES, WORKBOOK, WRITERS, write_workbook
from matchwise.reporting.views import view_of
from matchwise.tables.frames import Frame, is_pandas, listing, to_polars


def export(source: object, path: str | os.PathLike[str], *, table: str | None = None) -> Path:
    """Write a table as CSV, TSV, Parquet, Excel, Markdown or LaTeX, and return its path.

    Parameters
    ----------
    source
        A pandas or polars frame, or any result.
    path
        The file. Its ending chooses the format: .csv, .tsv, .parquet, .xlsx, .md or .tex.
    table
        Which of a result's tables, such as ``"pairs"``. By default a workbook gets them all, a
        sheet each, and other formats get the main one.
    """
    path = Path(path).expanduser()
    check_destination(path, SUFFIXES)
    is_result = isinstance(source, Displayable | View)
    tables = view_of(source).tables if is_result else {"table": lambda: source}
    check_table(table, tables)
    names = [table] if table else list(tables)
    with whole_file(path) as file:
        if path.suffix.lower() == WORKBOOK:
            write_workbook({name: _as_polars(tables[name]()) for name in names}, file)
        else:
            WRITERS[path.suffix.lower()](_as_polars(tables[names[0]]()), file)
    return path


def check_table(name: str | None, names: Collection[str]) -> None:
    if not names:
        raise MatchwiseError("This result has no table to write. Save it as a report or as JSON.")
    if name is not None and name not in names:
        raise MatchwiseError(f"There is no table {name!r} here. Choose from {listing(names, 20)}.")


def _as_polars(table: Frame) -> pl.DataFrame:
    if is_pandas(table):
        labels = [name for name in table.index.names if name and name not in table.columns]
        table = table.reset_index(labels) if labels else table
    return to_polars(table)
