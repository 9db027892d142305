"""Rows that are chosen by a condition, or put in a group by their file."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from matchwise.arrays import Bools
from matchwise.data.columns import ColumnReader
from matchwise.data.expression import Expression
from matchwise.errors import MatchwiseError
from matchwise.io.frames import listing
from matchwise.io.reading import Decision
from matchwise.options import require_choice


def rows_where(
    columns: ColumnReader, condition: str, missing: Literal["error", "drop"] = "error"
) -> Bools:
    """For each row, whether ``condition`` holds, such as ``"age >= 18 and sex == 'F'"``.

    A row for which a missing value leaves the answer open is an error, unless ``missing`` is
    ``"drop"``. So is a condition that no row meets.
    """
    chosen = rows_meeting(columns, condition, missing, len(columns.data))
    require_some_rows(condition, int(np.count_nonzero(chosen)))
    return chosen


def rows_meeting(
    columns: ColumnReader, condition: str, missing: Literal["error", "drop"], row_count: int
) -> Bools:
    """The same for the first rows of a table, of which none need meet it."""
    require_choice("missing", missing, ("error", "drop"))
    holds = Expression(condition, columns, "column").condition()[:row_count]
    unknown = np.flatnonzero(np.isnan(holds))
    if len(unknown) and missing == "error":
        raise MatchwiseError(
            f"Whether {condition!r} holds is unknown for {len(unknown):,} rows (first: row "
            f"{unknown[0] + 1:,}), through a gap in {listing(columns.names_read)}. Leave those "
            "rows out with missing='drop', or settle them in the condition, as in "
            "'age >= 18 or age is None'."
        )
    chosen: Bools = holds == 1
    return chosen


def require_some_rows(condition: str, kept: int) -> None:
    if not kept:
        raise MatchwiseError(f"No row meets the condition {condition!r}. Loosen it.")


def rows_filtered(condition: str, columns: Sequence[str], kept: int, total: int) -> Decision:
    """The record of the command line's filter, which read these ``columns``."""
    left_out = total - kept
    return Decision(
        code="rows_filtered",
        message=f"--where {condition!r} kept {kept:,} of {total:,} rows and left out "
        f"{left_out:,}. The results are about the rows kept.",
        changes_values=left_out > 0,
        data={"condition": condition, "rows": left_out, "columns": list(columns)},
    )


def require_new_group_column(column: str, columns: Sequence[str]) -> None:
    if column.casefold() in {name.casefold() for name in columns}:
        raise MatchwiseError(
            f"--treated-file adds a column {column!r}, but the files have one. To use theirs, "
            "name all the files without --treated-file; or name another with --treatment."
        )


def treated_by_file(column: str, file: str, treated: int, total: int) -> Decision:
    """The record of a ``column`` that was added to tell one ``file``'s rows from the others."""
    return Decision(
        code="treated_file",
        message=f"The {treated:,} rows of {file!r} are treated, and the other "
        f"{total - treated:,} are controls.",
        column=column,
        changes_values=True,
        data={"file": file, "rows": treated},
    )
