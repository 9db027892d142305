"""Work through more rows than memory holds, a partition at a time, here or on a Dask cluster."""

import glob
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.progress import tracker
from matchwise.tables.frames import Frame
from matchwise.tables.options import ReadOptions
from matchwise.tables.reader import FilePath, load, scan

Result = TypeVar("Result")
# A frame, a file, a folder, a pattern such as "meters/*.parquet", or a list of paths.
Source = FilePath | Sequence[FilePath] | Frame
# A ``distributed.Client``, a scheduler's address, or None to work in this process.
Client = Any

PARTITION_CELLS = 12_000_000
# A lone text file or workbook up to this size is parsed once and kept, not again for each pass.
_KEPT_BYTES = 200e6
_TABLES = {"csv", "tsv", "txt", "dat", "parquet", "pq", "xlsx", "xls", "dta", "sav", "sas7bdat"}


@dataclass(frozen=True)
class Rows:
    """Rows that are already in memory."""

    table: pl.DataFrame
    name: str | None = None

    def batches(self) -> Iterator[pl.LazyFrame]:
        yield self.table.lazy()


@dataclass(frozen=True)
class File:
    """A file, or ``span`` (first row, rows) of a Parquet file.

    ``keys`` are the columns that folders named like ``date=2024-07-01`` stand for.
    """

    name: str
    options: ReadOptions | None
    text: tuple[str, ...]
    keys: tuple[tuple[str, str], ...] = ()
    span: tuple[int, int] | None = None

    def batches(self) -> Iterator[pl.LazyFrame]:
        rows = scan(self.name, self.options, text=self.text)
        names = rows.collect_schema().names()
        rows = rows.with_columns(pl.lit(v).alias(k) for k, v in self.keys if k not in names)
        if self.span is not None:
            yield rows.slice(*self.span)
        elif Path(self.name).stat().st_size <= _KEPT_BYTES:
            yield rows
        else:
            for batch in rows.collect_batches(chunk_size=_rows_each(len(names))):
                yield batch.lazy()


Partition = Rows | File


def split(
    source: Source, options: ReadOptions | None = None, *, text: Iterable[str] = ()
) -> list[Partition]:
    """Cut ``source`` into partitions of bounded size. Columns in ``text`` are read as text."""
    text = tuple(text)
    if not isinstance(source, str | os.PathLike | list | tuple):
        return _slices(load(source, options, text=text), None)
    paths = [source] if isinstance(source, str | os.PathLike) else source
    files = {path: keys for given in paths for path, keys in _files(given)}
    if not files:
        raise MatchwiseError("The list of files is empty.")
    first = next(iter(files))
    if len(files) == 1 and not _is_parquet(first) and first.stat().st_size <= _KEPT_BYTES:
        whole = File(str(first), options, text, files[first])
        return _slices(next(whole.batches()).collect(), str(first))
    wholes = (File(str(path), options, text, keys) for path, keys in files.items())
    return [part for whole in wholes for part in _spans(whole)]


def paths_in(source: FilePath) -> list[Path]:
    """List the files that a file, folder or pattern stands for."""
    return [path for path, _ in _files(source)]


def header(partitions: Sequence[Partition]) -> pl.Schema:
    """Return the first partition's column names and types."""
    return next(partitions[0].batches()).collect_schema()


def each(
    function: Callable[[pl.LazyFrame], Result],
    partitions: Sequence[Partition],
    *,
    client: Client = None,
    task: str = "Reading",
) -> Iterator[Result]:
    """Yield ``function`` of each batch of rows, always in the partitions' order.

    Only a few results are ever waiting, so a loop that folds them runs in bounded memory.
    ``function`` must be picklable and pure: a cluster reruns what a lost worker had done.
    """
    advance = tracker(task)
    with connected(client) as cluster:
        run = _here if cluster is None else partial(_on_cluster, cluster)
        for done, results in enumerate(run(function, partitions), 1):
            yield from results
            advance(done / len(partitions))


@contextmanager
def connected(client: Client) -> Iterator[Client]:
    """Turn a scheduler's address into a client for the block. Anything else passes through."""
    if not isinstance(client, str):
        if client is not None and not hasattr(client, "nthreads"):
            raise MatchwiseError(
                "client should be a dask.distributed Client or a scheduler's address, "
                f"not {type(client).__name__}."
            )
        yield client
        return
    try:
        import distributed
    except ImportError:
        raise MatchwiseError(
            "Running on a cluster needs Dask. Install it with: pip install 'matchwise[cluster]'"
        ) from None
    try:
        opened = distributed.Client(client, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MatchwiseError(
            f"No Dask scheduler answered at {client!r} ({error}). Give the address that "
            "'dask scheduler' prints."
        ) from None
    with opened:
        yield opened


def _here(
    function: Callable[[pl.LazyFrame], Result], partitions: Sequence[Partition]
) -> Iterator[Iterable[Result]]:
    if len(partitions) == 1:
        yield _apply(function, partitions[0])
        return
    # polars decodes on every core; a few threads keep them busy between its calls.
    threads = min(pl.thread_pool_size(), 4)
    with ThreadPoolExecutor(threads) as pool:
        yield from _in_order(partial(pool.submit, _applied, function), partitions, threads + 1)


def _on_cluster(
    client: Client, function: Callable[[pl.LazyFrame], Result], partitions: Sequence[Partition]
) -> Iterator[Iterable[Result]]:
    import distributed

    try:
        client.wait_for_workers(1, timeout=60)
    except TimeoutError:
        raise MatchwiseError("The cluster has no workers. Start some with 'dask worker'.") from None
    # A task's result, unlike scattered data, is rebuilt when the worker that held it dies.
    shared = client.submit(_same, _Sealed(function), pure=False)

    def submit(partition: Partition) -> Any:
        return client.submit(_unsealed, shared, _Sealed(partition), pure=False)

    try:
        yield from _in_order(submit, partitions, 2 * sum(client.nthreads().values()) + 1)
    except distributed.KilledWorker:
        raise MatchwiseError(
            "Workers died again and again on one partition, most likely for lack of memory. "
            "Give each worker thread at least 1 GB."
        ) from None


class _Sealed:
    """Keeps Dask from taking an argument apart in search of tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _same(value: _Sealed) -> _Sealed:
    return value


def _unsealed(function: _Sealed, partition: _Sealed) -> list[Any]:
    return _applied(function.content, partition.content)


def _in_order(
    submit: Callable[[Partition], Any], partitions: Sequence[Partition], ahead: int
) -> Iterator[Any]:
    waiting: deque[Any] = deque()
    try:
        for partition in partitions:
            waiting.append(submit(partition))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def _applied(function: Callable[[pl.LazyFrame], Result], partition: Partition) -> list[Result]:
    return list(_apply(function, partition))


def _apply(function: Callable[[pl.LazyFrame], Result], partition: Partition) -> Iterator[Result]:
    try:
        yield from map(function, partition.batches())
    except (MatchwiseError, pl.exceptions.PolarsError, OSError) as error:
        if partition.name is None or Path(partition.name).name in str(error):
            raise MatchwiseError(str(error)) from error
        raise MatchwiseError(f"In {partition.name}: {error}") from error


def _rows_each(columns: int) -> int:
    return max(PARTITION_CELLS // max(columns, 3), 1)


def _slices(table: pl.DataFrame, name: str | None) -> list[Partition]:
    rows = _rows_each(table.width)
    return [Rows(table.slice(at, rows), name) for at in range(0, max(table.height, 1), rows)]


def _spans(file: File) -> list[File]:
    """Cut a Parquet file between its row groups, and within any that is too large."""
    if not _is_parquet(Path(file.name)):
        return [file]
    import pyarrow.parquet

    try:
        layout = pyarrow.parquet.read_metadata(file.name)
    except (OSError, ValueError) as error:
        raise MatchwiseError(f"{file.name} is not a whole Parquet file: {error}") from None
    most = _rows_each(layout.num_columns)
    cuts, at = [0], 0
    for group in range(layout.num_row_groups):
        rows = layout.row_group(group).num_rows
        if at > cuts[-1] and at + rows - cuts[-1] > most:
            cuts.append(at)
        cuts.extend(range(at + most, at + rows - most // 2, most))
        at += rows
    return [replace(file, span=(a, b - a)) for a, b in zip(cuts, [*cuts[1:], at], strict=True)]


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _files(source: FilePath) -> list[tuple[Path, tuple[tuple[str, str], ...]]]:
    """Return absolute paths, which mean the same on a worker, each with its folders' keys."""
    given = Path(source).expanduser()
    if given.is_file():
        return [(given.resolve(), ())]
    if given.is_dir():
        found = [path for path in given.rglob("*") if _is_table(path.relative_to(given))]
    else:
        found = [Path(name) for name in glob.glob(str(given), recursive=True)]  # noqa: PTH207
    if not (found := sorted(path for path in found if path.is_file())):
        raise MatchwiseError(
            f"The folder {str(source)!r} holds no CSV, Parquet or other table."
            if given.is_dir()
            else f"No file or folder matches {str(source)!r}."
        )
    return [(path.resolve(), _keys(path)) for path in found]


def _is_table(path: Path) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return not hidden and any(suffix[1:].lower() in _TABLES for suffix in path.suffixes[-2:])


def _keys(path: Path) -> tuple[tuple[str, str], ...]:
    pairs = (part.partition("=") for part in path.parts[:-1] if "=" in part)
    return tuple((key, unquote(value)) for key, _, value in pairs)
