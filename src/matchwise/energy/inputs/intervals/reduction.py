"""Reduce one partition's readings to chosen meters' mean kW in chosen periods.

A *cell* is one period of one column. Each home has a column, and the meters of homes that have
several get further columns after those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.energy.inputs.intervals.calendar import Calendar
from matchwise.energy.inputs.intervals.conventions import decimal_mark_of
from matchwise.energy.inputs.intervals.distinct import RowCodes, find_rows, number_rows
from matchwise.energy.inputs.intervals.layout import IntervalLayout, read_columns, unit_needed
from matchwise.energy.inputs.intervals.load_table import CellLoads, CellNumbers, Duplicates, Loads
from matchwise.energy.inputs.intervals.meters import SharedMeters
from matchwise.energy.inputs.intervals.slots import PeriodSlots
from matchwise.energy.inputs.intervals.survey import StampSurvey, type_key
from matchwise.energy.inputs.plausibility import is_fill_value, may_be_code
from matchwise.io.parsing import as_ids, as_numbers
from matchwise.io.reading import Decision
from matchwise.runtime.kernels import frozen, lean_kernel

UNLISTED_EXAMPLES = 3


class ValueFacts(NamedTuple):
    """Some columns, how many fill values each had, and how far its other values reached.

    ``reach`` has the largest size, in kW, by column, by whether the value may be a code, and by
    whether it is negative. ``suspects`` counts the possible codes, by column and by the latter.
    """

    columns: Ints
    fills: Ints
    reach: Floats
    suspects: Ints


@dataclass(frozen=True)
class PartitionLoads:
    """All that remains of a partition, and so all that a worker sends back.

    Parameters
    ----------
    complete
        Whole periods, by cell.
    leftover
        By slot, the readings of periods that other partitions may complete.
    duplicates
        Those among readings that are shorter than a period.
    """

    complete: CellLoads
    values: ValueFacts
    unlisted: Sequence[str]
    decisions: Sequence[Decision]
    leftover: CellLoads | None = None
    duplicates: Duplicates | None = None


class _StampSlots(NamedTuple):
    """Distinct stamps, and where the readings with each of them belong.

    ``first_home_slots`` is stamps by value columns: the first home's slot, or -1 if the reading is
    not wanted. It ends with an extra row of -1, so that stamp -1, a blank one, is not wanted.
    """

    stamps: pl.DataFrame
    first_home_slots: Ints


class _Meters(NamedTuple):
    """Each row's code for its home, meter and unit, and what goes with each code.

    A code's values are multiplied by its scale, so that a period's readings combine into kW. Its
    column is -1 if it is not wanted.
    """

    codes: RowCodes
    columns: Ints
    scales: Floats
    unlisted: list[str]


@dataclass(frozen=True)
class PartitionReducer:
    """The work on one partition, which can be sent to a worker.

    Parameters
    ----------
    ids
        The homes that are wanted, sorted, in a column "id".
    stamp_slots
        By the stamps' types.
    uncombined
        Cells whose readings are all to be left over, even if one partition has a full set.
    code_limits
        By column and by whether it is negative, the size beyond which a possible code is one.
    """

    layout: IntervalLayout
    ids: pl.DataFrame
    shared_meters: SharedMeters
    stamp_slots: Mapping[str, _StampSlots]
    slots: PeriodSlots
    period_hours: float
    cell_type: type[np.int32 | np.int64]
    code_limits: Floats | None = None
    uncombined: CellNumbers | None = None

    @classmethod
    def of(
        cls, survey: StampSurvey, calendar: Calendar, row_of: Ints, ids: pl.Series
    ) -> "PartitionReducer":
        """``row_of`` numbers the wanted periods of the calendar, as a `LoadTable`'s does."""
        layout = survey.layout
        shared_meters = survey.shared_meters.of_homes(ids)
        slots = PeriodSlots(calendar.period_seconds // survey.reading_seconds, layout.is_energy)
        slots_per_row = (len(ids) + len(shared_meters)) * slots.count
        stamp_slots = {}
        for key, placed in survey.placed.items():
            periods = calendar.periods_at(placed.starts)
            slot_in_period = (placed.starts - calendar.starts[periods]) // survey.reading_seconds
            rows = row_of[periods]
            first_home_slots = np.where(rows < 0, -1, rows * slots_per_row + slot_in_period)
            for_blank_stamps = np.full(len(layout.values), -1)
            stamp_slots[key] = _StampSlots(
                placed.stamps, np.vstack([first_home_slots, for_blank_stamps])
            )
        # Narrow numbers make a third less for workers to send.
        slot_total = (int(row_of.max()) + 1) * slots_per_row
        return cls(
            layout=layout,
            ids=ids.to_frame("id"),
            shared_meters=shared_meters,
            stamp_slots=stamp_slots,
            slots=slots,
            period_hours=calendar.period_hours,
            cell_type=np.int32 if slot_total <= np.iinfo(np.int32).max else np.int64,
        )

    @property
    def wanted_stamps(self) -> dict[str, Bools]:
        """By their types, which of the survey's stamps have readings that are wanted."""
        return {
            key: known.first_home_slots.max(axis=1) >= 0 for key, known in self.stamp_slots.items()
        }

    def __call__(self, rows: pl.LazyFrame) -> PartitionLoads | None:
        """None if the partition has only blank stamps."""
        layout = self.layout.for_file(rows.collect_schema().names())
        if not self.shared_meters:
            layout = replace(layout, meter=None)
        table = read_columns(rows, layout.columns)
        stamp_codes, stamps = number_rows(table.select(layout.stamp_columns))
        known = self.stamp_slots.get(type_key(stamps))
        if known is None:
            return None
        stamp_slots = known.first_home_slots[find_rows(stamps, known.stamps)]
        meters = self._meters(table, layout)

        values = [as_numbers(table[name]) for name in layout.values]
        decisions = [found for name in layout.values for found in decimal_mark_of(table[name])]
        readings, facts = self._wanted_readings(values, meters, stamp_codes, stamp_slots)
        if np.isnan(meters.scales).any() and np.isnan(readings.loads).any():
            raise unit_needed(layout.values[0])
        if self.slots.count == 1:
            return PartitionLoads(readings, facts, meters.unlisted, decisions)
        by_slot = self.slots.side_by_side(readings)
        complete, leftover = self.slots.split_by_completeness(by_slot, self.uncombined)
        return PartitionLoads(
            complete, facts, meters.unlisted, decisions, leftover, by_slot.duplicates
        )

    def _meters(self, table: pl.DataFrame, layout: IntervalLayout) -> _Meters:
        names = [name for name in (layout.id, layout.meter, layout.unit_column) if name is not None]
        codes, written = number_rows(pl.DataFrame([table[name] for name in names]))
        ids = as_ids(written[layout.id]).alias("id")
        columns = self._homes(ids)
        others = ids.filter(columns < 0).fill_null("").unique()
        if layout.meter is not None:
            positions = self.shared_meters.positions(ids, written[layout.meter])
            columns = np.where(positions < 0, columns, self.ids.height + positions)
        scales = layout.to_kilo(written)
        if layout.is_energy:
            scales /= self.period_hours
        return _Meters(codes, columns, scales, others.bottom_k(UNLISTED_EXAMPLES).to_list())

    def _homes(self, ids: pl.Series) -> Ints:
        """Each id's column in the table, or -1."""
        # A partition often holds a narrow range of ids, and then few need be compared.
        bounds = pl.Series([ids.min() or "", ids.max() or ""])
        first, last = self.ids["id"].search_sorted(bounds)
        found = find_rows(ids.to_frame(), self.ids[first : last + 1])
        return np.where(found < 0, -1, found + first)

    def _wanted_readings(
        self, values: Sequence[pl.Series], meters: _Meters, stamp_codes: RowCodes, stamp_slots: Ints
    ) -> tuple[CellLoads, ValueFacts]:
        """The readings of the homes and periods in use, numbered by slot."""
        offsets = np.where(meters.columns < 0, -1, meters.columns * self.slots.count)
        most = len(stamp_codes) * len(values)
        slots = np.empty(most, self.cell_type)
        loads = np.empty(most, np.float32)
        fills = np.zeros(len(offsets), np.int64)
        reach = np.zeros((len(offsets), 2, 2))
        suspects = np.zeros((len(offsets), 2), np.int64)
        code_limits = np.full((len(offsets), 2), np.inf)
        if self.code_limits is not None:
            code_limits = self.code_limits[meters.columns]
        kept = 0
        for column, numbers in enumerate(values):
            first_home_slots = np.ascontiguousarray(stamp_slots[:, column])
            row = 0
            for chunk in numbers.get_chunks():
                kept += _copy_wanted(
                    frozen(chunk.to_numpy(), np.float64),
                    meters.codes[row:],
                    meters.scales,
                    offsets,
                    stamp_codes[row:],
                    first_home_slots,
                    slots[kept:],
                    loads[kept:],
                    code_limits,
                    fills,
                    reach,
                    suspects,
                )
                row += len(chunk)
        wanted = np.flatnonzero(meters.columns >= 0)
        facts = ValueFacts(
            columns=meters.columns[wanted],
            fills=fills[wanted],
            reach=reach.take(wanted, axis=0),
            suspects=suspects.take(wanted, axis=0),
        )
        return CellLoads(slots[:kept], loads[:kept]), facts


@lean_kernel
def _copy_wanted(
    values: Floats,
    meter_codes: RowCodes,
    scales: Floats,
    offsets: Ints,
    stamp_codes: RowCodes,
    first_home_slots: Ints,
    slots: CellNumbers,
    loads: Loads,
    code_limits: Floats,
    fills: Ints,
    reach: Floats,
    suspects: Ints,
) -> int:
    """Copy the wanted readings to ``slots`` and ``loads``, and return how many they are.

    A reading's slot is its stamp's first slot plus its meter's offset; -1 in either is unwanted.
    Each meter's ``fills``, ``reach`` and ``suspects`` are noted as `ValueFacts` has them.
    """
    kept = 0
    for row in range(len(values)):
        first_slot = first_home_slots[np.uint32(stamp_codes[row])]
        if first_slot < 0:
            continue
        meter = np.uint32(meter_codes[row])
        value = values[row]
        if offsets[meter] < 0 or not np.isfinite(np.float32(value)):
            continue
        load = value * scales[meter]
        is_suspect = may_be_code(value)
        side = np.uint32(value < 0)
        if is_suspect and (is_fill_value(value) or abs(load) > code_limits[meter, side]):
            fills[meter] += 1
            continue
        if is_suspect:
            suspects[meter, side] += 1
        if abs(load) > reach[meter, np.uint32(is_suspect), side]:
            reach[meter, np.uint32(is_suspect), side] = abs(load)
        slots[np.uint64(kept)] = first_slot + offsets[meter]
        loads[np.uint64(kept)] = load
        kept += 1
    return kept
