"""One reader for every kind of file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.files import (
    delimited,
    green_button,
    parquet,
    r_data,
    statistical,
    storage,
    streaming,
    workbook,
)
from matchwise.io.files.body import table_in
from matchwise.io.files.folders import FilePath, FoundFile, expanded, find_files
from matchwise.io.files.typed import with_options
from matchwise.io.frames import Frame, as_frame, listing, resolve, to_polars
from matchwise.io.options import ReadOptions
from matchwise.io.reading import Decision, decisions_of, file_read, shown_name
from matchwise.io.recorded import with_decisions
from matchwise.io.stacking import stack, with_folder_keys
from matchwise.runtime.forks import refuse_broken_fork

__all__ = [
    "FilePath",
    "ReadOptions",
    "check_options",
    "frame_or_files",
    "load",
    "load_text",
    "paths_in",
    "read",
    "read_all",
    "scan",
]

_APPLIES_TO = {
    "sheet": {"workbook", "r"},
    "separator": {"text"},
    "encoding": {"text", "r", *statistical.PROGRAMS},
    "header_row": {"text", "workbook"},
    "footer_rows": {"text", "workbook"},
    "subtotals": {"text", "workbook"},
    "labels": {"r", *statistical.PROGRAMS},
}


def read(
    path: FilePath | Sequence[FilePath],
    *,
    text: str | Iterable[str] = (),
    na_values: Sequence[str | float] = (),
    sheet: str | int | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    last_year: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    footer_rows: int | None = None,
    subtotals: Literal["keep", "drop"] | None = None,
    labels: bool = True,
) -> pl.DataFrame:
    """Read a table from a CSV, Excel, Parquet, R, Stata, SPSS, SAS or Green Button file.

    Titles, blank rows and totals are left out, and numbers and dates are recognised in their
    usual spellings. A column that is dirty or ambiguous stays text, and using it as numbers or
    dates raises an error that names the cause.

    Parameters
    ----------
    path
        The file, which may be compressed. The files of a folder, a pattern or a list are stacked.
    text
        Columns to keep as written, such as ids and codes.
    na_values
        Further values that mean "missing", such as "no read" or -999.
    sheet
        The sheet of a workbook, or the data frame of an R workspace, by name or number from 1.
    decimal
        The decimal mark, for numbers such as 1,234 that could be read either way.
    day_first
        Whether 03/04/2013 is the 3rd of April.
    last_year
        The latest year that a two-digit year may stand for.
    encoding
        The encoding of a text file, such as "cp1250".
    separator
        The character between the fields of a text file.
    header_row
        The row that holds the column names, counting from 1.
    footer_rows
        How many rows at the end are totals or notes, not counting blank ones.
    subtotals
        Whether to keep or drop the rows inside the table that are labelled like "North total".
    labels
        Whether labelled Stata, SPSS, SAS and R columns show their labels or their codes.

    Returns
    -------
    polars.DataFrame
        The table. It remembers what was decided in reading it, and a study's result shows that
        as its ``reading``.

    Examples
    --------
    >>> import matchwise as mw
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "bills.csv")
    ...     _ = path.write_text("home;kwh\\n007;1.204,5\\n008;no read\\n")
    ...     mw.read(path, na_values=["no read"]).rows()
    [('007', 1204.5), ('008', None)]
    """
    paths: list[Any] = list(path) if isinstance(path, list | tuple) else [path]
    for each in paths:
        if not isinstance(each, str | os.PathLike):
            raise MatchwiseError(f"read takes the path of a file, not a {type(each).__name__}.")
    options = ReadOptions(
        na_values=na_values,  # type: ignore[arg-type]
        sheet=None if sheet is None else str(sheet),
        decimal=decimal,
        day_first=day_first,
        last_year=last_year,
        encoding=encoding,
        separator=separator,
        header_row=header_row,
        footer_rows=footer_rows,
        subtotals=subtotals,
        labels=labels,
    )
    check_options(options, *paths)
    text = [text] if isinstance(text, str) else list(text)
    table = read_all(paths, options, text=text)
    for name in text:
        resolve(name, table.columns, "text column")
    return table


def load(
    source: FilePath | Frame, options: ReadOptions | None = None, *, text: Iterable[str] = ()
) -> pl.DataFrame:
    """Return a file or any frame as polars.

    A command's inputs share their ``options`` and ``text``, so whatever does not concern this
    source is passed over. `check_options` refuses an option that concerns none of them.
    """
    if isinstance(source, str | os.PathLike):
        return read_all([source], options, text=text)
    return with_options(to_polars(source), options or ReadOptions(), list(text))


def frame_or_files(source: FilePath | Sequence[FilePath] | Frame) -> Frame:
    """A table as `as_frame` gives it, or else the stacked rows of the files that are named."""
    paths = paths_in(source)
    return as_frame(source) if paths is None else read_all(paths)


def paths_in(source: object) -> list[FilePath] | None:
    """A path, or a list of them, as a list. None for anything else."""
    paths: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    return paths if paths and all(isinstance(each, str | os.PathLike) for each in paths) else None


def read_all(
    paths: Sequence[FilePath], options: ReadOptions | None = None, *, text: Iterable[str] = ()
) -> pl.DataFrame:
    """Read files, folders or patterns, and stack their rows in the order given."""
    refuse_broken_fork()
    options = options or ReadOptions()
    text = list(text)
    if not paths:
        raise MatchwiseError("The list of files is empty.")
    seen: set[Path] = set()
    tables = []
    for source in paths:
        found = find_files(source)
        for file in found.files:
            if file.path.resolve() in seen:
                raise MatchwiseError(f"The file {str(file.path)!r} is named twice. Name it once.")
            seen.add(file.path.resolve())
        parts = [(shown_name(file.path), _load_file(file, options, text)) for file in found.files]
        heights = [len(part) for _, part in parts]
        table = with_folder_keys(stack(parts), found.files, heights, text, options.na_values)
        table = with_decisions(table, found.decisions + decisions_of(table))
        tables.append((shown_name(Path(source)), table))
    table = stack(tables)
    if len(tables) == 1:
        return table
    stacked = Decision(
        code="files_stacked",
        message=f"The rows of {listing(name for name, _ in tables)} were stacked in that order.",
        data={"files": [name for name, _ in tables], "rows": [len(t) for _, t in tables]},
    )
    return with_decisions(table, (*decisions_of(table), stacked))


def load_text(
    data: bytes, path: Path, options: ReadOptions | None = None, *, text: Iterable[str] = ()
) -> pl.DataFrame:
    """Like `load`, for delimited text that has already been taken from the file at ``path``."""
    options = options or ReadOptions()
    text = list(text)
    with _naming(path):
        table = streaming.read(data, options, text)
        if table is None:
            table = table_in(delimited.read_grid(data, options), options, text)
    return _from_file(table, path)


def scan(path: FilePath) -> pl.LazyFrame:
    """Like `load` without options, but a Parquet file is read only as far as a query needs it."""
    refuse_broken_fork()
    file = expanded(path)
    with _naming(file):
        if storage.peek_format(file) == "parquet":
            return parquet.scan(file)
    return load(path).lazy()


def check_options(options: ReadOptions, *sources: FilePath | Frame) -> None:
    """Refuse an option that applies to none of the sources, such as a sheet for CSV files."""
    for field in fields(options):
        if field.name not in _APPLIES_TO or getattr(options, field.name) == field.default:
            continue
        kinds = []
        for file in (expanded(s) for s in sources if isinstance(s, str | os.PathLike)):
            with _naming(file):
                kinds.append(storage.peek_format(file))
        if not any(kind is None or kind in _APPLIES_TO[field.name] for kind in kinds):
            raise MatchwiseError(
                f"The option {field.name}={getattr(options, field.name)!r} does not apply to this "
                "kind of file. Leave it out."
            )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file's name before whatever goes wrong with it."""
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    try:
        yield
    except (MatchwiseError, OSError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise MatchwiseError(f"Cannot read {name!r}. {reason}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise MatchwiseError(
            f"Cannot read {name!r} ({reason}). It may be damaged; export it again."
        ) from error


def _load_file(file: FoundFile, options: ReadOptions, text: Sequence[str]) -> pl.DataFrame:
    with _naming(file.path):
        return _from_file(_table_in_file(file.path, options, text), file.path)


def _table_in_file(path: Path, options: ReadOptions, text: Sequence[str]) -> pl.DataFrame:
    kind = storage.peek_format(path)
    if kind == "parquet":
        return with_options(parquet.read(path), options, text)
    storage.require_room(path.stat().st_size, streamed=True)
    if kind == "text" and (table := streaming.read(path, options, text)) is not None:
        return table
    data, kind = storage.contents(path)
    if kind == "parquet":
        return with_options(parquet.read(data), options, text)
    if kind == "xml":
        return with_options(green_button.read(data), options, text)
    if kind == "r":
        table, labels = r_data.read(data, options)
        return with_options(table, options, text, labels)
    if kind in statistical.PROGRAMS:
        table, labels = statistical.read(data, kind, path, options)
        return with_options(table, options, text, labels)
    grid = (delimited if kind == "text" else workbook).read_grid(data, options)
    del data  # As large as the table that is about to be made.
    return table_in(grid, options, text)


def _from_file(table: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Record the file itself, and name it as the source of every decision about it."""
    name = shown_name(path)
    decisions = [replace(decision, source=name) for decision in decisions_of(table)]
    return with_decisions(table, [file_read(path, *table.shape), *decisions])
