"""The record of how each of a study's inputs was read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.parsing import conventions_in
from matchwise.io.reading import Decision
from matchwise.io.roles import bare_name


def text_conventions(
    table: pl.DataFrame, *, dates: Iterable[str] = (), numbers: Iterable[str] = ()
) -> list[Decision]:
    """What converting these columns decides, where they are still text, as a frame's may be."""
    decisions: list[Decision] = []
    # The usual spellings leave nothing to decide, and are quick to recognise in millions of rows.
    for name in dates:
        if table[name].dtype == pl.String and not _starts_with_year(table[name]):
            decisions.extend(conventions_in(table[name], "dates"))
    for name in numbers:
        if table[name].dtype == pl.String and not _is_plain_numbers(table[name]):
            decisions.extend(conventions_in(table[name], "numbers"))
    return decisions


def holds_dates(column: pl.Series) -> bool:
    """Without a year in it, a column only says to whom something happened, and not when."""
    return bool(column.cast(pl.String).str.contains(r"\d\d").any())


def refuse_unsettled(decisions: Iterable[Decision], in_use: Iterable[str], role: str) -> None:
    """Refuse a column that the reader left as text, as when its values contradict an option.

    Partitions do not carry the record, so converting their text would go by its values alone.
    """
    names = set(map(bare_name, in_use))
    for decision in decisions:
        if decision.code == "left_as_text" and bare_name(decision.column or "") in names:
            raise MatchwiseError(f"In {decision.source or f'the {role}'}: {decision.message}")


def attributed(decisions: Sequence[Decision], role: str) -> tuple[Decision, ...]:
    """Give one input's decisions a ``source``: its one file, or else its role, such as "bills"."""
    sources = {decision.source for decision in decisions if decision.source is not None}
    name = sources.pop() if len(sources) == 1 else role
    return tuple(replace(decision, source=decision.source or name) for decision in decisions)


def _starts_with_year(text: pl.Series) -> bool:
    """All values start with a year of this century if the least and the greatest do."""
    return all(re.match(r"20\d\d-", str(value)) for value in (text.min(), text.max()))


def _is_plain_numbers(text: pl.Series) -> bool:
    return text.cast(pl.Float64, strict=False).null_count() == text.null_count()
