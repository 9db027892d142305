"""Cut files and frames into partitions of bounded size, and work through their rows."""

import os
import platform
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.cleaning import taken_as_missing
from matchwise.io.files import parquet
from matchwise.io.files.folders import FoundFile, find_files
from matchwise.io.files.storage import peek_format
from matchwise.io.frames import Frame, as_frame, is_pandas, snapshot
from matchwise.io.large_text import LargeText, TextPart, is_gzip, split_text
from matchwise.io.options import ReadOptions
from matchwise.io.reader import FilePath, load, scan
from matchwise.io.reading import Decision, decisions_of, file_read, shown_name
from matchwise.io.small_files import SharedTable, read_together
from matchwise.runtime.cluster import Client
from matchwise.runtime.progress import tracker
from matchwise.runtime.tasks import in_order

Result = TypeVar("Result")
# A frame, a file, a folder, a pattern such as "meters/*.parquet", or a list of paths.
Source = FilePath | Sequence[FilePath] | Frame
# Some rows, and what was decided while reading them.
Batch = tuple[pl.LazyFrame, tuple[Decision, ...]]
# Changes each batch as it is read. It must be picklable and pure.
Prepare = Callable[[pl.LazyFrame], Batch]

PARTITION_CELLS = 9_000_000
# Larger text files are read in blocks.
WHOLE_FILE_BYTES = 300e6
_USUAL_GZIP_RATIO = 5
_CELL_BYTES = 8
# So many small files are read in groups. The first groups are kept, and not parsed for each pass.
MANY_FILES = 50
KEPT_CELLS = 50_000_000
_SMALL_FILE_BYTES = 10e6
_SMALL_PACKED_BYTES = 0.2e6
_GROUP_BYTES = 30e6


@dataclass(frozen=True)
class MemoryPartition:
    """Rows that are already in memory, with the ``decisions`` made before they were cut."""

    table: pl.DataFrame
    path: Path | None = None
    decisions: tuple[Decision, ...] = ()
    prepare: Prepare | None = None

    def batches(self) -> Iterator[Batch]:
        yield _prepared(self.table.lazy(), (), self.prepare)


@dataclass(frozen=True)
class FilePartition:
    """A file, or a ``part`` of one: some lines of text, or a range of a Parquet file's rows.

    ``decisions`` were made before it is read, such as which files to leave out of its folder.
    ``file_bytes`` is the size that the file had then.
    """

    file: FoundFile
    options: ReadOptions
    text: tuple[str, ...]
    file_bytes: int
    part: TextPart | range | None = None
    decisions: tuple[Decision, ...] = ()
    prepare: Prepare | None = None

    @property
    def path(self) -> Path:
        return self.file.path

    def batches(self) -> Iterator[Batch]:
        self.require_same_file()
        for rows, decisions in self._stored_batches():
            yield _prepared(self.with_folder_keys(rows), decisions, self.prepare)

    def require_same_file(self) -> None:
        """A worker may lack the file, or have another copy of it; or it may still be growing."""
        try:
            size = self.path.stat().st_size
        except OSError as error:
            problem = f"cannot be opened ({error.strerror})"
        else:
            if size == self.file_bytes:
                return
            problem = f"has {size:,} bytes, but had {self.file_bytes:,} when the study began"
        raise MatchwiseError(
            f"On the machine {platform.node()!r}, {str(self.path)!r} {problem}. The files must not "
            "change during a study, and every worker of a cluster must see them at the same paths."
        )

    @property
    def folder_keys(self) -> dict[str, str | None]:
        missing = self.options.na_values
        return {name: None if value in missing else value for name, value in self.file.keys}

    def with_folder_keys(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Add the columns that folders named like ``date=2024-07-01`` stand for."""
        stored = rows.collect_schema().names()
        return rows.with_columns(
            pl.lit(value, pl.String).alias(name)
            for name, value in self.folder_keys.items()
            if name not in stored
        )

    def _stored_batches(self) -> Iterator[Batch]:
        if self.part is None:
            table = load(self.path, self.options, text=self.text)
            yield table.lazy(), decisions_of(table)
        elif isinstance(self.part, range):
            rows = scan(self.path).slice(self.part.start, len(self.part))
            rows, decisions = _with_options(rows, self.options, self.text)
            yield rows, tuple(replace(each, source=shown_name(self.path)) for each in decisions)
        else:
            for table in self.part.tables():
                yield table.lazy(), decisions_of(table)


@dataclass(frozen=True)
class FileGroup:
    """Small files, which cost far less to read and work on together than one by one."""

    files: Sequence[FilePartition]
    path: None = None
    decisions: tuple[Decision, ...] = ()

    def batches(self) -> Iterator[Batch]:
        for part in self.read():
            yield from part.batches()

    def read(self) -> list[MemoryPartition]:
        """A partition for each set of columns and types among the files."""
        for file in self.files:
            file.require_same_file()
        first = self.files[0]
        tables = read_together([file.path for file in self.files], first.options, first.text)
        return [self._with_keys(shared) for shared in tables]

    def _with_keys(self, shared: SharedTable) -> MemoryPartition:
        files = [self.files[position] for position in shared.heights]
        keys = pl.DataFrame([file.folder_keys for file in files], infer_schema_length=None)
        file_of_row = np.repeat(np.arange(len(files)), list(shared.heights.values()))
        table = shared.table.with_columns(
            key.cast(pl.String).gather(file_of_row) for key in keys if key.name not in shared.table
        )
        earlier = [decision for file in files for decision in file.decisions]
        # A faulty file has types of its own, so it stands alone, and errors can name it.
        path = files[0].path if len(files) == 1 else None
        return MemoryPartition(table, path, (*earlier, *shared.decisions), files[0].prepare)


Partition = MemoryPartition | FilePartition | FileGroup


def split(
    source: Source, options: ReadOptions | None = None, *, text: Iterable[str] = ()
) -> list[MemoryPartition | FilePartition]:
    """Cut ``source`` into partitions of bounded size.

    Columns in ``text`` are never parsed, but those that are stored as numbers stay numbers.
    """
    options = options or ReadOptions()
    text = tuple(text)
    if isinstance(source, str | os.PathLike):
        return _split_files([source], options, text)
    if isinstance(source, list | tuple):
        return _split_files(source, options, text)
    table = load(source)
    rows, decisions = _with_options(table.lazy(), options, text)
    return _split_table(rows.collect(), None, decisions_of(table) + decisions)


def cells_in(path: Path) -> float:
    """About how many values a file holds; 0 if only reading it can tell what is wrong with it."""
    try:
        if not path.is_file():
            return 0.0
        if peek_format(path) == "parquet":
            return float(parquet.cell_count(parquet.scan(path)))
        return path.stat().st_size * (_USUAL_GZIP_RATIO if is_gzip(path) else 1) / _CELL_BYTES
    except (MatchwiseError, OSError, pl.exceptions.PolarsError):
        return 0.0


def with_small_files_joined(partitions: Sequence[Partition]) -> list[Partition]:
    """Put the partitions in groups, if they are many files and all small."""
    files = [part for part in partitions if isinstance(part, FilePartition) and _is_small(part)]
    if len({file.path for file in files}) < max(len(partitions), MANY_FILES):
        return list(partitions)
    groups: dict[int, list[FilePartition]] = {}
    bytes_so_far = 0
    for file in files:
        groups.setdefault(int(bytes_so_far // _GROUP_BYTES), []).append(file)
        bytes_so_far += file.file_bytes

    advance = tracker("Opening files")
    joined: list[Partition] = []
    cells = 0
    for done, group in enumerate(map(FileGroup, groups.values()), start=1):
        if cells < KEPT_CELLS:
            kept = group.read()
            cells += sum(part.table.height * part.table.width for part in kept)
            joined.extend(kept)
        else:
            joined.append(group)
        advance(done / len(groups))
    return joined


def _is_small(file: FilePartition) -> bool:
    is_packed = isinstance(file.part, range) or is_gzip(file.path)
    return file.file_bytes < (_SMALL_PACKED_BYTES if is_packed else _SMALL_FILE_BYTES)


def _prepared(
    rows: pl.LazyFrame, decisions: tuple[Decision, ...], prepare: Prepare | None
) -> Batch:
    if prepare is None:
        return rows, decisions
    rows, more = prepare(rows)
    return rows, decisions + more


def collected(source: Source) -> Source:
    """Run a query, or drain a stream, once for all that will read it. Files stay where they are."""
    return source if isinstance(source, str | os.PathLike | list | tuple) else as_frame(source)


def frames_among(sources: Mapping[str, Source | None]) -> dict[str, Frame]:
    """Return the sources that are frames, as they are now."""
    frames = {}
    for name, source in sources.items():
        if isinstance(source, str | os.PathLike | list | tuple | None):
            continue
        # A snapshot would copy polars' numbers, and these frames may fill most of the memory.
        frames[name] = snapshot(source) if is_pandas(source) else as_frame(source).clone()
    return frames


def header(partitions: Sequence[Partition]) -> pl.Schema:
    """Return the first partition's column names and types."""
    first = partitions[0]
    if isinstance(first, FilePartition) and isinstance(first.part, TextPart):
        empty = first.with_folder_keys(pl.LazyFrame(schema=first.part.file.schema))
        rows, _ = _prepared(empty, (), first.prepare)
    else:
        rows, _ = next(first.batches())
    return rows.collect_schema()


def each(
    function: Callable[[pl.LazyFrame], Result],
    partitions: Sequence[Partition],
    *,
    client: Client = None,
    task: str = "Reading",
    decisions: list[Decision] | None = None,
) -> Iterator[Result]:
    """Yield ``function`` of each batch of rows, always in the partitions' order.

    Only a few results are ever waiting, so a loop that folds them runs in bounded memory.
    ``function`` must be picklable and pure: a cluster reruns what a lost worker had done.
    When the loop ends, what reading decided has been added to any list of ``decisions``.
    """
    numbered = each_numbered(function, partitions, client=client, task=task, decisions=decisions)
    with closing(numbered):
        for _, result in numbered:
            yield result


def each_numbered(
    function: Callable[[pl.LazyFrame], Result],
    partitions: Sequence[Partition],
    *,
    client: Client,
    task: str,
    decisions: list[Decision] | None,
) -> Generator[tuple[int, Result], None, None]:
    """As `each`, with the position of each result's partition."""
    advance = tracker(task)
    by_file: dict[Path | None, list[Decision]] = {}
    with closing(_applied_to_all(function, partitions, client)) as results:
        for number, (partition, batches) in enumerate(zip(partitions, results, strict=True)):
            of_file = by_file.setdefault(partition.path, [])
            of_file.extend(partition.decisions)
            for result, of_batch in batches:
                of_file.extend(of_batch)
                yield number, result
            advance((number + 1) / len(partitions))
    for file in _large_texts(partitions):
        by_file[file.path] = file.combine(by_file[file.path])
    if decisions is not None:
        general: list[Decision] = []
        for of_file in by_file.values():
            for decision in _each_once(of_file):
                # What names no file is said once, however many files it was decided for.
                if decision in general:
                    continue
                if decision.source is None and decision.column is None:
                    general.append(decision)
                decisions.append(decision)


def _large_texts(partitions: Sequence[Partition]) -> list[LargeText]:
    files = {
        partition.path: partition.part.file
        for partition in partitions
        if isinstance(partition, FilePartition) and isinstance(partition.part, TextPart)
    }
    return list(files.values())


def _each_once(decisions: Sequence[Decision]) -> list[Decision]:
    """Merge what the parts of one file decided, adding up the values taken as missing."""
    merged: dict[object, Decision] = {}
    for decision in decisions:
        if decision.code != "taken_as_missing" or decision.column is None:
            # A doubt is worded with an example, which differs from part to part.
            wording = None if decision.code == "left_as_text" else decision.message
            key: object = (decision.code, decision.source, decision.column, decision.path, wording)
            merged.setdefault(key, decision)
            continue
        key = (decision.code, decision.source, decision.column, decision.changes_values)
        if key in merged:
            earlier = merged[key].data
            (total,) = taken_as_missing(
                decision.column,
                sorted({*earlier["markers"], *decision.data["markers"]}),
                earlier["count"] + decision.data["count"],
            )
            decision = replace(decision, message=total.message, data=total.data)
        merged[key] = decision
    return list(merged.values())


def _applied_to_all(
    function: Callable[[pl.LazyFrame], Result], partitions: Sequence[Partition], client: Client
) -> Generator[Iterable[tuple[Result, tuple[Decision, ...]]], None, None]:
    if client is None and len(partitions) == 1:
        # A packed file is one partition of many batches, whose results need not all be held.
        yield applied(function, partitions[0])
    else:
        yield from in_order(partial(_apply_at_once, function), partitions, client)


def _apply_at_once(
    function: Callable[[pl.LazyFrame], Result], partition: Partition
) -> list[tuple[Result, tuple[Decision, ...]]]:
    return list(applied(function, partition))


def applied(
    function: Callable[[pl.LazyFrame], Result], partition: Partition
) -> Iterator[tuple[Result, tuple[Decision, ...]]]:
    """``function`` of each batch. Whatever goes wrong is reported with the name of the file."""
    if isinstance(partition, FileGroup):
        for part in partition.read():
            for result, decisions in applied(function, part):
                yield result, part.decisions + decisions
        return
    try:
        for rows, decisions in partition.batches():
            yield function(rows), decisions
    except (MatchwiseError, pl.exceptions.PolarsError, OSError) as error:
        if partition.path is None or partition.path.name in str(error):
            raise MatchwiseError(str(error)) from error
        raise MatchwiseError(f"In {str(partition.path)!r}: {error}") from error


def _with_options(rows: pl.LazyFrame, options: ReadOptions, text: Iterable[str]) -> Batch:
    """Apply any options to rows that have types already. Without options, nothing is read yet."""
    if options == ReadOptions():
        return rows, ()
    table = load(rows, options, text=text)
    return table.lazy(), decisions_of(table)


def _rows_in_a_partition(columns: int) -> int:
    # Even the narrowest table is worked on as an id, a time and a value.
    return max(PARTITION_CELLS // max(columns, 3), 1)


def _split_table(
    table: pl.DataFrame, path: Path | None, decisions: tuple[Decision, ...]
) -> list[MemoryPartition | FilePartition]:
    size = _rows_in_a_partition(table.width)
    first = MemoryPartition(table.head(size), path, decisions)
    starts = range(size, table.height, size)
    return [first, *(MemoryPartition(table.slice(start, size), path) for start in starts)]


def _split_files(
    sources: Sequence[FilePath], options: ReadOptions, text: tuple[str, ...]
) -> list[MemoryPartition | FilePartition]:
    if not sources:
        raise MatchwiseError("The list of files is empty. Name at least one.")
    listings = [find_files(source) for source in sources]
    files = {os.path.realpath(file.path): file for found in listings for file in found.files}
    left_out = tuple(decision for found in listings for decision in found.decisions)
    advance = tracker("Listing files")
    partitions = []
    for done, file in enumerate(files.values(), start=1):
        partitions.extend(_split_file(file, options, text))
        advance(done / len(files))
    first, *others = partitions
    if not others and first.part is None:
        # A lone file is parsed once and kept, not again for each pass.
        rows, decisions = next(first.batches())
        return _split_table(rows.collect(), first.path, left_out + decisions)
    return [replace(first, decisions=left_out + first.decisions), *others]


def _split_file(
    file: FoundFile, options: ReadOptions, text: tuple[str, ...]
) -> list[FilePartition]:
    path = file.path
    try:
        size = path.stat().st_size
        kind = peek_format(path)
    except (MatchwiseError, OSError):
        load(path)  # The reader's refusal names the file, and gives the cause.
        raise
    whole = FilePartition(file, options, text, size)
    if kind == "parquet":
        return _split_parquet(whole)
    if is_gzip(path):
        size *= _USUAL_GZIP_RATIO
    if size > WHOLE_FILE_BYTES and (kind == "text" or is_gzip(path)):
        parts = split_text(path, options, text)
        return [replace(whole, part=part) for part in parts] or [whole]
    return [whole]


def _split_parquet(whole: FilePartition) -> list[FilePartition]:
    """Cut a Parquet file between its row groups, and within any that is too large."""
    import pyarrow.parquet

    path = whole.path
    try:
        with path.open("rb") as file:
            layout = pyarrow.parquet.read_metadata(file)
    except (OSError, ValueError) as error:
        raise MatchwiseError(
            f"{str(path)!r} is not a whole Parquet file ({error}). Export or fetch it again."
        ) from None
    size = _rows_in_a_partition(layout.num_columns)
    cuts = [0]
    start = 0
    for group in range(layout.num_row_groups):
        rows = layout.row_group(group).num_rows
        # A group joins the partition before it if at least half of it fits.
        middle = start + rows // 2
        if start > cuts[-1] and middle - cuts[-1] > size:
            cuts.append(start)
        cuts.extend(range(start + size, start + rows - size // 2, size))
        start += rows
    first, *others = [replace(whole, part=range(*ends)) for ends in pairwise([*cuts, start])]
    return [replace(first, decisions=(file_read(path, start, layout.num_columns),)), *others]
