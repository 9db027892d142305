"""Write a table, or a result's tables, to a file."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.destinations import destination, whole_file
from matchwise.io.exports.columns import as_table, distinct_names
from matchwise.io.exports.page import PageTable
from matchwise.io.exports.stata import write_stata
from matchwise.io.exports.workbook import write_workbook
from matchwise.io.frames import listing
from matchwise.io.reading import decisions_of, files_of
from matchwise.io.variable_labels import variable_labels
from matchwise.options import require_flag
from matchwise.reporting.blocks import View
from matchwise.reporting.cells import printable
from matchwise.reporting.formats import DOCUMENTS, STATA, SUFFIXES, WORKBOOK, WRITERS, check_length
from matchwise.reporting.tables import frames
from matchwise.reporting.views import has_view, view_of
from matchwise.runtime.forks import refuse_broken_fork
from matchwise.runtime.progress import tracker

AnyTable = pl.DataFrame | PageTable

_MOST_SIDE_SHEET_ROWS = 100_000
# The tables whose columns are the user's own, and not a result's.
_USERS_OWN = ("table", "matched")


def write_table(
    source: object,
    path: str | os.PathLike[str],
    table: str | None,
    labels: Mapping[str, str] | None,
    readable: bool | None,
) -> Path:
    """Write a frame, or one of a result's tables. ``matchwise.export`` explains the options."""
    refuse_broken_fork()
    if has_view(source) or isinstance(source, View):
        view = view_of(source)
        reading = view.reading
    else:
        # A plain frame is no result, so it may replace the file that it came from.
        view = View(title="Table", blocks=[], tables={"table": lambda: source})
        reading = decisions_of(source)
    all_labels = variable_labels(reading, view.labels) | variable_labels((), labels)
    path = destination(path, SUFFIXES, files_of(view.reading))
    check_table(table, view.tables)
    name = table or next(iter(view.tables))
    suffix = path.suffix.lower()
    if readable is None:
        readable = suffix in DOCUMENTS
    require_flag("readable", readable)
    if name in view.table_rows:
        check_length(name, view.table_rows[name], suffix)
    # Most formats are written in one call, which can only be announced.
    tracker(f"Writing {name}")(0)
    chosen = _made(view, name)
    with whole_file(path) as file:
        if suffix in DOCUMENTS:
            check_length(name, len(chosen), suffix)
            make = view.tables[name]
            if (
                readable
                and isinstance(make, frames.PagedTable)
                and isinstance(chosen, pl.DataFrame)
            ):
                chosen = make.page(chosen, all_labels).map_text(printable)
            DOCUMENTS[suffix](_page(name, chosen, all_labels, readable), file)
        elif suffix == WORKBOOK:
            sheets = {name: chosen, **(_side_sheets(view, name) if table is None else {})}
            if readable:
                sheets = {key: _renamed(key, each, all_labels) for key, each in sheets.items()}
            write_workbook(sheets, file)
        else:
            chosen = _renamed(name, chosen, all_labels) if readable else chosen
            frame = chosen.as_frame() if isinstance(chosen, PageTable) else chosen
            if suffix == STATA:
                write_stata(frame, file, reading, all_labels)
            else:
                WRITERS[suffix](frame, file)
    return path


def _made(view: View, name: str) -> AnyTable:
    table = view.tables[name]()
    return table.map_text(printable) if isinstance(table, PageTable) else as_table(table)


def _page(name: str, table: AnyTable, labels: Mapping[str, str], readable: bool) -> PageTable:
    if isinstance(table, PageTable):
        return table
    if not table.width:
        raise MatchwiseError("The table has no columns, so there is nothing to write.")
    if readable and name not in _USERS_OWN:
        return frames.readable(table, labels).map_text(printable)
    return frames.as_it_stands(table, labels if readable else {}).map_text(printable)


def _renamed(name: str, table: AnyTable, labels: Mapping[str, str]) -> AnyTable:
    if isinstance(table, PageTable):
        return table
    if name not in _USERS_OWN:
        return frames.with_headings(table, labels)
    headings = distinct_names([labels.get(column, column) for column in table.columns])
    return table.rename(dict(zip(table.columns, headings, strict=True)))


def check_table(name: str | None, names: Collection[str]) -> None:
    if not names:
        raise MatchwiseError("This result has no table to write. Save it as a report or as JSON.")
    if name is not None and name not in names:
        raise MatchwiseError(f"There is no table {name!r} here. Choose from {listing(names, 20)}.")


def _side_sheets(view: View, main: str) -> dict[str, AnyTable]:
    """Return the other tables that suit a workbook, and a sheet that lists any that do not."""
    sheets: dict[str, AnyTable] = {}
    left_out = []
    for name in view.tables:
        if name == main:
            continue
        try:
            if name in view.table_rows:
                _require_side_sheet(view.table_rows[name])
            table = _made(view, name)
            _require_side_sheet(len(table))
            sheets[name] = table
        except MatchwiseError as error:
            left_out.append((name, str(error)))
    if left_out:
        sheets["left out"] = pl.DataFrame(left_out, ["table", "reason"], orient="row")
    return sheets


def _require_side_sheet(rows: int) -> None:
    if rows > _MOST_SIDE_SHEET_ROWS:
        raise MatchwiseError(f"It has {rows:,} rows. Export it by name.")
