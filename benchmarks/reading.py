"""Reading files, beside polars' and pandas' own readers, which check and tidy nothing."""

import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl

import matchwise as mw
from benchmarks import tables
from benchmarks.harness import Case


def units(rows):
    """Fourteen columns: an id, a weight, the treatment, an outcome and ten covariates."""
    data = pl.from_pandas(tables.table("survey", rows // 10, rows - rows // 10))
    return data.with_columns(weight=pl.col("y").abs().round(3)).with_row_index("id")


def bills(rows):
    rng = np.random.default_rng(0)
    home, month = pl.int_range(rows) // 24, pl.int_range(rows) % 24
    start = 15_340 + home % 21 + 30 * month
    return pl.select(
        id=pl.format("MAC{}", 1_000_000 + home),
        start=start.cast(pl.Date),
        end=(start + 30).cast(pl.Date),
        kwh=pl.Series(rng.integers(50, 2_000, rows)),
    )


def saved(make, rows, write, suffix):
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name) / f"table{suffix}"
    write(make(rows), path)
    # The folder lasts as long as this record.
    return SimpleNamespace(path=path, folder=folder)


def write_untidily(data, path):
    body = data.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    path.write_text(f"Billing extract\n\n{body}Total;;;{data['kwh'].sum()}\n", "utf-16")


def ours(file):
    return mw.read(file.path)


def csv_case(name, make, rows, size):
    peers = {
        "polars": lambda file: pl.read_csv(file.path, try_parse_dates=True),
        "pandas": lambda file: pd.read_csv(file.path),
    }
    prepare = partial(saved, make, rows, pl.DataFrame.write_csv, ".csv")
    return Case(f"read CSV, {rows:,} {name}", prepare, ours, peers, size=size)


CASES = [
    csv_case("units", units, 2_675, "small"),
    csv_case("units", units, 1_000_000, "usual"),
    csv_case("bills", bills, 25_000_000, "large"),
    Case(
        "read untidy CSV, 1,000,000 bills",
        partial(saved, bills, 10**6, write_untidily, ".csv"),
        ours,
    ),
    Case(
        "read Excel, 50,000 units",
        partial(saved, units, 50_000, pl.DataFrame.write_excel, ".xlsx"),
        ours,
        {
            "polars": lambda file: pl.read_excel(file.path),
            "pandas": lambda file: pd.read_excel(file.path),
        },
    ),
]
