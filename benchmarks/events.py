"""Events from Parquet, beside polars scanning the same files and summing them by meter."""

import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import polars as pl

import matchwise as mw
from benchmarks.harness import Case, command

DAYS = 120
METERS_A_FILE = 1000
ZONE = "America/New_York"
SIZES = {"small": 1_000, "usual": 10_000, "large": 100_000}


def files(meters, split):
    """Simulate the meters once, a fifth of them participants, and keep the files for next time."""
    folder = Path(tempfile.gettempdir(), f"matchwise-events-{meters}")
    if not (folder / "participants.parquet").exists():
        _by_meter(folder, meters)
    if not (folder / split).exists():
        _by_date(folder)
    # A long run may be timed only once, so load the libraries and compiled code beforehand.
    small = mw.energy.simulate_events(100, 400, days=28, events=2)
    mw.energy.events(small.intervals, small.participants, small.events, timezone=ZONE)
    return folder / split


def _by_meter(folder, meters):
    (folder / "meter").mkdir(parents=True, exist_ok=True)
    homes = []
    for piece in range(meters // METERS_A_FILE):
        data = mw.energy.simulate_events(
            METERS_A_FILE // 5, METERS_A_FILE * 4 // 5, days=DAYS, events=10, sample=piece
        )
        data.intervals.write_parquet(folder / "meter" / f"{piece:04}.parquet")
        homes.append(data.participants.drop("segment"))
    data.events.write_parquet(folder / "events.parquet")
    data.weather.write_parquet(folder / "weather.parquet")
    pl.concat(homes).write_parquet(folder / "participants.parquet")


def _by_date(folder):
    """Regroup the rows into a file for each day, by way of weeks so that memory stays small."""
    weeks, days = folder / "weeks", folder / "days"
    days.mkdir(exist_ok=True)
    for file in sorted((folder / "meter").iterdir()):
        for (week,), rows in pl.read_parquet(file).group_by(pl.col("start").dt.week()):
            rows.write_parquet(weeks / str(week) / file.name, compression="lz4", mkdir=True)
    for week in weeks.iterdir():
        for (day,), rows in pl.read_parquet(week).group_by(pl.col("start").dt.date().alias("day")):
            rows.write_parquet(days / f"{day}.parquet")
    shutil.rmtree(weeks)
    days.rename(folder / "date")


def study(intervals, **options):
    homes, events, weather = (
        intervals.with_name(f"{name}.parquet") for name in ("participants", "events", "weather")
    )
    return mw.energy.events(intervals, homes, events, timezone=ZONE, weather=weather, **options)


def sum_by_meter(intervals):
    totals = pl.scan_parquet(intervals).group_by("id").agg(pl.col("kwh").sum())
    return totals.collect(engine="streaming")


@cache
def _one_worker():
    import distributed

    return distributed.Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )


def on_one_worker(intervals):
    return study(intervals, client=_one_worker())


def with_forecast(intervals):
    return study(intervals, design="randomized", before=2, after=3, forecast={"peak": 28})


def whole_command(intervals, *options):
    line = [intervals, "--timezone", ZONE, "--json"]
    for name in ("participants", "events", "weather"):
        line += [f"--{name}", intervals.with_name(f"{name}.parquet")]
    command("events", *line, *options)


def forecast_command(intervals):
    # The study's own weather gives a forecast for each of its days.
    whole_command(intervals, "--forecast", intervals.with_name("weather.parquet"))


def readings(size):
    return f"{SIZES[size] * DAYS * 24 / 1e6:g} million readings"


def beside_polars(name, prepare, job, size):
    """A case for each way of splitting the files."""
    for split in ("meter", "date"):
        yield Case(
            f"{name}, {readings(size)} in files split by {split}",
            partial(prepare, SIZES[size], split),
            job,
            {"polars scan and sum": sum_by_meter},
            target=1 / 3 if size == "large" else None,
            size=size,
        )


def cases_of(size):
    yield from beside_polars("Events", files, study, size)
    jobs = {
        "Events, randomised, with net energy and a forecast": with_forecast,
        "Events on a cluster of one worker": on_one_worker,
        "The events command": whole_command,
        "The events command with a forecast": forecast_command,
    }
    for name, job in jobs.items():
        yield Case(
            f"{name}, {readings(size)}", partial(files, SIZES[size], "meter"), job, size=size
        )


CASES = [case for size in SIZES for case in cases_of(size)]
