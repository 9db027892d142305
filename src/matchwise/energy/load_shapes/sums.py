"""Reduce the readings to each home's sums by day group and hour, and by day.

Each partition is added as it arrives. Sums cannot be cleaned afterwards, so homes with anything
unusual are read a second time, hour by hour, and checked as in a study of events.

A sum has a few dozen terms of single precision at most, which double precision adds exactly. So
the order of the rows, and their split among files, do not change it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from matchwise.arrays import Bools, Floats, Ints
from matchwise.energy.inputs.intervals.calendar import Calendar
from matchwise.energy.inputs.intervals.checks import ZERO_DAY_SECONDS
from matchwise.energy.inputs.intervals.cleaning import Fate, ReadingPass
from matchwise.energy.inputs.intervals.gathering import Gathering, read_loads, table_bytes
from matchwise.energy.inputs.intervals.load_table import CellLoads, CellNumbers, Loads
from matchwise.energy.inputs.intervals.survey import StampSurvey
from matchwise.energy.inputs.intervals.times import HOUR
from matchwise.energy.inputs.plausibility import falls_too_often
from matchwise.energy.load_shapes.periods import HOURS_IN_DAY
from matchwise.energy.load_shapes.timetable import Timetable
from matchwise.runtime import memory
from matchwise.runtime.cluster import Client
from matchwise.runtime.kernels import frozen, lean_kernel

# Homes that need a second reading are held hour by hour, in batches of this size.
BATCH_BYTES = 8e8
_BYTES_PER_HOURLY_SUM = 9
_BYTES_PER_DAY = 24
_LEAST_HOURS_FOR_A_DAY = 20
# A meter whose means rise this many times as often as they fall may be a cumulative register.
_SUSPECT_RISES_A_FALL = 5


@dataclass(frozen=True, eq=False)
class HourlySums:
    """What is kept of the readings. The last axis of each array is the listed homes.

    Parameters
    ----------
    kwh, hours
        Day groups by hours of the day: the energy, and the number of hours behind it.
    daily_kw
        Each day's mean load, or NaN if too little of the day was read.
    """

    kwh: Floats
    hours: NDArray[np.uint8]
    daily_kw: Loads

    def over(self, groups: Iterable[int], homes: Ints) -> tuple[Floats, Floats]:
        """The energy and the hours read in these day groups together, as hours by ``homes``."""
        kwh, hours = np.zeros((2, HOURS_IN_DAY, len(homes)))
        for group in groups:
            kwh += self.kwh[group].take(homes, axis=1)
            hours += self.hours[group].take(homes, axis=1)
        return kwh, hours

    @np.errstate(invalid="ignore")
    def mean_by_hour(self) -> Floats:
        """The mean home's kW in each hour of the day."""
        return np.asarray(self.kwh.sum(axis=(0, 2)) / self.hours.sum(axis=(0, 2)))


class _RunningSums:
    """A store for the loads of one pass, whose rows are all the periods of ``calendar``."""

    def __init__(self, timetable: Timetable, calendar: Calendar, home_of_column: Ints) -> None:
        self.home_of_column = frozen(home_of_column, np.int64)
        self.day_of_row = np.searchsorted(timetable.days, calendar.days)
        self.sum_of_row = (
            timetable.group_of_day[self.day_of_row] * HOURS_IN_DAY + calendar.positions
        )
        place_in_day = np.arange(len(calendar)) - np.searchsorted(calendar.days, calendar.days)
        self.bit_of_row = (1 << place_in_day).astype(np.uint32)

        home_count = int(home_of_column.max()) + 1
        self.kwh = np.zeros((len(timetable.groups), HOURS_IN_DAY, home_count))
        self.hours = np.zeros(self.kwh.shape, np.uint8)
        self.daily_kwh = np.zeros((len(timetable.days), home_count))
        # For each day and home, a bit for each hour that has been added.
        self.marks = np.zeros(self.daily_kwh.shape, np.uint32)
        self.zeros = np.zeros(home_count, np.int64)
        self.exported_kwh = np.zeros(home_count)
        self.has_duplicates = np.zeros(home_count, bool)
        # A fall from one hour to the next is seen if the two arrive in turn, as in sorted files.
        self.falls_seen = np.zeros(home_count, np.int64)
        self.last_row = np.zeros(home_count, np.uint64)
        self.last_load = np.full(home_count, np.nan, np.float32)

    def add(self, loads: CellLoads) -> None:
        home_count = len(self.zeros)
        _add_loads(
            frozen(loads.cells, loads.cells.dtype.type),
            frozen(loads.loads, np.float32),
            self.home_of_column,
            self.sum_of_row,
            self.day_of_row,
            self.bit_of_row,
            self.kwh.reshape(-1, home_count),
            self.hours.reshape(-1, home_count),
            self.daily_kwh,
            self.marks,
            self.zeros,
            self.exported_kwh,
            self.has_duplicates,
            self.falls_seen,
            self.last_row,
            self.last_load,
        )

    def has(self, cells: CellNumbers) -> Bools:
        rows, columns = np.divmod(cells, len(self.home_of_column))
        marks = self.marks[self.day_of_row[rows], self.home_of_column[columns]]
        return np.asarray(marks & self.bit_of_row[rows] > 0)

    def has_any(self) -> Bools:
        return np.asarray(self.marks.any(axis=0))[self.home_of_column]

    def replace(self, homes: Ints, loads: Loads) -> None:
        """Sum ``homes`` afresh from their ``loads``, periods by homes."""
        for sums in (self.kwh, self.hours, self.daily_kwh, self.marks):
            sums[..., homes] = 0
        for row, of_period in enumerate(loads):
            known = np.isfinite(of_period)
            self.add(CellLoads(row * len(self.home_of_column) + homes[known], of_period[known]))

    def daily_kw(self) -> Loads:
        hours = np.bitwise_count(self.marks)
        daily_kw = np.full(hours.shape, np.nan, np.float32)
        np.divide(self.daily_kwh, hours, out=daily_kw, where=hours >= _LEAST_HOURS_FOR_A_DAY)
        return daily_kw

    @np.errstate(invalid="ignore")
    def may_be_registers(self) -> Bools:
        """Those whose means mostly rise from day to day, or from hour to hour of the day."""
        by_day = self.daily_kwh / np.bitwise_count(self.marks)
        by_hour = self.kwh.sum(axis=0) / self.hours.sum(axis=0)
        is_suspect = np.zeros(len(self.zeros), bool)
        for means in (by_day, by_hour):
            rises = np.count_nonzero(means[1:] > means[:-1], axis=0)
            falls = np.count_nonzero(means[1:] < means[:-1], axis=0)
            is_suspect |= rises > _SUSPECT_RISES_A_FALL * falls
        return is_suspect


def read_sums(
    survey: StampSurvey, timetable: Timetable, zone: str, ids: pl.Series, client: Client
) -> tuple[HourlySums, ReadingPass]:
    days = timetable.days
    hourly_sums = len(timetable.groups) * HOURS_IN_DAY
    memory.require(
        len(ids) * (hourly_sums * _BYTES_PER_HOURLY_SUM + len(days) * _BYTES_PER_DAY),
        f"Summing {len(ids):,} homes' loads on {len(days):,} days",
        "List a sample of the controls in the participants, or set last_month=.",
    )
    calendar = Calendar.of(days, zone, HOUR)
    every_home = np.arange(len(ids))
    gathering = Gathering.of(survey, calendar, ids, days, every_home)
    running = _RunningSums(timetable, calendar, gathering.home_of_column)
    strays = gathering.fill(running, client)
    hours_read = running.hours.sum(axis=(0, 1), dtype=np.int64)
    absolute_kwh = running.daily_kwh.sum(axis=0) + 2 * running.exported_kwh
    gathering.record_periods(Fate.KEPT, every_home, hours_read, absolute_kwh)

    is_unusual = running.may_be_registers() & ~falls_too_often(running.falls_seen, hours_read)
    is_unusual |= running.has_duplicates
    is_unusual[gathering.home_of_column[strays % len(gathering.home_of_column)]] = True
    is_unusual[gathering.home_of_column[gathering.has_codes]] = True
    is_unusual[gathering.reducer.shared_meters.homes(ids)] = True
    if not survey.layout.keeps_zero_days:
        is_unusual |= running.zeros * HOUR >= ZERO_DAY_SECONDS
    unusual = np.flatnonzero(is_unusual)
    if len(unusual):
        sound_meters = int(np.count_nonzero(hours_read[~is_unusual]))
        batch_count = math.ceil(table_bytes(calendar, days, len(unusual)) / BATCH_BYTES)
        for homes in np.array_split(unusual, batch_count):
            table, found = read_loads(
                survey, calendar, ids, client, days, homes, sound_meters=sound_meters
            )
            running.replace(homes, table.loads)
            gathering.found.revise(homes, found)
    return HourlySums(running.kwh, running.hours, running.daily_kw()), gathering.found


@lean_kernel
def _add_loads(
    cells: CellNumbers,
    loads: Loads,
    home_of_column: Ints,
    sum_of_row: Ints,
    day_of_row: Ints,
    bit_of_row: NDArray[np.uint32],
    kwh: Floats,
    hours: NDArray[np.uint8],
    daily_kwh: Floats,
    marks: NDArray[np.uint32],
    zeros: Ints,
    exported_kwh: Floats,
    has_duplicates: Bools,
    falls_seen: Ints,
    last_row: NDArray[np.uint64],
    last_load: Loads,
) -> None:
    """Indices are cast to unsigned types, which spares numba its check for negative ones."""
    width = np.uint64(len(home_of_column))
    for reading in range(len(cells)):
        cell = np.uint64(cells[reading])
        row = cell // width
        home = np.uint64(home_of_column[cell - row * width])
        day = np.uint64(day_of_row[row])
        load = loads[reading]
        # An infinite load stands for shorter readings that were in conflict.
        if marks[day, home] & bit_of_row[row] or np.isinf(load):
            has_duplicates[home] = True
            continue
        marks[day, home] |= bit_of_row[row]
        daily_kwh[day, home] += load
        kwh[np.uint64(sum_of_row[row]), home] += load
        hours[np.uint64(sum_of_row[row]), home] += 1
        follows_on = row == last_row[home] + np.uint64(1)
        falls_seen[home] += follows_on & (load < last_load[home])
        last_row[home] = row
        last_load[home] = load
        if load <= 0:
            zeros[home] += load == 0
            exported_kwh[home] -= load
