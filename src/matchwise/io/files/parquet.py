"""Read Parquet files, among them those with types that only pandas writes."""

import base64
import re
from pathlib import Path

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.files.storage import opened
from matchwise.io.frames import to_polars
from matchwise.runtime import memory

# In Arrow's schema: pandas' periods and intervals, and zones such as +05:30, which polars lacks.
_NEEDS_PANDAS = re.compile(rb"pandas\.(period|interval)|\x06\0\0\0[-+]\d\d:(?!00)\d\d\0")


def scan(source: Path | bytes) -> pl.LazyFrame:
    if isinstance(source, Path) and not str(source).isprintable():
        source = source.read_bytes()  # polars cannot open a name that is not UTF-8.
    if _needs_pandas(source):
        return _read_with_pandas(source).lazy()
    table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    return table.with_columns(pl.selectors.float().fill_nan(None))


def read(source: Path | bytes) -> pl.DataFrame:
    table = scan(source)
    memory.require(8 * cell_count(table), "Reading it", "Keep only the rows and columns needed.")
    return table.collect()


def cell_count(table: pl.LazyFrame) -> int:
    return int(table.select(pl.len()).collect().item()) * len(table.collect_schema())


def _needs_pandas(source: Path | bytes) -> bool:
    with opened(source) as file:
        schema = pl.read_parquet_metadata(file).get("ARROW:schema", "")
    return _NEEDS_PANDAS.search(base64.b64decode(schema)) is not None


def _read_with_pandas(source: Path | bytes) -> pl.DataFrame:
    import pandas as pd

    try:
        with opened(source) as file:
            frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
    except ValueError as error:
        raise MatchwiseError(f"It may be damaged ({error}); export it again.") from error
    return to_polars(frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex)))
