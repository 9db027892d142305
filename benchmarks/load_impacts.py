"""Load impacts from the events' Parquet files, beside polars summing them by meter."""

from functools import partial

import matchwise as mw
from benchmarks import events
from benchmarks.harness import Case, command

ENROLLED = "2024-08-01"
PEAK = "Jun-Sep Mon-Fri 16-21"
OPTIONS = {
    "design": "opt-in",
    "timezone": events.ZONE,
    "periods": {"peak": PEAK},
}


def files(meters, split):
    # A long run may be timed only once, so load the compiled code beforehand.
    small = mw.energy.simulate_tariff(100, 400, days=28)
    mw.energy.load_impacts(small.intervals, small.participants, **OPTIONS)
    return events.files(meters, split)


def study(intervals, **options):
    homes = intervals.with_name("participants.parquet")
    return mw.energy.load_impacts(intervals, homes, enrolled=ENROLLED, **OPTIONS, **options)


def whole_command(intervals):
    line = [intervals, "--participants", intervals.with_name("participants.parquet")]
    line += ["--design", "opt-in", "--timezone", events.ZONE, "--enrolled", ENROLLED]
    command("load-impacts", *line, "--periods", f"peak={PEAK}", "--json")


def cases_of(size):
    yield from events.beside_polars("Load impacts", files, study, size)
    yield Case(
        f"The load-impacts command, {events.readings(size)}",
        partial(files, events.SIZES[size], "meter"),
        whole_command,
        size=size,
    )


CASES = [case for size in events.SIZES for case in cases_of(size)]
