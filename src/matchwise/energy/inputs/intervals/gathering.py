"""Gather the loads of chosen homes on chosen days, partition by partition."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from matchwise.arrays import Bools, Floats, Ints
from matchwise.energy.inputs.intervals.calendar import Calendar
from matchwise.energy.inputs.intervals.checks import (
    ColumnFacts,
    remove_long_readings,
    remove_zero_days,
)
from matchwise.energy.inputs.intervals.cleaning import Fate, ReadingPass
from matchwise.energy.inputs.intervals.load_table import (
    CellLoads,
    CellNumbers,
    Duplicates,
    Loads,
    LoadTable,
)
from matchwise.energy.inputs.intervals.reduction import UNLISTED_EXAMPLES, PartitionReducer
from matchwise.energy.inputs.intervals.survey import StampSurvey
from matchwise.energy.inputs.intervals.times import HOUR
from matchwise.energy.inputs.plausibility import CODE_MULTIPLE, find_registers
from matchwise.io.partitions import each
from matchwise.runtime import memory
from matchwise.runtime.cluster import Client
from matchwise.runtime.kernels import lean_kernel

# The table, and the partitions' results that wait to be stored in it.
_MEMORY_PER_TABLE_BYTE = 1.3
_REGISTER_REMEDY = (
    "Take the differences between consecutive readings, or name the column that has them with "
    "columns={'usage': NAME}."
)


class LoadStore(Protocol):
    """Where a pass puts the loads that it reads."""

    def add(self, loads: CellLoads) -> Duplicates | None:
        """Take in whole periods, and return any that were found to be there already."""

    def has(self, cells: CellNumbers) -> Bools:
        """Whether a load was added for each of these cells."""

    def has_any(self) -> Bools:
        """Whether a load was added for each column."""


@dataclass(frozen=True)
class _EveryLoad:
    """A store with a place for each period and column."""

    table: Loads

    def add(self, loads: CellLoads) -> Duplicates:
        return loads.store_in(self.table)

    def has(self, cells: CellNumbers) -> Bools:
        return ~np.isnan(self.table.ravel()[cells])

    def has_any(self) -> Bools:
        return np.asarray(~np.isnan(np.fmax.reduce(self.table, axis=0)))


@dataclass(frozen=True)
class Gathering:
    """One pass over the readings.

    Parameters
    ----------
    periods, row_of
        The calendar's periods that are wanted, and each period's row among them, as a `LoadTable`
        has it.
    day_of_row
        Each row's day, counted from the calendar's first.
    home_of_column
        Each column's position among all the listed homes.
    reach, suspects
        For every column, the `ValueFacts` so far.
    """

    survey: StampSurvey
    reducer: PartitionReducer
    periods: Ints
    row_of: Ints
    day_of_row: Ints
    home_of_column: Ints
    reach: Floats
    suspects: Ints
    found: ReadingPass

    @classmethod
    def of(
        cls, survey: StampSurvey, calendar: Calendar, ids: pl.Series, days: Ints, homes: Ints
    ) -> "Gathering":
        """For ``days``, and for ``homes``, which are rising positions in the sorted ids."""
        periods = calendar.periods_on(days)
        row_of = np.full(len(calendar) + 1, -1)
        row_of[periods] = np.arange(len(periods))
        reducer = PartitionReducer.of(survey, calendar, row_of, ids.gather(homes))
        home_of_column = np.concatenate([homes, reducer.shared_meters.homes(ids)])
        return cls(
            survey=survey,
            reducer=reducer,
            periods=periods,
            row_of=row_of,
            day_of_row=calendar.days[periods] - calendar.days[0],
            home_of_column=home_of_column,
            reach=np.zeros((len(home_of_column), 2, 2)),
            suspects=np.zeros((len(home_of_column), 2), np.int64),
            found=ReadingPass.empty(len(ids)),
        )

    @property
    def code_limits(self) -> Floats:
        """By column and sign, the size beyond which a value such as 9999 is no reading."""
        ordinary, _ = self.reach.swapaxes(0, 1)
        # One small export may happen to be -99, so a lone value must outdo both signs.
        of_either_sign = ordinary.max(axis=1, keepdims=True)
        return np.asarray(CODE_MULTIPLE * np.where(self.suspects > 1, ordinary, of_either_sign))

    @property
    def has_codes(self) -> Bools:
        """Mark the columns into which this pass let such values."""
        _, suspect = self.reach.swapaxes(0, 1)
        return np.asarray((suspect > self.code_limits).any(axis=1))

    def fill(self, store: LoadStore, client: Client) -> CellNumbers:
        """Return the cells that were whole in one partition, and had stray readings in another.

        Those readings may be in conflict, which only a `second_pass` can tell.
        """
        found = self.found
        leftovers = []
        partitions = self.survey.partitions_with(self.reducer.wanted_stamps)
        for reduced in each(self.reducer, partitions, client=client, task="Reading loads"):
            if reduced is None:
                continue
            self._record_duplicates(store.add(reduced.complete), whole_periods=True)
            self._record_duplicates(reduced.duplicates, whole_periods=False)
            values = reduced.values
            if values.fills.any():
                found.record(Fate.FILL_VALUE, self.home_of_column[values.columns], values.fills)
            _add_facts(values.columns, values.reach, values.suspects, self.reach, self.suspects)
            found.unlisted = sorted({*found.unlisted, *reduced.unlisted})[:UNLISTED_EXAMPLES]
            found.decisions.extend(reduced.decisions)
            if reduced.leftover is not None:
                leftovers.append(reduced.leftover)
        return self._complete(store, leftovers) if leftovers else np.empty(0, np.int64)

    def second_pass(self, strays: CellNumbers) -> "Gathering":
        """A fresh pass without codes, in which the readings of these cells are brought together."""
        reducer = replace(self.reducer, uncombined=strays, code_limits=self.code_limits)
        found = ReadingPass.empty(len(self.found.readings[Fate.KEPT]))
        return replace(self, reducer=reducer, found=found)

    def record_periods(self, fate: Fate, columns: Ints, periods: Ints, kw: ArrayLike = 0) -> None:
        """Record, for each of ``columns``, a number of whole periods and the sum of their loads."""
        readings = periods * self.reducer.slots.count
        energy = np.multiply(kw, self.reducer.period_hours)
        self.found.record(fate, self.home_of_column[columns], readings, energy)

    def _complete(self, store: LoadStore, leftovers: list[CellLoads]) -> CellNumbers:
        """Add the periods that were split between partitions, and those of slower meters."""
        slots = self.reducer.slots
        by_slot = slots.joined(leftovers)
        self._record_duplicates(by_slot.duplicates, whole_periods=False)
        strays = by_slot.cells[store.has(by_slot.cells)]
        is_complete = slots.complete_for_their_meter(by_slot, store.has_any(), self.day_of_row)
        self._record_duplicates(store.add(slots.combined(by_slot, is_complete)), whole_periods=True)
        lacking = np.flatnonzero(~store.has(by_slot.cells))
        rows, places = np.nonzero(np.isfinite(by_slot.loads[lacking]))
        lost = CellLoads(by_slot.cells[lacking[rows]], by_slot.loads[lacking[rows], places])
        self._record_loads(Fate.INCOMPLETE, lost, whole_periods=False)
        return strays

    def _record_duplicates(self, duplicates: Duplicates | None, *, whole_periods: bool) -> None:
        if duplicates is not None:
            self._record_loads(Fate.REPEATED, duplicates.repeats, whole_periods=whole_periods)
            self._record_loads(Fate.CONFLICTING, duplicates.conflicts, whole_periods=whole_periods)

    def _record_loads(self, fate: Fate, lost: CellLoads, *, whole_periods: bool) -> None:
        """``lost`` holds whole periods, or else single readings, each with its cell."""
        slots = self.reducer.slots
        energy = lost.loads.astype(float) * self.reducer.period_hours
        if not whole_periods and not slots.is_energy:
            energy /= slots.count
        homes = self.home_of_column[lost.cells % len(self.home_of_column)]
        self.found.record(fate, homes, slots.count if whole_periods else 1, energy)


def table_bytes(calendar: Calendar, days: Ints, home_count: int) -> int:
    return np.dtype(np.float32).itemsize * len(calendar.periods_on(days)) * home_count


def read_loads(
    survey: StampSurvey,
    calendar: Calendar,
    ids: pl.Series,
    client: Client,
    days: Ints,
    homes: Ints,
    *,
    sound_meters: int = 0,
) -> tuple[LoadTable, ReadingPass]:
    """Gather and check the loads on ``days`` of ``homes``, rising positions in the sorted ids.

    ``sound_meters`` counts any other meters that are known not to be cumulative registers.
    """
    gathering = Gathering.of(survey, calendar, ids, days, homes)
    column_count = len(gathering.home_of_column)
    memory.require(
        table_bytes(calendar, days, column_count) * _MEMORY_PER_TABLE_BYTE,
        f"Holding {len(homes):,} homes on {len(days):,} days",
        "Evaluate a shorter time, or list a sample of the controls in the participants.",
    )
    loads = np.full((len(gathering.periods), column_count), np.nan, np.float32)
    strays = gathering.fill(_EveryLoad(loads), client)
    if len(strays) or gathering.has_codes.any():
        loads[:] = np.nan
        gathering = gathering.second_pass(strays)
        gathering.fill(_EveryLoad(loads), client)

    if calendar.period_seconds < HOUR:
        too_long = remove_long_readings(loads, gathering.day_of_row)
        gathering.record_periods(Fate.INCOMPLETE, np.arange(column_count), too_long)
    facts = ColumnFacts.of(loads)
    usage = survey.layout.roles["usage"]
    is_register = find_registers(facts.rises, facts.falls, usage, _REGISTER_REMEDY, sound_meters)
    registers = np.flatnonzero(is_register)
    loads[:, registers] = np.nan
    gathering.record_periods(Fate.CUMULATIVE, registers, facts.known[registers])

    starts = calendar.starts[gathering.periods]
    if column_count > len(homes):
        loads = _with_meters_summed(gathering, loads, starts, starts + calendar.period_seconds)
    if column_count > len(homes) or len(registers):
        facts = ColumnFacts.of(loads)
    columns = np.arange(len(homes))
    kept = facts.known
    if not survey.layout.keeps_zero_days:
        zeros = remove_zero_days(loads, facts, starts, calendar.period_seconds)
        gathering.record_periods(Fate.ZERO_DAY, columns, zeros)
        kept = kept - zeros
    gathering.record_periods(Fate.KEPT, columns, kept, facts.absolute_sum)

    column_of = np.full(len(ids), -1)
    column_of[homes] = columns
    return LoadTable(loads, gathering.row_of, column_of), gathering.found


def _with_meters_summed(gathering: Gathering, loads: Loads, starts: Ints, ends: Ints) -> Loads:
    """The homes' columns alone, each holding the sum of its meters."""
    meters = gathering.reducer.shared_meters
    ids = gathering.reducer.ids["id"]
    by_meter = loads[:, len(ids) :]
    sums, is_lost = meters.summed(by_meter, starts, ends)
    lost_kw = np.abs(by_meter).sum(axis=0, where=is_lost, dtype=float)
    homes = meters.homes(ids)
    gathering.record_periods(Fate.METER_MISSING, homes, is_lost.sum(axis=0), lost_kw)
    by_home = np.ascontiguousarray(loads[:, : len(ids)])
    by_home[:, np.unique(homes)] = sums
    return by_home


@lean_kernel
def _add_facts(
    columns: Ints, reach: Floats, suspects: Ints, total_reach: Floats, total_suspects: Ints
) -> None:
    """Add a partition's `ValueFacts` to those of the pass. A column may come more than once."""
    for row in range(len(columns)):
        column = columns[row]
        for side in range(2):
            total_suspects[column, side] += suspects[row, side]
            for kind in range(2):
                so_far = total_reach[column, kind, side]
                total_reach[column, kind, side] = max(so_far, reach[row, kind, side])
