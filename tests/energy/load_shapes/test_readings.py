"""The sums are those of the cleaned readings, however the rows are split."""

from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw
from matchwise.energy.load_shapes import sums
from matchwise.runtime.progress import listening
from tests.energy.load_shapes.studies import KWH, SOME, START, assert_same, finding, run
from tests.energy.response.studies import naive

A_DAY = START.dt.date() == date(2023, 2, 7)


def in_quarters(intervals):
    return pl.concat(
        intervals.with_columns(START + timedelta(minutes=15 * quarter), KWH * 2**quarter / 15)
        for quarter in range(4)
    )


def in_files(intervals, folder):
    shuffled = intervals.sample(fraction=1, shuffle=True, seed=0)
    for number, part in enumerate(shuffled.iter_slices(shuffled.height // 3 + 1)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def dirty(intervals):
    """Some homes have a day of zeros and a day in conflict, and all have a day twice over."""
    zeroed = intervals.with_columns(KWH * ~(SOME & A_DAY))
    repeated = intervals.filter(START.dt.date() == date(2023, 1, 10))
    conflicting = intervals.filter(SOME, START.dt.day() == 12).with_columns(KWH + 1)
    return pl.concat([zeroed, repeated, conflicting])


@pytest.mark.parametrize("finer", [lambda table: table, in_quarters])
def test_any_split_gives_the_result_of_the_clean_readings(tariff, finer, tmp_path, monkeypatch):
    intervals = finer(dirty(tariff.intervals))
    whole = run(tariff, intervals)
    is_spoilt = SOME & (A_DAY | (START.dt.day() == 12))
    assert_same(whole, run(tariff, finer(tariff.intervals.filter(~is_spoilt))))
    monkeypatch.setattr(sums, "BATCH_BYTES", 500_000)
    split = run(tariff, in_files(intervals, tmp_path))
    assert_same(split, whole)
    assert finding(split, "zero_days").data == finding(whole, "zero_days").data


def test_the_account_of_readings_does_not_depend_on_their_split(tariff, tmp_path):
    intervals = dirty(tariff.intervals)
    whole = run(tariff, intervals).cleaning
    assert_frame_equal(run(tariff, in_files(intervals, tmp_path)).cleaning, whole)
    read = whole.row(0, named=True)
    assert read["participants"] + read["controls"] == intervals.height
    energy = read["participants_energy"] + read["controls_energy"]
    assert energy == pytest.approx(intervals["kwh"].sum())


def test_meters_are_summed(tariff, clean):
    main = tariff.intervals.with_columns(KWH * (1 - 0.5 * SOME), meter=pl.lit("main"))
    second = main.filter(SOME).with_columns(meter=pl.lit("second"))
    result = run(tariff, pl.concat([main, second]))
    assert_same(result, clean)
    assert result.columns["meter"] == "meter"


def test_registers_are_refused_or_left_out(tariff):
    register = KWH.cum_sum().over("id")
    with pytest.raises(mw.MatchwiseError, match="cumulative"):
        run(tariff, tariff.intervals.with_columns(register))
    some = tariff.intervals.with_columns(pl.when(SOME).then(register).otherwise(KWH))
    assert_same(run(tariff, some), run(tariff, tariff.intervals.filter(~SOME)))


def test_a_change_of_clocks_keeps_every_hour():
    data = mw.energy.simulate_tariff(20, 60, days=42, start=date(2023, 10, 8))
    sunday = run(data, periods={"night": "Nov Sun 1-2"}, holidays="none", last_month="2023-11")
    assert sunday.by_period["home_hours"].item() == 20 * 3


def test_a_clock_that_the_daily_shape_cannot_settle_must_be_named():
    data = mw.energy.simulate_tariff(20, 60, days=28, start=date(2023, 7, 1))
    for zone in (None, "Etc/GMT+5", "UTC"):
        with pytest.raises(mw.MatchwiseError, match="meter_timezone='local'"):
            run(data, naive(data.intervals, zone))
    assert_same(run(data, naive(data.intervals), meter_timezone="local"), run(data))


def test_ids_that_differ_are_shown(tariff):
    with pytest.raises(mw.MatchwiseError, match="'xSIM0000000'"):
        run(tariff, tariff.intervals.with_columns(id="x" + pl.col("id")))


def test_a_load_that_climbs_for_most_of_the_day_needs_no_second_reading(tariff):
    hour = START.dt.hour()
    climbing = 1 + pl.when(hour < 21).then(hour).otherwise(3 * (24 - hour))
    readings = tariff.intervals.with_columns(kwh=pl.when(SOME).then(climbing / 10).otherwise(KWH))
    passes = []
    with listening(lambda task, share: passes.append(task) if share == 1 else None):
        in_order = run(tariff, readings)
    assert passes.count("Reading loads") == 1
    assert_same(run(tariff, readings.sample(fraction=1, shuffle=True, seed=0)), in_order)
