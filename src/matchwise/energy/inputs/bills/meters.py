"""Add up a home's meters day by day, on the days for which all of them have a bill."""

from functools import partial

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.panel import NEVER
from matchwise.energy.inputs.bills.bills import BillArrays, Bills
from matchwise.energy.inputs.bills.tally import COUNT, ENERGY, BillRule, days_of, tallied_in_pieces
from matchwise.energy.inputs.plausibility import replaced_at
from matchwise.runtime import memory
from matchwise.runtime.kernels import kernel, subroutine

# A meter whose bills begin within so many days of its home's was there all along.
_LATEST_FIRST_BILL = 70
# A meter and the one that replaces it may both be billed for one period.
_LONGEST_HANDOVER = 35
_BYTES_A_BILL = 20


def sum_meters(
    bills: Bills, since: Ints, arm: Ints, is_electricity: bool, tallies: Floats
) -> Bills:
    """Give each home one meter, and move the energy that is left out within ``tallies``.

    ``since`` is the first day of each meter's rows before cleaning.
    """
    meter_counts = np.bincount(bills.home)
    # Every start and every end of a bill can begin a new stretch of days.
    room = bills.counts * np.minimum(meter_counts, 2)
    total = int(room.sum())
    memory.require(_BYTES_A_BILL * total, "Adding up the meters", "Study fewer homes at once.")
    first = np.cumsum(room) - room
    summed = Bills(
        arrays=BillArrays.empty(total), first=first, stop=first.copy(), home=np.arange(len(first))
    )
    meters = (bills.first, bills.stop, since, arm)
    sum_homes = partial(
        _sum_homes,
        bills.arrays,
        meters,
        bills.first_meters,
        is_electricity,
        summed.arrays,
        summed.stop,
    )
    tallies += tallied_in_pieces(sum_homes, len(first), "Adding up meters")
    return summed


@kernel
def _sum_homes(
    bills: BillArrays,
    meters: tuple[Ints, Ints, Ints, Ints],
    first_meters: Ints,
    is_electricity: bool,
    summed: BillArrays,
    next_free: Ints,
    homes: tuple[int, int],
    tallies: Floats,
) -> None:
    all_first, all_stop, all_since, arm = meters
    for home in range(*homes):
        own = slice(first_meters[home], first_meters[home + 1])
        first = all_first[own]
        stop = all_stop[own]
        if len(first) == 1:
            for i in range(first[0], stop[0]):
                _append(summed, next_free, home, bills.start[i], bills.end[i], bills.use[i])
        elif (stop > first).any():
            origin, rates, is_known = _daily_use(bills, first, stop, all_since[own])
            if is_electricity:
                # One meter may stand idle, but not all.
                is_known &= rates != 0
            tally = tallies[arm[first_meters[home]]]
            _tally_unknown_days(bills, first, stop, origin, is_known, tally)
            _append_stretches(summed, next_free, home, origin, rates, is_known)


@kernel
def _daily_use(
    bills: BillArrays, first: Ints, stop: Ints, since: Ints
) -> tuple[int, Floats, Bools]:
    """One home's first billed day, its use on each day from then, and whether that is whole."""
    origin = NEVER
    until = since.copy()
    last = -NEVER
    for meter in range(len(first)):
        if stop[meter] > first[meter]:
            origin = min(origin, bills.start[first[meter]])
            until[meter] = bills.end[stop[meter] - 1]
            last = max(last, until[meter])
    rates = np.zeros(last - origin)
    is_billed = np.zeros(last - origin, np.bool_)
    lacking = np.zeros(last - origin, np.int64)
    for meter in range(len(first)):
        in_service_from = since[meter] - origin
        if in_service_from <= _LATEST_FIRST_BILL:
            in_service_from = 0
        replaced = replaced_at(meter, since, until, _LONGEST_HANDOVER)
        in_service_until = max(replaced - origin, 0)
        lacking[in_service_from:in_service_until] += 1
        for i in range(first[meter], stop[meter]):
            rate = bills.use[i] / days_of(bills, i)
            # Unsigned days spare numba its check for negative indices, so it takes many at once.
            for day in range(np.uint64(bills.start[i] - origin), np.uint64(bills.end[i] - origin)):
                rates[day] += rate
                is_billed[day] = True
                lacking[day] -= 1
    return origin, rates, is_billed & (lacking == 0)


@subroutine
def _tally_unknown_days(
    bills: BillArrays, first: Ints, stop: Ints, origin: int, is_known: Bools, tally: Floats
) -> None:
    """A bill counts as removed if most of its days are, and its energy day by day."""
    for meter in range(len(first)):
        for i in range(first[meter], stop[meter]):
            unknown = 0
            for day in range(np.uint64(bills.start[i] - origin), np.uint64(bills.end[i] - origin)):
                unknown += not is_known[day]
            energy = abs(bills.use[i]) * unknown / days_of(bills, i)
            tally[ENERGY, BillRule.KEPT.value] -= energy
            tally[ENERGY, BillRule.METER_MISSING.value] += energy
            if 2 * unknown > days_of(bills, i):
                tally[COUNT, BillRule.KEPT.value] -= 1
                tally[COUNT, BillRule.METER_MISSING.value] += 1


@subroutine
def _append_stretches(
    summed: BillArrays, next_free: Ints, home: int, origin: int, rates: Floats, is_known: Bools
) -> None:
    """Write one bill for each stretch of known days with the same use."""
    start = 0
    while start < len(rates):
        end = start + 1
        if is_known[start]:
            while end < len(rates) and is_known[end] and rates[end] == rates[start]:
                end += 1
            use = rates[start] * (end - start)
            _append(summed, next_free, home, origin + start, origin + end, use)
        start = end


@subroutine
def _append(
    summed: BillArrays, next_free: Ints, home: int, start: int, end: int, use: float
) -> None:
    place = next_free[home]
    summed.start[place] = start
    summed.end[place] = end
    summed.use[place] = use
    summed.rank[place] = 1
    next_free[home] += 1
