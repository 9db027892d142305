"""The one exception family, and the rows that its messages name."""

import re
from collections.abc import Callable
from typing import Any

# Users' text, as messages quote it. A quote that follows a letter is an apostrophe.
QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_ROW_NUMBER = re.compile(rf"{QUOTED}|\brow (?P<number>\d+(?:,\d{{3}})*)")


class MatchwiseError(Exception):
    """The input or the request cannot be served. The message says what, where and how to go on."""


def with_rows_named(message: str, place: Callable[[int], str], row_count: int) -> str:
    """Replace each "row N", which counts from 1, by the ``place`` of that position from 0."""

    def named(found: re.Match[str]) -> str:
        if found["number"] is None:
            return found[0]
        position = int(found["number"].replace(",", "")) - 1
        return place(position) if 0 <= position < row_count else found[0]

    return _ROW_NUMBER.sub(named, message)


def with_rows_by_id(message: str, ids: Any) -> str:
    """Replace each "row N" by the id at that position of ``ids``."""
    return with_rows_named(message, lambda row: f"the row with the id {str(ids[row])!r}", len(ids))
