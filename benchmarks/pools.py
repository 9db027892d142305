"""Pools that stay in their files, beside the same match in memory on a fifth of the pool."""

import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl

import matchwise as mw
from benchmarks.harness import Case, Seconds, command
from benchmarks.tables import table

FILE_ROWS = 1_000_000
REGIONS = 200
METHODS = {
    "Nearest": mw.Nearest(),
    "Four nearest on a score, within a caliper": mw.Nearest(
        distance="propensity", neighbors=4, caliper=0.2
    ),
    "Nearest by rank": mw.Nearest(distance="rank"),
    "Greedy within regions": mw.Nearest(replace=False, exact="region"),
    "Optimal within regions": mw.Optimal(exact="region"),
    "Coarsened": mw.Coarsened(bins="q3"),
    "Entropy": mw.Entropy(),
}


def pool_files(shape, treated, controls):
    """A folder of Parquet files, which is kept for later runs: 50 million rows take 2.5 GB."""
    folder = Path(tempfile.gettempdir()) / f"matchwise-pool-{shape}-{treated}-{controls}"
    count = max(controls // FILE_ROWS, 5)
    folder.mkdir(exist_ok=True)
    for number in range(count):
        path = folder / f"part-{number:03}.parquet"
        if not path.exists():
            rows = pl.from_pandas(table(shape, treated // count, controls // count, seed=number))
            ids = pl.int_range(len(rows)) + number * len(rows)
            draft = folder / ".draft"
            rows.with_columns(id=ids, region=ids * 7_919 % REGIONS).write_parquet(draft)
            draft.rename(path)
    return folder


def covariates_of(folder):
    return [name for name in pl.read_parquet_schema(min(folder.iterdir())) if name[0] == "x"]


def on_disk(method, folder, client=None):
    options = {"id": "id", "method": method, "in_memory": False, "client": client}
    return mw.match(folder, "treat", covariates_of(folder), **options)


def study(method, folder):
    design = on_disk(method, folder)
    return mw.balance(design), mw.estimate(design, "y")


def scaled_from_a_fifth(folder):
    """All the treated against every fifth file's controls, times five."""
    files = sorted(folder.iterdir())
    treated = pl.scan_parquet(files).filter(treat=1)
    data = pl.concat([treated, pl.scan_parquet(files[::5]).filter(treat=0)]).collect()
    start = time.perf_counter()
    mw.match(data, "treat", covariates_of(folder), id="id")
    return Seconds(5 * (time.perf_counter() - start))


def with_report(folder):
    with tempfile.TemporaryDirectory() as output:
        command(
            *("match", folder, "--treatment", "treat", "--covariates", "x*", "--id", "id"),
            *("--outcome", "y", "--no-in-memory", "--report", Path(output) / "report.html"),
        )


def cases(size, shape, treated, controls, methods):
    files = partial(pool_files, shape, treated, controls)
    about = f"on disk, {shape}, {treated:,} × {controls:,}"
    peers = {"in memory, scaled": scaled_from_a_fifth} if size == "huge" else {}
    yield Case(f"Match {about}", files, partial(on_disk, mw.Nearest()), peers, 1 / 2, size)
    for name in methods:
        yield Case(f"Study {about}: {name}", files, partial(study, METHODS[name]), size=size)
    yield Case(f"matchwise match --report {about}", files, with_report, size=size)


CASES = [
    *cases("small", "survey", 185, 2_500, ["Nearest"]),
    *cases("usual", "heavy", 10_000, 2_000_000, ["Nearest", "Entropy"]),
    *cases("large", "months", 20_000, 10_000_000, METHODS),
    *cases("huge", "months", 100_000, 50_000_000, METHODS),
]
