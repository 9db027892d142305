"""Later data for a design that holds only some of a pool, which may be as large as the pool."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from matchwise.data.covariates import name_list
from matchwise.data.sample import Sample
from matchwise.design.later_data import PADDED_IDS, require_same_values, unidentified
from matchwise.design.pools.files import stacked
from matchwise.design.pools.lots import Keys, KeySet, keys_of
from matchwise.design.pools.opening import Files
from matchwise.io import partitions
from matchwise.io.files.columns import present
from matchwise.io.frames import Frame, column, column_names, to_polars
from matchwise.io.reader import check_options, frame_or_files
from matchwise.io.reading import Decision, decisions_of
from matchwise.io.recorded import with_decisions
from matchwise.io.spellings.texts import stripped

ROWS_NUMBERED = "rows_numbered"


def rows_numbered(name: str, count: int) -> Decision:
    message = f"There is no id, so the column {name!r} numbers the files' rows from 0."
    return Decision(code=ROWS_NUMBERED, message=message, data={"column": name, "rows": count})


def later_table(later: Frame, sample: Sample, fixed: Sequence[str]) -> Frame:
    """``later`` as a table that can be joined to the sample. It may be files."""
    files = Files.named_by(later, None)
    if sample.pool is None or files is None:
        later = frame_or_files(later)
    else:
        check_options(files.options, *files.paths)
    if sample.pool is None:
        return later
    names = column_names(later) if files is None else files.first_rows().columns
    for decision in sample.reading:
        if decision.code == ROWS_NUMBERED and not present([decision.data["column"]], names):
            return _by_position(later if files is None else files, sample, fixed, **decision.data)
    if files is None:
        return later
    ids = name_list(sample.arguments["id"], "id")
    held = KeySet(_keys(sample.data, ids))
    decisions: list[Decision] = []
    choose = partial(_with_keys, ids, held)
    tables = list(partitions.each(choose, files.partitions(), decisions=decisions))
    return with_decisions(stacked(tables), decisions)


def _by_position(
    later: Frame, sample: Sample, fixed: Sequence[str], column: str, rows: int
) -> pl.DataFrame:
    """The rows held, if ``later`` has as many ``rows`` as the pool, and the same values in them."""
    positions = sample.data[column]
    decisions: list[Decision] = []
    if isinstance(later, Files):
        tables = partitions.each(pl.LazyFrame.collect, later.partitions(), decisions=decisions)
    else:
        decisions += decisions_of(later)
        tables = iter([to_polars(later)])
    kept = []
    start = 0
    for table in tables:
        numbered = table.with_columns((pl.int_range(len(table)) + start).alias(column))
        kept.append(numbered.filter(numbered[column].is_in(positions.implode())))
        start += len(table)
    if start != rows:
        raise unidentified(f"it has {start:,} rows where the pool had {rows:,}")
    held = with_decisions(stacked(kept), decisions)
    require_same_values(sample, held, pl.int_range(len(held), eager=True), fixed)
    return held


def _keys(table: Frame, ids: Sequence[str]) -> Keys:
    """Ids that the join may take for the same have the same key."""
    return keys_of([_tidied(column(table, name, "id")) for name in ids], 0)


def _tidied(ids: pl.Series) -> pl.Series:
    if ids.dtype == pl.String:
        ids = stripped(ids)
        for padded in PADDED_IDS:
            ids = ids.str.replace(padded, "${1}")
    return ids


def _with_keys(ids: Sequence[str], held: KeySet, rows: pl.LazyFrame) -> pl.DataFrame:
    table = rows.collect()
    return table[held.places_in(_keys(table, ids))]
