"""The rows that a command studies, and where in its files each of them came from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from matchwise.arrays import Ints
from matchwise.cli.groups.reading import read_options
from matchwise.cli.request import Request
from matchwise.data.columns import ColumnReader
from matchwise.data.labels import row_id_name
from matchwise.data.row_choices import (
    require_new_group_column,
    rows_filtered,
    rows_where,
    treated_by_file,
)
from matchwise.design.imputed import AnyDesign, ImputedDesign
from matchwise.design.pools.opening import Files
from matchwise.errors import MatchwiseError, with_rows_by_id, with_rows_named
from matchwise.io.frames import resolve
from matchwise.io.reader import check_options, read_all
from matchwise.io.reading import Decision, decisions_of, shown_name
from matchwise.io.recorded import with_decisions


@dataclass(frozen=True)
class StudyTable:
    """Stacked files, perhaps with some rows left out.

    Parameters
    ----------
    names, lengths
        Each file's name, and how many rows it gave.
    positions
        Where each row of ``frame`` stood in the stack, if any were left out.
    """

    frame: pl.DataFrame
    names: Sequence[str]
    lengths: Sequence[int]
    positions: Ints | None = None

    def where(self, condition: str, missing: Literal["error", "drop"]) -> "StudyTable":
        """Keep the rows that meet the condition, and put that on the record."""
        columns = ColumnReader(self.frame)
        meets = rows_where(columns, condition, missing)
        decision = rows_filtered(condition, columns.names_read, int(meets.sum()), len(meets))
        # How the condition's columns were cleaned decided which rows the whole table has.
        cleaning = [replace(each, column=None) for each in columns.decisions]
        record = [*decisions_of(self.frame), *cleaning, decision]
        kept = with_decisions(self.frame.filter(meets), record)
        return replace(self, frame=kept, positions=np.flatnonzero(meets))

    def with_row_ids(self) -> tuple["StudyTable", str]:
        """Add a column, and return its name, by which results can name units as if none had left.

        Without ids, results count rows from 0.
        """
        name = row_id_name(self.frame.columns)
        return replace(self, frame=self.frame.with_columns(pl.Series(name, self.positions))), name

    def locate_rows(self, message: str) -> str:
        """Turn the library's "row 12", which counts the rows of ``frame``, into the file's own."""
        is_one_file = self.positions is None and len(self.names) == 1
        if is_one_file or _is_on_reading(message, decisions_of(self.frame)):
            return message
        return with_rows_named(message, self._place, len(self.frame))

    def _place(self, position: int) -> str:
        if self.positions is not None:
            position = int(self.positions[position])
        if len(self.names) == 1:
            return f"row {position + 1:,}"
        file = int(np.searchsorted(np.cumsum(self.lengths), position, side="right"))
        return f"row {position - sum(self.lengths[:file]) + 1:,} of {self.names[file]!r}"


def read_stacked(request: Request, paths: Sequence[Path], ids: Sequence[str]) -> StudyTable:
    """Read files as the request's flags say, with the columns `ids` as text."""
    options = read_options(request)
    text = request.get("text") or ()
    check_options(options, *paths)
    frame = read_all(paths, options, text=[*ids, *text])
    for name in text:
        resolve(name, frame.columns, "text column")
    names = [shown_name(path) for path in paths]
    if len(paths) == 1:
        return StudyTable(frame, names, [len(frame)])
    *_, stacking = (each for each in decisions_of(frame) if each.code == "files_stacked")
    return StudyTable(frame, names, stacking.data["rows"])


def read_groups(
    request: Request, treated: Path, others: Sequence[Path], column: str, ids: Sequence[str]
) -> StudyTable:
    """Stack the treated units' file on the controls', with a new `column` that tells them apart."""
    table = read_stacked(request, treated_first(treated, others), ids)
    require_new_group_column(column, table.frame.columns)
    treated_count = table.lengths[0]
    is_treated = pl.Series(column, np.arange(len(table.frame)) < treated_count, pl.Int8)
    decision = treated_by_file(column, table.names[0], treated_count, len(table.frame))
    frame = table.frame.with_columns(is_treated)
    return replace(table, frame=with_decisions(frame, [*decisions_of(table.frame), decision]))


def treated_first(treated: Path, others: Sequence[Path]) -> list[Path]:
    controls = [path for path in others if os.path.realpath(path) != os.path.realpath(treated)]
    if not controls:
        raise MatchwiseError(
            f"{str(treated)!r} holds the treated, so the controls need a file too, as in: "
            "controls.csv --treated-file treated.csv"
        )
    return [treated, *controls]


def unread_files(request: Request, group_column: str, ids: Sequence[str]) -> Files:
    """The files with all that the flags say of their rows, for the library to read in parts."""
    text = [*ids, *(request.get("text") or ())]
    files = Files(request.get("file"), read_options(request), text, request.get("where"))
    if "treated-file" not in request.given:
        return files
    paths = treated_first(request.get("treated-file"), request.get("file"))
    return replace(files, paths=paths, group_column=group_column)


def chosen_rows(request: Request, table: StudyTable, missing: str) -> StudyTable:
    """Apply any ``--where``, and have the request's messages name rows as the files count them."""
    request.locate_rows = table.locate_rows
    if "where" in request.given:
        table = table.where(request.get("where"), "drop" if missing == "drop" else "error")
        request.locate_rows = table.locate_rows
    return table


def name_rows_by_id(design: AnyDesign, message: str) -> str:
    """A design's rows stand in another order than a later file's, but their ids are the same."""
    ids = design.ids if isinstance(design, ImputedDesign) else design.sample.labels.ids
    if ids is None or _is_on_reading(message, design.reading):
        return message
    return with_rows_by_id(message, ids)


def _is_on_reading(message: str, reading: Sequence[Decision]) -> bool:
    """What reading said already counts a file's own rows."""
    return any(message == decision.message for decision in reading)
