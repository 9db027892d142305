"""A table in files, which is worked through a stretch of rows at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from matchwise.arrays import Ints
from matchwise.errors import MatchwiseError, with_rows_named
from matchwise.io import partitions
from matchwise.io.files.columns import present
from matchwise.io.reading import Decision, distinct_names
from matchwise.io.stacking import stack
from matchwise.runtime.cluster import Client
from matchwise.runtime.progress import tracker
from matchwise.runtime.tasks import in_order
from matchwise.runtime.threads import one_blas_thread

Result = TypeVar("Result")

# Each row's position among the rows of all the files.
ROW = "matchwise: row"
# Most work is quickest on short stretches, whose memory is used again and again.
STRETCH_CELLS = 4_000_000
STRETCHES_AT_ONCE = 2


class Places(NamedTuple):
    """The names of the files, and the position at which each starts."""

    names: Sequence[str]
    starts: Ints

    @contextmanager
    def naming_rows(self, table: pl.DataFrame) -> Iterator[None]:
        """Have refusals that count the rows of ``table`` name those of the files."""

        def place(position: int) -> str:
            row = table[ROW][position]
            file = int(np.searchsorted(self.starts, row, side="right")) - 1
            return f"row {row - self.starts[file] + 1:,} of {self.names[file]!r}"

        try:
            yield
        except MatchwiseError as error:
            message = with_rows_named(str(error), place, len(table))
            if message != str(error):
                error.args = (f"{message} That count is of only some of the files' rows.",)
            raise


class _Stretch(NamedTuple):
    """Consecutive partitions, with any further ``columns`` for their rows and ``options``."""

    partitions: Sequence[partitions.Partition]
    rows: range
    columns: pl.DataFrame | None = None
    options: Mapping[str, Any] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredTable:
    """Files whose rows have been counted.

    Parameters
    ----------
    heights
        The rows of each partition.
    keep, keep_columns
        Leaves out the rows that are no part of the study, by those columns.
    further_columns
        Gives the columns that are kept on this machine, for some positions.
    """

    partitions: Sequence[partitions.Partition]
    heights: Sequence[int]
    columns: Sequence[str]
    decisions: tuple[Decision, ...]
    client: Client = None
    keep: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    keep_columns: Sequence[str] = ()
    further_columns: Callable[[Ints], pl.DataFrame] | None = None

    @property
    def row_count(self) -> int:
        return sum(self.heights)

    @property
    def places(self) -> Places:
        starts: dict[Any, int] = {}
        position = 0
        for partition, height in zip(self.partitions, self.heights, strict=True):
            starts.setdefault(partition.path, position)
            position += height
        return Places(distinct_names(list(starts)), np.array(list(starts.values())))

    def each(
        self,
        work: Callable[..., Result],
        columns: Sequence[str],
        task: str,
        *,
        most_rows: int | None = None,
        latest: Callable[[], Mapping[str, Any]] = dict,
    ) -> Iterator[Result]:
        """Yield ``work`` of each table of rows, in order. It must be picklable and pure.

        It also gets the keywords that ``latest`` gives just before its stretch is handed out.
        """
        most_rows = most_rows or STRETCH_CELLS // len(columns)
        wanted = list(dict.fromkeys([*columns, *self.keep_columns]))
        run = partial(_work_through, work, wanted, most_rows, self.keep, self.places)
        stretches = self._stretches(most_rows)
        tasks = (self._completed(stretch, latest()) for stretch in stretches)
        advance = tracker(task)
        if self.client is None and len(stretches) == 1:
            # A packed file is one stretch of many tables, whose results need not all be held.
            yield from run(next(tasks))
            return
        in_a_list = partial(_listed, run)
        with closing(in_order(in_a_list, tasks, self.client, STRETCHES_AT_ONCE)) as results:
            for stretch, of_stretch in zip(stretches, results, strict=True):
                yield from of_stretch
                advance(stretch.rows.stop / self.row_count)

    def _stretches(self, most_rows: int) -> list[_Stretch]:
        stretches = [_Stretch([], range(0))]
        for partition, height in zip(self.partitions, self.heights, strict=True):
            last = stretches[-1]
            stop = last.rows.stop + height
            if last.rows and len(last.rows) + height > most_rows:
                stretches.append(_Stretch([partition], range(last.rows.stop, stop)))
            else:
                stretches[-1] = _Stretch(
                    [*last.partitions, partition], range(last.rows.start, stop)
                )
        return stretches

    def _completed(self, stretch: _Stretch, options: Mapping[str, Any]) -> _Stretch:
        if self.further_columns is not None:
            positions = np.arange(stretch.rows.start, stretch.rows.stop)
            stretch = stretch._replace(columns=self.further_columns(positions))
        return stretch._replace(options=options)

    def with_decision(self, decision: Decision) -> "StoredTable":
        return replace(self, decisions=(*self.decisions, decision))


def stacked(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The rows of some parts of the files, in the types that they would have if read together."""
    if all(table.schema == tables[0].schema for table in tables):
        return pl.concat(tables)
    return stack([("a part of the files", table) for table in tables])


def selected(columns: Sequence[str], rows: pl.LazyFrame) -> pl.DataFrame:
    """`ROW`, counted from 0, and the ``columns`` as they are spelled here; null if absent."""
    own = rows.collect_schema().names()
    wanted = [pl.int_range(pl.len(), dtype=pl.Int64).alias(ROW)]
    for name in dict.fromkeys(columns):
        # By position, since polars would take a name such as ``^a$`` for a pattern.
        found = [pl.nth(own.index(each)) for each in present([name], own)]
        wanted.append((found[0] if found else pl.lit(None)).alias(name))
    return rows.select(wanted).collect()


def _listed(run: Callable[[_Stretch], Iterator[Result]], stretch: _Stretch) -> list[Result]:
    return list(run(stretch))


def _work_through(
    work: Callable[..., Result],
    columns: Sequence[str],
    most_rows: int,
    keep: Callable[[pl.DataFrame], pl.DataFrame] | None,
    places: Places,
    stretch: _Stretch,
) -> Iterator[Result]:
    for whole in _tables(stretch, columns, most_rows):
        slice_count = math.ceil(len(whole) / most_rows)
        for table in whole.iter_slices(math.ceil(len(whole) / slice_count)):
            if stretch.columns is not None:
                first = table[ROW][0] - stretch.rows.start
                table = table.hstack(stretch.columns.slice(first, len(table)))
            if keep is not None:
                with places.naming_rows(table):
                    table = keep(table)
            if len(table):
                # Otherwise the rounding would depend on the machine, and on the other stretches.
                with one_blas_thread():
                    result = work(table, **stretch.options)
                yield result


def _tables(stretch: _Stretch, columns: Sequence[str], enough_rows: int) -> Iterator[pl.DataFrame]:
    waiting = []
    start = stretch.rows.start
    position = start
    for partition in stretch.partitions:
        for table, _ in partitions.applied(partial(selected, columns), partition):
            waiting.append(table.with_columns(pl.col(ROW) + position))
            position += len(table)
            if position - start >= enough_rows:
                yield stacked(waiting)
                waiting = []
                start = position
    if position != stretch.rows.stop:
        raise MatchwiseError(
            "The files changed while they were being matched. Wait until they are whole, and rerun."
        )
    if position > start:
        yield stacked(waiting)
