"""Load impacts from the events' Parquet files, beside polars summing them by meter."""

from functools import partial

import matchwise as mw
from benchmarks import events
from benchmarks.harness import Case

OPTIONS = {
    "design": "opt-in",
    "timezone": events.ZONE,
    "periods": {"peak": "Jun-Sep Mon-Fri 16-21"},
}


def files(meters, split):
    # A long run may be timed only once, so load the compiled code beforehand.
    small = mw.energy.simulate_tariff(100, 400, days=28)
    mw.energy.load_impacts(small.intervals, small.participants, **OPTIONS)
    return events.files(meters, split)


def study(intervals, **options):
    homes = intervals.with_name("participants.parquet")
    return mw.energy.load_impacts(intervals, homes, enrolled="2024-08-01", **OPTIONS, **options)


CASES = [
    Case(
        f"Load impacts, {meters * events.DAYS * 24 / 1e6:g} million readings in files split by "
        f"{split}",
        partial(files, meters, split),
        study,
        {"polars scan and sum": events.sum_by_meter},
        target=1 / 3 if size == "large" else None,
        size=size,
    )
    for size, meters in (("usual", 10_000), ("large", 100_000))
    for split in ("meter", "date")
]
