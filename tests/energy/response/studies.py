"""Run simulated studies with some input replaced, and compare their results."""

from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw


def run(data, intervals=None, *, participants=None, events=None, **options):
    return mw.energy.events(
        data.intervals if intervals is None else intervals,
        data.participants.drop("segment") if participants is None else participants,
        data.events if events is None else events,
        **{"timezone": data.timezone} | options,
    )


def assert_same(result, expected, *, exactly=False):
    assert result.percent == pytest.approx(expected.percent, rel=1e-5)
    assert_frame_equal(result.hourly, expected.hourly, check_exact=exactly, abs_tol=1e-3)


def codes(result):
    return {finding.code for finding in result.findings}


def naive(intervals, zone=None):
    start = pl.col("start").dt.convert_time_zone(zone) if zone else pl.col("start")
    return intervals.with_columns(start.dt.replace_time_zone(None))


def windows(*spans, **columns):
    """Make an events table from (start, end) texts in local time."""
    starts, ends = ([datetime.fromisoformat(span[n]) for span in spans] for n in (0, 1))
    return pl.DataFrame({"start": starts, "end": ends, **columns})


def lowered(data, events, kw, who=None):
    """Take ``kw`` off the participants' hourly readings during ``events``."""
    who = data.participants.filter("treated")["id"] if who is None else who
    start = pl.col("start")
    if events["start"].dtype.time_zone is None:
        start = start.dt.replace_time_zone(None)
    during = pl.any_horizontal(
        start.is_between(*span, closed="left") for span in events.select("start", "end").rows()
    )
    cut = during & pl.col("id").is_in(who.implode())
    return data.intervals.with_columns(pl.col("kwh") - kw * cut)
