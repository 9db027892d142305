"""The first pass: count the files' rows, and see what values decide who is in which group."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from matchwise.data.columns import ColumnReader
from matchwise.data.expression import Expression, names_in
from matchwise.data.row_choices import require_new_group_column, rows_meeting, treated_by_file
from matchwise.data.treatment import is_condition, require_treatment_name
from matchwise.design.pools.files import ROW, StoredTable, selected, stacked
from matchwise.errors import MatchwiseError
from matchwise.io import partitions
from matchwise.io.files.folders import FilePath, find_files
from matchwise.io.frames import resolve
from matchwise.io.options import ReadOptions
from matchwise.io.reader import paths_in
from matchwise.io.reading import Decision, decisions_of, shown_name
from matchwise.io.recorded import with_decisions
from matchwise.io.stacking import stack
from matchwise.runtime.cluster import Client

_MOST_VALUES = 100_000


@dataclass(frozen=True)
class Files:
    """A table's files, and how to read them.

    Parameters
    ----------
    text
        Columns to keep as written.
    where
        A condition that the rows of the study meet.
    group_column
        A column to add, which is 1 for the rows of the first path and 0 for the others.
    """

    paths: Sequence[FilePath]
    options: ReadOptions = field(default_factory=ReadOptions)
    text: Sequence[str] = ()
    where: str | None = None
    group_column: str | None = None

    @classmethod
    def named_by(cls, data: object, options: ReadOptions | None) -> "Files | None":
        """The files of a path, folder, pattern or list of them; None if ``data`` is a table."""
        if isinstance(data, Files):
            return data
        paths = paths_in(data)
        return None if paths is None else cls(paths, options or ReadOptions())

    def cell_count(self) -> float:
        """About how many values the files hold."""
        found = (file.path for path in self.paths for file in find_files(path).files)
        return sum(map(partitions.cells_in, found))

    def partitions(self) -> list[partitions.Partition]:
        parts = partitions.split(self.paths, self.options, text=self.text)
        if self.group_column is None:
            return list(parts)
        treated = self.treated_paths()
        return [
            replace(part, prepare=partial(_in_group, self.group_column, _path(part) in treated))
            for part in parts
        ]

    def treated_paths(self) -> set[Path]:
        return {file.path.resolve() for file in find_files(self.paths[0]).files}

    def first_rows(self) -> pl.DataFrame:
        """Enough of the table to see its columns."""
        rows, _ = next(self.partitions()[0].batches())
        return rows.head(_MOST_VALUES).collect()


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The distinct values of some columns, so that a level is known where a part lacks it."""

    values: Sequence[pl.Series]
    decisions: tuple[Decision, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [each.name for each in self.values]

    def beneath(self, table: pl.DataFrame) -> pl.DataFrame:
        """The ``table``'s own values of the columns, followed by the vocabulary."""
        longest = np.arange(max(map(len, self.values)))
        padded = pl.DataFrame(each.gather(longest % len(each)) for each in self.values)
        own = pl.DataFrame(table[name] for name in self.columns)
        return with_decisions(stacked([own, padded]), self.decisions)


class _Glance(NamedTuple):
    height: int
    empty: pl.DataFrame
    values: dict[str, pl.Series]


def open_table(
    files: Files, treatment: str, missing: str, client: Client
) -> tuple[StoredTable, Vocabulary]:
    """The table, and the values of the columns that the ``treatment`` reads."""
    require_treatment_name(treatment)
    treatment = str(treatment)
    parts = files.partitions()
    mentioned = [treatment, *names_in(treatment).columns, *names_in(files.where or "").columns]
    glance = partial(_glance, mentioned)
    heights = [0] * len(parts)
    headers: dict[Path, pl.DataFrame] = {}
    values: dict[str, pl.Series] = {}
    decisions: list[Decision] = []
    glances = partitions.each_numbered(
        glance, parts, client=client, task="Counting rows", decisions=decisions
    )
    for number, seen in glances:
        heights[number] += seen.height
        headers.setdefault(_path(parts[number]), seen.empty)
        for name, more in seen.values.items():
            both = [each.to_frame() for each in (values.get(name, more), more)]
            values[name] = _distinct(stacked(both).to_series())
    if not sum(heights):
        raise MatchwiseError("The data has no rows. Check the file, or the filter that made it.")
    header = stack([(shown_name(path), empty) for path, empty in headers.items()])
    if files.group_column is not None:
        paths = files.treated_paths()
        treated = sum(heights[number] for number, part in enumerate(parts) if _path(part) in paths)
        name = shown_name(Path(files.paths[0]))
        decisions.append(treated_by_file(files.group_column, name, treated, sum(heights)))
    # Stacking empty tables makes every column text, which says nothing of the files.
    record = (*decisions, *(each for each in decisions_of(header) if each.code == "column_absent"))

    def vocabulary(text: str, role: str) -> Vocabulary:
        names = [text]
        if is_condition(text, ColumnReader(header)):
            names = names_in(text).columns
        if not names:
            # It is faulty or uses no column, which this will say.
            Expression(text, ColumnReader(header), role).condition()
        spelled = {resolve(name, header.columns, role): name for name in names}
        return Vocabulary([values[name].alias(own) for own, name in spelled.items()], record)

    table = StoredTable(
        partitions=parts, heights=heights, columns=header.columns, decisions=record, client=client
    )
    if files.where is not None:
        known = vocabulary(files.where, "column")
        keep = partial(_meeting, files.where, "drop" if missing == "drop" else "error", known)
        table = replace(table, keep=keep, keep_columns=known.columns)
    return table, vocabulary(treatment, "treatment")


def _path(partition: partitions.Partition) -> Path:
    assert partition.path is not None
    return partition.path.resolve()


def _in_group(column: str, is_treated: bool, rows: pl.LazyFrame) -> partitions.Batch:
    require_new_group_column(column, rows.collect_schema().names())
    return rows.with_columns(pl.lit(is_treated, pl.Int8).alias(column)), ()


def _glance(names: Sequence[str], rows: pl.LazyFrame) -> _Glance:
    table = selected(names, rows)
    values = {each.name: _distinct(each) for each in table if each.name != ROW}
    return _Glance(len(table), pl.DataFrame(schema=rows.collect_schema()), values)


def _distinct(values: pl.Series) -> pl.Series:
    return values.unique(maintain_order=True).head(_MOST_VALUES)


def _meeting(
    condition: str, missing: Literal["error", "drop"], known: Vocabulary, table: pl.DataFrame
) -> pl.DataFrame:
    columns = ColumnReader(known.beneath(table))
    return table.filter(rows_meeting(columns, condition, missing, len(table)))
