"""The record of what was decided while reading an input."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matchwise.findings import Finding

# The entry of a pandas frame's ``attrs`` that holds the record, as JSON.
PANDAS_ATTRIBUTE = "matchwise.reading"
_DIGEST_PREFIX = "sha256:"
# Decisions that are more likely than others to be wrong, and so are warnings.
_DOUBTFUL = ("case_kept_apart", "fill_codes_kept")


@dataclass(frozen=True, kw_only=True)
class Decision:
    """One thing that an option or clear evidence settled about an input.

    Parameters
    ----------
    code
        A stable name to test for, such as ``"spellings_merged"``.
    message
        What was decided, in plain words, and the option that would decide otherwise.
    source
        The name of the file, if the input was one.
    column
        The column that it is about; None if it is about the whole table.
    changes_values
        Whether values were changed or left out, and not merely read as they stand.
    data
        The numbers and names behind the message, as JSON-ready values.
    path
        Where the file is, so that no output replaces it. Reports do not show it, and a pandas
        frame holds only its `path_digest`.
    """

    code: str
    message: str
    source: str | None = None
    column: str | None = None
    changes_values: bool = False
    data: Mapping[str, Any] = field(default_factory=dict)
    path: str | None = field(default=None, compare=False, repr=False)


def findings_of(decisions: Iterable[Decision], in_use: Collection[str]) -> tuple[Finding, ...]:
    """A finding for each decision that changed the whole table, or a column ``in_use``."""
    return tuple(
        Finding(
            decision.code,
            decision.message,
            decision.data,
            "warning" if decision.code in _DOUBTFUL else "note",
        )
        for decision in decisions
        if decision.changes_values and (decision.column is None or decision.column in in_use)
    )


def decisions_of(data: object) -> tuple[Decision, ...]:
    """The record that a frame from `read`, or one of its columns, carries. Others carry none."""
    attributes = getattr(data, "attrs", None)
    if isinstance(attributes, dict):
        stored = json.loads(attributes.get(PANDAS_ATTRIBUTE, "[]"))
        return tuple(Decision(**fields) for fields in stored)
    return data.decisions if isinstance(data, Recorded) else ()


def shown_name(path: Path) -> str:
    """The file's name as text that can be printed and saved, whatever bytes it is made of."""
    return os.fsencode(path.name).decode(errors="replace")


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The files' names; or if some are the same, their paths within the folder that holds all."""
    names = [shown_name(path) for path in paths]
    if len(set(names)) == len(set(paths)):
        return names
    absolute = [path.absolute() for path in paths]
    top = os.path.commonpath([path.parent for path in absolute])
    return [
        os.fsencode(path.relative_to(top).as_posix()).decode(errors="replace") for path in absolute
    ]


def file_read(path: Path, rows: int, columns: int) -> Decision:
    """The decision that every file leaves, by which no output replaces it."""
    return Decision(
        code="file_read",
        message=f"Read {rows:,} rows and {columns:,} columns.",
        source=shown_name(path),
        data={"count": rows},
        path=str(path.resolve()),
    )


def files_of(decisions: Iterable[Decision]) -> set[Path | str]:
    """The files that were read, or their digests. Each of them leaves at least one decision."""
    paths = {decision.path for decision in decisions if decision.path is not None}
    return {path if path.startswith(_DIGEST_PREFIX) else Path(path) for path in paths}


def path_digest(path: Path | str) -> str:
    """A stand-in by which a file can be recognised, and which does not show where it is."""
    if isinstance(path, str) and path.startswith(_DIGEST_PREFIX):
        return path
    # Some systems give one file names in any letter case.
    name = os.fsencode(os.path.realpath(path).casefold())
    return _DIGEST_PREFIX + hashlib.sha256(name).hexdigest()


class Recorded:
    """A frame or column that carries the decisions made in reading it."""

    decisions: tuple[Decision, ...] = ()
